"""Which headers that a compile did not read could change it by appearing or vanishing.

A compiler lists the files that it read, but not the places where it looked in vain. So the search is done again here,
for each name that those files include. A *rival* is a file that was not read, and that

- lies where the compiler would look before it comes to the header that it did read, or
- has a name that one of the files tests with __has_include, or
- is a *twin*: an #include leads to it, and it equals a file that was read. Under `#pragma once`, gcc then neither reads
  nor lists it, though it would once the two differ. So a twin is an input as well.

A library is a rival too, once it appears where the linker has looked for it in vain.

A compile usually has no rival. A rival is harmless as long as it stays, as when its #include is switched off by an #if.
So what counts is a change in the set of rivals. That set can change only if the names in one of the searched folders
do, which is cheap to tell.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.files import folded
from pinguard.base.resolver import Lookup, Resolver
from pinguard.freshness.directives import Header, directives_of
from pinguard.freshness.record import Search, names_in


class Found(NamedTuple):
    rivals: tuple[str, ...]
    twins: tuple[str, ...]
    # The folders that were searched, and the files that can appear or vanish with no change in those folders' names.
    searched: tuple[str, ...]
    included: list[Lookup]  # the search for each included header, up to the folder where the compiler stopped
    tested: list[Lookup]


# A header, and the folder of the file that names it if the search begins there
_Request = tuple[Header, str]


def _tails(path: str) -> list[str]:
    """a/b/c.h, b/c.h and c.h for /a/b/c.h: every name by which the file can have been included."""
    parts = path.split("/")[1:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _Replay:
    """The search of one compile, done again."""

    def __init__(self, search: Search, read: Sequence[str], disk: Disk) -> None:
        self._search, self._read, self._disk = search, dict.fromkeys(read), disk
        self._resolver = Resolver(self._names, self._is_file)
        self.searched = dict.fromkeys((*search.quote_folders, *search.folders))
        self._for_quotes = tuple(self.searched)

    def _names(self, folder: str) -> frozenset[str]:
        self.searched[folder] = None
        return names_in(folder, self._disk)

    def _is_file(self, path: str) -> bool:
        if path in self._read or self._disk.is_file(path):
            return True
        if self._disk.stat(path) is None:
            self.searched[path] = None  # such as a broken link, whose target can appear with no new name in this folder
        return False

    def _look_up(self, header: Header, beside: str) -> Lookup:
        folders = self._for_quotes if header.is_quoted else self._search.folders
        lookup = self._resolver.look_up(header.name, (beside, *folders) if beside else folders)
        if ".." in header.name:  # spelled as on the compiler's list
            return lookup._replace(hits={folder: folded(path) for folder, path in lookup.hits.items()})
        return lookup

    def look_up(self, headers_by_file: Iterable[tuple[str, Iterable[Header]]]) -> dict[_Request, Lookup]:
        """Looks for each header in every folder of its search path. Each is given with the file that names it."""
        requests = (
            (header, path.rpartition("/")[0] if header.is_quoted else "")
            for path, headers in headers_by_file
            for header in headers
        )
        return {request: self._look_up(*request) for request in dict.fromkeys(requests)}

    @cached_property
    def _read_by_size(self) -> dict[int, list[str]]:
        by_size: dict[int, list[str]] = {}
        for path in self._read:
            if status := self._disk.stat(path):
                by_size.setdefault(status.size, []).append(path)
        return by_size

    def as_read(self, path: str) -> str | None:
        """The file on the compiler's list that is `path` or has the same content. None if there is none."""
        if path in self._read:
            return path
        status, digest_of = self._disk.stat(path), self._disk.digest
        same_size = self._read_by_size.get(status.size, ()) if status else ()
        return next((other for other in same_size if digest_of(other) == digest_of(path)), None)

    def unexplained(self, paths: Iterable[str], lookups: Iterable[Lookup]) -> list[str]:
        """The files among `paths`, which the compiler read, to which none of the lookups leads."""
        found = {self.as_read(path) for lookup in lookups for path in lookup.hits.values()}
        return [path for path in paths if path not in found]

    def as_far_as_it_went(self, lookup: Lookup, beside: str) -> Lookup | None:
        """Cuts the lookup off at the folder where the compiler stopped searching.

        That is the last hit that was read, and not the first, because of #include_next. If no hit was read, it is the
        first twin. Returns None if there is neither: the #include is switched off, and the compiler never looked.
        """
        read = [folder for folder, path in lookup.hits.items() if path in self._read]
        twins = (folder for folder, path in lookup.hits.items() if self.as_read(path))
        last = read[-1] if read else next(twins, None)
        if last is None:
            return None
        return lookup if last in self._search.maybe_later and last != beside else lookup.up_to(last)


def _guessed_headers(search: Search, unexplained: list[str], named: set[str]) -> list[Header]:
    """The names by which a macro or an option may have included the files that no plain #include explains."""
    given = tuple(folder + "/" for folder in (*search.quote_folders, *search.folders))
    paths = (path for path in unexplained if path.startswith(given) or named.isdisjoint(_tails(path)))
    return [Header(name, is_quoted=True) for path in paths for name in _tails(path)]


def find(search: Search, read: Sequence[str], disk: Disk) -> Found:
    """Repeats a compile's search for headers. `read` is the compiler's list, which begins with the source."""
    replay = _Replay(search, read, disk)
    directives = {path: directives_of(path, disk) for path in read}
    spelled = replay.look_up((path, directives[path].included) for path in read)
    unexplained = replay.unexplained(read[1:], spelled.values())
    headers = _guessed_headers(search, unexplained, {header.name for header, _ in spelled})
    by_macro = (path for path in read if directives[path].includes_by_macro)
    guessed = replay.look_up((path, headers) for path in ("", *by_macro))  # "" stands for the command
    # What is still unexplained came from the compiler's own folders, which it searches last.
    the_compilers = {name for path in replay.unexplained(unexplained, guessed.values()) for name in _tails(path)}

    included = []
    for (header, beside), lookup in {**guessed, **spelled}.items():
        if header.name not in the_compilers:
            if part := replay.as_far_as_it_went(lookup, beside):
                included.append(part)
        elif lookup.hits or (header, beside) in spelled:  # a guessed name counts only if a file has it
            included.append(lookup)
    tested = list(replay.look_up((path, directives[path].tested) for path in read).values())

    hits = (path for lookup in (*included, *tested) for path in lookup.hits.values())
    rivals = sorted({*hits, *filter(disk.is_file, search.missing_libraries)}.difference(read))
    twins = tuple(filter(replay.as_read, rivals))
    # A header that was only tested is watched by its own path. If it lies behind a link, or has a hidden or an absolute
    # name, it can vanish with no change in the names of a searched folder.
    only_tested = (path for lookup in tested for path in lookup.hits.values() if not replay.as_read(path))
    searched = dict.fromkeys((*replay.searched, *only_tested, *search.missing_libraries))
    return Found(tuple(rivals), twins, tuple(searched), included, tested)
