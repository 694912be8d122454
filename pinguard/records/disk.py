"""The files as they are now. One `Disk` looks at each file once, however many records name it."""

from __future__ import annotations

import os
import stat

from pinguard.records import directives
from pinguard.records.directives import Directives
from pinguard.records.record import NAMED, SEARCHED, SOURCE, STEP, SYSTEM, WRITTEN, File
from pinguard.sources.coverage import SourceGlobs
from pinguard.sources.tree import Look, SourceTree
from pinguard.system import files, program
from pinguard.system.digest import digest, of_bytes, of_file
from pinguard.system.folders import MANIFEST
from pinguard.system.watch import Watch, is_settled
from pinguard.values.errors import Unreadable

GONE = "gone"  # in place of the stat and the digest of a file that is not there


def _is_part_of_a_tool(path: str, role: str, owner: str) -> bool:
    """Many steps read it and it seldom changes, so its digest is worth remembering."""
    return owner == SYSTEM or (role == NAMED and owner not in (SOURCE, STEP) and files.is_program(path))


class Disk:
    def __init__(self) -> None:
        self._statuses: dict[str, os.stat_result | None] = {}
        self._too_new: set[str] = set()
        self._digests: dict[str, str] = {}
        self._directives: dict[str, Directives] = {}
        self._names: dict[str, frozenset[str]] = {}
        self._looks: dict[SourceGlobs, Look] = {}

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                status = self._statuses[path] = os.stat(path)
            except (OSError, ValueError):
                self._statuses[path] = None
            else:
                if not is_settled(status.st_ctime_ns):
                    self._too_new.add(path)
        return self._statuses[path]

    def stat(self, path: str) -> str:
        """Changes with any write, since no program can set a ctime. An image can, so the rest counts too.

        It is empty for a file that was written just now: a second write in the same tick of the file system's clock
        would leave the ctime as it is.
        """
        status = self.status(path)
        if status is None:
            return GONE
        if path in self._too_new:
            return ""
        return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def add_to(self, watch: Watch) -> bool:
        """Adds all that was looked at. False if a file may have changed since, so that the watch would not show it."""
        paths = (*self._statuses, *(look.path(name) for look in self._looks.values() for name in look.statuses))
        for path in paths:
            watch.add(path)
        again = Disk()
        is_the_same = all(self.stat(path) and again.stat(path) == self.stat(path) for path in self._statuses)
        return is_the_same and all(look.is_current() for look in self._looks.values())

    def is_file(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def names(self, folder: str) -> frozenset[str]:
        """Without those that editors and pinguard itself leave around."""
        if folder not in self._names:
            self.status(folder)
            listed = files.list_folder(folder)
            self._names[folder] = frozenset(name for name in listed if name[0] != "." and name[-1] != "~")
        return self._names[folder]

    def look(self, sources: SourceGlobs) -> Look:
        """At the project's own files."""
        if sources not in self._looks:
            self._looks[sources] = Look(SourceTree(sources.root, sources.patterns))
        return self._looks[sources]

    def directives(self, path: str) -> Directives:
        if path not in self._directives:
            self.status(path)
            try:
                text = files.read_bytes(path, 1 << 30)
            except Unreadable:
                return Directives()
            self._directives[path] = directives.find(text)
            self._digests[path] = of_bytes(text)  # it will be wanted too, and one read serves both
        return self._directives[path]

    def _digest(self, path: str, role: str, owner: str) -> str:
        status = self.status(path)
        if status is None:
            return GONE
        if role == SEARCHED:
            return digest("/".join(sorted(self.names(path))))
        if role == WRITTEN and stat.S_ISDIR(status.st_mode):  # whoever skips the step compares the files with this
            return self.content_digest(os.path.join(path, MANIFEST))
        if status.st_size > program.LARGE and _is_part_of_a_tool(path, role, owner):
            try:
                return program.code_digest(path)
            except OSError:
                return GONE
        return self.content_digest(path)

    def content_digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = of_file(path) or GONE
        return self._digests[path]

    def describe(self, path: str, role: str, owner: str) -> File:
        return File(path, role, owner, self.stat(path), self._digest(path, role, owner))

    def again(self, file: File) -> File:
        """The same file as it is now. It is read only if its stat has changed."""
        if file.stat and file.stat == self.stat(file.path):
            return file
        return self.describe(file.path, file.role, file.owner)
