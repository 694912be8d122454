"""Listing the files of `sources`, going by their names. A build and a load both ask here, so they cannot disagree."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from stat import S_IFREG

from pinguard.base.disk import Disk
from pinguard.base.folders import HEADERS, SIDECAR
from pinguard.binaries import reader
from pinguard.command.flags import SOURCES
from pinguard.freshness.sources import Coverage, is_a_tools_folder, join

# What a compiler or a generator is given to translate. A glob in a build file would pick up a new one.
COMPILED = (*SOURCES, ".s", ".asm", ".cu", ".hip", ".pto")
# C, C++ and assembly. A compiler lists those that it reads, so one that it did not list does not matter.
CODE = (*(ending for ending in COMPILED if ending != ".pto"), *HEADERS, ".H", ".tpp", ".txx")

_DOCUMENTS = (".md", ".markdown", ".rst", ".adoc", ".pdf", ".html", ".tex", ".docx", ".pptx", ".ipynb")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".bmp", ".ico", ".drawio")
_LEFTOVERS = (".log", "~", "#", ".swp", ".swo", ".bak", ".orig", ".rej", ".tmp", ".pyc")
_PRODUCTS = (".o", ".obj", ".so", ".dylib", ".d", ".dwo", ".gcno", ".gcda", ".su", ".gch", ".pch", ".map", SIDECAR)
_KERNEL_CACHES = (".pinguard-manifest", ".pinguard-list", ".pinguard-sizes", ".pinguard-lock", ".pinguard-lock-held")
_ENDINGS = (*_DOCUMENTS, *_IMAGES, *_LEFTOVERS, *_PRODUCTS, *_KERNEL_CACHES)
_NAMES = re.compile(
    r"pins\.toml|nohup\.out|tags|TAGS|compile_commands\.json|README|LICEN[CS]E|COPYING|NOTICE|CHANGELOG"
    r"|.*\.(so|log)[.\d]+"
)
# The files of editors, linters, file systems, git, Ninja and pinguard itself
_OF_TOOLS = re.compile(
    r"\.(#|_|git|clang|editorconfig|pre-commit|coverage|nfs|fuse_hidden|ninja_|DS_Store|.*\.sw.$)|.*\.(pinguard|edited)-"
)

# CMake writes these into each folder of a build. They lie among the sources if the build does.
_CMAKE_MARK = "cmake_install.cmake"
_CMAKE_FILES = frozenset(
    (
        *(_CMAKE_MARK, "CMakeCache.txt", "Makefile", "build.ninja", "CTestTestfile.cmake", "install_manifest.txt"),
        *("CPackConfig.cmake", "CPackSourceConfig.cmake"),
    )
)
_FOLDERS = ("__pycache__", "CMakeFiles")


def _files_that_may_count(names: Collection[str]) -> list[str]:
    """`names` are all the files of one folder. One that has a sidecar is a step's output."""
    return [
        name
        for name in names
        if (name.endswith(CODE) or not (name.lower().endswith(_ENDINGS) or _NAMES.fullmatch(name)))
        and not (name[0] == "." and _OF_TOOLS.match(name))
        and name + SIDECAR not in names
        and not (name in _CMAKE_FILES and _CMAKE_MARK in names)
    ]


def _folder_may_count(name: str) -> bool:
    return name[0] != "." and name not in _FOLDERS and not name.endswith((".egg-info", ".dist-info"))


def _is_a_tools_folder(names: Collection[str]) -> bool:
    return is_a_tools_folder(lambda name: name in names)


def _in_folder(top: str, coverage: Coverage, disk: Disk, is_ignored: Callable[[str], bool]) -> Iterator[str]:
    real_root = os.path.realpath(coverage.root)

    def name_of(below: str) -> str:
        """The way from outside may lead back to the root, whose files keep their names."""
        name = join(top, below) if below else top
        return os.path.relpath(os.path.join(real_root, name), real_root) if top.endswith("..") else name

    def enters(below: str) -> bool:
        name = name_of(below)
        if not (_folder_may_count(below.rpartition("/")[2]) and coverage.may_reach(name)):
            return False
        return not (is_ignored(name) or _is_a_tools_folder(disk.entries(f"{coverage.path(top)}/{below}")))

    if _is_a_tools_folder(disk.entries(coverage.path(top))):
        return
    for prefix, found in disk.walk(coverage.path(top), enters, follows_links=True):
        folder, path = name_of(prefix[:-1]), f"{coverage.path(top)}/{prefix}"
        types = disk.entries(path[:-1])
        regular = {name for name in found if types[name] == S_IFREG or disk.is_file(path + name)}
        yield from (join(folder, name) for name in _files_that_may_count(regular))


def names(coverage: Coverage, disk: Disk, is_ignored: Callable[[str], bool]) -> list[str]:
    """Sorted. `is_ignored` is asked about each file and folder that would otherwise be listed."""
    found = set()
    # `sources` spells each top out, so that counts whatever it is called, and whether or not git ignores it.
    for top in coverage.tops:
        if disk.is_file(coverage.path(top)):
            found.add(top)
        elif disk.is_folder(coverage.path(top)):
            found.update(name for name in _in_folder(top, coverage, disk, is_ignored) if not is_ignored(name))
    return sorted(coverage.select(found))


def _has_stamps(disk: Disk, path: str) -> bool:
    return reader.has_stamps(path)


def is_built(path: str, disk: Disk) -> bool:
    """Whether a step wrote the file, though its name does not say so."""
    return not path.endswith(CODE) and disk.about(path, _has_stamps)


def below(folder: str, sorted_names: Sequence[str]) -> list[str]:
    if folder == ".":
        return [name for name in sorted_names if not name.startswith("../")]
    after_the_slash = chr(ord("/") + 1)
    start, end = bisect_left(sorted_names, folder + "/"), bisect_left(sorted_names, folder + after_the_slash)
    return list(sorted_names[start:end])
