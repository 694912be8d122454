"""A stamped folder and its pinguard.json, which binds the stamps to the bytes of its files (docs/stamp-format.md)."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.digest import sha256_of
from pinguard.base.disk import Disk, Stat
from pinguard.base.errors import Unreadable
from pinguard.base.findings import first_few
from pinguard.base.folders import MANIFEST
from pinguard.binaries.reader import json_file, read_file
from pinguard.binaries.stamp import DATA, Binary, Stamp, dump_json, from_dict, load_json

KERNELS = "op_impl/ai_core/tbe/kernel/"  # in an operator package; then come a SoC's short name and an operator's
_SOC_FOLDER = re.compile(rf"(?:^|/){KERNELS}(?!config/)([^/]+)/")
_PARTS_OF_A_PACKAGE = ("op_impl", "op_api", "op_proto", "version.info")

ShowProgress = Callable[[int, int], None]  # is called with the number of files that are done, and the total


class Manifest(NamedTuple):
    stamps: tuple[Stamp, ...]
    files: Mapping[str, str]  # the SHA-256 of each, by its path in the folder
    # `kept` and `links` are for the next run of the step, which moves aside only what appeared during this run.
    kept: Collection[str] = ()  # the files that were there before the step ran
    links: Mapping[str, str] = {}  # the target of each link that the step made

    def render(self) -> bytes:
        optional = {"kept": sorted(self.kept), "links": self.links}
        return dump_json(self.stamps, {"files": self.files, **{key: value for key, value in optional.items() if value}})

    @property
    def binary(self) -> Binary:
        return Binary(DATA, self.stamps, socs=tuple(sorted({soc for name in self.files if (soc := soc_of(name))})))


def soc_of(path: str) -> str:
    """The short name of the SoC, for a file among an operator package's kernels."""
    found = _SOC_FOLDER.search(path) if KERNELS in path else None
    return found[1].lower() if found else ""


def counts(name: str) -> bool:
    """Whether a manifest covers the file. It leaves out bytecode, which Python and installers write later."""
    return name != MANIFEST and not name.endswith(".pyc") and "__pycache__/" not in name


def _is_inside(name: object) -> bool:
    return isinstance(name, str) and "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def parse(text: bytes) -> Manifest:
    data = load_json(text, MANIFEST)
    stamps, listed, kept, links = data.get("stamps"), data.get("files"), data.get("kept", []), data.get("links", {})
    if not all(map(isinstance, (stamps, listed, kept, links), (list, dict, list, dict))):
        raise Unreadable(f"its {MANIFEST} is damaged: a field is missing or has the wrong type")
    for name in (*data["files"], *kept, *links):
        if not _is_inside(name):
            raise Unreadable(f"its {MANIFEST} names a path that leaves the folder: {str(name)[:200]}")
    return Manifest(tuple(map(from_dict, data["stamps"])), data["files"], kept, links)


def compared(
    text: bytes, present: Collection[str], hash_of: Callable[[str], str], progress: ShowProgress | None
) -> Binary:
    """The `Binary` that the manifest `text` describes. Raises `Unreadable` unless the `present` files match it."""
    manifest, changed = parse(text), []
    for done, name in enumerate(sorted(manifest.files)):
        if progress:
            progress(done, len(manifest.files))
        if name in present and hash_of(name) != manifest.files[name]:
            changed.append(name)
    differences = {
        "changed": changed,
        "went missing": sorted(name for name in manifest.files if name not in present),
        "appeared": sorted(name for name in present if name not in manifest.files),
    }
    if parts := [f"{first_few(names)} {how}" for how, names in differences.items() if names]:
        raise Unreadable(f"{', and '.join(parts)} since the folder was stamped")
    return manifest.binary


def list_all(top: str, disk: Disk) -> dict[str, Stat]:
    """The files that a manifest covers, by their paths in the folder.

    Links are followed, since a wheel turns them into copies.
    """
    names = disk.files_below(top, lambda name: counts(name + "/"), follows_links=True)
    for error in disk.unreadable.values():
        raise Unreadable(files.told(error))
    stats = {name: disk.stat(f"{top}/{name}") for name in filter(counts, names)}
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
    return parse(json_file(os.path.join(top, MANIFEST), MANIFEST))


def read_folder(top: str, progress: ShowProgress | None = None, disk: Disk | None = None) -> Binary:
    """The folder as a `Binary`. Raises `Unreadable` unless each file is as it was stamped."""
    disk = disk or Disk()
    disk.note(top, f"{top}/{MANIFEST}")
    if not is_stamped(top):
        if is_an_operator_package(top):
            return Binary(DATA)
        raise Unreadable(f"it is a folder, and has no {MANIFEST}; name the binaries in it")
    text = json_file(os.path.join(top, MANIFEST), MANIFEST)
    return compared(text, list_all(top, disk), lambda name: sha256(f"{top}/{name}"), progress)


def read_path(path: str) -> Binary:
    """A file, or a stamped folder. Raises `Unreadable`."""
    return read_folder(path) if os.path.isdir(path) else read_file(path)
