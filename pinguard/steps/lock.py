"""One process at a time for each output, on every machine that shares its folder."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from pinguard.system import files

HELD = "PINGUARD_WRITING"  # tells a step inside a step's command that their common output is locked already


def _acquire(path: str) -> int | None:
    """The descriptor that holds the lock. None where no lock can be had."""
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            return None
        is_held = False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            is_held = os.path.samestat(os.fstat(descriptor), os.stat(path))
        except FileNotFoundError:
            pass  # the process that had the lock before us has removed its file
        except OSError:
            files.remove(path)
            return None
        finally:
            if not is_held:
                os.close(descriptor)
        if is_held:
            return descriptor


@contextmanager
def locked(output: str) -> Iterator[None]:
    """The lock is a file beside the output, which is there only while it is held."""
    path = os.path.join(os.path.dirname(output), f".{os.path.basename(output)}.pinguard-lock")
    descriptor = None if os.environ.get(HELD) == output else _acquire(path)
    try:
        yield
    finally:
        if descriptor is not None:
            files.remove(path)
            os.close(descriptor)
