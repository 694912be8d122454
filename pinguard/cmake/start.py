"""The project's files as they were when the build last started over, and whether it has to do so again.

To *start over* is to configure without the defaults that the project has cached, and to run custom commands and
sub-builds again. It is due when a file of `sources` changes that no compiler lists, such as a CMake file. A pin's move
does not cause it.

Only files that count call for that. Each link and command notes its facts, from which the probe knows those files.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.digest import digest
from pinguard.base.disk import is_newer
from pinguard.binaries.facts import (
    ALL,
    APPEARED,
    CHANGED,
    CONTENT,
    COPY,
    FOLDER,
    GONE,
    UNACCOUNTED,
    Fact,
    Facts,
    grouped,
    of_kinds,
)
from pinguard.cmake import configure_time, origins
from pinguard.cmake.build_folder import Folder, cmake_target_files, listed_by_cmake
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot
from pinguard.freshness.sources import SourceGlobs, Sources, parents
from pinguard.freshness.walk import CODE, COMPILED

_KEPT = (ALL, CONTENT, COPY, FOLDER, UNACCOUNTED)


class _Note(NamedTuple):
    output: str
    facts: Facts


def _file(folder: Folder, output: str) -> str:
    return os.path.join(folder.counted, digest(os.path.relpath(files.with_real_folder(output), folder.build_dir)))


def _notes(folder: Folder) -> dict[str, _Note]:
    paths = (os.path.join(folder.counted, name) for name in files.list_folder(folder.counted))
    return {path: note for path in paths if (note := state.load(path, _Note))}


def note_facts(folder: Folder, output: str, facts: Iterable[Fact], adds: bool) -> None:
    earlier = state.load(_file(folder, output), _Note) if adds else None
    kept = of_kinds(facts, _KEPT).union(earlier.facts if earlier else ())
    os.makedirs(folder.counted, exist_ok=True)
    state.save(_file(folder, output), _Note(output, kept))


def _expected(folder: Folder, commands: Collection[str]) -> set[str]:
    """The notes that there are once all has been built. A static library has none."""
    linked = (path for path in cmake_target_files(folder.guarded_files) if not path.endswith(".a"))
    return {_file(folder, output) for output in (*linked, *commands)}


def forget_old_facts(folder: Folder, commands: Collection[str]) -> None:
    expected = _expected(folder, commands)
    for path, one in _notes(folder).items():
        if path not in expected and not os.path.exists(one.output):
            files.remove(path)


class Counted:
    def __init__(self, folder: Folder, commands: Collection[str]) -> None:
        """`commands` are the outputs of the pinguard_commands."""
        notes, self._build_dir = _notes(folder), folder.build_dir
        self._facts = grouped(frozenset().union(*(one.facts for one in notes.values())))
        # For an output that has not been built yet, nobody knows what will count.
        self._is_incomplete = not _expected(folder, commands) <= notes.keys()
        self._is_everything = ALL in self._facts or (self._is_incomplete and not notes)

    def has(self, name: str, came_or_went: bool) -> bool:
        if self._is_everything or any(name in self._facts.get(kind, ()) for kind in (CONTENT, COPY)):
            return True
        if came_or_went and name.endswith(COMPILED):
            return self._is_incomplete or any(folder in self._facts.get(FOLDER, ()) for folder in parents(name))
        return self._is_incomplete and not name.endswith(CODE)

    def originals(self) -> list[tuple[str, str]]:
        """The sources of which copies were read, each with the digest that it had."""
        return [(name, one) for name, digests in self._facts.get(COPY, {}).items() for one in digests]

    def copies(self, digests: Collection[str]) -> list[str]:
        """The paths of the copies that had one of the `digests`."""
        named = self._facts.get(UNACCOUNTED, {}).items()
        return [os.path.join(self._build_dir, name) for name, had in named if any(one in digests for one in had)]


class Start(NamedTuple):
    token: str  # is in CMake's cache too, once the configure that started over has ended well
    began: int
    sources: SourceGlobs
    contents: Mapping[str, str]
    # A file that is written during two configures in a row is the configure's own product, and does not count.
    written_once: frozenset[str] = frozenset()
    products: frozenset[str] = frozenset()


def load(folder: Folder) -> Start | None:
    return state.load(folder.start, Start)


class Now:
    """The files that may count, as they are now. Making one hashes them, and saves the snapshot for the steps."""

    def __init__(self, folder: Folder, sources: Sources, products: Iterable[str]) -> None:
        known, earlier = origins.load(folder), state.load(folder.snapshot, SavedSnapshot)
        built = sources._replace(built_files=(*sources.built_files, *known.custom_outputs))
        self.snapshot = Snapshot.take(built, products, dict(earlier.memory) if earlier else None)
        self.contents = self.snapshot.hash_all()
        # What CMake read counts whatever its name is, and even if git ignores it.
        is_known = known.listed and configure_time.of_the_first_since_a_build(folder) is None
        listed = [*(known.listed if is_known else listed_by_cmake(folder.build_dir)), *known.listed_by_sub_builds()]
        self._cmake_files = set(sources.select(listed).values()).difference(products)
        self._only_by_cmake = self._cmake_files - self.contents.keys()
        disk, path = self.snapshot.disk, self.snapshot.coverage.path
        self.contents.update((name, disk.digest(path(name)) or "") for name in self._only_by_cmake)
        if (saved := self.snapshot.to_save()) != earlier:
            state.save(folder.snapshot, saved)

    def was_written_since(self, name: str, moment: int) -> bool:
        path = self.snapshot.coverage.path(name)
        return os.path.exists(path) and is_newer(path, moment)

    def _differences(self, start: Start) -> dict[str, str]:
        found = {}
        for name, content in self.contents.items():
            if name in start.contents:
                if content != start.contents[name]:
                    found[name] = CHANGED
            elif name not in self._only_by_cmake or self.was_written_since(name, start.began):
                found[name] = APPEARED
        no_longer_counted = start.contents.keys() - self.contents.keys()
        return found | {
            name: GONE for name in no_longer_counted if not os.path.exists(self.snapshot.coverage.path(name))
        }

    def changes(self, start: Start, folder: Folder, commands: Collection[str]) -> dict[str, str]:
        """The files that make the build start over, and what happened to each."""
        found = self._differences(start)
        if not found:
            return found
        counted = Counted(folder, commands)
        return {
            name: how for name, how in found.items() if name in self._cmake_files or counted.has(name, how != CHANGED)
        }
