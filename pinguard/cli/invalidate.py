from argparse import ArgumentParser, Namespace

from pinguard.cli import printing
from pinguard.cmake.invalidate import invalidate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("build_dir", metavar="BUILD_DIR")
    parser.add_argument("--dry-run", action="store_true", help="say what would be dropped")


def run(args: Namespace) -> int:
    lines = invalidate(args.build_dir, args.dry_run)
    return printing.success(args.json, lines or [f"nothing is stale in {args.build_dir}"], changes=lines)
