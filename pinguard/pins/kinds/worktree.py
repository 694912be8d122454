"""Which commit a git checkout is at, and whether the files under its headers are that commit's.

Files are hashed against the commit, because `git status` misses an edit that keeps size and mtime,
and anything marked assume-unchanged.
"""

import hashlib
import os
import stat
from collections.abc import Container, Iterator
from functools import partial
from typing import NamedTuple

from pinguard.base import answers, files
from pinguard.base.digest import digest, of_chunks
from pinguard.base.disk import Disk
from pinguard.base.folders import HEADERS
from pinguard.base.git import Git, GitError
from pinguard.base.tree import GITLINK

_SPECIAL = "special"  # in place of the id of a FIFO or a device


class Worktree(NamedTuple):
    commit: str
    edited: str  # a digest of the edits
    edits: tuple[str, ...]
    files: tuple[str, ...]  # the files that git ignores are left out, unless they are edits


def _watch_head(git: Git, disk: Disk) -> None:
    own, common = (os.path.join(git.folder, git.text("rev-parse", name)) for name in ("--git-dir", "--git-common-dir"))
    if not os.path.isdir(os.path.join(git.folder, ".git")):
        disk.note(os.path.join(git.folder, ".git"))
    for folder in (own, common):
        for name in ("HEAD", "packed-refs", "reftable/tables.list", "info/exclude"):
            disk.note(os.path.join(folder, name))
    branch = os.fsdecode(git.run("symbolic-ref", "--quiet", "HEAD").stdout).strip()
    if branch:
        disk.note(os.path.join(common, branch))


def _blob_id(path: str, length: int) -> str:
    mode = os.lstat(path).st_mode
    hashed = hashlib.sha1() if length == 40 else hashlib.sha256()
    if stat.S_ISLNK(mode):
        target = os.fsencode(os.readlink(path))
        return of_chunks(hashed, [b"blob %d\0" % len(target), target])
    if not stat.S_ISREG(mode):
        return _SPECIAL
    with open(path, "rb", buffering=0) as stream:
        hashed.update(b"blob %d\0" % os.fstat(stream.fileno()).st_size)
        return of_chunks(hashed, iter(partial(stream.read, 1 << 18), b""))


def _present(root: str, top: str, disk: Disk, nested: Container[str] = (), skipped: Container[str] = ()) -> list[str]:
    """The files and links at or below the name `top`. Raises OSError for a folder that cannot be listed."""

    def counts(name: str) -> bool:
        return name not in skipped and os.path.basename(name) != ".git"

    path = os.path.join(root, top) if top else root
    if not counts(top):
        return []
    if not disk.is_folder(path) or (top and os.path.islink(path)):
        return [top] if os.path.lexists(path) else []
    if top in nested:
        return []
    prefix = top + "/" if top else ""
    below = disk.files_below(path, lambda name: counts(prefix + name) and prefix + name not in nested)
    for error in disk.unreadable.values():
        raise error
    names = [prefix + name for name in below if counts(prefix + name)]
    disk.note(*(os.path.join(root, name) for name in names))
    return names


def _link_targets(root: str, names: list[str], is_all_code: bool, escapes: dict[str, str]) -> list[str]:
    """What the links among `names` lead to, and the links on the way. Those that leave `root` go into `escapes`."""
    targets = []
    for name in names:
        path = os.path.join(root, name)
        if not (os.path.islink(path) and os.path.exists(path)):
            continue
        real = os.path.realpath(path)
        if not files.is_under(real, root):
            if name.endswith(HEADERS) or (is_all_code and os.path.isdir(real)):
                escapes[name] = real
            continue
        parts = os.readlink(path).split("/")
        steps = (os.path.join(os.path.dirname(path), *parts[:count], "") + parts[count] for count in range(len(parts)))
        hops = [files.with_real_folder(one) for one in steps if os.path.islink(one)]
        targets += [os.path.relpath(one, root) for one in (*hops, real) if one.startswith(root + "/")]
    return list(dict.fromkeys(targets))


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


def _edits(git: Git, actual: dict[str, str], expected: dict[str, str], linked: list[str]) -> list[str]:
    """The files that are changed, missing or new. An ignored one counts if it is a header or if a link leads to it."""
    changed = {name for name in expected if actual.get(name) != expected[name]}
    regular = (name for name in changed if actual.get(name, _SPECIAL) != _SPECIAL)
    plain = [name for name in regular if not os.path.islink(os.path.join(git.folder, name))]
    for start in range(0, len(plain), 500):  # git's line-end conversion may account for the difference
        batch = plain[start : start + 500]
        blobs = git.text("hash-object", "--", *batch).split()
        changed -= {name for name, blob in zip(batch, blobs) if blob == expected[name]}
    new = actual.keys() - expected.keys()
    listing = git.run("check-ignore", "-z", "--stdin", stdin=os.fsencode("\0".join(new))).stdout if new else b""
    ignored = {name for name in os.fsdecode(listing).split("\0") if not (name.endswith(HEADERS) or name in linked)}
    return sorted(changed | (new - ignored))


