"""Adding stamps to a finished ELF file, and taking out those that have been replaced.

objcopy refuses AICore files or moves their sections. So the note, a copy of the section names and a new section table
go after the end of the file, and of its own bytes only e_shoff and e_shnum change. A file can be larger than
memory, so the result comes in chunks.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from pinguard.stamps import elf, notes
from pinguard.stamps.view import Edit, View, of_bytes

_SHN_LORESERVE = 0xFF00
_SHT_PROGBITS = 1
_ALIGNMENT = 64  # at least that of any section that is not mapped


class _Editor:
    def __init__(self, view: View) -> None:
        self.parsed = elf.Elf(view)
        self.sections = [list(section) for section in self.parsed.sections]
        self.kept = view.size  # the file's own bytes end here
        self.edits: list[Edit] = []  # of those
        self._added = bytearray()

    @property
    def size(self) -> int:
        return self.kept + sum(len(new) - size for _, size, new in self.edits) + len(self._added)

    def unmapped(self, name: bytes) -> list[list[int]]:
        found = (self.sections[index] for index in self.parsed.named(name))
        return [section for section in found if not section[elf.FLAGS] & elf.SHF_ALLOC]

    def add(self, block: bytes, alignment: int) -> int:
        """Returns where it begins."""
        self._added += bytes(-self.size % alignment) + block
        return self.size - len(block)

    def fill(self, section: list[int], block: bytes, alignment: int) -> None:
        section[elf.OFFSET], section[elf.SIZE] = self.add(block, alignment), len(block)

    def with_new_table(self) -> Iterator[bytes]:
        parsed, count = self.parsed, len(self.sections)
        if count >= _SHN_LORESERVE:
            self.sections[0][elf.SIZE], count = count, 0
        table = self.add(b"".join(struct.pack(parsed.section_format, *section) for section in self.sections), 8)
        shoff, width, shnum = (40, 8, 60) if parsed.wide else (32, 4, 48)
        header = (shoff, width, table.to_bytes(width, parsed.order)), (shnum, 2, count.to_bytes(2, parsed.order))
        yield from parsed.view.part(0, self.kept).edited([*header, *self.edits])
        yield bytes(self._added)


def append_note(data: bytes, texts: list[str], name: bytes = elf.SECTION) -> bytes:
    """`with_note`, for a file that is in memory."""
    return b"".join(with_note(of_bytes(data), texts, name))


def with_note(view: View, texts: list[str], name: bytes = elf.SECTION, is_restamp: bool = False) -> Iterator[bytes]:
    """The ELF file `view` with the encoded stamps `texts` in the section `name`, which is not mapped.

    A linker concatenates its inputs' notes. Such a section is replaced, so that one name finds every stamp.
    `is_restamp`: this function made `view`. The note that it added is cut off, so the file does not grow each time.
    """
    editor = _Editor(view)
    names, names_section = editor.parsed.names, editor.sections[editor.parsed.names_index]
    if earlier := editor.unmapped(name):
        section = earlier[-1]
        section[elf.TYPE] = elf.SHT_NOTE
        others = (one for one in editor.sections[1:] if one is not section and one is not names_section)
        if is_restamp and all(one[elf.OFFSET] <= section[elf.OFFSET] for one in others):
            editor.kept = section[elf.OFFSET]
    else:
        section = [len(names), elf.SHT_NOTE, 0, 0, 0, 0, 0, 0, 4, 0]
        editor.sections.append(section)
        names += name
    has_its_names = bool(earlier) and names_section[elf.OFFSET] < editor.kept
    editor.fill(section, notes.pack(texts, editor.parsed.order), 4)
    if not has_its_names:
        editor.fill(names_section, names, 1)
    return editor.with_new_table()


def take_out(view: View, name: bytes) -> tuple[Iterator[bytes], list[bytes]]:
    """A linked file with its unmapped section `name` emptied, and the encoded stamps that were in it."""
    editor = _Editor(view)
    parsed, texts = editor.parsed, []
    table_size = len(parsed.sections) * struct.calcsize(parsed.section_format)
    mapped_end = max((offset + size for _, offset, _, size in parsed.segments), default=0)
    if parsed.table_offset + table_size == view.size:
        editor.kept = parsed.table_offset
    # The last comes first, so that no cut moves a section that is still to be read.
    for section in sorted(editor.unmapped(name), key=lambda section: -section[elf.OFFSET]):
        start, size = section[elf.OFFSET], section[elf.SIZE]
        texts += notes.unpack(b"".join(view.part(start, size).chunks()), parsed.order)
        cut = size - size % _ALIGNMENT if start >= mapped_end else 0
        editor.edits.append((start, size, bytes(size - cut)))
        section[elf.TYPE], section[elf.SIZE] = _SHT_PROGBITS, 0  # readelf fails on a note section that is empty
        for other in editor.sections:
            if other[elf.OFFSET] >= start + size:
                other[elf.OFFSET] -= cut
    return editor.with_new_table(), texts
