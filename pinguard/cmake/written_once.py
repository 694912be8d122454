"""Has the configure write again, after a move, what it writes only `if(NOT EXISTS ...)`.

A header that the project tests for may have been made from the old pin. It is *hidden* while the configure runs, which
is to say moved into `Folder.hidden`, and is put back afterwards unless the configure has written another content.

The test may also name a folder, or a marker file that only says that some work is done. Doing such work twice can do
harm: it may apply a patch again, or undo one. So it is repeated only if the block under the test uses a value from a
pin.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import nearest
from pinguard.base.identity import variable_stem
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.configure_record import arguments_after, cmake_code, is_a_cmake_module
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import CODE
from pinguard.pins.model import Pins

_IF_OR_ENDIF = re.compile(r'(?i)\b(end)?if\s*\((?:\s*NOT\s+(?:EXISTS|IS_DIRECTORY)\s+("[^"]*"|[^\s)]+))?')
_SET = re.compile(r'(?i)\bset\s*\(\s*(\w+)\s+("[^"]*"|[^\s)]+)')
_MAX_NESTING = 5  # of variables in the values of variables


def _own_cmake_files(known: Origins, build_dir: str) -> list[str]:
    paths = sorted(known.watched_by_cmake)
    return [path for path in paths if not (is_a_cmake_module(path) or files.is_under(path, build_dir))]


# Folders and markers


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """The path that each `if(NOT EXISTS ...)` tests for, and the text from there to its endif."""
    opened = []
    for match in _IF_OR_ENDIF.finditer(text):
        if not match[1]:
            opened.append(match)
        elif opened and (start := opened.pop())[2]:
            yield start[2].strip('"'), text[start.end() : match.start()]


def _expanded(text: str, values: Mapping[str, str]) -> str:
    for _ in range(_MAX_NESTING):
        text = re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)
    return text


def _values_set_in(text: str) -> dict[str, str]:
    return {name: value.strip('"') for name, value in _SET.findall(text)}


def _bare_words(text: str) -> set[str]:
    """The words that may be the names of variables which these commands set, each spelled as ${NAME}."""
    return {f"${{{word}}}" for word in re.split(r"[\s()]+", text) if word.isidentifier()}


def _variables_from_pins(pins: Pins, code: str) -> set[str]:
    """The pins' own variables, and those that are set by a command which uses one of them, and so on."""
    found = {word for name in pins.entries for word in pins.kind(name).variables(name)}
    found.update(f"PINGUARD_{variable_stem(name)}_" for name in pins.entries)
    commands, count = re.findall(r"\(([^)]*)\)", code), 0
    while len(found) > count:
        count = len(found)
        users = (arguments for arguments in commands if any(word in arguments for word in found))
        found.update(filter(code.__contains__, _bare_words(" ".join(users))))
    return found


def _tested_before_work_on_pins(pins: Pins, known: Origins, source_dir: str) -> Iterator[str]:
    """For each block that uses a value from a pin, the path that it tests for."""
    top = known.layout.build_folder
    texts = {path: cmake_code(path) for path in _own_cmake_files(known, top)}
    code = "\n".join(texts.values())
    from_pins, of_all_files = _variables_from_pins(pins, code), _values_set_in(code)
    for path, text in texts.items():
        beside = os.path.normpath(os.path.join(top, os.path.relpath(os.path.dirname(path), source_dir)))
        folders = {"CMAKE_CURRENT_BINARY_DIR": nearest(beside, "CMakeFiles") or top}
        values = {**of_all_files, **_values_set_in(text), **folders, "CMAKE_BINARY_DIR": top, "PROJECT_BINARY_DIR": top}
        for tested, block in _blocks(text):
            # A variable that the block sets by itself, such as `result`, only shares its name with another.
            if any(word in block for word in from_pins - _bare_words(block)):
                yield os.path.normpath(_expanded(tested, values))


def _is_the_configures(path: str, known: Origins) -> bool:
    """Whether the path lies in the build folder, and a configure has written that file or one in that folder."""
    top = known.layout.build_folder
    if not (top and path.startswith(top + "/")) or any(files.is_under(path, one) for one in known.layout.downloaded):
        return False
    return any(map(known.was_written_by_a_configure, (path, *(f"{path}/{name}" for name in Disk().files_below(path)))))


def repeat_work_on_pins(known: Origins, source_dir: str, folder: Folder, pins: Pins) -> None:
    """Has the blocks that use a pin run again, by moving their folders and markers to `Folder.replaced`."""
    for path in _tested_before_work_on_pins(pins, known, source_dir):
        if _is_the_configures(path, known) and not pins.is_third_party(path):
            kept = f"{folder.replaced}/{os.path.relpath(path, folder.build_dir)}.{os.urandom(4).hex()}"
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            os.rename(path, kept)
            print(f"pinguard: having {path} made again, since {known.why}; the old one is now {kept}", file=sys.stderr)


# Headers


def _names_tested_for(cmake_file: str) -> set[str]:
    """Patterns for the file names that the CMake file tests with EXISTS.

    A name that is all in a variable stands for any word of the CMake file.
    """
    arguments, words = arguments_after(r"\bEXISTS", cmake_file)
    names = {re.sub(r"\$\w*\{.*\}", "*", os.path.basename(one)) for one in arguments}
    return (names - {"*"}).union(words if "*" in names else ())


def hide(read: Iterable[str], known: Origins, folder: Folder, is_third_party: Callable[[str], bool]) -> None:
    """Hides each file of the configure's that the project tests for, if it is code or a step has read it."""
    # A failed configure may have written the hidden files again, from a pin that has moved since.
    put_back(folder, os.path.exists)
    patterns = {name for path in _own_cmake_files(known, folder.build_dir) for name in _names_tested_for(path)}
    paths = {*read, *(path for path in known.files_in_the_build() if path.endswith(CODE))}
    for path in sorted(path for path in paths if known.is_in_the_build(path) and not is_third_party(path)):
        is_tested_for = any(fnmatchcase(os.path.basename(path), pattern) for pattern in patterns)
        if is_tested_for and os.path.isfile(path) and not (os.path.islink(path) or known.is_generated(path)):
            hidden = os.path.join(folder.hidden, os.path.relpath(path, folder.build_dir))
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            os.rename(path, hidden)
            advice = "if the configure then fails, add it to `third-party` in pins.toml"
            print(f"pinguard: having {path} written again, since {known.why}\n  {advice}", file=sys.stderr)


def put_back(folder: Folder, is_due: Callable[[str], bool] = lambda path: True) -> bool:
    """Puts back each hidden file for which `is_due` holds. Returns whether any of them had not been written again.

    If the configure has written another content, that stays, and the hidden file goes to `Folder.replaced`.
    """
    was_missing = False
    for name in Disk().files_below(folder.hidden):
        hidden, path = os.path.join(folder.hidden, name), os.path.join(folder.build_dir, name)
        if is_due(path):
            old, new = Disk().digest(hidden) or "", Disk().digest(path)
            was_missing |= new is None
            os.renames(hidden, path if new in (old, None) else f"{folder.replaced}/{name}.{old[:8]}")
    return was_missing
