"""Any command as a step. Its stamps are appended to what it wrote."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pinguard import kinds
from pinguard.command import depfile, redirect, search
from pinguard.command.line import NO_FILE, CommandLine
from pinguard.stamps import header, reader
from pinguard.steps import device, inputs, linked, record, running, shadows
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.caches import Caches
from pinguard.steps.intent import Intent
from pinguard.steps.output import EDITED, STAGED, staged
from pinguard.steps.turn import HELD
from pinguard.system import files
from pinguard.system.watch import signature
from pinguard.values.errors import PinguardError

_PREPROCESSED = (".i", ".ii")


class Job(NamedTuple):
    command: list[str]
    output: str = ""
    inputs: Sequence[str] = ()
    sidecar: bool = False
    depends: Sequence[str] = ()  # files that count as if the command named them
    reuse: bool = False
    state: str = ""  # in a build tool's step: changes when the toolchain does
    is_part: bool = False  # one of several commands for the output: it is never skipped, and need not write it
    configured: Mapping[str, str] = {}  # the record of the files that decided the command

    def line(self, cwd: str | None) -> CommandLine:
        """Raises if it is no step."""
        if not self.command:
            raise PinguardError("there is no command to run")
        line = CommandLine(self.command, os.path.abspath(cwd or "."), kinds.ROLES)
        if not (self.output or line.output):
            raise PinguardError("the command has no -o, so name the file that it writes with --output (output=)")
        if (line.is_host_compiler or line.role) and line.output_path in map(line.path, line.operands):
            raise PinguardError(f"{files.shown(line.output_path)} is both an input and the output; correct the -o")
        return line

    def only_asks(self, cwd: str | None) -> bool:
        """A known tool that is asked a question, and names no file for its answer."""
        if self.output or not self.command:
            return False
        line = CommandLine(self.command, os.path.abspath(cwd or "."), kinds.ROLES)
        return (line.is_known_tool or bool(line.role)) and line.is_question and line.output in (None, *NO_FILE)


class Wrap(Audited):
    result: subprocess.CompletedProcess[Any]
    caches: Caches

    def __init__(self, context: Context, job: Job, options: dict[str, Any]) -> None:
        """`options` are the keywords of subprocess.run, without `check`."""
        line = self._line = job.line(options.get("cwd"))
        output = self.output = line.path(job.output) if job.output else line.output_path
        self._context, self._job, self._options = context, job, options
        self._environment = os.environ if options.get("env") is None else options["env"]
        self._explicit = list(map(line.path, job.inputs))
        self._sources = context.project.sources(context.scope.pins)
        self._reuse = None
        if job.reuse or (self._sources and context.project.receipts and not job.is_part):
            from pinguard.steps.reuse import Reuse

            asked = (job._replace(command=[]), options.get("input"))
            self._reuse = Reuse(context, line, self._environment, output, asked, by_request=job.reuse)
        self.is_shared = context.project.receipts is None  # a build tool runs one step for an output at a time
        self.was_current = self.made_it = False
        self.must_write = not job.is_part
        self._archives = inputs.adds_to_archive(line, output)
        if output in self._explicit or self._archives or (line.edits_in_place and output in inputs.named_on(line)):
            self.protection = EDITED
        elif self.is_shared and line.output_path == output and redirect.is_safe(line):
            self.protection = STAGED

    def is_current(self) -> bool:
        self.was_current = self._reuse is not None and self._reuse.holds()
        if self.was_current:
            self.result = running.skipped(self._job.command, self._options)
        return self.was_current

    def check(self) -> None:
        line, output = self._line, self.output
        self._recorder, self._scratch = record.Recorder(), self._context.scratch or running.scratch_folder()
        intent = self._intent = Intent(line, self._environment, output)
        named = [*inputs.named_on(line), *filter(os.path.isfile, self._job.depends)]
        self._named = [path for path in named if path != output or (self.protection == EDITED and not self._archives)]
        self.read = self._named
        taken = inputs.without_references(inputs.read(self._named, self._explicit), intent.compiles, self._explicit)
        # Any program may name an old file only to replace or remove it.
        is_unsure = self._job.is_part and not (line.role or line.is_known_tool)
        held = [
            path
            for path in taken.binaries
            if is_unsure and path not in (*self._explicit, *inputs.plain(taken.binaries))
        ]
        self._held = {path: (signature(path), taken.binaries.pop(path)) for path in held}
        written = staged(output) if self.protection == STAGED else output
        self.audit = Audit(self._context, written, taken, intent.flags, intent.generator, output)
        if intent.script_compiles:
            self.audit.bake()
        self.audit.check(self.audit.check_command(intent.started, self._named))
        for run in (run for run in intent.runs if not run.is_resolved):
            problem = f"the script changes its own environment, so which {run.name} it runs is unknown"
            self.audit.doubt(problem, f"name {run.name} by its full path, or set the environment outside the step")
        environment, state = {**self._environment, HELD: output}, self.audit.plan.stamp.encode()
        self.caches = Caches(line, environment, self._scratch, state, output)
        self.caches.key_by_state()
        if self._sources or self._reuse:
            self.caches.heed_contents()

    def run(self) -> int:
        args = (
            redirect.to(self._line, staged(self._line.output or "")) if self.protection == STAGED else self._line.args
        )
        if self._intent.compiles and self._line.is_for_macos and self._line.takes_compiler_options:
            # Mach-O has no room to append to.
            args = [*args, "-include", header.write(self._scratch, [stamp.encode() for stamp in self.audit.stamps()])]
        started = self._recorder.start() if self._sources or self._reuse else 0
        self._began, self._output_before = time.time_ns(), signature(self.output)
        line = CommandLine(args, self._line.cwd, kinds.ROLES)
        self._ran = running.run(line, self._scratch, self._options, self.caches, started)
        self.result = self._ran.result
        self.result.args = self._job.command
        if self.result.returncode == 0:
            self.audit.note_output()
            self._take_held()
        return self.result.returncode

    def _take_held(self) -> None:
        """Those that the command left as they were are inputs, and one that it may have moved to the output."""
        moved = [None] * (signature(self.output) != self._output_before)
        read = {path: found for path, (before, found) in self._held.items() if signature(path) in (before, *moved)}
        self._named[:] = [path for path in self._named if path in read or path not in self._held]
        self._held = {}
        self.audit.take(inputs.Inputs(read, []))

    def _gather_headers(self) -> None:
        line, audit, intent = self._line, self.audit, self._intent
        if intent.compiles or intent.script_compiles:
            audit.trace([] if line.takes_ir else self._ran.headers, line.cwd)
        elif line.takes_compiler_options and any(path.endswith(_PREPROCESSED) for path in inputs.plain(audit.binaries)):
            audit.trace(None, line.cwd)
        elif intent.runs and not audit.is_source:
            for run in intent.runs:
                findings, unknown = shadows.variable_findings(run, audit.plan.used, audit.name)
                audit.settle(findings)
                for name in unknown:
                    audit.doubt(f"{run.name} compiled it, and which {name} it had is unknown", "set that for the step")
        elif not (audit.takes_code or line.is_known_tool) and inputs.is_code(audit.output):
            audit.trace(None, line.cwd)  # a script that ran a compiler out of sight

    def gather(self) -> None:
        line, audit, ran = self._line, self.audit, self._ran
        self._gather_headers()
        if self._archives:
            audit.take(inputs.kept_members(self.output, audit.binaries))
        headers = search.as_spelled(line, [os.path.join(line.cwd, name) for name in ran.headers or ()])
        self.read = [*self._named, *self._explicit, *line.response_files, *headers]  # as far as is known
        vouched = linked.gather(audit, line, ran.linked or [], self._named, self._began)
        candidates = chain(self.read, device.named_in(line.words, self.read, line.cwd))
        distrust = bool if line.links and not line.sources else self.caches.distrust
        self._embedded = device.examine(audit, vouched, candidates, bool(ran.linked) or not line.links, distrust)
        self._is_settled = self._embedded is not None
        if self._embedded:
            if self._embedded.origins and not line.links:
                audit.project.embeds(self.output, self._embedded.origins, depfile.own(line))
            self.read += (*self._embedded.origins, *filter(os.path.isfile, audit.binaries))
            if self._sources or self._reuse:
                self._record()

    def _record(self) -> None:
        paths = (*self.read, *(self._ran.linked or ()), *inputs.unlisted(self._line, self._environment))
        paths += tuple(member for path in paths if path.endswith(".a") for member in reader.thin_members(path))
        self._used = [
            path for path in dict.fromkeys(paths) if path != self.output and not path.startswith(self._scratch)
        ]
        if self._sources:
            chosen = {
                name: path
                for name, path in record.select(self._sources, self._used).items()
                if inputs.may_be_source(path)
            }
            taken = self._recorder.take(chosen, self.output, can_repeat=self.protection != EDITED)
            self._is_settled, self.audit.record = taken is not None, {**(taken or {}), **self._job.configured}

    def stamp(self) -> bool:
        if self._is_settled:
            self.audit.append(self._job.sidecar)
        return self._is_settled

    def finish(self) -> None:
        self.made_it = True
        if self._reuse:
            is_known = (
                self.protection != EDITED
                and self._options.get("stdin") in (None, subprocess.DEVNULL)
                and all(map(os.path.isfile, self._job.depends))
                and not (self._intent.compiles and self._embedded and self._embedded.has_strangers)
            )
            self._reuse.save(self.audit, self._used, self._recorder.started, is_known and not self.audit.has_doubts)
