"""Reading a stamped folder on disk."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from pinguard.stamps import manifest
from pinguard.stamps.binary import DATA, Binary
from pinguard.stamps.manifest import Manifest
from pinguard.system import files
from pinguard.system.digest import sha256_of
from pinguard.system.folders import MANIFEST
from pinguard.system.watch import are_untouched, is_settled
from pinguard.values.errors import Unreadable
from pinguard.values.memo import remember

Progress = Callable[[int, int], None]  # is told how many files are done, and how many there are
_PARTS_OF_A_PACKAGE = ("op_impl", "op_api", "op_proto", "version.info")
_MAX_KEPT = 64


class Listing(NamedTuple):
    """By path in the folder. Links are followed, since a wheel turns them into copies."""

    files: dict[str, os.stat_result]
    folders: dict[str, os.stat_result]


def _add(top: str, prefix: str, found: Listing, above: tuple[os.stat_result, ...]) -> None:
    for entry in os.listdir(f"{top}/{prefix}"):
        name = prefix + entry
        try:
            status = os.stat(f"{top}/{name}")
        except OSError:
            if os.path.lexists(f"{top}/{name}") and not os.path.islink(f"{top}/{name}"):
                raise
            continue  # a link to nothing, which no wheel would hold
        if not stat.S_ISDIR(status.st_mode):
            if manifest.counts(name):
                found.files[name] = status
        elif manifest.counts(name + "/") and not any(os.path.samestat(status, one) for one in above):
            found.folders[name] = status
            _add(top, name + "/", found, (*above, status))


def list_all(top: str) -> Listing:
    try:
        found = Listing({}, {".": os.stat(top)})
        _add(top, "", found, (found.folders["."],))
    except OSError as error:
        raise Unreadable(files.told(error)) from None
    return found


def sha256(path: str) -> str:
    try:
        return sha256_of(files.chunks(path))
    except Unreadable as error:
        raise Unreadable(f"{files.shown(path)}: {error}") from None


def is_stamped(top: str) -> bool:
    return os.path.lexists(os.path.join(top, MANIFEST))


def is_an_operator_package(top: str) -> bool:
    return any(os.path.exists(os.path.join(top, name)) for name in _PARTS_OF_A_PACKAGE)


def read_manifest(top: str) -> Manifest:
    try:
        text = files.read_bytes(os.path.join(top, MANIFEST), manifest.MAX_SIZE)
    except Unreadable as error:
        raise Unreadable(f"its {MANIFEST} cannot be read: {error}") from None
    return manifest.parse(text)


def _read(top: str, progress: Progress | None) -> tuple[Binary, dict[str, os.stat_result]]:
    """Also returns the status of all that the answer rests on."""
    if not is_stamped(top):
        if is_an_operator_package(top):
            return Binary(DATA), {}
        raise Unreadable(f"it is a folder, and has no {MANIFEST}; name the binaries in it")
    statuses = {MANIFEST: os.stat(top + "/" + MANIFEST)} if os.path.exists(top + "/" + MANIFEST) else {}
    found, listing, done = read_manifest(top), list_all(top), count()

    def hash_of(name: str) -> str:
        if progress:
            progress(next(done), len(found.files))
        return sha256(f"{top}/{name}")

    manifest.compare(found, listing.files, hash_of)
    return found.binary, {**statuses, **listing.files, **listing.folders}


def read(top: str, progress: Progress | None = None) -> Binary:
    """Raises `Unreadable` unless each file is as it was stamped."""
    return _read(top, progress)[0]


class Rereader:
    """Hashes a folder again only if some file or folder in it has another ctime or inode."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Binary, list[tuple[str, int, int]]]] = {}

    def read(self, top: str) -> Binary:
        found, seen = self._seen.get(top, (None, []))
        if found and are_untouched(seen):
            return found
        began = time.time_ns()
        found, statuses = _read(top, None)
        if statuses and is_settled(max(one.st_ctime_ns for one in statuses.values()), began):
            seen = [(f"{top}/{name}", one.st_ctime_ns, one.st_ino) for name, one in statuses.items()]
            remember(self._seen, top, (found, seen), _MAX_KEPT)
        return found
