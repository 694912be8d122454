"""A progress bar on a terminal, for work that turns out to take a while."""

from __future__ import annotations

import sys
import time

_QUIET_SECONDS, _REDRAW_SECONDS, _WIDTH = 0.5, 0.1, 30


class Progress:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due, self._is_shown = time.monotonic() + _QUIET_SECONDS, False

    def __enter__(self) -> Progress:
        return self

    @property
    def is_due(self) -> bool:
        return self._is_terminal and time.monotonic() > self._due

    def show(self, done: int, total: int) -> None:
        if self.is_due:
            bar = "#" * (_WIDTH * done // total)
            print(f"\r[{bar:<{_WIDTH}}] {done}/{total}\033[K", end="", file=sys.stderr, flush=True)
            self._due, self._is_shown = time.monotonic() + _REDRAW_SECONDS, True

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
