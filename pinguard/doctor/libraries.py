"""The installs of a toolkit that the dynamic loader's path names, other than the one in use."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from pinguard.judge import needed
from pinguard.judge.stamped import Judge, Use, Verdict
from pinguard.kinds.kind import Pin
from pinguard.loader import ldcache, search
from pinguard.pins.model import Pins
from pinguard.system import files
from pinguard.toolchain.installs import other_around
from pinguard.values.findings import Finding
from pinguard.values.identity import Observation
from pinguard.values.targets import Target


class OnPath(NamedTuple):
    folder: str
    install: Observation
    wins: bool  # some library is found there before the install in use offers it, and before any RUNPATH


def _observe(pin: Pin, in_use: Observation) -> list[OnPath]:
    named = [(folder, search.VARIABLE) for folder in search.new_process().variable]
    cached = [(folder, search.CACHE) for folder in dict.fromkeys(map(os.path.dirname, ldcache.paths()))]
    found: dict[str, OnPath] = {}
    offers = {folder: {name for name in files.list_folder(folder) if ".so" in name} for folder, _ in (*named, *cached)}
    own = [path for path in offers if any(files.is_under(os.path.realpath(path), one) for one in in_use.folders)]
    ours, taken = set[str]().union(*(offers[folder] for folder in own)), set[str]()
    for folder, route in (*named, *cached):
        other = other_around(os.path.realpath(folder), pin, in_use, route) if offers[folder] else None
        wins = route == search.VARIABLE and (ours.isdisjoint(taken) or not ours.isdisjoint(offers[folder] - taken))
        if other and (other.location not in found or (wins and not found[other.location].wins)):
            found[other.location] = OnPath(folder, other, wins)
        taken |= offers[folder]
    return [one for one in found.values() if one.install.identity != in_use.identity]


def examine(
    pins: Pins, pin: Pin, in_use: Observation, targets: tuple[Target, ...]
) -> tuple[list[dict[str, Any]], list[Finding]]:
    """One that wins is judged as it would be under a binary that is built now."""
    built = Verdict((), targets, tuple(Use(one.platform, pin, in_use.identity) for one in targets if in_use.identity))
    rows, findings = [], []
    for folder, other, wins in _observe(pin, in_use):
        found = needed.other_install(Judge(pins), built, other) if wins else []
        version = other.identity and other.identity.describe("build")
        rows.append({"folder": folder, "source": other.origin, "version": version, "shadows": bool(found)})
        reason = (
            f"{other.origin} has {folder}, of {pin.kind.title} {version or 'of an unknown version'}, so binaries would"
            f" run on that and not on {in_use.root or 'the pinned one'}"
        )
        fix = f"take it out of {other.origin}, as in a new shell that has sourced only the set_env.sh that you mean"
        findings += [Finding("shadowed", pin.name, reason, fix, found=folder, platform=one.platform) for one in found]
    return rows, findings
