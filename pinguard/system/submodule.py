"""Whether a submodule's checkout has fallen behind the commit that its repository has staged, as after a pull."""

from __future__ import annotations

import os

from pinguard.system import files
from pinguard.system.folders import nearest
from pinguard.system.tree import Tree
from pinguard.values.errors import Unreadable
from pinguard.values.identity import is_commit


def _git_folder(checkout: str) -> str:
    entry = os.path.join(checkout, ".git")
    pointer = files.read_listing(entry).strip() if os.path.isfile(entry) else ""
    return os.path.join(checkout, pointer.removeprefix("gitdir: ")) if pointer else entry


def _is_staged_as_it_is(tree: Tree, top: str, submodule: str) -> bool:
    """Tells the usual case with no process, since a load asks too. An index holds each commit id as raw bytes."""
    try:
        head = os.fsdecode(tree.read(os.path.join(_git_folder(submodule), "HEAD"))).strip()
        if head.startswith("ref: "):
            head = os.fsdecode(tree.read(os.path.join(_git_folder(submodule), head.removeprefix("ref: ")))).strip()
        index = tree.index or os.path.join(_git_folder(top), "index")
        tree.disk.note(index)
        return is_commit(head) and bytes.fromhex(head) in files.read_bytes(index, 1 << 30)
    except Unreadable:
        return False


def has_an_old(tree: Tree, submodule: str, path: str) -> bool:
    """Whether the file `path` in it may not be as the staged commit has it. Work on top of that commit is fine."""
    top = nearest(os.path.dirname(submodule), ".git")
    if not (top and os.path.lexists(os.path.join(submodule, ".git"))) or _is_staged_as_it_is(tree, top, submodule):
        return False
    from pinguard.system.git import Git, GitError  # a load must not pay for subprocess

    try:
        staged, git = tree.gitlink(submodule), Git(submodule)
        name = os.path.relpath(os.path.realpath(path), os.path.realpath(submodule))
        is_ahead = git.run("merge-base", "--is-ancestor", staged, "HEAD").returncode == 0
        return not is_ahead and git.run("diff", "--quiet", staged, "HEAD", "--", name).returncode != 0
    except (Unreadable, GitError):
        return False  # it is no submodule any more, or this machine has no git
