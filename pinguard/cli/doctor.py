import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from pinguard import __version__
from pinguard.cli import binaries, common, output
from pinguard.doctor import package, table
from pinguard.doctor.chip import Chip
from pinguard.doctor.examine import examine
from pinguard.pins import packages
from pinguard.pins.load import NAME, load
from pinguard.pins.model import Pins
from pinguard.system.folders import nearest
from pinguard.values.findings import Finding, Report, exit_status


def _once_each(report: Report) -> Report:
    """A missing checkout is one problem, not one for each platform."""
    platforms: dict[Finding, list[str]] = {}
    for finding in report.findings:
        platforms.setdefault(finding._replace(platform=None), []).append(finding.platform or "")
    return Report(finding._replace(platform=", ".join(names)) for finding, names in platforms.items())


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--package", metavar="NAME", help="judge this installed package, by the pins that it ships")
    binaries.add_exclude(parser)


def _examine_a_package(args: Namespace) -> tuple[dict[str, Any], Report]:
    places = packages.places(args.package)
    file = args.pins or packages.pins_in(places)
    pins = load(file) if file else Pins("", {})
    if not (pins.rebuild or pins.sources):  # exported pins have no `sources`, and their user has no build folder
        pins = pins._replace(rebuild=f"reinstall {args.package}, in a build for this machine")
    scope = common.scope(args, pins)
    facts, of_the_machine = examine(scope, args.artifact, judges_pins=False)
    chips = [Chip(**one) for one in facts["npu"]["chips"]]
    facts["package"], findings = package.examine(args.package, places, args.exclude, scope, args.artifact, chips)
    return facts, scope.report([*of_the_machine.findings, *findings])


def _print(facts: dict[str, Any], report: Report) -> None:
    system = os.uname()
    python = ".".join(map(str, sys.version_info[:3]))
    pins = facts["pins_file"] or "no pins.toml"
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    output.lines([f"pinguard {__version__}, Python {python}, {system.sysname} {system.machine}, {pins}"])
    if one := facts.get("package"):
        output.lines([f"{one['name']} {one['version'] or '(no version)'} in {one['folder']}", ""])
        failing = {finding.subject: finding.code for finding in report.findings if not finding.waived}
        print(table.render_for_a_package(facts, failing, colour))
    else:
        print("\n" + table.render(facts, colour))
    if report.findings:
        print()
        output.report(_once_each(report), False)
    elif "package" in facts:
        print("\nNothing is wrong.")


def run(args: Namespace) -> int:
    if args.package is not None:
        facts, report = _examine_a_package(args)
    else:
        has_pins = args.pins or nearest(os.getcwd(), NAME)
        facts, report = examine(common.scope(args, pins=None if has_pins else Pins("", {})), args.artifact)
    if args.json:
        return output.report(report, True, **facts)
    _print(facts, report)
    return exit_status(report)
