"""The kind of pin that is a git checkout of headers at a commit. A pin that fits no other kind is of this one."""

import os
from collections.abc import Collection, Iterator

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field
from pinguard.base.folders import synced_folder
from pinguard.base.identity import Identity, Observation, variable_stem
from pinguard.pins.kinds.kind import PATH_KEY, REMEMBERED, SYNCED, Kind, Pin

PTO_ISA = "pto-isa"
_PTO_FOLDERS = ("include", "pkg_inc")


def _header_folders(root: str, pin: Pin) -> tuple[str, ...]:
    return tuple(os.path.join(root, name) for name in pin.headers) or (root,)


class Checkout(Kind):
    name = title = "git"
    value_keys = ("commit", "from", "submodule")
    matches, value_settings = (), ("digest",)
    settings = ("path", "headers", "remotes")
    is_checkout = has_headers = True

    def default_pin(self, name: str) -> Pin:
        return Pin(name, self, headers=_PTO_FOLDERS if name == PTO_ISA else ())

    def read(self, field: Field) -> tuple[str, ...]:
        return (field.commit(),)

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        disk.getenv("XDG_CACHE_HOME")
        return ((synced_folder(pin.name, commit), SYNCED) for commit in pin.accepts)

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        problem = f"no checkout: pins.toml gives no path, {unset}, and `pinguard sync` has made none"
        return problem, f"run `pinguard sync`, or set {self.variables(pin.name)[0]} to a checkout"

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        from pinguard.base.git import GitError
        from pinguard.pins.kinds import worktree  # a load must not pay for subprocess

        disk.note(place.location)
        root = os.path.realpath(place.location)
        found = place._replace(root=root, source=root)
        if not os.path.lexists(os.path.join(root, ".git")):
            disk.note(root)
            if pin.digests and files.list_folder(root):
                return self._observe_a_copy(found, pin, disk)
            return self._without_a_checkout(place, pin, root)
        try:
            tree = worktree.examine(root, pin.headers, disk)
        except GitError as error:
            if pin.digests:  # as in an image that has a checkout, and no git
                return self._observe_a_copy(found, pin, disk)
            return self.failed(place, f"cannot be read: {error}", error.fix)
        except OSError as error:
            return self.failed(place, f"cannot be read: {error.filename}: {files.cause(error)}")
        if pin.headers and not tree.files:
            problem = f"has no file under {' or '.join(pin.headers)}, so an edit could not be noticed"
            fix = f"set `headers` of {pin.name} in pins.toml to the folders that get compiled"
            return self.failed(found, problem, fix)
        identity = Identity(tree.commit, tree.edited)
        return found._replace(identity=identity, folders=_header_folders(root, pin), files=tree.files, edits=tree.edits)

    def _without_a_checkout(self, place: Observation, pin: Pin, root: str) -> Observation:
        if pin.submodule and place.location == pin.path:
            fix = f"git submodule update --init {files.shown(pin.path)}"
            return self.failed(place, "is a submodule that is not initialised", fix)
        problem = "is not the top of a git checkout" if os.path.isdir(root) else "does not exist"
        is_empty = not files.list_folder(root)
        if place.origin == SYNCED or (place.origin == PATH_KEY and pin.remotes and is_empty):
            return self.failed(place, problem, "run `pinguard sync`")
        failed = self.failed(place, problem)
        if is_empty:
            return failed
        return failed._replace(fix=f"{failed.fix}; or, for a copy with no .git, use pins that `pinguard export` made")

    def _observe_a_copy(self, place: Observation, pin: Pin, disk: Disk) -> Observation:
        from pinguard.pins.kinds import vendored  # late: every load imports this module

        try:
            hashes = vendored.contents(place.root, pin.headers, disk)
        except Unreadable as error:
            return self.failed(place, f"cannot be read: {error}")
        commit, gained = vendored.identify(hashes, pin.digests)
        names = tuple(name for name in hashes if name not in gained)
        place = place._replace(folders=_header_folders(place.root, pin), files=names, is_a_copy=True)
        edits = tuple(f"{name} is not in the commit" for name in gained if not vendored.is_of_packaging(name))
        if not commit:
            commit, _ = pin.digests[0]
            edits = (f"its files under {' and '.join(pin.headers) or 'it'} do not have the `digest` in pins.toml",)
        edited = vendored.digest("", hashes).removeprefix(vendored.PREFIX)[:32] if edits else ""
        return place._replace(identity=Identity(commit, edited), edits=edits)

    def remedy(self, pin: Pin, seen: Observation, identity: Identity, pins: Collection[Pin]) -> str:
        from shlex import join  # late: every load imports this module, and only a message needs shlex

        if seen.is_a_copy:
            return f"reinstall what brought {seen.root}, or copy {pin.name} {pin.describe()} there again"
        if identity.value in pin.accepts:
            present = [top for top in pin.headers if any(files.is_under(name, top) for name in seen.files)]
            stash = join(["git", "-C", seen.root, "stash", "--all", "--", *present])
            return f"put the edits aside ({stash}), or work with them under PINGUARD_WAIVE={pin.name}"
        checkout = join(["git", "-C", seen.root, "checkout", pin.accepts[0]])
        if pin.submodule:
            return f"{checkout}, or move the pin with {join(['git', 'add', pin.file])}"
        variable = seen.origin.removesuffix(REMEMBERED)
        folder, name = os.path.split(seen.root)
        if folder.endswith(f"/pinguard/checkouts/{pin.name}") and name == identity.value:  # other projects may share it
            setting = variable if variable in self.variables(pin.name) else f"the root or `path` of {pin.name}"
            return f"run `pinguard sync`, then point {setting} at {os.path.join(folder, pin.accepts[0])}, or unset it"
        if seen.origin == PATH_KEY and pin.remotes:
            return f"run `pinguard sync`, with --adopt if it did not leave this checkout where it is; or {checkout}"
        if variable in self.variables(pin.name):
            return f"{checkout}, or set {variable} empty and run `pinguard sync`"
        return checkout

    def namespaces(self, seen: Observation) -> tuple[str, ...]:
        if variable_stem(seen.name) == variable_stem(PTO_ISA):
            return tuple(f"/{top}/pto/" for top in _PTO_FOLDERS)
        return (f"/include/{seen.name}/",)
