"""Making a step of any command that a caller hands over: `wrap`, a shim, the kernel cache or a `pinguard_command`.

Where its record goes depends on who asks. With `reuse` it lies beside the output. Under CMake, a shim or `build_ext` it
lies in that build's store. A plain `wrap` keeps none, except of a precompiled header.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pinguard.base import files
from pinguard.base.errors import PinguardError
from pinguard.command.line import NO_FILE, CommandLine
from pinguard.pins import kinds
from pinguard.steps import inputs
from pinguard.steps.audit import Context
from pinguard.steps.job import Build, Job
from pinguard.steps.output import ASIDE, EDITED, STAGED, can_be_redirected
from pinguard.steps.step import Step


def line_of(command: list[str], options: Mapping[str, Any]) -> CommandLine:
    """Parses a command. `options` are the keywords of subprocess.run."""
    if not command:
        raise PinguardError("there is no command to run")
    return CommandLine(command, files.absolute(options.get("cwd") or "."), kinds.ROLES)


def only_asks(line: CommandLine) -> bool:
    """Whether the command asks a known tool a question, and names no file for the answer."""
    return not line.is_a_script and line.is_question and line.output in (None, *NO_FILE)


def _protection(job: Job) -> str:
    line, output = job.line, job.output
    is_edited_in_place = line.edits_in_place and output in inputs.named_on(line)
    if output in job.inputs or is_edited_in_place or inputs.adds_to_archive(line, output):
        return EDITED
    return STAGED if job.is_shared and line.output_path == output and can_be_redirected(line) else ASIDE


def completed(job: Job, context: Context) -> Job:
    """The job with absolute paths, and with what follows from its command. Raises if it has no usable output."""
    line = job.line
    if not (job.output or line.output):
        raise PinguardError("the command has no -o, so name the file that it writes with --output (output=)")
    if (line.is_host_compiler or line.role) and line.output_path in map(line.path, line.operands):
        raise PinguardError(f"{files.shown(line.output_path)} is both an input and the output; correct the -o")
    job = job._replace(
        output=line.path(job.output) if job.output else line.output_path,
        inputs=[line.path(name) for name in job.inputs],
        is_shared=not (context.project.orders_its_steps or job.key),  # the cache writes into a folder of its own
    )
    return job._replace(protection=_protection(job))


def build_of(context: Context) -> Build:
    sources = context.project.sources_for(context.scope.pins, context.targets)
    return Build(context.project.store, sources, context.scratch, lambda: context)


def step(job: Job, context: Context) -> Step:
    job = completed(job, context)
    return Step(job, build_of(context))
