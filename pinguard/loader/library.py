"""A library or a program, with all that the loader and the judge want to know of it."""

import os
from typing import NamedTuple, Optional

from pinguard.loader import linkage
from pinguard.loader.linkage import Linkage
from pinguard.stamps import elf, reader
from pinguard.stamps.binary import SHARED, Binary
from pinguard.system.watch import is_settled
from pinguard.values.errors import Unreadable

_MAX_KEPT = 512
_ELF_HEADER_SIZE = 52  # of a 32-bit file; that of a 64-bit one is longer
_CLASS_AND_ORDER, _MACHINE = slice(4, 6), slice(18, 20)


class Revision(NamedTuple):
    """One file with one content: any write changes the ctime."""

    device: int
    inode: int
    size: int
    ctime: int


class Library(NamedTuple):
    path: str
    binary: Binary
    links: Linkage = Linkage()
    abi: bytes = b""  # an ELF file's class, byte order and machine. The loader passes over libraries of another
    problem: str = ""  # why it cannot be read
    revision: Optional[Revision] = None  # None for a copy in memory that is no longer a file
    # The header and the notes, by offset: a mapping of this file has them too.
    marks: tuple[tuple[int, bytes], ...] = ()
    is_hidden: bool = False  # a copy in memory that shows no stamp, while the file that replaced it has some


_kept: dict[Revision, Library] = {}


def _marks(parsed: elf.Elf) -> tuple[tuple[int, bytes], ...]:
    loads = [(at, at + size) for kind, at, _, size in parsed.segments if kind == elf.PT_LOAD]
    areas = [(0, _ELF_HEADER_SIZE), *((at, size) for kind, at, _, size in parsed.segments if kind == elf.PT_NOTE)]
    mapped = ((at, size) for at, size in areas if any(start <= at and at + size <= end for start, end in loads))
    return tuple((at, parsed.source.read(at, size)) for at, size in mapped)


def _parse(opened: reader.Opened, revision: Revision) -> Library:
    abi = b""
    try:
        head = opened.source.head()
        if not head.startswith(elf.MAGIC):
            return Library(opened.path, opened.read(), revision=revision)
        abi = head[_CLASS_AND_ORDER] + head[_MACHINE]
        parsed = elf.Elf(opened.source)
        found = opened.read(parsed)
        marks = _marks(parsed) if found.stamps else ()
        return Library(opened.path, found, linkage.of_elf(parsed), abi, "", revision, marks)
    except Unreadable as error:
        return Library(opened.path, Binary(SHARED), abi=abi, problem=str(error), revision=revision)


def of(opened: reader.Opened) -> Library:
    status = os.fstat(opened.descriptor)
    revision = Revision(status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if reader.sidecar_of(opened.path):
        return _parse(opened, revision)
    found = _kept.get(revision)
    if found is None:
        may_keep = is_settled(status.st_ctime_ns)
        found = _parse(opened, revision)
        if len(_kept) >= _MAX_KEPT:
            _kept.clear()
        if may_keep and not found.problem:
            _kept[revision] = found
    return found if found.path == opened.path else found._replace(path=opened.path)


def read(path: str) -> Optional[Library]:
    """None if there is no such file, or it cannot be opened."""
    if "\0" in path or not os.access(path, os.R_OK):
        return None
    try:
        with reader.Opened(path) as opened:
            return of(opened)
    except Unreadable:
        return None
