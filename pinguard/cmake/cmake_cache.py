"""CMakeCache.txt: its entries and checked compilers, and which of them point into a pin that has moved.

CMake never repeats a lookup whose result is in its cache. start_over.py acts on what is decided here during a
configure, and invalidate.py from outside one.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.identity import Identity, Observation
from pinguard.cmake.protocol import Group
from pinguard.command import COMPILER
from pinguard.pins import kinds
from pinguard.pins.baseline import Baseline
from pinguard.steps.pin_headers import HeaderCheck
from pinguard.steps.shadows import headers_of

FILE_NAME = "CMakeCache.txt"
OURS = ("PINGUARD_", "_PINGUARD_", "Pinguard_")  # how the names of pinguard's own entries begin

_ENTRY = re.compile(r'((?:^//.*\n)*)^(?![#/])("[^"\n]*"|[^:\n]+):(\w+)=(.*)\n', re.MULTILINE)


# Entries


class CacheEntry(NamedTuple):
    name: str
    type: str
    help: str
    value: str


def parse(text: str) -> list[CacheEntry]:
    """The entries of a CMakeCache.txt."""
    entries = []
    for comment, name, kind, value in _ENTRY.findall(text):
        value = value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
        entries.append(CacheEntry(name.strip('"'), kind, "".join(line[2:] for line in comment.splitlines()), value))
    return [entry for entry in entries if not re.search("-(ADVANCED|MODIFIED|STRINGS)$", entry.name)]


def in_request(groups: Iterable[Group]) -> list[CacheEntry]:
    return [CacheEntry(*map(group.one, CacheEntry._fields)) for group in groups if group.kind == "cache"]


def without(text: str, names: Iterable[str]) -> str:
    dropped = {name + suffix for name in names for suffix in ("", "-ADVANCED", "-MODIFIED", "-STRINGS")}
    return _ENTRY.sub(lambda match: "" if match[2].strip('"') in dropped else match[0], text)


def saved(build_dir: str) -> list[CacheEntry]:
    return parse(files.read_listing(os.path.join(build_dir, FILE_NAME), missing_ok=True))


def is_for_users(entry: CacheEntry) -> bool:
    return entry.type not in ("INTERNAL", "STATIC")


def digest_of(values: Mapping[str, str]) -> str:
    return digest(ascii(sorted(values.items())))


# Compilers


def _program(entry: CacheEntry) -> str:
    """After a launcher, as in CXX="ccache bisheng", the compiler is the first word of ARG1."""
    if re.fullmatch(r"CMAKE_\w+_COMPILER_ARG1", entry.name):
        return "".join(entry.value.split()[:1])
    return entry.value if re.fullmatch(r"CMAKE_\w+_COMPILER", entry.name) else ""


def is_a_compiler(entry: CacheEntry) -> bool:
    return bool(_program(entry))


def _toolkit_of(entry: CacheEntry) -> str:
    """The pin, if the entry makes one of its programs the compiler of a language."""
    kind = kinds.OWNERS.get(os.path.basename(_program(entry)))
    return kind.name if kind else ""


def moves_the_compilers(names: Iterable[str]) -> bool:
    return any(kinds.of(name).role == COMPILER for name in names)


def compiler_checks(build_dir: str) -> list[str]:
    folder = os.path.join(build_dir, "CMakeFiles")
    paths = (os.path.join(folder, name) for name in files.list_folder(folder))
    return [path for path in paths if os.path.exists(os.path.join(path, "CMakeSystem.cmake"))]


def drop_compiler_checks(build_dir: str) -> None:
    for path in compiler_checks(build_dir):
        shutil.rmtree(path)


def compilers_in_use(build_dir: str) -> list[CacheEntry]:
    """As the compiler checks have them, which covers those that a toolchain file chose."""
    paths = (os.path.join(top, name) for top in compiler_checks(build_dir) for name in files.list_folder(top))
    texts = (files.read_listing(path) for path in paths if path.endswith("Compiler.cmake"))
    found = (pair for text in texts for pair in re.findall(r'^set\((CMAKE_\w+_COMPILER) "(.*)"\)', text, re.MULTILINE))
    return [CacheEntry(name, "", "", value) for name, value in found]


def _at_the_same_place(path: str, toolkit: Observation) -> str:
    """The toolkit's program with the longest ending in common with `path`, as for a cross compiler that it brings."""
    parts = path.split("/")
    candidates = (os.path.join(toolkit.root, *parts[at:]) for at in range(1, len(parts)))
    return next(filter(files.is_program, candidates), "")


