"""One process at a time, on every machine that shares a folder.

A lock is a file that is there only while it is held. It saves work and keeps two writers apart. If no lock can be
taken, as in a folder that cannot be written, the caller goes ahead without one.
"""

from __future__ import annotations

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pinguard.base import files
from pinguard.base.disk import Stat

_BEAT, _SILENCE = 0.25, 5.0  # in seconds: how often a holder shows that it lives, and when it is taken for dead
_open: set[int] = set()  # the descriptors of this process's locks


def _close_in_a_child() -> None:
    """Closes the locks that a forked child has inherited.

    The child has none of the threads that would free them, so it would wait for itself.
    """
    while _open:
        os.close(_open.pop())


os.register_at_fork(after_in_child=_close_in_a_child)


def _remove(path: str) -> None:
    with suppress(OSError):  # in a sticky folder, another account's file cannot be removed
        files.remove(path)


@contextmanager
def _flocked(descriptor: int) -> Iterator[bool]:
    """Holds an flock on the descriptor, and closes it afterwards. Yields whether the file system has flock.

    The kernel frees such a lock when its holder dies.
    """
    _open.add(descriptor)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            yield False
        else:
            yield True
    finally:
        if descriptor in _open:
            with suppress(OSError):
                # Closing is not enough, since a child that was forked outside Python still has the descriptor.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            _open.discard(descriptor)
            os.close(descriptor)


def _last_beat(path: str) -> Stat | None:
    try:
        with open(path, "rb") as stream:  # unlike a stat, this makes NFS ask its server
            return Stat.of(os.fstat(stream.fileno()))
    except OSError:
        return None


def _create_when_free(path: str) -> bool:
    """Waits until no other process holds the lock file, and creates it. False if it cannot be created.

    The machines' clocks may differ. So a holder is taken for dead once the file's date has stopped changing, whatever
    that date is.
    """
    beat, since = None, time.monotonic()
    while True:
        try:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
            return True
        except FileExistsError:
            time.sleep(0.02)
        except OSError:
            return False
        if (now := _last_beat(path)) != beat:
            beat, since = now, time.monotonic()
        elif time.monotonic() - since > _SILENCE:
            try:
                os.unlink(path)
            except FileNotFoundError:
                pass
            except OSError:
                return False


@contextmanager
def _held_by_a_heartbeat(path: str) -> Iterator[None]:
    """The lock for a file system with no flock, such as NFS without its lock service."""
    if not _create_when_free(path):
        yield
        return
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.wait(_BEAT):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
        _remove(path)


def _opened(path: str) -> int | None:
    for mode in (os.O_RDWR | os.O_CREAT, os.O_RDONLY):  # O_RDONLY is for a lock file that another account has made
        with suppress(OSError):
            return os.open(path, mode, 0o666)
    return None


def _is_still_there(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


@contextmanager
def locked(path: str) -> Iterator[None]:
    while (descriptor := _opened(path)) is not None:
        with _flocked(descriptor) as has_flock:
            if not has_flock:
                _remove(path)
                break
            if _is_still_there(descriptor, path):  # if not, the process that had the lock before us has removed it
                try:
                    yield
                finally:
                    _remove(path)
                return
    with _held_by_a_heartbeat(path + "-held"):
        yield
