"""A library or a program, with all that the loader and the judge want to know of it."""

import os
from typing import NamedTuple, Optional

from pinguard.loader import linkage
from pinguard.loader.linkage import Linkage
from pinguard.stamps import elf, reader
from pinguard.stamps.binary import SHARED, Binary
from pinguard.system.disk import Stat
from pinguard.values.errors import Unreadable
from pinguard.values.memo import remember

_MAX_KEPT = 512
_ELF_HEADER_SIZE = 52  # of a 32-bit file; that of a 64-bit one is longer
_LONGER_HEADER_SIZE = 64
_CLASS_AND_ORDER, _MACHINE = slice(4, 6), slice(18, 20)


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


def _marks(parsed: elf.Elf) -> tuple[tuple[int, bytes], ...]:
    loads = [(at, at + size) for kind, at, _, size in parsed.segments if kind == elf.PT_LOAD]
    areas = [(0, _ELF_HEADER_SIZE), *((at, size) for kind, at, _, size in parsed.segments if kind == elf.PT_NOTE)]
    mapped = ((at, size) for at, size in areas if any(start <= at and at + size <= end for start, end in loads))
    return tuple((at, parsed.view.read(at, size)) for at, size in mapped)


def code_digest(parsed: elf.Elf) -> str:
    """Of what is mapped and never written: code, constants and the build id. Not the header, which strip changes."""
    from pinguard.system.digest import of_content  # late: it loads OpenSSL, and few libraries are replaced once loaded

    spans = ((max(at, _LONGER_HEADER_SIZE), at + size) for at, size in parsed.read_only_segments())
    return of_content(parsed.view.read(start, end - start) for start, end in spans if start < end)


def has_the_same_code(copy: Library, file: Library) -> bool:
    """Equal stamps do not show that: two builds can differ in a -D of a link or a cached option."""

    def code(one: Library) -> str:
        if one.code:
            return one.code
        with reader.Opened(one.path) as opened:
            return code_digest(elf.Elf(opened.view))

    try:
        return code(copy) == code(file)
    except Unreadable:
        return False


def _parse(opened: reader.Opened, stat: Stat) -> Library:
    abi = b""
    try:
        head = opened.view.head()
        if not head.startswith(elf.MAGIC):
            return Library(opened.path, opened.read(), stat=stat)
        abi = head[_CLASS_AND_ORDER] + head[_MACHINE]
        parsed = elf.Elf(opened.view)
        found = opened.read(parsed)
        marks = _marks(parsed) if found.stamps else ()
        return Library(opened.path, found, linkage.of_elf(parsed), abi, "", stat, marks)
    except Unreadable as error:
        return Library(opened.path, Binary(SHARED), abi=abi, problem=str(error), stat=stat)


def of(opened: reader.Opened) -> Library:
    stat = Stat.of(os.fstat(opened.descriptor))
    if reader.sidecar_of(opened.path):
        return _parse(opened, stat)
    found = _kept.get(stat)
    if found is None:
        may_keep = not stat.time_to_settle()
        found = _parse(opened, stat)
        if may_keep and not found.problem:
            remember(_kept, stat, found, _MAX_KEPT)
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
