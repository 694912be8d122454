"""The programs that a command may start: every word of it, resolved as the command itself would resolve it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.command import flags
from pinguard.command.line import environment_after, find_on_path, is_assignment, is_ccache, script_index, tool_name

_SEPARATORS = frozenset("();|&\n")
_KEYWORDS = ("if", "then", "else", "elif", "do", "while", "!", "{")
_STARTS_NOTHING = ("echo", "printf", "which", "type", "test", "[", "[[", "ls")


class Mention(NamedTuple):
    """A word of a command, or of a shell script in it, with the working folder and environment that apply to it."""

    words: list[str]
    at: int
    cwd: str
    base: Mapping[str, str]
    is_sure: bool = True  # False after `source`, which can set any variable

    @property
    def word(self) -> str:
        return self.words[self.at]

    @property
    def arguments(self) -> list[str]:
        return self.words[self.at + 1 :]

    @property
    def environment(self) -> dict[str, str]:
        return environment_after(self.words[: self.at], self.base)

    @property
    def name(self) -> str:
        return tool_name(self.word)

    @property
    def is_resolved(self) -> bool:
        """Whether `program` is what the shell will really find."""
        search = "" if "/" in self.word else self.environment.get("PATH", "")
        return (self.is_sure or "/" in self.word) and not {"$", "`"} & {*self.word, *search, *self.cwd}

    def program(self) -> str | None:
        return find_on_path(self.word, self.cwd, self.environment) or None

    def unmasked(self) -> str | None:
        """Like `program`, but for a link to ccache it returns the compiler of that name that ccache would run."""
        path, environment = self.program(), self.environment
        if not (path and is_ccache(path)):
            return path
        folders = (environment.get("CCACHE_PATH") or environment.get("PATH", os.defpath)).split(os.pathsep)
        others = (os.path.join(self.cwd, folder, os.path.basename(path)) for folder in folders)
        return next((one for one in others if files.is_program(one) and not is_ccache(one)), None)


def script_words(script: str) -> list[str]:
    lexer = shlex.shlex(re.sub(r"\\\n|(?<=\s)\d(?=[<>])", "", script), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:
        return script.split()


def _expanded(word: str, environment: Mapping[str, str]) -> str:
    """The word with its variables and a leading ~ filled in. A variable whose value is unknown keeps its `$`."""

    def value(match: re.Match[str]) -> str:
        known = environment.get(match[1] or match[2])
        return known or (match[0] if match[3] is None else match[3])

    return re.sub(r"\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}", value, re.sub(r"^~(?=/)", "$HOME", word))


def simple_commands(script: str, cwd: str, base: Mapping[str, str]) -> Iterator[Mention]:
    """The first word of each command in a shell script that may start a program."""
    environment, is_sure, outer = base, True, []
    command: list[str] = []
    for word in (*script_words(script), ";"):
        if not (word and _SEPARATORS.issuperset(word)):
            command.append(_expanded(word, environment))
            continue
        if command and command[0] in _KEYWORDS:
            command = command[1:]
        if command[:1] == ["cd"]:
            cwd = os.path.join(cwd, command[-1])
        elif command[:1] in (["source"], ["."], ["eval"], ["module"], ["conda"]):
            is_sure = False
        elif all(is_assignment(one) or one == "export" for one in command):
            environment = environment_after(command, environment)
        elif command[0] not in _STARTS_NOTHING and command[:2] != ["command", "-v"]:
            yield Mention(command, 0, cwd, environment, is_sure)
        for char in word:
            if char == "(":
                outer.append((cwd, environment))
            elif char == ")" and outer:
                cwd, environment = outer.pop()
        command = []


def mentions(words: list[str], cwd: str, base: Mapping[str, str], is_sure: bool = True) -> Iterator[Mention]:
    """Yields each word that is not an option, an option's value or an assignment, also from inside `sh -c`."""
    scripts = {script_index(words, index) for index in range(len(words))} - {0}
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        if previous in ("-C", "--chdir") or word.startswith("--chdir="):
            cwd = os.path.join(cwd, word.removeprefix("--chdir="))
        elif index in scripts:
            for one in simple_commands(word, cwd, Mention(words, index, cwd, base).environment):
                yield from mentions(one.words, one.cwd, one.base, is_sure and one.is_sure)
        elif not (word[:1] == "-" or is_assignment(word) or flags.takes_a_word(previous)):
            yield Mention(words, index, cwd, base, is_sure)
