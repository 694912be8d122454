"""Guessing a project's `sources` from the names of its files, for `pinguard init`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from pinguard.sources.coverage import parents
from pinguard.sources.names import CODE

_NOT_THE_PRODUCT = re.compile(r"(.*[_-])?(tests?|examples)|benchmarks|docs|build|third_party|CMakeFiles")
_BUILD_FILES = ("CMakeLists.txt", ".cmake", "Makefile", ".mk", "meson.build", "CMakePresets.json")
_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_DRIVES_A_BUILD = re.compile(r"(^|[/_-])(build|builder|compile|compiler|toolchain|flags)([_-][^/]*)?\.(py|sh)$")


def _folder_to_leave_out(name: str) -> str:
    parts = name.split("/")[:-1]
    counts = (count for count, part in enumerate(parts, 1) if _NOT_THE_PRODUCT.fullmatch(part))
    return "/".join(parts[: next(counts, 0)])


def _scripts(names: list[str], above_code: set[str]) -> list[str]:
    """One that lies above code in a chosen folder counts already, and then only for the binaries of that code."""
    scripts = (name for name in names if name in _SETUP_FILES or _DRIVES_A_BUILD.search(name))
    return [name for name in scripts if not (os.path.dirname(name) in above_code or _folder_to_leave_out(name))]


def sources(names: Iterable[str]) -> list[str]:
    """Folders are kept narrow, since each file beside the code or above it counts. Scripts are named one by one."""
    visible = sorted(name for name in names if not name.startswith("."))
    native = [name for name in visible if name.endswith((*CODE, ".pto", *_BUILD_FILES))]
    by_top: dict[str, list[str]] = {}
    for name in native:
        if not _folder_to_leave_out(name):
            by_top.setdefault(name.partition("/")[0], []).append(os.path.dirname(name) or name)
    chosen = [os.path.commonpath(group) for group in by_top.values()]
    if not chosen:
        return ["src"]
    inside = tuple(folder + "/" for folder in chosen)
    above_code = {folder for name in native for folder in parents(name) if (folder + "/").startswith(inside)}
    left_out = dict.fromkeys(map(_folder_to_leave_out, native))
    return [
        *chosen,
        *_scripts(visible, above_code),
        *("!" + folder for folder in left_out if folder.startswith(inside)),
    ]
