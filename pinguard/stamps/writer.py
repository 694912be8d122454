"""Putting stamps on a finished file: an appended ELF note where possible, else a sidecar."""

import json
import os

from pinguard.stamps import elf, reader, sidecar
from pinguard.stamps.append import append_note
from pinguard.stamps.source import Source
from pinguard.stamps.stamp import Stamp
from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import Unreadable


def _hash_is_recorded(path: str) -> bool:
    """Operator packages keep an object's hash in a .json of the same stem, and CANN checks it."""
    try:
        data = json.loads(files.read_bytes(os.path.splitext(path)[0] + ".json", 16 << 20))
    except (Unreadable, ValueError, RecursionError):
        return False
    return isinstance(data, dict) and "sha256" in data


def _has_room(source: Source) -> bool:
    return source.head().startswith(elf.MAGIC) and bool(elf.Elf(source).names)


def write(path: str, stamps: list[Stamp], force_sidecar: bool = False, final: str = "") -> None:
    """Makes `path` carry `stamps`, which include any that are in it already. `final` is where it will be moved."""
    with reader.Opened(path) as opened:
        source = opened.source
        inside = reader.describe(source, os.path.dirname(path)).stamps
        if not force_sidecar and set(stamps) <= set(inside):
            files.remove(path + SIDECAR)
        elif force_sidecar or not _has_room(source) or any(map(_hash_is_recorded, {path, final or path})):
            files.write_atomic(path + SIDECAR, sidecar.render(stamps, source))
        else:
            files.remove(path + SIDECAR)
            stamped = append_note(b"".join(source.chunks()), [stamp.encode() for stamp in stamps])
            files.write_atomic(path, stamped, os.fstat(opened.descriptor).st_mode)
