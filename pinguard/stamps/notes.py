"""The notes that hold stamps, in ELF and Mach-O files alike.

A note is three 32-bit words (the size of the owner's name, the size of the stamp, and a type), then the owner's name,
then the stamp. The last two are padded to four bytes. A linker joins its inputs' notes, perhaps with zeros between.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from pinguard.values.errors import PinguardError, Unreadable

ByteOrder = Literal["little", "big"]

MAX_STAMP = 64 << 10
MAX_NOTES = 32 << 20
_OWNER = b"pinguard\0"
_PADDED_OWNER = _OWNER + b"\0\0\0"
_TYPE = 1
_HEADER_SIZE = 12


def checked_size(text: str) -> int:
    if len(text) > MAX_STAMP:
        raise PinguardError(f"the stamp would pass the limit of {MAX_STAMP >> 10} KiB; shorten the flags")
    return len(text)


def check_total_size(sizes: Iterable[int]) -> None:
    if sum(sizes) > MAX_NOTES:
        raise Unreadable(f"its notes are larger than the limit of {MAX_NOTES >> 20} MiB")


def pack(texts: list[str], order: ByteOrder) -> bytes:
    packed = []
    for text in texts:
        header = b"".join(word.to_bytes(4, order) for word in (len(_OWNER), checked_size(text), _TYPE))
        packed.append(header + _PADDED_OWNER + text.encode("ascii") + bytes(-len(text) % 4))
    return b"".join(packed)


def unpack(data: bytes, order: ByteOrder, shared: bool = False) -> list[bytes]:
    """The distinct stamps in `data`. A `shared` area, a PT_NOTE segment, has other owners' notes too."""
    start = len(_OWNER).to_bytes(4, order)
    found: dict[bytes, None] = {}
    done = 0
    while (at := data.find(_PADDED_OWNER, done + _HEADER_SIZE) - _HEADER_SIZE) >= 0:
        size = int.from_bytes(data[at + 4 : at + 8], order)
        text_at = at + _HEADER_SIZE + len(_PADDED_OWNER)
        end = text_at + size
        if data[at : at + 4] != start or end > len(data) or (not shared and data[done:at].strip(b"\0")):
            raise Unreadable("its stamp note is damaged")
        if size > MAX_STAMP:
            raise Unreadable(f"its stamp is larger than the limit of {MAX_STAMP >> 10} KiB")
        found[data[text_at:end]] = None
        done = end
    if not shared and data[done:].strip(b"\0"):
        raise Unreadable("its stamp note is damaged")
    return list(found)
