"""Just enough ELF to find our notes, the dynamic section and the symbols.

pyelftools takes a hundred times as long, which a load cannot afford.
"""

import os
import struct
from collections.abc import Container, Iterator

from pinguard.base.errors import Unreadable
from pinguard.binaries.stamp import (
    AICORE,
    LTO,
    OBJECT,
    PROGRAM,
    SHARED,
    UNKNOWN_CHIP,
    ByteOrder,
    Linkage,
    check_total_size,
    unpack_notes,
)
from pinguard.binaries.view import View

MAGIC = b"\x7fELF"
SECTION = b".note.pinguard\0"
# The section in which a compile under CMake puts its stamps. Its name keeps them apart from the stamps that get mapped,
# so that a guarded link can replace those of hundreds of objects by one merged set. Any other link keeps them as they
# are.
OBJECT_SECTION = b".note.pinguard.object\0"
SHT_PROGBITS, SHT_SYMTAB, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 1, 2, 7, 8, 11
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE = 1, 2, 3, 4
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH, _DT_FLAGS_1 = 0, 1, 5, 14, 15, 29, 0x6FFFFFFB
SHF_ALLOC, _PF_WRITE, _DF_1_NODEFLIB = 2, 2, 0x800
_ET_DYN = 3
_HEADER_SIZE_32, HEADER_SIZE_64 = 52, 64
_PROCESSORS = {62: "x86_64", 183: "aarch64", 0x1029: AICORE}
CHIPS = {0x930000: "a2a3", 0x940000: "a2a3", 0x990000: "a5", 0x8A0000: "310P"}
# Indices into a section header
NAME, TYPE, FLAGS, OFFSET, SIZE, LINK = 0, 1, 2, 4, 5, 6


