"""What a build asks git about the project's files. A load never does.

With no repository or no git, the answers are empty. Then more files count, and never fewer.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.sources.coverage import Coverage, parents
from pinguard.system.folders import nearest
from pinguard.system.git import Git, GitError


def _list_files(folder: str, *options: str) -> list[str]:
    try:
        return Git(folder).entries("ls-files", "-z", *options) if nearest(folder, ".git") else []
    except GitError:
        return []


def ignored(coverage: Coverage) -> set[str]:
    """The names of the files and folders that git ignores."""
    whole_repository = [":/"] if coverage.leaves_the_root else []
    options = ("--others", "--ignored", "--exclude-standard", "--directory", *whole_repository)
    listed = {name.rstrip("/") for name in _list_files(coverage.root, *options)}
    if "." in listed:
        return set()  # the whole project lies in a folder that some other repository ignores
    # Git also names a folder that is not ignored itself, if all that it holds just now is.
    return listed - {parent for name in listed for parent in parents(name)}


def tracked(paths: Iterable[str]) -> set[str]:
    """Those of the absolute `paths` that are in the repository around them."""
    real = {path: os.path.realpath(path) for path in paths}
    tops = {nearest(folder, ".git") for folder in set(map(os.path.dirname, real.values()))}
    in_git = {f"{top}/{name}" for top in tops if top for name in _list_files(top)}
    return {path for path in real if real[path] in in_git}
