"""Whether the headers that a compiler read belong to the pins as they were observed.

A header is misplaced if it is a pin's and comes from another place, such as CANN's own copy of pto-isa or another CANN,
or if the target is declared not to use that pin. This runs after every compile, and does not import the judge.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pinguard.base.digest import of_file
from pinguard.base.folders import SIDECAR, SYSTEM_FOLDERS, is_installed
from pinguard.base.globs import match_a_part
from pinguard.base.resolver import Resolver

_INCLUDE_FOLDERS = ("include", "pkg_inc")
_TOPS = ("", "include/", "pkg_inc/")  # the folders of a checkout, of which a copy may hold the content alone
_SEARCHED_ANYWAY = "/usr/local/include"

# Why a header is misplaced
UNUSED, OUTSIDE, OTHER_INSTALL, IGNORED, LOOKALIKE = "unused", "outside", "other-install", "ignored", "lookalike"
UNHASHED = "unhashed"  # in a checkout, and outside its `headers`. That is fine if it is as the commit has it


def _is_allowed(path: str, globs: Sequence[str]) -> bool:
    return match_a_part(path, globs) or match_a_part(os.path.realpath(path), globs)


def _find_lookalikes(paths: Iterable[str], search: Sequence[str], root: str, allowed: Sequence[str]) -> list[str]:
    """Those of `paths` that differ from the toolkit's header of the same name, as torch_npu's copies of ACL's do.

    `search` has the command's include folders.
    """
    resolver, tops = Resolver(), tuple(f"{root}/{name}" for name in _INCLUDE_FOLDERS)
    prefixes, found = [folder + "/" for folder in (*search, _SEARCHED_ANYWAY)], []
    for path in paths:
        names = (path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix))
        differs = any(of_file(theirs) != of_file(path) for theirs in resolver.paths(names, tops))
        if differs and not _is_allowed(path, allowed):
            found.append(path)
    return found


class PinHeaders(NamedTuple):
    """Where one pin's headers are, and how a copy of them is known."""

    pin: str
    pinned: bool
    used: bool  # by the target
    provider: str  # the toolkit whose own copy the target uses instead
    root: str
    folders: tuple[str, ...]
    # A copy elsewhere is known by the names of its headers, or else by a marker in its top folder.
    files: frozenset[str]
    namespaces: tuple[str, ...]
    markers: tuple[str, ...]
    allowed: tuple[str, ...] = ()  # globs of the headers from elsewhere that may have the names of its own


class Misplaced(NamedTuple):
    pin: str
    path: str
    why: str


def _inside(path: str, folders: tuple[str, ...]) -> str | None:
    return next((folder for folder in folders if (path + "/").startswith(folder + "/")), None)


def _resembles(folder: str, name: str) -> bool:
    return name.lower().replace("_", "-") in os.path.basename(folder).lower().replace("_", "-")


def _has_any(prefix: str, namespace: str, names: frozenset[str]) -> bool:
    return any(name.startswith(namespace[1:]) and os.access(f"{prefix}/{name}", os.F_OK) for name in names)


def _is_the_top_of(toolkit: PinHeaders, folder: str) -> bool:
    """Whether `folder` is the top of an install of the toolkit: the observed one, or any other."""
    return folder in toolkit.folders or any(os.access(f"{folder}/{name}", os.F_OK) for name in toolkit.markers)


