"""The folder in which a command keeps its own state from one run to the next.

Such state is trusted only after a run that succeeded with all else the same. A mark in the folder says what that run
had, and proves that pinguard made the folder.
"""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from pinguard.steps.evidence.inputs import is_code
from pinguard.steps.folders.access import writable
from pinguard.system import files
from pinguard.system.folders import SCRATCH_MARK
from pinguard.values.errors import PinguardError

_EXPLANATION = "pinguard made this folder, and empties it whenever its command has to start afresh.\n"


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
        if not os.access(self.path, os.W_OK):
            os.chmod(self.path, os.stat(self.path).st_mode | stat.S_IRWXU)
        files.write_atomic(self._mark, (_EXPLANATION + state).encode())

    def _was_built_in_since(self) -> bool:
        """As when someone has run the script by hand, on other sources."""
        marked = os.stat(self._mark).st_ctime_ns
        paths = (os.path.join(parent, name) for parent, _, names in os.walk(self.path) for name in names)
        return any(os.path.isfile(path) and os.stat(path).st_ctime_ns > marked and is_code(path) for path in paths)

    def begin(self, state: str) -> None:
        """`state` is a digest of all that the run rests on, or empty if that is unknown."""
        name = files.shown(self.path)
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise PinguardError(f"the scratch folder {name} is not a folder; name another")
        if files.list_folder(self.path) and not os.path.isfile(self._mark):
            problem = f"{name} was not made by pinguard, which empties only its own scratch folders"
            raise PinguardError(f"{problem}; remove it, or name another")
        is_the_same = bool(state) and files.read_listing(self._mark, missing_ok=True) == _EXPLANATION + state
        is_trusted = is_the_same and not self._was_built_in_since()
        self._note("")
        if not is_trusted:
            for entry in set(os.listdir(self.path)) - {SCRATCH_MARK}:
                _remove(os.path.join(self.path, entry))

    def end(self, state: str) -> None:
        """`state` is empty after a failure. The command may have made the folder anew, and so removed the mark."""
        with suppress(OSError):  # then the next run empties the folder, or names it
            self._note(state)
