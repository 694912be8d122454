"""Which entries of CMake's cache a moved toolchain has made stale, and which are the user's to keep."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from pinguard import kinds
from pinguard.cmake.cache import compilers, text
from pinguard.cmake.cache.text import Entry
from pinguard.cmake.protocol import Group
from pinguard.steps.evidence.headers import HeaderCheck
from pinguard.steps.evidence.shadows import headers_of
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.toolchain.baseline import Baseline
from pinguard.values.errors import Unreadable
from pinguard.values.identity import Identity, Observation

HISTORY = "_PINGUARD_MEMORY"  # the name of pinguard's own entry
_COMMAND_LINE = "No help, variable specified on the command line."
_OURS = ("PINGUARD_", "_PINGUARD_", "Pinguard_")


class Place(NamedTuple):
    """A pin, as it was when the cache's results were found."""

    identity: list[Any]  # the fields of an `Identity`
    paths: list[str]  # all that belongs to it, its root first


class History(NamedTuple):
    """Where the cache's entries came from.

    It is kept in the cache itself, so that it is saved exactly when the entries that it describes are.
    """

    users: list[str]  # the entries that the user set
    toolchain: dict[str, Place]
    settled: str = ""  # the digest of `Declared.cache`, if this cache was saved by the configure that wrote that
    token: str = ""  # of a configure that is not known to have seen one toolchain throughout
    start: str = ""  # the token of the last start that a configure saw through; see sources/start.py
    from_variables: list[str] = []  # the entries whose paths came from the environment, which a start keeps
    variables: dict[str, str] | None = None  # those that gave entries their values, if the first configure's are known
    given: dict[str, str] = {}  # the values that the user gave, before any set(... FORCE) of the project

    def encode(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)

    def was_saved_with(self, cache: Mapping[str, str]) -> bool:
        """Whether `cache` is that of the configure which saved this history."""
        return self.settled == digest_of(cache)


def in_request(groups: Iterable[Group]) -> list[Entry]:
    return [Entry(*map(group.one, Entry._fields)) for group in groups if group.kind == "cache"]


def history_in(entries: Iterable[Entry]) -> History | None:
    try:
        history = History(**json.loads(next((entry.value for entry in entries if entry.name == HISTORY), "")))
        return history._replace(toolchain={name: Place(*fields) for name, fields in history.toolchain.items()})
    except (ValueError, TypeError, AttributeError):
        return None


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


def digest_of(values: Mapping[str, str]) -> str:
    return digest(ascii(sorted(values.items())))


def set_by_the_user(
    entries: list[Entry], history: History | None, last: Mapping[str, str], is_new: bool, given: Container[str] = ()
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


def given_values(entries: list[Entry], history: History, last: Mapping[str, str]) -> dict[str, str]:
    """`last` is the cache as the last configure left it. A value that is still that one may be the project's work."""
    values = {}
    for entry in entries:
        if entry.name in history.users and entry.type in ("STRING", "UNINITIALIZED"):
            is_as_it_was_left = last.get(entry.name) == entry.value and entry.help != _COMMAND_LINE
            values[entry.name] = history.given.get(entry.name, entry.value) if is_as_it_was_left else entry.value
    return values


def chosen_paths(entries: list[Entry], toolchain: Mapping[str, Place], old: OldToolkit) -> list[str]:
    """In a cache older than pinguard, a path that lies in no pin may be the user's: find_* hides a -D."""
    homes = [path for _, paths in toolchain.values() for path in paths]
    return [
        one.name
        for one in entries
        if one.type.endswith("PATH") and os.path.isabs(one.value) and not old.holds(one.value)
        if not any(files.is_under(os.path.realpath(one.value), home) for home in homes)
    ]


def from_environment(entries: list[Entry]) -> list[str]:
    """As after set(SOC "$ENV{SOC}" CACHE ...). A later build may lack the variable. A path may be the toolchain's."""
    return [one.name for one in entries if one.value and "/" not in one.value and os.environ.get(one.name) == one.value]


def paths_from_environment(entries: list[Entry]) -> list[str]:
    values = {value for value in os.environ.values() if "/" in value}
    return [one.name for one in entries if one.value in values]


def unsaved(entries: list[Entry], build_dir: str) -> set[str]:
    """The entries that are not yet as such in CMakeCache.txt: before project(), those of -C, -D or a preset."""
    try:
        saved = text.parse(files.read_listing(os.path.join(build_dir, text.NAME)))
    except Unreadable:
        return set()
    values = {entry.name: entry.value for entry in saved}
    plain = (entry for entry in entries if entry.type not in ("INTERNAL", "STATIC") or entry.name not in values)
    return {entry.name for entry in plain if values.get(entry.name) != entry.value.partition("\n")[0]}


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


def stale(entries: list[Entry], users: list[str], old: OldToolkit, keep_paths: bool = False) -> list[str]:
    """The results of find_*, try_compile and option(), and CMake's own entries that point into the old toolkit."""

    def is_stale(entry: Entry) -> bool:
        if entry.name in users or entry.type == "STATIC" or entry.name.startswith(_OURS) or compilers.toolkit_of(entry):
            return False
        is_cmakes_own = entry.name.startswith(("CMAKE_", "_CMAKE_"))
        if is_cmakes_own or (keep_paths and entry.type.endswith("PATH")):
            return old.holds(entry.value)
        return True

    return [entry.name for entry in entries if is_stale(entry)]
