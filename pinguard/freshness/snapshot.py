"""The project's files as a step finds them when it begins.

A build asks git which of them it ignores or tracks, and a load never does. With no repository or no git, the answers
are empty. Then more files count, and never fewer.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from pinguard.base.disk import Disk, Memory, Watch, is_newer
from pinguard.base.folders import nearest
from pinguard.base.git import Git, GitError
from pinguard.freshness import walk
from pinguard.freshness.sources import Coverage, Sources, parents

UNKNOWN = ""  # in place of the digest of a file that was written after the snapshot was taken. No file has it


def _list_files(folder: str, *options: str) -> list[str]:
    try:
        return Git(folder).entries("ls-files", "-z", *options) if nearest(folder, ".git") else []
    except GitError:
        return []


def _ignored_by_git(coverage: Coverage) -> set[str]:
    """The names of the files and folders that git ignores."""
    whole_repository = [":/"] if coverage.leaves_the_root else []
    options = ("--others", "--ignored", "--exclude-standard", "--directory", *whole_repository)
    listed = {name.rstrip("/") for name in _list_files(coverage.root, *options)}
    if "." in listed:
        return set()  # the whole project lies in a folder that some other repository ignores
    # Git also names a folder that is not ignored itself, if all that it holds just now is.
    return listed - {parent for name in listed for parent in parents(name)}


def tracked_by_git(paths: Iterable[str]) -> set[str]:
    """Those of the absolute `paths` that are in the repository around them."""
    real = {path: os.path.realpath(path) for path in paths}
    tops = {nearest(folder, ".git") for folder in set(map(os.path.dirname, real.values()))}
    in_git = {f"{top}/{name}" for top in tops if top for name in _list_files(top)}
    return {path for path in real if real[path] in in_git}


class SavedSnapshot(NamedTuple):
    """One whose files have all been hashed, as plain data."""

    sources: Sources
    ignored: set[str]
    digests: dict[str, str | None]
    watch: Watch
    memory: Memory  # spares the next snapshot the reading of what has not changed


class Written(NamedTuple):
    """The files that were written after a snapshot was taken."""

    new: set[str]
    changed: set[str]
    rewritten: set[str]  # each has its old content, though it may have had another meanwhile


class Snapshot:
    """The names are listed at once. A file is hashed when it turns out to count, or by `hash_all`."""

    def __init__(self, sources: Sources, ignored: set[str], names: list[str], disk: Disk, taken: int) -> None:
        self.sources, self.ignored, self.names, self.disk, self.taken = sources, ignored, names, disk, taken
        self.coverage = Coverage(sources.root, sources.globs)
        self.digests: dict[str, str | None] = {}

    @classmethod
    def take(cls, sources: Sources, built: Iterable[str] = (), memory: Memory | None = None) -> Snapshot:
        """`built` names more files that the build writes."""
        coverage, disk, taken = Coverage(sources.root, sources.globs), Disk(memory), time.time_ns()
        left_out = {*(_ignored_by_git(coverage) - coverage.spelled_out), *sources.built_names(), *built}
        ignored = set(filter(coverage.may_reach, left_out))
        return cls(sources, ignored, walk.names(coverage, disk, ignored), disk, taken)

    @classmethod
    def of(cls, saved: SavedSnapshot) -> Snapshot:
        snapshot = cls(saved.sources, saved.ignored, list(saved.digests), Disk(saved.memory), taken=0)
        snapshot.digests = saved.digests
        return snapshot

    def to_save(self) -> SavedSnapshot:
        """Call after `hash_all`."""
        watch = self.disk.watch()
        memory = {
            (question, path): known for (question, path), known in self.disk.memory.items() if path in watch.files
        }
        return SavedSnapshot(self.sources, self.ignored, self.digests, watch, memory)

    def _hash(self, name: str) -> str | None:
        path = self.coverage.path(name)
        return None if walk.is_built(path, self.disk) else self.disk.digest(path)

    def digest(self, name: str) -> str | None:
        """None for a file that is a step's output, or that cannot be read."""
        if name not in self.digests:
            digest = self._hash(name)
            self.digests[name] = UNKNOWN if digest and is_newer(self.coverage.path(name), self.taken) else digest
        return self.digests[name]

    def hash_all(self) -> dict[str, str]:
        """For a snapshot that is taken before anything has read the files."""
        self.digests = {name: self._hash(name) for name in self.names}
        return {name: digest for name, digest in self.digests.items() if digest}

    def is_ignored(self, name: str) -> bool:
        return name not in self.coverage.spelled_out and not self.ignored.isdisjoint((name, *parents(name)))

    def written_since(self, moment: int) -> Written:
        path, now = self.coverage.path, Disk(self.disk.memory)
        newer = {name for name in walk.names(self.coverage, now, self.ignored) if is_newer(path(name), moment)}
        known = newer.intersection(self.names)
        same = {name for name in known if now.digest(path(name)) == self.digests.get(name)}

        def mtime(disk: Disk, name: str) -> int | None:  # a chmod or a new hard link moves the ctime alone
            found = disk.stat(path(name))
            return found.mtime if found else None

        return Written(newer - known, known - same, {one for one in same if mtime(now, one) != mtime(self.disk, one)})

    def leave_out(self, names: set[str]) -> None:
        self.ignored |= names
        self.names = [name for name in self.names if name not in names]

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        by_size: dict[int, list[str]] = {}
        for name in self.names:
            if found := self.disk.stat(self.coverage.path(name)):
                by_size.setdefault(found.size, []).append(name)
        return by_size

    def with_content(self, path: str, digest: str) -> list[str]:
        """The sources that equal the file at `path`, which has that digest. An empty file is nobody's copy."""
        found = Disk().stat(path)
        same_size = self._by_size.get(found.size, ()) if found and found.size else ()
        return [name for name in same_size if self.digest(name) == digest]
