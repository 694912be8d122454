"""Checking the libraries that a binary needs: those with stamps, and those of another install of a toolkit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pinguard.base import files
from pinguard.base.answers import remember
from pinguard.base.findings import Finding
from pinguard.base.identity import Observation
from pinguard.binaries import loader
from pinguard.binaries.library import Library, has_the_same_code
from pinguard.binaries.loader import Needed
from pinguard.binaries.stamp import Binary, Stamp
from pinguard.judge import needed_library
from pinguard.judge.stamped import Judge, Verdict, unreadable
from pinguard.pins.toolchain import other_install_around

if TYPE_CHECKING:
    from pinguard.judge.own_sources import OwnSources

RESTART = "restart the process: the dynamic loader keeps the copy that it mapped first"
_MAX_KEPT = 1024


def not_the_file(name: str) -> Finding:
    reason = "the copy in memory is not the file that was checked: an older one is still mapped, or it was replaced"
    return Finding("stale", "stale", reason, RESTART, name)


def _how(one: Needed) -> str:
    return f"{files.shown(one.by)} needs it, and gets it through {one.route}"


def _told(finding: Finding, one: Needed, library: Library) -> Finding:
    fix = f"{finding.fix}, or see to it that the loader finds a current {os.path.basename(one.name)} first"
    if one.route == loader.MAPPED:
        fix = f"{fix}; then restart the process" if library.stat else RESTART
    return finding._replace(file=files.shown(library.path), reason=f"{finding.reason} ({_how(one)})", fix=fix)


def _shadowed(finding: Finding, one: Needed, other: Observation, in_use: Observation) -> Finding:
    wanted = f"the libraries of {in_use.root}" if in_use.root else f"those of the pinned {other.name}"
    fix = f"take {other.root or other.location} out of {one.route}, or put {wanted} before it"
    if one.route == loader.MAPPED:
        fix = f"restart the process with {wanted} first on {loader.VARIABLE}"
    elif one.route in (loader.RPATH, loader.RUNPATH):
        fix = f"link it against {wanted}, or {fix}"
    code = finding.code if finding.code == "unverified" else "shadowed"
    reason = f"{files.shown(one.by)} gets {one.name} from another install: {finding.detail().partition('  ')[2]}"
    return finding._replace(
        code=code, subject=other.name, reason=reason, fix=fix, expected=in_use.root or None, found=other.location
    )


class Needs:
    """Safe to share between threads: what it keeps depends only on the pins and on installs, which are read once."""

    def __init__(self, judge: Judge, own_sources: OwnSources | None) -> None:
        self._judge, self._own_sources = judge, own_sources
        pins = (judge.pins.declared(name) for name in judge.seen)
        self._toolkits = [pin for pin in pins if pin.kind.markers]
        self._stamps: dict[tuple[Binary, frozenset[str]], list[Finding]] = {}
        self._toolchains: dict[tuple[tuple[Stamp, ...], frozenset[str]], list[Finding]] = {}
        self._installs: dict[tuple[str, str], list[Observation]] = {}

    def _judged(self, binary: Binary, platforms: frozenset[str]) -> list[Finding]:
        """The libraries of one build mostly differ only in flags and sources, which are not judged here."""
        stamps = tuple(
            dict.fromkeys(stamp._replace(flags=None, sources=None, untraced=frozenset()) for stamp in binary.stamps)
        )
        if (stamps, platforms) not in self._toolchains:
            self._toolchains[stamps, platforms] = needed_library.stamped(self._judge, stamps, platforms)
        return self._toolchains[stamps, platforms]

    def _stamped(self, binary: Binary, platforms: frozenset[str]) -> list[Finding]:
        findings = self._stamps.get((binary, platforms))
        if findings is None:
            findings = remember(self._stamps, (binary, platforms), self._judged(binary, platforms), _MAX_KEPT)
        return findings + self._own_sources.of_a_needed_library(binary) if self._own_sources else findings

    def _others(self, folder: str, route: str) -> list[Observation]:
        key = os.path.realpath(folder), route
        if key not in self._installs:
            found = (other_install_around(key[0], pin, self._judge.seen[pin.name], route) for pin in self._toolkits)
            self._installs[key] = [other for other in found if other]
        return self._installs[key]

    def _is_outlived(self, library: Library, successor: Library | None) -> bool:
        """A copy in memory that shows no stamp and has lost its file, where a stamped one or a toolkit's belongs."""
        if library.stat or library.binary.stamps:
            return False
        paths = [os.path.realpath(one.path) for one in (library, successor) if one]
        folders = [folder for pin in self._toolkits for folder in self._judge.seen[pin.name].folders]
        is_toolkits = any(files.is_under(path, folder) for path in paths for folder in folders)
        return library.is_hidden or is_toolkits or bool(successor and successor.binary.stamps)

    def _own(self, one: Needed, library: Library, platforms: frozenset[str]) -> Iterator[Finding]:
        if self._is_outlived(library, one.successor):
            yield not_the_file(files.shown(library.path))
        elif library.problem:
            yield _told(unreadable(library.problem, ""), one, library)
        elif found := library.binary.stamps and self._stamped(library.binary, platforms):
            yield from (_told(finding, one, library) for finding in found)
        elif library.code and one.successor and not has_the_same_code(library, one.successor):
            yield not_the_file(files.shown(library.path))

    def findings(self, name: str, verdict: Verdict, libraries: Iterable[Needed]) -> list[Finding]:
        """`verdict` is that of the binary `name`, which needs the `libraries`."""
        platforms = frozenset(target.platform for target in verdict.targets)
        findings: list[Finding] = []
        folders: dict[str, Needed] = {}
        for one in libraries:
            if one.library:
                findings += self._own(one, one.library, platforms)
                path = one.library.path
                folders.setdefault(os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path), one)
        if not self._toolkits:
            return findings
        others: dict[str, tuple[Needed, Observation]] = {}
        for folder, one in folders.items():
            for other in self._others(folder, one.route):
                others.setdefault(other.location, (one, other))
        for one, other in others.values():
            found = needed_library.other_install(self._judge.pins, verdict, other)
            findings += (_shadowed(it, one, other, self._judge.seen[other.name])._replace(file=name) for it in found)
        return findings
