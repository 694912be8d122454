"""What a wrapped command means to do, as far as its words say. The evidence after the run may say more."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import takewhile

from pinguard import kinds
from pinguard.command import COMPILER, GENERATOR, flags
from pinguard.command.flags import CODE, SOURCES
from pinguard.command.line import CommandLine, is_host_compiler
from pinguard.command.programs import Mention, mentions

_QUESTIONS = (["--version"], ["--help"], ["-h"])


def started_by(line: CommandLine, environment: Mapping[str, str]) -> list[Mention]:
    """The words of a command that name one of the pins' programs."""
    return [mention for mention in mentions(line.words, line.cwd, environment) if mention.name in kinds.OWNERS]


def _options_of(run: Mention) -> tuple[str, ...] | None:
    """None if a shell would have filled in some of them."""
    words = list(takewhile(lambda word: word[:1] not in "<>", run.arguments))
    words = [
        word
        for before, word in zip(["", *words], words)
        if flags.takes_a_word(before) or not os.path.isfile(os.path.join(run.cwd, word))
    ]
    return None if any("$" in word or "`" in word for word in words) else flags.recorded(words)


def _compiles_in_a_script(line: CommandLine, environment: Mapping[str, str]) -> bool:
    return any(
        (is_host_compiler(one.name) or kinds.ROLES.get(one.name) == COMPILER)
        and any(word.endswith(SOURCES) for word in one.arguments)
        for one in (mentions(line.words, line.cwd, environment) if line.script else ())
    )


def _generates(one: Mention) -> bool:
    is_work = kinds.ROLES[one.name] == GENERATOR and one.arguments[:1] not in _QUESTIONS
    return is_work and bool(one.program() or not one.is_resolved)


class Intent:
    def __init__(self, line: CommandLine, environment: Mapping[str, str], output: str) -> None:
        self.started = started_by(line, environment)
        has_sources = any(line.path(name) != output for name in line.sources)
        self.compiles = (
            has_sources and line.role != GENERATOR and (line.takes_compiler_options or not output.endswith(CODE))
        )
        self.script_compiles = _compiles_in_a_script(line, environment)
        self.runs = list(filter(_generates, self.started)) if line.script or line.role == GENERATOR else []
        self.generator = kinds.OWNERS[self.runs[0].name].name if self.runs else ""
        self.flags = line.flags if self.compiles else None
        if len(options := set(map(_options_of, self.runs))) == 1:  # a stamp holds one list
            self.flags = options.pop()
