import os
from argparse import ArgumentParser, Namespace

from pinguard.cli import common, output
from pinguard.pins import load
from pinguard.repo import staged
from pinguard.repo.check import advice_on_chips, check, unread_pins
from pinguard.system.git import GitError
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError, warn
from pinguard.values.findings import Finding, Report, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="limit the source rules to these; or a pins.toml")


def run(args: Namespace) -> int:
    paths = [os.path.abspath(name) for name in args.files]
    for name in args.files:
        if not os.path.lexists(name):
            raise PinguardError(f"{name} does not exist")
    named = [path for path in paths if os.path.basename(path) == load.NAME]
    findings: list[Finding] = []
    skipped: list[Finding] = []
    try:
        tree = staged.tree()
        pins_files = [args.pins] if args.pins else named or [load.find()]
        for file in pins_files:
            unread: dict[str, str] = {}
            scope = common.scope(args, load.load(file, tree, unread))
            # A changed pin or rule bears on every file.
            sources = {
                scope.pins.file,
                *(entry.pin.file for entries in scope.pins.entries.values() for entry in entries),
            }
            outcome = check(scope.pins, tree, Toolchain(scope.roots), paths if sources.isdisjoint(paths) else ())
            outcome.skipped.extend(unread_pins(unread))
            for advice in advice_on_chips(scope.pins):
                warn(printable(advice))
            findings += scope.report(outcome.findings).findings
            if args.strict:
                findings += scope.report(outcome.skipped).findings
            else:
                skipped += outcome.skipped
    except GitError as error:
        raise error.refusal("unverified") from None
    for finding in Report(skipped).findings:
        warn(printable(f"{finding.detail()}; fix: {finding.fix}"))
    return output.report(Report(findings), args.json, skipped=Report(skipped).to_dict()["findings"])
