"""Refuses a configure that would skip work on a pin which has moved, because of an `if(NOT EXISTS ...)`.

Such a test may name a folder, or a marker file that only says that some work is done. Its block does not run after a
move, and what it made from the old pin would get the new pin's stamp. pinguard does not make the block run again, since
that can do harm: it may apply a patch twice, or lose one. A test of a single header is left to written_once.py.

The blocks are found by a search for patterns, which does not follow a call of a function.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Container, Iterator, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import refusal
from pinguard.base.folders import nearest
from pinguard.base.identity import variable_stem
from pinguard.cmake.configure_record import cmake_code, own_cmake_files
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import CODE
from pinguard.pins.model import Pins

_IF_OR_ENDIF = re.compile(r'(?i)\b(end)?if\s*\((?:\s*NOT\s+(?:EXISTS|IS_DIRECTORY)\s+("[^"]*"|[^\s)]+))?')
_CONDITION = re.compile(r"(?i)\b(?:if|elseif|while)\s*\([^)]*\)")
_SET = re.compile(r'(?i)\bset\s*\(\s*(\w+)\s+("[^"]*"|[^\s)]+)')
_MAX_NESTING = 5  # of variables in the values of variables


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


def _with_the_derived(variables: Collection[str], code: str) -> set[str]:
    """These variables, and those that are set by a command which uses one of them, and so on."""
    found = set(variables)
    commands, count = re.findall(r"\(([^)]*)\)", code), 0
    while len(found) > count:
        count = len(found)
        users = (arguments for arguments in commands if any(word in arguments for word in found))
        found.update(filter(code.__contains__, _bare_words(" ".join(users))))
    return found


def _tested_before_a_use_of(variables: Collection[str], known: Origins, source_dir: str) -> Iterator[str]:
    """For each block that uses one of the variables or a value that comes from one, the path that it tests for."""
    top = known.layout.build_folder
    texts = {path: cmake_code(path) for path in own_cmake_files(known, top)}
    code = "\n".join(texts.values())
    derived, of_all_files = _with_the_derived(variables, code), _values_set_in(code)
    for path, text in texts.items():
        beside = os.path.normpath(os.path.join(top, os.path.relpath(os.path.dirname(path), source_dir)))
        folders = {"CMAKE_CURRENT_BINARY_DIR": nearest(beside, "CMakeFiles") or top}
        values = {**of_all_files, **_values_set_in(text), **folders, "CMAKE_BINARY_DIR": top, "PROJECT_BINARY_DIR": top}
        for tested, block in _blocks(text):
            # A variable that the block sets by itself, such as `result`, only shares its name with another.
            # A condition sets nothing.
            if any(word in block for word in derived - _bare_words(_CONDITION.sub("", block))):
                yield os.path.normpath(_expanded(tested, values))


def _is_the_configures(path: str, known: Origins) -> bool:
    """Whether the path lies in the build folder, and a configure has written that file or one in that folder."""
    top = known.layout.build_folder
    if not (top and path.startswith(top + "/")) or any(files.is_under(path, one) for one in known.layout.downloaded):
        return False
    return any(map(known.was_written_by_a_configure, (path, *(f"{path}/{name}" for name in Disk().files_below(path)))))


def refuse_after_a_move(name: str, pins: Pins, known: Origins, source_dir: str, read: Container[str]) -> None:
    """Raises if a block that uses the pin `name` would be skipped. `read` are the files that steps have read."""
    variables = (f"PINGUARD_{variable_stem(name)}_", *pins.kind(name).variables(name))
    for path in _tested_before_a_use_of(variables, known, source_dir):
        is_written_again = path.endswith(CODE) or path in read
        if _is_the_configures(path, known) and not (is_written_again or pins.is_third_party(path)):
            reason = f"it has moved, and the configure skips a block that uses it, since {path} exists"
            fix = (
                f"remove {path} and whatever else that block makes, or the whole build folder;"
                " if nothing that it makes depends on the pin, add that path to `third-party` in pins.toml"
            )
            raise refusal("stale", name, reason, fix)
