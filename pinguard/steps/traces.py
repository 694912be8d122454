"""Which of the project's files went into a script's output, going by the output's own symbol table.

A report names no source file and nothing that was linked. But the symbol table has the name of each source, and the
symbols of each object. A name comes with no folder, so it is looked for in the whole project.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.binaries import archive, elf, manifest, reader
from pinguard.binaries.view import View
from pinguard.command.flags import SOURCES

_STT_FILE, _STB_GLOBAL = 4, 1


class _Names(NamedTuple):
    sources: frozenset[str]
    defined: frozenset[str]  # the linker makes a hidden symbol a local one, so a linked file's locals count too
    exported: frozenset[str]  # less the weak ones, which any number of objects may define


def _names_in(view: View) -> _Names:
    symbols = list(elf.Elf(view).symbols())
    return _Names(
        frozenset(os.path.basename(name) for name, info in symbols if info & 15 == _STT_FILE),
        frozenset(name for name, _ in symbols),
        frozenset(name for name, info in symbols if info >> 4 == _STB_GLOBAL),
    )


def _parts(paths: Iterable[str]) -> list[_Names]:
    """The names in each ELF file, and in each member of an archive. Any other file shows nothing."""
    found: list[_Names] = []
    for path in paths:
        with suppress(Unreadable), reader.Opened(path) as opened:
            is_archive = opened.view.head().startswith(archive.MAGICS)
            views = [view for _, view in archive.members(opened.view) if view] if is_archive else [opened.view]
            found.extend(map(_names_in, views))
    return found


def _needed_by(paths: Iterable[str]) -> set[str]:
    needed: set[str] = set()
    for path in paths:
        with suppress(Unreadable), reader.Opened(path) as opened:
            needed.update(map(os.path.basename, reader.describe(opened.view).links.needed))
    return needed


def files_in(folders: Iterable[str]) -> list[str]:
    """Less git's own, the installed Python packages and the stamped folders."""

    def below(top: str) -> Iterator[str]:
        def enters(name: str) -> bool:
            return not (name.endswith((".git", "-packages")) or manifest.is_stamped(f"{top}/{name}"))

        return (f"{top}/{name}" for name in Disk().files_below(top, enters))

    return list(dict.fromkeys(path for top in folders for path in below(top)))


def sources_of(outputs: Sequence[str], folders: Iterable[str]) -> list[str]:
    """The files in `folders` that the outputs name as their sources. A name that several files have says nothing."""
    names = {name for part in _parts(outputs) for name in part.sources if name.endswith(SOURCES)}
    namesakes = [path for path in files_in(folders if names else ()) if os.path.basename(path) in names]
    counts = Counter(map(os.path.basename, namesakes))
    return [path for path in namesakes if counts[os.path.basename(path)] == 1]


def linked_into(outputs: Sequence[str], paths: Sequence[str]) -> Iterator[str]:
    """The libraries among `paths` that the outputs need or are copies of, and the objects whose symbols they have."""
    made, needed = _parts(outputs if paths else ()), _needed_by(outputs)
    sources = {name for part in made for name in part.sources}
    defined = {name for part in made for name in part.defined}

    def is_taken(part: _Names) -> bool:
        is_named = not sources or part.sources <= sources  # strip removes the names of the sources
        return is_named and bool(part.exported & defined)

    def is_copied(part: _Names) -> bool:
        return bool(part.exported) and any(part.exported == one.exported for one in made)

    for path in paths:
        shows = is_taken if path.endswith((".o", ".a")) else is_copied
        if os.path.basename(path) in needed or any(map(shows, _parts([path]))):
            yield path