class Elf:
    def __init__(self, view: View, has_sections: bool = True) -> None:
        """`has_sections` is false for a library in memory, which has no section table."""
        self.view = view
        head = view.head()
        if not head.startswith(MAGIC):
            raise Unreadable("it is not an ELF file")
        if head[4:6] not in (b"\1\1", b"\1\2", b"\2\1", b"\2\2"):  # the class, and the byte order
            raise Unreadable("its ELF header is truncated or damaged")
        self.wide = head[4] == 2
        self.order: ByteOrder = "little" if head[5] == 1 else "big"
        self._prefix = prefix = "<" if head[5] == 1 else ">"
        header = prefix + ("HHIQQQIHHHHHH" if self.wide else "HHIIIIIHHHHHH")
        view.require(16, struct.calcsize(header))
        fields = struct.unpack_from(header, head, 16)
        self._type, machine, _, _, phoff, shoff, self.flags, _, phsize, phnum, shsize, shnum, names = fields
        self.processor = _PROCESSORS.get(machine, "")
        self.is_aicore = self.processor == AICORE
        self.chip = CHIPS.get(self.flags, UNKNOWN_CHIP) if self.is_aicore else ""

        # type, offset, address, size in the file
        segment = prefix + ("I4xQQ8xQ16x" if self.wide else "III4xI12x")
        self.segments = self._table(segment, phoff, phsize, phnum)
        self._segment_flags = prefix + ("4xI48x" if self.wide else "24xI4x"), phoff, phsize, phnum
        for kind, offset, _, size in self.segments:
            if kind == PT_LOAD and size:
                view.require(offset, size)  # dlopen of a truncated library dies of SIGBUS

        self.section_format = prefix + ("IIQQQQIIQQ" if self.wide else "IIIIIIIIII")
        self.sections = []
        if shoff and has_sections:
            shnum = shnum or self._table(self.section_format, shoff, shsize, 1)[0][SIZE]  # extended numbering
            self.sections = self._table(self.section_format, shoff, shsize, shnum)
        self.table_offset = shoff
        self._tables_end = max(phoff + phsize * phnum, shoff + shsize * shnum)
        self.names_index = self.sections[0][LINK] if names == 0xFFFF and self.sections else names
        self.names = self._contents(self.names_index) if self.sections and self.names_index else b""

    def _table(self, layout: str, offset: int, entry_size: int, count: int) -> list[tuple[int, ...]]:
        if not count:
            return []
        if entry_size != struct.calcsize(layout):
            raise Unreadable("its ELF header is damaged")
        return list(struct.iter_unpack(layout, self.view.read(offset, entry_size * count)))

    def _contents(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise Unreadable("its ELF section table is damaged")
        return self.view.read(self.sections[index][OFFSET], self.sections[index][SIZE])

    def _segments_of(self, wanted: int) -> list[tuple[int, int]]:
        """The offset and the size of each segment of that type."""
        return [(offset, size) for kind, offset, _, size in self.segments if kind == wanted]

    def named(self, name: bytes) -> list[int]:
        """The indices of the sections called `name`.

        Our sections are found by name, not by type, because an AICore file's other note sections are not valid notes.
        """
        return [index for index, section in enumerate(self.sections) if self.names.startswith(name, section[NAME])]

    def stored(self) -> list[tuple[bytes, int, int]]:
        """The name, start and end of each section that has bytes in the file."""
        return [
            (self.names[one[NAME] : one[NAME] + 256].partition(b"\0")[0], one[OFFSET], one[OFFSET] + one[SIZE])
            for one in self.sections[1:]
            if one[TYPE] != SHT_NOBITS
        ]

    def extent(self) -> int:
        """The file's size by its own tables, for one that lies inside another."""
        ends = (*(end for _, _, end in self.stored()), *(offset + size for _, offset, _, size in self.segments))
        return int(max((self._tables_end, *ends)))

    def read_only_segments(self) -> list[tuple[int, int]]:
        """The offset and the size of each segment that is mapped and not writable."""
        both = zip(self.segments, self._table(*self._segment_flags))
        return [(at, size) for (kind, at, _, size), (flags,) in both if kind == PT_LOAD and not flags & _PF_WRITE]

    def marks(self) -> tuple[tuple[int, bytes], ...]:
        """The ELF header and the mapped notes, each with its offset. A copy in memory has the same bytes there."""
        loads, areas = self._segments_of(PT_LOAD), [(0, _HEADER_SIZE_32), *self._segments_of(PT_NOTE)]
        mapped = (
            (at, size) for at, size in areas if any(start <= at <= start + whole - size for start, whole in loads)
        )
        return tuple((at, self.view.read(at, size)) for at, size in mapped)

    @property
    def role(self) -> str:
        if self.is_aicore:
            return OBJECT
        if self._segments_of(PT_INTERP):
            return PROGRAM
        if self._type == _ET_DYN:
            return SHARED
        return LTO if b".gnu.lto_" in self.names else OBJECT

    def stamps(self, name: bytes = SECTION) -> list[tuple[bytes, bool]]:
        """Each encoded stamp in the sections of that name, and whether the loader would map it."""
        if self.names or name != SECTION:
            ours = [self.sections[index] for index in self.named(name)]
            areas = [(section[OFFSET], section[SIZE], bool(section[FLAGS] & SHF_ALLOC)) for section in ours]
        else:
            areas = [(offset, size, True) for offset, size in self._segments_of(PT_NOTE)]
        check_total_size(size for _, size, _ in areas)
        return [
            (text, allocated)
            for offset, size, allocated in areas
            for text in unpack_notes(self.view.read(offset, size), self.order, shared=not self.names)
        ]

    def symbols(
        self, kinds: Container[int] = (SHT_SYMTAB, SHT_DYNSYM), prefix: bytes = b""
    ) -> Iterator[tuple[str, int]]:
        """The name and the `st_info` of each defined symbol that begins with `prefix`, in the tables of those kinds."""
        layout = self._prefix + ("IBxH16x" if self.wide else "I8xBxH")  # the name, st_info, and the section
        for index, table in enumerate(self.sections):
            if table[TYPE] in kinds and prefix in (names := self._contents(table[LINK])):
                if table[SIZE] % struct.calcsize(layout):
                    raise Unreadable("its symbol table is damaged")
                for at, info, section in struct.iter_unpack(layout, self._contents(index)):
                    if section and names.startswith(prefix, at):
                        yield os.fsdecode(names[at : names.find(b"\0", at)]), info

    def _dynamic_tags(self) -> dict[int, list[int]]:
        layout = self._prefix + ("QQ" if self.wide else "II")
        tags: dict[int, list[int]] = {}
        offset, size = next(iter(self._segments_of(PT_DYNAMIC)), (0, 0))
        for tag, value in self._table(layout, offset, struct.calcsize(layout), size // struct.calcsize(layout)):
            if tag == _DT_NULL:
                break
            tags.setdefault(tag, []).append(value)
        return tags

    def linkage(self, base: int = 0) -> Linkage:
        """What the dynamic section asks of the loader.

        `base` is where a library in memory begins. The loader may have added it to the addresses in that section.
        """
        tags = self._dynamic_tags()
        tables = [
            offset + address - start
            for address in tags.get(_DT_STRTAB, ())
            for address in (address, address - base)
            for kind, offset, start, size in self.segments
            if kind == PT_LOAD and start <= address < start + size
        ]

        def strings(tag: int) -> Iterator[str]:
            for at in tags.get(tag, ()):
                if not tables or (end := next(self.view.find(b"\0", tables[0] + at), None)) is None:
                    raise Unreadable("its dynamic section is damaged: a name is missing")
                yield os.fsdecode(self.view.read(tables[0] + at, end - tables[0] - at))

        def folders(tag: int) -> tuple[str, ...]:
            return tuple(entry for path in strings(tag) if path for entry in path.split(":"))

        return Linkage(
            tuple(strings(_DT_NEEDED)),
            folders(_DT_RPATH),
            folders(_DT_RUNPATH) if _DT_RUNPATH in tags else None,
            "".join(list(strings(_DT_SONAME))[-1:]),
            not any(flags & _DF_1_NODEFLIB for flags in tags.get(_DT_FLAGS_1, ())),
        )
