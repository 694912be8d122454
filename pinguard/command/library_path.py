"""Where a command tells the linker to look for the libraries of its -l options."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinguard.command.flags import Option, group
from pinguard.command.line import CommandLine


class Libraries(NamedTuple):
    found: list[str]
    missing: list[str]  # the files that were looked for in vain. The linker would take one that appeared


def _for_the_linker(line: CommandLine) -> Iterator[Option]:
    """The command's options in order, with each -Wl, split into the linker's own."""
    for option in line.options:
        yield from group(option.word.split(",")[1:]) if option.word.startswith("-Wl,") else [option]


def _file_names(line: CommandLine) -> Iterator[list[str]]:
    """For each -l, the names that its file can have, in the order in which they are tried."""
    is_static = line.has("-static")
    for option in _for_the_linker(line):
        if option.word in ("-Bstatic", "-Bdynamic"):
            is_static = option.word == "-Bstatic"
        elif option.word.startswith("-l") and (name := option.value("-l")):
            endings = (".a",) if is_static else (".so", ".a")
            yield [name[1:]] if name.startswith(":") else [f"lib{name}{ending}" for ending in endings]


def search(line: CommandLine, environment: Mapping[str, str]) -> Libraries:
    """Looks for each library in the folders of -L, and then in those of LIBRARY_PATH."""
    given = [option.value("-L") for option in _for_the_linker(line) if option.word.startswith("-L")]
    folders = [line.path(one) for one in (*given, *environment.get("LIBRARY_PATH", "").split(os.pathsep)) if one]
    libraries = Libraries([], [])
    for names in _file_names(line):
        for path in (os.path.join(folder, name) for folder in folders for name in names):
            if os.path.isfile(path):
                libraries.found.append(path)
                break
            libraries.missing.append(path)
    return libraries
