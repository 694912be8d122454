"""Inputs that are neither a source nor a pin's, the system's or a step's file: copies, and what a generator wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from pinguard.sources.snapshot import Snapshot
from pinguard.system import files
from pinguard.system.disk import is_newer


class Unaccounted(NamedTuple):
    path: str
    name: str  # for the stamp, which holds no path of the machine
    digest: str
    is_generated: bool  # if not, it matters only if it turns out to be a copy


def _likeness(name: str, path: str) -> int:
    """How many parts at the end of the two are the same."""
    pairs = zip(reversed(name.split("/")), reversed(path.split("/")))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _was_written_after(copy: str, original: str) -> bool:
    while not os.path.exists(original):
        original = os.path.dirname(original)  # the folder's ctime says when the file went
    return not files.is_backdated(copy) and is_newer(copy, os.stat(original).st_ctime_ns - 1)


def outdated_original(snapshot: Snapshot, copy: Unaccounted, once_equal: Iterable[str]) -> str:
    """The source that `copy` was made from, if that has changed since and the copy has not been made again.

    `once_equal` are the sources that once had the copy's content. Where another still has it, the one
    whose path is most like the copy's is taken for its original.
    """
    same = snapshot.with_content(copy.path, copy.digest)
    changed = [name for name in once_equal if name not in same]
    best = max((_likeness(name, copy.path) for name in same), default=-1)
    for name in sorted(snapshot.coverage.select(changed), key=lambda name: -_likeness(name, copy.path)):
        path = snapshot.coverage.path(name)
        was_renamed = bool(same) and not os.path.exists(path)
        if _likeness(name, copy.path) > best and not (was_renamed or _was_written_after(copy.path, path)):
            return name
    return ""
