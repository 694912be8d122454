"""Just enough Mach-O to find our section and the load commands."""

import os
import struct
from collections.abc import Container, Iterator

from pinguard.base.errors import Unreadable
from pinguard.binaries.stamp import (
    OBJECT,
    PROGRAM,
    SHARED,
    Binary,
    Linkage,
    Stamp,
    check_total_size,
    decode,
    unpack_notes,
)
from pinguard.binaries.view import View

MAGIC = b"\xcf\xfa\xed\xfe"
_FAT = {b"\xca\xfe\xba\xbe": ">8xII4x", b"\xca\xfe\xba\xbf": ">8xQQ8x"}
_MAX_SLICES = 20  # a Java class has the same magic, then a version of 45 or more
_LC_SEGMENT_64, _LC_RPATH, _LC_DYLIBS = 0x19, 0x8000001C, (0xC, 0x80000018, 0x8000001F, 0x80000023)
_SEGMENT_SIZE, _SECTION_SIZE = 72, 80
_SECTION_NAME = b"__pinguard".ljust(16, b"\0")
_ROLES = {1: OBJECT, 2: PROGRAM}
_DAMAGED = "its Mach-O load commands are damaged"


def is_macho(head: bytes) -> bool:
    return head[:4] == MAGIC or (head[:4] in _FAT and 0 < int.from_bytes(head[4:8], "big") <= _MAX_SLICES)


def _slices(view: View) -> list[View]:
    layout = _FAT.get(view.read(0, 4))
    if layout is None:
        return [view]
    table = view.read(8, int.from_bytes(view.read(4, 4), "big") * struct.calcsize(layout))
    return [view.part(offset, size) for offset, size in struct.iter_unpack(layout, table)]


def _commands(view: View) -> Iterator[tuple[int, bytes]]:
    magic, count, size = struct.unpack("<4s12xII8x", view.read(0, 32))
    if magic != MAGIC:
        raise Unreadable("it holds a slice that is not 64-bit Mach-O")
    data = view.read(32, size)
    at = 0
    for _ in range(count):
        kind, length = struct.unpack_from("<II", data, at) if at + 8 <= size else (0, 0)
        if length < 8 or at + length > size:
            raise Unreadable(_DAMAGED)
        yield kind, data[at : at + length]
        at += length


def _areas(view: View) -> Iterator[tuple[int, int]]:
    for command in (command for kind, command in _commands(view) if kind == _LC_SEGMENT_64):
        if len(command) < _SEGMENT_SIZE or (len(command) - _SEGMENT_SIZE) % _SECTION_SIZE:
            raise Unreadable(_DAMAGED)
        view.require(*struct.unpack_from("<QQ", command, 40))
        sections = struct.iter_unpack("<16s24xQI28x", command[_SEGMENT_SIZE:])
        yield from ((offset, size) for name, size, offset in sections if name == _SECTION_NAME)


def _stamps(view: View) -> list[Stamp]:
    areas = list(_areas(view))
    check_total_size(size for _, size in areas)
    return [decode(text) for area in areas for text in unpack_notes(view.read(*area), "little")]


def _paths(parts: list[View], kinds: Container[int]) -> tuple[str, ...]:
    """The path that each load command of those kinds names."""
    commands = (command for part in parts for kind, command in _commands(part) if kind in kinds)
    return tuple(os.fsdecode(one[int.from_bytes(one[8:12], "little") :].partition(b"\0")[0]) for one in commands)


def describe(view: View) -> Binary:
    parts = _slices(view)
    per_slice = list(map(_stamps, parts))
    # Any slice may be the one that runs, so one without a stamp leaves the file unstamped.
    stamps = tuple(dict.fromkeys(stamp for found in per_slice for stamp in found)) if all(per_slice) else ()
    role = _ROLES.get(int.from_bytes(parts[0].read(12, 4), "little"), SHARED)
    return Binary(role, stamps, stamps, links=Linkage(_paths(parts, _LC_DYLIBS), _paths(parts, [_LC_RPATH])))
