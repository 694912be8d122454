"""Judging the stamps of one binary.

A binary has a stamp from each step that went into it, and a runtime may embed kernels that have their own. The
outermost stamps say what the binary is. All are then grouped by target, and each group is judged against the pins and
rules of its target. The verdict lists what the binary was built with, so that callers can compare binaries.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pinguard.base.errors import ChangedSinceStamped, Missing
from pinguard.base.findings import BUILD_COMMAND, REBUILD, Finding, first_few
from pinguard.base.identity import Identities, Identity, Observation, identities
from pinguard.base.targets import KERNEL, RUNTIME, Chip, Target, chip_of
from pinguard.binaries.stamp import DATA, Binary, Entries, Linkage, Stamp, StampedSources, by_project
from pinguard.command import GENERATOR
from pinguard.judge import chips
from pinguard.judge.chips import wrong_target
from pinguard.judge.installed import full, on, undecidable
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins

if TYPE_CHECKING:  # a load imports the rules only if pins.toml has any
    from pinguard.pins.rule import Rule


class Use(NamedTuple):
    """A binary was built with `identity` for a pin that it uses on `platform`."""

    platform: str
    pin: Pin
    identity: Identity


class Verdict(NamedTuple):
    findings: tuple[Finding, ...]
    targets: tuple[Target, ...]
    uses: tuple[Use, ...] = ()
    label: str = "unstamped"  # what the binary was built as, for a summary
    sources: Mapping[str, StampedSources] = {}  # by project
    artifact: str = ""

    def built_with(self, target: Target) -> Identities:
        return [(use.pin.name, use.identity) for use in self.uses if use.platform == target.platform]


def _mixed_sources(reason: str) -> Finding:
    """Two parts of a binary, or two binaries, have read different contents of one of the project's files."""
    return Finding("mixed", "sources", reason, f"rebuild the older part {BUILD_COMMAND}")


def _mixed_within(entries: Entries) -> list[Finding]:
    contents = dict(entries)
    if len(contents) == len(entries):
        return []
    clashing = {name for name, content in entries if contents[name] != content}
    return [_mixed_sources(f"its parts read different contents of {first_few(sorted(clashing))}")]


def mixed_between(entries: Entries, earlier: Mapping[str, tuple[str, str]]) -> list[Finding]:
    """The findings about the files of which an earlier binary read another content.

    `earlier` has the digest of each file, and the first binary that read it.
    """
    clashes: dict[str, list[str]] = {}
    for name, content in entries:
        earlier_content, binary = earlier.get(name, (content, ""))
        if earlier_content != content:
            clashes.setdefault(binary, []).append(name)
    return [
        _mixed_sources(f"it read other contents of {first_few(sorted(names))} than {other} did")
        for other, names in clashes.items()
    ]


def _serves(stamp: Stamp, platform: str) -> bool:
    if stamp.generator:  # generated source is the same for a chip and its simulator
        return chip_of(platform) in map(chip_of, stamp.platforms)
    return platform in stamp.platforms


def _misplaced(stamps: Iterable[Stamp], main: str, named: list[str], wanted: tuple[str, ...]) -> list[Finding]:
    """The findings about stamps for the wrong platform.

    A stamp of the `main` artifact must serve every `wanted` platform. Any other, such as an embedded kernel's, must
    serve one of the platforms that the binary's own stamps have `named`.
    """
    findings = []
    for stamp in stamps:
        if stamp.artifact == main:
            fits = all(_serves(stamp, name) for name in wanted)
        else:
            fits = any(_serves(stamp, name) for name in named)
        if not fits:
            part = "it" if list(stamp.platforms) == named else "a part of it"
            reason = f"{part} was built for {', '.join(stamp.platforms)}, not {', '.join(wanted)}"
            findings.append(wrong_target(reason, wanted, stamp.platforms))
    return findings


def unstamped(what: str = "it has no stamp") -> Finding:
    fix = "build it through pinguard (pinguard_target, pinguard_command, `pinguard shim` or `pinguard wrap`)"
    return Finding("unstamped", "unstamped", f"{what}, so what it was built from is unknown", fix)


