"""The libraries that are in this process's memory.

While an old copy is mapped, the loader hands it out for the rebuilt path too. So the file says what is in memory only
if it is still the one that was mapped.
"""

from __future__ import annotations

import ctypes
import os
from bisect import bisect

from pinguard.loader import dl, library, linkage, search
from pinguard.loader.library import Library
from pinguard.stamps import elf
from pinguard.stamps.binary import SHARED, Binary
from pinguard.stamps.source import Source
from pinguard.stamps.stamp import decode
from pinguard.values.errors import Unreadable

_MAPS = "/proc/self/maps"
_REPLACED = b" (deleted)"
Row = list[bytes]  # addresses, permissions, offset, device, inode, path
# Where there is no /proc: the file as it was when each path was first loaded. Python never unloads.
_first: dict[str, Library | None] = {}


def open_library(path: str, mode: int | None) -> ctypes.CDLL:
    return ctypes.CDLL(absolute(path), ctypes.DEFAULT_MODE if mode is None else mode)


def absolute(path: str) -> str:
    """A bare name would make the loader search for some other file."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _path(row: Row) -> str:
    return os.fsdecode(row[5].removesuffix(_REPLACED).replace(b"\\012", b"\n"))


def _view(rows: list[Row], size: int) -> tuple[Source, int]:
    """The file as it is mapped, with zeros for the rest, and the address where it begins."""
    # Not dl_iterate_phdr: its callback wants the GIL while holding the loader's lock, which can deadlock.
    spans = [(*(int(end, 16) for end in row[0].split(b"-")), int(row[2], 16)) for row in rows if row[1][:1] == b"r"]

    def fetch(count: int, offset: int) -> bytes:
        for start, end, first in spans:
            if first <= offset < first + end - start:
                data = ctypes.string_at(start + offset - first, min(count, first + end - start - offset))
                return data + (fetch(count - len(data), offset + len(data)) if len(data) < count else b"")
        return bytes(count)

    return Source(size, fetch), int(rows[0][0].partition(b"-")[0], 16)


def _copy(rows: list[Row]) -> Library:
    path, is_replaced = _path(rows[0]), rows[0][5].endswith(_REPLACED)
    file = library.read(path)
    if file and not is_replaced and not file.marks:
        return file
    # Past the end of a file that was cut short in place, a read would die of SIGBUS.
    source, base = _view(rows, file.revision[2] if file and not is_replaced else 1 << 62)
    # The marks tell where the kernel cannot: on overlayfs, a write in place leaves the old file mapped under its name.
    if file and not is_replaced and all(source.read(at, len(data)) == data for at, data in file.marks):
        return file
    try:
        parsed = elf.Elf(source, has_sections=False)
        stamps = tuple(dict.fromkeys(decode(text) for text, _ in parsed.stamps()))
        is_hidden = not stamps and bool(file and file.binary.stamps)  # an appended note is never mapped
        return Library(path, Binary(SHARED, stamps, stamps), linkage.of_elf(parsed, base), is_hidden=is_hidden)
    except Unreadable as error:
        return Library(path, Binary(SHARED), problem=f"the copy in memory cannot be read: {error}")


class Memory:
    """The mappings at one moment."""

    def __init__(self) -> None:
        self._look()

    def _look(self) -> None:
        try:
            with open(_MAPS, "rb") as stream:
                rows = [line.split(None, 5) for line in stream.read().split(b"\n") if b" /" in line]
        except OSError:
            rows = []
        self.is_known = bool(rows)
        self._rows = rows
        self._starts = [int(row[0].partition(b"-")[0], 16) for row in rows]
        self._files: dict[bytes, list[Row]] = {}
        for row in rows:
            self._files.setdefault(row[4] + row[5], []).append(row)
        self._copies: dict[bytes, Library] = {}

    def _around(self, address: int) -> Row | None:
        at = bisect(self._starts, address) - 1
        return self._rows[at] if at >= 0 and address < int(self._rows[at][0].partition(b"-")[2], 16) else None

    def _of(self, row: Row) -> Library:
        key = row[4] + row[5]
        if key not in self._copies:
            self._copies[key] = _copy(self._files[key])
        return self._copies[key]

    def named(self, name: str) -> Library | None:
        """What the loader would hand out for this name or path, if it has loaded that."""
        address = dl.address_if_loaded(name) if self.is_known else 0
        if address and not self._around(address):
            self._look()  # another thread has just loaded it
        row = self._around(address) if address else None
        return self._of(row) if row else None

    def host(self) -> search.Host:
        return dl.search_paths()._replace(mapped=self.named)

    def loaded_from(self, path: str) -> Library | None:
        """For a caller that has just loaded `path`."""
        return self.named(absolute(path)) or _first.setdefault(absolute(path), library.read(path))

    def copies_of(self, path: str) -> list[Library]:
        """Someone else may have loaded it by another spelling, and an old copy may be mapped beside a new one."""
        real = os.path.realpath(path)
        name = os.fsencode(os.path.basename(real))
        code = [row for row in self._rows if b"x" in row[1] and name in row[5] and _path(row) == real]
        found = (self.named(absolute(path)), self.named(path) if "/" in path else None, *map(self._of, code))
        return [copy for copy in dict.fromkeys(found) if copy]
