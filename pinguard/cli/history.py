"""Resolving a ref of a git pin, and telling what lies between two of its commits."""

from __future__ import annotations

from pinguard.base.errors import PinguardError
from pinguard.base.git import Git, GitError
from pinguard.base.identity import is_commit, variable_stem
from pinguard.pins import mirror
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.toolchain import Toolchain

_SHOWN = 10


def _from_remotes(pin: Pin, ref: str) -> tuple[Git, str | None]:
    with mirror.opened(pin.name, "".join(pin.accepts) or ref) as store:
        if not (is_commit(ref) and store.has(ref)):
            store.fetch(pin.remotes, ref if is_commit(ref) else None)
        for old in pin.accepts:
            try:
                if not store.has(old):
                    store.fetch(pin.remotes, old)
            except GitError:
                pass  # only the preview needs it
        return store, store.resolve(ref)


def resolve(pin: Pin, ref: str, toolchain: Toolchain) -> tuple[str, Git | None]:
    """The full commit, and a repository that has it. A branch or tag is asked of the remotes first."""
    is_id = len(ref) >= 7 and not ref.lower().strip("0123456789abcdef")
    ref = ref.lower() if is_commit(ref.lower()) else ref
    checkout = toolchain.repository(pin)
    local = Git(checkout) if checkout else None
    try:
        here = local and (local.resolve(ref) or local.resolve(f"origin/{ref}"))
        if pin.remotes and not (local and here and is_id and not local.is_shallow()):
            repository, commit = _from_remotes(pin, ref)
            if commit:
                return commit, repository
    except GitError as error:
        raise error.refusal(pin.name, f"cannot resolve {ref}: ") from None
    if here:
        return here, local
    if local or pin.remotes:
        fix = "check its spelling" + ("" if pin.remotes or not local else f", or run `{local.command('fetch')}`")
        raise PinguardError(f"{pin.name} has no branch, tag or unambiguous commit {ref!r}; {fix}")
    if is_commit(ref):
        return ref, None
    raise PinguardError(
        f"there is no checkout or remote of {pin.name} to look up {ref!r} in; give the full commit id,"
        f" set {variable_stem(pin.name)}_ROOT, or add `remotes` in pins.toml"
    )


def _some(items: list[str]) -> list[str]:
    lines = [f"  {item}" for item in items[:_SHOWN]]
    if len(items) > _SHOWN:
        lines.append(f"  and {len(items) - _SHOWN} more")
    return lines


def between(git: Git | None, pin: Pin, new: str) -> tuple[list[str], bool | None]:
    """Lines on the commits and headers that change, and whether the move goes backwards."""
    if git is None or not pin.accepts or not git.resolve(pin.accepts[0]):
        return ["what changes is unknown: no repository here has both commits"], None
    old = pin.accepts[0]
    gained, lost = (git.entries("log", "-z", "--format=%h %s", span) for span in (f"{old}..{new}", f"{new}..{old}"))
    headers = git.entries(
        "--literal-pathspecs", "diff", "-z", "--name-only", "--no-renames", old, new, "--", *pin.headers
    )
    lines = ["the clone is shallow, so these counts may be wrong"] if git.is_shallow() else []
    if gained:
        lines += [f"commits gained: {len(gained)}", *_some(gained)]
    if lost:
        lines += [f"the move goes {'sideways' if gained else 'backwards'}; commits dropped: {len(lost)}", *_some(lost)]
    return [*lines, f"headers changed: {len(headers)}", *_some(headers)], bool(lost) and not gained
