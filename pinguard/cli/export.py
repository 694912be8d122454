import sys
from argparse import ArgumentParser, Namespace

from pinguard.cli import common, output
from pinguard.repo import export
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=("env", "json", "toml"), help="default: env")
    parser.add_argument("--rebuild", metavar="TEXT", help="for toml: what those who install it are told to do")


def run(args: Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise PinguardError(f"--json contradicts --format {args.format}")
    if args.rebuild is not None and not (args.format == "toml" and args.rebuild.strip()):
        raise PinguardError("--rebuild takes some text, and goes with --format toml")
    scope = common.scope(args)
    if args.format == "toml":
        pins = scope.pins._replace(rebuild=args.rebuild, rebuilds={}) if args.rebuild else scope.pins
        sys.stdout.buffer.write(export.as_toml(pins, Toolchain(scope.roots)).encode(errors="replace"))
        return 0
    values = export.resolved(scope, args.artifact)
    if args.json or args.format == "json":
        output.print_json({"pins": {name: export.value_table(pin) for name, pin in values.items()}})
    else:
        sys.stdout.write(export.as_env(values))
    return 0
