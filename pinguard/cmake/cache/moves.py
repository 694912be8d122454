"""What a configure does to CMake's cache when the toolchain has moved since the last one, or the build starts over."""

from __future__ import annotations

import os
from collections.abc import Container

from pinguard.cmake.cache import compilers, defaults, entries, steadiness, text
from pinguard.cmake.cache.entries import History, OldToolkit
from pinguard.cmake.cache.text import Entry
from pinguard.cmake.declared import Declared
from pinguard.cmake.folder import Folder
from pinguard.cmake.protocol import call, message
from pinguard.records.reasons import Reason
from pinguard.toolchain.observe import Toolchain
from pinguard.values.identity import Observation


def saving(history: History) -> str:
    return call("set", entries.HISTORY, history.encode(), "CACHE", "INTERNAL", "What pinguard needs to invalidate")


def _kept(cached: list[Entry], users: list[str], is_late: bool) -> list[Entry]:
    """A language's compiler is never dropped, since CMake would take the machine's own in its place."""
    return [
        one
        for one in cached
        if one.name in users or compilers.is_a_compiler(one) or (is_late and one.name.endswith("_COMPILER"))
    ]


def _refusal(kept: list[Entry], old: OldToolkit, moves: dict[str, str]) -> str:
    """The script that fails the configure over an entry that must stay, but points into the old toolkit."""
    for entry in kept:
        if old.holds(entry.value):
            problem = f"{entry.name} still points into a toolkit that is no longer in use: {entry.value}"
            fix = f"give it a new value with -D{entry.name}=..."
            fix += "" if compilers.is_a_compiler(entry) else f", or drop it with -U{entry.name}"
            return message("FATAL_ERROR", "\n  ".join((problem, *moves.values(), f"fix: {fix}")))
    return ""


def _observations(toolchain: Toolchain, names: Container[str]) -> dict[str, Observation]:
    found = (baseline.seen for baseline in toolchain.baselines.values())
    return {seen.name: seen for seen in found if seen.identity and seen.name in names}


def _new_compilers(
    cached: list[Entry], old: OldToolkit, moved: dict[str, Observation], build_dir: str
) -> tuple[str, set[str]]:
    """The script that hands each language its toolkit's new compiler, and the names of the entries that it sets.

    PATH serves a project or a toolchain file that names its compiler without a folder.
    """
    followed = {one.name: one for one in compilers.followed(cached, old.holds, moved)}
    script = "".join(
        call("set", name, one.value, "CACHE", "STRING", one.help, "FORCE") for name, one in followed.items()
    )
    in_use = compilers.followed(compilers.in_use(build_dir), old.holds, moved)
    if folders := dict.fromkeys(os.path.dirname(one.value) for one in in_use if one.name not in followed):
        script += call("set", "ENV{PATH}", os.pathsep.join((*folders, os.environ.get("PATH", ""))))
    return script, set(followed)


def _dropping(names: list[str], moves: dict[str, str], is_second_try: bool) -> str:
    reasons = list(moves.values())
    if is_second_try:
        reasons.append("the toolchain moved during the last configure")
    notes = (call("message", "STATUS", f"pinguard: {why}; cached lookups dropped") for why in reasons)
    return "".join((*(call("unset", name, "CACHE") for name in names), *notes))


def _history(cached: list[Entry], build_dir: str, last: dict[str, str], is_late: bool, predates_us: bool) -> History:
    """The cache's own, with the entries that the user has set since."""
    history = entries.history_in(cached)
    # After project(), a new entry may as well be a lookup's.
    given = set() if is_late else entries.unsaved(cached, build_dir)
    users = entries.set_by_the_user(cached, history, last, not predates_us, given)
    first = History([], {}, variables=None if predates_us else defaults.variables())
    known = (history or first)._replace(users=users)
    values = entries.given_values(cached, known, last if known.was_saved_with(last) else {})
    return known._replace(settled="", given=values)


def script(
    cached: list[Entry],
    declared: Declared,
    last: dict[str, str],
    toolchain: Toolchain,
    is_late: bool,
    start: Reason | None,
) -> str:
    """`last` is the cache as the last configure left it. `is_late`: pinguard_init came after project().

    `start` is why the build starts over, if it does.
    """
    build_dir, has_history = declared.build_dir, entries.history_in(cached) is not None
    folder, is_new = Folder(build_dir), not os.path.exists(os.path.join(build_dir, text.NAME))
    predates_us = not has_history and (is_late or not is_new)  # the cache has results that pinguard did not see come
    history = _history(cached, build_dir, last, is_late, predates_us)

    baselines = list(toolchain.baselines.values())
    now = entries.places(baselines)
    moves = entries.moves(history.toolchain, now) if has_history else {}
    old = OldToolkit(history.toolchain, now, declared.project)
    is_second_try = bool(history.token) and steadiness.was_disturbed(folder, history.token)
    if predates_us:
        history = history._replace(users=history.users + entries.chosen_paths(cached, now, old))

    result = defaults.dropping(cached, history, old, is_late, start) if start and has_history else ""
    if moves or is_second_try or (predates_us and not is_new):
        moved = now if is_second_try else moves
        # A late call keeps the compilers, since project() has used them.
        setting, were_set = _new_compilers(cached, old, _observations(toolchain, () if is_late else moved), build_dir)
        cached = [entry for entry in cached if entry.name not in were_set]
        if failure := _refusal(_kept(cached, history.users, is_late), old, moves):
            return saving(history._replace(start="")) + failure
        stale = entries.stale(cached, history.users, old, keep_paths=predates_us)
        result += _dropping(stale, moves, is_second_try) + setting
        if not is_late and (compilers.come_with(moved) or predates_us):
            compilers.drop_checks(build_dir)
    token = steadiness.begin(folder, baselines, is_second_try)
    return result + saving(history._replace(toolchain={**history.toolchain, **now}, token=token))
