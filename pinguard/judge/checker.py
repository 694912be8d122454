"""Checking several binaries together: each by itself, against each other, and against the machine.

A `Checker` lives as long as its `Guard`. It holds one look at the machine, and remembers its verdicts. A `Batch` lives
for one call. It collects the findings, and notices binaries that are each acceptable but were built from different
toolchains or sources.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.base.answers import remember
from pinguard.base.errors import Unreadable
from pinguard.base.findings import BUILD_COMMAND, Finding
from pinguard.base.identity import Identities, Observation, identities
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.binaries import reader
from pinguard.binaries.stamp import LOADABLE, Binary
from pinguard.binaries.view import View
from pinguard.judge import chips, installed, stamped_sources
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import Judge, Use, Verdict, conflict, mixed, unreadable
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

if TYPE_CHECKING:  # a plain `require` imports neither the loader nor the rules
    from pinguard.binaries.loader import Needed
    from pinguard.judge.needs import Needs
    from pinguard.judge.own_sources import OwnSources
    from pinguard.pins.rules.action import Rule

_MAX_VERDICTS = 1024
_PROCESSORS = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def check_toolchain(
    pins: Pins, target: Target, seen: Mapping[str, Observation], deep: bool = True, built: Identities = ()
) -> list[Finding]:
    """`deep` adds the rules that look into an install or its history. `built` speaks for pins not `seen`."""
    used, rules, looked = pins.resolve(target), pins.rules_met(target, identities(seen), built), {}
    for rule in rules:
        one = seen.get(rule.action.pin)
        # A copy has no history. The commit that its digest stands for was judged where the pins were exported.
        if deep and one and one.identity and one.name in used and not one.is_a_copy:
            looked[rule.id] = rule.look(one.root, one.identity.value)
    return installed.judge(used, rules, target, seen, looked)


class Checker:
    """Judges against one look at the pins and the machine, so equal stamps are judged once."""

    def __init__(
        self,
        scope: Scope,
        seen: Mapping[str, Observation],
        building: bool = False,
        checks_sources: bool = False,
        checks_needed: bool = False,
    ) -> None:
        """`checks_needed`: needed libraries are checked too, where a caller offers them."""
        self.scope, self._checks_sources, self.checks_needed = scope, checks_sources, checks_needed
        self._judge = Judge(scope.pins, scope.platforms, scope.features, seen, building, scope.soc)
        self._verdicts: dict[tuple[Binary, str | None, bool], tuple[Verdict, list[Finding]]] = {}

    @cached_property
    def _own_sources(self) -> OwnSources | None:
        if not self._checks_sources:
            return None
        from pinguard.judge.own_sources import OwnSources  # late: a build that compares no sources can do without

        return OwnSources(self.scope.pins)

    @cached_property
    def needs(self) -> Needs:
        from pinguard.judge.needs import Needs  # late: it imports the loader

        return Needs(self._judge, self._own_sources)

    def _machine(self, verdict: Verdict, deep: bool) -> list[Finding]:
        if self._judge.building:
            return []  # a build judges its toolchain before it starts
        pins, seen = self.scope.pins, self._judge.seen
        return [
            finding
            for target in verdict.targets
            for finding in check_toolchain(pins, target, seen, deep, verdict.built_with(target))
        ]

    def rules(self, verdict: Verdict, target: Target) -> list[Rule]:
        return self._judge.rules(target, verdict.built_with(target))

    def own_sources(self, binary: Binary, verdict: Verdict) -> list[Finding]:
        return self._own_sources.of_a_binary(binary, verdict) if self._own_sources else []

    def of_a_needed_library(self, binary: Binary) -> list[Finding]:
        """What a load would find in the stamps of a library that a binary for the scope's platforms needs."""
        return self.needs._stamped(binary, frozenset(self.scope.platforms))

    def machine_alone(self, artifact: str, deep: bool) -> list[Finding]:
        targets = tuple(Target(name, artifact, self.scope.features) for name in self.scope.platforms)
        return self._machine(Verdict((), targets), deep) if targets else self._unfit_installs(artifact, deep)

    def _unfit_installs(self, artifact: str, deep: bool) -> list[Finding]:
        """For a caller that names no platform: the findings about each install that suits none of them."""
        pins, findings = self.scope.pins, []
        targets = [Target(platform, artifact, self.scope.features) for platform in pins.platforms]
        for name, seen in self._judge.seen.items():
            users = [target for target in targets if seen.identity and name in pins.resolve(target)]
            verdicts = [
                check_toolchain(pins, target, {name: seen}, deep, identities(self._judge.seen)) for target in users
            ]
            if all(verdicts):
                findings += [finding for verdict in verdicts for finding in verdict]
        return findings

    def judge(self, binary: Binary, artifact: str | None, deep: bool) -> tuple[Verdict, list[Finding]]:
        """The verdict on the binary, and the findings about the machine for its targets."""
        key = binary, artifact, deep
        known = self._verdicts.get(key)
        if known is None:
            verdict = self._judge.binary(binary, artifact)
            known = remember(self._verdicts, key, (verdict, self._machine(verdict, deep)), _MAX_VERDICTS)
        return known


