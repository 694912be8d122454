"""Judging the stamps of one binary. Pure: every fact comes in as an argument."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pinguard.judge.installed import full, on, undecidable
from pinguard.judge.scope import Scope
from pinguard.stamps.binary import Binary
from pinguard.stamps.stamp import Stamp
from pinguard.values.findings import REBUILD, Finding
from pinguard.values.pin import DRIVER, PTOAS, Identity, Observation, Pin
from pinguard.values.targets import KERNEL, PLATFORMS, RUNTIME, Target, chip_of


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


def _serves(stamp: Stamp, platform: str) -> bool:
    if stamp.ran_ptoas:
        return chip_of(platform) in map(chip_of, stamp.platforms)
    return platform in stamp.platforms


def _wrong(reason: str, expected: Iterable[str], found: Iterable[str]) -> Finding:
    wanted = ", ".join(expected)
    fix = f"use the binary that was built for {wanted}, or build it"
    return Finding("wrong-target", "wrong-target", reason, fix, expected=wanted, found=", ".join(found))


def _wrong_chip(chip: str, platforms: Iterable[str]) -> list[Finding]:
    known = [platform for platform in platforms if platform in PLATFORMS]
    if not chip or not known or chip in map(chip_of, known):
        return []
    return [_wrong(f"its ELF header (e_flags) says that it is code for {chip}, not {known[0]}", known, [chip])]


def _misplaced(stamps: Iterable[Stamp], main: str, named: list[str], wanted: tuple[str, ...]) -> list[Finding]:
    """The binary's own stamps must serve every wanted platform; an embedded kernel's, one of the binary's."""
    findings = []
    for stamp in stamps:
        quantifier, platforms = (all, wanted) if stamp.artifact == main else (any, tuple(named))
        if not quantifier(_serves(stamp, name) for name in platforms):
            part = "it" if list(stamp.platforms) == named else "a part of it"
            reason = f"{part} was built for {', '.join(stamp.platforms)}, not {', '.join(wanted)}"
            findings.append(_wrong(reason, wanted, stamp.platforms))
    return findings


def unstamped(what: str = "it has no stamp") -> Finding:
    fix = "build it through pinguard (pinguard_target, pinguard_command or `pinguard wrap`)"
    return Finding("unstamped", "unstamped", f"{what}, so what it was built from is unknown", fix)


def unreadable(problem: object, file: str) -> Finding:
    return Finding("unreadable", "unreadable", str(problem), REBUILD, file)


def conflict(one: Use, other: Use) -> bool:
    if one.platform != other.platform or one.pin.name != other.pin.name:
        return False
    if any(one.identity.agrees(other.identity, use.pin.match) for use in (one, other)):
        return False
    # Overrides can require different values of two artifacts; then no rebuild could make them agree.
    return any(
        ours.pin.allows(theirs.identity) or not ours.pin.allows(ours.identity)
        for ours, theirs in ((one, other), (other, one))
    )


def mixed(one: Use, other: Use, other_file: str | None = None) -> Finding:
    ours, theirs = (use.identity.describe(use.pin.match) for use in (one, other))
    reason = f"built with {ours}, but {other_file} with {theirs}" if other_file else f"holds both {theirs} and {ours}"
    fix = "rebuild the older part (cmake --build), and replace any prebuilt object or archive"
    return Finding(
        "mixed", one.pin.name, reason, fix, None, full(other.identity), full(one.identity), platform=one.platform
    )


def _stale(pin: Pin, identity: Identity | None) -> Finding:
    built = f"built with {identity.describe()}" if identity else f"built with no record of {pin.name}"
    reason = f"{built}, pins.toml requires {pin.describe()}"
    return Finding("stale", pin.name, reason, REBUILD, expected=pin.required, found=identity and full(identity))


def _judge_identity(pin: Pin, identity: Identity, seen: Observation | None) -> Iterator[Finding]:
    allowed = pin.allows(identity)
    if not allowed:
        yield undecidable(pin, identity) if allowed is None else _stale(pin, identity)
    elif seen and seen.identity and pin.allows(seen.identity) and not identity.agrees(seen.identity, pin.match):
        built, now = identity.describe(pin.match), seen.identity.describe(pin.match)
        reason = f"built with {built}, but {seen.location} is {now}"
        yield Finding("drift", pin.name, reason, REBUILD, expected=full(seen.identity), found=full(identity))


