"""Comparing what stamps say of the project's files with those files as they are now."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, Memory
from pinguard.base.resolver import Resolver
from pinguard.binaries.facts import (
    ABSENT,
    ALL,
    ALL_IN,
    APPEARED,
    CHANGED,
    CONTENT,
    COPY,
    FOLDER,
    GONE,
    IGNORED,
    LISTED,
    PRESENT,
    Changes,
    Grouped,
    grouped,
)
from pinguard.binaries.stamp import StampedSources
from pinguard.freshness import walk
from pinguard.freshness.sources import Coverage, join
from pinguard.freshness.walk import COMPILED

_MAX_GUESSES = 20


def _pairs(places: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    return ((where, what) for where, said in places.items() for what in said)


def _names(places: Mapping[str, Sequence[str]]) -> set[str]:
    return {join(folder, name) for folder, name in _pairs(places)}


def _of_contents(coverage: Coverage, disk: Disk, entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of files with the digests that they had, those that differ. One that `sources` no longer covers does not."""
    entries = list(entries)
    covered = set(coverage.select([name for name, _ in entries]))
    differing = (name for name, digest in entries if name in covered and disk.digest(coverage.path(name)) != digest)
    return {name: CHANGED if disk.digest(coverage.path(name)) else GONE for name in differing}


def _new_headers(coverage: Coverage, disk: Disk, absent: Mapping[str, Sequence[str]]) -> Iterator[str]:
    resolver = Resolver(lambda name: disk.entries(coverage.path(name)), lambda name: disk.is_file(coverage.path(name)))
    for folders, headers in absent.items():
        yield from map(os.path.normpath, resolver.paths(headers, tuple(folders.split("\n"))))


def of_headers(coverage: Coverage, disk: Disk, facts: Grouped) -> dict[str, str]:
    new = list(_new_headers(coverage, disk, facts.get(ABSENT, {})))
    gone = [name for name in _names(facts.get(PRESENT, {})) if not disk.stat(coverage.path(name))]
    select = coverage.select
    return {**dict.fromkeys(select(new), APPEARED), **dict.fromkeys(select(gone), GONE)}


def _new_to_some_parts(coverage: Coverage, disk: Disk, digests: Sequence[str], now: list[str]) -> dict[str, str]:
    """Where a binary's parts saw different lists, the older parts have most likely missed the newest files."""
    ctimes = {name: found.ctime for name in now if (found := disk.stat(coverage.path(name)))}
    newest = sorted(ctimes, key=ctimes.__getitem__, reverse=True)[:_MAX_GUESSES]
    for count in range(1, len(newest) + 1):
        if walk.digest_of(name for name in now if name not in newest[:count]) in digests:
            return dict.fromkeys(newest[:count], APPEARED)
    return {}


def _of_listing(
    coverage: Coverage, disk: Disk, folder: str, digests: Sequence[str], now: list[str], then: list[str]
) -> dict[str, str]:
    """`then` has the names that any of the `digests` was taken of."""
    # A file that is still there, but has since been left out of `sources` or is ignored, makes no difference.
    no_longer_counted = [name for name in set(then).difference(now) if disk.stat(coverage.path(name))]
    allowed = walk.digest_of(now), walk.digest_of(sorted((*now, *no_longer_counted)))
    if all(digest in allowed for digest in digests):
        return {}
    gone = set(then).difference(now, no_longer_counted)
    found = {**dict.fromkeys(set(now).difference(then), APPEARED), **dict.fromkeys(gone, GONE)}
    return found or _new_to_some_parts(coverage, disk, digests, now) or {f"the list of files in {folder}/": CHANGED}


def _of_listings(coverage: Coverage, disk: Disk, facts: Grouped) -> dict[str, str]:
    folders, whole_folders, everything = facts.get(FOLDER, {}), facts.get(ALL_IN, {}), facts.get(ALL, {})
    if not (folders or whole_folders or everything):
        return {}
    now = walk.names(coverage, disk, _names(facts.get(IGNORED, {})), None if everything else {*folders, *whole_folders})
    compiled = [name for name in now if name.endswith(COMPILED)]
    found: dict[str, str] = {}
    for folder, digests in folders.items():
        inside = walk.below(folder, compiled)
        if list(digests) != [walk.digest_of(inside)]:
            then = walk.below(folder, sorted(_names(facts.get(LISTED, {}))))
            found.update(_of_listing(coverage, disk, folder, digests, inside, then))
    known = facts.get(CONTENT, {})
    lists = [(folder, digests, now, list(known)) for folder, digests in everything.items()]
    lists += ((one, whole_folders[one], walk.below(one, now), walk.below(one, sorted(known))) for one in whole_folders)
    for folder, digests, present, then in lists:
        unbuilt = [name for name in present if name in known or not walk.is_built(coverage.path(name), disk)]
        found.update(_of_listing(coverage, disk, folder, digests, unbuilt, then))
    return found


def of_untraced(coverage: Coverage, disk: Disk, facts: Grouped) -> dict[str, str]:
    """All but the headers."""
    contents = (pair for kind in (CONTENT, COPY) for pair in _pairs(facts.get(kind, {})))
    return {**_of_listings(coverage, disk, facts), **_of_contents(coverage, disk, contents)}


def paths(root: str, facts: Grouped) -> list[str]:
    """The files and folders whose dates show most changes of these facts."""
    names = [name for kind in (CONTENT, COPY, FOLDER, LISTED) for name in facts.get(kind, ())]
    return [os.path.normpath(os.path.join(root, name)) for name in dict.fromkeys(names)]


class Comparer:
    """Lives as long as a `Guard`. What it once found unchanged costs it a stat of each file and folder from then on."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self.coverage = Coverage(root, patterns)
        self._memory: Memory = {}
        self._unchanged = Memo()

    def changes(self, stamped: StampedSources) -> Changes | None:
        if self._unchanged.recall(stamped):
            return None
        coverage, disk, facts = self.coverage, Disk(self._memory), grouped(stamped.facts)
        read = _of_contents(coverage, disk, stamped.entries)
        untraced = {**of_untraced(coverage, disk, facts), **of_headers(coverage, disk, facts)}
        if read or untraced:
            return Changes(read, {name: how for name, how in untraced.items() if name not in read})
        self._unchanged.keep(stamped, True, disk.watch())
        return None
