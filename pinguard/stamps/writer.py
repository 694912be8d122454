"""Putting stamps on a finished file: an appended ELF note where possible, else a sidecar."""

import json
import os
from collections.abc import Mapping

from pinguard.stamps import elf, reader, sidecar
from pinguard.stamps.append import take_out, with_note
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
            stamped = with_note(view, [one.encode() for one in stamps], is_restamp=is_restamp)
            files.write_atomic(path, stamped, os.fstat(opened.descriptor).st_mode)


def write_to_object(path: str, stamps: list[Stamp], is_restamp: bool) -> None:
    """For an ELF object that a guarded link will take."""
    texts = [stamp.encode() for stamp in stamps]
    with reader.Opened(path) as opened:
        files.write_atomic(path, with_note(opened.view, texts, elf.OBJECT_SECTION, is_restamp), os.stat(path).st_mode)
    files.remove(path + SIDECAR)


def take_out_of(path: str, section: bytes) -> list[bytes]:
    """Takes the notes that a linker has concatenated out of its output, and returns their encoded stamps."""
    with reader.Opened(path) as opened:
        if not opened.view.head().startswith(elf.MAGIC):
            return []
        smaller, texts = take_out(opened.view, section)
        if texts:
            files.write_atomic(path, smaller, os.stat(path).st_mode)
    return texts


def shorten(path: str, shorter: Mapping[Stamp, Stamp]) -> None:
    """Replaces stamps in a linked file by shorter ones. JSON can end in spaces, so nothing in the file has to move."""
    if not shorter:
        return
    texts = {old.encode().encode("ascii"): new.encode().encode("ascii") for old, new in shorter.items()}
    with reader.Opened(path) as opened:
        edits = [(at, len(old), new.ljust(len(old))) for old, new in texts.items() for at in opened.view.find(old)]
        files.write_atomic(path, opened.view.edited(edits), os.stat(path).st_mode)
