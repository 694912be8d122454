"""Putting stamps on a finished file: an appended ELF note where possible, else a sidecar.

objcopy refuses AICore files or moves their sections. So the note, a copy of the section names and a new section table
go after the end of the file, and of its own bytes only e_shoff and e_shnum change. A file can be larger than memory, so
the result comes in chunks.

The size of a stamp is limited, so `with_sources` spreads a long list of sources over several copies of the stamp.
"""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterable, Iterator, Mapping

from pinguard.base import files
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SIDECAR
from pinguard.binaries import elf, reader
from pinguard.binaries.facts import Fact
from pinguard.binaries.stamp import MAX_STAMP, Stamp, StampedSources, by_project, pack_notes, unpack_notes
from pinguard.binaries.view import Edit, View, of_bytes

_SHN_LORESERVE = 0xFF00
_ALIGNMENT = 64  # at least that of any section that is not mapped


def _spread(empty: Stamp, entries: list[tuple[str, str]], facts: list[Fact]) -> list[Stamp]:
    """Halves the two lists until each part fits into a copy of the stamp `empty`."""
    stamp = empty._replace(sources=frozenset(entries), untraced=frozenset(facts))
    # A JSON object holds a name once, so two contents of one file need two stamps.
    fits = len(dict(entries)) == len(entries) and len(stamp.encode()) <= MAX_STAMP
    half = (len(entries) + len(facts)) // 2
    if fits or not half:
        return [stamp]
    cut = max(half - len(entries), 0)
    return _spread(empty, entries[:half], facts[:cut]) + _spread(empty, entries[half:], facts[cut:])


def with_sources(stamp: Stamp, project: str, stamped: StampedSources) -> list[Stamp]:
    """As many copies of `stamp` as it takes to hold all of `stamped`."""
    return _spread(stamp._replace(project=project), sorted(stamped.entries), sorted(stamped.facts))


def merged(stamps: Iterable[Stamp]) -> list[Stamp]:
    """Equivalent stamps that name each source only once. Hundreds of objects may have read the same headers."""
    stamps = list(stamps)
    stamped = by_project(stamps)
    steps = (one if one.sources is None else one._replace(sources=frozenset(), untraced=frozenset()) for one in stamps)
    result = []
    for stamp in dict.fromkeys(steps):
        if stamp.sources is not None and stamp.project in stamped:  # the first of a project takes all its sources
            result += with_sources(stamp, stamp.project, stamped.pop(stamp.project))
        else:
            result.append(stamp)
    return result


class _Editor:
    def __init__(self, view: View) -> None:
        self.parsed = elf.Elf(view)
        self.sections = [list(section) for section in self.parsed.sections]
        self.kept = view.size  # the file's own bytes end here
        self.edits: list[Edit] = []  # changes to the bytes that are kept
        self._added = bytearray()

    @property
    def size(self) -> int:
        return self.kept + sum(len(new) - size for _, size, new in self.edits) + len(self._added)

    def unmapped(self, name: bytes) -> list[list[int]]:
        found = (self.sections[index] for index in self.parsed.named(name))
        return [section for section in found if not section[elf.FLAGS] & elf.SHF_ALLOC]

    def add(self, block: bytes, alignment: int) -> int:
        """Appends `block` to the file, and returns the offset at which it begins."""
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


