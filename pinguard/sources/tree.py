"""The project's own files as they are now. This only reads, and reads again only what has another status."""

from __future__ import annotations

import os
from typing import NamedTuple

from pinguard.sources import names
from pinguard.sources.coverage import Coverage
from pinguard.stamps import reader
from pinguard.system.digest import of_file
from pinguard.system.watch import is_settled

# The ctime and the inode of a file or folder, which change with any write. None if it is not there.
Status = tuple[int, int]
_TOO_NEW = -1  # in place of a ctime that is too recent to show a further write


class Folder(NamedTuple):
    entries: frozenset[str] = frozenset()  # every name in it
    files: tuple[str, ...] = ()  # those that may count, going by their names
    folders: tuple[str, ...] = ()


def join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def split(name: str) -> tuple[str, str]:
    folder, _, last = name.rpartition("/")
    return folder or ".", last


def parents(name: str) -> list[str]:
    """The folders above a file or folder, up to the root or, for a name outside it, to the last ".."."""
    found = []
    while name != "." and not name.endswith(".."):
        name = split(name)[0]
        found.append(name)
    return found


def _read_folder(path: str) -> Folder:
    files, folders, others = set(), [], []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        files.add(entry.name)
                    elif entry.is_dir():
                        folders.append(entry.name)
                    else:
                        others.append(entry.name)
                except OSError:  # a link that leads in a circle
                    others.append(entry.name)
    except OSError:
        return Folder()
    everything = frozenset((*files, *folders, *others))
    if names.is_a_tools_folder(files):
        return Folder(everything)
    return Folder(everything, tuple(names.files_that_may_count(files)), tuple(filter(names.folder_may_count, folders)))


class SourceTree:
    """What earlier looks have read. Safe to share between threads: each entry is replaced whole."""

    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self.root, self.coverage = root, Coverage(root, patterns)
        self.digests: dict[str, tuple[Status, str | None]] = {}
        self.folders: dict[str, tuple[Status, Folder]] = {}


class Look:
    """One look at the tree. What it finds holds for as long as each of its `statuses` stays the same."""

    def __init__(self, tree: SourceTree) -> None:
        self._tree, self.coverage = tree, tree.coverage
        self.statuses: dict[str, Status | None] = {}  # by name

    def path(self, name: str) -> str:
        return f"{self._tree.root}/{name}"

    def status(self, name: str) -> Status | None:
        if name not in self.statuses:
            try:
                found = os.stat(f"{self._tree.root}/{name}")
            except (OSError, ValueError):
                self.statuses[name] = None
            else:
                self.statuses[name] = found.st_ctime_ns if is_settled(found.st_ctime_ns) else _TOO_NEW, found.st_ino
        return self.statuses[name]

    def is_settled(self) -> bool:
        """Whether the statuses would show any further write."""
        return all(status[0] != _TOO_NEW for status in self.statuses.values() if status)

    def is_current(self) -> bool:
        again = Look(self._tree)
        return self.is_settled() and all(again.status(name) == status for name, status in self.statuses.items())

    def digest(self, name: str) -> str | None:
        """None if the file is gone."""
        status = self.status(name)
        if status is None:
            return None
        known = self._tree.digests.get(name)
        if known is None or known[0] != status or status[0] == _TOO_NEW:
            known = self._tree.digests[name] = status, of_file(self.path(name))
        return known[1]

    def folder(self, name: str) -> Folder:
        status = self.status(name)
        if status is None:
            return Folder()
        known = self._tree.folders.get(name)
        if known is None or known[0] != status or status[0] == _TOO_NEW:
            known = self._tree.folders[name] = status, _read_folder(self.path(name))
        return known[1]

    def is_built(self, name: str) -> bool:
        """Whether a step wrote the file, though its name does not say so."""
        return not name.endswith(names.CODE) and reader.has_stamps(self.path(name))
