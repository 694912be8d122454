"""Reading a stamped folder on disk."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import count

from pinguard.stamps import manifest
from pinguard.stamps.binary import DATA, Binary
from pinguard.stamps.manifest import Manifest
from pinguard.system import files
from pinguard.system.answers import Memo
from pinguard.system.digest import sha256_of
from pinguard.system.disk import Disk, Stat
from pinguard.system.folders import MANIFEST
from pinguard.values.errors import Unreadable

Progress = Callable[[int, int], None]  # is told how many files are done, and how many there are
_PARTS_OF_A_PACKAGE = ("op_impl", "op_api", "op_proto", "version.info")


def list_all(top: str, disk: Disk) -> dict[str, Stat]:
    """The files that count, by their paths in the folder. Links are followed, since a wheel turns them into copies."""
    names = disk.files_below(top, lambda name: manifest.counts(name + "/"), follows_links=True)
    for error in disk.unreadable.values():
        raise Unreadable(files.told(error))
    stats = {name: disk.stat(f"{top}/{name}") for name in filter(manifest.counts, names)}
    return {name: found for name, found in stats.items() if found}  # no wheel would hold a link to nothing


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


def read(top: str, progress: Progress | None = None, disk: Disk | None = None) -> Binary:
    """Raises `Unreadable` unless each file is as it was stamped."""
    disk = disk or Disk()
    disk.note(top, f"{top}/{MANIFEST}")
    if not is_stamped(top):
        if is_an_operator_package(top):
            return Binary(DATA)
        raise Unreadable(f"it is a folder, and has no {MANIFEST}; name the binaries in it")
    found, present, done = read_manifest(top), list_all(top, disk), count()

    def hash_of(name: str) -> str:
        if progress:
            progress(next(done), len(found.files))
        return sha256(f"{top}/{name}")

    manifest.compare(found, present, hash_of)
    return found.binary


def read_again(top: str, memo: Memo) -> Binary:
    """`read`, which hashes the folder again only if something in it has changed."""
    if answer := memo.recall(top):
        found: Binary = answer.value
        return found
    disk = Disk()
    found = read(top, disk=disk)
    memo.keep(top, found, disk.watch())
    return found
