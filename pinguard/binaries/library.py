"""A library or a program: what it asks of the dynamic loader, and all else that a check wants to know of it.

The former is its `Linkage`, and the whole is a `Library`. Many loads need the same libraries, so a process parses each
file once.
"""

import os
import struct
from typing import NamedTuple, Optional

from pinguard.base.answers import remember
from pinguard.base.disk import Disk, Stat
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SIDECAR
from pinguard.binaries import archive, elf, macho, reader
from pinguard.binaries.stamp import SHARED, Binary
from pinguard.binaries.view import View

_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 5, 14, 15, 29
_DT_FLAGS_1, _DF_1_NODEFLIB = 0x6FFFFFFB, 0x800
_LC_RPATH = 0x8000001C
_LC_DYLIBS = (0xC, 0x80000018, 0x8000001F, 0x80000023)

_MAX_KEPT = 1024
_HEADER_SIZE_32, _HEADER_SIZE_64 = 52, 64
_CLASS_AND_ORDER, _MACHINE = slice(4, 6), slice(18, 20)


class Linkage(NamedTuple):
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: Optional[tuple[str, ...]] = None  # even an empty one turns every RPATH off
    soname: str = ""
    uses_defaults: bool = True  # False: linked with -z nodefaultlib


class Library(NamedTuple):
    path: str
    binary: Binary
    links: Linkage = Linkage()
    abi: bytes = b""  # an ELF file's class, byte order and machine. The loader passes over libraries of another
    problem: str = ""  # why it cannot be read
    stat: Optional[Stat] = None  # None for a copy in memory that is no longer a file
    # The header and the notes, by offset: a mapping of this file has them too.
    marks: tuple[tuple[int, bytes], ...] = ()
    is_hidden: bool = False  # a copy in memory that shows no stamp, while the file that replaced it has some
    code: str = ""  # for a copy in memory that is no longer a file: its `code_digest`


_kept: dict[Stat, Library] = {}


def _string(view: View, at: int) -> str:
    end = next(view.find(b"\0", at), None)
    if end is None:
        raise Unreadable("its dynamic section is damaged: a name has no end")
    return os.fsdecode(view.read(at, end - at))


def _tags(parsed: elf.Elf) -> dict[int, list[int]]:
    layout = parsed.prefix + ("QQ" if parsed.wide else "II")
    tags: dict[int, list[int]] = {}
    dynamic = ((offset, size) for kind, offset, _, size in parsed.segments if kind == elf.PT_DYNAMIC)
    offset, size = next(dynamic, (0, 0))
    data = parsed.view.read(offset, size - size % struct.calcsize(layout)) if size else b""
    for tag, value in struct.iter_unpack(layout, data):
        if tag == _DT_NULL:
            break
        tags.setdefault(tag, []).append(value)
    return tags


def linkage_of_elf(parsed: elf.Elf, base: int = 0) -> Linkage:
    """`base` is where a library in memory begins. The loader may have added it to the addresses in there."""
    tags = _tags(parsed)
    tables = [
        offset + address - start
        for address in tags.get(_DT_STRTAB, ())
        for address in (address, address - base)
        for kind, offset, start, size in parsed.segments
        if kind == elf.PT_LOAD and start <= address < start + size
    ]

    def strings(tag: int) -> list[str]:
        if tag in tags and not tables:
            raise Unreadable("its dynamic section is damaged: it has no table of names")
        return [_string(parsed.view, tables[0] + at) for at in tags.get(tag, ())]

    def folders(tag: int) -> tuple[str, ...]:
        return tuple(entry for path in strings(tag) if path for entry in path.split(":"))

    return Linkage(
        tuple(strings(_DT_NEEDED)),
        folders(_DT_RPATH),
        folders(_DT_RUNPATH) if _DT_RUNPATH in tags else None,
        "".join(strings(_DT_SONAME)[-1:]),
        not any(flags & _DF_1_NODEFLIB for flags in tags.get(_DT_FLAGS_1, ())),
    )


def _linkage_of_macho(view: View) -> Linkage:
    needed, rpaths = [], []
    for part in macho.slices(view):
        for kind, command in macho.commands(part):
            text = os.fsdecode(command[int.from_bytes(command[8:12], "little") :].partition(b"\0")[0])
            if kind == _LC_RPATH:
                rpaths.append(text)
            elif kind in _LC_DYLIBS:
                needed.append(text)
    return Linkage(tuple(needed), tuple(rpaths))


def read_linkage(view: View) -> Linkage:
    head = view.head()
    if head.startswith(elf.MAGIC):
        return linkage_of_elf(elf.Elf(view))
    return _linkage_of_macho(view) if macho.is_macho(head) else Linkage()


def _marks(parsed: elf.Elf) -> tuple[tuple[int, bytes], ...]:
    loads = [(at, at + size) for kind, at, _, size in parsed.segments if kind == elf.PT_LOAD]
    areas = [(0, _HEADER_SIZE_32), *((at, size) for kind, at, _, size in parsed.segments if kind == elf.PT_NOTE)]
    mapped = ((at, size) for at, size in areas if any(start <= at and at + size <= end for start, end in loads))
    return tuple((at, parsed.view.read(at, size)) for at, size in mapped)


def code_digest(parsed: elf.Elf) -> str:
    """A digest of the code, the constants and the build id. It leaves out the header, which strip changes."""
    from pinguard.base.digest import of_content  # late: it loads OpenSSL, and few libraries are replaced once loaded

    spans = ((max(at, _HEADER_SIZE_64), at + size) for at, size in parsed.read_only_segments())
    return of_content(parsed.view.read(start, end - start) for start, end in spans if start < end)


def has_the_same_code(copy: Library, file: Library) -> bool:
    """Whether both map the same code. Builds with equal stamps can differ in a -D of a link or a cached option."""

    def code(one: Library) -> str:
        if one.code:
            return one.code
        with reader.Opened(one.path) as opened:
            return code_digest(elf.Elf(opened.view))

    try:
        return code(copy) == code(file)
    except Unreadable:
        return False


def _abi(view: View) -> bytes:
    try:
        head = view.head()
    except Unreadable:
        return b""
    return head[_CLASS_AND_ORDER] + head[_MACHINE] if head.startswith(elf.MAGIC) else b""


def _parse(opened: reader.Opened) -> Library:
    if not opened.view.head().startswith(elf.MAGIC):
        return Library(opened.path, opened.read(), stat=opened.stat)
    parsed = elf.Elf(opened.view)
    found = opened.read(parsed)
    marks = _marks(parsed) if found.stamps else ()
    return Library(opened.path, found, linkage_of_elf(parsed), _abi(opened.view), stat=opened.stat, marks=marks)


def of(opened: reader.Opened) -> Library:
    """The library in an open file. Raises `Unreadable`. One with a sidecar, or a thin archive, is read each time."""
    if reader.sidecar_of(opened.path):
        return _parse(opened)
    if known := _kept.get(opened.stat):
        return known if known.path == opened.path else known._replace(path=opened.path)
    if opened.stat.time_to_settle() or opened.view.head().startswith(archive.THIN):
        return _parse(opened)
    return remember(_kept, opened.stat, _parse(opened), _MAX_KEPT)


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
    if not is_there(path, disk):
        return None
    is_there(path + SIDECAR, disk)
    try:
        opened = reader.Opened(path)
    except Unreadable:
        return None
    with opened:
        try:
            return of(opened)
        except Unreadable as error:
            return Library(path, Binary(SHARED), abi=_abi(opened.view), problem=str(error), stat=opened.stat)
