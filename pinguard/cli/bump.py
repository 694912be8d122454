import sys
from argparse import ArgumentParser, Namespace

from pinguard.checking.scope import Scope
from pinguard.cli import common, output
from pinguard.pins import load
from pinguard.repo.bump import plan
from pinguard.repo.check import unread_pins
from pinguard.repo.edit import locked
from pinguard.system import files
from pinguard.system.git import GitError
from pinguard.values.errors import PinsError, warn


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("value", metavar="VALUE", help="a version, a range or a list; or a branch, tag or commit")
    parser.add_argument("--dry-run", action="store_true", help="show what would follow, and change nothing")


def run(args: Namespace) -> int:
    with locked(args.pins or load.find()):
        return _bump(args)


def _scope(args: Namespace) -> Scope:
    unread: dict[str, str] = {}
    scope = common.scope(args, load.load(args.pins or load.find(), unread=unread))
    is_for_an_override = scope.platforms or scope.features or args.artifact
    lacks_the_value = args.name in unread and (is_for_an_override or not scope.pins.declared(args.name).accepts)
    if lacks_the_value or (unread and args.strict):
        raise PinsError(unread.get(args.name) or next(iter(unread.values())))
    for finding in unread_pins(unread):
        warn(finding.detail())
    return scope


def _bump(args: Namespace) -> int:
    scope = _scope(args)
    try:
        move = plan(scope, args.name, args.value, args.artifact)
    except GitError as error:
        raise error.refusal(args.name) from None
    report = scope.report(move.findings)
    changed = [files.shown(path) for path in move.edits.pending] if report.ok else []
    if report.ok and not args.dry_run:
        move.edits.apply()
    if not args.json:
        output.lines(move.preview)
        sys.stdout.flush()
    new = move.values if len(move.values) > 1 else move.values[0]
    facts = {"old": list(move.pin.accepts), "new": new, "backwards": move.backwards, "stale": move.stale}
    status = output.report(report, args.json, None, **facts, files=changed, preview=move.preview)
    if not args.json:
        verb = "would change" if args.dry_run else "changed"
        output.lines([f"{verb} {path}" for path in changed] or ["nothing was changed"])
    return status
