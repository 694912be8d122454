"""The facts that a step gets about the files that no tool listed. docs/sources.md has the same rules in words."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator

from pinguard.sources import walk
from pinguard.sources.coverage import parents, split
from pinguard.sources.names import CODE, COMPILED
from pinguard.sources.snapshot import Snapshot
from pinguard.stamps.facts import ALL, ALL_IN, CONTENT, FOLDER, IGNORED, LISTED, Fact


def _contents(snapshot: Snapshot, names: Iterable[str]) -> list[Fact]:
    return [(CONTENT, name, digest) for name in names if (digest := snapshot.digest(name)) is not None]


def _left_out(snapshot: Snapshot, folders: Collection[str] | None) -> Iterator[Fact]:
    """What a load must be told to pass over, since it cannot ask git."""
    for name in snapshot.ignored:
        if folders is None or any(one in folders for one in parents(name)):
            yield (IGNORED, *split(name))


def files_nearby(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """Makefiles, templates and the like: what is not code, in a folder that was read from or in a parent of one."""
    folders = {folder for name in read for folder in parents(name)}
    is_inside = "." in folders  # then any folder that lies above the root is a parent too

    def is_nearby(folder: str) -> bool:
        return folder in folders or (is_inside and folder.endswith(".."))

    others = (name for name in snapshot.names if not name.endswith(CODE) and name not in read)
    return _contents(snapshot, (name for name in others if is_nearby(split(name)[0])))


def files_spelled_out(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """What is not code, and stands in `sources` by its own path."""
    named = snapshot.coverage.spelled_out.intersection(snapshot.names)
    return _contents(snapshot, (name for name in named if not name.endswith(CODE) and name not in read))


def names_of_sources(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """A glob may take any source in or below a folder that one was compiled from."""
    compiled = [name for name in snapshot.names if name.endswith(COMPILED)]
    folders = {split(name)[0] for name in read if name.endswith(COMPILED) and not snapshot.is_ignored(name)}
    facts = list(_left_out(snapshot, folders))
    for folder in folders:
        if folders.isdisjoint(parents(folder)):
            names = walk.below(folder, compiled)
            facts += [(FOLDER, folder, walk.digest_of(names)), *((LISTED, *split(name)) for name in names)]
    return facts


def all_in(snapshot: Snapshot, folder: str) -> list[Fact]:
    """For a folder that a command was given as an input."""
    contents = _contents(snapshot, walk.below(folder, snapshot.names))
    return [
        (ALL_IN, folder, walk.digest_of(name for _, name, _ in contents)),
        *contents,
        *_left_out(snapshot, [folder]),
    ]


def everything(snapshot: Snapshot) -> list[Fact]:
    contents = _contents(snapshot, snapshot.names)
    unreadable = (name for name in snapshot.names if not os.access(snapshot.coverage.path(name), os.R_OK))
    left_out = [*_left_out(snapshot, None), *((IGNORED, *split(name)) for name in unreadable)]
    return [(ALL, ".", walk.digest_of(name for _, name, _ in contents)), *contents, *left_out]
