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


def _names(root: str, top: str, disk: Disk) -> list[str]:
    path = os.path.join(root, top) if top else root
    if disk.is_file(path):
        return [top]
    below = filter(_counts, disk.files_below(path, _counts, follows_links=True))
    return [os.path.join(top, name) for name in below if disk.is_file(f"{path}/{name}")]


def _look(root: str, headers: tuple[str, ...], disk: Disk) -> dict[str, str]:
    names = [name for top in headers or ("",) for name in _names(root, top, disk)]
    return {name: sha256_of(files.chunks(os.path.join(root, name))) for name in names}


def contents(root: str, headers: tuple[str, ...], disk: Disk) -> dict[str, str]:
    """The hash of each file under `headers`, by its name. Raises `Unreadable`."""
    return answers.cached(("copy", root, headers), disk, lambda own: (_look(root, headers, own), True))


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
