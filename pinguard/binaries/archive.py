"""The members of a static library: GNU, BSD or thin."""

from __future__ import annotations

import os
from collections.abc import Iterator

from pinguard.base.errors import Unreadable
from pinguard.binaries.view import View

THIN = b"!<thin>\n"
MAGICS = (b"!<arch>\n", THIN)
_HEADER = 60
_NAME, _SIZE, _END = slice(0, 16), slice(48, 58), slice(58, 60)  # the fields of a member's header
_DAMAGED = "its archive headers are damaged"


def _number(field: bytes) -> int:
    if not field.strip().isdigit():
        raise Unreadable(_DAMAGED)
    return int(field)


def members(view: View) -> Iterator[tuple[str, View | None]]:
    """Each member's name and bytes. A thin archive's members are files of their own, and have None."""
    thin = view.read(0, 8) == THIN
    long_names = b""
    at = 8
    while at < view.size:
        header = view.read(at, _HEADER)
        if header[_END] != b"`\n":
            raise Unreadable(_DAMAGED)
        name, size, start = header[_NAME].rstrip(), _number(header[_SIZE]), at + _HEADER
        is_table = name in (b"/", b"//", b"/SYM64/")
        at = start if thin and not is_table else start + size + size % 2
        if name == b"//":
            long_names = view.read(start, size)
        if is_table:
            continue
        if name.startswith(b"#1/"):
            length = min(_number(name[3:]), size)
            name, start, size = view.read(start, length).rstrip(b"\0"), start + length, size - length
        elif name.startswith(b"/"):
            offset = _number(name[1:].rstrip(b" /").partition(b":")[0])  # after a colon: its place in a nested archive
            name = long_names[offset : offset + 4096].partition(b"\n")[0]
        yield os.fsdecode(name.rstrip(b"/")), None if thin else view.part(start, size)
