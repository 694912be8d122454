"""Putting stamps on a finished file: an appended ELF note where possible, else a sidecar."""

import json
import os
import struct

from pinguard.stamps import elf, notes, reader, sidecar
from pinguard.stamps.source import Source, of_bytes
from pinguard.stamps.stamp import Stamp
from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import Unreadable

_SHN_LORESERVE = 0xFF00


def append_note(data: bytes, stamps: list[Stamp]) -> bytes:
    """The ELF file `data` with a non-allocated note. Of its bytes only e_shoff and e_shnum change.

    objcopy refuses AICore files or moves their sections, so the note, a copy of the section names and
    a new section table go after the end.
    """
    parsed = elf.Elf(of_bytes(data))
    sections = [list(section) for section in parsed.sections]
    result = bytearray(data)

    def place(block: bytes, alignment: int) -> int:
        result.extend(bytes(-len(result) % alignment) + block)
        return len(result) - len(block)

    # A linker concatenates its inputs' notes. That section is replaced, so one name finds every stamp.
    replaced = [index for index in parsed.ours() if not sections[index][elf.FLAGS] & elf.SHF_ALLOC]
    note = notes.pack([stamp.encode() for stamp in stamps], parsed.order)
    offset = place(note, 4)
    if replaced:
        sections[replaced[-1]][elf.OFFSET : elf.SIZE + 1] = offset, len(note)
    else:
        names = parsed.names + elf.SECTION_NAME
        sections[parsed.names_index][elf.OFFSET : elf.SIZE + 1] = place(names, 1), len(names)
        sections.append([len(parsed.names), elf.SHT_NOTE, 0, 0, offset, len(note), 0, 0, 4, 0])
    count = len(sections)
    if count >= _SHN_LORESERVE:
        sections[0][elf.SIZE], count = count, 0
    table = place(b"".join(struct.pack(parsed.section_format, *section) for section in sections), 8)
    shoff, width, shnum = (40, 8, 60) if parsed.wide else (32, 4, 48)
    result[shoff : shoff + width] = table.to_bytes(width, parsed.order)
    result[shnum : shnum + 2] = count.to_bytes(2, parsed.order)
    return bytes(result)


def _hash_is_recorded(path: str) -> bool:
    """Operator packages keep an object's hash in a .json of the same stem, and CANN checks it."""
    try:
        data = json.loads(files.read_bytes(os.path.splitext(path)[0] + ".json", 16 << 20))
    except (Unreadable, ValueError, RecursionError):
        return False
    return isinstance(data, dict) and "sha256" in data


def _has_room(source: Source) -> bool:
    return source.head().startswith(elf.MAGIC) and bool(elf.Elf(source).names)


def write(path: str, stamps: list[Stamp], force_sidecar: bool = False) -> None:
    """Makes `path` carry `stamps`, which include any that are in it already."""
    with reader.Opened(path) as opened:
        source = opened.source
        inside = reader.describe(source, os.path.dirname(path)).stamps
        if not force_sidecar and set(stamps) <= set(inside):
            files.remove(path + SIDECAR)
        elif force_sidecar or not _has_room(source) or _hash_is_recorded(path):
            files.write_atomic(path + SIDECAR, sidecar.render(stamps, source))
        else:
            files.remove(path + SIDECAR)
            stamped = append_note(b"".join(source.chunks()), stamps)
            files.write_atomic(path, stamped, os.fstat(opened.descriptor).st_mode)
