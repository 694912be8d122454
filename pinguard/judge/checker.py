"""Checking several binaries together: each by itself, against each other, and against the machine.

A `Checker` holds the pins and one set of observations of the machine, and remembers its verdicts. A `Batch` lives for
one call. It collects the findings, and notices binaries that are each acceptable but were built from different
toolchains or sources.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.base import devices
from pinguard.base.answers import Memo, remember
from pinguard.base.disk import Disk
from pinguard.base.findings import BUILD_COMMAND, Finding
from pinguard.base.identity import Identities, Observation, identities
from pinguard.base.targets import KERNEL, RUNTIME, Chip, Target
from pinguard.binaries import library
from pinguard.binaries.stamp import DATA, LOADABLE, Binary
from pinguard.judge import chips, installed
from pinguard.judge.own_sources import OwnSources
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import Judge, Use, Verdict, conflict, mixed, mixed_between, unreadable
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

if TYPE_CHECKING:  # a plain `require` of a kernel does not import the loader
    from pinguard.judge.needs import Needs

_MAX_VERDICTS = 1024
_PROCESSOR = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}.get(os.uname().machine, "")


def check_toolchain(
    pins: Pins, target: Target, seen: Mapping[str, Observation], deep: bool = True, built: Identities = ()
) -> list[Finding]:
    """The findings about the observed toolchain `seen`, by the pins and the rules of `target`.

    `deep` adds the rules that look into an install or its history. `built` is what a binary was built with. It decides
    a rule's `when.pins` for the pins that are not in `seen`.
    """
    used, rules = pins.resolve(target), pins.rules_met(target, identities(seen), built)
    findings = installed.judge(used, rules, target, seen)
    for rule in rules if deep else ():
        one = seen.get(rule.action.pin)
        # A copy of a pin's headers has no history. Its commit was judged where the pins were exported.
        if one and one.identity and one.name in used and not one.is_a_copy:
            findings += installed.on(target.platform, rule.look(one.root, one.identity.value))
    return findings


def for_targets(
    pins: Pins, toolchain: Toolchain, targets: Iterable[Target], counts: Callable[[Pin], bool] = lambda _: True
) -> list[Finding]:
    """The findings about the machine for these targets, with no binary.

    Only pins that `counts` accepts are observed.
    """
    findings = []
    for target in targets:
        seen = {name: toolchain.observe(pin) for name, pin in pins.resolve(target).items() if counts(pin)}
        findings += check_toolchain(pins, target, seen)
    return findings


def with_nothing_to_build(pins: Pins, toolchain: Toolchain, targets: Iterable[Target]) -> list[Finding]:
    """`for_targets`, for a machine that need not build.

    A pin that only builds need, such as a checkout, may be missing there. If it is installed, it is judged.
    """
    return for_targets(
        pins, toolchain, targets, lambda pin: pin.kind.is_observed_at_load or bool(toolchain.observe(pin).location)
    )


class Checker:
    """Judges binaries against fixed pins and observations, so that binaries with equal stamps are judged once."""

    def __init__(
        self,
        scope: Scope,
        seen: Mapping[str, Observation],
        building: bool = False,
        checks_sources: bool = False,
        installed: bool = False,
    ) -> None:
        """With `installed`, the machine's chip, the needed libraries and the vendor folders are judged too."""
        self.scope, self.seen, self.installed = scope, seen, installed
        self.own_sources = OwnSources(
            scope.pins if checks_sources else scope.pins._replace(sources=None, source_overrides=())
        )
        named = (Chip.named(scope.soc),) if scope.soc and not building else ()
        self._judge = Judge(scope.pins, scope.platforms, scope.features, seen, building, named)
        self._verdicts: dict[tuple[Binary, str | None, bool, bool], tuple[Verdict, list[Finding]]] = {}
        self.passed = Memo()  # the libraries that have passed `loading.add` in this process

    @cached_property
    def needs(self) -> Needs:
        from pinguard.judge.needs import Needs  # late: it imports the loader

        return Needs(self._judge, self.own_sources)

    def of_a_needed_library(self, binary: Binary) -> list[Finding]:
        """The findings that a load on the scope's platforms would have about `binary`, as a needed library."""
        return self.needs.of_stamps(binary, frozenset(self.scope.platforms), Disk())

    def machine_alone(self, artifact: str, deep: bool) -> list[Finding]:
        """The findings about the machine, with no binary.

        If the scope names no platform, an install is at fault only if it suits none of the platforms that use it.
        """
        pins, findings = self.scope.pins, []
        targets = [Target(name, artifact, self.scope.features) for name in self.scope.platforms or pins.platforms]
        if self.scope.platforms:
            return [finding for target in targets for finding in check_toolchain(pins, target, self.seen, deep)]
        for name, seen in self.seen.items():
            users = [target for target in targets if seen.identity and name in pins.resolve(target)]
            verdicts = [check_toolchain(pins, target, {name: seen}, deep, identities(self.seen)) for target in users]
            if all(verdicts):
                findings += [finding for verdict in verdicts for finding in verdict]
        return findings

    def judge(self, binary: Binary, artifact: str | None, deep: bool, runs_here: bool) -> tuple[Verdict, list[Finding]]:
        """The verdict on the binary, and the findings about the machine for the binary's targets.

        The result is remembered only if there is no finding about the machine.
        """
        key = binary, artifact, deep, runs_here
        if known := self._verdicts.get(key):
            return known
        judge = self._judge
        if runs_here and self.installed and not judge.devices:
            judge = judge._replace(devices=devices.chips())
        verdict = judge.binary(binary, artifact)
        if deep and binary.role in LOADABLE:
            verdict = verdict._replace(findings=(*verdict.findings, *judge.linkage(binary.links, verdict)))
        machine = [
            finding
            for target in (() if judge.building else verdict.targets)  # a build judges its toolchain before it starts
            for finding in check_toolchain(judge.pins, target, self.seen, deep, verdict.built_with(target))
        ]
        return (verdict, machine) if machine else remember(self._verdicts, key, (verdict, machine), _MAX_VERDICTS)


