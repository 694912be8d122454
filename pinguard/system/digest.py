"""Short digests of texts and of files."""

from __future__ import annotations

import os
from hashlib import blake2b

from pinguard.system import files
from pinguard.values.errors import Unreadable

__all__ = ["blake2b", "digest", "of_bytes", "of_file"]

_FILE_DIGEST_SIZE = 10  # stamps hold these, so it is part of their format


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def of_bytes(data: bytes) -> str:
    """What `of_file` gives for a file with that content."""
    return blake2b(data, digest_size=_FILE_DIGEST_SIZE).hexdigest()


def of_file(path: str) -> str | None:
    """None if it is gone, or cannot be read."""
    try:
        descriptor, size = files.open_regular(path)
    except Unreadable:
        return None
    try:
        hashed = blake2b(digest_size=_FILE_DIGEST_SIZE)
        while chunk := os.read(descriptor, min(size + 1, 1 << 20)):
            hashed.update(chunk)
        return hashed.hexdigest()
    except OSError:
        return None
    finally:
        os.close(descriptor)
