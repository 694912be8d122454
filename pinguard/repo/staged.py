"""The repository as the commit being made would have it."""

from __future__ import annotations

import os

from pinguard.system import files
from pinguard.system.folders import nearest
from pinguard.system.git import Git, GitError
from pinguard.system.tree import GITLINK, Tree
from pinguard.values.errors import Unreadable


class Staged(Tree):
    """Reads from the index. A file that matches the index is read from disk, which is much quicker."""

    def __init__(self, top: str, index: str | None) -> None:
        super().__init__()
        self.index = index
        self._top = top
        self._git = Git(top, index)
        self._blobs: dict[str, str] = {}
        self._gitlinks: dict[str, str] = {}
        for entry in self._git.entries("ls-files", "-z", "--stage"):
            details, _, name = entry.partition("\t")
            mode, object_id, _stage = details.split()
            if mode == GITLINK:
                self._gitlinks[name] = object_id
            else:
                self._blobs[name] = object_id
        # Run by hand, pre-commit sets no index, and leaves on disk what it wants judged.
        unstaged = ("diff-files", "-z", "--name-only", "--ignore-submodules")
        self._unstaged = set(self._git.entries(*unstaged)) if index else set()

    def read(self, path: str, limit: int = files.MAX_TEXT) -> bytes:
        if not files.is_under(path, self._top):
            return super().read(path, limit)
        name = path[len(self._top) :].lstrip("/")
        try:
            if name in self._unstaged and name in self._blobs:
                return self._git.output("cat-file", "blob", self._blobs[name])
            if name not in self._blobs:
                for submodule, commit in self._gitlinks.items():
                    folder = os.path.join(self._top, submodule)
                    if files.is_under(name, submodule) and os.path.exists(os.path.join(folder, ".git")):
                        return Git(folder).output("cat-file", "blob", f"{commit}:{name[len(submodule) + 1 :]}")
        except GitError as error:
            raise Unreadable(str(error)) from None
        data = super().read(path, limit)
        if self.index and name not in self._blobs and os.path.realpath(path) == path:
            raise Unreadable(f"it would not be in the commit; run `git add {name}`")
        return data

    def list(self, folder: str, untracked: bool = False) -> list[str]:
        return super().list(folder, untracked)


def tree() -> Tree:
    """What is staged, inside a commit hook; else what is on disk."""
    index = os.environ.get("GIT_INDEX_FILE")
    top = nearest(os.getcwd(), ".git")
    if top is None or not (index or os.environ.get("PRE_COMMIT")):
        return Tree()
    index = index and os.path.join(top, index)  # git starts a hook at the top, which may then change its folder
    if index and nearest(os.path.dirname(top), ".git"):  # the commit may be that of the repository around this one
        own = os.path.realpath(Git(top).text("rev-parse", "--absolute-git-dir"))
        if "/.git/" in index and not files.is_under(os.path.realpath(index), own):
            return Tree()
    return Staged(top, index or None)
