"""Just enough ELF to find our notes. pyelftools takes a hundred times as long, which a load cannot afford."""

import struct

from pinguard.base.errors import Unreadable
from pinguard.binaries.stamp import AICORE, UNKNOWN_CHIP, ByteOrder, check_total_size, unpack_notes
from pinguard.binaries.view import View

MAGIC = b"\x7fELF"
SECTION = b".note.pinguard\0"
# Where a compile under CMake puts its stamps. The name keeps them apart from the mapped ones, so that a guarded link
# can replace those of hundreds of objects by one merged set. Any other link keeps them as they are.
OBJECT_SECTION = b".note.pinguard.object\0"
SHT_PROGBITS, SHT_NOTE, SHT_NOBITS, SHF_ALLOC = 1, 7, 8, 2
_PF_WRITE = 2
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE = 1, 2, 3, 4
_ET_DYN = 3
_EM_AICORE = 0x1029
_PROCESSORS = {62: "x86_64", 183: "aarch64", _EM_AICORE: AICORE}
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
        if len(head) < 16 or head[4] not in (1, 2) or head[5] not in (1, 2):
            raise Unreadable("its ELF header is truncated or damaged")
        self.wide = head[4] == 2
        self.order: ByteOrder = "little" if head[5] == 1 else "big"
        self.prefix = prefix = "<" if head[5] == 1 else ">"
        header = prefix + ("HHIQQQIHHHHHH" if self.wide else "HHIIIIIHHHHHH")
        view.require(16, struct.calcsize(header))
        fields = struct.unpack_from(header, head, 16)
        self.type, self.machine, _, _, phoff, shoff, self.flags, _, phsize, phnum, shsize, shnum, names = fields

        # type, offset, address, size in the file
        segment = prefix + ("I4xQQ8xQ16x" if self.wide else "III4xI12x")
        self.segments = self._table(segment, phoff, phsize, phnum)
        self._segment_flags = prefix + ("4xI48x" if self.wide else "24xI4x"), phoff, phsize, phnum
        for kind, offset, _, size in self.segments:
            if kind == PT_LOAD and size:
                view.require(offset, size)  # dlopen of a truncated library dies of SIGBUS

        self.section_format = prefix + ("IIQQQQIIQQ" if self.wide else "IIIIIIIIII")
        if not has_sections:
            shoff = 0
        if shoff and not shnum:  # extended numbering
            shnum = self._table(self.section_format, shoff, shsize, 1)[0][SIZE]
        self.sections = self._table(self.section_format, shoff, shsize, shnum) if shoff else []
        self.table_offset = shoff
        self._tables_end = max(phoff + phsize * phnum, shoff + shsize * shnum)
        self.names_index = self.sections[0][LINK] if names == 0xFFFF and self.sections else names
        self.names = self._section_names()

    def _section_names(self) -> bytes:
        if not (self.sections and self.names_index):
            return b""
        if self.names_index >= len(self.sections):
            raise Unreadable("its ELF section table is damaged")
        return self.contents(self.sections[self.names_index])

    def _table(self, layout: str, offset: int, entry_size: int, count: int) -> list[tuple[int, ...]]:
        if not count:
            return []
        if entry_size != struct.calcsize(layout):
            raise Unreadable("its ELF header is damaged")
        return list(struct.iter_unpack(layout, self.view.read(offset, entry_size * count)))

    def contents(self, section: tuple[int, ...]) -> bytes:
        return self.view.read(section[OFFSET], section[SIZE])

    def named(self, name: bytes) -> list[int]:
        """Our sections are found by name: the other note sections of an AICore file are not valid notes."""
        return [index for index, section in enumerate(self.sections) if self.names.startswith(name, section[NAME])]

    @property
    def is_aicore(self) -> bool:
        return bool(self.machine == _EM_AICORE)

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

    def has_segment(self, kind: int) -> bool:
        return any(segment[0] == kind for segment in self.segments)

    def read_only_segments(self) -> list[tuple[int, int]]:
        """The offset and the size of each that is mapped and not writable."""
        both = zip(self.segments, self._table(*self._segment_flags))
        return [(at, size) for (kind, at, _, size), (flags,) in both if kind == PT_LOAD and not flags & _PF_WRITE]

    @property
    def is_shared(self) -> bool:
        return bool(self.type == _ET_DYN)

    @property
    def processor(self) -> str:
        return _PROCESSORS.get(self.machine, "")

    @property
    def chip(self) -> str:
        return CHIPS.get(self.flags, UNKNOWN_CHIP) if self.is_aicore else ""

    def stamps(self, name: bytes = SECTION) -> list[tuple[bytes, bool]]:
        """Each encoded stamp in the sections of that name, and whether the loader would map it."""
        if self.names or name != SECTION:
            ours = [self.sections[index] for index in self.named(name)]
            areas = [(section[OFFSET], section[SIZE], bool(section[FLAGS] & SHF_ALLOC)) for section in ours]
        else:
            areas = [(offset, size, True) for kind, offset, _, size in self.segments if kind == PT_NOTE]
        check_total_size(size for _, size, _ in areas)
        return [
            (text, allocated)
            for offset, size, allocated in areas
            for text in unpack_notes(self.view.read(offset, size), self.order, shared=not self.names)
        ]
