"""The user's files as pins.toml refers to them: their contents, and the commits of their submodules.

A `Tree` shows them as they lie on its `Disk`. Subclasses show them as staged, or as an edit would leave them.
"""

from __future__ import annotations

import os

from pinguard.base import files, text
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.folders import nearest
from pinguard.base.identity import is_commit

GITLINK = "160000"


class Tree:
    index: str | None = None  # git's index file, where it is not the usual one
    has_untracked_files = True

    def __init__(self, disk: Disk | None = None) -> None:
        self.disk = disk or Disk()

    def read(self, path: str, limit: int = files.MAX_TEXT) -> bytes:
        return self.disk.read(path, limit)

    def gitlink(self, path: str) -> str:
        """The commit that the repository around `path` has staged for that submodule."""
        from pinguard.base.git import Git, GitError  # late, because subprocess would slow every load

        top = nearest(os.path.dirname(path), ".git")
        if top is None:
            raise Unreadable("it is not in a git repository; ship the output of `pinguard export --format toml`")
        git = Git(top, self.index)
        try:
            self.disk.note(os.path.join(top, git.text("rev-parse", "--git-path", "index")))
            relative = os.path.relpath(path, top)
            commits = [commit for name, mode, commit in git.staged(relative) if (name, mode) == (relative, GITLINK)]
        except GitError as error:
            raise Unreadable("; ".join(filter(None, (str(error), error.fix)))) from None
        if not commits:
            raise Unreadable("it is not a submodule; add it with `git submodule add`")
        if len(commits) > 1:
            raise Unreadable("it has a merge conflict; resolve it and run `git add`")
        return commits[0]

    def list(self, folder: str) -> list[str]:
        """The files below `folder` that git does not ignore, relative to it."""
        from pinguard.base.git import Git  # late, because subprocess would slow every load

        if nearest(folder, ".git") is not None:
            others = ("--others", "--exclude-standard") if self.has_untracked_files else ()
            return sorted(set(Git(folder, self.index).entries("ls-files", "-z", "--cached", *others)))
        return sorted(self.disk.files_below(folder))


def submodules(top: str) -> dict[str, str]:
    """The path and URL of each submodule that the .gitmodules in `top` declares."""
    listed = text.read_or_empty(os.path.join(top, ".gitmodules"))
    sections = [text.assignments(section) for section in listed.split("[submodule")]
    return {os.path.join(top, section["path"]): section.get("url", "") for section in sections if "path" in section}


def submodule_around(path: str, start: str) -> str | None:
    """The submodule that holds `path`, in the repository around the folder `start`."""
    top = nearest(start, ".gitmodules")
    folders, real = submodules(top) if top else (), os.path.realpath(path)
    return next((folder for folder in folders if files.is_under(real, os.path.realpath(folder))), None)


def _git_folder(checkout: str) -> str:
    entry = os.path.join(checkout, ".git")
    pointer = files.read_listing(entry).strip() if os.path.isfile(entry) else ""
    return os.path.join(checkout, pointer.removeprefix("gitdir: ")) if pointer else entry


def _is_staged_as_it_is(tree: Tree, top: str, submodule: str) -> bool:
    """Whether the submodule's HEAD is in the index of the repository at `top`.

    The index holds commit ids as raw bytes. Searching it for those spares a load from running git.
    """
    try:
        head = os.fsdecode(tree.read(os.path.join(_git_folder(submodule), "HEAD"))).strip()
        if head.startswith("ref: "):
            head = os.fsdecode(tree.read(os.path.join(_git_folder(submodule), head.removeprefix("ref: ")))).strip()
        index = tree.index or os.path.join(_git_folder(top), "index")
        return is_commit(head) and bytes.fromhex(head) in tree.disk.read(index, 1 << 30)
    except Unreadable:
        return False


def why_outdated(tree: Tree, path: str, named_in: str) -> str:
    """A problem and its fix, if the file at `path` comes from an old checkout of a submodule. Otherwise "".

    That is so if HEAD lacks the commit that is staged for the submodule, and the file differs between the two. Work on
    top of that commit is fine. So is any file of a submodule that also holds `named_in`, the file that refers to
    `path`.
    """
    submodule = submodule_around(path, os.path.dirname(named_in))
    if not submodule or files.is_under(named_in, submodule) or not os.path.lexists(os.path.join(submodule, ".git")):
        return ""
    top = nearest(os.path.dirname(submodule), ".git")
    if not top or _is_staged_as_it_is(tree, top, submodule):
        return ""
    from pinguard.base.git import Git, GitError  # late, because subprocess would slow every load

    git, folder = Git(submodule), files.shown(submodule)
    name = os.path.relpath(os.path.realpath(path), os.path.realpath(submodule))
    try:
        for _, mode, commit in Git(top, tree.index).staged(os.path.relpath(submodule, top)):
            is_behind = mode == GITLINK and git.run("merge-base", "--is-ancestor", commit, "HEAD").returncode
            if is_behind and git.run("diff", "--quiet", commit, "HEAD", "--", name).returncode:
                return (
                    f"{files.shown(path)} is from an old checkout: the submodule {folder} is behind the commit that"
                    f" this repository has for it; run `git submodule update {folder}`, or keep it with"
                    f" `git add {folder}`"
                )
    except GitError as error:
        fix = error.fix or "repair the repository"
        return f"whether the submodule {folder} is up to date is unknown, since {error}; {fix}"
    return ""
