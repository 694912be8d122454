"""The entries of CMake's cache, and how CMakeCache.txt spells them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

NAME = "CMakeCache.txt"
_ENTRY = re.compile(r'((?:^//.*\n)*)^(?![#/])("[^"\n]*"|[^:\n]+):(\w+)=(.*)\n', re.MULTILINE)


class Entry(NamedTuple):
    name: str
    type: str
    help: str
    value: str


def parse(text: str) -> list[Entry]:
    """The entries of a CMakeCache.txt."""
    entries = []
    for comment, name, kind, value in _ENTRY.findall(text):
        value = value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
        entries.append(Entry(name.strip('"'), kind, "".join(line[2:] for line in comment.splitlines()), value))
    return [entry for entry in entries if not re.search("-(ADVANCED|MODIFIED|STRINGS)$", entry.name)]


def without(text: str, names: Iterable[str]) -> str:
    dropped = {name + suffix for name in names for suffix in ("", "-ADVANCED", "-MODIFIED", "-STRINGS")}
    return _ENTRY.sub(lambda match: "" if match[2].strip('"') in dropped else match[0], text)
