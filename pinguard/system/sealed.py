"""Files that pinguard writes for itself. Each begins with a checksum of the rest, so a damaged one reads as none."""

from __future__ import annotations

import pickle
import zlib
from typing import TypeVar

from pinguard import __version__
from pinguard.system import files
from pinguard.values.errors import Unreadable

T = TypeVar("T")
_LAYOUT = 1  # raise this when a saved value changes its shape and the version stays the same


def _first_line(data: bytes) -> bytes:
    return f"pinguard {__version__}/{_LAYOUT} {len(data)} {zlib.crc32(data)}".encode()


def write(path: str, data: bytes, mode: int | None = None) -> None:
    files.write_atomic(path, _first_line(data) + b"\n" + data, mode)


def read(path: str) -> bytes | None:
    """None if the file is missing or damaged, or if another version of pinguard wrote it."""
    try:
        first_line, _, data = files.read_bytes(path, 1 << 30).partition(b"\n")
    except Unreadable:
        return None
    return data if first_line == _first_line(data) else None


def save(path: str, value: object) -> None:
    """Only for a build folder: a pickle can run code, and so can the build rules that lie beside it."""
    write(path, pickle.dumps(value, protocol=5))


def load(path: str, kind: type[T]) -> T | None:
    data = read(path)
    value = None if data is None else pickle.loads(data)
    return value if isinstance(value, kind) else None
