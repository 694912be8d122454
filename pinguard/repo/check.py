"""The rules that judge the repository rather than a binary."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from glob import escape, iglob
from typing import NamedTuple

from pinguard.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.rules.action import Rule
from pinguard.system import files, globs
from pinguard.system.folders import synced_folder
from pinguard.system.git import Git
from pinguard.system.text import decode
from pinguard.system.tree import Tree
from pinguard.toolchain.observe import Toolchain
from pinguard.values import chips
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding
from pinguard.values.targets import When, onboard

MAX_SOURCE = 64 << 20


class Outcome(NamedTuple):
    findings: list[Finding]
    skipped: list[Finding]  # rules and patterns that had nothing to run on


def values_of(pins: Pins, rule: Rule) -> list[Pin]:
    """The values that a copy of the rule's pin may have: the plain one, unless `when` picks others."""
    name = rule.action.pin
    if not name:
        return []
    if rule.when == When() and not rule.needs:
        base = pins.base(name)
        if base and base.accepts:
            return [base]
    return pins.values_for(rule)


def paths_of(pins: Pins, patterns: Iterable[str], tree: Tree, listings: dict[str, list[str]]) -> list[str]:
    """The files that the globs match. `listings` is shared between calls."""
    found: list[str] = []
    for glob in patterns:
        folder = pins.folder
        while glob.startswith("../"):
            folder, glob = os.path.dirname(folder), glob[3:]
        if folder not in listings:
            listings[folder] = tree.list(folder)
        found += [os.path.join(folder, name) for name in globs.select(listings[folder], (glob,))]
    return [path for path in dict.fromkeys(found) if path != pins.file]


def _is_on_disk(folder: str, glob: str) -> bool:
    """Git lists neither what it ignores nor what lies behind a link, and `sources` covers both."""
    found = iglob(os.path.join(escape(folder), glob), recursive=True)
    return any(os.path.isfile(path) or files.list_folder(path) for path in found)


def _skip(rule: Rule, why: str, fix: str) -> Finding:
    return Finding("unverified", rule.id, f"not run: {why}", fix)


def unread_pins(unread: Mapping[str, str]) -> list[Finding]:
    fix = "initialise the submodule"
    return [
        Finding("unverified", name, f"a value is left out, with its rules: {why}", fix) for name, why in unread.items()
    ]


def _texts(rule: Rule, tree: Tree, paths: Iterable[str], findings: list[Finding]) -> Iterator[tuple[str, str]]:
    for path in paths:
        try:
            text = decode(tree.read(path, MAX_SOURCE))
        except Unreadable as error:
            if os.path.isfile(path):  # not a submodule, nor a tracked file that was deleted
                reason = f"cannot read it: {error}"
                findings.append(Finding("unverified", rule.id, reason, "leave it out of `paths`", files.shown(path)))
            continue
        if "\0" not in text:
            yield path, text


def _check_files(pins: Pins, rule: Rule, tree: Tree, paths: list[str], only: Collection[str], outcome: Outcome) -> None:
    if not paths:
        why = f"no file matches {', '.join(rule.action.paths)}"
        outcome.skipped.append(_skip(rule, why, "correct `paths`, which are relative to pins.toml"))
    elif not rule.action.applies_to(text for _, text in _texts(rule, tree, paths, [])):
        outcome.skipped.append(_skip(rule, "its regex matches nothing in those files", "correct `regex`"))
    values = values_of(pins, rule)
    asked = (path for path in paths if not only or any(files.is_under(path, one) for one in only))
    for path, text in _texts(rule, tree, asked, outcome.findings):
        if breaches := list(rule.action.on_file(path, text, values)):
            name = files.shown(path)
            outcome.findings.extend(rule.findings(breach._replace(file=name) for breach in breaches))


def repository_of(pin: Pin, toolchain: Toolchain) -> str | None:
    mirror = synced_folder(pin.name, "mirror.git")
    checkout = toolchain.repository(pin)
    return checkout or (mirror if os.path.isdir(mirror) and Git(mirror).resolve(pin.accepts[0]) else None)


def check(pins: Pins, tree: Tree, toolchain: Toolchain, only: Collection[str] = ()) -> Outcome:
    """With `only`, file rules look at those files and folders alone."""
    outcome = Outcome([], [])
    listings: dict[str, list[str]] = {}
    for glob in pins.sources:
        if not glob.startswith("!") and not (paths_of(pins, [glob], tree, listings) or _is_on_disk(pins.folder, glob)):
            fix = "correct it: `sources` are relative to pins.toml"
            outcome.skipped.append(Finding("unverified", "sources", f"no file matches {glob}", fix))
    for rule in pins.rules:
        if rule.needs and not any(pins.may_meet(rule, target) for target in pins.targets(rule)):
            continue
        if rule.action.handles("on_file"):
            _check_files(pins, rule, tree, paths_of(pins, rule.action.paths, tree, listings), only, outcome)
        if rule.action.needs_history:
            for pin in pins.values_for(rule):
                repository = repository_of(pin, toolchain)
                if repository is None:
                    fix = f"git submodule update --init {files.shown(pin.path)}" if pin.submodule else "pinguard sync"
                    outcome.skipped.append(_skip(rule, f"there is no checkout of {pin.name}", fix))
                else:
                    outcome.findings.extend(rule.in_history(repository, pin.accepts[0]))
    return outcome


def advice_on_chips(pins: Pins) -> Iterator[str]:
    """Such a platform may well have no NPU, so this fails no check."""
    for platform in onboard(pins.platforms):
        if not pins.chips_of(platform):
            yield f"the platform {platform} has no chips, so its device code is not checked; name them in [chips]"
        for glob in pins.chips.get(platform, ()):
            if not chips.series_matching([glob]):
                yield f"chips.{platform}: pinguard knows no SoC like {glob}, so it cannot tell that chip's device code"