class HeaderCheck:
    def __init__(self, pins: list[PinHeaders], project: tuple[str, ...] = ()) -> None:
        """`project` holds the real paths of the project's own folders."""
        self._checkouts = [one for one in pins if not one.markers]
        self._toolkits = [one for one in pins if one.markers]
        self._project = project
        self._real = {"": "", "/": ""}
        self._installs: dict[str, PinHeaders | None] = {"": None}
        self._copies: dict[tuple[str, str, str], bool] = {}
        self._whole_copies: dict[tuple[str, str, str], bool] = {}
        self._included: dict[str, set[str]] = {}

    def real_folder(self, folder: str) -> str:
        """os.path.realpath of an absolute path, remembering each parent. The root folder is ""."""
        real = self._real.get(folder)
        if real is None:
            parent, _, name = folder.rpartition("/")
            real = self.real_folder(parent)
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                real = f"{real}/{name}"
                real = os.path.realpath(real).rstrip("/") if os.path.islink(real) else real
            self._real[folder] = real
        return real

    def _toolkit_around(self, folder: str) -> PinHeaders | None:
        """The toolkit, if the real path `folder` lies in any install of one."""
        if folder not in self._installs:
            here = (one for one in self._toolkits if _is_the_top_of(one, folder))
            self._installs[folder] = next(here, None) or self._toolkit_around(folder.rpartition("/")[0])
        return self._installs[folder]

    def other_install(self, path: str) -> str | None:
        """The pin, if the target uses it and `path` is part of another install than the observed one."""
        real = os.path.realpath(path)
        toolkit = self._toolkit_around(real)
        return toolkit.pin if toolkit and toolkit.used and not _inside(real, toolkit.folders) else None

    def _is_a_third_partys(self, real: str, checkout: PinHeaders | None) -> bool:
        """Whether a header is not the system's, a toolkit's, a git pin's or the project's own.

        A pinned Python package, which has no list of files, is a third party.
        """
        if checkout or real.startswith(SYSTEM_FOLDERS):
            return "-packages/" in real if checkout is None else not checkout.files
        home = _inside(real, self._project)
        is_own = home is not None and "-packages/" not in real.removeprefix(home)
        top, is_pto_isa, _ = real.rpartition("/include/pto/")
        if is_pto_isa and top not in self._project and os.access(top + "/.git", os.F_OK):
            is_own = False  # a clone that is nested in the project
        return not (is_own or self._toolkit_around(real.rpartition("/")[0]))

    def _lookalikes(self, paths: list[str], search: Sequence[str]) -> Iterator[Misplaced]:
        for one in self._toolkits:
            if not (paths and one.used and one.root):
                continue
            for path in _find_lookalikes(paths, search, one.root, one.allowed):
                yield Misplaced(one.pin, path, LOOKALIKE)

    def examine(self, paths: list[str], search: Sequence[str] = ()) -> tuple[list[Misplaced], list[str]]:
        """Of these absolute paths, those that should not have been read, and those that have a sidecar.

        `search` has the command's include folders.
        """
        misplaced, generated, of_third_parties = [], [], []
        folders: dict[str, tuple[str, PinHeaders | None]] = {}  # the real path of each, and the checkout that has it
        for path in paths:
            folder, _, name = path.rpartition("/")
            if folder not in folders:
                folders[folder] = self.real_folder(folder), self._checkout_around(self.real_folder(folder))
            real_folder, checkout = folders[folder]
            real = f"{real_folder}/{name}"
            if not (checkout or real.startswith(SYSTEM_FOLDERS)):
                real = os.path.realpath(real) if os.path.islink(real) else real
                checkout = self._checkout_around(real)
                if os.access(real + SIDECAR, os.F_OK):
                    generated.append(real)
            if found := self._ignored_by_git(real, checkout) if checkout else self._elsewhere(real):
                misplaced.append(found)
            elif self._is_a_third_partys(real, checkout):
                of_third_parties.append(path)
        return [*misplaced, *self._lookalikes(of_third_parties, search)], generated

    def _checkout_around(self, path: str) -> PinHeaders | None:
        around = (one for one in self._checkouts if one.used and _inside(path, one.folders))
        return max(around, key=lambda one: len(one.root), default=None)

    def _ignored_by_git(self, path: str, checkout: PinHeaders) -> Misplaced | None:
        """A file in a git checkout that is neither the commit's nor one of its edits is one that git ignores."""
        name, names = path[len(checkout.root) + 1 :], checkout.files
        if name in names or not names or name.casefold() in map(str.casefold, names):
            return None
        is_own = any(_inside(path, (home,)) and len(home) > len(checkout.root) for home in self._project)
        return None if is_own else Misplaced(checkout.pin, path, IGNORED)

    def _elsewhere(self, path: str) -> Misplaced | None:
        in_system = path.startswith(SYSTEM_FOLDERS)
        toolkit = None if in_system else self._toolkit_around(path.rpartition("/")[0])
        for one in self._checkouts:
            if toolkit and toolkit.pin == one.provider:
                continue
            if not in_system and _inside(path, one.folders):
                return Misplaced(one.pin, path, UNUSED)
            prefix = self._copy_prefix(path, one, bool(toolkit))
            if prefix is not None and (toolkit or not self._is_own(path, prefix, one)):
                return Misplaced(one.pin, path, OUTSIDE if one.used else UNUSED)
            if self._is_unhashed(path, one):
                return Misplaced(one.pin, path, UNHASHED)
        if toolkit and toolkit.pinned and not (toolkit.used and _inside(path, toolkit.folders)):
            return Misplaced(toolkit.pin, path, OTHER_INSTALL if toolkit.used else UNUSED)
        return None

    def _is_unhashed(self, path: str, checkout: PinHeaders) -> bool:
        """Whether it lies in the checkout, outside its `headers`, and is no file of a project that lies there too."""
        if not (checkout.used and checkout.files and _inside(path, (checkout.root,))):
            return False
        is_own = any(_inside(path, (home,)) and len(home) >= len(checkout.root) for home in self._project)
        return not is_own and os.access(checkout.root + "/.git", os.F_OK)

    def _copy_prefix(self, path: str, checkout: PinHeaders, in_toolkit: bool) -> str | None:
        """The folder that `path` lies in, if the rest of it is named like one of the pin's headers."""
        name, names = checkout.pin, checkout.files
        for namespace in checkout.namespaces:
            prefix, found, _ = path.partition(namespace)
            if not found:
                continue
            if path[len(prefix) + 1 :] in names:
                return prefix
            # A header that the pinned commit lacks is the pin's only if it lies in some copy of the pin.
            if in_toolkit or not names or _resembles(prefix, name) or self._is_copy(prefix, namespace, checkout):
                return prefix
        # Whatever the pin is called, a toolkit's folder that has some of its headers is the toolkit's copy of it.
        if in_toolkit:
            for top in ("/include/", "/pkg_inc/"):
                prefix, _, rest = path.partition(top)
                folder = f"{top}{rest.partition('/')[0]}/"
                if "/" in rest and self._is_copy(prefix, folder, checkout):
                    return prefix
        return self._prefix_by_name(path, name, names)

    def _is_copy(self, prefix: str, folder: str, checkout: PinHeaders) -> bool:
        key = checkout.pin, prefix, folder
        if key not in self._copies:
            self._copies[key] = _has_any(prefix, folder, checkout.files)
        return self._copies[key]

    def _prefix_by_name(self, path: str, name: str, names: frozenset[str]) -> str | None:
        if name not in self._included:
            self._included[name] = {file.rpartition("/")[2] for file in names}
        if path.rpartition("/")[2] not in self._included[name]:
            return None
        at = 0
        while at >= 0:
            prefix, rest = path[:at], path[at + 1 :]
            if rest in names and (_resembles(prefix, name) or os.access(prefix + "/.git", os.F_OK)):
                return prefix
            # A bare name such as config.h proves nothing; one with a folder, pto/npu/TAdd.hpp, does.
            if "/" in rest and any(top + rest in names for top in _TOPS):
                return prefix
            at = path.find("/", at + 1)
        return None

    def _is_in_an_outdated_copy(self, path: str, prefix: str, checkout: PinHeaders) -> bool:
        """Most of the pin's headers lie under `prefix`, and this one differs from the checkout's."""
        rest = path[len(prefix) + 1 :]
        top = next((top for top in _TOPS if top + rest in checkout.files), None)
        if top is None or not checkout.used or of_file(path) == of_file(f"{checkout.root}/{top}{rest}"):
            return False
        key = checkout.pin, prefix, top
        if key not in self._whole_copies:
            names = [name.removeprefix(top) for name in checkout.files if name.startswith(top)]
            present = sum(os.access(f"{prefix}/{name}", os.F_OK) for name in names)
            self._whole_copies[key] = present > len(names) / 2
        return self._whole_copies[key]

    def _is_own(self, path: str, prefix: str, checkout: PinHeaders) -> bool:
        """The project's own headers may have any name. A clone, an old copy or a package in it is not its own."""
        name, root = checkout.pin, checkout.root
        homes = [home for home in self._project if _inside(path, (home,))]
        if not homes:
            return bool(root) and _inside(path, (root,)) is not None  # the checkout's tests and demos
        if self._is_in_an_outdated_copy(path, prefix, checkout):
            return False
        home = max(homes, key=len)
        while len(prefix) > len(home):
            if prefix == root:
                return True
            if _resembles(prefix, name) or os.access(prefix + "/.git", os.F_OK):
                return False
            prefix = prefix.rpartition("/")[0]
        return not is_installed(path.removeprefix(home))
