"""Telling whether the toolchain stood still during a configure.

If it did not, CMake's cache may hold results from either side of the move. The configure is then done again
without them: it saves no survey, which makes the next probe ask for that.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from pinguard.cmake.folder import Folder
from pinguard.system import files, state
from pinguard.toolchain.baseline import Baseline
from pinguard.toolchain.moves import has_moved
from pinguard.values.identity import Observation


class FirstLook(NamedTuple):
    """The toolchain as a configure found it when it began."""

    token: str  # also in CMake's cache until the configure ends well, to tell which configure saved that cache
    baselines: list[Baseline]
    is_second_try: bool


def begin(folder: Folder, baselines: list[Baseline], is_second_try: bool) -> str:
    first = FirstLook(os.urandom(8).hex(), baselines, is_second_try)
    state.save(folder.toolchain_at_start, first)
    return first.token


def load(folder: Folder) -> FirstLook | None:
    return state.load(folder.toolchain_at_start, FirstLook)


def was_disturbed(folder: Folder, token: str) -> bool:
    """For the configure that saved a cache with `token` still in it: one that failed, or saw a move."""
    first = load(folder)
    return first is None or first.token != token or any(map(has_moved, first.baselines))


def stood_still(folder: Folder, token: str, places: dict[str, Observation]) -> bool:
    """At the end of a configure. `places` is the toolchain as seen now."""
    first = load(folder)
    if first and first.token == token:
        then = {one.seen.name: (one.seen.root, one.seen.identity) for one in first.baselines}
        is_same = then == {name: (seen.root, seen.identity) for name, seen in places.items()}
        # A project that rewrites the same headers in every configure must still come to an end.
        if is_same and (first.is_second_try or not any(map(has_moved, first.baselines))):
            return True
    files.remove(folder.toolchain_at_start)
    return False
