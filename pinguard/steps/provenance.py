"""Whether the files that a compiler read belong to the dependencies that were observed.

Runs after every compile, so it works on plain data and imports nothing slow.
"""

from __future__ import annotations

import os

from pinguard.system.folders import SIDECAR, SYSTEM, is_cann_install

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional

    # name, whether the target uses it, its root, its folders of headers, its files
    GitPin = tuple[str, bool, str, tuple[str, ...], frozenset[str]]
    # whether the target uses CANN, and the observed install's folders; None where CANN is not pinned
    Cann = Optional[tuple[bool, tuple[str, ...]]]
    # the git pins, CANN, and the project's own folders
    Map = tuple[tuple[GitPin, ...], Cann, tuple[str, ...]]
    Stray = tuple[str, str, str]  # pin, path, why

UNUSED, OUTSIDE, OTHER_CANN = "unused", "outside", "other-cann"
_NAMESPACES = {"pto-isa": ("/include/pto/", "/pkg_inc/pto/")}


def _inside(path: str, folders: tuple[str, ...]) -> str | None:
    return next((folder for folder in folders if (path + "/").startswith(folder + "/")), None)


def _resembles(folder: str, name: str) -> bool:
    return name.lower().replace("_", "-") in os.path.basename(folder).lower().replace("_", "-")


def _has_any(prefix: str, namespace: str, names: frozenset[str]) -> bool:
    return any(name.startswith(namespace[1:]) and os.access(f"{prefix}/{name}", os.F_OK) for name in names)


class Tracer:
    def __init__(self, chart: Map) -> None:
        self._git, self._cann, self._project = chart
        self._real = {"": "", "/": ""}
        self._installs: dict[str, str | None] = {"": None}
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

    def cann_around(self, folder: str) -> str | None:
        """The CANN install that the real path `folder` lies in."""
        if folder not in self._installs:
            found = folder if is_cann_install(folder) else self.cann_around(folder.rpartition("/")[0])
            self._installs[folder] = found
        return self._installs[folder]

    def foreign_cann(self, path: str) -> str | None:
        """The install that `path` is part of, if the target uses CANN and that is not the observed one."""
        real = os.path.realpath(path)
        if self._cann is None or not self._cann[0] or _inside(real, self._cann[1]):
            return None
        return self.cann_around(real)

    def trace(self, paths: list[str], cwd: str) -> tuple[list[Stray], list[str]]:
        """The files that should not have been read, and the generated ones, which have a sidecar."""
        strays, generated = [], []
        trusted = tuple(folder + "/" for _, used, _, folders, _ in self._git if used for folder in folders)
        folders: dict[str, str] = {}  # the real path of each, or "" for a trusted one
        for path in paths:
            folder, _, name = (path if path[0] == "/" else f"{cwd}/{path}").rpartition("/")
            if folder not in folders:
                real = self.real_folder(folder) + "/"
                folders[folder] = "" if real.startswith(trusted) else real
            if not folders[folder]:
                continue
            real = folders[folder] + name
            if not real.startswith(SYSTEM):
                real = os.path.realpath(real) if os.path.islink(real) else real
                if os.access(real + SIDECAR, os.F_OK):
                    generated.append(real)
            stray = None if real.startswith(trusted) else self._judge(real)
            if stray:
                strays.append((stray[0], real, stray[1]))
        return strays, generated

    def _judge(self, path: str) -> tuple[str, str] | None:
        folder = path.rpartition("/")[0]
        in_system = path.startswith(SYSTEM)
        install = None if in_system else (self._cann and _inside(path, self._cann[1])) or self.cann_around(folder)
        for name, used, root, folders, names in self._git:
            if folders and not in_system and _inside(path, folders):
                return name, UNUSED
            prefix = self._copy_prefix(path, name, names, bool(install))
            if prefix is not None and (install or not self._is_own(path, prefix, name, root)):
                return name, OUTSIDE if used else UNUSED
        if install and self._cann:
            if not self._cann[0]:
                return "cann", UNUSED
            if not _inside(path, self._cann[1]):
                return "cann", OTHER_CANN
        return None

    def _copy_prefix(self, path: str, name: str, names: frozenset[str], in_cann: bool) -> str | None:
        """The folder that `path` lies in, if the rest of it is named like one of the pin's headers."""
        for namespace in _NAMESPACES.get(name, (f"/include/{name}/",)):
            prefix, found, _ = path.partition(namespace)
            if found and path[len(prefix) + 1 :] in names:
                return prefix
            # A header that the pinned commit lacks is the pin's only if it lies in some copy of the pin.
            if found and (in_cann or not names or _resembles(prefix, name) or _has_any(prefix, namespace, names)):
                return prefix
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
            if "/" in rest and any(top + rest in names for top in ("", "include/", "pkg_inc/")):
                return prefix
            at = path.find("/", at + 1)
        return None

    def _is_own(self, path: str, prefix: str, name: str, root: str) -> bool:
        """The project's own headers may have any name. A clone or an export nested in the project is not its own."""
        homes = [home for home in self._project if _inside(path, (home,))]
        if not homes:
            return bool(root) and _inside(path, (root,)) is not None  # the checkout's tests and demos
        home = max(homes, key=len)
        while len(prefix) > len(home):
            if prefix == root:
                return True
            if _resembles(prefix, name) or os.access(prefix + "/.git", os.F_OK):
                return False
            prefix = prefix.rpartition("/")[0]
        return True
