"""The compilers that CMake has chosen and checked, where a pinned toolkit may be their home."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping

from pinguard import kinds
from pinguard.cmake.cache.text import Entry
from pinguard.command import COMPILER
from pinguard.system import files
from pinguard.values.identity import Observation


def _program(entry: Entry) -> str:
    """After a launcher, as in CXX="ccache bisheng", the compiler is the first word of ARG1."""
    if re.fullmatch(r"CMAKE_\w+_COMPILER_ARG1", entry.name):
        return "".join(entry.value.split()[:1])
    return entry.value if re.fullmatch(r"CMAKE_\w+_COMPILER", entry.name) else ""


def toolkit_of(entry: Entry) -> str:
    """The pin, if the entry makes one of its programs the compiler of a language."""
    kind = kinds.OWNERS.get(os.path.basename(_program(entry)))
    return kind.name if kind else ""


def come_with(names: Iterable[str]) -> bool:
    return any(kinds.of(name).role == COMPILER for name in names)


def in_use(build_dir: str) -> list[Entry]:
    """As the compiler checks have them, which covers those that a toolchain file chose."""
    paths = (os.path.join(top, name) for top in checks(build_dir) for name in files.list_folder(top))
    texts = (files.read_listing(path) for path in paths if path.endswith("Compiler.cmake"))
    found = (pair for text in texts for pair in re.findall(r'^set\((CMAKE_\w+_COMPILER) "(.*)"\)', text, re.MULTILINE))
    return [Entry(name, "", "", value) for name, value in found]


def is_a_compiler(entry: Entry) -> bool:
    return bool(_program(entry))


def _at_the_same_place(path: str, toolkit: Observation) -> str:
    """The toolkit's program with the longest ending in common with `path`, as for a cross compiler that it brings."""
    parts = path.split("/")
    candidates = (os.path.join(toolkit.root, *parts[at:]) for at in range(1, len(parts)))
    return next(filter(files.is_program, candidates), "")


def _successor(entry: Entry, is_old: Callable[[str], bool], moved: Mapping[str, Observation]) -> str:
    path = _program(entry)
    if seen := moved.get(toolkit_of(entry)):
        must_follow = is_old(path) or not (os.path.isabs(path) and os.path.exists(path))
        return kinds.of(seen.name).program(seen, os.path.basename(path)) if must_follow else ""
    toolkits = (one for one in moved.values() if path and is_old(path) and come_with([one.name]))
    return next(filter(None, (_at_the_same_place(path, one) for one in toolkits)), "")


def followed(entries: list[Entry], is_old: Callable[[str], bool], moved: Mapping[str, Observation]) -> list[Entry]:
    """The compilers that were a moved toolkit's own, as those of the new one. Dropped, they would become c++."""
    found = ((entry, _successor(entry, is_old, moved)) for entry in entries)
    return [entry._replace(value=entry.value.replace(_program(entry), new, 1)) for entry, new in found if new]


def checks(build_dir: str) -> list[str]:
    folder = os.path.join(build_dir, "CMakeFiles")
    paths = (os.path.join(folder, name) for name in files.list_folder(folder))
    return [path for path in paths if os.path.exists(os.path.join(path, "CMakeSystem.cmake"))]


def drop_checks(build_dir: str) -> None:
    for path in checks(build_dir):
        shutil.rmtree(path)
