"""The project's own files as they are now. Reads only, and hashes a file again only when its status has changed."""

from __future__ import annotations

import os
from typing import NamedTuple

from pinguard.judge.sources import Entries
from pinguard.system import globs
from pinguard.system.digest import of_file
from pinguard.system.watch import is_settled

_MAX_KEPT = 256


class _File(NamedTuple):
    ctime: int  # -1, which no file has, if it is too recent to show a further write
    inode: int
    digest: str | None


_GONE = _File(-1, -1, None)


class SourceTree:
    """Safe to share between threads: each entry is replaced whole."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self._root, self._patterns = root, patterns
        self._files: dict[str, _File] = {}
        # For a stamp's sources that were found unchanged: the path, ctime and inode that each had then.
        self._intact: dict[Entries, list[tuple[str, int, int]]] = {}

    def _look(self, path: str) -> _File:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return _GONE
        known = self._files.get(path)
        if known is None or known.ctime != status.st_ctime_ns or known.inode != status.st_ino:
            ctime = status.st_ctime_ns if is_settled(status.st_ctime_ns) else -1
            known = self._files[path] = _File(ctime, status.st_ino, of_file(path))
        return known

    def _is_untouched(self, entries: Entries) -> bool:
        try:
            for path, ctime, inode in self._intact[entries]:
                status = os.stat(path)
                if status.st_ctime_ns != ctime or status.st_ino != inode:
                    return False
        except (KeyError, OSError):
            return False
        return True

    def covered(self, entries: Entries) -> set[str]:
        return set(globs.select_from(self._root, (name for name, _ in entries), self._patterns))

    def differing(self, entries: Entries) -> dict[str, str | None]:
        """Those of a stamp's sources that the globs still cover and that differ: each one's digest, or None if gone."""
        if self._is_untouched(entries):
            return {}
        covered = self.covered(entries)
        found, statuses = {}, []
        for name, stamped in entries:
            if name in covered:
                path = f"{self._root}/{name}"
                ctime, inode, content = self._look(path)
                statuses.append((path, ctime, inode))
                if content != stamped:
                    found[name] = content
        if not found:
            if len(self._intact) >= _MAX_KEPT:
                self._intact.clear()
            self._intact[entries] = statuses
        return found
