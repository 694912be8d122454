"""The programs that a command may start: every word of it, resolved as the command itself would resolve it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinguard.command import flags
from pinguard.command.line import apply_launchers, is_assignment, script_index
from pinguard.system import files

_SEPARATORS = frozenset("();|&\n")


class Mention(NamedTuple):
    """A word of a command or of a shell script in it, with what is in force where it stands."""

    words: list[str]
    at: int
    cwd: str
    base: Mapping[str, str]

    @property
    def word(self) -> str:
        return self.words[self.at]

    @property
    def arguments(self) -> list[str]:
        return self.words[self.at + 1 :]

    @property
    def environment(self) -> dict[str, str]:
        environment = dict(self.base)
        apply_launchers(self.words[: self.at], environment)
        return environment

    @property
    def name(self) -> str:
        return os.path.basename(self.word)

    def program(self) -> str | None:
        folders = [""] if "/" in self.word else self.environment.get("PATH", os.defpath).split(os.pathsep)
        return next(filter(files.is_program, (os.path.join(self.cwd, folder, self.word) for folder in folders)), None)


def script_words(script: str) -> list[str]:
    lexer = shlex.shlex(re.sub(r"\\\n|(?<=\s)\d(?=[<>])", "", script), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:
        return script.split()


def _in_script(script: str, cwd: str, environment: dict[str, str]) -> Iterator[Mention]:
    command: list[str] = []
    for word in (*script_words(script), ";"):
        if not (word and _SEPARATORS.issuperset(word)):
            command.append(
                re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda match: environment.get(match[1] or match[2], match[0]), word)
            )
            continue
        if command[:1] == ["cd"]:
            cwd = os.path.join(cwd, command[-1])
        elif all(is_assignment(one) or one == "export" for one in command):
            apply_launchers(command, environment)
        else:
            yield from mentions(command, cwd, dict(environment))
        command = []


def mentions(words: list[str], cwd: str, base: Mapping[str, str]) -> Iterator[Mention]:
    """Every word that is not an option or an option's value."""
    scripts = {script_index(words, index) for index in range(len(words))} - {0}
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        if previous in ("-C", "--chdir") or word.startswith("--chdir="):
            cwd = os.path.join(cwd, word.removeprefix("--chdir="))
        elif index in scripts:
            yield from _in_script(word, cwd, Mention(words, index, cwd, base).environment)
        elif not (word[:1] == "-" or is_assignment(word) or flags.takes_a_word(previous)):
            yield Mention(words, index, cwd, base)
