"""/etc/ld.so.cache, which ldconfig writes. It is read directly, since a load starts no process."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from functools import lru_cache

from pinguard.system import files
from pinguard.system.disk import Disk, Stat
from pinguard.values.errors import Unreadable

PATH = "/etc/ld.so.cache"
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("=4xII4xQ")  # name, path, and the processor features that it needs


@lru_cache(maxsize=1)
def _load(path: str, _stat: Stat | None) -> tuple[bytes, bytes]:
    """All of it, and its table."""
    try:
        data = files.read_bytes(path, 64 << 20)
        data = data[data.index(_MAGIC) :]  # before glibc 2.32, a table in an older format comes first
        (count,) = struct.unpack_from("=I", data, len(_MAGIC))
    except (Unreadable, ValueError, struct.error):
        return b"", b""  # the loader does without it as well
    body = data[_HEADER_SIZE:]
    count = min(count, len(body) // _ENTRY.size)  # a damaged file may claim more than it has
    return data, body[: count * _ENTRY.size]


def paths(name: str = "") -> Iterator[str]:
    """The files that it lists for `name`, or for any, in its order."""
    data, table = _load(PATH, Disk().stat(PATH))
    wanted = os.fsencode(name) + b"\0" if name else b""
    if wanted not in data:  # much quicker than going through the table
        return
    for key, file, features in _ENTRY.iter_unpack(table):
        if data.startswith(wanted, key) and not features:
            yield os.fsdecode(data[file : data.find(b"\0", file)])
