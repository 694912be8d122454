"""What a build of some targets needs of the toolchain, and the stamp that it would get."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pinguard.judge import installed
from pinguard.judge.scope import Scope
from pinguard.stamps.stamp import Stamp
from pinguard.system.digest import digest
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Finding
from pinguard.values.pin import DRIVER, PTOAS, Identity, Observation
from pinguard.values.targets import KERNEL, RUNTIME, Target


class Plan(NamedTuple):
    stamp: Stamp  # without flags
    used: dict[str, Observation]
    findings: list[Finding]

    @property
    def digest(self) -> str:
        return digest(self.stamp.encode())


def _plan(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, needs: Callable[[str], bool]) -> Plan:
    used: dict[str, Observation] = {}
    findings = []
    for target in targets:
        for name, pin in scope.pins.resolve(target).items():
            if name != DRIVER and needs(name) and name not in used:
                used[name] = toolchain.observe(pin)
        findings += installed.judge(scope.pins, target, used, deep=True)
    # Code that several targets share is described by what they have in common.
    artifacts = [target.artifact for target in targets]
    artifact = RUNTIME if RUNTIME in artifacts else next((name for name in artifacts if name != KERNEL), KERNEL)
    stamp = Stamp(
        tuple(sorted({target.platform for target in targets})),
        artifact,
        tuple(sorted(frozenset.intersection(*(target.features for target in targets)))),
        tuple(
            (name, seen.identity)
            for name, seen in sorted(used.items())
            if seen.identity and (name != PTOAS or artifact == KERNEL)
        ),
    )
    return Plan(stamp, used, list(dict.fromkeys(findings)))


def for_targets(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, without: Iterable[str] = ()) -> Plan:
    return _plan(scope, targets, toolchain, lambda name: name not in without)


def for_ptoas(scope: Scope, targets: Sequence[Target], toolchain: Toolchain) -> Plan:
    """A step that runs ptoas needs and stamps ptoas alone."""
    plan = _plan(scope, [target._replace(artifact=KERNEL) for target in targets], toolchain, PTOAS.__eq__)
    identity = dict(plan.stamp.pins).get(PTOAS, Identity(""))
    return plan._replace(stamp=plan.stamp._replace(pins=((PTOAS, identity._replace(ran=True)),)))
