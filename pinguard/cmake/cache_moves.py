"""What a configure does to CMake's cache when the toolchain has moved since the last one, or the build starts over.

A build that starts over drops all that the project gave, and nothing of the user's.

If the toolchain did not stand still during a configure, the cache may hold results from either side of the move. The
configure is then done again without them: it saves no survey, which makes the next probe ask for that.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.identity import Observation
from pinguard.cmake import cmake_cache
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_cache import CacheEntry, History, OldToolkit
from pinguard.cmake.declared import Declared
from pinguard.cmake.protocol import call, message
from pinguard.freshness.reasons import Reason
from pinguard.pins.baseline import Baseline, has_moved
from pinguard.pins.toolchain import Toolchain

_FLAGS = re.compile(r"(?!M(AKE)?FLAGS)[A-Z_]*FLAGS")  # as CXXFLAGS; CMake reads these only while it has no entry


class _FirstLook(NamedTuple):
    """The toolchain as a configure found it when it began."""

    token: str  # also in CMake's cache until the configure ends well, to tell which configure saved that cache
    baselines: list[Baseline]
    is_second_try: bool


def _was_disturbed(folder: Folder, token: str) -> bool:
    """For the configure that saved a cache with `token` still in it: one that failed, or saw a move."""
    first = state.load(folder.toolchain_at_init, _FirstLook)
    return first is None or first.token != token or any(map(has_moved, first.baselines))


def stood_still(folder: Folder, token: str, places: dict[str, Observation]) -> bool:
    """At the end of a configure, when the toolchain is `places`. If it did not, the first look is removed."""
    first = state.load(folder.toolchain_at_init, _FirstLook)
    if first and first.token == token:
        then = {one.seen.name: (one.seen.root, one.seen.identity) for one in first.baselines}
        is_same = then == {name: (seen.root, seen.identity) for name, seen in places.items()}
        # A project that rewrites the same headers in every configure must still come to an end.
        if is_same and (first.is_second_try or not any(map(has_moved, first.baselines))):
            return True
    files.remove(folder.toolchain_at_init)
    return False


def _watched_variables() -> dict[str, str]:
    """Those that CMake turns into entries. A later build may run without them."""
    return {name: value for name, value in os.environ.items() if name.startswith("CMAKE_") or _FLAGS.fullmatch(name)}


def read_by_the_project(cmake_files: Iterable[str], cached: list[CacheEntry]) -> dict[str, str]:
    """The variables that have become entries, as in set(TILE $ENV{MY_TILE} CACHE ...)."""
    texts = (files.read_listing(path, missing_ok=True) for path in cmake_files)
    names = {name for text in texts for name in re.findall(r"\$ENV\{(\w+)\}", text)}
    values = {entry.value for entry in cached}
    return {name: os.environ[name] for name in sorted(names) if os.environ.get(name) and os.environ[name] in values}


def _restoring(first: dict[str, str], old: OldToolkit) -> str:
    """The script that gives this configure the variables of the first one."""
    now = os.environ
    flags = {name: first.get(name, "") for name in (*first, *now) if _FLAGS.fullmatch(name)}
    missing = {name: value for name, value in first.items() if name not in now}
    wanted = ((name, value) for name, value in {**missing, **flags}.items() if not old.holds(value))
    return "".join(call("set", f"ENV{{{name}}}", value) for name, value in wanted if now.get(name, "") != value)


def _is_a_plain_value(entry: CacheEntry) -> bool:
    """Such as flags, and not a path or a compiler, which CMake itself rewrites."""
    return entry.type in ("STRING", "BOOL") and "_COMPILER" not in entry.name


def _dropping_defaults(
    cached: list[CacheEntry], history: History, old: OldToolkit, is_late: bool, reason: Reason
) -> str:
    """After project(), CMake has used its own settings and would not make them again, so those stay."""
    kept = [*history.users, *history.from_variables]
    names = [name for name in cmake_cache.stale(cached, kept, old) if not name.startswith(("CMAKE_", "_CMAKE_"))]
    script = call("message", "STATUS", f"pinguard: the build starts over, since {reason}")
    for entry in filter(_is_a_plain_value, cached):
        if (value := history.given.get(entry.name, entry.value)) != entry.value:
            script += call("set_property", "CACHE", entry.name, "PROPERTY", "VALUE", value)
    if history.variables is not None:
        script += _restoring(history.variables, old)
        if not is_late:
            settings = (entry.name for entry in cached if entry.name.startswith("CMAKE_") and _is_a_plain_value(entry))
            names += (name for name in settings if name not in kept)
    return script + "".join(call("unset", name, "CACHE") for name in names)


def saving(history: History) -> str:
    return call("set", cmake_cache.HISTORY, history.encode(), "CACHE", "INTERNAL", "What pinguard needs to invalidate")


def _kept(cached: list[CacheEntry], users: list[str], is_late: bool) -> list[CacheEntry]:
    """A language's compiler is never dropped, since CMake would take the machine's own in its place."""
    return [
        one
        for one in cached
        if one.name in users or cmake_cache.is_a_compiler(one) or (is_late and one.name.endswith("_COMPILER"))
    ]


def _refusal(kept: list[CacheEntry], old: OldToolkit, moves: dict[str, str]) -> str:
    """The script that fails the configure over an entry that must stay, but points into the old toolkit."""
    for entry in kept:
        if old.holds(entry.value):
            problem = f"{entry.name} still points into a toolkit that is no longer in use: {entry.value}"
            fix = f"give it a new value with -D{entry.name}=..."
            fix += "" if cmake_cache.is_a_compiler(entry) else f", or drop it with -U{entry.name}"
            return message("FATAL_ERROR", "\n  ".join((problem, *moves.values(), f"fix: {fix}")))
    return ""


def _observations(toolchain: Toolchain, names: Container[str]) -> dict[str, Observation]:
    found = (baseline.seen for baseline in toolchain.baselines.values())
    return {seen.name: seen for seen in found if seen.identity and seen.name in names}


def _new_compilers(
    cached: list[CacheEntry], old: OldToolkit, moved: dict[str, Observation], build_dir: str
) -> tuple[str, set[str]]:
    """The script that hands each language its toolkit's new compiler, and the names of the entries that it sets.

    PATH serves a project or a toolchain file that names its compiler without a folder.
    """
    followed = {one.name: one for one in cmake_cache.followed_compilers(cached, old.holds, moved)}
    script = "".join(
        call("set", name, one.value, "CACHE", "STRING", one.help, "FORCE") for name, one in followed.items()
    )
    in_use = cmake_cache.followed_compilers(cmake_cache.compilers_in_use(build_dir), old.holds, moved)
    if folders := dict.fromkeys(os.path.dirname(one.value) for one in in_use if one.name not in followed):
        script += call("set", "ENV{PATH}", os.pathsep.join((*folders, os.environ.get("PATH", ""))))
    return script, set(followed)


def _dropping(names: list[str], moves: dict[str, str], is_second_try: bool) -> str:
    reasons = list(moves.values())
    if is_second_try:
        reasons.append("the toolchain moved during the last configure")
    notes = (call("message", "STATUS", f"pinguard: {why}; cached lookups dropped") for why in reasons)
    return "".join((*(call("unset", name, "CACHE") for name in names), *notes))


def _history(
    cached: list[CacheEntry], build_dir: str, last: dict[str, str], is_late: bool, predates_us: bool
) -> History:
    """The cache's own, with the entries that the user has set since."""
    history = cmake_cache.history_in(cached)
    # After project(), a new entry may as well be a lookup's.
    given = set() if is_late else cmake_cache.unsaved(cached, build_dir)
    users = cmake_cache.set_by_the_user(cached, history, last, not predates_us, given)
    first = History([], {}, variables=None if predates_us else _watched_variables())
    known = (history or first)._replace(users=users)
    values = cmake_cache.given_values(cached, known, last if known.was_saved_with(last) else {})
    return known._replace(settled="", given=values)


