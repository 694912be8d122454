import os
import sys
from argparse import Namespace

from pinguard import __version__
from pinguard.cli import common, output
from pinguard.doctor import table
from pinguard.doctor.examine import examine
from pinguard.pins.load import NAME
from pinguard.pins.model import Pins
from pinguard.system.folders import nearest
from pinguard.values.findings import Finding, Report, exit_status


def _once_each(report: Report) -> Report:
    """A missing checkout is one problem, not one for each platform."""
    platforms: dict[Finding, list[str]] = {}
    for finding in report.findings:
        platforms.setdefault(finding._replace(platform=None), []).append(finding.platform or "")
    return Report(finding._replace(platform=", ".join(names)) for finding, names in platforms.items())


def run(args: Namespace) -> int:
    has_pins = args.pins or nearest(os.getcwd(), NAME)
    facts, report = examine(common.scope(args, pins=None if has_pins else Pins("", {})), args.artifact)
    if args.json:
        return output.report(report, True, **facts)
    system = os.uname()
    python = ".".join(map(str, sys.version_info[:3]))
    pins = facts["pins_file"] or "no pins.toml"
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(f"pinguard {__version__}, Python {python}, {system.sysname} {system.machine}, {pins}\n")
    print(table.render(facts, colour))
    if report.findings:
        print()
        output.report(_once_each(report), False)
    return exit_status(report)
