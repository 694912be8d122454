"""Finding the files that may count. A build and a load both ask here, so they cannot disagree on which those are."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Collection, Container, Iterable, Sequence

from pinguard.sources.tree import Look, Status, join, parents
from pinguard.system.digest import of_bytes


class _Walk:
    def __init__(self, look: Look, ignored: Container[str], within: Collection[str] | None) -> None:
        self._look, self._ignored, self._within = look, ignored, within
        self._on_the_way = {parent for folder in within or () for parent in parents(folder)}
        self._visited: set[str] = set()
        self.found: set[str] = set()

    def _is_wanted(self, name: str) -> bool:
        return self._within is None or any(one in self._within for one in (name, *parents(name)))

    def _leads_on(self, folder: str) -> bool:
        return folder in self._on_the_way or folder.endswith("..") or self._is_wanted(folder)

    def _inner(self, folder: str, name: str) -> str:
        if not folder.endswith(".."):
            return join(folder, name)
        root = os.path.realpath(self._look.path("."))  # the way may lead back to it, and its files keep their names
        return os.path.relpath(os.path.join(root, folder, name), root)

    def _enter(self, folder: str, above: tuple[Status | None, ...]) -> None:
        look, status = self._look, self._look.status(folder)
        if folder in self._visited or (status in above and os.path.islink(look.path(folder))):
            return  # such a link leads back to a folder above it
        self._visited.add(folder)
        listed, prefix = look.folder(folder), join(folder, "")
        self.found.update(name for one in listed.files if (name := prefix + one) not in self._ignored)
        for name in listed.folders:
            inner = self._inner(folder, name)
            if inner not in self._ignored and self._leads_on(inner) and look.coverage.may_reach(inner):
                self._enter(inner, (*above, status))

    def start_at(self, top: str) -> None:
        """`sources` spells this name out, so it counts whatever it is called, and whether or not git ignores it."""
        if self._leads_on(top) and self._look.status(top):
            if os.path.isfile(self._look.path(top)):
                self.found.add(top)
            else:
                self._enter(top, ())


def names(look: Look, ignored: Container[str], within: Collection[str] | None = None) -> list[str]:
    """Sorted. With `within`, only the files in and below those folders are sure to be among them."""
    walk = _Walk(look, ignored, within)
    for top in look.coverage.tops:
        walk.start_at(top)
    return sorted(look.coverage.select(walk.found))


def below(folder: str, sorted_names: Sequence[str]) -> list[str]:
    if folder == ".":
        return [name for name in sorted_names if not name.startswith("../")]
    after_the_slash = chr(ord("/") + 1)
    start, end = bisect_left(sorted_names, folder + "/"), bisect_left(sorted_names, folder + after_the_slash)
    return list(sorted_names[start:end])


def digest_of(sorted_names: Iterable[str]) -> str:
    return of_bytes(os.fsencode("\0".join(sorted_names)))
