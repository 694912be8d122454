"""The files that a step takes in, and the stamps that they hand on."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.base.folders import SYSTEM_FOLDERS
from pinguard.base.identity import Observation
from pinguard.binaries import reader
from pinguard.binaries.stamp import ARCHIVE, DATA, LOADABLE, PROGRAM, Binary
from pinguard.command import library_path
from pinguard.command.line import CommandLine, is_interpreter
from pinguard.command.mentions import mentions, script_words, simple_commands
from pinguard.judge.stamped import unreadable
from pinguard.pins import kinds

_IMPORT = re.compile(r"^\s*(?:export\s+import|import|module)\s+([\w.]+)\s*;", re.MULTILINE)


class Inputs(NamedTuple):
    binaries: dict[str, Binary]  # by path
    findings: list[Finding]


def _globbed(word: str, cwd: str) -> list[str]:
    if "*" not in word or word.startswith("-"):
        return [word]
    import glob

    return sorted(glob.glob(os.path.join(glob.escape(cwd), word))) or [word]


def _modules(line: CommandLine) -> list[str]:
    """Where clang may find the precompiled C++ modules that a compile imports. It does not list them."""
    named = [option.word.rpartition("=")[2] for option in line.starting_with("-fmodule-file=")]
    for option in line.starting_with("-fprebuilt-module-path="):
        texts = (files.read_listing(line.path(source), missing_ok=True) for source in line.sources)
        imported = (name for text in texts for name in _IMPORT.findall(text))
        named += (f"{option.word.partition('=')[2]}/{name}.pcm" for name in imported)
    return named


def named_on(line: CommandLine) -> list[str]:
    """The existing files that a command names, other than its program."""
    words = [*line.launchers[1:], *line.operands, *script_words(line.script)]
    for command in simple_commands(line.script, line.cwd, os.environ):
        expanded = (name for word in command.words for name in _globbed(word, command.cwd))
        words += named_on(CommandLine(list(expanded), command.cwd))
    for option in line.options:
        if option.word.startswith("-Wl,"):
            words += option.word.split(",")[1:]
        elif option.word == "-Xlinker" or (option.word.startswith("--") and "=" in option.word):
            words.append(option.value().rpartition("=")[2])
    words += (*library_path.search(line, {}).found, *_modules(line))
    reports = line.linker_reports
    return [path for path in dict.fromkeys(map(line.path, words)) if os.path.isfile(path) and path not in reports]


def read(paths: Iterable[str]) -> Inputs:
    inputs = Inputs({}, [])
    for path in dict.fromkeys(paths):
        try:
            if os.path.isfile(path) and not os.path.getsize(path) and not path.endswith((".o", ".a")):
                continue
            inputs.binaries[path] = reader.read_file(path)
        except Unreadable as error:
            inputs.findings.append(unreadable(error, files.shown(path)))
    return inputs


def adds_to_archive(line: CommandLine, archive: str) -> bool:
    inner = (CommandLine(one.words, one.cwd) for one in simple_commands(line.script, line.cwd, os.environ))
    return any(one.is_archiver and archive in named_on(one) for one in (line, *inner))


def without_its_sidecar(path: str) -> Binary:
    """Reads a file that a command has just written. A sidecar beside it is ignored, as it describes the old file."""
    with reader.Opened(path) as opened:
        return reader.describe(opened.view, os.path.dirname(path))


def kept_members(archive: str, added: Mapping[str, Binary]) -> Inputs:
    """The archive as `ar` has left it, as an input.

    The `added` files have been judged already, perhaps by a sidecar, so they do not count as unstamped members.
    """
    try:
        found = without_its_sidecar(archive)
    except Unreadable as error:
        return Inputs({}, [unreadable(error, files.shown(archive))])
    names = set(map(os.path.basename, added))
    bare = tuple(name for name in found.bare if os.path.basename(name) not in names)
    return Inputs({archive: found._replace(bare=bare)}, [])


def without_references(inputs: Inputs, has_sources: bool, explicit: Iterable[str]) -> Inputs:
    """Drops the programs that a command runs, and the libraries that hand no stamps on, which linked.py judges.

    A library or a stamped program stays an input if the command takes no other code, as in `objcopy kernel.so`.
    """
    libraries = {
        path: found
        for path, found in inputs.binaries.items()
        if (found.role in LOADABLE and path not in explicit) or (found.role == ARCHIVE and not found.stamps)
    }
    others = (found for path, found in inputs.binaries.items() if path not in libraries)
    if not (has_sources or any(found.stamps or found.role != DATA for found in others)):
        libraries = {path: found for path, found in libraries.items() if found.role == PROGRAM and not found.stamps}
    return inputs._replace(binaries={path: found for path, found in inputs.binaries.items() if path not in libraries})


def is_toolchains_own(path: str, used: Mapping[str, Observation]) -> bool:
    real = os.path.realpath(path)
    return real.startswith(SYSTEM_FOLDERS) or any(
        files.is_under(real, folder) for seen in used.values() if not seen.files for folder in seen.folders
    )


def plain(binaries: Mapping[str, Binary]) -> list[str]:
    """The inputs that are neither built by a step nor compiled code, and so may be the project's sources."""
    return [path for path, found in binaries.items() if found.role == DATA and not found.stamps]


def is_code(path: str) -> bool:
    return reader.role_of(path) not in (None, DATA)


def programs(line: CommandLine, environment: Mapping[str, str]) -> list[str]:
    """The programs that a command starts: its own, the first of each command in a script, and those of the pins."""
    words = mentions(line.words, line.cwd, environment)
    programs = (one.program() for one in words if one.word in (line.program, *kinds.OWNERS) or one.at == 0)
    script = line.path(line.program)  # what an interpreter is given need not be executable
    is_interpreted = any(map(is_interpreter, line.launchers)) and os.path.isfile(script)
    return [*filter(None, programs), *([script] if is_interpreted else [])]
