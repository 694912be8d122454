"""Short digests that name states and contents."""

from __future__ import annotations

import os

from pinguard.system import files
from pinguard.values.errors import Unreadable

try:
    from _blake2 import blake2b  # hashlib would load OpenSSL, once per compile
except ImportError:
    from hashlib import blake2b

__all__ = ["blake2b", "digest", "of_file"]


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def of_file(path: str) -> str | None:
    """None if it is gone, or cannot be read."""
    try:
        descriptor, size = files.open_regular(path)
    except Unreadable:
        return None
    try:
        hashed = blake2b(digest_size=10)
        while chunk := os.read(descriptor, min(size + 1, 1 << 20)):
            hashed.update(chunk)
        return hashed.hexdigest()
    except OSError:
        return None
    finally:
        os.close(descriptor)