def unreadable(problem: object, file: str) -> Finding:
    if isinstance(problem, Missing):
        fix = f"correct the path, or build it {BUILD_COMMAND}"
        return Finding("unreadable", "unreadable", f"it is missing: {problem}", fix, file)
    # A build tool would take a file that was edited after its step as up to date, and not rebuild it.
    fix = f"move it away, and {REBUILD}" if isinstance(problem, ChangedSinceStamped) else REBUILD
    return Finding("unreadable", "unreadable", str(problem), fix, file)


def conflict(one: Use, other: Use) -> bool:
    if one.platform != other.platform or one.pin.name != other.pin.name:
        return False
    if any(use.pin.agree(one.identity, other.identity) for use in (one, other)):
        return False
    # Overrides can require different values of two artifacts; then no rebuild could make them agree.
    return any(
        ours.pin.allows(theirs.identity) or not ours.pin.allows(ours.identity)
        for ours, theirs in ((one, other), (other, one))
    )


def mixed(one: Use, other: Use, other_file: str | None = None) -> Finding:
    ours, theirs = (use.identity.describe(use.pin.match) for use in (one, other))
    reason = f"built with {ours}, but {other_file} with {theirs}" if other_file else f"holds both {theirs} and {ours}"
    fix = f"rebuild the older part {BUILD_COMMAND}, and replace any prebuilt object or archive"
    return Finding(
        "mixed", one.pin.name, reason, fix, None, full(other.identity), full(one.identity), platform=one.platform
    )


def _stale(pin: Pin, identity: Identity | None) -> Finding:
    built = f"built with {pin.tell(identity)}" if identity else f"built with no record of {pin.name}"
    reason = f"{built}, pins.toml requires {pin.describe()}"
    return Finding("stale", pin.name, reason, REBUILD, expected=pin.required, found=identity and full(identity))


def _judge_identity(pin: Pin, identity: Identity, seen: Observation | None) -> Iterator[Finding]:
    allowed = pin.allows(identity)
    if not allowed:
        yield undecidable(pin, identity) if allowed is None else _stale(pin, identity)
    elif seen and seen.identity and pin.allows(seen.identity) and not pin.runs_on(identity, seen.identity):
        built, now = identity.describe(pin.match), seen.identity.describe(pin.match)
        reason = f"built with {built}, but {seen.location} is {now}"
        fix = f"install {pin.name} {built} or newer, or {REBUILD}" if pin.match == "at-least" else REBUILD
        if not pin.file:  # the pin is a stand-in (pins/unpinned.py), so the user has only the binary
            fix = f"use {pin.name} {built}, or get a build for {now}"
        yield Finding("drift", pin.name, reason, fix, expected=full(seen.identity), found=full(identity))


class Outline(NamedTuple):
    """What a binary is, by its outermost stamps. Those of the kernels that a runtime embeds are left out."""

    artifact: str
    stamps: list[Stamp]
    named: list[str]  # every platform that one of those stamps names
    own: list[str]  # the platforms that all of them serve: a static library may serve more than the binary around it
    features: frozenset[str]


def outline_of(stamps: tuple[Stamp, ...], asked: str | None) -> Outline:
    artifacts = [stamp.artifact for stamp in stamps]
    artifact = asked if asked in artifacts else next((name for name in artifacts if name != KERNEL), KERNEL)
    outer = [stamp for stamp in stamps if stamp.artifact == artifact]
    compiled = [stamp for stamp in outer if not stamp.generator]
    named = sorted({name for stamp in compiled or outer for name in stamp.platforms})
    own = [platform for platform in named if all(_serves(stamp, platform) for stamp in outer)] or named[:1]
    return Outline(artifact, outer, named, own, frozenset(name for stamp in outer for name in stamp.features))


def _is_source(group: list[Stamp], binary: Binary) -> bool:
    """Whether the stamps of `group` describe only generated source.

    False for compiled code that has no other stamps, since the stamp of its compile is then missing.
    """
    is_all_of_an_object = binary.role != DATA and all(stamp.generator for stamp in binary.stamps)
    return all(stamp.generator for stamp in group) and not is_all_of_an_object


def _waived_at_build(stamps: Iterable[Stamp]) -> Iterator[Finding]:
    for stamp in stamps:
        for code, subject in stamp.waived:
            reason = f"its build had a finding of `{code}` that was waived"
            yield Finding(code, subject, reason, f"fix that and rebuild, or set PINGUARD_WAIVE={subject}")


