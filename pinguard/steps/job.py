"""A command to wrap, and what its caller says about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pinguard import kinds
from pinguard.command.line import NO_FILE, CommandLine
from pinguard.records.record import File
from pinguard.system import files
from pinguard.values.errors import PinguardError


class Job(NamedTuple):
    command: list[str]
    output: str = ""
    inputs: Sequence[str] = ()
    sidecar: bool = False
    depends: Sequence[str] = ()  # files that count as if the command named them
    reuse: bool = False
    is_part: bool = False  # one of several commands for the output: it is never skipped, and need not write it
    decided_by: Sequence[File] = ()  # files that the build read to decide on the command, as it saw them
    dated_by: tuple[str, ...] = ()  # any other files whose dates make the build tool ask for the step

    def line(self, cwd: str | None) -> CommandLine:
        """Raises if it is no step."""
        if not self.command:
            raise PinguardError("there is no command to run")
        line = CommandLine(self.command, files.absolute(cwd or "."), kinds.ROLES)
        if not (self.output or line.output):
            raise PinguardError("the command has no -o, so name the file that it writes with --output (output=)")
        if (line.is_host_compiler or line.role) and line.output_path in map(line.path, line.operands):
            raise PinguardError(f"{files.shown(line.output_path)} is both an input and the output; correct the -o")
        return line

    def only_asks(self, cwd: str | None) -> bool:
        """A known tool that is asked a question, and names no file for its answer."""
        if self.output or not self.command:
            return False
        line = CommandLine(self.command, files.absolute(cwd or "."), kinds.ROLES)
        return (line.is_known_tool or bool(line.role)) and line.is_question and line.output in (None, *NO_FILE)
