import sys
from argparse import ArgumentParser, Namespace

from pinguard.cli import common, output
from pinguard.repo import export
from pinguard.values.errors import PinguardError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=("env", "json", "toml"), help="default: env")


def run(args: Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise PinguardError(f"--json contradicts --format {args.format}")
    scope = common.scope(args)
    if args.format == "toml":
        sys.stdout.buffer.write(export.as_toml(scope.pins).encode())
        return 0
    values = export.resolved(scope, args.artifact)
    if args.json or args.format == "json":
        output.print_json({"pins": {name: export.value_table(pin) for name, pin in values.items()}})
    else:
        sys.stdout.write(export.as_env(values))
    return 0
