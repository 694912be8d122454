"""Looking a name up in a list of folders, as a compiler looks for a header.

A compile asks for hundreds of names in dozens of folders, and nearly all of those places are empty. So a folder is
listed once, and only a name that is in the list costs a look at the disk.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import NamedTuple

from pinguard.base import files


class Lookup(NamedTuple):
    name: str
    tried: tuple[str, ...]  # the folders, in order
    hits: dict[str, str]  # the folders that have the file, in order, each with the file's path

    @property
    def misses(self) -> list[str]:
        return [folder for folder in self.tried if folder not in self.hits]

    def up_to(self, last: str) -> Lookup:
        """The lookup as it would be if the search had ended in the folder `last`."""
        tried = self.tried[: self.tried.index(last) + 1]
        return Lookup(self.name, tried, {folder: path for folder, path in self.hits.items() if folder in tried})


def _names_in(folder: str) -> frozenset[str]:
    return frozenset(files.list_folder(folder))


def _is_unlisted(part: str) -> bool:
    """Whether a folder's listing may lack this name though it exists, as for "..", a hidden file or a backup."""
    return part[:1] in ("", ".") or part[-1] == "~"


class Resolver:
    def __init__(
        self, names: Callable[[str], Collection[str]] = _names_in, is_file: Callable[[str], bool] = os.path.isfile
    ) -> None:
        """`names` lists a folder. It may leave out hidden files and an editor's backups."""
        self._names, self._is_file = cache(names), is_file
        self._folders_with = cache(self._find_folders_with)  # many names begin alike

    def _may_have(self, folder: str, part: str) -> bool:
        return part in self._names(folder) or _is_unlisted(part)

    def _find_folders_with(self, part: str, folders: tuple[str, ...]) -> list[str]:
        return [folder for folder in folders if self._may_have(folder, part)]

    def _path_in(self, folder: str, name: str) -> str | None:
        path = folder
        for part in name.split("/"):
            if part in ("", "."):
                continue
            if not self._may_have(path, part):
                return None
            path = f"{path}/{part}" if path != "/" else path + part
        return path if self._is_file(path) else None

    def look_up(self, name: str, folders: tuple[str, ...]) -> Lookup:
        """Tries all of the folders. An absolute name is tried as it is, which counts as the folder "/"."""
        if name.startswith("/"):
            return Lookup(name, ("/",), {"/": name} if self._is_file(name) else {})
        hits = {}
        for folder in self._folders_with(name.partition("/")[0], folders):
            if path := self._path_in(folder, name):
                hits[folder] = path
        return Lookup(name, folders, hits)

    def paths(self, names: Iterable[str], folders: tuple[str, ...]) -> list[str]:
        """The path of each file that has one of these names in one of these folders."""
        present = {entry for folder in folders for entry in self._names(folder)}
        likely = (name for name in names if (part := name.partition("/")[0]) in present or _is_unlisted(part))
        return [path for name in likely for path in self.look_up(name, folders).hits.values()]
