"""The folder in which a command keeps its own state from one run to the next.

Such state is trusted only after a run that succeeded with all else the same. A mark in the folder says what that run
had, and proves that pinguard made the folder.
"""

from __future__ import annotations

import os
from contextlib import suppress

from pinguard.steps.folders.access import writable
from pinguard.system import files
from pinguard.system.folders import SCRATCH_MARK
from pinguard.values.errors import PinguardError

_UNFINISHED = "pinguard made this folder, and empties it whenever its command has to start afresh.\n"


def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    with writable(path):
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        os.rmdir(path)


class Scratch:
    def __init__(self, path: str) -> None:
        self.path, self._mark = path, os.path.join(path, SCRATCH_MARK)

    def _note(self, state: str) -> None:
        os.makedirs(self.path, exist_ok=True)
        with writable(self.path):
            files.write_atomic(self._mark, (_UNFINISHED + state).encode())

    def begin(self, state: str) -> None:
        """`state` is a digest of all that the run rests on, or empty if that is unknown."""
        is_free = not os.path.lexists(self.path) or (os.path.isdir(self.path) and not os.listdir(self.path))
        if not (is_free or os.path.isfile(self._mark)):
            raise PinguardError(
                f"{files.shown(self.path)} was not made by pinguard, which empties only its own scratch folders;"
                " remove it, or name another"
            )
        is_the_same = bool(state) and files.read_listing(self._mark, missing_ok=True) == _UNFINISHED + state
        self._note("")
        with writable(self.path):
            for name in () if is_the_same else (one for one in os.listdir(self.path) if one != SCRATCH_MARK):
                _remove(os.path.join(self.path, name))

    def end(self, state: str) -> None:
        """`state` is empty after a failure. The command may have made the folder anew, and so removed the mark."""
        with suppress(OSError):  # then the next run empties the folder, or names it
            self._note(state)
