"""What a binary asks of the dynamic loader."""

import os
import struct
from typing import NamedTuple, Optional

from pinguard.stamps import elf, macho
from pinguard.stamps.view import View
from pinguard.values.errors import Unreadable

_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 5, 14, 15, 29
_DT_FLAGS_1, _DF_1_NODEFLIB = 0x6FFFFFFB, 0x800
_LC_RPATH = 0x8000001C
_LC_DYLIBS = (0xC, 0x80000018, 0x8000001F, 0x80000023)


class Linkage(NamedTuple):
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: Optional[tuple[str, ...]] = None  # even an empty one turns every RPATH off
    soname: str = ""
    uses_defaults: bool = True  # False: linked with -z nodefaultlib


def _string(view: View, at: int) -> str:
    size = 64
    while b"\0" not in (data := view.read(at, max(min(size, view.size - at), 1))):
        if len(data) < size:
            raise Unreadable("its dynamic section is damaged: a name has no end")
        size *= 8
    return os.fsdecode(data.partition(b"\0")[0])


def _tags(parsed: elf.Elf) -> dict[int, list[int]]:
    layout = ("<" if parsed.order == "little" else ">") + ("QQ" if parsed.wide else "II")
    tags: dict[int, list[int]] = {}
    dynamic = ((offset, size) for kind, offset, _, size in parsed.segments if kind == elf.PT_DYNAMIC)
    offset, size = next(dynamic, (0, 0))
    data = parsed.view.read(offset, size - size % struct.calcsize(layout)) if size else b""
    for tag, value in struct.iter_unpack(layout, data):
        if tag == _DT_NULL:
            break
        tags.setdefault(tag, []).append(value)
    return tags


def of_elf(parsed: elf.Elf, base: int = 0) -> Linkage:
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


def _of_macho(view: View) -> Linkage:
    needed, rpaths = [], []
    for part in macho.slices(view):
        for kind, command in macho.commands(part):
            text = os.fsdecode(command[int.from_bytes(command[8:12], "little") :].partition(b"\0")[0])
            if kind == _LC_RPATH:
                rpaths.append(text)
            elif kind in _LC_DYLIBS:
                needed.append(text)
    return Linkage(tuple(needed), tuple(rpaths))


def read(view: View) -> Linkage:
    head = view.head()
    if head.startswith(elf.MAGIC):
        return of_elf(elf.Elf(view))
    return _of_macho(view) if macho.is_macho(head) else Linkage()
