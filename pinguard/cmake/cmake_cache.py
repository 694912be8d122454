"""CMakeCache.txt: its entries and checked compilers, and which of them point into a pin that has moved.

CMake never repeats a lookup whose result is in its cache. start_over.py acts on what is decided here during a
configure, and invalidate.py from outside one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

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
_PROPERTIES = ("-ADVANCED", "-MODIFIED", "-STRINGS")  # these endings make an entry a property of another


# Entries


class CacheEntry(NamedTuple):
    name: str
    type: str
    help: str
    value: str

    @property
    def is_for_users(self) -> bool:
        return self.type not in ("INTERNAL", "STATIC")

    @property
    def compiler(self) -> str:
        """The program, if this names a language's compiler. After a launcher, as in CXX="ccache bisheng", ARG1 does."""
        if re.fullmatch(r"CMAKE_\w+_COMPILER_ARG1", self.name):
            return "".join(self.value.split()[:1])
        return self.value if re.fullmatch(r"CMAKE_\w+_COMPILER", self.name) else ""


def saved(build_dir: str) -> list[CacheEntry]:
    """The entries of the folder's CMakeCache.txt."""
    entries = []
    for comment, name, kind, value in _ENTRY.findall(files.read_listing(f"{build_dir}/{FILE_NAME}", missing_ok=True)):
        value = value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
        entries.append(CacheEntry(name.strip('"'), kind, "".join(line[2:] for line in comment.splitlines()), value))
    return [entry for entry in entries if not entry.name.endswith(_PROPERTIES)]


def in_request(groups: Iterable[Group]) -> list[CacheEntry]:
    return [CacheEntry(*map(group.one, CacheEntry._fields)) for group in groups if group.kind == "cache"]


def drop_entries(build_dir: str, names: Iterable[str]) -> None:
    path, dropped = f"{build_dir}/{FILE_NAME}", {name + ending for name in names for ending in ("", *_PROPERTIES)}
    text = _ENTRY.sub(lambda match: "" if match[2].strip('"') in dropped else match[0], files.read_listing(path))
    files.write_atomic(path, os.fsencode(text), os.stat(path).st_mode)


def digest_of(values: Mapping[str, str]) -> str:
    return digest(ascii(sorted(values.items())))


# Compilers


def moves_the_compilers(names: Iterable[str]) -> bool:
    return any(kinds.of(name).role == COMPILER for name in names)


def compiler_checks(build_dir: str) -> list[str]:
    """The folders in which CMake keeps what it has found out about the compilers."""
    return [str(path.parent) for path in Path(build_dir).glob("CMakeFiles/*/CMakeSystem.cmake")]


def drop_compiler_checks(build_dir: str) -> None:
    for path in compiler_checks(build_dir):
        files.remove_tree(path)


def compilers_in_use(build_dir: str) -> list[str]:
    """As the compiler checks have them, which covers those that a toolchain file chose."""
    texts = (files.read_listing(str(path)) for path in Path(build_dir).glob("CMakeFiles/*/CMake*Compiler.cmake"))
    return [path for text in texts for path in re.findall(r'(?m)^set\(CMAKE_\w+_COMPILER "(.+)"\)', text)]


def successor(compiler: str, old: OldToolkit, moved: Mapping[str, Observation]) -> str:
    """If the compiler was a moved toolkit's own, that of the new toolkit. Dropped, it would become c++."""
    kind = kinds.OWNERS.get(os.path.basename(compiler))
    if kind and kind.name in moved:
        must_follow = old.holds(compiler) or not (os.path.isabs(compiler) and os.path.exists(compiler))
        return kind.program(moved[kind.name], os.path.basename(compiler)) if must_follow else ""
    # A cross compiler that a toolkit brings is followed by the program with the longest ending in common.
    parts = compiler.split("/")
    roots = (seen.root for name, seen in moved.items() if old.holds(compiler) and moves_the_compilers([name]))
    candidates = (os.path.join(root, *parts[at:]) for root in roots for at in range(1, len(parts)))
    return next(filter(files.is_program, candidates), "")


# Moves


class Place(NamedTuple):
    """A pin, as it was when the cache's results were found."""

    identity: Identity
    paths: list[str]  # all that belongs to it, its root first


def places(baselines: Iterable[Baseline]) -> dict[str, Place]:
    return {
        one.seen.name: Place(one.seen.identity, kinds.KINDS[one.kind].paths(one.seen))
        for one in baselines
        if one.seen.identity
    }


def moves(old: Mapping[str, Place], new: Mapping[str, Place]) -> dict[str, str]:
    """Why each dependency counts as moved. One that cannot be seen just now has not."""
    reasons = {}
    for name, (now, paths) in new.items():
        if name not in old:
            reasons[name] = f"{name} is now {now.describe()}"
        elif (before := old[name].identity) != now:
            match = "build" if before.describe() == now.describe() else "release"
            reasons[name] = f"{name} moved from {before.describe(match)} to {now.describe(match)}"
        elif old[name].paths != paths:
            reasons[name] = f"{name} moved from {old[name].paths[0]} to {paths[0]}"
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
        if entry.name in early or (is_cmakes_own and not (is_whole and entry.is_for_users)):
            return old.holds(entry.value) and os.path.basename(entry.compiler) not in kinds.OWNERS
        return entry.name != "CMAKE_MAKE_PROGRAM"  # which may be running

    return [entry.name for entry in entries if is_stale(entry)]
