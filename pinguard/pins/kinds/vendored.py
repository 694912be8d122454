"""A digest of a git pin's headers, by which a copy of them that has no .git can be matched with its commit."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from pinguard.base import answers, files
from pinguard.base.digest import sha256_of
from pinguard.base.disk import Disk

PREFIX = "sha256:"
_OF_PACKAGING = ("__init__.py", "__init__.pyc", "__init__.pyi", "py.typed")
_MAX_SUSPECTS = 2000  # each file that is tried as an addition costs a digest of all the others


def _counts(name: str) -> bool:
    """Whether the digest covers the file. Hidden files and bytecode are left out, since packaging changes them."""
    last = name.rpartition("/")[2]
    return not (last.startswith(".") or last == "__pycache__")


def contents(root: str, headers: tuple[str, ...], disk: Disk) -> dict[str, str]:
    """The hash of each file under `headers`, by its name. Raises `Unreadable`."""

    def look(own: Disk) -> tuple[dict[str, str], bool]:
        names = list(headers)  # one may be a file itself
        for top in headers or ("",):
            below = own.files_below(os.path.join(root, top) if top else root, _counts, follows_links=True)
            names += (os.path.join(top, name) for name in below if _counts(name))
        paths = {name: os.path.join(root, name) for name in names}
        return {name: sha256_of(files.chunks(path)) for name, path in paths.items() if own.is_file(path)}, True

    return answers.cached(("copy", root, headers), disk, look)


def digest(commit: str, hashes: Mapping[str, str]) -> str:
    """The digest of the files' `hashes` and the commit.

    The commit goes in so that a digest which is left behind when the pin moves matches no copy.
    """
    lines = (commit, *(f"{hashes[name]} {name}" for name in sorted(hashes)))
    return PREFIX + sha256_of([os.fsencode("\0".join(lines))])


def is_of_packaging(name: str) -> bool:
    """Whether the file only serves to make a folder of headers a Python package."""
    return os.path.basename(name) in _OF_PACKAGING


def _suspects(hashes: Mapping[str, str]) -> Iterator[set[str]]:
    """The sets of files that may have been added to a copy, the likeliest first.

    An __init__.py need not be an addition, since the commit may have one of its own.
    """
    yield set()
    packaging = set(filter(is_of_packaging, hashes))
    yield packaging
    yield {name for name in packaging if hashes[name] == sha256_of([])}
    if len(hashes) <= _MAX_SUSPECTS:
        yield from ({name} if name in packaging else {name, *packaging} for name in hashes)


def identify(hashes: Mapping[str, str], digests: Sequence[tuple[str, str]]) -> tuple[str, set[str]]:
    """The commit that the copy is of, and the files that were added to the copy.

    The commit is empty if none matches.
    """
    for gained in _suspects(hashes):
        rest = {name: content for name, content in hashes.items() if name not in gained}
        for commit, wanted in digests:
            if digest(commit, rest) == wanted:
                return commit, gained
    return "", set()
