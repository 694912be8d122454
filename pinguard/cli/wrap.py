import sys
from argparse import ArgumentParser, Namespace

from pinguard import build
from pinguard.base import process
from pinguard.base.targets import KERNEL
from pinguard.cli import common, printing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="PATH", help="the file or folder that it writes; default: its -o file")
    parser.add_argument("--input", metavar="PATH", action="append", default=[], help="an input that it does not name")
    parser.add_argument("--sidecar", action="store_true", help="leave the output's bytes alone")
    parser.add_argument("--scratch", metavar="DIR", help="where it keeps state; emptied when that may be stale")
    parser.add_argument("--stateless", action="store_true", help="it keeps no state from one run to the next")
    parser.add_argument("--reuse", action="store_true", help="skip the command if its output is current")


def run(args: Namespace) -> int:
    result = build.wrap(
        common.guard(args),
        args.rest,
        artifact=args.artifact or KERNEL,
        output=args.output,
        inputs=args.input,
        sidecar=args.sidecar,
        reuse=args.reuse,
        scratch=args.scratch,
        stateless=args.stateless,
        stdout=sys.stderr if args.json else None,
        close_fds=False,  # make's job server
    )
    status = process.as_a_shell_gives(result.returncode)
    if args.json:
        printing.print_json({"ok": not status, "findings": [], "status": status})
    return status
