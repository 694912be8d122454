"""A view of a binary: random access to its bytes, with bounds checked, be they in a file, a wheel or memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import IO

from pinguard.base.errors import Unreadable
from pinguard.base.files import cause

_MAX_READ = 64 << 20
_CHUNK, _FIRST_CHUNK = 1 << 20, 1 << 12
_KEPT_CHUNKS = 8

Edit = tuple[int, int, bytes]  # an offset, the number of bytes to replace there, and their replacement


class View:
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size = size
        self._fetch = fetch

    def require(self, offset: int, size: int) -> None:
        if offset + size > self.size:
            raise Unreadable(f"it is truncated or damaged: it has {self.size} bytes and refers to {offset + size}")

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        if size > _MAX_READ:
            raise Unreadable(f"it has a table larger than the limit of {_MAX_READ >> 20} MiB")
        try:
            data = self._fetch(size, offset)
        except OSError as error:
            raise Unreadable(cause(error)) from None
        if len(data) != size:
            raise Unreadable("it was truncated while being read")
        return data

    def head(self) -> bytes:
        return self.read(0, min(self.size, 64))

    def part(self, start: int, size: int) -> View:
        self.require(start, size)
        return View(size, lambda count, offset: self.read(start + offset, count))

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, _CHUNK):
            yield self.read(offset, min(_CHUNK, self.size - offset))

    def find(self, needle: bytes, start: int = 0) -> Iterator[int]:
        """Each offset of a short `needle`. It reads little if the caller stops at one that is near."""
        step = _FIRST_CHUNK
        while start < self.size:
            data, at = self.read(start, min(step + len(needle) - 1, self.size - start)), -1
            while (at := data.find(needle, at + 1)) >= 0:
                yield start + at
            start, step = start + step, min(2 * step, _CHUNK)

    def has_at(self, offset: int, other: View) -> bool:
        if not 0 <= offset <= self.size - other.size:
            return False
        return all(ours == theirs for ours, theirs in zip(self.part(offset, other.size).chunks(), other.chunks()))

    def contains(self, other: View) -> bool:
        return any(self.has_at(offset, other) for offset in self.find(other.head()))

    def edited(self, edits: Iterable[Edit]) -> Iterator[bytes]:
        """The chunks of the view, with the edits made."""
        done = 0
        for start, size, replacement in sorted(edits):
            if start < done:
                raise Unreadable("it is damaged: parts of it overlap")
            yield from self.part(done, start - done).chunks()
            yield replacement
            done = start + size
        yield from self.part(done, max(self.size - done, 0)).chunks()


def of_descriptor(descriptor: int, size: int) -> View:
    return View(size, lambda count, offset: os.pread(descriptor, count, offset))


def of_bytes(data: bytes | bytearray | memoryview) -> View:
    view = memoryview(data)
    view = view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
    return View(len(view), lambda count, offset: bytes(view[offset : offset + count]))


def of_stream(stream: IO[bytes], size: int) -> View:
    """A view of a stream. It keeps the last few chunks, since a compressed stream starts over at each seek back."""

    @lru_cache(_KEPT_CHUNKS)
    def chunk(start: int) -> bytes:
        stream.seek(start)
        return stream.read(_CHUNK)

    def fetch(count: int, offset: int) -> bytes:
        starts = range(offset - offset % _CHUNK, offset + count, _CHUNK)
        return b"".join(chunk(start)[max(offset - start, 0) : offset + count - start] for start in starts)

    return View(size, fetch)
