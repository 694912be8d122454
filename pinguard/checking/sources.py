"""The project's own files as they are now. Reads only, and hashes a file again only when its status has changed."""

from __future__ import annotations

import os

from pinguard.judge.sources import Entries
from pinguard.system import globs
from pinguard.system.digest import of_file
from pinguard.system.watch import is_settled

_MAX_KEPT = 256


class SourceTree:
    """Safe to share between threads: each entry is replaced whole."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self._root, self._patterns = root, patterns
        self._files: dict[str, tuple[int, int, str | None]] = {}  # path: ctime, inode, digest
        self._intact: dict[Entries, list[tuple[str, int, int]]] = {}  # sources: each path, ctime and inode

    def _look(self, path: str) -> tuple[int, int, str | None]:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return -1, -1, None
        known = self._files.get(path)
        if known is None or known[:2] != (status.st_ctime_ns, status.st_ino):
            ctime = status.st_ctime_ns if is_settled(status.st_ctime_ns) else -1
            known = self._files[path] = ctime, status.st_ino, of_file(path)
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
