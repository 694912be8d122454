"""Answers hooks/ccache-prefix.sh, which asks after the compiler whether ccache may store the result.

The script writes to one FIFO and reads another. A line means yes, and the end of the file no; so a step that has died
says no. The script then takes the object away. ccache stores nothing and runs the compiler once more by itself, so that
the command ends as it would have without us, and the step gives the verdict.
"""

from __future__ import annotations

import _thread
import os

from pinguard.system import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ENDS = (".questions", ".answers")


class Veto:
    def __init__(self, allows: Callable[[], bool]) -> None:
        """Raises OSError where there are no FIFOs. A build folder may have none, so they lie elsewhere."""
        self.path = files.temporary_name(os.path.join(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"), ""))
        self.has_refused = False
        for end in _ENDS:
            os.mkfifo(self.path + end, 0o600)
        self._questions, self._answers = (os.open(self.path + end, os.O_RDWR) for end in _ENDS)
        _thread.start_new_thread(self._serve, (allows,))

    def _serve(self, allows: Callable[[], bool]) -> None:
        try:
            while (question := os.read(self._questions, 1)) == b"\n" and allows():
                os.write(self._answers, b"\n")
        finally:
            self.has_refused = True
            os.close(self._answers)
        while question == b"\n":
            question = os.read(self._questions, 1)
        os.close(self._questions)

    @property
    def has_taken(self) -> bool:
        """Whether an object was taken away and not made again."""
        return os.path.exists(self.path + ".taken")

    def close(self) -> None:
        os.write(self._questions, b".")
        for end in (*_ENDS, ".taken"):
            files.remove(self.path + end)