def script(
    cached: list[CacheEntry],
    declared: Declared,
    last: dict[str, str],
    toolchain: Toolchain,
    is_late: bool,
    start: Reason | None,
) -> str:
    """`last` is the cache as the last configure left it. `is_late`: pinguard_init came after project().

    `start` is why the build starts over, if it does.
    """
    build_dir, has_history = declared.build_dir, cmake_cache.history_in(cached) is not None
    folder, is_new = Folder(build_dir), not os.path.exists(os.path.join(build_dir, cmake_cache.FILE_NAME))
    predates_us = not has_history and (is_late or not is_new)  # the cache has results that pinguard did not see come
    history = _history(cached, build_dir, last, is_late, predates_us)

    baselines = list(toolchain.baselines.values())
    now = cmake_cache.places(baselines)
    moves = cmake_cache.moves(history.toolchain, now) if has_history else {}
    old = OldToolkit(history.toolchain, now, declared.project)
    is_second_try = bool(history.token) and _was_disturbed(folder, history.token)
    if predates_us:
        history = history._replace(users=history.users + cmake_cache.chosen_paths(cached, now, old))

    result = _dropping_defaults(cached, history, old, is_late, start) if start and has_history else ""
    if moves or is_second_try or (predates_us and not is_new):
        moved = now if is_second_try else moves
        # A late call keeps the compilers, since project() has used them.
        setting, were_set = _new_compilers(cached, old, _observations(toolchain, () if is_late else moved), build_dir)
        cached = [entry for entry in cached if entry.name not in were_set]
        if failure := _refusal(_kept(cached, history.users, is_late), old, moves):
            return saving(history._replace(start="")) + failure
        stale = cmake_cache.stale(cached, history.users, old, keep_paths=predates_us)
        result += _dropping(stale, moves, is_second_try) + setting
        if not is_late and (cmake_cache.moves_the_compilers(moved) or predates_us):
            cmake_cache.drop_compiler_checks(build_dir)
    token = os.urandom(8).hex()
    state.save(folder.toolchain_at_init, _FirstLook(token, baselines, is_second_try))
    return result + saving(history._replace(toolchain={**history.toolchain, **now}, token=token))