class Judge(NamedTuple):
    scope: Scope
    seen: Mapping[str, Observation]  # what stamps may drift from
    building: bool = False

    def binary(self, binary: Binary, artifact: str | None = None) -> Verdict:
        asked, stamps = self.scope.platforms, binary.stamps
        findings = [unstamped(f"its member {name} has no stamp") for name in binary.bare[:5]]
        if not stamps:
            presumed = tuple(Target(platform, artifact or RUNTIME, self.scope.features) for platform in asked)
            return Verdict((unstamped(), *_wrong_chip(binary.chip, asked)), presumed)

        # A runtime may embed kernels. The binary is what its outermost stamps say.
        artifacts = list(dict.fromkeys(stamp.artifact for stamp in stamps))
        main = artifact if artifact in artifacts else next((a for a in artifacts if a != KERNEL), KERNEL)
        outer = [stamp for stamp in stamps if stamp.artifact == main]
        named = sorted({name for stamp in [s for s in outer if not s.ran_ptoas] or outer for name in stamp.platforms})
        # A static library may serve more platforms than the binary that it was linked into.
        own = [platform for platform in named if all(_serves(stamp, platform) for stamp in outer)] or named[:1]
        wanted = asked or tuple(own)
        features = frozenset(name for stamp in outer for name in stamp.features)
        findings += _misplaced(stamps, main, named, wanted) + _wrong_chip(binary.chip, wanted)
        if artifact and artifact != main:
            findings.append(_wrong(f"it is a {main}, not a {artifact}", [artifact], [main]))
        missing = sorted(self.scope.features - features)
        if main == RUNTIME and missing and not self.building:
            findings.append(_wrong(f"it was built without the feature {', '.join(missing)}", missing, sorted(features)))

        targets = []
        uses: list[Use] = []
        for platform in (name for name in wanted if any(_serves(stamp, name) for stamp in outer)):
            for kind in artifacts:
                group = [stamp for stamp in stamps if stamp.artifact == kind and _serves(stamp, platform)]
                if group:
                    target = Target(platform, kind, self.scope.features.union(*(s.features for s in group)))
                    targets.append(target)
                    findings += on(platform, self._group(target, group, uses))
        findings += [mixed(use, old) for at, use in enumerate(uses) for old in uses[:at] if conflict(use, old)]
        for code, subject in dict.fromkeys(waiver for stamp in stamps for waiver in stamp.waived):
            reason = f"its build had a finding of `{code}` that was waived"
            findings.append(Finding(code, subject, reason, f"fix that and rebuild, or set PINGUARD_WAIVE={subject}"))
        label = str(Target("+".join(own), main, features))
        return Verdict(tuple(dict.fromkeys(findings)), tuple(targets), tuple(uses), label)

    def _group(self, target: Target, group: list[Stamp], uses: list[Use]) -> Iterator[Finding]:
        """Judges the stamps of one target, and adds to `uses` what they were built with."""
        pins = self.scope.pins
        compiled = [stamp for stamp in group if not stamp.ran_ptoas]
        rules = pins.rules_for(target)
        for name, pin in pins.resolve(target).items():
            if name == DRIVER or not (compiled or name == PTOAS):
                continue
            seen = self.seen.get(name)
            found = [dict(stamp.pins).get(name) for stamp in group]
            identities = list(dict.fromkeys(one._replace(ran=False) for one in found if one and one.value))
            # ptoas is recorded by one step of a chain. Any other pin, by each step whose own target uses it.
            lacks = not identities or any(
                name not in dict(stamp.pins)
                and name in pins.resolve(target._replace(features=frozenset(stamp.features)))
                for stamp in compiled
                if name != PTOAS
            )
            # While building, what merely reflects the toolchain was judged, and perhaps waived, as the toolchain.
            if lacks and not (self.building and seen and seen.identity is None):
                yield _stale(pin, None)
            for identity in identities:
                if Use(target.platform, pin, identity) not in uses:
                    uses.append(Use(target.platform, pin, identity))
                if not (self.building and seen and seen.identity == identity):
                    yield from _judge_identity(pin, identity, seen)
                    for rule in rules:
                        if rule.action.pin == name:
                            yield from rule.findings(rule.action.on_identity(identity))
        compiles = [stamp.flags for stamp in compiled if stamp.flags is not None]
        for rule in rules:
            for flags in compiles:
                yield from rule.findings(rule.action.on_flags(flags))
            if compiled and not compiles and not self.building and rule.action.handles("on_flags"):
                reason = f"none of its stamps is from a compile, so its flags are unknown (the rule: {rule.reason})"
                yield Finding("unverified", rule.id, reason, "run the compile itself through pinguard, and rebuild")
