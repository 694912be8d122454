import sys
from argparse import ArgumentParser, Namespace

from pinguard.cli import common, output
from pinguard.pins import load
from pinguard.repo.bump import plan
from pinguard.repo.edit import locked
from pinguard.system import files
from pinguard.system.git import GitError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("value", metavar="VALUE", help="a version or a range; or a branch, tag or commit")
    parser.add_argument("--dry-run", action="store_true", help="show what would follow, and change nothing")


def run(args: Namespace) -> int:
    with locked(args.pins or load.find()):
        return _bump(args)


def _bump(args: Namespace) -> int:
    scope = common.scope(args)
    try:
        move = plan(scope, args.name, args.value, args.artifact)
    except GitError as error:
        raise error.refusal(args.name) from None
    report = scope.report(move.findings)
    changed = [files.shown(path) for path in move.edits.pending] if report.ok else []
    if report.ok and not args.dry_run:
        move.edits.apply()  # before any output, since a reader such as `head` may go away
    if not args.json:
        output.lines(move.preview)
        sys.stdout.flush()
    facts = {"old": list(move.pin.accepts), "new": move.value, "backwards": move.backwards, "stale": move.stale}
    status = output.report(report, args.json, None, **facts, files=changed, preview=move.preview)
    if not args.json:
        verb = "would change" if args.dry_run else "changed"
        output.lines([f"{verb} {path}" for path in changed] or ["nothing was changed"])
    return status
