"""`doctor` prints what doctor_machine.py and doctor_package.py find, as aligned tables."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from pinguard import __version__
from pinguard.base.findings import Report, exit_status, first_few
from pinguard.base.identity import short
from pinguard.cli import common, doctor_machine, doctor_package, given_files, printing
from pinguard.cli.doctor_machine import HAL, observe_chips
from pinguard.cli.tables import Table, print_table
from pinguard.pins import packages
from pinguard.pins.load import load
from pinguard.pins.model import Pins


def _source(facts: dict[str, Any]) -> str:
    return f"{facts['source']} (from {facts['origin']})" if "described" in facts else facts["problem"]


def _found(facts: dict[str, Any]) -> str:
    return " ".join(facts[key] for key in ("described", "innerversion", "timestamp") if key in facts) or "none"


def _cann_rows(facts: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    by_release: dict[str, list[str]] = {}
    for name, release in facts["cann_components"].items():
        by_release.setdefault(release or "unknown", []).append(name)
    for release, names in by_release.items():
        yield "CANN's parts", release, "warning" if len(by_release) > 1 else "-", first_few(names, 5)
    if facts["cann_variables"]["disagree"]:
        for name, one in facts["cann_variables"]["values"].items():
            yield name, one["version"] or "no CANN", "warning", f"{one['path']} (the two variables disagree)"
    for one in facts["other_canns"]:
        status = "shadowed" if one["shadows"] else "warning"
        yield "another CANN", one["version"] or "unknown", status, f"{one['folder']} (from {one['source']})"
    for number, one in enumerate(facts["vendors"], 1):
        found = f"CANN {one['cann'] or 'unknown'}, {'stamped' if one['stamped'] else 'no stamp'}"
        status = "for a newer CANN" if one["newer"] else "-"
        yield (
            f"vendor {number}",
            found if one["exists"] else "missing",
            status,
            f"{one['folder']} (from {one['source']})",
        )


def _hardware_rows(facts: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for chip in facts["npu"]["chips"]:
        yield "chip", f"{chip['name']} ({chip['platform'] or 'neither a2a3 nor a5'})", "-", facts["npu"]["source"]
    if not facts["npu"]["chips"]:
        yield "chip", "unknown", "-", facts["npu"]["problem"]
    if hal := facts["hal"]:
        kind, status = ("the stub", "shadowed") if hal["stub"] else ("not the stub", "ok")
        yield HAL, kind, status, f"{hal['path']} (from {hal['source']})"
    else:
        yield HAL, "none", "-", "the loader would find none"


def _machine_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    installed = ((name, _found(one), "-", _source(one)) for name, one in facts["toolchain"].items())
    return [*installed, *_cann_rows(facts), *_hardware_rows(facts)]


def _tables(facts: dict[str, Any]) -> list[Table]:
    pins: list[tuple[str, ...]] = []
    features: list[tuple[str, ...]] = []
    for platform, found in facts["platforms"].items():
        for pin in found["pins"]:
            pinned, there = " or ".join(map(short, pin["pinned"])), pin["installed"].get("described", "none")
            if "builds" in pin:
                pinned, there = f"{pinned} (build {' or '.join(pin['builds'])})", _found(pin["installed"])
            pins.append((platform, pin["name"], pinned, there, pin["status"], pin["pinned_in"]))
        for name, feature in found["features"].items():
            features.append((platform, name, "yes" if feature["ok"] else "no", "".join(feature["reasons"][:1])))
    return [
        (("MACHINE", "FOUND", "STATUS", "SOURCE"), _machine_rows(facts)),
        (("PLATFORM", "PIN", "PINNED", "INSTALLED", "STATUS", "PINNED IN"), pins),
        (("PLATFORM", "FEATURE", "BUILDS", "WHY NOT"), features),
    ]


def _tables_for_a_package(facts: dict[str, Any], failing: Mapping[str, str]) -> list[Table]:
    """One row for each pin, and not one for each platform. `failing` has the code of a finding, by its subject."""
    pinned: dict[str, dict[str, None]] = {}
    statuses = {}
    for pin in (pin for platform in facts["platforms"].values() for pin in platform["pins"]):
        pinned.setdefault(pin["name"], {}).update(dict.fromkeys(map(short, pin["pinned"])))
        statuses[pin["name"]] = failing.get(pin["name"], "only for builds" if pin["only_for_builds"] else "ok")
    machine = [
        (name, found, " or ".join(pinned.get(name, "-")), statuses.get(name, status), "" if found == "none" else source)
        for name, found, status, source in _machine_rows(facts)
    ]
    binaries = [
        (str(one["count"]), one["built_for"], one["built_with"], one["status"]) for one in facts["package"]["binaries"]
    ]
    missing = [
        (one["name"], first_few(one["needed_by"], 1), one["install"] or "-", failing.get(one["name"], "not found"))
        for one in facts["package"]["not_found"]
    ]
    return [
        (("BINARIES", "BUILT FOR", "BUILT WITH", "STATUS"), binaries),
        (("MACHINE", "FOUND", "PINNED", "STATUS", "SOURCE"), machine),
        (("LIBRARY", "NEEDED BY", "LIES IN", "STATUS"), missing),
    ]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--package", metavar="NAME", help="judge this installed package, by the pins that it ships")
    given_files.add_exclude(parser)


def _examine_a_package(args: Namespace) -> tuple[dict[str, Any], Report]:
    places = packages.places(args.package)
    file = args.pins or packages.pins_in(places)
    pins = load(file) if file else Pins("", {})
    if not (pins.rebuild or pins.sources):  # exported pins have no `sources`, and their user has no build folder
        pins = pins._replace(rebuild=f"reinstall {args.package}, in a build for this machine")
    scope = common.scope(args, pins)
    chips, shipped = observe_chips(scope.soc), doctor_package.vendor_folders(places)
    facts, of_the_machine = doctor_machine.examine(scope, args.artifact, chips, shipped, judges_pins=False)
    here = list(chips.by_name.values())
    facts["package"], findings = doctor_package.examine(args.package, places, args.exclude, scope, args.artifact, here)
    return facts, scope.report([*of_the_machine.findings, *findings])


def _doubts(facts: dict[str, Any]) -> Iterator[str]:
    """What may break the package, though it need not."""
    if names := [one["name"] for one in facts["package"]["not_found"]]:
        yield f"The import fails unless something else, such as `import torch`, has loaded {first_few(names)} by then."
    for one in facts["vendors"]:
        if one["newer"]:
            yield f"The operators in {one['folder']} were built for CANN {one['cann']}, and may not run on this one."


def _print(facts: dict[str, Any], report: Report) -> None:
    system = os.uname()
    python = ".".join(map(str, sys.version_info[:3]))
    pins = facts["pins_file"] or "no pins.toml"
    printing.lines([f"pinguard {__version__}, Python {python}, {system.sysname} {system.machine}, {pins}"])
    if one := facts.get("package"):
        printing.lines([f"{one['name']} {one['version'] or '(no version)'} in {one['folder']}"])
        failing = {finding.subject: finding.code for finding in report.findings if not finding.waived}
        tables = _tables_for_a_package(facts, failing)
    else:
        tables = _tables(facts)
    print()
    for heading, rows in tables:
        print_table(heading, rows)
    printing.report(report, False)
    if "package" in facts and not report.findings:
        printing.lines(list(_doubts(facts)) or ["Nothing is wrong."])


def run(args: Namespace) -> int:
    if args.package is not None:
        facts, report = _examine_a_package(args)
    else:
        scope = common.scope(args, None if common.has_pins(args) else Pins("", {}))
        facts, report = doctor_machine.examine(scope, args.artifact, observe_chips(scope.soc))
    if args.json:
        return printing.report(report, True, **facts)
    _print(facts, report)
    return exit_status(report)
