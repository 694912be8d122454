"""The files of installed Python distributions, as their RECORDs list them.

Two distributions can own the same files, as triton and triton-ascend do. pip does not notice: it lets one overwrite the
other, and it deletes the shared files with whichever is removed first.
"""

from __future__ import annotations

import base64
import csv
import os
from importlib.metadata import Distribution, distributions
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pinguard.base import files, text
from pinguard.base.digest import sha256_of
from pinguard.base.errors import Unreadable


class Sharer(NamedTuple):
    """A distribution that owns some of another's files."""

    name: str
    version: str
    hashes: dict[str, str]  # of the shared files, as its own RECORD has them
    is_an_overlay: bool  # this one requires the other, so it is meant to be installed over it


def _metadata_of(one: Any) -> str:
    return str(one._path)  # no public attribute names the folder of the metadata


def _record(metadata: str) -> dict[str, str]:
    """The hash of each file in a RECORD, without bytecode and scripts, which are often removed or moved."""
    try:
        rows = list(csv.reader(text.read(os.path.join(metadata, "RECORD"), 1 << 28).split("\n")))
    except (Unreadable, csv.Error):
        return {}
    return {row[0]: row[1] for row in rows if row[1:] and not (row[0].endswith(".pyc") or row[0].startswith("../"))}


def _requires(one: Distribution, package: str) -> bool:
    try:
        needs = [need for need in map(Requirement, one.requires or ()) if canonicalize_name(need.name) == package]
    except InvalidRequirement:
        return False
    return any(not need.marker or need.marker.evaluate({"extra": ""}) for need in needs)


def sharers(package: str, folder: str) -> list[Sharer]:
    records = {_metadata_of(one): _record(_metadata_of(one)) for one in distributions(path=[folder])}
    names = {name for one in distributions(name=package, path=[folder]) for name in records.pop(_metadata_of(one))}
    found = []
    for metadata, record in sorted(records.items()):
        if shared := {name: record[name] for name in names & record.keys()}:
            one = Distribution.at(metadata)
            found.append(Sharer(one.metadata["Name"], one.version, shared, _requires(one, canonicalize_name(package))))
    return found


def _hash(path: str) -> str:
    try:
        raw = bytes.fromhex(sha256_of(files.chunks(path)))
    except Unreadable:
        return ""
    return "sha256=" + base64.urlsafe_b64encode(raw).decode().rstrip("=")


def lost(metadata: str) -> list[str]:
    folder = os.path.dirname(metadata)
    names = (name for name in _record(metadata) if not name.startswith(os.path.basename(metadata)))
    return [name for name in names if not os.path.lexists(os.path.join(folder, name))]


def overwritten(metadata: str, by: Sharer) -> list[str]:
    """The files of the distribution at `metadata` that have the content of `by` in place of their own."""
    folder, own = os.path.dirname(metadata), _record(metadata)
    differing = (name for name, content in by.hashes.items() if content and content != own.get(name))
    return sorted(name for name in differing if _hash(os.path.join(folder, name)) == by.hashes[name])
