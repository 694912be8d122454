"""Working in folders that an installer has left read-only."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def writable(folder: str) -> Iterator[None]:
    """Its mode is restored afterwards, if it is still there."""
    mode = stat.S_IMODE(os.stat(folder).st_mode)
    if mode & stat.S_IRWXU == stat.S_IRWXU:
        yield
        return
    os.chmod(folder, mode | stat.S_IRWXU)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            os.chmod(folder, mode)
