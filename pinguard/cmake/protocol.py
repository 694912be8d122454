"""How CMake and Python talk: length-prefixed records one way, a CMake script the other."""

import os
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError
from pinguard.cmake.build_folder import Folder


class Group(NamedTuple):
    kind: str
    fields: dict[str, list[str]]

    def one(self, key: str) -> str:
        return self.fields.get(key, [""])[0]

    def all(self, key: str) -> list[str]:
        return self.fields.get(key, [])


def parse(data: bytes) -> list[Group]:
    """Parses a request, whose records are "KEY LENGTH VALUE\\n". The key `begin` opens a group."""
    groups: list[Group] = []
    at = 0
    while (space := data.find(b" ", at)) > 0 and (start := data.find(b" ", space + 1) + 1):
        end = start + int(data[space:start])
        key, value, at = os.fsdecode(data[at:space]), os.fsdecode(data[start:end]), end + 1
        if key == "begin":
            groups.append(Group(value, {}))
        else:
            groups[-1].fields.setdefault(key, []).append(value)
    return groups


def read_request(folder: Folder, verb: str) -> list[Group]:
    path = f"{folder.path}/{verb}.request"
    groups = parse(files.read_bytes(path, 256 << 20))
    if not groups or groups[-1].kind != "end":
        raise PinguardError(f"CMake could not write all of {path}; make room there, and try again")
    return groups


def write_answer(folder: Folder, verb: str, script: str) -> None:
    files.write_atomic(f"{folder.path}/{verb}.cmake", os.fsencode(script))


def _quoted(text: str) -> str:
    """A bracket argument, inside which CMake evaluates nothing."""
    level = "="
    while f"]{level}" in text + "]":
        level += "="
    return f"[{level}[\n{text}]{level}]"


def call(command: str, *args: str) -> str:
    return f"{command}({' '.join(map(_quoted, args))})\n"


def message(level: str, text: str) -> str:
    # CMake reflows the lines of a warning or an error unless they are indented.
    return call("message", level, "".join(f" {line}\n" for line in text.splitlines()))
