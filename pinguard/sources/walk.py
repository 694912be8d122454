"""Finding the files that may count. A build and a load both ask here, so they cannot disagree on which those are."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from stat import S_IFREG

from pinguard.sources.coverage import Coverage, join, parents
from pinguard.sources.names import CODE, files_that_may_count, folder_may_count, is_a_tools_folder
from pinguard.stamps import reader
from pinguard.system.digest import of_content
from pinguard.system.disk import Disk


def _in_folder(top: str, coverage: Coverage, disk: Disk, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    real_root = os.path.realpath(coverage.root)

    def name_of(below: str) -> str:
        """The way from outside may lead back to the root, whose files keep their names."""
        name = join(top, below) if below else top
        return os.path.relpath(os.path.join(real_root, name), real_root) if top.endswith("..") else name

    def enters(below: str) -> bool:
        name = name_of(below)
        if not (folder_may_count(below.rpartition("/")[2]) and is_wanted(name) and coverage.may_reach(name)):
            return False
        return not is_a_tools_folder(disk.entries(f"{coverage.path(top)}/{below}"))

    if is_a_tools_folder(disk.entries(coverage.path(top))):
        return
    for prefix, found in disk.walk(coverage.path(top), enters, follows_links=True):
        folder, path = name_of(prefix[:-1]), f"{coverage.path(top)}/{prefix}"
        types = disk.entries(path[:-1])
        regular = {name for name in found if types[name] == S_IFREG or disk.is_file(path + name)}
        yield from (join(folder, name) for name in files_that_may_count(regular))


def names(coverage: Coverage, disk: Disk, ignored: Container[str], within: Collection[str] | None = None) -> list[str]:
    """Sorted. With `within`, only the files in and below those folders are sure to be among them."""
    on_the_way = {parent for folder in within or () for parent in parents(folder)}

    def leads_on(name: str) -> bool:
        if within is None or name in on_the_way or name.endswith(".."):
            return True
        return any(one in within for one in (name, *parents(name)))

    found = set()
    # `sources` spells each top out, so that counts whatever it is called, and whether or not git ignores it.
    for top in filter(leads_on, coverage.tops):
        if disk.is_file(coverage.path(top)):
            found.add(top)
        elif disk.is_folder(coverage.path(top)):
            below_it = _in_folder(top, coverage, disk, lambda name: name not in ignored and leads_on(name))
            found.update(name for name in below_it if name not in ignored)
    return sorted(coverage.select(found))


def _has_stamps(disk: Disk, path: str) -> bool:
    return reader.has_stamps(path)


def is_built(path: str, disk: Disk) -> bool:
    """Whether a step wrote the file, though its name does not say so."""
    return not path.endswith(CODE) and disk.about(path, _has_stamps)


def below(folder: str, sorted_names: Sequence[str]) -> list[str]:
    if folder == ".":
        return [name for name in sorted_names if not name.startswith("../")]
    after_the_slash = chr(ord("/") + 1)
    start, end = bisect_left(sorted_names, folder + "/"), bisect_left(sorted_names, folder + after_the_slash)
    return list(sorted_names[start:end])


def digest_of(sorted_names: Iterable[str]) -> str:
    return of_content([os.fsencode("\0".join(sorted_names))])
