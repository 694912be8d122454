"""What a build of some targets needs of the toolchain, and the stamp that it would get."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pinguard.checking.checker import check_toolchain
from pinguard.checking.scope import Scope
from pinguard.command import GENERATOR
from pinguard.kinds.kind import Pin
from pinguard.stamps.stamp import Stamp
from pinguard.system.digest import digest
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Finding
from pinguard.values.identity import Identities, Identity, Observation
from pinguard.values.targets import KERNEL, RUNTIME, Target

if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


class Plan(NamedTuple):
    stamp: Stamp  # without flags
    used: dict[str, Observation]
    findings: list[Finding]
    recording: str = ""  # which sources are recorded, and under which name
    provided: dict[str, str] = {}  # as `Pins.provided`

    @property
    def digest(self) -> str:
        """Changes when what was built must be built again."""
        return digest(
            self.stamp.encode()
            + self.recording
            + "".join(self.used[name].build for name, _ in self.stamp.pins if name in self.used)
        )

    def baselines(self, scope: Scope, toolchain: Toolchain) -> list[Baseline]:
        """What must stand still during the step. A generator need not, unless the step runs it."""
        return [
            toolchain.baselines[name, seen.location]
            for name, seen in self.used.items()
            if scope.pins.kind(name).role != GENERATOR or name == self.stamp.generator
        ]


def _plan(
    scope: Scope, targets: Sequence[Target], toolchain: Toolchain, needs: Callable[[Pin], bool], built: Identities = ()
) -> Plan:
    used: dict[str, Observation] = {}
    findings = []
    for target in targets:
        for name, pin in scope.pins.resolve(target).items():
            if pin.kind.is_stamped and needs(pin) and name not in used:
                used[name] = toolchain.observe(pin)
        findings += check_toolchain(scope.pins, target, used, built=built)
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
            if seen.identity and any(scope.pins.can_use(name, t._replace(artifact=artifact)) for t in targets)
        ),
    )
    recording = ascii((sorted(scope.pins.sources), scope.pins.project)) if scope.pins.sources else ""
    provided = {name: by for target in targets for name, by in scope.pins.provided(target).items() if name not in used}
    return Plan(stamp, used, list(dict.fromkeys(findings)), recording, provided)


def for_targets(
    scope: Scope, targets: Sequence[Target], toolchain: Toolchain, without: Iterable[str] = (), built: Identities = ()
) -> Plan:
    """`built` is what the step's inputs were built with. For rules, it stands in for the pins that are left out."""
    return _plan(scope, targets, toolchain, lambda pin: pin.name not in without, built)


def for_generator(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, name: str) -> Plan:
    """A step that runs the generator `name` needs and stamps that alone."""
    plan = _plan(
        scope, [target._replace(artifact=KERNEL) for target in targets], toolchain, lambda pin: pin.name == name
    )
    identity = dict(plan.stamp.pins).get(name, Identity(""))
    return plan._replace(stamp=plan.stamp._replace(pins=((name, identity._replace(ran=True)),)))
