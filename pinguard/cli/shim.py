from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from pinguard import build
from pinguard.base.targets import KERNEL
from pinguard.cli import common


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("compiler", nargs="+", metavar="COMPILER", help="as in g++, or ccache g++")


def run(args: Namespace) -> int:
    path = build.shim(common.guard(args), args.compiler, artifact=args.artifact or KERNEL)
    print(json.dumps({"shim": path}) if args.json else path)
    return 0
