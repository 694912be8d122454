"""Looking at files, in a way that can tell later whether any of them has changed.

A file is known by its `Stat`, which changes with any write, since no program can set a ctime. But two writes within one
tick of the file system's clock leave the same ctime. So a stat is trusted only if that tick had passed when it was
taken, and the file is then called *settled*.

A `Disk` is one look at the files. Whatever is worked out from it rests on its `Watch`: the stat of each file and the
value of each variable that it was asked about. While the watch is unchanged, another look would give the same answer.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from stat import S_IFDIR, S_IFLNK, S_IFREG, S_ISDIR, S_ISLNK, S_ISREG
from typing import Any, NamedTuple, TypeVar

from pinguard.base import files
from pinguard.base.errors import Unreadable

T = TypeVar("T")

_SECOND = 1_000_000_000
_TICK = 20_000_000
_FIELDS = attrgetter("st_mode", "st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


class Stat(NamedTuple):
    """The fields of a file's status that identify the file and its content. The times are in nanoseconds."""

    mode: int
    device: int
    inode: int
    size: int
    mtime: int
    ctime: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stat:
        return cls._make(_FIELDS(status))

    def time_to_settle(self) -> int:
        """Nanoseconds until the stat can be trusted, or 0.

        A file system that gives whole seconds may count in steps of two seconds.
        """
        tick = _TICK if self.ctime % _SECOND else 2 * _SECOND
        age = time.time_ns() - self.ctime
        return tick - age if -tick < age < tick else 0


UNSETTLED = Stat(0, 0, 0, 0, 0, 0)  # is saved in place of a stat that cannot be trusted. It equals no file's stat


def lstat(path: str) -> Stat | None:
    """The stat of `path`, without following a link. None if nothing is there."""
    try:
        return tuple.__new__(Stat, _FIELDS(os.lstat(path)))
    except (OSError, ValueError):
        return None


def is_newer(path: str, moment: int) -> bool:
    """Whether the file, or a link to it, may have been written after `moment`. True if it is gone."""
    own = lstat(path)
    target = lstat(os.path.realpath(path)) if own and S_ISLNK(own.mode) else own
    if own is None or target is None:
        return True
    ctime = max(own.ctime, target.ctime)
    return ctime + (0 if ctime % _SECOND else _SECOND) > moment


class Watch(NamedTuple):
    """What an answer rested on. None stands for a file that was not there, or a variable that was not set."""

    files: Mapping[str, Stat | None] = {}
    variables: Mapping[str, str | None] = {}

    def changed(self) -> list[str]:
        return Disk().changed(self)


def joined(*watches: Watch) -> Watch:
    """One watch for several. A file that two of them have seen differently counts as changed."""
    stats: dict[str, Stat | None] = {}
    variables: dict[str, str | None] = {}
    for watch in watches:
        for path, seen in watch.files.items():
            if stats.setdefault(path, seen) != seen:
                stats[path] = UNSETTLED
        variables.update(watch.variables)
    return Watch(stats, variables)


def watch_on(paths: Iterable[str]) -> Watch:
    """A watch on these files as they are now. Waits until they are settled."""
    disk = Disk(waits=True)
    disk.note(*paths)
    return disk.watch()


class Known(NamedTuple):
    """The result of some function of a file's content, and the stat that the file had then."""

    stat: Stat
    value: Any


Memory = dict[tuple[str, str], Known]  # by the function's name and the file's path


