import os
import shutil
import signal
import sys
from argparse import Namespace

from pinguard.base import files
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import reader
from pinguard.cli import common, printing
from pinguard.judge.checker import Batch, for_loading


def _findings(batch: Batch, path: str) -> list[Finding]:
    try:
        found = reader.read_file(path)
        batch.add_whole(path, found)
        batch.add_about_to_run(path, found)
    except Unreadable as error:
        batch.add_unreadable(path, error)
    launcher = "; if it only starts your program, put it first, as in `mpirun -n 8 pinguard run -- ./test`"
    return [one._replace(fix=one.fix + launcher) if one.code == "unstamped" else one for one in batch.findings]


def _environment() -> dict[bytes, bytes]:
    """The environment as this process was given it. Python sets LC_CTYPE for itself when it starts in the C locale."""
    if "LC_CTYPE" not in os.environ or not os.path.exists("/proc/self/environ"):
        return dict(os.environb)
    with open("/proc/self/environ", "rb") as stream:
        items = [item.partition(b"=") for item in stream.read().split(b"\0")]
    return {name: value for name, equals, value in items if name and equals}


def run(args: Namespace) -> int:
    name = args.rest[0]
    path = name if "/" in name else shutil.which(name)
    if not path or not os.path.lexists(path):
        hint = f"; write ./{name} for the one in this folder" if os.path.isfile(name) else ""
        raise PinguardError(f"cannot run {name}: it {'does not exist' if path else 'is not on PATH'}{hint}")
    scope = common.scope_for_stamps(args, [path])
    batch = Batch(for_loading(scope, not args.no_installed), args.artifact, runs_here=True)
    report = scope.report(_findings(batch, path))
    status = printing.report(report, args.json and not report.ok, stream=sys.stderr)
    if status:
        return status
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(path, args.rest, _environment())
    except OSError as error:
        raise PinguardError(f"cannot run {name}: {files.cause(error)}") from None
