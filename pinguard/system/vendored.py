"""A digest of a git pin's headers, by which a copy of them that has no .git is known for the commit's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from pinguard.system import cache, files
from pinguard.system.digest import sha256_of
from pinguard.system.watch import Watch

PREFIX = "sha256:"


def _names(root: str, name: str, watch: Watch, above: tuple[str, ...]) -> Iterator[str]:
    """Links are followed, and hidden files and bytecode are left out, since packing and installing changes those."""
    path = os.path.join(root, name)
    watch.add(path)
    if os.path.isfile(path):
        yield name
    elif (real := os.path.realpath(path)) not in above:
        for child in files.list_folder(path):
            if not (child.startswith(".") or child == "__pycache__"):
                yield from _names(root, os.path.join(name, child), watch, (*above, real))


def _look(root: str, headers: tuple[str, ...], watch: Watch) -> dict[str, str]:
    names = [name for top in headers or ("",) for name in _names(root, top, watch, ())]
    return {name: sha256_of(files.chunks(os.path.join(root, name))) for name in names}


def contents(root: str, headers: tuple[str, ...], watch: Watch) -> dict[str, str]:
    """The hash of each file under `headers`, by its name. Raises `Unreadable`."""
    found: dict[str, str] = cache.cached(
        ("copy", root, headers), watch, lambda seen: (_look(root, headers, seen), True)
    )
    return found


def digest(commit: str, hashes: Mapping[str, str]) -> str:
    """The commit goes in too, so that a digest which is left behind when the pin moves vouches for nothing."""
    lines = (commit, *(f"{hashes[name]} {name}" for name in sorted(hashes)))
    return PREFIX + sha256_of([os.fsencode("\0".join(lines))])
