"""Which files are the project's own.

A file that a tool read is the project's own if it lies in the project, and outside its pins, virtual environments and
build folders. That needs no setting. `sources` in pins.toml can *list* further files, and leave some out with a `!`.

Every name here is relative to the folder of pins.toml, which itself is ".".
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple, Protocol

from pinguard.base import files, globs
from pinguard.base.digest import of_content
from pinguard.base.folders import (
    ENVIRONMENTS,
    KERNEL_MARK,
    MANIFEST,
    SCRATCH_MARK,
    SYSTEM_FOLDERS,
    cache_folder,
    is_cmakes_own,
    is_installed,
)

_MAX_LINKS = 40  # as many as Linux follows
_MARKS = ("CMakeCache.txt", *ENVIRONMENTS, KERNEL_MARK, MANIFEST)


class _Install(Protocol):
    @property
    def paths(self) -> tuple[str, ...]: ...


class SourceGlobs(NamedTuple):
    """The setting `sources` of one pins.toml."""

    root: str  # the folder of that file
    patterns: tuple[str, ...]


def join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def split(name: str) -> tuple[str, str]:
    folder, _, last = name.rpartition("/")
    return folder or ".", last


def parents(name: str) -> list[str]:
    """The folders above a file or folder, up to the root or, for a name outside it, to the last ".."."""
    found = []
    while name != "." and not name.endswith(".."):
        name = split(name)[0]
        found.append(name)
    return found


def is_among(name: str, names: set[str]) -> bool:
    """Whether the file is one of `names`, or lies in one."""
    return not names.isdisjoint((name, *parents(name)))


def digest_of(names: Iterable[str]) -> str:
    return of_content([os.fsencode("\0".join(sorted(names)))])


def is_a_tools_folder(has: Callable[[str], bool]) -> bool:
    """Whether a folder is a build folder, a virtual environment, or a step's output or scratch folder.

    `has` says whether the folder holds a given name.
    """
    return has(SCRATCH_MARK) or (any(map(has, _MARKS)) and not (has("CMakeLists.txt") or has("pins.toml")))


def _has_a_wildcard(text: str) -> bool:
    return any(char in text for char in "*?[")


def _fixed_part(glob: str) -> str:
    """The folder or file above the first wildcard."""
    while _has_a_wildcard(glob):
        glob = os.path.dirname(glob)
    return glob or "."


def _may_lead_into(glob: str, folder: str) -> bool:
    if "." in (glob, folder):
        return True
    for wanted, part in zip(glob.split("/"), folder.split("/")):
        if "**" in wanted:
            return True
        if wanted != part and not (_has_a_wildcard(wanted) and globs.select([part], (wanted,))):
            return False
    return True


class Coverage:
    """What one value of `sources` lists."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self.root, self.id = root, digest_of(patterns)
        self._wanted = tuple(glob for glob in patterns if not glob.startswith("!"))
        self._left_out = tuple(glob[1:] for glob in patterns if glob.startswith("!"))
        self.leaves_the_root = any(glob.startswith("..") for glob in self._wanted)
        self.spelled_out = frozenset(glob for glob in self._wanted if not _has_a_wildcard(glob))
        self.tops = sorted(set(map(_fixed_part, self._wanted)))  # all that is covered lies at or below these

    def path(self, name: str) -> str:
        return self.root if name == "." else f"{self.root}/{name}"

    def left_out(self, names: Iterable[str]) -> set[str]:
        """The names that a glob with a ! matches. A name that `sources` spells out is never left out."""
        return set(globs.select_from(self.root, names, self._left_out)) - self.spelled_out if self._left_out else set()

    def select(self, names: Iterable[str]) -> list[str]:
        return self.kept(globs.select_from(self.root, names, self._wanted)) if self._wanted else []

    def kept(self, names: Iterable[str]) -> list[str]:
        """The names that no glob with a ! leaves out, whether or not `sources` lists them."""
        names = list(names)
        left_out = self.left_out(names)
        return [name for name in names if name not in left_out] if left_out else names

    def of_a_folder(self, folder: str) -> Coverage:
        """The coverage that `sources` would have if it listed this folder alone, with the same ! globs."""
        return Coverage(self.root, (folder, *(f"!{glob}" for glob in self._left_out)))

    def may_reach(self, folder: str) -> bool:
        """Whether `sources` can list a file in or below `folder`. A walk uses this to skip the other folders."""
        if self.left_out([folder]):
            return any(top.startswith(folder + "/") for top in self.tops)
        if self.leaves_the_root and not folder.startswith(".."):
            return True
        is_outside = folder.startswith("..")
        return any(_may_lead_into(glob, folder) for glob in self._wanted if glob.startswith("..") == is_outside)


