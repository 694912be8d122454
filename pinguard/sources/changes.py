"""Comparing what stamps say of the project's files with those files as they are now."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pinguard.sources import walk
from pinguard.sources.names import COMPILED
from pinguard.sources.tree import Look, SourceTree, join
from pinguard.stamps.facts import ABSENT, ALL, ALL_IN, CONTENT, COPY, FOLDER, IGNORED, LISTED, PRESENT, Grouped, grouped
from pinguard.stamps.recorded import Recorded
from pinguard.system.resolver import Resolver
from pinguard.system.watch import are_untouched
from pinguard.values.changes import APPEARED, CHANGED, GONE, Changes
from pinguard.values.memo import remember

_MAX_KEPT = 256
_MAX_GUESSES = 20


def _pairs(places: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    return ((where, what) for where, said in places.items() for what in said)


def _names(places: Mapping[str, Sequence[str]]) -> set[str]:
    return {join(folder, name) for folder, name in _pairs(places)}


def of_contents(look: Look, entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of files with the digests that they had, those that differ. One that `sources` no longer covers does not."""
    entries = list(entries)
    covered = set(look.coverage.select([name for name, _ in entries]))
    differing = (name for name, digest in entries if name in covered and look.digest(name) != digest)
    return {name: CHANGED if look.digest(name) else GONE for name in differing}


def _new_headers(look: Look, absent: Mapping[str, Sequence[str]]) -> Iterator[str]:
    def is_file(name: str) -> bool:
        return bool(look.status(name)) and os.path.isfile(look.path(name))

    resolver = Resolver(lambda folder: look.folder(folder).entries, is_file)
    for folders, headers in absent.items():
        yield from map(os.path.normpath, resolver.paths(headers, tuple(folders.split("\n"))))


def of_headers(look: Look, facts: Grouped) -> dict[str, str]:
    new = list(_new_headers(look, facts.get(ABSENT, {})))
    gone = [name for name in _names(facts.get(PRESENT, {})) if not look.status(name)]
    select = look.coverage.select
    return {**dict.fromkeys(select(new), APPEARED), **dict.fromkeys(select(gone), GONE)}


def _ctime(path: str) -> float:
    try:
        return os.path.getctime(path)
    except OSError:
        return 0


def _new_to_some_parts(look: Look, digests: Sequence[str], now: list[str]) -> dict[str, str]:
    """Where a binary's parts saw different lists, the older parts have most likely missed the newest files."""
    newest = sorted(now, key=lambda name: _ctime(look.path(name)), reverse=True)[:_MAX_GUESSES]
    for count in range(1, len(newest) + 1):
        if walk.digest_of(name for name in now if name not in newest[:count]) in digests:
            return dict.fromkeys(newest[:count], APPEARED)
    return {}


def _of_listing(look: Look, folder: str, digests: Sequence[str], now: list[str], then: list[str]) -> dict[str, str]:
    """`then` has the names that any of the `digests` was taken of."""
    # A file that is still there, but has since been left out of `sources` or is ignored, makes no difference.
    no_longer_counted = [name for name in set(then).difference(now) if look.status(name)]
    allowed = walk.digest_of(now), walk.digest_of(sorted((*now, *no_longer_counted)))
    if all(digest in allowed for digest in digests):
        return {}
    gone = set(then).difference(now, no_longer_counted)
    found = {**dict.fromkeys(set(now).difference(then), APPEARED), **dict.fromkeys(gone, GONE)}
    return found or _new_to_some_parts(look, digests, now) or {f"the list of files in {folder}/": CHANGED}


def _of_listings(look: Look, facts: Grouped) -> dict[str, str]:
    folders, whole_folders, everything = facts.get(FOLDER, {}), facts.get(ALL_IN, {}), facts.get(ALL, {})
    if not (folders or whole_folders or everything):
        return {}
    now = walk.names(look, _names(facts.get(IGNORED, {})), None if everything else {*folders, *whole_folders})
    compiled = [name for name in now if name.endswith(COMPILED)]
    found: dict[str, str] = {}
    for folder, digests in folders.items():
        inside = walk.below(folder, compiled)
        if list(digests) != [walk.digest_of(inside)]:
            then = walk.below(folder, sorted(_names(facts.get(LISTED, {}))))
            found.update(_of_listing(look, folder, digests, inside, then))
    known = facts.get(CONTENT, {})
    lists = [(folder, digests, now, list(known)) for folder, digests in everything.items()]
    lists += ((one, whole_folders[one], walk.below(one, now), walk.below(one, sorted(known))) for one in whole_folders)
    for folder, digests, present, then in lists:
        unbuilt = [name for name in present if name in known or not look.is_built(name)]
        found.update(_of_listing(look, folder, digests, unbuilt, then))
    return found


def of_untraced(look: Look, facts: Grouped) -> dict[str, str]:
    """All but the headers."""
    contents = (pair for kind in (CONTENT, COPY) for pair in _pairs(facts.get(kind, {})))
    return {**_of_listings(look, facts), **of_contents(look, contents)}


def paths(root: str, facts: Grouped) -> list[str]:
    """The files and folders whose dates show most changes of these facts."""
    names = [name for kind in (CONTENT, COPY, FOLDER, LISTED) for name in facts.get(kind, ())]
    return [os.path.normpath(os.path.join(root, name)) for name in dict.fromkeys(names)]


class _Intact(NamedTuple):
    """The paths that a comparison looked at, when it found no change."""

    present: list[tuple[str, int, int]]  # each with its ctime and its inode
    missing: list[str]

    def still_holds(self) -> bool:
        return are_untouched(self.present) and not any(map(os.path.exists, self.missing))


class Comparer:
    """Lives as long as a `Guard`. What it once found unchanged costs it a stat of each file and folder from then on."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self._tree = SourceTree(root, patterns)
        self.coverage = self._tree.coverage
        self._intact: dict[Recorded, _Intact] = {}

    def changes(self, recorded: Recorded) -> Changes | None:
        intact = self._intact.get(recorded)
        if intact and intact.still_holds():
            return None
        look, facts = Look(self._tree), grouped(recorded.facts)
        read = of_contents(look, recorded.entries)
        untraced = {**of_untraced(look, facts), **of_headers(look, facts)}
        if read or untraced:
            return Changes(read, {name: how for name, how in untraced.items() if name not in read})
        present = [(look.path(name), *status) for name, status in look.statuses.items() if status]
        missing = [look.path(name) for name, status in look.statuses.items() if not status]
        remember(self._intact, recorded, _Intact(present, missing), _MAX_KEPT)
        return None
