"""Answers hooks/ccache-prefix.sh, which asks after the compiler whether ccache may store the result.

The script writes to one FIFO and reads another. A line means yes, and the end of the file no; so a step that has died
says no. The script then takes the object away. ccache stores nothing and runs the compiler once more by itself, so that
the command ends as it would have without us, and the step gives the verdict.

ccache's depend mode would make this unnecessary. But it has no hits by preprocessed text, and only those survive a
bump that moves the checkout to another folder.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from pinguard.system import files

_FIFOS = (".questions", ".answers")
_TAKEN = ".taken"
_QUESTION, _END = b"\n", b"."


class Veto:
    def __init__(self, allows: Callable[[], bool]) -> None:
        """Raises OSError where there are no FIFOs. A build folder may have none, so they lie elsewhere."""
        self.path = files.temporary_in(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"))
        self.was_asked = False  # which shows that the compiler really ran
        for ending in _FIFOS:
            os.mkfifo(self.path + ending, 0o600)
        self._questions, self._answers = (os.open(self.path + ending, os.O_RDWR) for ending in _FIFOS)
        threading.Thread(target=self._serve, args=(allows,), daemon=True).start()

    def _serve(self, allows: Callable[[], bool]) -> None:
        try:
            while (question := os.read(self._questions, 1)) == _QUESTION:
                self.was_asked = True
                if not allows():
                    break
                os.write(self._answers, b"\n")
        finally:
            os.close(self._answers)
        while question == _QUESTION:
            question = os.read(self._questions, 1)
        os.close(self._questions)

    @property
    def has_taken_the_output(self) -> bool:
        """Whether an object was taken away and not made again."""
        return os.path.exists(self.path + _TAKEN)

    def close(self) -> None:
        os.write(self._questions, _END)
        for ending in (*_FIFOS, _TAKEN):
            with suppress(FileNotFoundError):
                os.unlink(self.path + ending)
