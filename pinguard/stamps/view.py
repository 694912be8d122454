"""A view of a binary: random access to its bytes, with bounds checked, be they in a file, a wheel or memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import IO

from pinguard.system.files import cause
from pinguard.values.errors import Unreadable

MAX_READ = 64 << 20
_CHUNK = 1 << 20


class View:
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size = size
        self._fetch = fetch

    def require(self, offset: int, size: int) -> None:
        if offset + size > self.size:
            raise Unreadable(f"it is truncated or damaged: it has {self.size} bytes and refers to {offset + size}")

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        if size > MAX_READ:
            raise Unreadable(f"it has a table larger than the limit of {MAX_READ >> 20} MiB")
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


def of_descriptor(descriptor: int, size: int) -> View:
    return View(size, lambda count, offset: os.pread(descriptor, count, offset))


def of_bytes(data: bytes | bytearray | memoryview) -> View:
    view = memoryview(data)
    view = view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
    return View(len(view), lambda count, offset: bytes(view[offset : offset + count]))


def of_stream(stream: IO[bytes], size: int) -> View:
    def fetch(count: int, offset: int) -> bytes:
        stream.seek(offset)
        return stream.read(count)

    return View(size, fetch)