def _with_note(view: View, texts: list[str], name: bytes = elf.SECTION, is_restamp: bool = False) -> Iterator[bytes]:
    """The ELF file `view` with the encoded stamps `texts` in the section `name`, which is not mapped.

    The file may have such a section already, since a linker concatenates its inputs' notes. That section is replaced,
    so that one name finds every stamp. `is_restamp` says that `view` is an earlier result of this function. The note
    that was added then is cut off, so that the file does not grow each time.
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
    editor.fill(section, pack_notes(texts, editor.parsed.order), 4)
    editor.fill(names_section, names, 1)
    return editor.with_new_table()


def append_note(data: bytes, texts: list[str], name: bytes = elf.SECTION) -> bytes:
    """`_with_note`, for a file that is in memory."""
    return b"".join(_with_note(of_bytes(data), texts, name))


def _take_out(view: View, name: bytes) -> tuple[Iterator[bytes], list[bytes]]:
    """A linked file with its unmapped section `name` emptied, and the encoded stamps that were in it."""
    editor = _Editor(view)
    parsed, texts = editor.parsed, []
    table_size = len(parsed.sections) * struct.calcsize(parsed.section_format)
    mapped_end = max((offset + size for _, offset, _, size in parsed.segments), default=0)
    if parsed.table_offset + table_size == view.size:
        editor.kept = parsed.table_offset
    # The last section goes first, so that no cut moves a section that is still to be read.
    for section in sorted(editor.unmapped(name), key=lambda section: -section[elf.OFFSET]):
        start, size = section[elf.OFFSET], section[elf.SIZE]
        texts += unpack_notes(b"".join(view.part(start, size).chunks()), parsed.order)
        cut = size - size % _ALIGNMENT if start >= mapped_end else 0
        editor.edits.append((start, size, bytes(size - cut)))
        section[elf.TYPE], section[elf.SIZE] = elf.SHT_PROGBITS, 0  # readelf fails on a note section that is empty
        for other in editor.sections:
            if other[elf.OFFSET] >= start + size:
                other[elf.OFFSET] -= cut
    return editor.with_new_table(), texts


def _hash_is_kept_beside(path: str) -> bool:
    """Whether a .json of the same stem holds the file's hash, as in an operator package. CANN checks that hash."""
    try:
        data = json.loads(files.read_bytes(os.path.splitext(path)[0] + ".json", 16 << 20))
    except (Unreadable, ValueError, RecursionError):
        return False
    return isinstance(data, dict) and "sha256" in data


def write(
    path: str, stamps: list[Stamp], force_sidecar: bool = False, final: str = "", is_restamp: bool = False
) -> None:
    """Makes `path` carry `stamps`, in a note or in a sidecar.

    `final` is where the file will be moved afterwards. A restamp drops the note that was appended earlier.
    """
    with reader.Opened(path) as opened:
        view = opened.view
        has_room = view.head().startswith(elf.MAGIC) and elf.Elf(view).names
        inside = set(reader.describe(view, os.path.dirname(path)).stamps)
        if not force_sidecar and (set(stamps) == inside if is_restamp else set(stamps) <= inside):
            files.remove(path + SIDECAR)
        elif force_sidecar or not has_room or any(map(_hash_is_kept_beside, {path, final or path})):
            files.write_atomic(path + SIDECAR, reader.render_sidecar(stamps, view))
        else:
            files.remove(path + SIDECAR)
            stamped = _with_note(view, [one.encode() for one in stamps], is_restamp=is_restamp)
            files.write_atomic(path, stamped, opened.stat.mode)


def write_to_object(path: str, stamps: list[Stamp], is_restamp: bool) -> None:
    """Stamps an ELF object that a guarded link will take."""
    texts = [stamp.encode() for stamp in stamps]
    with reader.Opened(path) as opened:
        files.write_atomic(path, _with_note(opened.view, texts, elf.OBJECT_SECTION, is_restamp), opened.stat.mode)
    files.remove(path + SIDECAR)


def take_out_of(path: str, section: bytes) -> list[bytes]:
    """Takes the notes that a linker has concatenated out of its output, and returns their encoded stamps."""
    with reader.Opened(path) as opened:
        if not opened.view.head().startswith(elf.MAGIC):
            return []
        smaller, texts = _take_out(opened.view, section)
        if texts:
            files.write_atomic(path, smaller, opened.stat.mode)
    return texts


def shorten(path: str, shorter: Mapping[Stamp, Stamp]) -> None:
    """Replaces stamps in a linked file by shorter ones. JSON can end in spaces, so nothing in the file has to move."""
    if not shorter:
        return
    texts = {old.encode().encode("ascii"): new.encode().encode("ascii") for old, new in shorter.items()}
    with reader.Opened(path) as opened:
        edits = [(at, len(old), new.ljust(len(old))) for old, new in texts.items() for at in opened.view.find(old)]
        files.write_atomic(path, opened.view.edited(edits), opened.stat.mode)