def for_loading(scope: Scope, installed: bool = True, toolchain: Toolchain | None = None) -> Checker:
    """A checker for using binaries. Without `installed`, it skips the machine, needed libraries and sources."""
    pins, toolchain = scope.pins, toolchain or Toolchain(scope.roots, waits=False)
    targets = [Target(name, kind, scope.features) for name in scope.platforms or [""] for kind in (RUNTIME, KERNEL)]
    seen = {
        name: toolchain.observe(pins.declared(name))
        for name in pins.entries
        if installed and pins.kind(name).is_observed_at_load and any(pins.can_use(name, one) for one in targets)
    }
    return Checker(scope, seen, checks_sources=installed and bool(pins.file), installed=installed)


class Batch:
    """The binaries of one call. It keeps the findings and what the binaries were built with, but not the binaries."""

    def __init__(
        self, checker: Checker, artifact: str | None = None, deep: bool = True, runs_here: bool = False
    ) -> None:
        """`runs_here` says that the binaries are about to be used on this machine, so its chip is judged too."""
        self.checker, self._artifact, self.deep, self._runs_here = checker, artifact, deep, runs_here
        self.is_whole = deep and checker.installed  # then needed libraries and vendor folders are judged too
        self._uses: dict[Use, str] = {}
        # By project and file: its digest, and a binary that read it.
        self._read: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        self._last: tuple[str, Verdict] | None = None
        self.findings: dict[Finding, None] = {}

    def keep(self, findings: list[Finding]) -> list[Finding]:
        self.findings.update(dict.fromkeys(findings))
        return findings

    def add(self, name: str, binary: Binary) -> tuple[Verdict, list[Finding]]:
        """Returns the binary's verdict, and its own findings with the machine's."""
        verdict, machine = self.checker.judge(binary, self._artifact, self.deep, self._runs_here)
        own = [*verdict.findings, *self.checker.own_sources.of_a_binary(binary, verdict)]
        if self._last:  # a binary is noted only when the next one comes, since most calls have just one
            self._note(*self._last)
            own += self._against_earlier(verdict)
        self._last = name, verdict
        own = [self._with_rebuild_command(verdict.artifact, one._replace(file=name)) for one in own]
        return verdict, self.keep(own + machine)

    def _note(self, name: str, verdict: Verdict) -> None:
        for project, stamped in verdict.sources.items():
            for file, content in stamped.entries:
                self._read[project].setdefault(file, (content, name))
        for use in verdict.uses:
            self._uses.setdefault(use, name)

    def _against_earlier(self, verdict: Verdict) -> Iterator[Finding]:
        for project, stamped in verdict.sources.items():
            yield from mixed_between(stamped.entries, self._read[project])
        for use in verdict.uses:
            if other := next((old for old in self._uses if old not in verdict.uses and conflict(use, old)), None):
                yield mixed(use, other, self._uses[other])

    def add_whole(self, name: str, binary: Binary) -> tuple[Verdict, list[Finding]]:
        """`add`, and also checks the libraries that a new process would load with the binary.

        For a stamped folder, it checks that no earlier vendor folder has the same operators.
        """
        scope = self.checker.scope
        if not scope.pins.file:
            from pinguard.pins.unpinned import standing_in  # late: few checks have no pins.toml

            if (pins := standing_in(scope.pins, binary.stamps)) != scope.pins:
                self.checker = for_loading(scope._replace(pins=pins))
        verdict, findings = self.add(name, binary)
        if self.is_whole and binary.role == DATA and os.path.isdir(name):
            from pinguard.judge import vendors  # late: it loads OpenSSL

            findings += self.keep(vendors.hiding(name) if self._runs_here or not vendors.unsearched(name) else [])
        elif self.is_whole and binary.role in LOADABLE and (root := library.read(name)):
            from pinguard.binaries import loader  # late: a kernel's check needs no loader

            findings += self.keep(self.checker.needs.findings(name, verdict, loader.in_a_new_process(root), Disk()))
        return verdict, findings

    def add_about_to_run(self, name: str, binary: Binary) -> list[Finding]:
        """Checks the processor of a binary that this machine is to load or start."""
        return self.keep([one._replace(file=name) for one in chips.against_the_processor(binary, _PROCESSOR)])

    def _with_rebuild_command(self, artifact: str, finding: Finding) -> Finding:
        """The finding with the command that rebuilds this artifact, where pins.toml has one for each."""
        command = self.checker.scope.pins.rebuilds.get(artifact)
        return finding._replace(fix=finding.fix.replace(BUILD_COMMAND, f"({command})")) if command else finding

    def add_unreadable(self, name: str, problem: object) -> list[Finding]:
        return self.keep([self._with_rebuild_command(self._artifact or "", unreadable(problem, name))])

    def add_machine(self) -> None:
        """For a call with no binary: the machine alone."""
        self.keep(self.checker.machine_alone(self._artifact or RUNTIME, self.deep))
