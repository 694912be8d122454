"""Which entries of CMake's cache a moved toolchain has made stale, and which are the user's to keep."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pinguard import kinds
from pinguard.cmake import cachefile, compilers
from pinguard.cmake.cachefile import Entry
from pinguard.steps.provenance import Tracer
from pinguard.steps.shadows import territory
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.toolchain.observe import observation_in
from pinguard.values.errors import Unreadable
from pinguard.values.identity import Identity, Observation

if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline

LEDGER = "_PINGUARD_MEMORY"
_COMMAND_LINE = "No help, variable specified on the command line."
_OURS = ("PINGUARD_", "_PINGUARD_", "Pinguard_")


class Ledger(NamedTuple):
    """Kept in the cache itself, so that it is saved exactly when the entries that it describes are."""

    users: list[str]
    toolchain: dict[str, Any]  # pin: its identity, and the paths that belong to it
    settled: str = ""  # the digest of `Config.cache`, if this cache was saved by the configure that wrote it
    token: str = ""  # of a configure that is not known to have seen one toolchain throughout

    def encode(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)


def ledger_in(entries: Iterable[Entry]) -> Ledger | None:
    try:
        return next((Ledger(**json.loads(entry.value)) for entry in entries if entry.name == LEDGER), None)
    except (ValueError, TypeError):
        return None


def snapshot(baselines: Iterable[Baseline]) -> dict[str, Any]:
    places = ((kinds.KINDS[one["kind"]], observation_in(one)) for one in baselines)
    return {seen.name: [list(seen.identity), kind.paths(seen)] for kind, seen in places if seen.identity}


def moves(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Why each dependency counts as moved. One that cannot be seen just now has not."""
    reasons = {}
    for name, (identity, paths) in new.items():
        if name not in old:
            reasons[name] = f"{name} is now {Identity(*identity).describe()}"
        elif old[name][0] != identity:
            before, after = Identity(*old[name][0]), Identity(*identity)
            match = "build" if before.describe() == after.describe() else "release"
            reasons[name] = f"{name} moved from {before.describe(match)} to {after.describe(match)}"
        elif old[name][1] != paths:
            reasons[name] = f"{name} moved from {old[name][1][0]} to {paths[0]}"
    return reasons


def settled(values: Mapping[str, str]) -> str:
    return digest(ascii(sorted(values.items())))


def users(
    entries: list[Entry], ledger: Ledger | None, last: Mapping[str, str], is_new: bool, given: Container[str] = ()
) -> list[str]:
    """The entries that the user set. `last` is the cache as the last configure left it; `given` came with this one."""
    if ledger is None:
        # In a cache older than pinguard, option() has overwritten the help of the user's -D values.
        lookups = () if is_new else ("INTERNAL", "PATH", "FILEPATH")
        return [e.name for e in entries if e.type not in lookups or e.help == _COMMAND_LINE]
    last = last if ledger.settled == settled(last) else {}
    return [
        entry.name
        for entry in entries
        if entry.name in ledger.users
        or entry.name in given
        or entry.help == _COMMAND_LINE
        or (entry.type not in ("INTERNAL", "STATIC") and last.get(entry.name, entry.value) != entry.value)
    ]


def chosen_paths(entries: list[Entry], toolchain: Mapping[str, Any], old: OldToolkit) -> list[str]:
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


def unsaved(entries: list[Entry], build_dir: str) -> set[str]:
    """The entries that are not yet as such in CMakeCache.txt: before project(), those of -C, -D or a preset."""
    try:
        saved = cachefile.parse(files.read_listing(os.path.join(build_dir, cachefile.NAME)))
    except Unreadable:
        return set()
    values = {entry.name: entry.value for entry in saved}
    plain = (entry for entry in entries if entry.type not in ("INTERNAL", "STATIC") or entry.name not in values)
    return {entry.name for entry in plain if values.get(entry.name) != entry.value.partition("\n")[0]}


class OldToolkit:
    """Tells whether a value points into a dependency that is no longer the one in use."""

    def __init__(self, old: Mapping[str, Any], new: Mapping[str, Any], project: Iterable[str]) -> None:
        self._current = [path for _, paths in new.values() for path in paths]
        homes = [*map(os.path.realpath, project), *self._current]
        gone = [path for name, (_, paths) in old.items() if name in new for path in paths]
        self._gone = [path for path in gone if not any(files.is_under(home, path) for home in homes)]
        toolkits = {
            name: Observation(name, folders=tuple(paths)) for name, (_, paths) in new.items() if kinds.of(name).markers
        }
        self._tracer = Tracer([territory(kinds.of(name), seen) for name, seen in toolkits.items()])

    def holds(self, value: str) -> bool:
        items = [item for item in value.split(";") if item.startswith("/")]
        for path in (*items, *re.findall(r"""(?<![^\s;,:="'ILB])/[^\s;,:"']+""", value)):
            real = os.path.realpath(path)
            if any(files.is_under(real, folder) for folder in self._current):
                continue
            if any(files.is_under(real, folder) for folder in self._gone) or self._tracer.other_install(real):
                return True
        return any(folder + "/" in value for folder in self._gone)


def stale(entries: list[Entry], mine: list[str], old: OldToolkit, keep_paths: bool = False) -> list[str]:
    """The results of find_*, try_compile and option(), and CMake's own entries that point into the old toolkit."""
    return [
        entry.name
        for entry in entries
        if entry.name not in mine
        and entry.type != "STATIC"
        and not entry.name.startswith(_OURS)
        and not compilers.toolkit_of(entry)
        and (
            not (entry.name.startswith(("CMAKE_", "_CMAKE_")) or (keep_paths and entry.type.endswith("PATH")))
            or old.holds(entry.value)
        )
    ]