class Sources(NamedTuple):
    root: str  # the folder of pins.toml
    globs: tuple[str, ...]  # none if pins.toml has no `sources`
    project: str
    # The remaining fields are real paths. Nothing in the build folder or among the built files is a source.
    build_folder: str = ""
    built_files: tuple[str, ...] = ()  # files or folders
    homes: tuple[str, ...] = ()  # the folders of which the project consists, beside the root
    pin_folders: tuple[str, ...] = ()

    @property
    def source_globs(self) -> SourceGlobs:
        return SourceGlobs(self.root, self.globs)

    def beside(self, toolchain: Mapping[str, _Install]) -> Sources:
        """A copy that knows the folders of the pins. A pin may lie in the project, and its files are not sources."""
        return self._replace(pin_folders=tuple(path for install in toolchain.values() for path in install.paths))

    def built_names(self) -> set[str]:
        root = os.path.realpath(self.root)
        return {os.path.relpath(path, root) for path in (self.build_folder, *self.built_files) if path}

    def select(self, paths: Iterable[str]) -> dict[str, str]:
        """The files among the absolute `paths` that count if a tool read them, each with its name from the root."""
        namer = Namer(self)
        passed_over = () if namer.root.startswith(SYSTEM_FOLDERS) else SYSTEM_FOLDERS
        names = {path: namer.names(path) for path in paths if not path.startswith(passed_over)}
        every = {name for own in names.values() for name in own}
        counted = {*namer.coverage.select(every), *namer.coverage.kept(filter(namer.is_the_projects_file, every))}
        if built := self._replace(build_folder="").built_names():
            counted = {name for name in counted if not is_among(name, built)}
        first = {path: next((name for name in own if name in counted), "") for path, own in names.items()}
        return {path: name for path, name in first.items() if name}

    def detours(self, paths: Iterable[str]) -> list[tuple[str, str]]:
        """Pairs of a path and a second name, for each source that is reached through a link and then a "..".

        The link can be retargeted, and only the second name would then lead to the other file.
        """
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
        self._prefixes = cache(self._find_prefixes)
        self._homes = (self.root, *sources.homes)
        self._others = {*sources.pin_folders, os.path.realpath(cache_folder())}
        self._is_set_apart = cache(self._find_whether_set_apart)
        self._is_the_projects = cache(self._find_whether_the_projects)

    def _is_at_home(self, path: str) -> bool:
        return any(files.is_under(path, home) for home in self._homes)

    def _find_whether_set_apart(self, real: str) -> bool:
        """Whether the folder lies in a pin, a virtual environment or a build folder.

        The search upwards stops at the project's own folders, so a project that itself lies in one is not set apart.
        """
        if real in self._homes or real == "/":
            return False
        above, name = os.path.split(real)
        if real in self._others or is_installed(f"/{name}/") or self._is_set_apart(above):
            return True
        return is_a_tools_folder(lambda mark: os.path.lexists(f"{real}/{mark}"))

    def _find_whether_the_projects(self, folder: str) -> bool:
        path = os.path.normpath(self.coverage.path(folder))
        return self._is_at_home(path) and not self._is_set_apart(os.path.realpath(path))

    def is_the_projects_file(self, name: str) -> bool:
        if not self._is_the_projects(split(name)[0]):
            return False
        path = self.coverage.path(name)
        return not (os.path.islink(path) and self._is_set_apart(os.path.dirname(os.path.realpath(path))))

    def _names_of(self, way: str) -> Iterator[str]:
        home = next((home for home in (self._sources.root, self.root) if files.is_under(way, home)), None)
        if home or self.coverage.leaves_the_root or self._is_at_home(way):
            yield os.path.relpath(way, home or self.root)
        yield from (top + way.removeprefix(real) for top, real in self._linked.items() if files.is_under(way, real))

    def _find_prefixes(self, folder: str) -> list[str]:
        """The names by which the project can reach `folder`, each as a prefix for the names of its files.

        A name that leads through more links comes first, since it also shows when one of them is retargeted.
        """
        ways, build_folder = list(_ways_to(files.folded(folder))), self._sources.build_folder
        if (build_folder and files.is_under(ways[-1], build_folder)) or is_cmakes_own(ways[-1] + "/"):
            return []
        names = (name for way in ways if "/../" not in way + "/" for name in self._names_of(way))
        return ["" if name == "." else name + "/" for name in dict.fromkeys(names)]

    def names(self, path: str) -> list[str]:
        """The names of a file. The file may itself be a link, as in a tree of forwarding headers."""
        ways = _ways_to(path) if os.path.islink(path) else [path]
        return [prefix + name for folder, name in map(os.path.split, ways) for prefix in self._prefixes(folder)]

    def folder(self, path: str) -> str | None:
        """The name of the folder at `path`. None if no source can lie in or below it."""
        names = [prefix.rstrip("/") or "." for prefix in self._prefixes(path)]
        own = self.coverage.kept(filter(self._is_the_projects, names))
        return next((name for name in names if name in own or self.coverage.may_reach(name)), None)
