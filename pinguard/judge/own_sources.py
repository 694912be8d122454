"""Comparing what a binary's stamps say of the project's own files with those files as they are now."""

from __future__ import annotations

from pinguard.base.findings import Finding
from pinguard.binaries.facts import CHANGED, GONE, Changes
from pinguard.binaries.stamp import Binary, by_project
from pinguard.judge import stamped_sources
from pinguard.judge.stamped import Verdict
from pinguard.pins.model import Pins


class OwnSources:
    def __init__(self, pins: Pins) -> None:
        self._project = pins.project
        self._tree = None
        if pins.sources:
            from pinguard.freshness.changes import Comparer  # late: only a project with `sources` pays for hashing

            self._tree = Comparer(pins.folder, pins.sources)

    def of_a_binary(self, binary: Binary, verdict: Verdict) -> list[Finding]:
        """Never kept from one call to the next: unlike the toolchain, sources are edited while a process runs."""
        if self._tree is None or not binary.stamps:
            return []
        stamped = verdict.sources.get(self._project)
        return [stamped_sources.unknown()] if stamped is None else stamped_sources.stale(self._tree.changes(stamped))

    def of_a_needed_library(self, binary: Binary) -> list[Finding]:
        """Two projects that give no name may both have a CMakeLists.txt.

        The sources are then taken for another project's if some of them are not here and none is the same.
        """
        stamped = by_project(binary.stamps).get(self._project)
        changes = self._tree.changes(stamped) if self._tree and stamped and stamped.entries else None
        if not (self._tree and stamped and changes):
            return []
        names, is_named = {name for name, _ in stamped.entries}, bool(self._project)
        changed = {name: how for name, how in changes.read.items() if how == CHANGED}
        if not (is_named or len(self._tree.coverage.select(names)) > len(changes.read) or len(changed) == len(names)):
            return []
        untraced = {name: how for name, how in changes.untraced.items() if how != GONE}
        is_all_here = len(changed) == len(changes.read)  # if not, its other facts may be about another tree
        return stamped_sources.stale(Changes(changed, untraced if is_named or is_all_here else {}))
