"""A watch: the files and variables that some answer rested on, cheap to test again.

Observing a checkout or asking a program is slow. As long as none of the files that it read has another inode or ctime,
and no variable another value, it would give the same answer.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable
from typing import Optional

Signature = Optional[tuple[int, ...]]  # only to be compared. None for a file that is not there
Dump = tuple[dict[str, Signature], dict[str, Optional[str]]]

_SECOND = 1_000_000_000
_TICK = 20_000_000


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


def _signature_of(status: os.stat_result | None) -> Signature:
    return status and (status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


def signature(path: str) -> Signature:
    """Changes with any write, even one that restores the size and the mtime: ctime cannot be set."""
    return _signature_of(_status(path))


def _tick_of(ctime: int) -> int:
    """At most how coarse the clock of the file system is that gave this time."""
    return _TICK if ctime % _SECOND else 2 * _SECOND


def is_settled(ctime: int, seen_at: int = 0) -> bool:
    """A second write within one tick of the file system's clock would leave the ctime as it is."""
    return abs((seen_at or time.time_ns()) - ctime) > _tick_of(ctime)


def _wait_until_settled(ctime: int) -> None:
    tick = _tick_of(ctime)
    age = time.time_ns() - ctime
    if -tick < age < tick:
        time.sleep((tick - age) / _SECOND)


def is_newer(path: str, moment: int) -> bool:
    """Whether the file, or a link to it, may have been written after `moment`. True if it is gone."""
    try:
        status = os.lstat(path)
        ctime = max(status.st_ctime_ns, os.stat(path).st_ctime_ns if stat.S_ISLNK(status.st_mode) else 0)
    except OSError:
        return True
    return ctime + (0 if ctime % _SECOND else _SECOND) > moment


def are_untouched(seen: Iterable[tuple[str, int, int]]) -> bool:
    """Whether each path still has the ctime and the inode beside it. A load can afford this at every call."""
    try:
        for path, ctime, inode in seen:
            status = os.stat(path)
            if status.st_ctime_ns != ctime or status.st_ino != inode:
                return False
    except OSError:
        return False
    return True


def _next_hop(link: str) -> str:
    """Not the end of the chain: a link in the middle of it can be retargeted too."""
    try:
        return os.path.join(os.path.realpath(os.path.dirname(link)), os.readlink(link))
    except OSError:
        return link


class Watch:
    """Call `add` before reading a file. While `changed` is empty, reading again would give the same."""

    def __init__(self, dump: Dump | None = None) -> None:
        self.files, self.variables = dump or ({}, {})

    def add(self, path: str) -> None:
        while path not in self.files:
            status = _status(path)
            self.files[path] = _signature_of(status)
            if status is None:
                return
            _wait_until_settled(status.st_ctime_ns)
            if stat.S_ISLNK(status.st_mode):
                path = _next_hop(path)

    def getenv(self, name: str) -> str | None:
        value = self.variables[name] = os.environ.get(name)
        return value

    def merge(self, other: Watch) -> None:
        self.files = {**other.files, **self.files}
        self.variables = {**other.variables, **self.variables}

    def changed(self) -> list[str]:
        variables = [name for name, value in self.variables.items() if os.environ.get(name) != value]
        return variables + [path for path, seen in self.files.items() if signature(path) != seen]

    def dump(self) -> Dump:
        return self.files, self.variables


def joined(watches: Iterable[Watch]) -> Watch:
    whole = Watch()
    for watch in watches:
        whole.merge(watch)
    return whole


class Unwatched(Watch):
    """For the load path, which looks once and never waits."""

    def add(self, path: str) -> None:
        pass
