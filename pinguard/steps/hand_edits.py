"""Saving a generated source that someone has patched by hand, before its step writes over it."""

from __future__ import annotations

import os

from pinguard.checking.scope import warn
from pinguard.stamps import binary, reader
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import ChangedSinceStamped, Unreadable


def _was_edited(path: str) -> bool:
    """Its sidecar has the hash of what the step wrote."""
    if not (os.path.isfile(path + SIDECAR) and os.path.isfile(path) and os.path.getsize(path)):
        return False
    try:
        reader.read_file(path)
    except Unreadable as error:
        return isinstance(error, ChangedSinceStamped) and reader.role_of(path) == binary.DATA
    return False


def keep_a_copy(path: str) -> None:
    """The copy is hidden, so that neither a glob nor `sources` takes it for a new source."""
    if not _was_edited(path):
        return
    copy = files.hidden_beside(path, ".edited-" + (of_file(path) or "")[:8])
    if not os.path.exists(copy):
        files.write_atomic(copy, files.chunks(path))
        warn(f"{files.shown(path)} was edited after it was generated; its step writes over that, so {copy} has a copy")
