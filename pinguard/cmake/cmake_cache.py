"""CMakeCache.txt: which entries and which checked compilers a move has made stale, and which are the user's to keep.

CMake never repeats a lookup whose result is in its cache, and does not say who set an entry. So pinguard keeps a
`History` there. cache_moves.py acts on what is decided here during a configure, and invalidate.py from outside one.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.errors import Unreadable
from pinguard.base.identity import Identity, Observation
from pinguard.cmake.protocol import Group
from pinguard.command import COMPILER
from pinguard.pins import kinds
from pinguard.pins.baseline import Baseline
from pinguard.steps.pin_headers import HeaderCheck
from pinguard.steps.shadows import headers_of

FILE_NAME = "CMakeCache.txt"
HISTORY = "_PINGUARD_MEMORY"  # the name of pinguard's own entry

_ENTRY = re.compile(r'((?:^//.*\n)*)^(?![#/])("[^"\n]*"|[^:\n]+):(\w+)=(.*)\n', re.MULTILINE)
_COMMAND_LINE = "No help, variable specified on the command line."
_OURS = ("PINGUARD_", "_PINGUARD_", "Pinguard_")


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


def unsaved(entries: list[CacheEntry], build_dir: str) -> set[str]:
    """The entries that are not yet as such in CMakeCache.txt: before project(), those of -C, -D or a preset."""
    try:
        saved = parse(files.read_listing(os.path.join(build_dir, FILE_NAME)))
    except Unreadable:
        return set()
    values = {entry.name: entry.value for entry in saved}
    plain = (entry for entry in entries if entry.type not in ("INTERNAL", "STATIC") or entry.name not in values)
    return {entry.name for entry in plain if values.get(entry.name) != entry.value.partition("\n")[0]}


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


def followed_compilers(
    entries: list[CacheEntry], is_old: Callable[[str], bool], moved: Mapping[str, Observation]
) -> list[CacheEntry]:
    """The compilers that were a moved toolkit's own, as those of the new one. Dropped, they would become c++."""
    found = ((entry, _successor(entry, is_old, moved)) for entry in entries)
    return [entry._replace(value=entry.value.replace(_program(entry), new, 1)) for entry, new in found if new]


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


def stale(entries: list[CacheEntry], users: list[str], old: OldToolkit, keep_paths: bool = False) -> list[str]:
    """The results of find_*, try_compile and option(), and CMake's own entries that point into the old toolkit."""

    def is_stale(entry: CacheEntry) -> bool:
        if entry.name in users or entry.type == "STATIC" or entry.name.startswith(_OURS) or _toolkit_of(entry):
            return False
        is_cmakes_own = entry.name.startswith(("CMAKE_", "_CMAKE_"))
        if is_cmakes_own or (keep_paths and entry.type.endswith("PATH")):
            return old.holds(entry.value)
        return True

    return [entry.name for entry in entries if is_stale(entry)]


# Where the entries came from


class History(NamedTuple):
    """Where the cache's entries came from.

    It is kept in the cache itself, so that it is saved exactly when the entries that it describes are.
    """

    users: list[str]  # the entries that the user set
    toolchain: dict[str, Place]
    settled: str = ""  # the digest of `Declared.cache`, if this cache was saved by the configure that wrote that
    token: str = ""  # of a configure that is not known to have seen one toolchain throughout
    start: str = ""  # the token of the last start that a configure saw through; see start.py
    from_variables: list[str] = []  # the entries whose paths came from the environment, which a start keeps
    variables: dict[str, str] | None = None  # those that gave entries their values, if the first configure's are known
    given: dict[str, str] = {}  # the values that the user gave, before any set(... FORCE) of the project

    def encode(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)

    def was_saved_with(self, cache: Mapping[str, str]) -> bool:
        """Whether `cache` is that of the configure which saved this history."""
        return self.settled == digest_of(cache)


def history_in(entries: Iterable[CacheEntry]) -> History | None:
    try:
        history = History(**json.loads(next((entry.value for entry in entries if entry.name == HISTORY), "")))
        return history._replace(toolchain={name: Place(*fields) for name, fields in history.toolchain.items()})
    except (ValueError, TypeError, AttributeError):
        return None


def set_by_the_user(
    entries: list[CacheEntry],
    history: History | None,
    last: Mapping[str, str],
    is_new: bool,
    given: Container[str] = (),
) -> list[str]:
    """`last` is the cache as the last configure left it; `given` are the entries that came with this one."""
    if history is None:
        # In a cache older than pinguard, option() has overwritten the help of the user's -D values.
        lookups = () if is_new else ("INTERNAL", "PATH", "FILEPATH")
        return [entry.name for entry in entries if entry.type not in lookups or entry.help == _COMMAND_LINE]
    last = last if history.was_saved_with(last) else {}
    return [
        entry.name
        for entry in entries
        if entry.name in history.users
        or entry.name in given
        or entry.help == _COMMAND_LINE
        or (entry.type not in ("INTERNAL", "STATIC") and last.get(entry.name, entry.value) != entry.value)
    ]


def given_values(entries: list[CacheEntry], history: History, last: Mapping[str, str]) -> dict[str, str]:
    """`last` is the cache as the last configure left it. A value that is still that one may be the project's work."""
    values = {}
    for entry in entries:
        if entry.name in history.users and entry.type in ("STRING", "UNINITIALIZED"):
            is_as_it_was_left = last.get(entry.name) == entry.value and entry.help != _COMMAND_LINE
            values[entry.name] = history.given.get(entry.name, entry.value) if is_as_it_was_left else entry.value
    return values


def chosen_paths(entries: list[CacheEntry], toolchain: Mapping[str, Place], old: OldToolkit) -> list[str]:
    """In a cache older than pinguard, a path that lies in no pin may be the user's: find_* hides a -D."""
    homes = [path for _, paths in toolchain.values() for path in paths]
    return [
        one.name
        for one in entries
        if one.type.endswith("PATH") and os.path.isabs(one.value) and not old.holds(one.value)
        if not any(files.is_under(os.path.realpath(one.value), home) for home in homes)
    ]


def from_environment(entries: list[CacheEntry]) -> list[str]:
    """As after set(SOC "$ENV{SOC}" CACHE ...). A later build may lack the variable. A path may be the toolchain's."""
    return [one.name for one in entries if one.value and "/" not in one.value and os.environ.get(one.name) == one.value]


def paths_from_environment(entries: list[CacheEntry]) -> list[str]:
    values = {value for value in os.environ.values() if "/" in value}
    return [one.name for one in entries if one.value in values]
