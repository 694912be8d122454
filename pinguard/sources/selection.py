"""Which files are the project's own: those that `sources` in pins.toml covers."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from pinguard.sources.coverage import Coverage, SourceGlobs
from pinguard.system import files
from pinguard.system.folders import SYSTEM_FOLDERS, is_cmakes_own


class Sources(NamedTuple):
    root: str  # the folder of pins.toml
    globs: tuple[str, ...]
    project: str
    # What the build writes is no source. These are real paths.
    build_folder: str = ""
    built_files: tuple[str, ...] = ()

    @property
    def setting(self) -> SourceGlobs:
        return SourceGlobs(self.root, self.globs)

    def built_names(self) -> set[str]:
        root = os.path.realpath(self.root)
        return {os.path.relpath(path, root) for path in (self.build_folder, *self.built_files) if path}

    def select(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of the absolute `paths` that are the project's own, each with its name relative to pins.toml."""
        namer = Namer(self)
        prefixes: dict[str, list[str]] = {}  # by folder
        path_by_name: dict[str, str] = {}
        for path in paths:
            if path.startswith(SYSTEM_FOLDERS) and not namer.root.startswith(SYSTEM_FOLDERS):
                continue
            folder, _, name = path.rpartition("/")
            if folder not in prefixes:
                prefixes[folder] = namer.prefixes(folder or "/")
            names = [prefix + name for prefix in prefixes[folder]]
            if os.path.islink(path):  # as in a tree of forwarding headers
                real, name = os.path.split(os.path.realpath(path))
                names += [prefix + name for prefix in namer.prefixes(real)]
            path_by_name.update(dict.fromkeys(names, path))
        built = self.built_names()
        chosen: dict[str, str] = {}
        for name in namer.coverage.select(path_by_name):
            if name not in built:
                chosen.setdefault(path_by_name[name], name)
        return chosen


class Namer:
    """Gives a folder the names by which `sources` can know it."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self.root = sources, os.path.realpath(sources.root)
        self.coverage = Coverage(self.root, sources.globs)
        tops = {top: os.path.normpath(f"{self.root}/{top}") for top in self.coverage.tops}
        # Where `sources` names a link, the build may spell the folder that it leads to.
        self._linked = {top: real for top, path in tops.items() if (real := os.path.realpath(path)) != path}

    def prefixes(self, folder: str) -> list[str]:
        """How the project can reach `folder`: as it was spelled, perhaps through a link, and by its real path."""
        real, spelled, build_folder = os.path.realpath(folder), os.path.normpath(folder), self._sources.build_folder
        if (build_folder and files.is_under(real, build_folder)) or is_cmakes_own(real + "/"):
            return []
        names = []
        home = next((home for home in (self._sources.root, self.root) if files.is_under(spelled, home)), None)
        if home and (spelled == folder or os.path.realpath(spelled) == real):
            names.append(os.path.relpath(spelled, home))
        if home or files.is_under(real, self.root) or self.coverage.leaves_the_root:
            names.append(os.path.relpath(real, self.root))
        names += [
            top + real.removeprefix(target) for top, target in self._linked.items() if files.is_under(real, target)
        ]
        return ["" if name == "." else name + "/" for name in dict.fromkeys(names)]

    def folder(self, path: str) -> str | None:
        """The name of a folder in or below which a source can lie."""
        names = (prefix.rstrip("/") or "." for prefix in self.prefixes(path))
        return next(filter(self.coverage.may_reach, names), None)
