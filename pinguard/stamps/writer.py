"""Putting stamps on a finished file: an appended ELF note where possible, else a sidecar."""

import json
import os
from collections.abc import Mapping

from pinguard.stamps import elf, reader, sidecar
from pinguard.stamps.append import append_note, take_out
from pinguard.stamps.stamp import Stamp
from pinguard.stamps.view import View
from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import Unreadable


def _hash_is_kept_beside(path: str) -> bool:
    """Operator packages keep an object's hash in a .json of the same stem, and CANN checks it."""
    try:
        data = json.loads(files.read_bytes(os.path.splitext(path)[0] + ".json", 16 << 20))
    except (Unreadable, ValueError, RecursionError):
        return False
    return isinstance(data, dict) and "sha256" in data


def _has_room(view: View) -> bool:
    return view.head().startswith(elf.MAGIC) and bool(elf.Elf(view).names)


def is_elf(path: str) -> bool:
    with reader.Opened(path) as opened:
        return opened.view.head().startswith(elf.MAGIC)


def write(
    path: str, stamps: list[Stamp], force_sidecar: bool = False, final: str = "", is_restamp: bool = False
) -> None:
    """Makes `path` carry `stamps`. `final` is where it will be moved. A restamp drops the note that was appended."""
    with reader.Opened(path) as opened:
        view = opened.view
        inside = set(reader.describe(view, os.path.dirname(path)).stamps)
        if not force_sidecar and (set(stamps) == inside if is_restamp else set(stamps) <= inside):
            files.remove(path + SIDECAR)
        elif force_sidecar or not _has_room(view) or any(map(_hash_is_kept_beside, {path, final or path})):
            files.write_atomic(path + SIDECAR, sidecar.render(stamps, view))
        else:
            files.remove(path + SIDECAR)
            stamped = append_note(b"".join(view.chunks()), [one.encode() for one in stamps], is_restamp=is_restamp)
            files.write_atomic(path, stamped, os.fstat(opened.descriptor).st_mode)


def write_to_object(path: str, stamps: list[Stamp], is_restamp: bool) -> None:
    """For an ELF object that a guarded link will take."""
    texts = [stamp.encode() for stamp in stamps]
    stamped = append_note(files.read_bytes(path, 1 << 40), texts, elf.OBJECT_SECTION, is_restamp)
    files.write_atomic(path, stamped, os.stat(path).st_mode)
    files.remove(path + SIDECAR)


def take_out_of(path: str, section: bytes) -> list[bytes]:
    """Takes the notes that a linker has concatenated out of its output, and returns their encoded stamps."""
    data = files.read_bytes(path, 1 << 40)
    smaller, texts = take_out(data, section) if data.startswith(elf.MAGIC) else (data, [])
    if texts:
        files.write_atomic(path, smaller, os.stat(path).st_mode)
    return texts


def shorten(path: str, shorter: Mapping[Stamp, Stamp]) -> None:
    """Replaces stamps in a linked file by shorter ones. JSON can end in spaces, so nothing in the file has to move."""
    if shorter:
        data = files.read_bytes(path, 1 << 40)
        for old, new in shorter.items():
            old_text = old.encode()
            new_text = new.encode().ljust(len(old_text))
            data = data.replace(old_text.encode("ascii"), new_text.encode("ascii"))
        files.write_atomic(path, data, os.stat(path).st_mode)