def for_loading(scope: Scope, installed: bool = True) -> Checker:
    """With `installed` false, neither the machine, nor needed libraries, nor the project's sources are looked at."""
    toolchain = Toolchain(scope.roots, watched=False)
    targets = [
        Target(name, artifact, scope.features) for name in scope.platforms or [""] for artifact in (RUNTIME, KERNEL)
    ]
    seen = {}
    if installed:
        for name in scope.pins.entries:
            pin = scope.pins.declared(name)
            if pin.kind.is_observed_at_load and any(scope.pins.can_use(name, target) for target in targets):
                seen[name] = toolchain.observe(pin)
    return Checker(scope, seen, checks_sources=installed, checks_needed=installed)


class Batch:
    """The binaries of one call. Keeps the findings and each distinct toolchain, not the binaries."""

    __slots__ = ("_artifact", "_checker", "_deep", "_last", "_read", "_uses", "findings")

    def __init__(self, checker: Checker, artifact: str | None = None, deep: bool = False) -> None:
        self._checker = checker
        self._artifact = artifact
        self._deep = deep
        self._uses: dict[Use, str] = {}
        self._read: dict[str, dict[str, tuple[str, str]]] = {}  # project, file: its digest, and a binary that read it
        self._last: tuple[str, Verdict] | None = None
        self.findings: dict[Finding, None] = {}

    def keep(self, findings: list[Finding]) -> list[Finding]:
        self.findings.update(dict.fromkeys(findings))
        return findings

    def add(self, name: str, binary: Binary, view: View | None = None) -> tuple[Verdict, list[Finding]]:
        """Returns the binary's verdict and its own findings. Deep rules need its `view`."""
        verdict, machine = self._checker.judge(binary, self._artifact, self._deep)
        own = [*verdict.findings, *self._checker.own_sources(binary, verdict)]
        if verdict.sources:
            own += self._against_earlier(name, verdict)
        if self._uses:
            for use in verdict.uses:
                other = next((old for old in self._uses if old not in verdict.uses and conflict(use, old)), None)
                if other:
                    own.append(mixed(use, other, self._uses[other]))
        for use in verdict.uses:
            self._uses.setdefault(use, name)
        if self._deep and view is not None:
            own += self._linkage(verdict, view, name)
        if own or machine:
            own = [self._for(verdict.artifact, finding._replace(file=name)) for finding in own]
            self.keep(own + machine)
        return verdict, own

    def add_file(self, path: str) -> tuple[Binary, Verdict]:
        """Raises `Unreadable`."""
        with reader.Opened(path) as opened:
            found = opened.read()
            verdict, _ = self.add(path, found, opened.view)
        return found, verdict

    def add_about_to_run(self, name: str, binary: Binary) -> list[Finding]:
        """For a binary that this machine is to load or start."""
        processor = _PROCESSORS.get(os.uname().machine, "")
        return self.keep([one._replace(file=name) for one in chips.against_the_processor(binary, processor)])

    def add_needed(self, name: str, verdict: Verdict, libraries: Iterable[Needed]) -> list[Finding]:
        """For the binary that was added as `name`."""
        return self.keep(self._checker.needs.findings(name, verdict, libraries)) if self._checker.checks_needed else []

    def add_for_a_new_process(self, name: str, binary: Binary, verdict: Verdict) -> list[Finding]:
        """What the file `name` would get as a program, or in one that has no search path of its own."""
        if binary.role not in LOADABLE:
            return []
        from pinguard.binaries import library, loader  # late: a plain `require` needs no loader

        root = library.read(name)
        return self.add_needed(name, verdict, loader.in_a_new_process(root)) if root else []

    def _for(self, artifact: str, finding: Finding) -> Finding:
        """With the command that rebuilds this artifact, where pins.toml has one for each."""
        command = self._checker.scope.pins.rebuilds.get(artifact)
        return finding._replace(fix=finding.fix.replace(BUILD_COMMAND, f"({command})")) if command else finding

    def _against_earlier(self, name: str, verdict: Verdict) -> list[Finding]:
        if self._last:  # entered only now, since most calls have one binary
            last_name, last_verdict = self._last
            for project, stamped in last_verdict.sources.items():
                read = self._read.setdefault(project, {})
                for file, content in stamped.entries:
                    read.setdefault(file, (content, last_name))
        self._last = name, verdict
        findings = []
        for project, stamped in verdict.sources.items():
            if project in self._read:
                findings += stamped_sources.mixed_between(stamped.entries, self._read[project])
        return findings

    def add_unreadable(self, name: str, problem: object) -> list[Finding]:
        return self.keep([self._for(self._artifact or "", unreadable(problem, name))])

    def add_machine(self) -> None:
        """For a call with no binary: the machine alone."""
        self.keep(self._checker.machine_alone(self._artifact or RUNTIME, self._deep))

    def _linkage(self, verdict: Verdict, view: View, name: str) -> list[Finding]:
        rules = [
            (target, rule)
            for target in verdict.targets
            for rule in self._checker.rules(verdict, target)
            if rule.action.handles("on_linkage")
        ]
        if not rules:
            return []
        from pinguard.binaries.library import read_linkage  # late: a plain `require` needs no loader

        try:
            links = read_linkage(view)
        except Unreadable as error:
            return [unreadable(error, name)]
        return [
            finding
            for target, rule in rules
            for finding in installed.on(target.platform, rule.findings(rule.action.on_linkage(links)))
        ]
