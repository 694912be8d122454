"""A binary as the dynamic loader sees it. It has a path, but may be unreadable or exist only in memory.

Many loads need the same libraries, so a process parses each file once.
"""

import os
from contextlib import suppress
from typing import NamedTuple, Optional

from pinguard.base.answers import remember
from pinguard.base.disk import Disk, Stat
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SIDECAR
from pinguard.binaries import elf, reader
from pinguard.binaries.stamp import ARCHIVE, LOADABLE, SHARED, Binary

_MAX_KEPT = 1024
_CLASS_AND_ORDER, _MACHINE = slice(4, 6), slice(18, 20)


class Library(NamedTuple):
    path: str
    binary: Binary
    stat: Optional[Stat] = None  # None for a copy in memory that is no longer a file
    abi: bytes = b""  # an ELF file's class, byte order and machine. The loader skips a library whose ABI differs
    marks: tuple[tuple[int, bytes], ...] = ()  # `Elf.marks`, for a library or program that has stamps
    problem: str = ""  # why it cannot be read
    code: str = ""  # for a copy in memory that is no longer a file: its `code_digest`


_kept: dict[Stat, Library] = {}


def _abi(opened: reader.Opened) -> bytes:
    head = opened.view.head()
    return head[_CLASS_AND_ORDER] + head[_MACHINE] if head.startswith(elf.MAGIC) else b""


def at(path: str) -> Library:
    """The binary at `path`. Raises `Unreadable`.

    The result is kept, except for a file with a sidecar or an archive (which may be thin): those depend on other files.
    """
    with reader.Opened(path) as opened:
        has_a_sidecar = reader.sidecar_of(path)
        if not has_a_sidecar and (known := _kept.get(opened.stat)):
            return known if known.path == path else known._replace(path=path)
        may_keep = not (has_a_sidecar or opened.stat.time_to_settle())
        binary, abi = opened.read(), _abi(opened)
        has_marks = abi and binary.stamps and binary.role in LOADABLE
        marks = elf.Elf(opened.view, has_sections=False).marks() if has_marks else ()
    found = Library(path, binary, opened.stat, abi, marks)
    return remember(_kept, opened.stat, found, _MAX_KEPT) if may_keep and binary.role != ARCHIVE else found


def is_there(path: str, disk: Disk) -> bool:
    """Whether the file exists. `disk` watches it, or else the nearest folder above it, which changes if it appears."""
    if "\0" in path:
        return False
    place = path
    while place and not os.access(place, os.F_OK, follow_symlinks=False) and place != "/":
        place = os.path.dirname(place)
    return disk.stat(place or ".") is not None and place == path


def read(path: str, disk: Optional[Disk] = None) -> Optional[Library]:
    """The library at `path`, or None if it cannot be opened. `disk` watches what the answer rests on."""
    disk = disk or Disk()
    if is_there(path, disk):
        is_there(path + SIDECAR, disk)
        try:
            return at(path)
        except Unreadable as error:
            with suppress(Unreadable), reader.Opened(path) as opened:
                return Library(path, Binary(SHARED), opened.stat, _abi(opened), problem=str(error))
    return None


def code_digest(parsed: elf.Elf) -> str:
    """A digest of the code, the constants and the build id. It leaves out the header, which strip changes."""
    from pinguard.base.digest import of_content  # late: it loads OpenSSL, and few libraries are replaced once loaded

    spans = ((max(start, elf.HEADER_SIZE_64), start + size) for start, size in parsed.read_only_segments())
    return of_content(parsed.view.read(start, end - start) for start, end in spans if start < end)


def has_the_same_code(copy: Library, file: Library) -> bool:
    """Whether both have the same `code_digest`.

    Equal stamps do not prove that: two builds can differ in a -D of a link, or in a cached option.
    """

    def code(path: str) -> str:
        with reader.Opened(path) as opened:
            return code_digest(elf.Elf(opened.view))

    try:
        return (copy.code or code(copy.path)) == (file.code or code(file.path))
    except Unreadable:
        return False


def exported(path: str, prefix: str) -> list[str]:
    """The dynamic symbols that the library defines and that begin with `prefix`. Raises `Unreadable`."""
    with reader.Opened(path) as opened:
        parsed = elf.Elf(opened.view)
        if all(section[elf.TYPE] != elf.SHT_DYNSYM for section in parsed.sections):
            raise Unreadable("its section of dynamic symbols is missing")
        return [name for name, _ in parsed.symbols([elf.SHT_DYNSYM], os.fsencode(prefix))]
