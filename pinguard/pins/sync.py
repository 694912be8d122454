"""Making the checkout of a pinned commit exist.

A new checkout is made under another name and then renamed. A checkout is changed only if we made or adopted it.
"""

from __future__ import annotations

import filecmp
import os
import shutil
import warnings

from pinguard.base import files, text
from pinguard.base.disk import Disk
from pinguard.base.errors import refusal
from pinguard.base.folders import synced_folder
from pinguard.base.git import Git, GitError
from pinguard.base.targets import Target
from pinguard.pins.kinds import worktree
from pinguard.pins.kinds.kind import PATH_KEY, SYNCED, Pin
from pinguard.pins.mirror import Mirror, opened
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

_MARK = ".git/pinguard-synced"  # holds the commit that we left the checkout at
_DAMAGED = ".git/pinguard-damaged"


def git_pins(pins: Pins, platforms: tuple[str, ...], features: frozenset[str]) -> list[Pin]:
    """Each value that a git pin has for these platforms (none: all) and features."""
    targets = [Target(name, kind, features) for name in platforms or pins.platforms for kind in pins.artifacts]
    return [pin for pin in pins.used_by(targets) if pin.kind.is_checkout]


def _check_out(mirror: Mirror, folder: str, commit: str, option: str) -> None:
    mirror.obtain(commit, folder)
    mirror.transfer("-C", folder, "fetch", "--quiet", "--update-shallow", "--", mirror.folder, commit)
    mirror.transfer("-C", folder, "checkout", "--quiet", option, "--detach", commit)
    files.write_atomic(os.path.join(folder, _MARK), commit.encode())


def _is_copy(path: str, original: str) -> bool:
    if os.path.islink(path) or os.path.islink(original):
        return os.path.islink(path) and os.path.islink(original) and os.readlink(path) == os.readlink(original)
    return os.path.isfile(original) and filecmp.cmp(path, original, shallow=False)


def _replace(folder: str, successor: str) -> None:
    """Puts `successor` in the place of the damaged checkout `folder`.

    The damaged .git can still hold someone's branches and stashes, so it moves into the new checkout. Meanwhile it has
    a name that no later sync removes.
    """
    old, kept = os.path.join(folder, ".git"), os.path.join(folder, _DAMAGED)
    aside = files.hidden_beside(folder, f".damaged-{os.urandom(6).hex()}")
    if os.path.lexists(old) and not _is_empty(old):
        os.rename(old, aside)
    shutil.rmtree(folder, ignore_errors=True)
    os.rename(successor, folder)
    if os.path.lexists(aside):
        os.rename(aside, kept)
        warnings.warn(f"{folder} was damaged and has been fetched again; its old .git is now {kept}", stacklevel=1)


def _create(mirror: Mirror, folder: str, commit: str, nearby: str = "") -> bool:
    """Makes a checkout of `commit` at `folder`, and returns whether it did.

    An existing folder is replaced only if the new checkout has an equal copy of each of its files.
    """
    mirror.obtain(commit, nearby)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    temporary = os.path.join(os.path.dirname(folder), f".pinguard-{os.path.basename(folder)}.tmp")
    shutil.rmtree(temporary, ignore_errors=True)
    mirror.transfer("clone", "--quiet", "--no-checkout", "--", mirror.folder, temporary)
    _check_out(mirror, temporary, commit, "--force")  # where case is ignored, some names overwrite each other
    leftovers = Disk().files_below(folder, lambda name: name != ".git")  # as when a cleaner of old files took the rest
    gives_way = all(_is_copy(os.path.join(folder, name), os.path.join(temporary, name)) for name in leftovers)
    if gives_way:
        _replace(folder, temporary)
    shutil.rmtree(temporary, ignore_errors=True)
    return gives_way


def _left_at(folder: str) -> str:
    """The commit at which we left this checkout. Empty if we did not make it."""
    return text.read_or_empty(os.path.join(folder, _MARK)).strip()


def _is_taken(path: str) -> bool:
    """Whether a checkout of the file `path` would overwrite something: there, or in place of one of its folders."""
    parent = os.path.dirname(path)
    return os.path.lexists(path) or (not files.is_real_folder(parent) and _is_taken(parent))


def _restore(mirror: Mirror, folder: str, left_at: str) -> bool:
    """Puts back the files that a checkout of ours has lost.

    Returns False, and leaves the checkout alone, if someone has worked in it. Missing files do not count as work.
    """
    if not os.path.lexists(os.path.join(folder, ".git")):
        return _create(mirror, folder, left_at)
    try:
        tree = worktree.examine(folder, (), Disk())
    except GitError as error:
        if error.fix:  # git is missing or refuses, which says nothing of the folder
            raise
        return _create(mirror, folder, left_at)
    is_staged = Git(folder).run("diff-index", "--cached", "--name-only", "--diff-filter=d", "HEAD").stdout
    if is_staged or tree.commit != left_at or any(_is_taken(os.path.join(folder, name)) for name in tree.edits):
        return False
    if tree.edits:
        _check_out(mirror, folder, left_at, "--force")
    return True


