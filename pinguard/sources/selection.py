"""Which files are the project's own: those that `sources` in pins.toml covers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from pinguard.sources.coverage import Coverage, SourceGlobs
from pinguard.system import files
from pinguard.system.folders import SYSTEM_FOLDERS, is_cmakes_own

_MAX_LINKS = 40  # as many as Linux follows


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
        passed_over = () if namer.root.startswith(SYSTEM_FOLDERS) else SYSTEM_FOLDERS
        names = {path: namer.names(path) for path in paths if not path.startswith(passed_over)}
        covered = set(namer.coverage.select(name for own in names.values() for name in own)) - self.built_names()
        first = {path: next((name for name in own if name in covered), "") for path, own in names.items()}
        return {path: name for path, name in first.items() if name}

    def detours(self, paths: Iterable[str]) -> list[tuple[str, str]]:
        """A second name for each source that is reached by a ".." after a link, which can be retargeted."""
        homes = (self.root + "/", os.path.realpath(self.root) + "/")
        is_linked = cache(lambda folder: os.path.realpath(folder) != folder)
        linked = (path for path in paths if is_linked(os.path.dirname(path)) or os.path.islink(path))
        ways = ((path, way) for path in linked for way in _ways_to(path) if "/../" in way)
        return [(path, way.removeprefix(home)) for path, way in ways for home in homes if way.startswith(home)]


def _ways_to(path: str) -> Iterator[str]:
    """`path`, and what it becomes as one link after the other is followed. The last is its real path."""
    for _ in range(_MAX_LINKS):
        yield path
        link = next(filter(os.path.islink, accumulate(path.split("/"), "{}/{}".format)), None)
        if link is None:
            return
        path = files.folded(os.path.join(os.path.dirname(link), os.readlink(link)) + path.removeprefix(link))


class Namer:
    """Gives a file or a folder the names by which `sources` can know it."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self.root = sources, os.path.realpath(sources.root)
        self.coverage = Coverage(self.root, sources.globs)
        tops = {top: os.path.normpath(f"{self.root}/{top}") for top in self.coverage.tops}
        # Where `sources` names a link, the build may spell the folder that it leads to.
        self._linked = {top: real for top, path in tops.items() if (real := os.path.realpath(path)) != path}
        self._prefixes: dict[str, list[str]] = {}  # by folder

    def _names_of(self, way: str) -> Iterator[str]:
        home = next((home for home in (self._sources.root, self.root) if files.is_under(way, home)), None)
        if home or self.coverage.leaves_the_root:
            yield os.path.relpath(way, home or self.root)
        yield from (top + way.removeprefix(real) for top, real in self._linked.items() if files.is_under(way, real))

    def prefixes(self, folder: str) -> list[str]:
        """How the project can reach `folder`. A name that leads through more links comes first, as it shows more."""
        if folder not in self._prefixes:
            ways, build_folder = list(_ways_to(files.folded(folder))), self._sources.build_folder
            is_built = (build_folder and files.is_under(ways[-1], build_folder)) or is_cmakes_own(ways[-1] + "/")
            names = (name for way in ways if not is_built and "/../" not in way + "/" for name in self._names_of(way))
            self._prefixes[folder] = ["" if name == "." else name + "/" for name in dict.fromkeys(names)]
        return self._prefixes[folder]

    def names(self, path: str) -> list[str]:
        """Of a file, which may be a link itself, as in a tree of forwarding headers."""
        ways = _ways_to(path) if os.path.islink(path) else [path]
        return [prefix + name for folder, name in map(os.path.split, ways) for prefix in self.prefixes(folder)]

    def folder(self, path: str) -> str | None:
        """The name of a folder in or below which a source can lie."""
        names = (prefix.rstrip("/") or "." for prefix in self.prefixes(path))
        return next(filter(self.coverage.may_reach, names), None)