def _successor(entry: CacheEntry, is_old: Callable[[str], bool], moved: Mapping[str, Observation]) -> str:
    path = _program(entry)
    if seen := moved.get(_toolkit_of(entry)):
        must_follow = is_old(path) or not (os.path.isabs(path) and os.path.exists(path))
        return kinds.of(seen.name).program(seen, os.path.basename(path)) if must_follow else ""
    toolkits = (one for one in moved.values() if path and is_old(path) and moves_the_compilers([one.name]))
    return next(filter(None, (_at_the_same_place(path, one) for one in toolkits)), "")


def successors(
    entries: list[CacheEntry], is_old: Callable[[str], bool], moved: Mapping[str, Observation]
) -> dict[str, str]:
    """For each compiler that was a moved toolkit's own, that of the new one. Dropped, it would become c++."""
    return {_program(entry): new for entry in entries if (new := _successor(entry, is_old, moved))}


# Moves


class Place(NamedTuple):
    """A pin, as it was when the cache's results were found."""

    identity: list[Any]  # the fields of an `Identity`
    paths: list[str]  # all that belongs to it, its root first


def places(baselines: Iterable[Baseline]) -> dict[str, Place]:
    return {
        one.seen.name: Place(list(one.seen.identity), kinds.KINDS[one.kind].paths(one.seen))
        for one in baselines
        if one.seen.identity
    }


def moves(old: Mapping[str, Place], new: Mapping[str, Place]) -> dict[str, str]:
    """Why each dependency counts as moved. One that cannot be seen just now has not."""
    reasons = {}
    for name, place in new.items():
        now = Identity(*place.identity)
        if name not in old:
            reasons[name] = f"{name} is now {now.describe()}"
        elif old[name].identity != place.identity:
            before = Identity(*old[name].identity)
            match = "build" if before.describe() == now.describe() else "release"
            reasons[name] = f"{name} moved from {before.describe(match)} to {now.describe(match)}"
        elif old[name].paths != place.paths:
            reasons[name] = f"{name} moved from {old[name].paths[0]} to {place.paths[0]}"
    return reasons


class OldToolkit:
    """Tells whether a value points into a dependency that is no longer the one in use."""

    def __init__(self, old: Mapping[str, Place], new: Mapping[str, Place], project: Iterable[str]) -> None:
        self._current = [path for _, paths in new.values() for path in paths]
        homes = [*map(os.path.realpath, project), *self._current]
        gone = [path for name, (_, paths) in old.items() if name in new for path in paths]
        self._gone = [path for path in gone if not any(files.is_under(home, path) for home in homes)]
        toolkits = {
            name: Observation(name, folders=tuple(paths)) for name, (_, paths) in new.items() if kinds.of(name).markers
        }
        self._headers = HeaderCheck([headers_of(kinds.of(name), seen) for name, seen in toolkits.items()])

    def holds(self, value: str) -> bool:
        items = [item for item in value.split(";") if item.startswith("/")]
        for path in (*items, *re.findall(r"""(?<![^\s;,:="'ILB])/[^\s;,:"']+""", value)):
            real = os.path.realpath(path)
            if any(files.is_under(real, folder) for folder in self._current):
                continue
            if any(files.is_under(real, folder) for folder in self._gone) or self._headers.other_install(real):
                return True
        return any(folder + "/" in value for folder in self._gone)


def stale(
    entries: list[CacheEntry], users: Container[str], early: Container[str], old: OldToolkit, is_whole: bool
) -> list[str]:
    """The results of find_*, try_compile and option(); and with `is_whole`, CMake's own entries.

    `early` are those that this configure would not make again. Any entry goes that points into the old toolkit.
    """

    def is_stale(entry: CacheEntry) -> bool:
        if entry.name in users or entry.type == "STATIC" or entry.name.startswith(OURS):
            return False
        is_cmakes_own = entry.name.startswith(("CMAKE_", "_CMAKE_"))
        if entry.name in early or (is_cmakes_own and not (is_whole and is_for_users(entry))):
            return old.holds(entry.value) and not _toolkit_of(entry)
        return entry.name != "CMAKE_MAKE_PROGRAM"  # which may be running

    return [entry.name for entry in entries if is_stale(entry)]