def _is_empty(folder: str) -> bool:
    if os.path.islink(folder) or os.path.isfile(folder):
        return False
    return not any(names for _, names in Disk().walk(folder))


def _is_a_clone(folder: str) -> bool:
    """Whether the folder has a repository of its own, unlike a submodule or a worktree."""
    return os.path.isdir(os.path.join(folder, ".git"))


def take_over(pin: Pin) -> None:
    """Adopts a clean checkout at the pin's `path`, so that `sync` may move it.

    Its commit is kept under a ref, in case no branch has it.
    """
    if pin.submodule or not (pin.path and _is_a_clone(pin.path)):
        return
    folder = os.path.realpath(pin.path)
    try:
        tree, git = worktree.examine(folder, (), Disk()), Git(folder)
        if tree.commit == _left_at(folder):
            return
        if pin.headers and not git.output("ls-tree", "HEAD", "--", *pin.headers).strip():
            reason = f"{files.shown(pin.path)} has no {pin.headers[0]}, so it is no checkout of {pin.name}"
            raise refusal("off-pin", pin.name, reason, f"correct the `path` of {pin.name}")
        if changed := tree.edits or git.entries("diff-index", "-z", "--cached", "--name-only", "HEAD"):
            reason = f"{files.shown(pin.path)} has edits, such as {changed[0]}, so it is not adopted"
            raise refusal(
                "off-pin", pin.name, reason, f"put them aside ({git.command('stash', '--all')}), and try again"
            )
        git.output("update-ref", f"refs/pinguard/adopted/{tree.commit}", tree.commit)
    except GitError as error:
        raise error.refusal(pin.name) from None
    files.write_atomic(os.path.join(folder, _MARK), tree.commit.encode())


def _refuse_anothers_folder(pin: Pin) -> None:
    """Raises the error for a `path` that something other than `sync` has filled.

    Builds use `path`, so making a checkout elsewhere would not help.
    """
    name = files.shown(pin.path)
    reason = f"{name} is not at {pin.describe()}, and `sync` did not make it, so it will not move it"
    if _is_a_clone(pin.path):
        way = "run `pinguard sync --adopt` to hand it over, or move it yourself"
    elif os.path.lexists(os.path.join(pin.path, ".git")):
        way = "it is a submodule or a worktree, so run " + Git(pin.path).command("checkout", pin.accepts[0])
    else:
        way = f"it is no checkout: give {name} another name, and run `pinguard sync` again"
    raise refusal("off-pin", pin.name, reason, way)


def _is_ours(pin: Pin) -> bool:
    """Whether we made the checkout at the pin's `path`, or may make it."""
    return bool(_left_at(pin.path) or (pin.remotes and _is_empty(pin.path)))


def ensure(pin: Pin, toolchain: Toolchain, time_limit: float | None = None) -> str:
    """Returns the folder of a checkout at the pinned commit, and makes one if need be.

    That is the checkout in use if it is at the commit already, or else ours at `path` or in the cache.
    """
    seen, commit = toolchain.observe(pin), pin.accepts[0]
    is_ours = seen.origin == PATH_KEY and _is_ours(pin)
    is_there = seen.identity is not None and seen.identity.value == commit
    if pin.submodule or (is_there and not (seen.edits and (is_ours or seen.origin == SYNCED))):
        return seen.location
    if seen.origin == PATH_KEY and not (is_ours or _is_empty(pin.path)):
        _refuse_anothers_folder(pin)
    folder = pin.path if is_ours else synced_folder(pin.name, commit)
    try:
        with opened(pin, commit, time_limit) as mirror:
            real, left_at = os.path.realpath(folder), (is_ours and _left_at(folder)) or commit
            if _is_empty(folder):
                _create(mirror, folder, commit, seen.root)
            elif _restore(mirror, real, left_at) and left_at != commit:
                _check_out(mirror, real, commit, "--no-overwrite-ignore")
    except (GitError, OSError) as error:
        usual = f"check that {os.path.dirname(folder)} is writable and has room (XDG_CACHE_HOME moves the cache)"
        fix = getattr(error, "fix", "") or usual
        raise refusal("unverified", pin.name, f"cannot fetch {pin.describe()}: {error}", fix) from None
    return folder
