"""What a binary asks of the dynamic loader."""

import io
import os
from typing import Any, NamedTuple

from pinguard.stamps import elf, macho
from pinguard.stamps.source import Source
from pinguard.values.errors import Unreadable

_LC_RPATH = 0x8000001C
_LC_DYLIBS = (0xC, 0x80000018, 0x8000001F, 0x80000023)


class Linkage(NamedTuple):
    needed: tuple[str, ...] = ()
    rpaths: tuple[str, ...] = ()  # RPATH and RUNPATH entries
    inherited: bool = False  # they are DT_RPATH, which also holds for what its libraries need


class _Stream(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._at = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = (0, self._at, self._source.size)[whence] + offset
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(self._source.size - self._at, 0)
        data = self._source.read(self._at, left if size < 0 else min(size, left)) if left else b""
        self._at += len(data)
        return data


def _elf_file(source: Source) -> Any:
    from elftools.elf.elffile import ELFFile

    stream: Any = _Stream(source)
    return ELFFile(stream)


def _of_elf(source: Source) -> Linkage:
    if not elf.Elf(source).has_segment(elf.PT_DYNAMIC):
        return Linkage()
    try:
        tags = list(next(_elf_file(source).iter_segments("PT_DYNAMIC")).iter_tags())
    except Exception as error:  # pyelftools raises whatever a damaged file happens to cause
        raise Unreadable(f"its dynamic section is damaged: {error}") from None
    paths = [getattr(tag, "rpath", None) or getattr(tag, "runpath", "") for tag in tags]
    return Linkage(
        tuple(tag.needed for tag in tags if hasattr(tag, "needed")),
        tuple(entry for path in paths if path for entry in path.split(":")),
        not any(hasattr(tag, "runpath") for tag in tags),
    )


def _of_macho(source: Source) -> Linkage:
    needed, rpaths = [], []
    for part in macho.slices(source):
        for kind, command in macho.commands(part):
            text = os.fsdecode(command[int.from_bytes(command[8:12], "little") :].partition(b"\0")[0])
            if kind == _LC_RPATH:
                rpaths.append(text)
            elif kind in _LC_DYLIBS:
                needed.append(text)
    return Linkage(tuple(needed), tuple(rpaths))


def read(source: Source) -> Linkage:
    head = source.head()
    if head.startswith(elf.MAGIC):
        return _of_elf(source)
    return _of_macho(source) if macho.is_macho(head) else Linkage()


def defines(source: Source, name: str) -> bool:
    """Whether an ELF library exports `name`, as opposed to referring to it."""
    try:
        library = _elf_file(source)
        hashes = next(library.iter_sections("SHT_GNU_HASH"), None)
        if hashes is not None:
            symbols = [hashes.get_symbol(name)]
        else:
            symbols = next(library.iter_segments("PT_DYNAMIC")).get_symbol_by_name(name) or []
        return any(symbol is not None and symbol["st_shndx"] != "SHN_UNDEF" for symbol in symbols)
    except Exception as error:
        raise Unreadable(f"it is not a readable ELF library: {error}") from None
