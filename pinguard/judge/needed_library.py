"""Judging a library that a binary needs. It may be another project's, so only what both pin is compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from pinguard.base.findings import Finding
from pinguard.base.identity import Identities, Observation
from pinguard.base.targets import KERNEL, Target
from pinguard.binaries.stamp import Stamp
from pinguard.judge.chips import wrong_target
from pinguard.judge.installed import full, judge_pin, on
from pinguard.judge.stamped import Judge, Verdict, waived_at_build
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins


def stamped(judge: Judge, stamps: Iterable[Stamp], platforms: Collection[str]) -> list[Finding]:
    """Each stamp is judged for its own target, on those of its platforms that are wanted, if any is."""
    findings = []
    for stamp in stamps:
        is_ours = stamp.project and stamp.project == judge.pins.project
        wanted = [name for name in stamp.platforms if name in platforms]
        if is_ours and stamp.artifact != KERNEL and platforms and not wanted:
            reason = f"it was built for {', '.join(stamp.platforms)}, not {', '.join(sorted(platforms))}"
            findings.append(wrong_target(reason, sorted(platforms), stamp.platforms))
        findings += (one for one in waived_at_build([stamp]) if is_ours or one.subject in judge.pins.entries)
        for platform in wanted or stamp.platforms:
            target = Target(platform, stamp.artifact, frozenset(stamp.features))
            used, rules = judge.pins.resolve(target), judge.rules(target, stamp.pins)
            for name, identity in stamp.pins:
                if name in used and used[name].is_stamped and identity.value:
                    findings += on(platform, judge.identity(used[name], identity._replace(ran=False), rules))
            for rule in rules if is_ours else ():
                findings += on(platform, rule.findings(rule.action.on_target(target)))
                findings += on(platform, rule.on_steps([stamp], building=True))
    return list(dict.fromkeys(findings))


def _if_installed(pins: Pins, pin: Pin, other: Observation, target: Target, built: Identities) -> Iterator[Finding]:
    yield from judge_pin(pin, other)
    identity = other.identity
    if identity is None:
        return
    for rule in pins.rules_met(target, [(pin.name, identity)], built):
        if rule.action.pin == pin.name:
            yield from rule.findings(rule.action.on_identity(identity))
    for name, one in built:
        if name == pin.name and not pin.runs_on(one, identity):
            reason = f"{other.location} is {identity.describe(pin.match)}, the build had {one.describe(pin.match)}"
            yield Finding("drift", name, reason, "", expected=full(one), found=full(identity))


def other_install(pins: Pins, verdict: Verdict, other: Observation) -> list[Finding]:
    """For each target, the first thing that would be found if `other` were the install in use."""
    findings = []
    for target in verdict.targets:
        if pin := pins.resolve(target).get(other.name):
            found = list(_if_installed(pins, pin, other, target, verdict.built_with(target)))
            findings += on(target.platform, found[:1])
    return findings
