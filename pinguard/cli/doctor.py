"""`doctor` describes the machine, and then compares it with the pins of each platform, or with an installed package."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from platform import python_version, uname
from typing import Any

from pinguard import __version__
from pinguard.base import files
from pinguard.base.findings import Finding, Report, first_few
from pinguard.base.identity import short
from pinguard.base.targets import Target
from pinguard.cli import common, doctor_machine, doctor_package, printing
from pinguard.cli.doctor_machine import Topic
from pinguard.judge import installed
from pinguard.judge.checker import for_targets
from pinguard.judge.scope import Scope
from pinguard.pins import load
from pinguard.pins.kinds.package import Package, damage
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain


def _damaged_packages(scope: Scope, toolchain: Toolchain, targets: list[Target]) -> list[Finding]:
    used = scope.pins.used_by(targets)
    pins = {pin.name: pin for pin in used if isinstance(pin.kind, Package) and not pin.is_absent}
    return list(filter(None, (damage(pin, toolchain.observe(pin), used) for pin in pins.values())))


def _features(scope: Scope, toolchain: Toolchain, targets: list[Target], plain: Report) -> dict[str, Any]:
    """Whether each feature can be built, and why not.

    A feature's own obstacles come before those that are in `plain`, the report on the targets without it.
    """
    features = {}
    for feature in scope.pins.features:
        extended = [target._replace(features=target.features | {feature}) for target in targets]
        obstacles = scope.report(for_targets(scope.pins, toolchain, extended, lambda pin: pin.is_stamped))
        blocking = sorted((one for one in obstacles.findings if not one.waived), key=lambda one: one in plain.findings)
        features[feature] = {"ok": obstacles.ok, "reasons": [finding.detail() for finding in blocking]}
    return features


def _platform(scope: Scope, toolchain: Toolchain, targets: list[Target], damaged: list[Finding]) -> Topic:
    """The pins of one platform's targets against the machine."""
    used = scope.pins.used_by(targets)
    damaged = [one for one in damaged if any(pin.name == one.subject for pin in used)]
    report = scope.report([*for_targets(scope.pins, toolchain, targets), *damaged])
    listed, rows = [], []
    for pin in used:
        seen, file = toolchain.observe(pin), files.shown(pin.file)
        faults = scope.report([*installed.judge_pin(pin, seen), *damaged]).findings
        status = next((one.heading() for one in faults if one.subject == pin.name), "ok")
        listed.append(
            {
                "name": pin.name,
                "pinned": list(pin.accepts),
                **({"builds": list(pin.builds)} if pin.builds else {}),
                "pinned_in": file,
                "only_for_builds": not pin.kind.is_observed_at_load,
                "status": status,
                "installed": doctor_machine.installed(pin, seen),
            }
        )
        found = seen.identity.describe() if seen.identity and not pin.builds else doctor_machine.with_its_build(seen)
        rows.append((targets[0].platform, pin.name, pin.describe(), found, status, file))
    facts = {"ok": report.ok, "pins": listed, "features": _features(scope, toolchain, targets, report)}
    return Topic(facts, rows, report.findings)


def _tables(here: Topic, platforms: dict[str, Topic]) -> list[printing.Table]:
    features = [
        (platform, name, "yes" if feature["ok"] else "no", "".join(feature["reasons"][:1]))
        for platform, topic in platforms.items()
        for name, feature in topic.facts["features"].items()
    ]
    pins = [row for topic in platforms.values() for row in topic.rows]
    return [
        [("MACHINE", "FOUND", "STATUS", "SOURCE"), *here.rows],
        [("PLATFORM", "PIN", "PINNED", "INSTALLED", "STATUS", "PINNED IN"), *pins],
        [("PLATFORM", "FEATURE", "BUILDS", "WHY NOT"), *features],
    ]


