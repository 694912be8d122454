"""Whether the headers that a compiler read belong to the pins as they were observed.

A header is misplaced if it is a pin's and comes from another place, such as CANN's own copy of pto-isa or another CANN,
or if the target is declared not to use that pin. This runs after every compile, and does not import the judge.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pinguard.base.digest import of_file
from pinguard.base.folders import SIDECAR, SYSTEM_FOLDERS, is_installed
from pinguard.base.globs import match_a_part
from pinguard.base.resolver import Resolver

_INCLUDE_FOLDERS = ("include", "pkg_inc")
_TOPS = ("", "include/", "pkg_inc/")  # a copy may hold a whole checkout, or only the content of one of these folders
_SEARCHED_ANYWAY = "/usr/local/include"

# Why a header is misplaced
UNUSED, OUTSIDE, OTHER_INSTALL, IGNORED, LOOKALIKE = "unused", "outside", "other-install", "ignored", "lookalike"
UNHASHED = "unhashed"  # in a checkout, and outside its `headers`. That is fine if it is as the commit has it


class PinHeaders(NamedTuple):
    """Where one pin's headers are, and how a copy of them is recognized."""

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
    allowed: tuple[str, ...] = ()  # globs of the headers from elsewhere that may have the same names as the pin's


class Misplaced(NamedTuple):
    pin: str
    path: str
    why: str


def _inside(path: str, *folders: str) -> bool:
    return any((path + "/").startswith(folder + "/") for folder in folders)


def _is_a_clone(folder: str) -> bool:
    return os.access(folder + "/.git", os.F_OK)


def _resembles(folder: str, name: str) -> bool:
    return name.lower().replace("_", "-") in os.path.basename(folder).lower().replace("_", "-")


def _is_a_copys_top(folder: str, checkout: PinHeaders) -> bool:
    return _resembles(folder, checkout.pin) or _is_a_clone(folder)


def _prefix_by_name(path: str, checkout: PinHeaders) -> str | None:
    """The folder above the part of `path` that is named like one of the checkout's headers. None if no part is.

    A name with a folder, such as pto/npu/TAdd.hpp, is enough. A bare name such as config.h counts only if its folder
    looks like the top of a copy.
    """
    for prefix, rest in ((path[:at], path[at + 1 :]) for at, char in enumerate(path) if char == "/"):
        is_telling = "/" in rest and any(top + rest in checkout.files for top in _TOPS)
        if is_telling or (rest in checkout.files and _is_a_copys_top(prefix, checkout)):
            return prefix
    return None


def _share_present(prefix: str, top: str, names: frozenset[str], below: str = "") -> float:
    """The share of the `names` in the folder `top` that also exist under `prefix`, with `below` cut from each name."""
    present = [os.access(f"{prefix}/{name.removeprefix(below)}", os.F_OK) for name in names if name.startswith(top)]
    return sum(present) / max(len(present), 1)


def _lookalikes(paths: list[str], search: Sequence[str], toolkit: PinHeaders) -> Iterator[Misplaced]:
    """The headers that differ from the toolkit's header of the same name, as torch_npu's copies of ACL's do."""
    resolver, tops = Resolver(), tuple(f"{toolkit.root}/{name}" for name in _INCLUDE_FOLDERS)
    prefixes = [folder + "/" for folder in (*search, _SEARCHED_ANYWAY)]
    for path in paths:
        names = (path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix))
        differs = any(of_file(theirs) != of_file(path) for theirs in resolver.paths(names, tops))
        if differs and not any(match_a_part(one, toolkit.allowed) for one in (path, os.path.realpath(path))):
            yield Misplaced(toolkit.pin, path, LOOKALIKE)


