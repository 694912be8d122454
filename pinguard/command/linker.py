"""Making a linker say which files it read, and reading its answer."""

from __future__ import annotations

import os
import re

from pinguard.command import depfile, flags, response
from pinguard.command.line import CommandLine
from pinguard.system import files

DEPENDENCY_FILE = "--dependency-file"


def ways_to_ask(line: CommandLine) -> list[str]:
    """The options to try, best first. binutils has had --dependency-file since 2.35."""
    return ["-t"] if line.is_for_macos or line.name.startswith("ld64") else [DEPENDENCY_FILE, "--trace"]


def passed(line: CommandLine, option: str) -> list[str]:
    """The words that get `option` to the linker."""
    return [option] if line.is_linker else response.for_the_linker(option)


def own_listing(line: CommandLine) -> str | None:
    """The dependency file that the command asks for itself. A second would suppress it."""
    words = []
    for word in flags.words_of(line.options):
        words += word.split(",")[1:] if word.startswith("-Wl,") else [word]
    words = [word for word in words if word != "-Xlinker"]
    for word, following in reversed(list(zip(words, [*words[1:], ""]))):
        name, _, value = word.partition("=")
        if name == DEPENDENCY_FILE:
            return line.path(value or following)
    return None


def in_listing(listing: bytes, cwd: str) -> list[str]:
    """From the rule of its own that each file has: only lld escapes spaces, so the main rule cannot be split."""
    names = [name[:-1] for name in os.fsdecode(listing).split("\n")[1:] if name.endswith(":")]
    spellings = []
    for name in names:
        spellings.append(name)
        if "\\" in name or "$" in name:  # an escape if lld wrote it, and else part of the name
            spellings += depfile.parse(f"x: {name}")[:1]
    return _existing(spellings or depfile.parse(os.fsdecode(listing)), cwd)


def in_trace(output: bytes, cwd: str) -> tuple[list[str], bytes]:
    """The files that --trace named, and the rest of the output. Each linker has its way to name an archive."""
    found, rest = [], []
    for raw in output.splitlines(keepends=True):
        line = os.fsdecode(raw).rstrip("\n").removeprefix("trace: ")
        paths = _existing([line, line.rpartition("(")[0], *re.findall(r"\((.*)\)", line)], cwd)
        if paths:
            found.append(paths[0])
        elif not line.endswith(".o") and ": mode " not in line:
            rest.append(raw)
    return list(dict.fromkeys(found)), b"".join(rest)


def _existing(names: list[str], cwd: str) -> list[str]:
    """The temporary objects of the compiler and of LTO are gone by now."""
    paths = (os.path.join(cwd, name) for name in dict.fromkeys(names))
    return [files.folded(path) for path in paths if os.path.isfile(path)]
