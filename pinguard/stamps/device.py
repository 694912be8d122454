"""The traces of a device compiler in a file: AICore images, and its signature. Every compile comes here."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable

_ELF64, _AICORE = b"\x7fELF\x02\x01", b"\x29\x10"
_CLANG = b" clang version "


def image_offsets(data: bytes | mmap.mmap) -> list[int]:
    """Where the headers of AICore ELF files lie inside `data`."""
    offsets, at = [], 0
    while (at := data.find(_ELF64, at + 1)) > 0:
        if data[at + 18 : at + 20] == _AICORE:
            offsets.append(at)
    return offsets


def signatures(data: bytes | mmap.mmap) -> set[bytes]:
    """The lines like "2026-03-04T11:53:02+08:00 clang version 15.0.5 (...)". The date tells the builds apart."""
    found, at = set(), 0
    while (at := data.find(_CLANG, at + 1)) > 0:
        date = data[max(at - 40, 0) : at].replace(b"\n", b"\0").replace(b" ", b"\0").rpartition(b"\0")[2]
        if date[:4].isdigit() and date[4:5] == b"-":
            found.add(date + data[at : at + 200].replace(b"\n", b"\0").partition(b"\0")[0].rstrip())
    return found


def has_traces(path: str) -> bool:
    if not os.path.getsize(path):
        return False
    with mapped(path) as data:
        is_object = data[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe")  # and no precompiled header
        return is_object and (data[18:20] == _AICORE or bool(image_offsets(data) or signatures(data)))


def first_containing(needle: bytes, paths: Iterable[str]) -> str | None:
    """The first of the files that has `needle` in it."""
    for path in paths:
        if os.path.isfile(path) and os.path.getsize(path):
            with mapped(path) as data:
                if data.find(needle) >= 0:
                    return path
    return None


def mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
