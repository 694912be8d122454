"""Which commit a git checkout is at, and whether the files under its headers are that commit's.

Files are hashed against the commit, because `git status` misses an edit that keeps size and mtime,
and anything marked assume-unchanged.
"""

import os
import stat
from typing import NamedTuple

from pinguard.system import cache
from pinguard.system.digest import digest
from pinguard.system.folders import HEADERS
from pinguard.system.git import Git, GitError
from pinguard.system.tree import GITLINK
from pinguard.system.watch import Watch


class Worktree(NamedTuple):
    commit: str
    edited: str  # a digest of the edits
    edits: tuple[str, ...]
    files: tuple[str, ...]


def _watch_head(git: Git, watch: Watch) -> None:
    own, common = (os.path.join(git.folder, git.text("rev-parse", name)) for name in ("--git-dir", "--git-common-dir"))
    if not os.path.isdir(os.path.join(git.folder, ".git")):
        watch.add(os.path.join(git.folder, ".git"))
    for folder in (own, common):
        for name in ("HEAD", "packed-refs", "reftable/tables.list", "info/exclude"):
            watch.add(os.path.join(folder, name))
    branch = os.fsdecode(git.run("symbolic-ref", "--quiet", "HEAD").stdout).strip()
    if branch:
        watch.add(os.path.join(common, branch))


def _blob_id(path: str, length: int) -> str:
    import hashlib

    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        data = os.fsencode(os.readlink(path))
    elif stat.S_ISREG(mode):
        with open(path, "rb") as stream:
            data = stream.read()
    else:
        return "special"
    return (hashlib.sha1 if length == 40 else hashlib.sha256)(b"blob %d\0" % len(data) + data).hexdigest()


def _walk(root: str, name: str, nested: dict[str, str], watch: Watch, found: list[str]) -> None:
    path = os.path.join(root, name)
    watch.add(path)
    if os.path.isdir(path) and not (name and os.path.islink(path)):
        if name not in nested:
            for child in sorted(set(os.listdir(path)) - {".git"}):
                _walk(root, os.path.join(name, child), nested, watch, found)
    elif os.path.lexists(path):
        found.append(name)


def _without_case_twins(root: str, actual: dict[str, str], expected: dict[str, str]) -> None:
    """A file system that ignores case keeps one file for names that differ only in case. That is no edit."""
    twins: dict[str, list[str]] = {}
    for name in expected:
        twins.setdefault(name.casefold(), []).append(name)
    for name, blob in list(actual.items()):
        group = twins.get(name.casefold(), [])
        if group != [name] and blob in (expected[twin] for twin in group):
            paths = [os.path.join(root, twin) for twin in (name, *group)]
            if all(os.path.exists(path) and os.path.samefile(path, paths[0]) for path in paths):
                actual.pop(name, None)
                actual.update({twin: expected[twin] for twin in group})


def _edits(git: Git, actual: dict[str, str], expected: dict[str, str]) -> list[str]:
    changed = [name for name in actual if name in expected and actual[name] != expected[name]]
    plain = [n for n in changed if actual[n] != "special" and not os.path.islink(os.path.join(git.folder, n))]
    for start in range(0, len(plain), 500):  # git's line-end conversion may account for the difference
        batch = plain[start : start + 500]
        for name, blob in zip(batch, git.text("hash-object", "--", *batch).split()):
            if blob == expected[name]:
                changed.remove(name)
    untracked = [name for name in actual if name not in expected]
    if untracked:
        listing = git.run("check-ignore", "-z", "--stdin", stdin=os.fsencode("\0".join(untracked))).stdout
        # An ignored header is compiled like any other.
        ignored = {name for name in os.fsdecode(listing).split("\0") if not name.endswith(HEADERS)}
        untracked = [name for name in untracked if name not in ignored]
    return sorted((*changed, *untracked, *(name for name in expected if name not in actual)))


def _look(root: str, headers: tuple[str, ...], watch: Watch) -> Worktree:
    git = Git(root)
    _watch_head(git, watch)
    if not os.path.samefile(git.text("rev-parse", "--show-toplevel"), root):
        raise GitError("its .git is damaged")
    commit = git.resolve("HEAD")
    if commit is None:
        raise GitError("it has no commit")
    expected: dict[str, str] = {}
    nested: dict[str, str] = {}
    for record in git.records("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *headers):
        entry, _, name = record.partition("\t")
        mode, _, blob = entry.split()
        (nested if mode == GITLINK else expected)[name] = blob
    names: list[str] = []
    for top in headers or ("",):
        _walk(root, top, nested, watch, names)
    actual = {name: _blob_id(os.path.join(root, name), len(commit)) for name in names}
    _without_case_twins(root, actual, expected)
    edits = {name: actual.get(name) for name in _edits(git, actual, expected)}
    for name, wanted in nested.items():
        if os.path.lexists(os.path.join(root, name, ".git")):
            inner = _look(os.path.join(root, name), (), watch)
            if inner.commit != wanted or inner.edited:
                edits[name] = inner.commit + inner.edited
    edited = digest(ascii(edits)) if edits else ""
    return Worktree(commit, edited, tuple(edits), tuple({**expected, **actual}))


def examine(root: str, headers: tuple[str, ...], watch: Watch) -> Worktree:
    """`headers` are the folders to look at; none for the whole tree."""
    return Worktree(
        *cache.cached(("git", root, headers), watch, lambda seen: (tuple(_look(root, headers, seen)), True))
    )