def _tables_for_a_package(here: Topic, facts: dict[str, Any], report: Report) -> list[printing.Table]:
    """The tables for `doctor --package`, which have one row for each pin, and not one for each platform."""
    failing = {finding.subject: finding.code for finding in report.findings if not finding.waived}
    pinned: dict[str, dict[str, None]] = {}
    statuses: dict[str, str] = {}
    for pin in (pin for platform in facts["platforms"].values() for pin in platform["pins"]):
        pinned.setdefault(pin["name"], {}).update(dict.fromkeys(map(short, pin["pinned"])))
        if pin["only_for_builds"] or pin["status"] == "ok":
            statuses[pin["name"]] = "only for builds" if pin["only_for_builds"] else "ok"
    statuses.update((name, failing[name]) for name in pinned if name in failing)
    rows = [
        (name, found, " or ".join(pinned.get(name, "-")), statuses.get(name, status), "" if found == "none" else source)
        for name, found, status, source in here.rows
    ]
    binaries = [tuple(map(str, group.values())) for group in facts["package"]["binaries"]]
    missing = [
        (one["name"], first_few(one["needed_by"], 1), one["install"] or "-", failing.get(one["name"], "not found"))
        for one in facts["package"]["not_found"]
    ]
    return [
        [("BINARIES", "BUILT FOR", "BUILT WITH", "STATUS"), *binaries],
        [("MACHINE", "FOUND", "PINNED", "STATUS", "SOURCE"), *rows],
        [("LIBRARY", "NEEDED BY", "LIES IN", "STATUS"), *missing],
    ]


def _doubts(facts: dict[str, Any]) -> Iterator[str]:
    """Lines about problems that may break the package, but are not certain enough to be findings."""
    if names := [one["name"] for one in facts["package"]["not_found"]]:
        yield f"The import fails unless something else, such as `import torch`, has loaded {first_few(names)} by then."
    for one in facts["vendors"]:
        if one["newer"]:
            yield f"The operators in {one['folder']} were built for CANN {one['cann']}, and may not run on this one."


def _pins(args: Namespace, places: list[str]) -> Pins:
    file = args.pins or (load.pins_in(places) if places else common.has_pins(args) and load.find())
    pins = load.load(file) if file else Pins("", {})
    if places and not (pins.rebuild or pins.sources):  # exported pins have no `sources`, and their user cannot build
        return pins._replace(rebuild=f"reinstall {args.package}, in a build for this machine")
    return pins


def run(args: Namespace) -> int:
    places = [] if args.package is None else load.package_places(args.package)
    scope = common.scope(args, _pins(args, places))
    pins, toolchain = scope.pins, Toolchain(scope.roots, ask_again=True)
    asked = (scope.platforms or pins.platforms) if pins.file else ()
    artifacts = [args.artifact] if args.artifact else pins.artifacts
    targets = {name: [Target(name, kind, scope.features) for kind in artifacts] for name in asked}
    every_target = [target for its in targets.values() for target in its]
    damaged = _damaged_packages(scope, toolchain, every_target)
    platforms = {name: _platform(scope, toolchain, targets[name], damaged) for name in asked}
    here, chips = doctor_machine.examine(scope, toolchain, every_target, doctor_package.vendor_folders(places))
    facts = {"pins_file": pins.file or None, "platforms": {name: platforms[name].facts for name in asked}, **here.facts}
    system = f"Python {python_version()}, {uname().system} {uname().machine}"
    heading = f"pinguard {__version__}, {system}, {pins.file or 'no pins.toml'}"
    if not places:
        report = scope.report([*(one for topic in platforms.values() for one in topic.findings), *here.findings])
        return printing.report(report, args.json, above=[heading, ""], tables=_tables(here, platforms), **facts)
    facts["package"], findings = doctor_package.examine(args, places, scope, toolchain, chips)
    report = scope.report([*damaged, *here.findings, *findings])
    return printing.report(
        report,
        args.json,
        above=[heading, f"{args.package} {facts['package']['version'] or '(no version)'} in {places[0]}", ""],
        tables=_tables_for_a_package(here, facts, report),
        below=[] if report.findings else list(_doubts(facts)) or ["Nothing is wrong."],
        **facts,
    )
