"""Adding stamps to a finished ELF file, and taking out those that have been replaced.

objcopy refuses AICore files or moves their sections. So the note, a copy of the section names and a new section table
go after the end of the file, and of its own bytes only e_shoff and e_shnum change.
"""

from __future__ import annotations

import struct

from pinguard.stamps import elf, notes
from pinguard.stamps.view import of_bytes

_SHN_LORESERVE = 0xFF00
_SHT_PROGBITS = 1
_ALIGNMENT = 64  # at least that of any section that is not mapped


class _Editor:
    def __init__(self, data: bytes) -> None:
        self.parsed = elf.Elf(of_bytes(data))
        self.data = bytearray(data)
        self.sections = [list(section) for section in self.parsed.sections]

    def unmapped(self, name: bytes) -> list[list[int]]:
        found = (self.sections[index] for index in self.parsed.named(name))
        return [section for section in found if not section[elf.FLAGS] & elf.SHF_ALLOC]

    def add(self, block: bytes, alignment: int) -> int:
        """Returns where it begins."""
        self.data.extend(bytes(-len(self.data) % alignment) + block)
        return len(self.data) - len(block)

    def fill(self, section: list[int], block: bytes, alignment: int) -> None:
        section[elf.OFFSET], section[elf.SIZE] = self.add(block, alignment), len(block)

    def with_new_table(self) -> bytes:
        parsed, count = self.parsed, len(self.sections)
        if count >= _SHN_LORESERVE:
            self.sections[0][elf.SIZE], count = count, 0
        table = self.add(b"".join(struct.pack(parsed.section_format, *section) for section in self.sections), 8)
        shoff, width, shnum = (40, 8, 60) if parsed.wide else (32, 4, 48)
        self.data[shoff : shoff + width] = table.to_bytes(width, parsed.order)
        self.data[shnum : shnum + 2] = count.to_bytes(2, parsed.order)
        return bytes(self.data)


def append_note(data: bytes, texts: list[str], name: bytes = elf.SECTION, is_restamp: bool = False) -> bytes:
    """The ELF file `data` with the encoded stamps `texts` in the section `name`, which is not mapped.

    A linker concatenates its inputs' notes. Such a section is replaced, so that one name finds every stamp.
    `is_restamp`: this function made `data`. The note that it added is cut off, so the file does not grow each time.
    """
    editor = _Editor(data)
    names, names_section = editor.parsed.names, editor.sections[editor.parsed.names_index]
    if earlier := editor.unmapped(name):
        section = earlier[-1]
        section[elf.TYPE] = elf.SHT_NOTE
        others = (one for one in editor.sections[1:] if one is not section and one is not names_section)
        if is_restamp and all(one[elf.OFFSET] <= section[elf.OFFSET] for one in others):
            del editor.data[section[elf.OFFSET] :]
    else:
        section = [len(names), elf.SHT_NOTE, 0, 0, 0, 0, 0, 0, 4, 0]
        editor.sections.append(section)
        names += name
    has_its_names = bool(earlier) and names_section[elf.OFFSET] < len(editor.data)
    editor.fill(section, notes.pack(texts, editor.parsed.order), 4)
    if not has_its_names:
        editor.fill(names_section, names, 1)
    return editor.with_new_table()


def take_out(data: bytes, name: bytes) -> tuple[bytes, list[bytes]]:
    """A linked file with its unmapped section `name` emptied, and the encoded stamps that were in it."""
    editor = _Editor(data)
    parsed, texts = editor.parsed, []
    table_size = len(parsed.sections) * struct.calcsize(parsed.section_format)
    mapped_end = max((offset + size for _, offset, _, size in parsed.segments), default=0)
    if not any(section[elf.SIZE] for section in editor.unmapped(name)):
        return data, []
    if parsed.table_offset + table_size == len(data):
        del editor.data[parsed.table_offset :]
    for section in editor.unmapped(name):
        start, size = section[elf.OFFSET], section[elf.SIZE]
        texts += notes.unpack(bytes(editor.data[start : start + size]), parsed.order)
        cut = size - size % _ALIGNMENT if start >= mapped_end else 0
        editor.data[start : start + size] = bytes(size - cut)
        section[elf.TYPE], section[elf.SIZE] = _SHT_PROGBITS, 0  # readelf fails on a note section that is empty
        for other in editor.sections:
            if other[elf.OFFSET] >= start + size:
                other[elf.OFFSET] -= cut
    return editor.with_new_table(), texts
