"""Judging the toolchain against the pins and the rules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pinguard.pins.model import Pins
from pinguard.toolchain import locate
from pinguard.values.findings import Finding
from pinguard.values.pin import Identity, Observation, Pin
from pinguard.values.targets import Target


def on(platform: str | None, findings: Iterable[Finding]) -> list[Finding]:
    return [finding._replace(platform=platform) for finding in findings]


def full(identity: Identity) -> str:
    """For a finding's `found` and `expected`, which are not shortened."""
    return identity.value + (f"+edited.{identity.edited}" if identity.edited else "")


def undecidable(pin: Pin, identity: Identity) -> Finding:
    return Finding(
        "unverified",
        pin.name,
        f"{identity.describe()} cannot be ordered against {pin.required}: a T-build has only major.minor",
        f"list {identity.alias or identity.value} by name in pins.toml, or give the range two-part bounds",
        expected=pin.required,
        found=full(identity),
    )


def _git_fix(pin: Pin, seen: Observation, identity: Identity) -> str:
    from shlex import join

    if identity.value in pin.accepts:
        stash = join(["git", "-C", seen.root, "stash", "--all", "--", *pin.headers])
        return f"put the edits aside ({stash}), or work with them under PINGUARD_WAIVE={pin.name}"
    checkout = join(["git", "-C", seen.root, "checkout", pin.accepts[0]])
    if pin.submodule:
        return f"{checkout}, or move the pin with {join(['git', 'add', pin.file])}"
    variable = seen.origin.removesuffix(locate.REMEMBERED)
    if variable in locate.variables(pin.name):
        return f"{checkout}, or set {variable} empty and run `pinguard sync`"
    return checkout


def judge_pin(pin: Pin, seen: Observation) -> list[Finding]:
    identity = seen.identity
    if identity is None:
        return [Finding("unverified", pin.name, seen.problem, seen.fix, expected=pin.required)]
    allowed = pin.allows(identity)
    if allowed is None:
        return [undecidable(pin, identity)]
    if allowed:
        return []
    place = f"{seen.location} (from {seen.origin})"
    reason = f"{place} is {identity._replace(edited='').describe()}, pins.toml requires {pin.describe()}"
    if seen.edits:
        more = f" and {len(seen.edits) - 3} more" if len(seen.edits) > 3 else ""
        edits = f"has edits: {', '.join(seen.edits[:3])}{more}"
        reason = f"{place} {edits}" if identity.value in pin.accepts else f"{reason}; it also {edits}"
    if pin.is_git:
        fix = _git_fix(pin, seen, identity)
    else:
        fix = f"install {pin.name} {pin.describe()} and point {locate.variables(pin.name)[0]} at it"
    return [Finding("off-pin", pin.name, reason, fix, expected=pin.required, found=full(identity))]


def judge(pins: Pins, target: Target, seen: Mapping[str, Observation], deep: bool = False) -> list[Finding]:
    """Whether `target` may exist, and whether the observed dependencies are the ones that it requires."""
    used = pins.resolve(target)
    findings = [finding for name in used if name in seen for finding in judge_pin(used[name], seen[name])]
    for rule in pins.rules_for(target):
        action = rule.action
        findings += rule.findings(action.on_target(target))
        one = seen.get(action.pin) if action.pin in used else None
        if one is not None and one.identity is not None:
            findings += rule.findings(action.on_identity(one.identity))
            if deep:
                findings += rule.findings(action.on_install(one))
                findings += rule.findings(action.on_history(one.root, one.identity.value))
    return on(target.platform, findings)
