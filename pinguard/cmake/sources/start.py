"""The project's files as they were when the build last started over, and whether it has to do so again."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pinguard.cmake.configuring import start_time
from pinguard.cmake.configuring.files_read import listed_by_cmake
from pinguard.cmake.folder import Folder
from pinguard.cmake.sources import origins
from pinguard.cmake.sources.counted import Counted
from pinguard.sources.coverage import SourceGlobs
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import SavedSnapshot, Snapshot
from pinguard.system import state
from pinguard.system.disk import is_newer
from pinguard.values.changes import APPEARED, CHANGED, GONE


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
    """The files that may count, as they are now. The steps get them as the saved snapshot."""

    def __init__(self, folder: Folder, sources: Sources, products: Iterable[str]) -> None:
        known, earlier = origins.load(folder), state.load(folder.snapshot, SavedSnapshot)
        built = sources._replace(built_files=(*sources.built_files, *known.custom_outputs))
        self.snapshot = Snapshot.take(built, products, dict(earlier.memory) if earlier else None)
        self.contents = self.snapshot.hash_all()
        # What CMake read counts whatever its name is, and even if git ignores it.
        is_known = known.listed and start_time.of_the_first_since_a_build(folder) is None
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
        for name, digest in self.contents.items():
            if name in start.contents:
                if digest != start.contents[name]:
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