def _parents(name: str) -> Iterator[str]:
    """`name` itself first."""
    while name:
        yield name
        name = name.rpartition("/")[0]


class _Listing:
    """The files under `headers` and all that their links lead to: in the commit, and on disk."""

    def __init__(self, git: Git, commit: str, headers: tuple[str, ...], disk: Disk) -> None:
        self.expected: dict[str, str] = {}  # name: blob
        self.nested: dict[str, str] = {}  # submodule: commit
        self.present: list[str] = []
        self.escapes: dict[str, str] = {}  # link: its target outside the checkout
        self.tops: list[str] = []
        # In a whole tree, what git ignores is the dependency's own build: it counts only once a compile reads it.
        ignored = () if headers else git.entries("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        self.skipped = {name.rstrip("/") for name in ignored}
        pending = list(headers or ("",))
        while pending:
            self.tops += pending
            paths = [top for top in pending if top]
            for entry in git.entries("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *paths):
                details, _, name = entry.partition("\t")
                mode, _, object_id = details.split()
                if mode == GITLINK:
                    self.nested[name] = object_id
                else:
                    self.expected[name] = object_id
            if self.skipped:
                self.skipped -= {folder for name in self.expected for folder in _parents(name)}
            found = [name for top in pending for name in _present(git.folder, top, disk, self.nested, self.skipped)]
            self.present += found
            targets = _link_targets(git.folder, found, bool(headers), self.escapes)
            pending = [name for name in targets if not any(not top or files.is_under(name, top) for top in self.tops)]

    def vouched(self, root: str, edits: Container[str]) -> list[str]:
        """The files whose content is fixed by the commit and the edits. A link to a skipped file is left out."""
        names = [
            name for name in dict.fromkeys((*self.expected, *self.present)) if name in self.expected or name in edits
        ]
        links = (name for name in names if self.skipped and os.path.islink(os.path.join(root, name)))
        targets = {name: os.path.relpath(os.path.realpath(os.path.join(root, name)), root) for name in links}
        return [name for name in names if self.skipped.isdisjoint(_parents(targets.get(name, "")))]


def _outside(target: str, disk: Disk) -> str:
    """The hashes of the files at `target`, where a link that leaves the checkout leads.

    No commit fixes their content, so such a link counts as an edit whatever they hold.
    """
    folder, name = os.path.split(target)
    names = _present(folder, name, disk)
    return " ".join(_blob_id(os.path.join(folder, one), 40) for one in names)


def _look(root: str, headers: tuple[str, ...], disk: Disk, counts_new_files: bool) -> Worktree:
    git = Git(root)
    _watch_head(git, disk)
    if not os.path.samefile(git.text("rev-parse", "--show-toplevel"), root):
        raise GitError("its .git is damaged")
    commit = git.resolve("HEAD")
    if commit is None:
        raise GitError("it has no commit")
    listing = _Listing(git, commit, headers, disk)
    expected = listing.expected
    counted = (name for name in listing.present if counts_new_files or name in expected)
    actual = {name: _blob_id(os.path.join(root, name), len(commit)) for name in counted}
    _without_case_twins(root, actual, expected)
    edits = {name: actual.get(name) for name in _edits(git, actual, expected, listing.tops)}
    edits.update({f"{name} (a link to {target})": _outside(target, disk) for name, target in listing.escapes.items()})
    names = listing.vouched(git.folder, edits)
    for name, wanted in listing.nested.items():
        if os.path.lexists(os.path.join(root, name, ".git")):
            inner = _look(os.path.join(root, name), (), disk, counts_new_files)
            names += (f"{name}/{one}" for one in inner.files)
            if inner.commit != wanted or inner.edited:
                edits[name] = inner.commit + inner.edited
    return Worktree(commit, digest(ascii(edits)) if edits else "", tuple(edits), tuple(names))


def examine(root: str, headers: tuple[str, ...], disk: Disk, counts_new_files: bool = True) -> Worktree:
    """The commit and the edits of the checkout at `root`, under `headers`, or in the whole tree if that is empty."""
    key = ("git", root, headers, counts_new_files)
    return answers.cached(key, disk, lambda own: (_look(root, headers, own, counts_new_files), True))
