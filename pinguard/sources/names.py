"""What a file's name says: whether it is code, and whether it is of a sort that never decides a build."""

from __future__ import annotations

import re
from collections.abc import Collection

from pinguard.command.flags import SOURCES
from pinguard.system.folders import HEADERS, KERNEL_MARK, MANIFEST, SCRATCH_MARK, SIDECAR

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


def files_that_may_count(names: Collection[str]) -> list[str]:
    """`names` are all the files of one folder. One that has a sidecar is a step's output."""
    return [
        name
        for name in names
        if name[0] != "."
        and (name.endswith(CODE) or not (name.lower().endswith(_ENDINGS) or _NAMES.fullmatch(name)))
        and name + SIDECAR not in names
        and not (name in _CMAKE_FILES and _CMAKE_MARK in names)
    ]


def folder_may_count(name: str) -> bool:
    return name[0] != "." and name not in _FOLDERS and not name.endswith((".egg-info", ".dist-info"))


def is_a_tools_folder(names: Collection[str]) -> bool:
    """Whether a folder with these files is a build folder, a virtual environment, or a step's output or scratch."""
    is_the_projects = "CMakeLists.txt" in names or "pins.toml" in names
    return SCRATCH_MARK in names or (any(mark in names for mark in _MARKS) and not is_the_projects)
