"""The verbs that each do what the function of the same name in `pinguard.build` does."""

import subprocess
import sys
from argparse import Namespace

from pinguard import build
from pinguard.base import process
from pinguard.base.errors import PinguardError
from pinguard.base.fields import suggestion
from pinguard.base.targets import KERNEL
from pinguard.cli import common, printing
from pinguard.guard import Guard
from pinguard.steps.job import Job
from pinguard.steps.wrap import line_of


def _guard(args: Namespace) -> Guard:
    """A guard that does not look at the machine, since each build does that itself."""
    roots = common.roots(args)
    return Guard(args.pins, args.platform, args.feature, roots=roots, strict=args.strict, installed=False)


def _status_of_the_command(args: Namespace, returncode: int) -> int:
    status = process.as_a_shell_gives(returncode)
    if args.json:
        printing.print_json(ok=not status, status=status)
    return status


def wrap(args: Namespace) -> int:
    result = build.wrap(
        _guard(args),
        args.rest,
        artifact=args.artifact or KERNEL,
        output=args.output,
        inputs=args.input,
        sidecar=args.sidecar,
        reuse=args.reuse,
        scratch=args.scratch,
        stateless=args.stateless,
        stdout=sys.stderr if args.json else None,
        close_fds=False,  # the command needs the descriptors of make's job server
    )
    return _status_of_the_command(args, result.returncode)


def cached(args: Namespace) -> int:
    from pinguard.kernels.cached import cached as look_up_or_make  # late: `wrap` starts once for each compile

    options = {"stdout": sys.stderr, "close_fds": False}  # our stdout is for the path; make's job server needs its fds
    source = sys.stdin.buffer.read() if args.source else None
    scope, job = common.scope(args), Job(line_of(args.rest, options), options, inputs=args.input)
    try:
        path, is_a_hit = look_up_or_make(scope, args.artifact or KERNEL, job, args.cache, args.max_size, source)
    except subprocess.CalledProcessError as error:
        return _status_of_the_command(args, error.returncode)
    return printing.value(args.json, "path", path, hit=is_a_hit)


def shim(args: Namespace) -> int:
    return printing.value(args.json, "shim", build.shim(_guard(args), args.compiler, artifact=args.artifact or KERNEL))


def key(args: Namespace) -> int:
    return printing.value(args.json, "key", build.key(_guard(args), args.rest, args.artifact or KERNEL))


def invalidate(args: Namespace) -> int:
    lines = build.invalidate(args.build_dir, args.dry_run)
    return printing.success(args.json, lines or [f"nothing is stale in {args.build_dir}"], changes=lines)


def sync(args: Namespace) -> int:
    folders = build.sync(_guard(args), args.timeout, adopt=args.adopt)
    if args.name and args.name not in folders:
        raise PinguardError(f"there is no git pin {args.name!r}; {suggestion(args.name, list(folders))}")
    lines = [folders[args.name]] if args.name else [f"{name} {folder}" for name, folder in folders.items()]
    return printing.success(args.json, lines or ["there is no git pin"], checkouts=folders)
