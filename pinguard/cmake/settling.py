"""Telling whether the toolchain stood still during a configure.

If it did not, CMake's cache may hold results from either side of the move. The configure is then done again
without them: its finish leaves no state, which makes the next probe ask for that.
"""

from __future__ import annotations

import marshal
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from pinguard.cmake.folder import Folder, read_marshalled
from pinguard.system import files
from pinguard.toolchain.baseline import has_moved
from pinguard.values.identity import Observation

if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


class Start(NamedTuple):
    token: str  # also in the cache's ledger until the finish, to tell which configure saved that cache
    baselines: list[Baseline]
    is_repeat: bool


def begin(folder: Folder, baselines: list[Baseline], is_repeat: bool) -> str:
    start: tuple[Any, ...] = (os.urandom(8).hex(), baselines, is_repeat)
    files.write_atomic(folder.began, marshal.dumps(start))
    return str(start[0])


def _start(folder: Folder, token: str) -> Start | None:
    saved = read_marshalled(folder.began)
    return Start(*saved) if saved and saved[0] == token else None


def was_disturbed(folder: Folder, token: str) -> bool:
    """For the configure that saved a cache with `token` still in it: one that failed, or saw a move."""
    start = _start(folder, token)
    return start is None or any(map(has_moved, start.baselines))


def finish(folder: Folder, token: str, places: dict[str, Observation]) -> bool:
    """Whether it stood still. `places` is the toolchain as seen now."""
    start = _start(folder, token)
    then = (
        {one["seen"]["name"]: (one["seen"]["root"], one["seen"]["identity"]) for one in start.baselines}
        if start
        else {}
    )
    is_same = then == {name: (seen.root, seen.identity) for name, seen in places.items()}
    # A project that rewrites the same headers in every configure must still come to an end.
    if start and is_same and (start.is_repeat or not any(map(has_moved, start.baselines))):
        return True
    files.remove(folder.began)
    return False
