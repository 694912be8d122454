"""Repeating an answer while nothing that it rested on has changed.

An answer is kept together with its watch (disk.py): in a file by `keep`, or in this process by a `Memo`. Testing a
watch takes a few milliseconds, where working the answer out may take git, a slow program or the import of the judge.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pinguard.base import files, state
from pinguard.base.disk import Disk, Watch
from pinguard.base.folders import cache_folder

Key = TypeVar("Key")
T = TypeVar("T")

_MAX_IN_A_MEMO = 256


def remember(memo: dict[Key, T], key: Key, value: T, limit: int) -> T:
    """Stores and returns `value`. A full `memo` is emptied first, which needs no lock between threads."""
    if len(memo) >= limit:
        memo.clear()
    memo[key] = value
    return value


class Answer(NamedTuple):
    value: Any
    watch: Watch

    def holds(self, disk: Disk | None = None) -> bool:
        """Whether nothing that the answer rested on has changed. If so, its watch is added to `disk`."""
        if (disk or Disk()).changed(self.watch):
            return False
        if disk:
            disk.adopt(self.watch)
        return True


def keep(path: str, value: object, watch: Watch) -> None:
    state.save(path, Answer(value, watch))


def recall(path: str, disk: Disk | None = None) -> Answer | None:
    """The answer that is kept at `path`. None unless the file is whole and the answer still holds."""
    answer = state.load(path, Answer)
    return answer if answer and answer.holds(disk) else None


class Memo:
    """Answers that are kept in this process, by key. Threads may share it."""

    def __init__(self) -> None:
        self._answers: dict[object, Answer] = {}

    def keep(self, key: object, value: object, watch: Watch) -> None:
        remember(self._answers, key, Answer(value, watch), _MAX_IN_A_MEMO)

    def recall(self, key: object, disk: Disk | None = None) -> Answer | None:
        answer = self._answers.get(key)
        return answer if answer and answer.holds(disk) else None

    def answer(self, key: object, look: Callable[[Disk], T], disk: Disk | None = None) -> T:
        """Returns the value of `look`, which is called only if its last answer no longer holds.

        The answer's watch is added to `disk`.
        """
        answer = self.recall(key, disk)
        if answer is None:
            own = Disk()
            answer = remember(self._answers, key, Answer(look(own), own.watch()), _MAX_IN_A_MEMO)
            if disk:
                disk.adopt(answer.watch)
        value: T = answer.value
        return value


def _look_and_keep(path: str, disk: Disk, look: Callable[[Disk], tuple[T, bool]]) -> T:
    own = Disk(waits=True)
    try:
        value, may_keep = look(own)
    finally:
        disk.adopt(own.watch())
    with suppress(OSError):  # without a writable cache, the value is worked out each time
        if may_keep:
            keep(path, value, own.watch())
        else:
            files.remove(path)
    return value


def cached(key: object, disk: Disk, look: Callable[[Disk], tuple[T, bool]], ask_again: bool = False) -> T:
    """Returns the value of `look`, which is kept for all processes in the user's cache folder.

    `look` returns plain data, and whether that data may be kept. The answer's watch is added to `disk`.
    """
    # Late, because every build imports this module, and these load OpenSSL and threads.
    from pinguard.base.digest import digest
    from pinguard.base.lock import locked

    path = os.path.join(cache_folder(), "observed", digest(repr(key)))
    answer = None if ask_again else recall(path, disk)
    if answer is None:
        with suppress(OSError):  # without the folder, this goes on with no lock and no cache
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with locked(path + ".lock"):  # so that only one of several parallel steps calls `look`
            answer = None if ask_again else recall(path, disk)
            if answer is None:
                return _look_and_keep(path, disk, look)
    value: T = answer.value
    return value
