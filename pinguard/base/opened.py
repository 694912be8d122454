"""Which of some files any process opens while a script runs. Linux tells through inotify."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("=i12x")  # an event about a file has its watch first, and no name
_OVERFLOW = -1


@contextmanager
def opened_among(paths: Iterable[str]) -> Iterator[list[str]]:
    """Gives a list that is filled when the block ends. A file that cannot be watched counts as opened."""
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if hasattr(libc, "inotify_init1") else -1
    if queue < 0:
        yield list(paths)
        return
    try:
        mask = ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        watches = {path: libc.inotify_add_watch(queue, os.fsencode(path), mask) for path in paths}
        opened: list[str] = []
        yield opened
        fired: set[int] = set()
        with suppress(BlockingIOError):
            while True:
                fired.update(watch for (watch,) in _EVENT.iter_unpack(os.read(queue, 1 << 16)))
        opened += (path for path, watch in watches.items() if watch < 0 or watch in fired or _OVERFLOW in fired)
    finally:
        os.close(queue)
