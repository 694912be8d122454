"""Saving a generated source that someone has patched by hand, before its step writes over it."""

from __future__ import annotations

import os

from pinguard.checking.scope import warn
from pinguard.stamps import binary, reader
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import Unreadable


def _was_edited(path: str) -> bool:
    """Its sidecar has the hash of what the step wrote."""
    if not (os.path.isfile(path + SIDECAR) and os.path.isfile(path) and os.path.getsize(path)):
        return False
    try:
        reader.read_file(path)
    except Unreadable:
        return reader.role_of(path) == binary.DATA
    return False


def keep_a_copy(path: str) -> None:
    """The copy is hidden, so that neither a glob nor `sources` takes it for a new source."""
    if _was_edited(path):
        folder, name = os.path.split(path)
        copy = os.path.join(folder, f".{name}.edited-{(of_file(path) or '')[:8]}")
        files.write_if_changed(copy, files.read_bytes(path, 1 << 32))
        warn(f"{files.shown(path)} was edited after it was generated, and is made again; the edit is in {copy}")
