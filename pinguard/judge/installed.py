"""Judging the toolchain against the pins and the rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from pinguard.base.findings import Finding, first_few
from pinguard.base.identity import Identities, Identity, Observation, identities
from pinguard.base.targets import Target
from pinguard.pins.kinds.kind import INTERPRETER, Pin
from pinguard.pins.model import Pins

if TYPE_CHECKING:  # a load imports the rules only if pins.toml has any
    from pinguard.pins.rule import Rule


def on(platform: str | None, findings: Iterable[Finding]) -> list[Finding]:
    return [finding._replace(platform=platform) for finding in findings]


def full(identity: Identity) -> str:
    """An identity as a finding's `found` and `expected` give it, which is not shortened."""
    return identity.value + (f"+edited.{identity.edited}" if identity.edited else "")


def undecidable(pin: Pin, identity: Identity) -> Finding:
    if identity.is_build(pin.builds) is None:
        reason = f"{identity.describe()} does not say which build it is, and pins.toml requires {pin.describe()}"
        fix = f"use an install whose version files name its build, or take `build` out of {pin.name} in pins.toml"
        return Finding("unverified", pin.name, reason, fix, expected=pin.required, found=full(identity))
    why = ": a T-build has only major.minor" if ".t" in " ".join((*identity.names, pin.required)).lower() else ""
    return Finding(
        "unverified",
        pin.name,
        f"{identity.describe()} cannot be ordered against {pin.required}{why}",
        f"list {identity.alias or identity.value} by name in pins.toml, or give the range two-part bounds",
        expected=pin.required,
        found=full(identity),
    )


def _present(pin: Pin, seen: Observation, pins: Collection[Pin]) -> list[Finding]:
    """A finding if a package that must be absent is installed. A root that is given for it does not prove that."""
    if not (seen.identity or seen.origin == INTERPRETER):
        return []
    what = f"{pin.package} {seen.identity.describe()}" if seen.identity else pin.package
    reason = f"{what} is installed in {seen.location}, and pins.toml forbids it"
    if pin.reason:
        reason += f": {pin.reason}"
    fix = pin.kind.remedy(pin, seen, Identity(""), pins)
    found = seen.identity.value if seen.identity else None
    return [Finding("off-pin", pin.name, reason, fix, expected=pin.required, found=found)]


def judge_pin(pin: Pin, seen: Observation, pins: Collection[Pin] = ()) -> list[Finding]:
    identity = seen.identity
    if pin.is_absent:
        return _present(pin, seen, pins)
    if identity is None:
        return [Finding("unverified", pin.name, seen.problem, seen.fix, expected=pin.required)]
    allowed = pin.allows(identity)
    if allowed is None:
        return [undecidable(pin, identity)]
    if allowed:
        return []
    place = f"{seen.location} (from {seen.origin})"
    reason = f"{place} is {pin.tell(identity._replace(edited=''))}, pins.toml requires {pin.describe()}"
    if seen.edits:
        edits = f"has edits: {first_few(list(seen.edits))}"
        reason = f"{place} {edits}" if identity.value in pin.accepts else f"{reason}; it also {edits}"
    fix = pin.kind.remedy(pin, seen, identity, pins)
    return [Finding("off-pin", pin.name, reason, fix, expected=pin.required, found=full(identity))]


def judge(
    used: Mapping[str, Pin], rules: Iterable[Rule], target: Target, seen: Mapping[str, Observation]
) -> list[Finding]:
    """The findings if a rule forbids `target`, or if the observed dependencies are not the ones that it requires."""
    findings = [
        finding for name in used if name in seen for finding in judge_pin(used[name], seen[name], used.values())
    ]
    for rule in rules:
        action = rule.action
        findings += rule.findings(action.on_target(target))
        if action.pin in used and (one := seen.get(action.pin)) and one.identity:
            findings += rule.findings(action.on_identity(one.identity))
    return on(target.platform, findings)


def other_install(pins: Pins, target: Target, built: Identities, other: Observation) -> list[Finding]:
    """The first finding that a binary built with `built` would get if `other` were the install in use."""
    name, seen, now = other.name, {other.name: other}, other.identity
    if not (pin := pins.resolve(target).get(name)):
        return []
    rules = [rule for rule in pins.rules_met(target, identities(seen), built) if rule.action.pin == name]
    findings = judge({name: pin}, rules, target, seen)
    for its_name, one in built:
        if now and its_name == name and not pin.runs_on(one, now):
            reason = f"{other.location} is {now.describe(pin.match)}, the build had {one.describe(pin.match)}"
            findings.append(Finding("drift", name, reason, "", expected=full(one), found=full(now)))
    return on(target.platform, findings[:1])
