"""Which files are the project's own: those that `sources` in pins.toml covers."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from pinguard.system import files, globs
from pinguard.system.folders import SYSTEM_FOLDERS


class Sources(NamedTuple):
    root: str  # the folder of pins.toml
    globs: tuple[str, ...]
    project: str
    # What the build writes is no source. These are real paths.
    build_folder: str = ""
    built_files: tuple[str, ...] = ()

    def select(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of the absolute `paths` that are the project's own, each with its name relative to pins.toml."""
        root = os.path.realpath(self.root)
        prefixes: dict[str, list[str]] = {}  # by folder
        path_by_name: dict[str, str] = {}
        for path in paths:
            if path.startswith(SYSTEM_FOLDERS) and not root.startswith(SYSTEM_FOLDERS):
                continue
            folder, _, name = path.rpartition("/")
            if folder not in prefixes:
                prefixes[folder] = self._prefixes(folder or "/", root)
            names = [prefix + name for prefix in prefixes[folder]]
            if os.path.islink(path):  # as in a tree of forwarding headers
                real, name = os.path.split(os.path.realpath(path))
                names += [prefix + name for prefix in self._prefixes(real, root)]
            path_by_name.update(dict.fromkeys(names, path))
        built = {os.path.relpath(path, root) for path in self.built_files}
        chosen: dict[str, str] = {}
        for name in globs.select_from(root, path_by_name, self.globs):
            if name not in built:
                chosen.setdefault(path_by_name[name], name)
        return chosen

    def _prefixes(self, folder: str, root: str) -> list[str]:
        """How the project can reach `folder`: as it was spelled, perhaps through a link, and by its real path."""
        real, spelled = os.path.realpath(folder), os.path.normpath(folder)
        if (self.build_folder and files.is_under(real, self.build_folder)) or "/CMakeFiles/" in real + "/":
            return []
        home = next((home for home in (self.root, root) if files.is_under(spelled, home)), None)
        if not (home or files.is_under(real, root) or any(glob.startswith("..") for glob in self.globs)):
            return []
        names = [os.path.relpath(real, root)]
        if home and (spelled == folder or os.path.realpath(spelled) == real):
            names.insert(0, os.path.relpath(spelled, home))
        return ["" if name == "." else name + "/" for name in dict.fromkeys(names)]
