"""What the globs of `sources` cover. Every name here is relative to the folder of pins.toml, which itself is "."."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from pinguard.system import globs


class SourceGlobs(NamedTuple):
    """The setting `sources` of one pins.toml."""

    root: str  # the folder of that file
    patterns: tuple[str, ...]


def join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def split(name: str) -> tuple[str, str]:
    folder, _, last = name.rpartition("/")
    return folder or ".", last


def parents(name: str) -> list[str]:
    """The folders above a file or folder, up to the root or, for a name outside it, to the last ".."."""
    found = []
    while name != "." and not name.endswith(".."):
        name = split(name)[0]
        found.append(name)
    return found


def _has_a_wildcard(text: str) -> bool:
    return any(char in text for char in "*?[")


def _fixed_part(glob: str) -> str:
    """The folder or file above the first wildcard."""
    while _has_a_wildcard(glob):
        glob = os.path.dirname(glob)
    return glob or "."


def _may_lead_into(glob: str, folder: str) -> bool:
    if "." in (glob, folder):
        return True
    for wanted, part in zip(glob.split("/"), folder.split("/")):
        if "**" in wanted:
            return True
        if wanted != part and not (_has_a_wildcard(wanted) and globs.select([part], (wanted,))):
            return False
    return True


class Coverage:
    def __init__(self, root: str, patterns: tuple[str, ...]) -> None:
        self.root = root
        self._wanted = tuple(glob for glob in patterns if not glob.startswith("!"))
        self._left_out = tuple(glob[1:] for glob in patterns if glob.startswith("!"))
        self.leaves_the_root = any(glob.startswith("..") for glob in self._wanted)
        self.spelled_out = frozenset(glob for glob in self._wanted if not _has_a_wildcard(glob))
        self.tops = sorted(set(map(_fixed_part, self._wanted)))  # all that is covered lies at or below these

    def path(self, name: str) -> str:
        return self.root if name == "." else f"{self.root}/{name}"

    def left_out(self, names: Iterable[str]) -> set[str]:
        """Those that a glob with a ! matches. A name that is spelled out in `sources` stays in."""
        return set(globs.select_from(self.root, names, self._left_out)) - self.spelled_out if self._left_out else set()

    def select(self, names: Iterable[str]) -> list[str]:
        chosen = globs.select_from(self.root, names, self._wanted)
        left_out = self.left_out(chosen)
        return [name for name in chosen if name not in left_out] if left_out else chosen

    def may_reach(self, folder: str) -> bool:
        """Whether a file in or below `folder` can be covered. This only spares a walk the folders where none can."""
        if self.left_out([folder]):
            return any(top.startswith(folder + "/") for top in self.tops)
        if self.leaves_the_root and not folder.startswith(".."):
            return True
        is_outside = folder.startswith("..")
        return any(_may_lead_into(glob, folder) for glob in self._wanted if glob.startswith("..") == is_outside)
