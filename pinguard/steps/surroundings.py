"""What decides the result of a reused command, though no word of it and no file that it read says so."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pinguard.base import files, program_version
from pinguard.base.digest import digest
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.command.line import CommandLine, is_cache
from pinguard.command.mentions import Mention
from pinguard.freshness.reasons import EXPLAIN
from pinguard.steps import runner
from pinguard.steps.output import HELD

_PASSING_VARIABLES = ("_", "SHLVL", "OLDPWD", EXPLAIN, HELD)  # set by a shell or pinguard; no script reads them
_NATIVE = ("-march=native", "-mcpu=native", "-mtune=native")


@lru_cache(maxsize=64)
def _what_native_means(path: str, build: str, options: tuple[str, ...]) -> str:
    """A digest of what options such as -march=native mean to this compiler on this processor.

    It is never kept on disk, since machines with different processors may share the user's cache folder.
    """
    words = []
    for question in ("-###", "-dM"):
        command = [path, *options, question, "-E", "-x", "c++", os.devnull]
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        words += [word for word in (answer.stdout + answer.stderr).split() if b"/" not in word]
    return digest(ascii(sorted(words)))


def _compiler(line: CommandLine, environment: Mapping[str, str]) -> list[str]:
    """The compiler's path, build and version. Any other program counts as one of the files that were read."""
    path = Mention(line.words, len(line.launchers), line.cwd, environment).program()
    if not (path and line.takes_compiler_options):
        return []
    try:
        is_masked = is_cache(os.path.realpath(path))  # the real compiler is further along PATH
        answer = program_version.ask(files.absolute(path), line.name, None, (), Disk(), ask_again=is_masked)
    except Unreadable:
        answer = program_version.Reply(b"", "")
    found = [f"the compiler {path}", f"the compiler's build {answer.build}", os.fsdecode(answer.output).strip()]
    if native := tuple(word for word in line.words if word in _NATIVE):
        found.append(f"the processor {_what_native_means(path, answer.build, native)}")
    return found


def _assembler_and_linker(line: CommandLine, base: Mapping[str, str]) -> Iterator[str]:
    """The path and digest of the assembler and the linker.

    A host compiler finds them on PATH, where `module load` can put others.
    """
    given = [line.path(option.value("-B")) for option in line.starting_with("-B")]
    linker = ".".join(filter(None, ("ld", line.value("-fuse-ld="))))
    names = ("as", linker) if line.links else ("as",)
    for name in names:
        paths = (*(os.path.join(folder, name) for folder in given), line.find_program(name, base))
        if path := next(filter(files.is_program, paths), None):
            yield f"{path} with the content {program_version.code_digest(path)}"


def deciding_variables(line: CommandLine, base: Mapping[str, str]) -> list[str]:
    """The whole environment of a script, since it may read any variable. Empty for any other command."""
    named = line.environment(base).items() if line.is_a_script else ()
    return sorted(f"{name}={value}" for name, value in named if name not in _PASSING_VARIABLES)


def surroundings(line: CommandLine, base: Mapping[str, str], options: Mapping[str, Any]) -> list[str]:
    """The compiler, its tools and any standard input of a command, in words that a message can show.

    The environment is left to `deciding_variables`. `options` are the keywords of subprocess.run.
    """
    has_input = line.is_a_script and runner.has_input(options)
    tools = _assembler_and_linker(line, base) if line.is_host_compiler else ()
    return [*_compiler(line, base), *tools, *(["data on its standard input"] if has_input else [])]
