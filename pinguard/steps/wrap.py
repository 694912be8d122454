"""Any command as a step. Its stamps are appended to what it wrote."""

import os
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinguard import kinds
from pinguard.command.flags import CODE
from pinguard.command.line import GENERATOR, CommandLine
from pinguard.stamps import header
from pinguard.steps import compiler, inputs
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.output import ASIDE, EDITED
from pinguard.steps.suspect import Suspect
from pinguard.system import files
from pinguard.values.errors import PinguardError


class Job(NamedTuple):
    command: list[str]
    output: str = ""
    inputs: Sequence[str] = ()
    sidecar: bool = False
    depends: Sequence[str] = ()  # files that count as if the command named them


def _is_compile(line: CommandLine, output: str) -> bool:
    has_sources = any(line.path(name) != output for name in line.sources)
    return has_sources and line.role != GENERATOR and (line.takes_compiler_options or not output.endswith(CODE))


class Wrap(Audited):
    result: subprocess.CompletedProcess[Any]

    def __init__(self, context: Context, job: Job, options: dict[str, Any]) -> None:
        """`options` are the keywords of subprocess.run, without `check`."""
        if not job.command:
            raise PinguardError("there is no command to run")
        line = self._line = CommandLine(job.command, os.path.abspath(options.get("cwd") or "."), kinds.ROLES)
        if not (job.output or line.output):
            raise PinguardError("the command has no -o, so name the file that it writes with --output (output=)")
        output = self.output = line.path(job.output) if job.output else line.output_path
        self._job, self._options = job, options
        self._environment = os.environ if options.get("env") is None else options["env"]
        self._scratch = context.scratch or compiler.scratch_folder()
        explicit = list(map(line.path, job.inputs))
        named = [*inputs.named_on(line), *filter(os.path.isfile, job.depends)]
        self.protection = EDITED if output in explicit or (line.edits_in_place and output in named) else ASIDE
        self._named = [path for path in named if self.protection == EDITED or path != output]
        self._compiles = _is_compile(line, output)
        taken = inputs.without_references(inputs.read(self._named, explicit), self._compiles, explicit)
        generator = kinds.OWNERS[line.name].name if line.role == GENERATOR else ""
        self.audit = Audit(context, output, taken, line.flags if self._compiles else None, generator)
        self.read = [*self._named, *explicit, *line.response_files]  # what the output is made from, as far as known

    def check(self) -> None:
        self.audit.check(self.audit.check_command(self._line, self._named, self._environment.get("PATH", os.defpath)))
        self.suspect = Suspect(self._scratch, self.audit.plan.digest + self.output)

    def run(self, variables: dict[str, str]) -> int:
        line, command = self._line, self._job.command
        keyed = compiler.keyed_environment(self._environment, line, self.audit.plan.stamp.encode(), self._scratch)
        if self._compiles and line.is_for_macos and line.takes_compiler_options:  # Mach-O has no room to append to
            include = header.write(self._scratch, [stamp.encode() for stamp in self.audit.stamps()])
            line = CommandLine([*command, "-include", include], line.cwd, kinds.ROLES)
        listing = files.temporary_name(os.path.join(self._scratch, ""))
        try:
            self.result, self._headers = compiler.run(line, listing, {**self._options, "env": {**keyed, **variables}})
        except OSError as error:
            raise PinguardError(f"cannot run {command[0]}: {files.cause(error)}") from None
        self.result.args = command
        return self.result.returncode

    def gather(self) -> None:
        if self._compiles:
            self.audit.trace(self._headers, self._line.cwd)
        self.read += (os.path.join(self._line.cwd, name) for name in self._headers or ())

    def stamp(self) -> bool:
        self.audit.append(self._job.sidecar)
        return True
