"""Running one command as a guarded step."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinguard.command.flags import HEADERS, SOURCES
from pinguard.command.line import CommandLine
from pinguard.judge.scope import Scope
from pinguard.stamps import header
from pinguard.steps import compiler, inputs
from pinguard.steps.output import Output
from pinguard.steps.step import Step
from pinguard.steps.suspect import Suspect
from pinguard.system import files
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError
from pinguard.values.targets import Target


class Job(NamedTuple):
    command: list[str]
    output: str = ""
    inputs: Sequence[str] = ()
    sidecar: bool = False
    depends: Sequence[str] = ()  # files that count as if the command named them
    project: Sequence[str] = ()  # folders that hold the project's own headers
    scratch: str = ""


class Outcome(NamedTuple):
    result: subprocess.CompletedProcess[Any]
    read: list[str]  # the files that the output was made from, as far as they are known


def _is_compile(line: CommandLine, output: str) -> bool:
    sources = [name for name in line.sources if os.path.normpath(line.path(name)) != output]
    return (
        bool(sources)
        and not line.runs_ptoas
        and (line.takes_compiler_options or not output.endswith((*SOURCES, *HEADERS)))
    )


def run(scope: Scope, targets: Sequence[Target], toolchain: Toolchain, job: Job, options: dict[str, Any]) -> Outcome:
    """`options` are the keywords of subprocess.run, without `check`."""
    if not job.command:
        raise PinguardError("there is no command to run")
    line = CommandLine(job.command, os.path.abspath(options.get("cwd") or "."))
    if not (job.output or line.output):
        raise PinguardError("the command has no -o, so name the file that it writes with --output (output=)")
    output = os.path.normpath(line.path(job.output or line.output or ""))
    explicit = [os.path.normpath(line.path(name)) for name in job.inputs]
    named = [*inputs.named_on(line), *filter(os.path.isfile, job.depends)]
    in_place = output in explicit or (line.edits_in_place and output in named)
    named = [path for path in named if in_place or path != output]
    compiles = _is_compile(line, output)
    taken = inputs.without_references(inputs.read(named, explicit), compiles, explicit)

    flags = line.flags if compiles else None
    step = Step(scope, targets, toolchain, output, taken, flags=flags, runs_ptoas=line.runs_ptoas, project=job.project)
    environment = os.environ if options.get("env") is None else options["env"]
    step.begin(step.check_command(line, named, environment.get("PATH", os.defpath)))

    folder = job.scratch or compiler.scratch_folder()
    options = {**options, "env": compiler.keyed_environment(environment, line, step.plan.stamp.encode(), folder)}
    if compiles and line.is_for_macos and line.takes_compiler_options:  # Mach-O has no room to append to
        texts = [stamp.encode() for stamp in step.stamps()]
        line = CommandLine([*job.command, "-include", header.write(folder, texts)], line.cwd)

    with Output(output, in_place) as written:
        suspect = Suspect(folder, step.plan.digest + output)
        options["env"].update(suspect.environment)
        try:
            result, read = compiler.run(line, files.temporary_name(os.path.join(folder, "")), options)
        except OSError as error:
            suspect.clear(compiled=False)
            raise PinguardError(f"cannot run {job.command[0]}: {files.cause(error)}") from None
        result.args = job.command
        if result.returncode == 0:
            written.require_written()
            step.confirm_toolchain()
            if compiles:
                step.trace(read, line.cwd)
            step.finish(job.sidecar)
            written.keep()
        suspect.clear(compiled=result.returncode == 0)
    return Outcome(result, [*named, *explicit, *line.response_files, *map(line.path, read or ())])
