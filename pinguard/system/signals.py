"""Letting SIGTERM, SIGHUP and SIGQUIT unwind the stack, as SIGINT does, before they end the process."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class _Ended(BaseException):
    pass


def _unwind(number: int, _: object) -> None:
    raise _Ended(number)


@contextmanager
def unwinding() -> Iterator[None]:
    """A handler of the program's own stays, and only the main thread can have one."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [one for one in _ENDING if is_main and signal.getsignal(one) == signal.SIG_DFL]
    received = 0
    try:
        for number in numbers:
            signal.signal(number, _unwind)
        yield
    except _Ended as ended:
        received = ended.args[0]
        raise
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            os.kill(os.getpid(), received)