class Judge(NamedTuple):
    pins: Pins
    platforms: tuple[str, ...] = ()  # the platforms that a binary must serve. If empty, each is judged for its own
    features: frozenset[str] = frozenset()
    seen: Mapping[str, Observation] = {}  # the installed toolchain, with which stamps are compared for `drift`
    # A build has judged `seen` against the pins before it starts. A stamp that only repeats `seen` is not judged
    # again, or a toolchain that was waived as `off-pin` would be refused as `stale`.
    building: bool = False
    devices: tuple[Chip, ...] = ()  # the model that the binary is to run on, or each series that this machine has

    def binary(self, binary: Binary, artifact: str | None = None) -> Verdict:
        if not binary.stamps:
            presumed = tuple(Target(platform, artifact or RUNTIME, self.features) for platform in self.platforms)
            return Verdict((unstamped(), *chips.of_code(self.pins, binary.chips, self.platforms)), presumed)
        outline = outline_of(binary.stamps, artifact)
        wanted = self.platforms or tuple(outline.own)
        findings = [unstamped(f"its member {name} has no stamp") for name in binary.bare[:5]]
        findings += _misplaced(binary.stamps, outline.artifact, outline.named, wanted)
        findings += self._chips(binary, outline, wanted)
        findings += self._unlike_the_request(outline, artifact)
        groups = self._by_target(binary.stamps, outline, wanted)
        uses: list[Use] = []
        for target, group in groups.items():
            is_source = _is_source(group, binary)
            rules = self._rules(target, [pin for stamp in group for pin in stamp.pins])
            found = [*self._pins(target, group, rules, is_source, uses), *self._provided(target, group)]
            found += (finding for rule in rules for finding in rule.on_steps(group, self.building))
            findings += on(target.platform, found)
        findings += [mixed(use, old) for at, use in enumerate(uses) for old in uses[:at] if conflict(use, old)]
        findings += _waived_at_build(binary.stamps)
        sources = by_project(binary.stamps)
        findings += (finding for recorded in sources.values() for finding in _mixed_within(recorded.entries))
        label = str(Target("+".join(outline.own), outline.artifact, outline.features))
        return Verdict(tuple(dict.fromkeys(findings)), tuple(groups), tuple(uses), label, sources, outline.artifact)

    def linkage(self, links: Linkage, verdict: Verdict) -> Iterator[Finding]:
        """The findings of the rules about a dynamic section."""
        for target in verdict.targets:
            for rule in self._rules(target, verdict.built_with(target)):
                yield from on(target.platform, rule.findings(rule.action.on_linkage(links)))

    def needed_library(self, stamps: Iterable[Stamp], platforms: Collection[str]) -> list[Finding]:
        """The findings about a library that a binary for `platforms` needs.

        The library may be another project's, so only the pins that both have count. Each stamp is judged for its own
        target: on those of its platforms that are among `platforms`, or on all of its platforms if none is.
        """
        findings = []
        for stamp in stamps:
            is_ours = bool(stamp.project) and stamp.project == self.pins.project
            wanted = [name for name in stamp.platforms if name in platforms]
            if is_ours and stamp.artifact != KERNEL and platforms and not wanted:
                reason = f"it was built for {', '.join(stamp.platforms)}, not {', '.join(sorted(platforms))}"
                findings.append(wrong_target(reason, sorted(platforms), stamp.platforms))
            findings += (one for one in _waived_at_build([stamp]) if is_ours or one.subject in self.pins.entries)
            for platform in wanted or stamp.platforms:
                findings += on(platform, self._needed_on(platform, stamp, is_ours))
        return list(dict.fromkeys(findings))

    def _needed_on(self, platform: str, stamp: Stamp, is_ours: bool) -> Iterator[Finding]:
        target = Target(platform, stamp.artifact, frozenset(stamp.features))
        used, rules = self.pins.resolve(target), self._rules(target, stamp.pins)
        for name, identity in stamp.pins:
            if name in used and used[name].is_stamped and identity.value:
                yield from self._identity(used[name], identity._replace(ran=False), rules)
        for rule in rules if is_ours else ():
            yield from rule.findings(rule.action.on_target(target)) + rule.on_steps([stamp], building=True)

    def _rules(self, target: Target, built: Identities) -> list[Rule]:
        """The rules in force for a binary. What no stamp holds, such as the driver, counts as it is installed."""
        return self.pins.rules_met(target, built, identities(self.seen)) if self.pins.rules else []

    def _chips(self, binary: Binary, outline: Outline, wanted: Iterable[str]) -> Iterator[Finding]:
        chip = chips.the_one_to_judge(self.pins, self.devices, outline.own, wanted)
        here = [name for name in outline.own if chip and chip.is_among(self.pins.chips_of(name))]
        yield from chips.of_binary(self.pins, binary, outline.artifact, list(dict.fromkeys((*wanted, *here))), chip)
        yield from chips.of_kernel_folders(self.pins, binary.socs, outline.own)
        if chip:
            yield from chips.against_a_chip(self.pins, binary, outline.own, chip)

    def _unlike_the_request(self, outline: Outline, artifact: str | None) -> Iterator[Finding]:
        if artifact and artifact != outline.artifact:
            yield wrong_target(f"it is a {outline.artifact}, not a {artifact}", [artifact], [outline.artifact])
        missing = sorted(self.features - outline.features)
        if outline.artifact == RUNTIME and missing and not self.building:
            yield wrong_target(
                f"it was built without the feature {', '.join(missing)}", missing, sorted(outline.features)
            )

    def _by_target(
        self, stamps: tuple[Stamp, ...], outline: Outline, wanted: Iterable[str]
    ) -> dict[Target, list[Stamp]]:
        groups = {}
        for platform in wanted:
            if not any(_serves(stamp, platform) for stamp in outline.stamps):
                continue
            for artifact in dict.fromkeys(stamp.artifact for stamp in stamps):
                if group := [stamp for stamp in stamps if stamp.artifact == artifact and _serves(stamp, platform)]:
                    groups[Target(platform, artifact, self.features.union(*(s.features for s in group)))] = group
        return groups

    def _pins(
        self, target: Target, group: list[Stamp], rules: list[Rule], is_source: bool, uses: list[Use]
    ) -> Iterator[Finding]:
        """Judges what the stamps of one target were built with, and adds that to `uses`."""
        for name, pin in self.pins.resolve(target).items():
            if not pin.is_stamped or (is_source and pin.kind.role != GENERATOR):
                continue
            found = (dict(stamp.pins).get(name) for stamp in group)
            built = list(dict.fromkeys(one._replace(ran=False) for one in found if one and one.value))
            is_missing_here = self.building and name in self.seen and self.seen[name].identity is None
            if (not built or self._omitted(pin, target, group)) and self.pins.file and not is_missing_here:
                yield _stale(pin, None)
            for identity in built:
                if Use(target.platform, pin, identity) not in uses:
                    uses.append(Use(target.platform, pin, identity))
                yield from self._identity(pin, identity, rules)

    def _provided(self, target: Target, group: list[Stamp]) -> Iterator[Finding]:
        for name, provider in self.pins.provided(target).items():
            for identity in dict.fromkeys(one for stamp in group for pin, one in stamp.pins if pin == name):
                reason = f"built with {identity.describe()}, pins.toml requires the copy that comes with {provider}"
                yield Finding("stale", name, reason, REBUILD, expected=provider, found=full(identity))

    def _omitted(self, pin: Pin, target: Target, group: list[Stamp]) -> bool:
        """Whether a stamp of `group` lacks the pin though its target uses it.

        A generator's pin is exempt, since only the step that ran the generator records it.
        """
        return pin.kind.role != GENERATOR and any(
            pin.name in self.pins.resolve(target._replace(features=frozenset(stamp.features)))
            for stamp in group
            if not stamp.generator and pin.name not in dict(stamp.pins)
        )

    def _identity(self, pin: Pin, identity: Identity, rules: list[Rule]) -> Iterator[Finding]:
        seen = self.seen.get(pin.name)
        if self.building and seen and seen.identity == identity:
            return
        yield from _judge_identity(pin, identity, seen)
        for rule in rules:
            if rule.action.pin == pin.name:
                yield from rule.findings(rule.action.on_identity(identity))
