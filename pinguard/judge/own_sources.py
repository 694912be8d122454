"""Comparing what a binary's stamps say of the project's own files with those files as they are now.

A binary is `stale` if a file that its steps read has changed since, or one that counts though no tool listed it.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from pinguard.base import globs
from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, Memory
from pinguard.base.findings import REBUILD, Finding, first_few
from pinguard.binaries.facts import APPEARED, CHANGED, GONE
from pinguard.binaries.stamp import Binary, Stamp, StampedSources, by_project
from pinguard.judge.stamped import Verdict, outline_of
from pinguard.pins.model import Pins

_Lists = tuple[tuple[str, ...], ...]


def unknown() -> Finding:
    return Finding("stale", "sources", "built with no record of the project's sources", REBUILD)


def _stale(read: Mapping[str, str], untraced: Mapping[str, str]) -> list[Finding]:
    if not (found := {**untraced, **read}):
        return []
    groups = {how: sorted(name for name in found if found[name] == how) for how in (CHANGED, GONE, APPEARED)}
    reason = ", and ".join(f"{first_few(names)} {how}" for how, names in groups.items() if names)
    first, fix = min(read or untraced), REBUILD
    if not read and not first.endswith("/"):
        fix += f'; if no build can depend on {first}, add "!{first}" to `sources`'
    return [Finding("stale", "sources", f"{reason} since it was built", fix, found=first)]


class OwnSources:
    """Compares stamps with the project's files, and lives as long as its `Checker`.

    Repeating a comparison costs only a stat of each file and folder.
    """

    def __init__(self, pins: Pins) -> None:
        self._pins, self._answers = pins, Memo()
        self._memory: Memory = {}

    def _list_for(self, stamp: Stamp) -> tuple[str, ...] | None:
        return globs.combined(map(self._pins.sources_for, stamp.targets))

    def _lists(self, binary: Binary, artifact: str | None) -> _Lists:
        """The globs of `sources` for the binary's own target, and then for its parts. Empty if `sources` is false."""
        if not self._pins.source_overrides:
            return () if self._pins.sources is None else (self._pins.sources,)
        outline = outline_of(binary.stamps, artifact)
        own = self._list_for(Stamp(tuple(outline.own), outline.artifact, tuple(outline.features), ()))
        others = {one for one in map(self._list_for, binary.stamps) if one is not None}
        return () if own is None else (own, *sorted(others))

    def _compare(self, stamped: StampedSources, lists: _Lists, needs_the_tree: bool, disk: Disk) -> list[Finding]:
        """The findings about the files that have changed since `stamped` was recorded.

        Without `needs_the_tree`, a file that is gone does not count, and the binary may be another project's. File
        names do not tell projects apart, since any two have a CMakeLists.txt. So if pins.toml names no `project`, the
        sources are taken for another project's if some of them are missing and none is the same.
        """
        from pinguard.freshness import changes  # late: only a binary that has sources pays for hashing

        disk.memory = self._memory  # so that after an edit of one file the others are not read again
        read, untraced = changes.of_a_binary(self._pins.folder, stamped, lists, disk)
        if needs_the_tree:
            return _stale(read, untraced)
        if not self._pins.project and len(read) == len(stamped.entries) and GONE in read.values():
            return []
        return _stale(*({name: how for name, how in found.items() if how != GONE} for found in (read, untraced)))

    def _findings(
        self, stamped: StampedSources, lists: _Lists, needs_the_tree: bool, disk: Disk | None
    ) -> list[Finding]:
        key = stamped, lists, needs_the_tree
        return self._answers.answer(key, partial(self._compare, *key), disk)

    def of_a_binary(self, binary: Binary, verdict: Verdict) -> list[Finding]:
        lists = self._lists(binary, verdict.artifact) if binary.stamps else ()
        stamped, has_a_key = verdict.sources.get(self._pins.project), bool(lists and lists[0])
        if stamped is None:
            is_anothers = any(verdict.sources)  # its stamps name a project
            return [unknown()] if has_a_key and not is_anothers else []
        return self._findings(stamped, lists, has_a_key, None) if lists and any(stamped) else []

    def of_a_needed_library(self, binary: Binary, disk: Disk | None = None) -> list[Finding]:
        """The findings about a needed library's sources. `disk` watches the files that the answer rests on."""
        stamped = by_project(binary.stamps).get(self._pins.project)
        if not (stamped and stamped.entries and (lists := self._lists(binary, None))):
            return []
        return self._findings(stamped, lists, False, disk)
