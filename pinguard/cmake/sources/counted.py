"""Which files count for a build folder. Each link and command notes its facts, and the probe reads them all."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pinguard.cmake.folder import Folder, target_files
from pinguard.sources.coverage import parents
from pinguard.sources.names import CODE, COMPILED
from pinguard.stamps.facts import ALL, CONTENT, COPY, FOLDER, UNACCOUNTED, Fact, Facts, grouped, of_kinds
from pinguard.system import files, state
from pinguard.system.digest import digest

_KEPT = (ALL, CONTENT, COPY, FOLDER, UNACCOUNTED)


class _Note(NamedTuple):
    output: str
    facts: Facts


def _file(folder: Folder, output: str) -> str:
    return os.path.join(folder.counted, digest(os.path.relpath(files.with_real_folder(output), folder.build_dir)))


def _notes(folder: Folder) -> dict[str, _Note]:
    paths = (os.path.join(folder.counted, name) for name in files.list_folder(folder.counted))
    return {path: note for path in paths if (note := state.load(path, _Note))}


def note(folder: Folder, output: str, facts: Iterable[Fact], adds: bool) -> None:
    earlier = state.load(_file(folder, output), _Note) if adds else None
    kept = of_kinds(facts, _KEPT).union(earlier.facts if earlier else ())
    os.makedirs(folder.counted, exist_ok=True)
    state.save(_file(folder, output), _Note(output, kept))


def _expected(folder: Folder, commands: Collection[str]) -> set[str]:
    """The notes that there are once all has been built. A static library has none."""
    linked = (path for path in target_files(folder.products) if not path.endswith(".a"))
    return {_file(folder, output) for output in (*linked, *commands)}


def forget_what_is_gone(folder: Folder, commands: Collection[str]) -> None:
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
