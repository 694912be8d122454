"""Adding a note to a finished ELF file. The launcher comes here, so nothing slow is imported."""

import struct

from pinguard.stamps import elf, notes
from pinguard.stamps.source import of_bytes

_SHN_LORESERVE = 0xFF00


def append_note(data: bytes, texts: list[str], allocated: bool = False) -> bytes:
    """The ELF file `data` with a note of encoded stamps. Of its bytes only e_shoff and e_shnum change.

    objcopy refuses AICore files or moves their sections, so the note, a copy of the section names and
    a new section table go after the end. `allocated` is for an object: a linker then maps the note.
    """
    parsed = elf.Elf(of_bytes(data))
    sections = [list(section) for section in parsed.sections]
    result = bytearray(data)

    def place(block: bytes, alignment: int) -> int:
        result.extend(bytes(-len(result) % alignment) + block)
        return len(result) - len(block)

    # A linker concatenates its inputs' notes. That section is replaced, so one name finds every stamp.
    replaced = [index for index in parsed.ours() if not sections[index][elf.FLAGS] & elf.SHF_ALLOC]
    note = notes.pack(texts, parsed.order)
    offset = place(note, 4)
    if replaced and not allocated:
        sections[replaced[-1]][elf.OFFSET : elf.SIZE + 1] = offset, len(note)
    else:
        names = parsed.names + elf.SECTION_NAME
        sections[parsed.names_index][elf.OFFSET : elf.SIZE + 1] = place(names, 1), len(names)
        sections.append([len(parsed.names), elf.SHT_NOTE, elf.SHF_ALLOC * allocated, 0, offset, len(note), 0, 0, 4, 0])
    count = len(sections)
    if count >= _SHN_LORESERVE:
        sections[0][elf.SIZE], count = count, 0
    table = place(b"".join(struct.pack(parsed.section_format, *section) for section in sections), 8)
    shoff, width, shnum = (40, 8, 60) if parsed.wide else (32, 4, 48)
    result[shoff : shoff + width] = table.to_bytes(width, parsed.order)
    result[shnum : shnum + 2] = count.to_bytes(2, parsed.order)
    return bytes(result)
