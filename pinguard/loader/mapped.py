"""Telling whether a loaded library is the file that was checked.

While an old copy is mapped, dlopen of the rebuilt path returns the old code; and the file can be
replaced between the check and dlopen.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple

from pinguard.stamps import elf, notes
from pinguard.stamps.binary import Binary
from pinguard.stamps.reader import Opened, read_file
from pinguard.stamps.stamp import Stamp, decode
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding

_RTLD_DI_LINKMAP = 2
_MAPS = "/proc/self/maps"
_RESTART = "restart the process: the dynamic loader keeps the copy that it mapped first"
# Where there is no /proc: what each handle was first loaded with. ctypes never unloads.
_loaded: dict[int, tuple[Stamp, ...]] = {}


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("dynamic", ctypes.c_size_t))


class _Mapping(NamedTuple):
    start: int
    end: int
    readable: bool
    offset: int
    file: tuple[bytes, bytes]  # device and inode


def revision(opened: Opened) -> tuple[int, int]:
    """Changes if the open file is written in place."""
    status = os.fstat(opened.descriptor)
    return status.st_size, status.st_mtime_ns


def open_library(path: str, mode: int | None) -> ctypes.CDLL:
    # A bare name would make the loader search for some other file.
    return ctypes.CDLL(os.path.join(os.getcwd(), path), ctypes.DEFAULT_MODE if mode is None else mode)


def _mappings() -> list[_Mapping]:
    with open(_MAPS, "rb") as stream:
        rows = [line.replace(b"-", b" ", 1).split() for line in stream]
    return [_Mapping(int(r[0], 16), int(r[1], 16), r[2][:1] == b"r", int(r[3], 16), (r[4], r[5])) for r in rows]


def _mappings_of(library: ctypes.CDLL, opened: Opened) -> tuple[list[_Mapping], bool]:
    """Where the library is mapped, and whether that is the open file."""
    link = ctypes.POINTER(_LinkMap)()
    if ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_LINKMAP, ctypes.byref(link)):
        raise Unreadable("the dynamic loader cannot say where it is mapped")
    # On overlayfs and btrfs, fstat and the maps name a file differently, so ours is mapped to compare.
    with mmap.mmap(opened.descriptor, 1, access=mmap.ACCESS_COPY) as page:
        ours = ctypes.addressof(ctypes.c_char.from_buffer(page))
        mappings = _mappings()
    theirs, checked = (
        next((m.file for m in mappings if m.start <= address < m.end), None)
        for address in (link.contents.dynamic, ours)
    )
    return [m for m in mappings if m.file == theirs and m.start != ours], theirs is not None and theirs == checked


def _stamps_in(mappings: list[_Mapping]) -> tuple[Stamp, ...]:
    # Not dl_iterate_phdr: its callback wants the GIL while holding the loader's lock, which can deadlock.
    def read(offset: int, size: int) -> bytes:
        for mapping in mappings:
            address = mapping.start + offset - mapping.offset
            if mapping.readable and mapping.start <= address <= mapping.end - size:
                return ctypes.string_at(address, size)
        raise Unreadable("not mapped")

    try:
        table, count = struct.unpack("=32xQ16xH6x", read(0, 64))
        segments = struct.iter_unpack("=I4xQ16xQ16x", read(table, 56 * count))
        areas = [read(offset, size) for kind, offset, size in segments if kind == elf.PT_NOTE]
        return tuple(decode(text) for area in areas for text in notes.unpack(area, sys.byteorder, shared=True))
    except Unreadable:
        return ()


def impostor(library: ctypes.CDLL, opened: Opened, checked: Binary, before: tuple[int, int]) -> Binary | None:
    """None if `library` has the stamps that were checked; else what is known of the code in memory."""
    if not os.path.exists(_MAPS):
        stamps = _loaded.setdefault(library._handle, read_file(opened.path).stamps)
    else:
        mappings, is_checked_file = _mappings_of(library, opened)
        if is_checked_file and revision(opened) == before:
            return None
        stamps = _stamps_in(mappings)
        if not stamps:
            return checked._replace(stamps=())  # an appended note is never mapped
    return None if set(stamps) == set(checked.stamps) else checked._replace(stamps=stamps)


def findings(name: str, judged: Sequence[Finding]) -> list[Finding]:
    """What to report of an impostor, given what its own stamps were found to be."""
    problem = "the copy in memory is not the file that was checked"
    return [finding._replace(file=name, reason=f"{problem}: {finding.reason}", fix=_RESTART) for finding in judged] or [
        Finding("stale", "stale", f"{problem}: an older one is still mapped, or it was replaced", _RESTART, name)
    ]
