import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace

from pinguard.base import process
from pinguard.base.targets import KERNEL
from pinguard.cli import common, printing
from pinguard.kernels.cached import cached
from pinguard.steps.job import Job
from pinguard.steps.wrap import line_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", metavar="DIR", help="default: $PINGUARD_KERNEL_CACHE, else in ~/.cache/pinguard")
    parser.add_argument("--input", metavar="FILE", action="append", default=[], help="an input that it does not name")
    parser.add_argument(
        "--source", choices=["-"], help="compile standard input, under the name of the command's source"
    )
    parser.add_argument("--max-size", metavar="SIZE", help="default: 5G")


def run(args: Namespace) -> int:
    options = {"stdout": sys.stderr, "close_fds": False}  # our own output is the path; and make has a job server
    source = sys.stdin.buffer.read() if args.source else None
    try:
        job = Job(line_of(args.rest, options), options, inputs=list(map(os.path.expanduser, args.input)))
        scope = common.guard(args)._scope
        path, is_a_hit = cached(scope, args.artifact or KERNEL, job, args.cache, args.max_size, source)
    except subprocess.CalledProcessError as error:
        status = process.as_a_shell_gives(error.returncode)
        if args.json:
            printing.print_json({"ok": False, "findings": [], "status": status})
        return status
    if args.json:
        printing.print_success(path=path, hit=is_a_hit)
    else:
        print(path)
    return 0
