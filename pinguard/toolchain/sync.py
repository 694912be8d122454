"""Making the checkout of a pinned commit exist. A folder appears whole, and is never changed afterwards."""

import os

from pinguard.kinds.kind import SYNCED, Pin
from pinguard.pins.model import Pins
from pinguard.system import files
from pinguard.system.folders import synced_folder
from pinguard.system.git import GitError
from pinguard.toolchain import mirror
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import refusal
from pinguard.values.targets import Target


def git_pins(pins: Pins, platforms: tuple[str, ...], features: frozenset[str]) -> list[Pin]:
    """Each value that a git pin has for these platforms (none: all) and features."""
    targets = [Target(name, kind, features) for name in platforms or pins.platforms for kind in pins.artifacts]
    return list(
        dict.fromkeys(pin for target in targets for pin in pins.resolve(target).values() if pin.kind.has_history)
    )


def _create(pin: Pin, folder: str, nearby: str, time_limit: float) -> None:
    commit = pin.accepts[0]
    with mirror.opened(pin.name, time_limit) as store:
        if os.path.lexists(folder):
            return
        if nearby:
            store.borrow(nearby, commit)
        if not store.has(commit):
            if not pin.remotes:
                raise GitError("it has no remotes", f'add remotes = ["URL"] under [pins.{pin.name}] in pins.toml')
            store.fetch(pin.remotes, commit)
        temporary = files.temporary_name(folder)
        store.run("clone", "--quiet", "--no-checkout", "--", store.git.folder, temporary)
        if store.git.is_shallow():  # then the clone took branches alone, not every object
            store.run("-C", temporary, "fetch", "--quiet", "--update-shallow", "origin", commit)
        # --force: where case is ignored, names that differ only in case overwrite each other.
        store.run("-C", temporary, "checkout", "--quiet", "--force", "--detach", commit)
        os.rename(temporary, folder)


def ensure(pin: Pin, toolchain: Toolchain, time_limit: float = mirror.TIME_LIMIT) -> str:
    """A checkout at the pinned commit: the one in use if it is there already, else the cache's."""
    seen = toolchain.observe(pin)
    if pin.submodule or seen.origin == SYNCED or (seen.identity and seen.identity.value in pin.accepts):
        return seen.location
    folder = synced_folder(pin.name, pin.accepts[0])
    try:
        if not os.path.lexists(folder):
            _create(pin, folder, seen.root, time_limit)
    except (GitError, OSError) as error:
        fix = getattr(error, "fix", "") or f"check that {os.path.dirname(folder)} is writable and has room"
        raise refusal("unverified", pin.name, f"cannot fetch {pin.describe()}: {error}", fix) from None
    return folder
