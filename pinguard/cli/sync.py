from argparse import ArgumentParser, Namespace

from pinguard import build
from pinguard.base.errors import PinguardError
from pinguard.base.fields import suggestion
from pinguard.cli import common, printing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="print only the folder of this git pin")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="for each pin; default: 600")
    parser.add_argument("--adopt", action="store_true", help="take over a clean checkout at a pin's `path`")


def run(args: Namespace) -> int:
    folders = build.sync(common.guard(args), args.timeout, adopt=args.adopt)
    if args.name and args.name not in folders:
        raise PinguardError(f"there is no git pin {args.name!r}; {suggestion(args.name, list(folders))}")
    lines = [folders[args.name]] if args.name else [f"{name} {folder}" for name, folder in folders.items()]
    return printing.success(args.json, lines or ["there is no git pin"], checkouts=folders)
