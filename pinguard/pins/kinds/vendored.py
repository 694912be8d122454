"""A digest of a git pin's headers, by which a copy of them that has no .git is known for the commit's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from pinguard.base import answers, files
from pinguard.base.digest import sha256_of
from pinguard.base.disk import Disk

PREFIX = "sha256:"
_OF_PACKAGING = ("__init__.py", "__init__.pyc", "__init__.pyi", "py.typed")
_MAX_SUSPECTS = 2000  # each costs a digest of all the others


def _counts(name: str) -> bool:
    """Hidden files and bytecode are left out, since packing and installing changes those."""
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
    """The commit goes in too, so that a digest which is left behind when the pin moves vouches for nothing."""
    lines = (commit, *(f"{hashes[name]} {name}" for name in sorted(hashes)))
    return PREFIX + sha256_of([os.fsencode("\0".join(lines))])


def is_of_packaging(name: str) -> bool:
    """Whether the file only serves to make a folder of headers a Python package."""
    return os.path.basename(name) in _OF_PACKAGING


def _suspects(hashes: Mapping[str, str]) -> Iterator[set[str]]:
    """The files that a copy may have gained, the likeliest first. The commit may have an __init__.py of its own."""
    yield set()
    packaging = set(filter(is_of_packaging, hashes))
    yield packaging
    yield {name for name in packaging if hashes[name] == sha256_of([])}
    if len(hashes) <= _MAX_SUSPECTS:
        yield from ({name} if name in packaging else {name, *packaging} for name in hashes)


def identify(hashes: Mapping[str, str], digests: Sequence[tuple[str, str]]) -> tuple[str, set[str]]:
    """The commit whose digest the copy has without some of its files, and those files. The commit is empty if none."""
    for gained in _suspects(hashes):
        rest = {name: content for name, content in hashes.items() if name not in gained}
        for commit, wanted in digests:
            if digest(commit, rest) == wanted:
                return commit, gained
    return "", set()
