"""The files that `sources` lists, as a step finds them when it begins.

Git is asked which of them it ignores or tracks. With no repository or no git, the answers are empty. Then more files
count, and never fewer.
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
from pinguard.freshness.sources import Coverage, Sources, digest_of, parents
from pinguard.freshness.walk import CODE

UNKNOWN = ""  # in place of the digest of a file that was written after the snapshot was taken. No file has it
MAX_SIZE = 64 << 20  # of a listed file. Each process that checks a binary would have to read it
_FEW = 100  # paths, on one command line


def _list_files(folder: str, *options: str) -> list[str]:
    try:
        return Git(folder).entries("ls-files", "-z", *options) if nearest(folder, ".git") else []
    except GitError:
        return []


def ignored_by_git(coverage: Coverage) -> set[str]:
    """The names of the files and folders that git ignores."""
    whole_repository = [":/"] if coverage.leaves_the_root else []
    options = ("--others", "--ignored", "--exclude-standard", "--directory", *whole_repository)
    listed = {name.rstrip("/") for name in _list_files(coverage.root, *options)}
    if "." in listed:
        return set()  # the whole project lies in a folder that some other repository ignores
    # Git also names a folder that is not ignored itself, if all that it holds just now is.
    return listed - {parent for name in listed for parent in parents(name)}


def without_the_ignored(sources: Sources) -> Sources:
    """So that a file that git ignores does not count even if a tool read it."""
    root, names = os.path.realpath(sources.root), ignored_by_git(Coverage(sources.root, ("..",)))
    return sources._replace(built_files=(*sources.built_files, *(os.path.join(root, name) for name in names)))


def tracked_by_git(paths: Iterable[str]) -> set[str]:
    """Those of the absolute `paths` that are in the repository around them."""
    real = {path: os.path.realpath(path) for path in paths}
    tops = {nearest(folder, ".git") for folder in set(map(os.path.dirname, real.values()))}
    in_git: set[str] = set()
    for top in filter(None, tops):
        asked = [f":(literal){path}" for path in real.values() if path.startswith(top + "/")]
        in_git.update(f"{top}/{name}" for name in _list_files(top, *(asked if len(asked) < _FEW else ())))
    return {path for path in real if real[path] in in_git}


def is_among(name: str, names: set[str]) -> bool:
    """Whether the file is one of `names`, or lies in one."""
    return not names.isdisjoint((name, *parents(name)))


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
        by_git = ignored_by_git(coverage) - coverage.spelled_out if coverage.tops else set()
        left_out, met = {*by_git, *sources.built_names(), *built}, set()

        def is_left_out(name: str) -> bool:
            if name in left_out:
                met.add(name)  # only these go into stamps
            return name in left_out

        return cls(sources, met, walk.names(coverage, disk, is_left_out), disk, taken)

    @classmethod
    def of(cls, saved: SavedSnapshot) -> Snapshot:
        snapshot = cls(saved.sources, saved.ignored, list(saved.digests), Disk(saved.memory), taken=0)
        snapshot.digests = saved.digests
        return snapshot

    def narrowed(self, sources: Sources) -> Snapshot:
        """To the list of one target, where a build has several."""
        if sources.globs == self.sources.globs:
            return self
        names = Coverage(sources.root, sources.globs).select(self.names)
        snapshot = Snapshot(sources, self.ignored, names, self.disk, self.taken)
        snapshot.digests = self.digests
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
        if walk.is_built(path, self.disk):
            return None
        return digest_of([str(self.disk.stat(path))]) if self.is_too_large(name) else self.disk.digest(path)

    def is_too_large(self, name: str) -> bool:
        """Such a file is not read, and its digest stands for its stat."""
        found = self.disk.stat(self.coverage.path(name))
        return found is not None and found.size > MAX_SIZE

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

    def unbuilt(self) -> list[str]:
        """The names, less those of the steps' outputs."""
        path = self.coverage.path
        return [name for name in self.names if name.endswith(CODE) or not walk.is_built(path(name), self.disk)]

    def build_files(self) -> list[str]:
        """Those that count by their content though no tool read them, such as a Makefile. Code counts by its name."""
        return [name for name in self.unbuilt() if not name.endswith(CODE) or name in self.coverage.spelled_out]

    def state(self, whole: bool) -> dict[str, str]:
        """Each name with its digest, or with "" if only the name counts. With `whole`, every content counts."""
        names = self.unbuilt()
        contents = {name: self.digest(name) or "" for name in (names if whole else self.build_files())}
        return {**dict.fromkeys(names, ""), **contents}

    def build_files_digest(self, without: Iterable[str] = ()) -> str:
        return digest_of(f"{name} {self.digest(name)}" for name in set(self.build_files()).difference(without))

    def is_ignored(self, name: str) -> bool:
        return name not in self.coverage.spelled_out and is_among(name, self.ignored)

    def written_since(self, moment: int) -> Written:
        path, now = self.coverage.path, Disk(self.disk.memory)
        names = Snapshot.take(self.sources, self.ignored, self.disk.memory).names
        newer = {name for name in names if is_newer(path(name), moment)}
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
