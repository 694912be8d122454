"""Finding the files that may count, going by their names. A build and a load both ask here, so they cannot disagree."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from stat import S_IFREG

from pinguard.base.digest import of_content
from pinguard.base.disk import Disk
from pinguard.base.folders import HEADERS, KERNEL_MARK, MANIFEST, SCRATCH_MARK, SIDECAR
from pinguard.binaries import reader
from pinguard.command.flags import SOURCES
from pinguard.freshness.sources import Coverage, join, parents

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
_NAMES = re.compile(r"pins\.toml|nohup\.out|tags|TAGS|(README|LICEN[CS]E|COPYING|NOTICE|CHANGELOG)|.*\.(so|log)[.\d]+")

# CMake writes these into each folder of a build. They lie among the sources if the build does.
_CMAKE_MARK = "cmake_install.cmake"
_CMAKE_FILES = frozenset(
    (
        *(_CMAKE_MARK, "CMakeCache.txt", "Makefile", "build.ninja", "CTestTestfile.cmake", "install_manifest.txt"),
        *("compile_commands.json", "CPackConfig.cmake", "CPackSourceConfig.cmake"),
    )
)
_MARKS = ("CMakeCache.txt", "pyvenv.cfg", KERNEL_MARK, MANIFEST)
_FOLDERS = ("__pycache__", "CMakeFiles")


def _files_that_may_count(names: Collection[str]) -> list[str]:
    """`names` are all the files of one folder. One that has a sidecar is a step's output."""
    return [
        name
        for name in names
        if name[0] != "."
        and (name.endswith(CODE) or not (name.lower().endswith(_ENDINGS) or _NAMES.fullmatch(name)))
        and name + SIDECAR not in names
        and not (name in _CMAKE_FILES and _CMAKE_MARK in names)
    ]


def _folder_may_count(name: str) -> bool:
    return name[0] != "." and name not in _FOLDERS and not name.endswith((".egg-info", ".dist-info"))


def _is_a_tools_folder(names: Collection[str]) -> bool:
    """Whether a folder with these files is a build folder, a virtual environment, or a step's output or scratch."""
    is_the_projects = "CMakeLists.txt" in names or "pins.toml" in names
    return SCRATCH_MARK in names or (any(mark in names for mark in _MARKS) and not is_the_projects)


def _in_folder(top: str, coverage: Coverage, disk: Disk, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    real_root = os.path.realpath(coverage.root)

    def name_of(below: str) -> str:
        """The way from outside may lead back to the root, whose files keep their names."""
        name = join(top, below) if below else top
        return os.path.relpath(os.path.join(real_root, name), real_root) if top.endswith("..") else name

    def enters(below: str) -> bool:
        name = name_of(below)
        if not (_folder_may_count(below.rpartition("/")[2]) and is_wanted(name) and coverage.may_reach(name)):
            return False
        return not _is_a_tools_folder(disk.entries(f"{coverage.path(top)}/{below}"))

    if _is_a_tools_folder(disk.entries(coverage.path(top))):
        return
    for prefix, found in disk.walk(coverage.path(top), enters, follows_links=True):
        folder, path = name_of(prefix[:-1]), f"{coverage.path(top)}/{prefix}"
        types = disk.entries(path[:-1])
        regular = {name for name in found if types[name] == S_IFREG or disk.is_file(path + name)}
        yield from (join(folder, name) for name in _files_that_may_count(regular))


def names(coverage: Coverage, disk: Disk, ignored: Container[str], within: Collection[str] | None = None) -> list[str]:
    """Sorted. With `within`, only the files in and below those folders are sure to be among them."""
    on_the_way = {parent for folder in within or () for parent in parents(folder)}

    def leads_on(name: str) -> bool:
        if within is None or name in on_the_way or name.endswith(".."):
            return True
        return any(one in within for one in (name, *parents(name)))

    found = set()
    # `sources` spells each top out, so that counts whatever it is called, and whether or not git ignores it.
    for top in filter(leads_on, coverage.tops):
        if disk.is_file(coverage.path(top)):
            found.add(top)
        elif disk.is_folder(coverage.path(top)):
            below_it = _in_folder(top, coverage, disk, lambda name: name not in ignored and leads_on(name))
            found.update(name for name in below_it if name not in ignored)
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


def digest_of(sorted_names: Iterable[str]) -> str:
    return of_content([os.fsencode("\0".join(sorted_names))])
