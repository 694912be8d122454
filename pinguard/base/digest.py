"""Short digests of texts and of files."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b, sha256
from typing import Protocol

from pinguard.base import files
from pinguard.base.errors import Unreadable

_FILE_DIGEST_SIZE = 10  # stamps hold digests of this size, so it is part of their format


class _Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...
    def hexdigest(self) -> str: ...


def of_chunks(hashed: _Hash, chunks: Iterable[bytes]) -> str:
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def sha256_of(chunks: Iterable[bytes]) -> str:
    """The hash in sidecars, manifests and pins.toml, which other tools can check too."""
    return of_chunks(sha256(), chunks)


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def of_content(chunks: Iterable[bytes]) -> str:
    """The digest by which stamps and records know a file's content."""
    return of_chunks(blake2b(digest_size=_FILE_DIGEST_SIZE), chunks)


def of_file(path: str) -> str | None:
    """The digest of a file's content. None if the file is gone, or cannot be read."""
    try:
        return of_content(files.chunks(path))
    except Unreadable:
        return None
