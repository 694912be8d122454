"""Gathers the facts that `doctor` shows, as the plain data that --json prints."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import chain
from typing import Any

from pinguard import kinds
from pinguard.checking.checker import check_toolchain
from pinguard.checking.scope import Scope
from pinguard.doctor import chip, hal, libraries
from pinguard.judge import installed
from pinguard.kinds.cann import Cann, components
from pinguard.kinds.driver import Driver
from pinguard.kinds.kind import Pin
from pinguard.kinds.package import Package, damage
from pinguard.loader import vendors
from pinguard.stamps import folder
from pinguard.stamps.stamp import identity_to_dict
from pinguard.system import files
from pinguard.toolchain.observe import Toolchain
from pinguard.values.chips import matches
from pinguard.values.findings import Finding, Report
from pinguard.values.targets import Target, is_simulator


def _facts(pin: Pin, toolchain: Toolchain) -> dict[str, Any]:
    seen = toolchain.observe(pin)
    facts: dict[str, Any] = {pin.kind.value_keys[0]: None}
    if seen.identity:
        facts.update(identity_to_dict(seen.identity), described=seen.identity.describe())
    details = {key: getattr(seen, key) for key in ("root", "source", "origin", "edits", "problem")}
    return {**facts, **{key: value for key, value in details.items() if value}}


def _judge(scope: Scope, toolchain: Toolchain, targets: list[Target], loading: bool) -> list[Finding]:
    findings = []
    for target in targets:
        used = scope.pins.resolve(target)
        seen = {name: toolchain.observe(pin) for name, pin in used.items() if loading or pin.is_stamped}
        findings += check_toolchain(scope.pins, target, seen)
    return findings


def _status(report: Report, subject: str) -> str:
    for finding in report.findings:
        if finding.subject == subject:
            return f"{finding.code} (waived)" if finding.waived else finding.code
    return "ok"


def _used(scope: Scope, targets: Iterable[Target]) -> list[Pin]:
    return list(dict.fromkeys(pin for target in targets for pin in scope.pins.resolve(target).values()))


def _damaged_packages(scope: Scope, toolchain: Toolchain, targets: Iterable[Target]) -> list[Finding]:
    used = _used(scope, targets)
    pins = {pin.name: pin for pin in used if isinstance(pin.kind, Package) and not pin.is_absent}
    return list(filter(None, (damage(pin, toolchain.observe(pin), used) for pin in pins.values())))


def _platform(
    scope: Scope, toolchain: Toolchain, targets: list[Target], damaged: list[Finding]
) -> tuple[dict[str, Any], Report]:
    used = _used(scope, targets)
    damaged = [one for one in damaged if any(pin.name == one.subject for pin in used)]
    report = scope.report([*_judge(scope, toolchain, targets, loading=True), *damaged])
    pins = [
        {
            "name": pin.name,
            "pinned": list(pin.accepts),
            **({"builds": list(pin.builds)} if pin.builds else {}),
            "pinned_in": files.shown(pin.file),
            "only_for_builds": not pin.kind.is_checked_at_load,
            "status": _status(scope.report([*installed.judge_pin(pin, toolchain.observe(pin)), *damaged]), pin.name),
            "installed": _facts(pin, toolchain),
        }
        for pin in used
    ]
    features = {}
    for feature in scope.pins.features:
        extended = [target._replace(features=target.features | {feature}) for target in targets]
        obstacles = scope.report(_judge(scope, toolchain, extended, loading=False))
        # A feature's own obstacles come before those of the whole platform.
        blocking = [finding for finding in obstacles.findings if not finding.waived]
        blocking.sort(key=lambda finding: finding in report.findings)
        features[feature] = {"ok": obstacles.ok, "reasons": [finding.detail() for finding in blocking]}
    return {"ok": report.ok, "pins": pins, "features": features}, report


def _cann_variables() -> dict[str, Any]:
    pin = kinds.default_pin(Cann.name)
    seen = {
        name: Toolchain({pin.name: os.path.abspath(os.path.expanduser(os.environ[name]))}).observe(pin)
        for name in pin.kind.variables(pin.name)
        if os.environ.get(name)
    }
    installs = {(one.identity, one.folders[-1:]) for one in seen.values()}
    values = {
        name: {"path": os.environ[name], "version": one.identity and one.identity.describe()}
        for name, one in seen.items()
    }
    return {"disagree": len(installs) > 1, "values": values}


def _vendor(vendor: vendors.Vendor) -> dict[str, Any]:
    facts = {"exists": os.path.isdir(vendor.folder), "stamped": folder.is_stamped(vendor.folder)}
    return {**vendor._asdict(), **facts, "cann": ", ".join(vendors.built_with(vendor.folder)) or None}


def _hardware_findings(scope: Scope, chips: list[chip.Chip], library: hal.Hal | None) -> list[Finding]:
    findings = []
    names = ", ".join(one.name for one in chips)
    for platform in scope.platforms:
        globs = () if is_simulator(platform) else scope.pins.chips_of(platform)
        if chips and globs and not any(matches(one.soc, globs) for one in chips):
            reason = f"this machine has {names}, which is not {platform}"
            fitting = [*filter(None, (one.platform for one in chips)), f"{platform}sim"]
            instead = next((name for name in fitting if name in scope.pins.platforms), None)
            fix = f"use {instead} here" if instead else f"run it on a machine for {platform}"
            findings.append(Finding("wrong-target", "wrong-target", reason, fix, None, platform, names))
    if library and library.stub and not (scope.platforms and all(map(is_simulator, scope.platforms))):
        reason = f"the loader would take the stub {library.path} (from {library.source}); aclInit fails with 500000"
        fix = f"put the driver's lib64/driver before {os.path.dirname(library.path)}, or take that out"
        findings.append(Finding("shadowed", Driver.name, reason, fix, found=library.path))
    return findings


def examine(scope: Scope, artifact: str | None, judges_pins: bool = True) -> tuple[dict[str, Any], Report]:
    """Without `judges_pins`, the report has only what is wrong with the machine whatever runs on it."""
    pins, toolchain = scope.pins, Toolchain(scope.roots, ask_again=True)
    platforms = {}
    findings: list[Finding] = []
    asked = (scope.platforms or pins.platforms) if pins.file else ()
    artifacts = [artifact] if artifact else pins.artifacts
    targets = {name: [Target(name, kind, scope.features) for kind in artifacts] for name in asked}
    every_target = tuple(chain(*targets.values()))
    damaged = _damaged_packages(scope, toolchain, every_target)
    for name in asked:
        platforms[name], report = _platform(scope, toolchain, targets[name], damaged)
        findings += report.findings if judges_pins else ()
    everything = {name: kinds.default_pin(name) for name in kinds.KNOWN}
    everything.update({name: pins.declared(name) for name in pins.entries})
    socs, silence = ([scope.soc], "") if scope.soc else chip.observe()
    chips = [chip.Chip(name, chip.platform_of(name, pins)) for name in socs]
    library = hal.observe()
    cann = everything[Cann.name]
    others, shadows = libraries.examine(pins, cann, toolchain.observe(cann), every_target)
    facts = {
        "pins_file": pins.file or None,
        "toolchain": {name: _facts(pin, toolchain) for name, pin in everything.items()},
        "platforms": platforms,
        "cann_components": components(home) if (home := toolchain.observe(cann).root) else {},
        "cann_variables": _cann_variables(),
        "other_canns": others,
        "npu": {"chips": [one._asdict() for one in chips], "problem": silence or None},
        "vendors": [_vendor(one) for one in vendors.searched()],
        "hal": library and library._asdict(),
    }
    return facts, scope.report([*findings, *damaged, *shadows, *_hardware_findings(scope, chips, library)])
