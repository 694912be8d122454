"""/etc/ld.so.cache, which ldconfig writes. It is read directly, since a load starts no process."""

import os
import struct
from functools import lru_cache

from pinguard.system import files
from pinguard.system.watch import signature
from pinguard.values.errors import Unreadable

PATH = "/etc/ld.so.cache"
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("=4xII4xQ")  # name, path, and the processor features that it needs


@lru_cache(maxsize=1)
def _load(path: str, _revision: object) -> tuple[bytes, list[tuple[int, int]]]:
    try:
        data = files.read_bytes(path, 64 << 20)
        data = data[data.index(_MAGIC) :]  # before glibc 2.32, a table in an older format comes first
        (count,) = struct.unpack_from("=I", data, len(_MAGIC))
        table = data[_HEADER_SIZE : _HEADER_SIZE + count * _ENTRY.size]
        return data, [(name, file) for name, file, features in _ENTRY.iter_unpack(table) if not features]
    except (Unreadable, ValueError, struct.error):
        return b"", []  # the loader does without it as well


def paths(name: str = "") -> list[str]:
    """The files that it lists for `name`, or for any, in its order."""
    data, entries = _load(PATH, signature(PATH))
    wanted = os.fsencode(name) + b"\0" * bool(name)
    listed = entries if wanted in data else ()
    return [os.fsdecode(data[file : data.find(b"\0", file)]) for key, file in listed if data.startswith(wanted, key)]
