"""Listing the files of `sources`. A build and a load both use this module, so they cannot disagree.

A `Snapshot` holds those files as a step finds them when it begins. Git is asked which of them it ignores or tracks.
With no repository or no git, the answers are empty. Then more files count, and never fewer.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from functools import cached_property
from stat import S_IFREG
from typing import NamedTuple

from pinguard.base.disk import Disk, Memory, Watch, is_newer
from pinguard.base.folders import HEADERS, SIDECAR, nearest
from pinguard.binaries import reader
from pinguard.command.flags import SOURCES
from pinguard.freshness.sources import Coverage, Sources, digest_of, is_a_tools_folder, is_among, join, parents

UNKNOWN = ""  # in place of the digest of a file that was written after the snapshot was taken. No file has it
MAX_SIZE = 64 << 20  # the limit for a listed file, since each process that checks a binary has to read it
_FEW = 100  # git is asked about fewer paths than this by name; for more, it lists the whole repository

# What a compiler or a generator is given to translate. A glob in a build file would pick up a new one.
COMPILED = (*SOURCES, ".s", ".asm", ".cu", ".hip", ".pto")
# C, C++ and assembly. A compiler lists the ones that it reads, so the content of any other does not matter.
CODE = (*(ending for ending in COMPILED if ending != ".pto"), *HEADERS, ".H", ".tpp", ".txx")

_DOCUMENTS = (".md", ".markdown", ".rst", ".adoc", ".pdf", ".html", ".tex", ".docx", ".pptx", ".ipynb")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".bmp", ".ico", ".drawio")
_LEFTOVERS = (".log", "~", "#", ".swp", ".swo", ".bak", ".orig", ".rej", ".tmp", ".pyc")
_PRODUCTS = (".o", ".obj", ".so", ".dylib", ".d", ".dwo", ".gcno", ".gcda", ".su", ".gch", ".pch", ".map", SIDECAR)
_KERNEL_CACHES = (".pinguard-manifest", ".pinguard-list", ".pinguard-sizes", ".pinguard-lock", ".pinguard-lock-held")
_ENDINGS = (*_DOCUMENTS, *_IMAGES, *_LEFTOVERS, *_PRODUCTS, *_KERNEL_CACHES)
_NAMES = re.compile(
    r"pins\.toml|nohup\.out|tags|TAGS|compile_commands\.json|README|LICEN[CS]E|COPYING|NOTICE|CHANGELOG"
    r"|.*\.(so|log)[.\d]+"
)
# The files of editors, linters, file systems, git, Ninja and pinguard itself
_OF_TOOLS = re.compile(
    r"\.(#|_|git|clang|editorconfig|pre-commit|coverage|nfs|fuse_hidden|ninja_|DS_Store|.*\.sw.$)|.*\.(pinguard|edited)-"
)

# CMake writes these into each folder of a build. They lie among the sources if the build does.
_CMAKE_MARK = "cmake_install.cmake"
_CMAKE_FILES = frozenset(
    (
        *(_CMAKE_MARK, "CMakeCache.txt", "Makefile", "build.ninja", "CTestTestfile.cmake", "install_manifest.txt"),
        *("CPackConfig.cmake", "CPackSourceConfig.cmake"),
    )
)
_FOLDERS = ("__pycache__", "CMakeFiles")


def _files_that_may_count(names: Collection[str]) -> list[str]:
    """The files of one folder, `names`, without documents, leftovers, tools' files and build products.

    A file that has a sidecar is a step's output, and so is left out too.
    """
    return [
        name
        for name in names
        if (name.endswith(CODE) or not (name.lower().endswith(_ENDINGS) or _NAMES.fullmatch(name)))
        and not (name[0] == "." and _OF_TOOLS.match(name))
        and name + SIDECAR not in names
        and not (name in _CMAKE_FILES and _CMAKE_MARK in names)
    ]


def _folder_may_count(name: str) -> bool:
    return name[0] != "." and name not in _FOLDERS and not name.endswith((".egg-info", ".dist-info"))


def _in_folder(top: str, coverage: Coverage, disk: Disk, is_ignored: Callable[[str], bool]) -> Iterator[str]:
    real_root = os.path.realpath(coverage.root)

    def name_of(below: str) -> str:
        """The name relative to the root. A walk from above the root enters it, and its files keep their names."""
        name = join(top, below) if below else top
        return os.path.relpath(os.path.join(real_root, name), real_root) if top.endswith("..") else name

    def enters(below: str) -> bool:
        name = name_of(below)
        if not (_folder_may_count(below.rpartition("/")[2]) and coverage.may_reach(name)):
            return False
        return not (is_ignored(name) or is_a_tools_folder(disk.entries(f"{coverage.path(top)}/{below}").__contains__))

    if is_a_tools_folder(disk.entries(coverage.path(top)).__contains__):
        return
    for prefix, found in disk.walk(coverage.path(top), enters, follows_links=True):
        folder, path = name_of(prefix[:-1]), f"{coverage.path(top)}/{prefix}"
        types = disk.entries(path[:-1])
        regular = {name for name in found if types[name] == S_IFREG or disk.is_file(path + name)}
        yield from (join(folder, name) for name in _files_that_may_count(regular))


def listed_names(coverage: Coverage, disk: Disk, is_ignored: Callable[[str], bool]) -> list[str]:
    """The sorted names of the files that `sources` lists. No file is read.

    `is_ignored` is asked about each file and folder that would otherwise be listed.
    """
    found = set()
    # A top is the part of a glob above its first wildcard. Since `sources` spells it out, it counts whatever it is
    # called, and whether or not git ignores it.
    for top in coverage.tops:
        if disk.is_file(coverage.path(top)):
            found.add(top)
        elif disk.is_folder(coverage.path(top)):
            found.update(name for name in _in_folder(top, coverage, disk, is_ignored) if not is_ignored(name))
    return sorted(coverage.select(found))


def _has_stamps(disk: Disk, path: str) -> bool:
    return reader.has_stamps(path)


def is_built(path: str, disk: Disk) -> bool:
    """Whether a step wrote the file, though its name does not say so."""
    return not path.endswith(CODE) and disk.about(path, _has_stamps)


def _list_files(folder: str, *options: str) -> list[str]:
    from pinguard.base.git import Git, GitError  # late: a load needs git only if it finds a new file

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
    """Adds what git ignores to the built files, so that such a file does not count even if a tool read it."""
    root, names = os.path.realpath(sources.root), ignored_by_git(Coverage(sources.root, ("..",)))
    return sources._replace(built_files=(*sources.built_files, *(os.path.join(root, name) for name in names)))


def tracked_by_git(paths: Iterable[str]) -> set[str]:
    """The files among the absolute `paths` that git tracks, each in the repository around it."""
    real = {path: os.path.realpath(path) for path in paths}
    tops = {nearest(folder, ".git") for folder in set(map(os.path.dirname, real.values()))}
    in_git: set[str] = set()
    for top in filter(None, tops):
        asked = [f":(literal){path}" for path in real.values() if path.startswith(top + "/")]
        in_git.update(f"{top}/{name}" for name in _list_files(top, *(asked if len(asked) < _FEW else ())))
    return {path for path in real if real[path] in in_git}


class SavedSnapshot(NamedTuple):
    """A snapshot whose files have all been hashed, as plain data that can be saved."""

    sources: Sources
    ignored: set[str]
    digests: dict[str, str | None]
    watch: Watch
    memory: Memory  # lets the next snapshot skip reading the files that have not changed


class Snapshot:
    """The files of `sources` at one moment.

    The folders are listed at once. A file is opened only when it turns out to count, or by `hash_all`.
    """

    def __init__(self, sources: Sources, ignored: set[str], listed: list[str], disk: Disk, taken: int) -> None:
        self.sources, self.ignored, self.listed, self.disk, self.taken = sources, ignored, listed, disk, taken
        self.coverage = Coverage(sources.root, sources.globs)
        self.digests: dict[str, str | None] = {}

    @classmethod
    def take(cls, sources: Sources, memory: Memory | None = None) -> Snapshot:
        coverage, disk, taken = Coverage(sources.root, sources.globs), Disk(memory), time.time_ns()
        by_git = ignored_by_git(coverage) - coverage.spelled_out if coverage.tops else set()
        left_out, met = {*by_git, *sources.built_names()}, set()

        def is_left_out(name: str) -> bool:
            if name in left_out:
                met.add(name)  # only these go into stamps
            return name in left_out

        return cls(sources, met, listed_names(coverage, disk, is_left_out), disk, taken)

    @classmethod
    def of(cls, saved: SavedSnapshot) -> Snapshot:
        snapshot = cls(saved.sources, saved.ignored, list(saved.digests), Disk(saved.memory), taken=0)
        snapshot.names, snapshot.digests = snapshot.listed, saved.digests
        return snapshot

    @cached_property
    def names(self) -> list[str]:
        """The listed names without the steps' outputs. Finding those opens each file that is not code."""
        return [name for name in self.listed if not is_built(self.coverage.path(name), self.disk)]

    def narrowed(self, sources: Sources) -> Snapshot:
        """This snapshot, limited to what `sources` lists. A build may have several targets, each with its own list."""
        if sources.globs == self.sources.globs:
            return self
        listed = Coverage(sources.root, sources.globs).select(self.listed)
        snapshot = Snapshot(sources, self.ignored, listed, self.disk, self.taken)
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
        return digest_of([str(self.disk.stat(path))]) if self.is_too_large(name) else self.disk.digest(path)

    def is_too_large(self, name: str) -> bool:
        """Whether the file is over `MAX_SIZE`. Such a file is not read, and its digest is made from its stat."""
        found = self.disk.stat(self.coverage.path(name))
        return found is not None and found.size > MAX_SIZE

    def digest(self, name: str) -> str | None:
        """The file's digest: `UNKNOWN` if it was written after the snapshot was taken, and None if it is unreadable."""
        if name not in self.digests:
            digest = self._hash(name)
            self.digests[name] = UNKNOWN if digest and is_newer(self.coverage.path(name), self.taken) else digest
        return self.digests[name]

    def hash_all(self) -> dict[str, str]:
        """Hashes every file as it is now, and returns the digests. Call it before the build has read the files."""
        self.digests = {name: self._hash(name) for name in self.names}
        return {name: digest for name, digest in self.digests.items() if digest}

    def build_files(self) -> list[str]:
        """The files that count by content though no tool listed them, such as a Makefile. Code counts by name."""
        return [name for name in self.names if not name.endswith(CODE) or name in self.coverage.spelled_out]

    def state(self, whole: bool) -> dict[str, str]:
        """Each name with its digest, or with "" if only the name counts. With `whole`, every content counts."""
        contents = {name: self.digest(name) or "" for name in (self.names if whole else self.build_files())}
        return {**dict.fromkeys(self.names, ""), **contents}

    def build_files_digest(self, without: Iterable[str] = ()) -> str:
        return digest_of(f"{name} {self.digest(name)}" for name in set(self.build_files()).difference(without))

    def is_ignored(self, name: str) -> bool:
        return name not in self.coverage.spelled_out and is_among(name, self.ignored)

    def forget(self, names: Container[str]) -> None:
        self.listed = [name for name in self.listed if name not in names]
        if "names" in vars(self):  # they have been worked out already
            self.names = [name for name in self.names if name not in names]

    def leave_out(self, names: set[str]) -> None:
        self.ignored |= names
        self.forget(names)

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        by_size: dict[int, list[str]] = {}
        for name in self.listed:
            if found := self.disk.stat(self.coverage.path(name)):
                by_size.setdefault(found.size, []).append(name)
        return by_size

    def with_content(self, path: str, digest: str) -> list[str]:
        """The sources that equal the file at `path`, which has that digest. An empty file counts as a copy of none."""
        found = Disk().stat(path)
        same_size = self._by_size.get(found.size, ()) if found and found.size else ()
        equal = (name for name in same_size if self.digest(name) == digest)
        return [name for name in equal if not is_built(self.coverage.path(name), self.disk)]
