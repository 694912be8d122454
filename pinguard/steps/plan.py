"""What a build of some targets needs of the toolchain, and the stamp that it would get."""

from __future__ import annotations

import os
from collections.abc import Container, Sequence
from typing import NamedTuple

from pinguard.base import files, globs
from pinguard.base.digest import digest
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.base.identity import Identities, Identity, Observation
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.binaries import manifest
from pinguard.binaries.stamp import Stamp
from pinguard.command import GENERATOR
from pinguard.freshness.check import Conditions
from pinguard.freshness.record import Install, Record
from pinguard.judge.checker import Batch, Checker, check_toolchain
from pinguard.judge.scope import Scope, warn_of_waivers
from pinguard.pins.baseline import Baseline
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.toolchain import Toolchain


class Plan(NamedTuple):
    stamp: Stamp  # without flags
    used: dict[str, Observation]
    findings: list[Finding]
    now: Conditions  # the same pins, for a record
    options: str = ""  # `sources`, `project` and `allow-headers`, as pins.toml has them
    provided: dict[str, str] = {}  # for each pin whose copy comes with another pin, the name of that other pin

    @property
    def digest(self) -> str:
        """A digest that changes whenever what was built needs a new stamp, or a rebuild."""
        builds = "".join(self.used[name].build for name, _ in self.stamp.pins if name in self.used)
        return digest(self.stamp.encode() + self.options + builds)

    def still_passes(self, scope: Scope, path: str) -> bool:
        """Whether a fresh output still passes the judge. A rule or a waiver may have changed, which no record shows."""
        batch = Batch(Checker(scope, {name: seen for name, seen in self.used.items() if seen.identity}), deep=True)
        try:
            batch.add(files.shown(path), manifest.read_path(path))
        except Unreadable:
            return False
        report = scope.report([*self.findings, *batch.findings])
        if report.ok:
            warn_of_waivers(report)
        return report.ok

    def baselines(self, scope: Scope, toolchain: Toolchain) -> list[Baseline]:
        """The baselines of the pins that must not move during the step. A generator may, unless the step runs it."""
        return [
            toolchain.baselines[name, seen.location]
            for name, seen in self.used.items()
            if scope.pins.kind(name).role != GENERATOR or name == self.stamp.generator
        ]


def stamped_pins(scope: Scope, targets: Sequence[Target]) -> dict[str, Pin]:
    """Every pin that a build of the targets can use, with the value that the first of them gives it."""
    pins: dict[str, Pin] = {}
    for target in targets:
        for name, pin in scope.pins.resolve(target).items():
            if pin.is_stamped:
                pins.setdefault(name, pin)
    return pins


def _absent(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, without: Container[str]) -> list[str]:
    """The pins that only a build needs, and of which this machine has nothing at all."""
    pins = (pin for name, pin in stamped_pins(scope, targets).items() if name not in without)
    places = (toolchain.observe(pin) for pin in pins if not pin.kind.is_observed_at_load)
    return [seen.name for seen in places if seen.identity is None and not os.path.lexists(seen.location)]


def _install(scope: Scope, seen: Observation) -> Install:
    kind, identity = scope.pins.kind(seen.name), seen.identity
    return Install(
        label=identity.describe() if identity else "nothing",
        fingerprint=ascii((tuple(identity), seen.build)) if identity else "",
        is_checkout=kind.is_checkout,
        location=seen.location,
        root=seen.root,
        folders=tuple(kind.paths(seen)),
    )


def _stamp(scope: Scope, targets: Sequence[Target], used: dict[str, Observation]) -> Stamp:
    """The stamp for code that is built for these targets. It has only the features that all of them have."""
    artifacts = [target.artifact for target in targets]
    artifact = RUNTIME if RUNTIME in artifacts else next((name for name in artifacts if name != KERNEL), KERNEL)
    alike = [target._replace(artifact=artifact) for target in targets]
    return Stamp(
        tuple(sorted({target.platform for target in targets})),
        artifact,
        tuple(sorted(frozenset.intersection(*(target.features for target in targets)))),
        tuple(
            (name, seen.identity)
            for name, seen in sorted(used.items())
            if seen.identity and any(scope.pins.can_use(name, target) for target in alike)
        ),
    )


def for_targets(
    scope: Scope, targets: Sequence[Target], toolchain: Toolchain, without: Container[str] = (), built: Identities = ()
) -> Plan:
    """The plan for these targets. The pins in `without` are not observed.

    `built` has the identities that the step's inputs were built with. For rules, those stand in for the pins that are
    left out.
    """
    used: dict[str, Observation] = {}
    findings = []
    for target in targets:
        for name, pin in scope.pins.resolve(target).items():
            if pin.is_stamped and name not in without and name not in used:
                used[name] = toolchain.observe(pin)
        findings += check_toolchain(scope.pins, target, used, built=built)
    pins = scope.pins
    listed = globs.combined(map(pins.sources_for, targets))
    options = "" if listed is None else ascii((listed, pins.project))
    provided = {name: by for target in targets for name, by in pins.provided(target).items()}
    settings = (list(map(str, targets)), sorted(stamped_pins(scope, targets)), sorted(provided.items()))
    allowed = {name: pin.allow_headers for name, pin in stamped_pins(scope, targets).items() if pin.allow_headers}
    options += ascii(allowed) if allowed else ""  # a restamp judges the headers again
    installs = {name: _install(scope, seen) for name, seen in used.items()}
    return Plan(
        _stamp(scope, targets, used),
        used,
        list(dict.fromkeys(findings)),
        Conditions(installs, digest(ascii(settings) + options), project=os.path.realpath(pins.folder)),
        options,
        {name: by for name, by in provided.items() if name not in used},
    )


def for_record(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, record: Record) -> Plan:
    """The plan to compare a record with, for which the pins that its step did not use are not observed.

    A pin that only a build needs may be absent from this machine. The output is then judged by the pin alone.
    """
    unused = [name for name, install in record.toolchain.items() if install is None]
    absent = [name for name in _absent(scope, targets, toolchain, unused) if name in record.toolchain]
    plan = for_targets(scope, targets, toolchain, without=(*unused, *absent))
    # The command still names the folder of an absent checkout.
    installs = {name: one._replace(fingerprint="") for name, one in record.toolchain.items() if one and name in absent}
    return plan._replace(now=plan.now._replace(toolchain={**installs, **plan.now.toolchain}))


def for_generator(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, name: str) -> Plan:
    """The plan of a step that runs the generator `name`. Such a step needs that pin alone, and stamps no other."""
    kernels = [target._replace(artifact=KERNEL) for target in targets]
    plan = for_targets(scope, kernels, toolchain, without=scope.pins.entries.keys() - {name})
    identity = dict(plan.stamp.pins).get(name, Identity(""))
    return plan._replace(stamp=plan.stamp._replace(pins=((name, identity._replace(ran=True)),)))