class Disk:
    """One look at the files. It asks the system about each file once, and before it reads that file."""

    def __init__(self, memory: Memory | None = None, waits: bool = False) -> None:
        """`memory` may be shared with other looks, also in other threads, so that an unchanged file is read once.

        With `waits`, the look waits for each file to settle. Without it, a watch that holds an unsettled file counts as
        changed.
        """
        self.memory: Memory = {} if memory is None else memory
        self._waits = waits
        self._stats: dict[str, Stat | None] = {}
        self._targets: dict[str, Stat | None] = {}  # for each link, the stat of the file that it leads to
        self._unsettled: set[Stat] = set()
        self._of_unsettled: Memory = {}  # results for unsettled files, which are not shared with other looks
        self._variables: dict[str, str | None] = {}
        self.unreadable: dict[str, OSError] = {}  # the folders that could not be listed

    # These three methods reach the real file system. A test's fake disk overrides them.

    def _lstat(self, path: str) -> Stat | None:
        return lstat(path)

    def _list(self, folder: str) -> dict[str, int]:
        with os.scandir(folder) as entries:
            return {entry.name: _type_of(entry) for entry in entries}

    def _chunks(self, path: str) -> Iterator[bytes]:
        return files.chunks(path)

    # Stats

    def stat(self, path: str) -> Stat | None:
        """The stat of the file that `path` leads to. Each link on the way is watched too, since it can change."""
        if path in self._stats:
            found = self._stats[path]
        else:
            found = self._stats[path] = self._lstat(path)
            if found and (remaining := found.time_to_settle()):
                self._let_settle(found, remaining)
        if found is None or not S_ISLNK(found.mode):
            return found
        if path not in self._targets:
            self._targets[path] = None  # this value stays if the links lead in a circle
            self._targets[path] = self.stat(_next_hop(path))
        return self._targets[path]

    def _let_settle(self, found: Stat, nanoseconds: int) -> None:
        if self._waits:
            time.sleep(nanoseconds / _SECOND)
        else:
            self._unsettled.add(found)

    def settled_stat(self, path: str) -> Stat | None:
        """The stat to keep for later. It is UNSETTLED if a further write might not show in it."""
        found = self.stat(path)
        return UNSETTLED if self._unsettled and found in self._unsettled else found

    def is_file(self, path: str) -> bool:
        found = self.stat(path)
        return found is not None and S_ISREG(found.mode)

    def is_folder(self, path: str) -> bool:
        found = self.stat(path)
        return found is not None and S_ISDIR(found.mode)

    # Contents

    def about(self, path: str, question: Callable[[Disk, str], T]) -> T:
        """Returns `question(self, path)`, and remembers the result for as long as the file's stat stays the same.

        The result must depend on nothing but that file.
        """
        found = self.stat(path)
        if found is None:
            return question(self, path)
        memory = self._of_unsettled if self._unsettled and found in self._unsettled else self.memory
        key = question.__name__, path
        known = memory.get(key)
        if known is None or known.stat != found:
            known = memory[key] = Known(found, question(self, path))
        value: T = known.value
        return value

    def read(self, path: str, limit: int = files.MAX_TEXT) -> bytes:
        """The content of a file of at most `limit` bytes. Raises `Unreadable`."""
        found = self.stat(path)
        if found and found.size > limit:
            raise files.too_large(limit)
        return b"".join(self._chunks(path))

    def digest(self, path: str) -> str | None:
        """The digest of a file's content. None if the file is gone, or cannot be read."""
        return self.about(path, Disk._digest)

    def _digest(self, path: str) -> str | None:
        from pinguard.base.digest import of_content  # late: it loads OpenSSL, which most loads can do without

        try:
            return of_content(self._chunks(path))
        except Unreadable:
            return None

    def entries(self, folder: str) -> Mapping[str, int]:
        """A folder's names in order, each with S_IFDIR, S_IFREG, S_IFLNK or 0. Empty if it cannot be listed."""
        try:
            return self.about(folder, Disk._entries)
        except OSError as error:
            self.unreadable[folder] = error
        except ValueError:
            pass  # no folder has a NUL in its name
        return {}

    def _entries(self, folder: str) -> dict[str, int]:
        return dict(sorted(self._list(folder).items()))

    def walk(
        self, top: str, enters: Callable[[str], bool] | None = None, follows_links: bool = False
    ) -> Iterator[tuple[str, list[str]]]:
        """Yields each folder in and below `top`, as "" or "a/b/", with the names in it that are not folders.

        `enters` is given each folder, as "a/b", and says whether to walk into it. With `follows_links`, a link to a
        folder counts as that folder, unless it leads back to one above it.
        """
        pending: list[tuple[str, str, tuple[Stat | None, ...]]] = [(top, "", (self.stat(top),))]
        while pending:
            folder, prefix, above = pending.pop()
            inner, others = [], []
            for name, kind in self.entries(folder).items():
                if kind == S_IFDIR or (kind == S_IFLNK and follows_links and self.is_folder(f"{folder}/{name}")):
                    inner.append(name)
                else:
                    others.append(name)
            yield prefix, others
            for name in reversed(inner):
                path = f"{folder}/{name}"
                if (enters is None or enters(prefix + name)) and self.stat(path) not in above:
                    pending.append((path, f"{prefix}{name}/", (*above, self.stat(path))))

    def files_below(
        self, top: str, enters: Callable[[str], bool] | None = None, follows_links: bool = False
    ) -> list[str]:
        """The path of each file that `walk` finds, relative to `top`."""
        return [prefix + name for prefix, names in self.walk(top, enters, follows_links) for name in names]

    # The watch

    def getenv(self, name: str) -> str | None:
        value = self._variables[name] = os.environ.get(name)
        return value

    def note(self, *paths: str) -> None:
        """Watches files that are read in some other way. Call this before reading them."""
        for path in paths:
            self.stat(path)

    def forget(self, path: str) -> None:
        del self._stats[path]
        self._targets.pop(path, None)

    def watch(self) -> Watch:
        stats = {path: UNSETTLED if found in self._unsettled else found for path, found in self._stats.items()}
        return Watch(stats, dict(self._variables))

    def changed(self, watch: Watch) -> list[str]:
        """The variables and files that are not as in `watch`."""
        variables = [name for name, value in watch.variables.items() if os.environ.get(name) != value]
        known, look = self._stats.get, self._lstat
        return variables + [path for path, seen in watch.files.items() if (known(path) or look(path)) != seen]

    def adopt(self, watch: Watch) -> None:
        """Makes a watch part of this look. It must have been taken by a look that waits, or found unchanged."""
        self._stats = {**watch.files, **self._stats}
        self._variables = {**watch.variables, **self._variables}


def _type_of(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):
        return S_IFREG
    if entry.is_dir(follow_symlinks=False):
        return S_IFDIR
    return S_IFLNK if entry.is_symlink() else 0


def _next_hop(link: str) -> str:
    try:
        return os.path.join(os.path.realpath(os.path.dirname(link)), os.readlink(link))
    except OSError:
        return link
