"""Finding the traces of a device compiler in a file: AICore images (ELF files of device code), and its signature.

Every compile imports this module.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from pinguard.base.errors import Unreadable
from pinguard.binaries import elf, macho
from pinguard.binaries.view import View, of_descriptor

COMPILERS_SECTIONS = (b".aicore_binary", b"__aicore_rel_binary")  # where bisheng puts the device code that it made
_PACKED_SECTIONS = b".ascend.kernel."  # the prefix of the sections into which ascendc_library() packs device code
_ELF64, _AICORE = b"\x7fELF\x02\x01", b"\x29\x10"
CLANG = b" clang version "
# The date or the month that comes just before `CLANG` in a signature. BiSheng's host compiler has neither.
_BUILD = rb"((?<![^\0\n ])\d{4}-|BiSheng Compiler \d{6})[^\0\n ]*\Z"


def _image_at(view: View, offset: int) -> elf.Elf | None:
    """The AICore file that begins at `offset`. None for bytes that merely begin like one."""
    try:
        if view.read(offset + 18, 2) != _AICORE:
            return None
        image = elf.Elf(view.part(offset, view.size - offset))
        return elf.Elf(view.part(offset, image.extent())) if image.sections or image.segments else None
    except Unreadable:
        return None


def images(view: View) -> Iterator[tuple[int, elf.Elf]]:
    """The offset and the content of each AICore file in `view`, which may be one itself.

    The search does not look inside a file that it has found.
    """
    offsets = view.find(_ELF64)
    while (offset := next(offsets, None)) is not None:
        if image := _image_at(view, offset):
            yield offset, image
            offsets = view.find(_ELF64, offset + image.view.size)


def chips_in_sections(host: elf.Elf) -> tuple[str, ...]:
    """The chips of the images in the sections that CANN's tools make. The rest of the file is not read."""
    names = (*COMPILERS_SECTIONS, _PACKED_SECTIONS)
    if not any(name in host.names for name in names):
        return ()
    parts = (host.view.part(start, end - start) for name, start, end in host.stored() if name.startswith(names))
    return tuple(sorted({image.chip for part in parts for _, image in images(part)}))


def signatures(view: View) -> set[bytes]:
    """The lines that tell the builds of the compiler apart, by a date or a month:

    2026-03-04T11:53:02+08:00 clang version 15.0.5 (...)
    BiSheng Compiler 202505 clang version 15.0.5 (...)
    """
    found = set()
    for at in view.find(CLANG):
        if build := re.search(_BUILD, view.read(max(at - 40, 0), min(at, 40))):
            rest = view.read(at, min(200, view.size - at))
            found.add(build[0] + rest.replace(b"\n", b"\0").partition(b"\0")[0].rstrip())
    return found


def _views(paths: Iterable[str]) -> Iterator[tuple[str, View]]:
    for path in filter(os.path.isfile, paths):
        with open(path, "rb") as stream:
            yield path, of_descriptor(stream.fileno(), os.fstat(stream.fileno()).st_size)


def has_traces(path: str) -> bool:
    objects = (view for _, view in _views([path]) if view.head()[:4] in (elf.MAGIC, macho.MAGIC))
    return any(any(images(view)) or signatures(view) for view in objects)


def first_containing(needle: View, paths: Iterable[str]) -> str | None:
    """The first of the files that has `needle` in it."""
    return next((path for path, view in _views(paths) if view.contains(needle)), None)
