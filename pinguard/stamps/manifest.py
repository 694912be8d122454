"""pinguard.json: the stamps of a folder, bound to the bytes of its files. docs/stamp-format.md is the specification."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from pinguard.stamps.binary import DATA, Binary
from pinguard.stamps.stamp import FORMAT, Stamp, from_dict, load_json
from pinguard.system.folders import MANIFEST
from pinguard.values.errors import Unreadable
from pinguard.values.findings import first_few

MAX_SIZE = 32 << 20
KERNELS = "op_impl/ai_core/tbe/kernel/"  # in an operator package; then come a SoC's short name and an operator's
_SOC_FOLDER = re.compile(rf"(?:^|/){KERNELS}(?!config/)([^/]+)/")


class Manifest(NamedTuple):
    stamps: tuple[Stamp, ...]
    files: Mapping[str, str]  # the SHA-256 of each, by its path in the folder
    # These two are for the next run of the step, which moves aside only what appeared during this one.
    kept: Collection[str] = ()  # the files that were there before it
    links: Mapping[str, str] = {}  # where each link that it made leads

    def render(self) -> bytes:
        data: dict[str, Any] = {"format": FORMAT, "stamps": [one.to_dict() for one in self.stamps], "files": self.files}
        data.update({key: value for key, value in (("kept", sorted(self.kept)), ("links", self.links)) if value})
        return (json.dumps(data, sort_keys=True, indent=1) + "\n").encode()

    @property
    def binary(self) -> Binary:
        return Binary(DATA, self.stamps, socs=tuple(sorted({soc for name in self.files if (soc := soc_of(name))})))


def soc_of(path: str) -> str:
    """The short name of the SoC, for a file among an operator package's kernels."""
    found = _SOC_FOLDER.search(path) if KERNELS in path else None
    return found[1].lower() if found else ""


def counts(name: str) -> bool:
    """Python writes bytecode beside the sources that it imports, and so does an installer."""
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


def compare(manifest: Manifest, present: Collection[str], hash_of: Callable[[str], str]) -> None:
    """Raises unless the files that are `present` are those of the manifest."""
    differences = {
        "changed": [
            name for name in sorted(manifest.files) if name in present and hash_of(name) != manifest.files[name]
        ],
        "went missing": sorted(name for name in manifest.files if name not in present),
        "appeared": sorted(name for name in present if name not in manifest.files),
    }
    if parts := [f"{first_few(names)} {how}" for how, names in differences.items() if names]:
        raise Unreadable(f"{', and '.join(parts)} since the folder was stamped")
