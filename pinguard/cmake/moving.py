"""What a configure does to CMake's cache when the toolchain has moved since the last one."""

from __future__ import annotations

import os
from collections.abc import Container

from pinguard.cmake import cache, cachefile, compilers, settling
from pinguard.cmake.cachefile import Entry
from pinguard.cmake.config import Config
from pinguard.cmake.folder import Folder
from pinguard.cmake.protocol import Group, call, message
from pinguard.toolchain.observe import Toolchain, observation_in
from pinguard.values.identity import Observation


def record(ledger: cache.Ledger) -> str:
    return call("set", cache.LEDGER, ledger.encode(), "CACHE", "INTERNAL", "What pinguard needs to invalidate")


def _pointing_back(entries: list[Entry], old: cache.OldToolkit, moves: dict[str, str]) -> str:
    for entry in entries:
        if old.holds(entry.value):
            problem = f"{entry.name} still points into a toolkit that is no longer in use: {entry.value}"
            fix = f"give it a new value with -D{entry.name}=..., or drop it with -U{entry.name}"
            return message("FATAL_ERROR", "\n  ".join((problem, *moves.values(), f"fix: {fix}")))
    return ""


def on_configure(
    request: Group, entries: list[Entry], config: Config, last: dict[str, str], toolchain: Toolchain
) -> str:
    folder, ledger = Folder(config.build_dir), cache.ledger_in(entries)
    is_new = not os.path.exists(os.path.join(config.build_dir, cachefile.NAME))
    late = bool(request.one("after-project"))
    adopted = ledger is None and (late or not is_new)
    mine = cache.users(entries, ledger, last, not adopted, _given(entries, config, late))
    baselines = list(toolchain.baselines.values())
    now = cache.snapshot(baselines)
    before, token = (ledger.toolchain, ledger.token) if ledger else ({}, "")
    is_repeat = bool(token) and settling.was_disturbed(folder, token)
    moves = cache.moves(before, now) if ledger else {}
    old = cache.OldToolkit(before, now, config.project)
    mine += cache.chosen_paths(entries, now, old) * adopted
    script = ""
    if moves or is_repeat or (adopted and not is_new):
        moved = now if is_repeat else moves
        entries, following = _follow(entries, old, _places(toolchain, {} if late else moved), config.build_dir)
        # A late call keeps the compilers too, since project() has used them.
        kept = [one for one in entries if one.name in mine or (late and one.name.endswith("_COMPILER"))]
        if failure := _pointing_back(kept, old, moves):
            return record(cache.Ledger(mine, before, token=token)) + failure
        script = _drops(cache.stale(entries, mine, old, keep_paths=adopted), moves, is_repeat) + following
        if not late and (compilers.come_with(moved) or adopted):
            compilers.drop_checks(config.build_dir)
    return script + record(cache.Ledger(mine, {**before, **now}, token=settling.begin(folder, baselines, is_repeat)))


def _given(entries: list[Entry], config: Config, late: bool) -> set[str]:
    """After project(), a new entry may as well be a lookup's."""
    return set() if late else cache.unsaved(entries, config.build_dir)


def _places(toolchain: Toolchain, names: Container[str]) -> dict[str, Observation]:
    places = map(observation_in, toolchain.baselines.values())
    return {seen.name: seen for seen in places if seen.identity and seen.name in names}


def _follow(
    entries: list[Entry], old: cache.OldToolkit, moved: dict[str, Observation], build_dir: str
) -> tuple[list[Entry], str]:
    """The script that hands each language its toolkit's new compiler, and the entries that it leaves alone.

    PATH serves a project or a toolchain file that names its compiler without a folder.
    """
    cached = {one.name: one for one in compilers.followed(entries, old.holds, moved)}
    script = "".join(call("set", name, one.value, "CACHE", "STRING", one.help, "FORCE") for name, one in cached.items())
    in_use = compilers.followed(compilers.in_use(build_dir), old.holds, moved)
    if folders := dict.fromkeys(os.path.dirname(one.value) for one in in_use if one.name not in cached):
        script += call("set", "ENV{PATH}", os.pathsep.join((*folders, os.environ.get("PATH", ""))))
    return [one for one in entries if one.name not in cached], script


def _drops(names: list[str], moves: dict[str, str], is_repeat: bool) -> str:
    reasons = [*moves.values(), *["the toolchain moved during the last configure"] * is_repeat]
    notes = (call("message", "STATUS", f"pinguard: {why}; cached lookups dropped") for why in reasons)
    return "".join((*(call("unset", name, "CACHE") for name in names), *notes))
