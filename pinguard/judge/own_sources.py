"""Comparing what a binary's stamps say of the project's own files with those files as they are now."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.base import globs
from pinguard.base.disk import Disk
from pinguard.base.findings import Finding
from pinguard.base.targets import Target
from pinguard.binaries.facts import GONE, Changes
from pinguard.binaries.stamp import Binary, Stamp, StampedSources, by_project
from pinguard.judge import stamped_sources
from pinguard.judge.stamped import Verdict, outline_of
from pinguard.pins.model import Pins

if TYPE_CHECKING:
    from pinguard.freshness.changes import Comparer

_Lists = tuple[tuple[str, ...], ...]


class OwnSources:
    def __init__(self, pins: Pins) -> None:
        self._pins = pins

    @cached_property
    def _comparer(self) -> Comparer:
        from pinguard.freshness.changes import Comparer  # late: only a binary that has sources pays for hashing

        return Comparer(self._pins.folder)

    def _list_for(self, stamp: Stamp) -> tuple[str, ...] | None:
        targets = (Target(platform, stamp.artifact, frozenset(stamp.features)) for platform in stamp.platforms)
        return globs.combined(map(self._pins.sources_for, targets))

    def _lists(self, binary: Binary, artifact: str | None) -> _Lists:
        """`sources` for the binary's own target, and then for each of its parts. None at all if it is turned off."""
        if not self._pins.source_overrides:
            return () if self._pins.sources is None else (self._pins.sources,)
        outline = outline_of(binary.stamps, artifact)
        own = self._list_for(Stamp(tuple(outline.own), outline.artifact, tuple(outline.features), ()))
        others = {one for one in map(self._list_for, binary.stamps) if one is not None}
        return () if own is None else (own, *sorted(others))

    def _without_what_is_gone(self, stamped: StampedSources, changes: Changes) -> list[Finding]:
        """Where the tree need not be here, and the binary may be another project's.

        Any two projects have a CMakeLists.txt. With no name to go by, the sources are taken for another's if some of
        them are missing and none is the same.
        """
        none_is_the_same = len(changes.read) == len(stamped.entries)
        if not self._pins.project and none_is_the_same and GONE in changes.read.values():
            return []
        present = ({name: how for name, how in found.items() if how != GONE} for found in changes)
        return stamped_sources.stale(Changes(*present))

    def of_a_binary(self, binary: Binary, verdict: Verdict) -> list[Finding]:
        """The findings about a binary's sources. They are not kept, since sources are edited while a process runs."""
        lists = self._lists(binary, verdict.artifact) if binary.stamps else ()
        stamped, has_a_key = verdict.sources.get(self._pins.project), bool(lists and lists[0])
        if stamped is None:
            is_anothers = any(verdict.sources)  # its stamps name a project
            return [stamped_sources.unknown()] if has_a_key and not is_anothers else []
        if not (lists and any(stamped)):
            return []
        changes = self._comparer.changes(stamped, lists)
        return stamped_sources.stale(changes) if has_a_key else self._without_what_is_gone(stamped, changes)

    def of_a_needed_library(self, binary: Binary, disk: Disk | None = None) -> list[Finding]:
        """What the answer rests on joins `disk`."""
        stamped = by_project(binary.stamps).get(self._pins.project)
        if not (stamped and stamped.entries and (lists := self._lists(binary, None))):
            return []
        return self._without_what_is_gone(stamped, self._comparer.changes(stamped, lists, disk))
