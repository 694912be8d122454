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
        """The compiler that this entry names, or "" if it is another kind of entry.

        After a launcher, as in CXX="ccache bisheng", the compiler is in the entry that ends in _ARG1.
        """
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


def compiler_checks(build_dir: str) -> list[str]:
    """The folders in which CMake keeps what it has found out about the compilers."""
    return [str(path.parent) for path in Path(build_dir).glob("CMakeFiles/*/CMakeSystem.cmake")]


def drop_compiler_checks(build_dir: str) -> None:
    for path in compiler_checks(build_dir):
        files.remove_tree(path)


def compilers_in_use(build_dir: str) -> list[str]:
    """The compilers that CMake's compiler checks name. Unlike the cache, those include a toolchain file's choice."""
    texts = (files.read_listing(str(path)) for path in Path(build_dir).glob("CMakeFiles/*/CMake*Compiler.cmake"))
    return [path for text in texts for path in re.findall(r'(?m)^set\(CMAKE_\w+_COMPILER "(.+)"\)', text)]


# Moves


class Place(NamedTuple):
    """A pin, as it was when the cache's results were found."""

    identity: Identity
    paths: list[str]  # the paths that belong to the pin, with its root first


def places(baselines: Iterable[Baseline]) -> dict[str, Place]:
    return {
        one.seen.name: Place(one.seen.identity, kinds.KINDS[one.kind].paths(one.seen))
        for one in baselines
        if one.seen.identity
    }


def _move(name: str, old: Place | None, new: Place) -> str:
    if old is None:
        return f"{name} is now {new.identity.describe()}"
    if old.identity == new.identity:
        return f"{name} moved from {old.paths[0]} to {new.paths[0]}"
    match = "build" if old.identity.describe() == new.identity.describe() else "release"
    return f"{name} moved from {old.identity.describe(match)} to {new.identity.describe(match)}"


class Moves:
    """How the pins differ from those that the cache was filled with. A pin that cannot be found has not moved."""

    def __init__(self, old: Mapping[str, Place], baselines: list[Baseline], project: Iterable[str]) -> None:
        self.now = new = places(baselines)
        seen = {one.seen.name: one.seen for one in baselines if one.seen.identity}
        self._moved = {name: seen[name] for name in new if old.get(name) != new[name]}
        self.reasons = [_move(name, old.get(name), new[name]) for name in self._moved]
        self.of_compilers = [seen[name] for name in self._moved if kinds.of(name).role == COMPILER]
        self._current = [path for _, paths in new.values() for path in paths]
        homes = [*map(os.path.realpath, project), *self._current]
        gone = [path for name in old.keys() & new.keys() for path in old[name].paths]
        self._gone = [path for path in gone if not any(files.is_under(home, path) for home in homes)]
        self._headers = HeaderCheck(
            [
                headers_of(kinds.of(name), Observation(name, folders=tuple(place.paths)))
                for name, place in new.items()
                if kinds.of(name).markers
            ]
        )

    def is_old(self, value: str) -> bool:
        """Whether the value points into a dependency that is no longer the one in use."""
        items = [item for item in value.split(";") if item.startswith("/")]
        paths = map(os.path.realpath, (*items, *re.findall(r"""(?<![^\s;,:="'ILB])/[^\s;,:"']+""", value)))
        for real in (path for path in paths if not any(files.is_under(path, folder) for folder in self._current)):
            if any(files.is_under(real, folder) for folder in self._gone) or self._headers.other_install(real):
                return True
        return any(folder + "/" in value for folder in self._gone)

    def successor(self, compiler: str) -> str:
        """The compiler that takes the place of `compiler`, if that lay in a toolkit which has moved. Otherwise "".

        If the compiler's entry were only dropped, CMake would choose the machine's c++.
        """
        kind = kinds.OWNERS.get(os.path.basename(compiler))
        if kind and kind.name in self._moved:
            must_follow = self.is_old(compiler) or not (os.path.isabs(compiler) and os.path.exists(compiler))
            return kind.program(self._moved[kind.name], os.path.basename(compiler)) if must_follow else ""
        # A toolkit's cross compiler gives way to the new toolkit's program whose path shares the longest ending.
        parts, toolkits = compiler.split("/"), self.of_compilers if self.is_old(compiler) else ()
        candidates = (os.path.join(seen.root, *parts[at:]) for seen in toolkits for at in range(1, len(parts)))
        return next(filter(files.is_program, candidates), "")

    def is_stale(self, entry: CacheEntry, early: Container[str], is_whole: bool) -> bool:
        """Whether an entry that is not the user's has to be dropped when the build starts over.

        The results of find_*, try_compile and option() are dropped, and with `is_whole` so are CMake's own settings.
        `early` names the entries that this configure would not make again. Those, and CMake's other entries, are
        dropped only if they point into the old toolkit.
        """
        if entry.type == "STATIC" or entry.name.startswith(OURS):
            return False
        is_cmakes_own = entry.name.startswith(("CMAKE_", "_CMAKE_"))
        if entry.name in early or (is_cmakes_own and not (is_whole and entry.is_for_users)):
            return self.is_old(entry.value) and os.path.basename(entry.compiler) not in kinds.OWNERS
        return entry.name != "CMAKE_MAKE_PROGRAM"  # that program may be running this configure
