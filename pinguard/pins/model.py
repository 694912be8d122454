"""The contents of a pins.toml, with derived values filled in.

Each pin has a list of entries: its value under [pins], and then one for each override that names it. For a target, the
last entry whose conditions match wins.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, product
from typing import TYPE_CHECKING, NamedTuple

from pinguard.base import globs
from pinguard.base.errors import PinsError
from pinguard.base.fields import suggestion
from pinguard.base.identity import Identities, Identity
from pinguard.base.targets import DEFAULT_SOCS, KERNEL, PLATFORMS, RUNTIME, Target, When, chip_of
from pinguard.pins import kinds
from pinguard.pins.kinds.kind import Kind, Pin

if TYPE_CHECKING:  # a load imports the rules only if pins.toml has any
    from pinguard.pins.rule import Rule


class Entry(NamedTuple):
    """One value of a pin. With no accepted value, the targets that it matches do not use the pin."""

    pin: Pin
    conditions: tuple[When, ...] = ()


class Pins(NamedTuple):
    file: str
    entries: dict[str, tuple[Entry, ...]]  # the last that matches wins
    rules: tuple[Rule, ...] = ()
    platforms: tuple[str, ...] = PLATFORMS
    artifacts: tuple[str, ...] = (RUNTIME, KERNEL)
    features: tuple[str, ...] = ()
    sources: tuple[str, ...] | None = ()  # the globs that the key lists. None for `sources = false`
    source_overrides: tuple[tuple[When, tuple[str, ...] | None], ...] = ()  # the last that matches wins
    third_party: tuple[str, ...] = ()  # globs of the files that somebody else builds
    project: str = ""
    rebuild: str = ""  # the command that messages give as the fix
    rebuilds: Mapping[str, str] = {}  # the command for each artifact, if `rebuild` is a table
    chips: Mapping[str, tuple[str, ...]] = {}  # globs of SoC names, by platform

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file)

    def sources_for(self, target: Target) -> tuple[str, ...] | None:
        """The target's `sources`. Empty if only the files that a tool read count, and None if none does."""
        return next((own for when, own in reversed(self.source_overrides) if when.matches(target)), self.sources)

    def is_third_party(self, path: str) -> bool:
        """Whether `third-party` matches the absolute `path`, as it is spelled or as its links resolve."""
        return bool(self.third_party) and any(
            globs.match_from(folder, one, self.third_party)
            for folder, one in ((self.folder, path), (os.path.realpath(self.folder), os.path.realpath(path)))
        )

    def chips_of(self, platform: str) -> tuple[str, ...]:
        """The globs of the platform's SoCs, or empty if unknown. A simulator has those of the platform it simulates."""
        onboard = chip_of(platform)
        return self.chips.get(platform) or self.chips.get(onboard) or DEFAULT_SOCS.get(onboard, ())

    def kind(self, name: str) -> Kind:
        return self.entries[name][0].pin.kind if name in self.entries else kinds.of(name)

    def pin_for(self, name: str, target: Target) -> Pin | None:
        """The value that wins for `target`, whether or not such a target can use the pin."""
        entries = reversed(self.entries[name])
        return next((pin for pin, conditions in entries if all(when.matches(target) for when in conditions)), None)

    def provided(self, target: Target) -> dict[str, str]:
        """The pins for which `target` uses the copy that another pin ships, each with the name of that other pin."""
        pins = (self.pin_for(name, target) for name in self.entries if name in kinds.PROVIDERS)
        return {pin.name: pin.provider for pin in pins if pin and pin.provider}

    def can_use(self, name: str, target: Target) -> bool:
        return self.kind(name).is_used_by(target) or name in self.provided(target).values()

    def resolve(self, target: Target) -> dict[str, Pin]:
        """The pins that `target` uses."""
        pins = (self.pin_for(name, target) for name in self.entries if self.can_use(name, target))
        return {pin.name: pin for pin in pins if pin and pin.accepts}

    def used_by(self, targets: Iterable[Target]) -> list[Pin]:
        """Each value of a pin that one of the targets uses."""
        return list(dict.fromkeys(pin for target in targets for pin in self.resolve(target).values()))

    def base(self, name: str) -> Pin | None:
        """The value before any override."""
        return next((entry.pin for entry in reversed(self.entries[name]) if not entry.conditions), None)

    def declared(self, name: str) -> Pin:
        """Some value of the pin: enough to find where it is installed."""
        entries = self.entries[name]
        return next((entry.pin for entry in entries if entry.pin.accepts), entries[0].pin)

    def rules_for(self, target: Target) -> list[Rule]:
        """The rules whose `when` matches the target, whatever their `when.pins` say."""
        return [rule for rule in self.rules if rule.when.matches(target)]

    def demands_of_rules(self, target: Target) -> list[object]:
        """A value that changes whenever the rules could judge an unchanged binary differently."""
        return [(one.id, one.key, repr(one.value), one.program, one.needs) for one in self.rules_for(target)]

    def rules_met(self, target: Target, *witnesses: Identities) -> list[Rule]:
        """The rules in force for `target`: those whose `when` matches, and whose `when.pins` may be met.

        Each of the `witnesses` is a list of identities. A pin's identity is taken from the first list that has the pin.
        """
        rules = (self._if_met(rule, target, witnesses) for rule in self.rules_for(target))
        return [rule for rule in rules if rule]

    def _if_met(self, rule: Rule, target: Target, witnesses: tuple[Identities, ...]) -> Rule | None:
        for name, specs in rule.needs:
            told = ([one for pin, one in witness if pin == name and one.value] for witness in witnesses)
            known: list[Identity] = next(filter(None, told), [])
            answers = {self.kind(name).is_among(one, specs): one for one in known}
            if name not in self.resolve(target) or set(answers) <= {False}:
                return None
            if True not in answers:
                doubt = f"{name} {answers[None].describe()} cannot be ordered against {' or '.join(specs)}"
                rule = rule._replace(doubt=doubt)
        return rule

    def may_meet(self, rule: Rule, target: Target) -> bool:
        """Whether the pins allow a toolchain for which the rule is in force."""
        used = self.resolve(target) if rule.needs else {}
        return rule.when.matches(target) and all(
            name in used and self.kind(name).overlap(used[name].accepts, specs) for name, specs in rule.needs
        )

    def _feature_sets(self, rule: Rule | None) -> list[frozenset[str]]:
        def choices(names: Iterable[str]) -> list[list[tuple[str, ...]]]:
            entries = (entry for name in names for entry in self.entries[name])
            return [[when.feature for when in entry.conditions if when.feature] for entry in entries]

        sets = [frozenset[str](), *(frozenset([name]) for name in self.features)]
        sets += (frozenset(names) for lists in choices(self.entries) for names in product(*lists))
        more = chain(rule.when.feature, *chain(*choices(dict(rule.needs)))) if rule else ()
        sets += [one | {name} for name in dict.fromkeys(more) for one in sets]
        return sorted(filter(set(self.features).issuperset, dict.fromkeys(sets)), key=len)

    def targets(self, rule: Rule | None = None) -> list[Target]:
        """Enough targets to meet every condition of the pins, also together with those of `rule`."""
        sets = self._feature_sets(rule)
        return [
            Target(platform, artifact, features)
            for platform in self.platforms
            for artifact in self.artifacts
            for features in sets
        ]

    def values_for(self, rule: Rule, counts: Callable[[Target], bool] = lambda _: True) -> list[Pin]:
        """Each value that the rule's pin has among the targets that the rule may be in force for."""
        targets = (target for target in self.targets(rule) if self.may_meet(rule, target) and counts(target))
        pins = (self.resolve(target).get(rule.action.pin) for target in targets)
        return [pin for pin in dict.fromkeys(pins) if pin]

    def check_names(self, what: str, names: Iterable[str]) -> None:
        """Raises unless each name is a declared platform, artifact or feature."""
        known: tuple[str, ...] = getattr(self, what + "s")
        for name in names:
            if name not in known:
                raise PinsError(f"unknown {what} {name!r}; {suggestion(str(name), known)} ({what}s in {self.file})")
