"""The project's files as a step finds them when it begins."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from functools import cached_property

from pinguard.sources import git, walk
from pinguard.sources.selection import Sources
from pinguard.sources.tree import Look, SourceTree, parents
from pinguard.system.watch import Watch, is_newer

UNKNOWN = ""  # in place of the digest of a file that was written after the snapshot was taken. No file has it


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


class Snapshot:
    """The names are listed at once. A file is hashed when it turns out to count, or by `hash_all`."""

    def __init__(self, sources: Sources, built: Iterable[str] = (), earlier: Snapshot | None = None) -> None:
        """`built` names more files that the build writes. What `earlier` has hashed is not read again."""
        self.sources, self.taken = sources, time.time_ns()
        self._earlier = earlier.digests if earlier else {}
        self._tree: SourceTree = SourceTree(sources.root, sources.globs)
        if earlier and earlier.sources.setting == sources.setting:
            self._tree = earlier._tree
        self.look = Look(self._tree)
        coverage = self._tree.coverage
        left_out = {*(git.ignored(coverage) - coverage.spelled_out), *sources.built_names(), *built}
        self.ignored = set(filter(coverage.may_reach, left_out))
        self.names = walk.names(self.look, self.ignored)
        self.digests: dict[str, str | None] = {}

    def _hash(self, name: str) -> str | None:
        digest = self.look.digest(name)
        return digest if digest == self._earlier.get(name) or not self.look.is_built(name) else None

    def digest(self, name: str) -> str | None:
        """None for a file that is a step's output, or that cannot be read."""
        if name not in self.digests:
            digest = self._hash(name)
            self.digests[name] = UNKNOWN if digest and is_newer(self.look.path(name), self.taken) else digest
        return self.digests[name]

    def hash_all(self) -> dict[str, str]:
        """For a snapshot that is taken before anything has read the files."""
        self.digests, self._earlier = {name: self._hash(name) for name in self.names}, {}
        return {name: digest for name, digest in self.digests.items() if digest}

    def is_the_same_as(self, other: Snapshot) -> bool:
        mine, theirs = ((one.sources, one.ignored, one.digests, one.look.statuses) for one in (self, other))
        return mine == theirs

    def add_to(self, watch: Watch) -> bool:
        """False if a file or folder may have changed since the snapshot, so that the watch would not speak for it."""
        for name in self.look.statuses:
            watch.add(self.look.path(name))
        return self.look.is_current()

    def is_ignored(self, name: str) -> bool:
        return name not in self.look.coverage.spelled_out and not self.ignored.isdisjoint((name, *parents(name)))

    def leave_out_what_was_written(self, since: int, may_be_an_edit: Callable[[str], bool]) -> None:
        """A script does not say what it writes. A file that appeared while it ran is taken for its product.

        So is one that changed, unless that `may_be_an_edit`. Then what the script read of it is unknown.
        """
        look = Look(self._tree)
        written = {name for name in walk.names(look, self.ignored) if is_newer(look.path(name), since)}
        for name in written.intersection(self.names):
            if look.digest(name) == self.digests.get(name):
                written.remove(name)
            elif may_be_an_edit(name):
                written.remove(name)
                self.digests[name] = UNKNOWN
        self.ignored |= written
        self.names = [name for name in self.names if name not in written]

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name in self.names:
            found.setdefault(_size(self.look.path(name)), []).append(name)
        return found

    def with_content(self, path: str, digest: str) -> list[str]:
        """The sources that equal the file at `path`, which has that digest. An empty file is nobody's copy."""
        size = _size(path)
        return [name for name in self._by_size.get(size, ()) if self.digest(name) == digest] if size else []
