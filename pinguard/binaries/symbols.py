"""Whether dlsym would find a symbol through a library."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pinguard.base import answers
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.binaries import library, loader


@contextmanager
def _parsed(path: str) -> Iterator[Any]:
    from elftools.elf.elffile import ELFFile  # late: slow to import, and the answer is mostly cached

    try:
        with open(path, "rb") as stream:
            yield ELFFile(stream)
    except Exception as error:  # pyelftools raises whatever a damaged file happens to cause
        raise Unreadable(f"it is not a readable ELF library: {error}") from None


def _defines(path: str, name: str) -> bool:
    """Whether an ELF library exports `name`, as opposed to referring to it."""
    with _parsed(path) as parsed:
        hashes = next(parsed.iter_sections("SHT_GNU_HASH"), None)
        if hashes is not None:
            symbols = [hashes.get_symbol(name)]
        else:
            symbols = next(parsed.iter_segments("PT_DYNAMIC")).get_symbol_by_name(name) or []
        return any(symbol is not None and symbol["st_shndx"] != "SHN_UNDEF" for symbol in symbols)


def _lookup(path: str, symbol: str, disk: Disk) -> tuple[bool, list[str]]:
    def read(candidate: str) -> library.Library | None:
        disk.note(os.path.abspath(candidate))
        return library.read(candidate)

    root, missing = read(path), []
    if _defines(path, symbol) or root is None:
        return root is not None, []
    disk.getenv(loader.VARIABLE)
    # The toolkit's set_env.sh puts the library's own folder on the path; a build need not have run it.
    host = loader.Host((os.path.dirname(path), *loader.new_process().variable))
    for one in loader.needed(root, host, read):
        if one.library is None:
            missing.append(one.name)
        elif _defines(one.library.path, symbol):
            return True, []
    return False, list(dict.fromkeys(missing))


def lookup(path: str, symbol: str) -> tuple[bool, list[str]]:
    """Also returns, if it would not, the needed libraries that are missing."""
    return answers.cached(("symbol", path, symbol), Disk(), lambda disk: (_lookup(path, symbol, disk), True))


def exported(path: str) -> list[str]:
    """The names that a library defines. Empty if it cannot be read, since then nothing could load it either."""
    if not os.path.isfile(path):
        return []
    try:
        with _parsed(path) as parsed:
            table = next(parsed.iter_sections("SHT_DYNSYM"))
            return [symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF"]
    except Unreadable:
        return []
