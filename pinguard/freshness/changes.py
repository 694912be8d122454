"""Comparing what stamps say of the project's files with those files as they are now."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pinguard.base import globs
from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, Memory
from pinguard.base.resolver import Resolver
from pinguard.binaries.facts import (
    ABSENT,
    ALL_BELOW,
    ALL_IN,
    APPEARED,
    CHANGED,
    CONTENT,
    COPY,
    FOLDER,
    GONE,
    IGNORED,
    LISTED,
    NAMES,
    NAMES_IN,
    OUTDATED,
    PRESENT,
    READ,
    UNACCOUNTED,
    WITH_A_DIGEST,
    Changes,
    Grouped,
    grouped,
)
from pinguard.binaries.stamp import StampedSources
from pinguard.freshness.sources import Coverage, join, split


def _pairs(facts: Grouped, *kinds: str) -> list[tuple[str, str]]:
    return [(where, what) for kind in kinds for where, said in facts.get(kind, {}).items() for what in said]


def _names(facts: Grouped, kind: str) -> set[str]:
    return {join(folder, name) for folder, name in _pairs(facts, kind)}


def _of_contents(coverage: Coverage, disk: Disk, entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of files with the digests that they had, those that differ. One that `sources` now leaves out does not."""
    differing = coverage.kept(name for name, digest in entries if disk.digest(coverage.path(name)) != digest)
    return {name: CHANGED if disk.digest(coverage.path(name)) else GONE for name in differing}


def _new_headers(coverage: Coverage, disk: Disk, absent: Mapping[str, Sequence[str]]) -> Iterator[str]:
    resolver = Resolver(lambda name: disk.entries(coverage.path(name)), lambda name: disk.is_file(coverage.path(name)))
    for folders, headers in absent.items():
        yield from map(os.path.normpath, resolver.paths(headers, tuple(folders.split("\n"))))


def of_headers(coverage: Coverage, disk: Disk, facts: Grouped) -> dict[str, str]:
    new = _new_headers(coverage, disk, facts.get(ABSENT, {}))
    gone = (name for name in _names(facts, PRESENT) if not disk.stat(coverage.path(name)))
    return {**dict.fromkeys(coverage.kept(new), APPEARED), **dict.fromkeys(coverage.kept(gone), GONE)}


class _Listing(NamedTuple):
    """The names that a step found."""

    coverage: Coverage
    names: Sequence[str]
    old_kind: str = ""  # if an earlier release made it, which listed less


def _listings(lists: Sequence[Coverage], facts: Grouped) -> Iterator[_Listing]:
    """A listing by globs that pins.toml no longer has is compared with what the first of today's `lists` covers."""
    own, by_id = lists[0], {one.id: one for one in lists}
    for place, names in facts.get(NAMES, {}).items():
        yield _Listing(by_id.get(place.partition(" ")[2], own), names)
    for place, names in facts.get(NAMES_IN, {}).items():
        yield _Listing(own.of_a_folder(place.partition(" ")[2]), names)
    for kind in (FOLDER, ALL_BELOW, ALL_IN):
        for folder in facts.get(kind, ()):
            known = _names(facts, LISTED) if kind == FOLDER else facts.get(CONTENT, ())
            coverage = own if kind == ALL_BELOW else own.of_a_folder(folder)
            yield _Listing(coverage, coverage.select(known), kind)


def _of_a_listing(listing: _Listing, own: Coverage, disk: Disk, ignored: set[str]) -> dict[str, str]:
    from pinguard.freshness import walk  # late: a project with no `sources` lists nothing

    coverage, then = listing.coverage, set(listing.names)
    now = set(walk.names(coverage, disk, lambda name: name in ignored))
    # A file that is still there, but has since been left out of `sources` or is ignored, makes no difference.
    gone = [name for name in coverage.select(then - now) if not disk.stat(coverage.path(name))]
    new = [name for name in now - then if not walk.is_built(coverage.path(name), disk)]
    if listing.old_kind:
        endings = walk.COMPILED if listing.old_kind == FOLDER else ""
        new = [name for name in own.select(new) if split(name)[1][0] != "." and name.endswith(endings)]
    if new:
        from pinguard.freshness.snapshot import ignored_by_git, is_among  # late: it starts a process

        by_git = ignored_by_git(coverage) - coverage.spelled_out
        new = [name for name in new if name in coverage.spelled_out or not is_among(name, by_git)]
    return {**dict.fromkeys(new, APPEARED), **dict.fromkeys(gone, GONE)}


def of_untraced(coverage: Coverage, disk: Disk, facts: Grouped, lists: Sequence[Coverage] = ()) -> dict[str, str]:
    """All but the headers. `lists` are those of a binary's parts, if they differ, and `coverage` has them all."""
    found, ignored = {}, _names(facts, IGNORED)
    for listing in _listings(lists or [coverage], facts):
        if listing.coverage.tops:
            found.update(_of_a_listing(listing, coverage, disk, ignored))
    for kind in (FOLDER, ALL_BELOW, ALL_IN):  # the parts of an earlier release's binary may have seen other names
        differing = (folder for folder, digests in facts.get(kind, {}).items() if len(digests) > 1 and coverage.tops)
        found.update((f"the list of files in {folder}/", CHANGED) for folder in differing)
    listed = set(coverage.select(name for name, _ in _pairs(facts, CONTENT, COPY)))
    contents = [*_pairs(facts, READ), *(pair for pair in _pairs(facts, CONTENT, COPY) if pair[0] in listed)]
    found.update(dict.fromkeys(coverage.kept(name for _, name in _pairs(facts, OUTDATED) if coverage.tops), CHANGED))
    return {**found, **_of_contents(coverage, disk, contents)}


def paths(root: str, facts: Grouped) -> list[str]:
    """The files whose contents these facts are about."""
    return [os.path.normpath(os.path.join(root, name)) for kind in WITH_A_DIGEST for name in facts.get(kind, ())]


class Comparer:
    """Lives as long as a `Guard`. What it has once compared costs it a stat of each file and folder from then on."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._memory: Memory = {}
        self._answers = Memo()

    def changes(self, stamped: StampedSources, lists: tuple[tuple[str, ...], ...], look: Disk | None = None) -> Changes:
        """`lists` has `sources` for the binary's own target, and then for its parts. What is looked at joins `look`."""
        found: Changes
        if answer := self._answers.recall((stamped, lists)):
            found, watch = answer
        else:
            disk = Disk(self._memory)
            found, watch = self._compare(stamped, lists, disk), disk.watch()
            self._answers.keep((stamped, lists), found, watch)
        if look:
            look.adopt(watch)
        return found

    def _compare(self, stamped: StampedSources, lists: tuple[tuple[str, ...], ...], disk: Disk) -> Changes:
        coverage, facts = Coverage(self._root, globs.combined(lists) or ()), grouped(stamped.facts)
        read = _of_contents(coverage, disk, stamped.entries)
        each = [Coverage(self._root, one) for one in lists]
        untraced = {**of_untraced(coverage, disk, facts, each), **of_headers(coverage, disk, facts)}
        cleaned_up = {name for name in facts.get(UNACCOUNTED, ()) if read.get(name) == GONE}  # a build makes them again
        return Changes(
            {name: how for name, how in read.items() if name not in cleaned_up},
            {name: how for name, how in untraced.items() if name not in read},
        )
