"""The symbols that a library exports, and whether dlsym would find one through it."""

from __future__ import annotations

import os
import struct

from pinguard.base.answers import Memo
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.binaries import elf, library, loader, reader

_SHT_DYNSYM = 11
_lookups = Memo()


def exported(path: str, prefix: str) -> list[str]:
    """The names that begin with `prefix`, and that it defines rather than refers to. Raises `Unreadable`."""
    with reader.Opened(path) as opened:
        parsed = elf.Elf(opened.view)
        table = next((section for section in parsed.sections if section[elf.TYPE] == _SHT_DYNSYM), None)
        layout = struct.Struct(parsed.prefix + ("I2xH16x" if parsed.wide else "I10xH"))  # a name, and its section
        if table is None or table[elf.LINK] >= len(parsed.sections) or table[elf.SIZE] % layout.size:
            raise Unreadable("its section of dynamic symbols is missing or damaged")
        names, wanted = parsed.contents(parsed.sections[table[elf.LINK]]), os.fsencode(prefix)
        symbols = layout.iter_unpack(parsed.contents(table)) if wanted in names else ()
        found = (at for at, section in symbols if section and names.startswith(wanted, at))
        return [os.fsdecode(names[at : names.find(b"\0", at)]) for at in found]


def _lookup(path: str, symbol: str, disk: Disk) -> tuple[bool, list[str]]:
    root, missing = library.read(path, disk), []
    if symbol in exported(path, symbol) or root is None:
        return root is not None, []
    disk.getenv(loader.VARIABLE)
    # The toolkit's set_env.sh puts the library's own folder on the path; a build need not have run it.
    host = loader.Host((os.path.dirname(path), *loader.new_process().variable))
    for one in loader.needed(root, host, disk):
        if one.library is None:
            missing.append(one.name)
        elif symbol in exported(one.library.path, symbol):
            return True, []
    return False, list(dict.fromkeys(missing))


def lookup(path: str, symbol: str) -> tuple[bool, list[str]]:
    """Whether dlsym would find the symbol through the library; and, if not, the needed libraries that are missing."""
    return _lookups.answer((path, symbol), lambda disk: _lookup(path, symbol, disk))
