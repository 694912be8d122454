"""Which headers that a compile did not read could change it by appearing or vanishing.

A compiler lists the files that it read, but not the places where it looked in vain. So the search is done again here,
for each name that those files include. A *rival* is a file that was not read, and that

- lies where the compiler would look before it comes to the header that it did read, or
- has a name that one of the files tests with __has_include, or
- is a *twin*: an #include leads to it, and it equals a file that was read. Under `#pragma once`, gcc then neither reads
  nor lists it, though it would once the two differ. So a twin is an input as well.

A compile usually has no rival. One that it has is harmless as long as it stays, as when an #include is switched off by
an #if. So what counts is a change in the set of rivals. That set can change only if the names in one of the searched
folders do, which is cheap to tell.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pinguard.records.directives import Header
from pinguard.records.disk import Disk
from pinguard.records.record import Search


class Request(NamedTuple):
    """One name that the compiler looked for."""

    header: Header
    includer_folder: str
    candidates: list[str]  # the existing files that it came to, in order
    holders: list[str]  # the folder in which each of those was found, and then those of any later ones
    is_test: bool = False
    goes_everywhere: bool = False  # if not, the compiler stopped at the last candidate, or never looked


class Found(NamedTuple):
    rivals: tuple[str, ...]
    twins: tuple[str, ...]
    searched: tuple[str, ...]  # the folders on whose names that rests, also those that do not exist
    requests: Sequence[Request] = ()


def _tails(path: str) -> list[str]:
    """a/b/c.h, b/c.h and c.h for /a/b/c.h: every name by which the file can have been included."""
    parts = path.split("/")[1:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _Finder:
    def __init__(self, search: Search, read: Sequence[str], disk: Disk) -> None:
        self._search, self._read, self._disk = search, dict.fromkeys(read), disk
        self.searched: dict[str, None] = {}
        self._places: dict[str, dict[str, str]] = {}  # name: each folder that has it, and its path there

    def _path_in(self, folder: str, name: str) -> str | None:
        for part in name.split("/"):
            if part.startswith("."):  # `Disk.names` leaves these out
                folder = os.path.realpath(f"{folder}/..") if part == ".." else os.path.normpath(f"{folder}/{part}")
            elif part:
                self.searched[folder] = None
                if part not in self._disk.names(folder):
                    return None
                folder = f"{folder}/{part}"
        if folder in self._read or self._disk.is_file(folder):
            return folder
        if self._disk.status(folder) is None:
            self.searched[folder] = None  # such as a link to nothing, whose target can appear with no new name here
        return None

    def index(self, names: Iterable[str]) -> None:
        """Looks for all names in each search folder at once, since a command can have dozens of folders."""
        by_first_part: dict[str, list[str]] = {}
        for name in names:
            self._places[name] = {}
            by_first_part.setdefault(name.partition("/")[0], []).append(name)
        dotted = {part for part in by_first_part if part.startswith(".")}
        for folder in (*self._search.quote_folders, *self._search.folders):
            self.searched[folder] = None
            for part in (self._disk.names(folder) & by_first_part.keys()) | dotted:
                for name in by_first_part[part]:
                    if path := self._path_in(folder, name):
                        self._places[name][folder] = path

    def request(self, header: Header, includer_folder: str) -> Request:
        """With the existing files that the header can be, in the order in which the compiler would come to them."""
        if header.name.startswith("/"):
            return Request(header, "", list(filter(None, [self._path_in("/.", header.name)])), ["/"])
        places = self._places[header.name].items()
        found = {folder: path for folder, path in places if header.is_quoted or folder in self._search.folders}
        if header.is_quoted and includer_folder and (beside := self._path_in(includer_folder, header.name)):
            found = {includer_folder: beside, **found}
        return Request(header, includer_folder, list(found.values()), list(found))

    @cached_property
    def _read_by_size(self) -> dict[int, list[str]]:
        by_size: dict[int, list[str]] = {}
        for path in self._read:
            if status := self._disk.status(path):
                by_size.setdefault(status.st_size, []).append(path)
        return by_size

    def as_read(self, path: str) -> str | None:
        """The file on the compiler's list that is this one, or that equals it."""
        if path in self._read:
            return path
        status, digest_of = self._disk.status(path), self._disk.content_digest
        same_size = self._read_by_size.get(status.st_size, ()) if status else ()
        return next((other for other in same_size if digest_of(other) == digest_of(path)), None)

    def count_that_were_tried(self, candidates: list[str]) -> int:
        """Up to the last one that was read, and not the first, because of #include_next. Or up to a twin."""
        read = [count for count, path in enumerate(candidates, 1) if path in self._read]
        twins = (count for count, path in enumerate(candidates, 1) if self.as_read(path))
        return read[-1] if read else next(twins, 0)


def _distinct(headers_by_file: Iterable[tuple[str, Iterable[Header]]]) -> list[tuple[Header, str]]:
    """Each distinct header, with the folder of the file that asks for it where that matters."""
    requests = (
        (header, path.rpartition("/")[0] if header.is_quoted else "")
        for path, headers in headers_by_file
        for header in headers
    )
    return list(dict.fromkeys(requests))


def _unspelled(search: Search, unaccounted: list[str], named: set[str]) -> list[str]:
    """The names by which files can have come through a macro or an option, and not through a name in an #include."""
    given = tuple(folder + "/" for folder in (*search.quote_folders, *search.folders))
    paths = (path for path in unaccounted if path.startswith(given) or named.isdisjoint(_tails(path)))
    return [name for path in paths for name in _tails(path)]


def find(search: Search, read: Sequence[str], disk: Disk) -> Found:
    """`read` is the compiler's list, which begins with the source."""
    finder = _Finder(search, read, disk)

    def look_for(headers_by_file: Iterable[tuple[str, Iterable[Header]]]) -> list[Request]:
        wanted = _distinct(headers_by_file)
        finder.index({header.name for header, _ in wanted})
        return [finder.request(header, folder) for header, folder in wanted]

    def unaccounted(requests: list[Request]) -> list[str]:
        found = {finder.as_read(path) for request in requests for path in request.candidates}
        return [path for path in read[1:] if path not in found]

    included = look_for((path, disk.directives(path).included) for path in read)
    names = _unspelled(search, unaccounted(included), {request.header.name for request in included})
    by_macro = (path for path in read if disk.directives(path).includes_by_macro)
    spelled = len(included)
    included += look_for((path, [Header(name, True) for name in names]) for path in ("", *by_macro))
    # What was read and is still no candidate came from the compiler's own folders, which it searches last.
    from_the_compiler = {name for path in unaccounted(included) for name in _tails(path)}

    tested = look_for((path, disk.directives(path).tested) for path in read)
    rivals = {path for request in tested for path in request.candidates}
    requests = [request._replace(is_test=True, goes_everywhere=True) for request in tested]
    for number, request in enumerate(included):
        is_the_compilers = request.header.name in from_the_compiler
        if not is_the_compilers:
            del request.candidates[finder.count_that_were_tried(request.candidates) :]
        rivals.update(request.candidates)
        requests.append(request._replace(goes_everywhere=is_the_compilers and number < spelled))
    unread = sorted(rivals.difference(read))
    return Found(tuple(unread), tuple(filter(finder.as_read, unread)), tuple(finder.searched), requests)