class HeaderCheck:
    def __init__(self, pins: list[PinHeaders], project: tuple[str, ...] = ()) -> None:
        """`project` holds the real paths of the project's own folders."""
        self._checkouts = [one for one in pins if not one.markers]
        self._toolkits = [one for one in pins if one.markers]
        self._project = project
        self._base_names = {one.pin: {name.rpartition("/")[2] for name in one.files} for one in self._checkouts}
        # Hundreds of headers lie in a few folders.
        self._toolkit_around, self._share_present = cache(self._find_toolkit_around), cache(_share_present)

    def _find_toolkit_around(self, folder: str) -> PinHeaders | None:
        """The toolkit, if the real path `folder` lies in an install of one: the observed one, or any other."""
        if not folder:
            return None
        for one in self._toolkits:
            if folder in one.folders or any(os.access(f"{folder}/{name}", os.F_OK) for name in one.markers):
                return one
        return self._toolkit_around(folder.rpartition("/")[0])

    def other_install(self, path: str) -> str | None:
        """The name of the toolkit's pin, if the target uses it and `path` lies in another install than the observed."""
        real = os.path.realpath(path)
        toolkit = self._toolkit_around(real)
        return toolkit.pin if toolkit and toolkit.used and not _inside(real, *toolkit.folders) else None

    def _is_a_third_partys(self, real: str, checkout: PinHeaders | None) -> bool:
        """Whether a header is not the system's, a toolkit's, a git pin's or the project's own.

        A pinned Python package, which has no list of files, is a third party.
        """
        if checkout or real.startswith(SYSTEM_FOLDERS):
            return "-packages/" in real if checkout is None else not checkout.files
        home = next(iter(self._homes(real)), "")
        top, is_pto_isa, _ = real.rpartition("/include/pto/")
        is_a_nested_clone = is_pto_isa and top not in self._project and _is_a_clone(top)
        is_own = home and "-packages/" not in real.removeprefix(home) and not is_a_nested_clone
        return not (is_own or self._toolkit_around(real.rpartition("/")[0]))

    def examine(self, paths: list[str], search: Sequence[str] = ()) -> tuple[list[Misplaced], list[str]]:
        """Of these absolute paths, those that should not have been read, and those that have a sidecar.

        `search` has the command's include folders.
        """
        misplaced, generated, of_third_parties = [], [], []
        real_folder, checkout_around = cache(os.path.realpath), cache(self._checkout_around)
        for path in paths:
            folder, _, name = path.rpartition("/")
            folder = real_folder(folder + "/").rstrip("/")
            real, checkout = f"{folder}/{name}", checkout_around(folder)
            if not (checkout or real.startswith(SYSTEM_FOLDERS)):
                real = os.path.realpath(real) if os.path.islink(real) else real
                checkout = self._checkout_around(real)
                if os.access(real + SIDECAR, os.F_OK):
                    generated.append(real)
            if found := self._ignored_by_git(real, checkout) if checkout else self._elsewhere(real):
                misplaced.append(found)
            elif self._is_a_third_partys(real, checkout):
                of_third_parties.append(path)
        for toolkit in self._toolkits:
            misplaced += _lookalikes(of_third_parties, search, toolkit) if toolkit.used and toolkit.root else ()
        return misplaced, generated

    def _homes(self, path: str) -> list[str]:
        """The project's folders that the file lies in."""
        return [home for home in self._project if _inside(path, home)]

    def _checkout_around(self, path: str) -> PinHeaders | None:
        around = (one for one in self._checkouts if one.used and _inside(path, *one.folders))
        return max(around, key=lambda one: len(one.root), default=None)

    def _ignored_by_git(self, path: str, checkout: PinHeaders) -> Misplaced | None:
        """Reports a checkout's file that git ignores, which is one that is neither the commit's nor an edit."""
        name, names = path[len(checkout.root) + 1 :], checkout.files
        if name in names or not names or name.casefold() in map(str.casefold, names):
            return None
        is_own = any(len(home) > len(checkout.root) for home in self._homes(path))
        return None if is_own else Misplaced(checkout.pin, path, IGNORED)

    def _elsewhere(self, path: str) -> Misplaced | None:
        in_system = path.startswith(SYSTEM_FOLDERS)
        toolkit = None if in_system else self._toolkit_around(path.rpartition("/")[0])
        for one in self._checkouts:
            if toolkit and toolkit.pin == one.provider:
                continue
            if not in_system and _inside(path, *one.folders):
                return Misplaced(one.pin, path, UNUSED)
            prefix = self._copy_prefix(path, one, bool(toolkit))
            if prefix is not None and (toolkit or not self._is_own(path, prefix, one)):
                return Misplaced(one.pin, path, OUTSIDE if one.used else UNUSED)
            if self._is_unhashed(path, one):
                return Misplaced(one.pin, path, UNHASHED)
        if toolkit and toolkit.pinned and not (toolkit.used and _inside(path, *toolkit.folders)):
            return Misplaced(toolkit.pin, path, OTHER_INSTALL if toolkit.used else UNUSED)
        return None

    def _is_unhashed(self, path: str, checkout: PinHeaders) -> bool:
        """Whether the file lies in the checkout but outside its `headers`, and is not part of a project there."""
        if not (checkout.used and checkout.files and _inside(path, checkout.root)):
            return False
        is_own = any(len(home) >= len(checkout.root) for home in self._homes(path))
        return not is_own and _is_a_clone(checkout.root)

    def _copy_prefix(self, path: str, checkout: PinHeaders, in_toolkit: bool) -> str | None:
        """The folder that `path` lies in, if the rest of it is named like one of the pin's headers."""
        names = checkout.files
        for namespace in checkout.namespaces:
            prefix, found, _ = path.partition(namespace)
            if found and (path[len(prefix) + 1 :] in names or in_toolkit or not names):
                return prefix
            # A header that the pinned commit lacks is the pin's only if it lies in some copy of the pin.
            if found and (_resembles(prefix, checkout.pin) or self._share_present(prefix, namespace[1:], names)):
                return prefix
        # Whatever the pin is called, a toolkit's folder that has some of its headers is the toolkit's copy of it.
        for top in _INCLUDE_FOLDERS if in_toolkit else ():
            prefix, _, rest = path.partition(f"/{top}/")
            if "/" in rest and self._share_present(prefix, f"{top}/{rest.partition('/')[0]}/", names):
                return prefix
        return _prefix_by_name(path, checkout) if path.rpartition("/")[2] in self._base_names[checkout.pin] else None

    def _is_in_an_outdated_copy(self, path: str, prefix: str, checkout: PinHeaders) -> bool:
        """Whether most of the pin's headers lie under `prefix`, and this header differs from the checkout's."""
        rest = path[len(prefix) + 1 :]
        top = next((top for top in _TOPS if top + rest in checkout.files), None)
        if top is None or not checkout.used or of_file(path) == of_file(f"{checkout.root}/{top}{rest}"):
            return False
        return self._share_present(prefix, top, checkout.files, top) > 0.5

    def _is_own(self, path: str, prefix: str, checkout: PinHeaders) -> bool:
        """Whether a header that is named like one of the pin's is the project's own, which may have any name.

        A header in a clone or an old copy of the pin, or in an installed package, is not, even inside the project.
        """
        home, root = max(self._homes(path), key=len, default=None), checkout.root
        if home is None:
            return bool(root) and _inside(path, root)  # the checkout's tests and demos
        if self._is_in_an_outdated_copy(path, prefix, checkout):
            return False
        while len(prefix) > len(home):
            if prefix == root or _is_a_copys_top(prefix, checkout):
                return prefix == root
            prefix = prefix.rpartition("/")[0]
        return not is_installed(path.removeprefix(home))
