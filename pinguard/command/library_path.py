"""Where a command tells the linker to look for the libraries of its -l options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from pinguard.command.flags import Option
from pinguard.command.line import CommandLine


class Libraries(NamedTuple):
    found: list[str]
    missing: list[str]  # the files that were looked for in vain. The linker would take one that appeared


def search(line: CommandLine, environment: Mapping[str, str]) -> Libraries:
    """Looks for each library in the folders of -L, and then in those of LIBRARY_PATH."""
    for_the_linker = (Option(word) for option in line.starting_with("-Wl,") for word in option.word.split(","))
    options = [*line.options, *for_the_linker]
    given = [option.value("-L") for option in options if option.word.startswith("-L")]
    names = [option.value("-l") for option in options if option.word.startswith("-l")]
    folders = [line.path(one) for one in (*given, *environment.get("LIBRARY_PATH", "").split(os.pathsep)) if one]
    endings = (".a",) if line.has("-static") else (".so", ".a")
    libraries = Libraries([], [])
    for name in names:
        spellings = [name[1:]] if name.startswith(":") else [f"lib{name}{ending}" for ending in endings]
        for path in (os.path.join(folder, spelling) for folder in folders for spelling in spellings):
            if os.path.isfile(path):
                libraries.found.append(path)
                break
            libraries.missing.append(path)
    return libraries
