"""Any command as a step. Its stamps are appended to what it wrote."""

import os
import subprocess
import time
from collections.abc import Sequence
from itertools import chain, takewhile
from typing import Any, NamedTuple

from pinguard import kinds
from pinguard.command import depfile, flags
from pinguard.command.flags import CODE, SOURCES
from pinguard.command.line import COMPILER, GENERATOR, CommandLine, is_host_compiler
from pinguard.command.programs import Mention, mentions
from pinguard.stamps import binary, header, reader
from pinguard.steps import device, inputs, linked, running, shadows
from pinguard.steps.audit import Audit, Audited, Context, started_by
from pinguard.steps.caches import Caches
from pinguard.steps.output import ASIDE, EDITED
from pinguard.values.errors import PinguardError, Unreadable


class Job(NamedTuple):
    command: list[str]
    output: str = ""
    inputs: Sequence[str] = ()
    sidecar: bool = False
    depends: Sequence[str] = ()  # files that count as if the command named them


def _is_compile(line: CommandLine, output: str) -> bool:
    has_sources = any(line.path(name) != output for name in line.sources)
    return has_sources and line.role != GENERATOR and (line.takes_compiler_options or not output.endswith(CODE))


def _is_code(path: str) -> bool:
    try:
        with reader.Opened(path) as opened:
            return reader.describe(opened.source).role != binary.DATA
    except Unreadable:
        return False


def _generator_among(started: list[Mention]) -> Mention | None:
    return next((one for one in started if kinds.ROLES[one.name] == GENERATOR and one.program()), None)


def _options_of(generator: Mention) -> tuple[str, ...] | None:
    """None if a shell would have filled in some of them."""
    words = list(takewhile(lambda word: word[:1] not in "<>", generator.arguments))
    words = [
        word
        for before, word in zip(["", *words], words)
        if flags.takes_a_word(before) or not os.path.isfile(os.path.join(generator.cwd, word))
    ]
    return None if any("$" in word or "`" in word for word in words) else flags.recorded(words)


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
        self._scratch = context.scratch or running.scratch_folder()
        explicit = list(map(line.path, job.inputs))
        named = [*inputs.named_on(line), *filter(os.path.isfile, job.depends)]
        self.protection = EDITED if output in explicit or (line.edits_in_place and output in named) else ASIDE
        self._named = [path for path in named if self.protection == EDITED or path != output]
        self._compiles = _is_compile(line, output)
        taken = inputs.without_references(inputs.read(self._named, explicit), self._compiles, explicit)
        self._started = started_by(line, self._environment)
        self._generator = _generator_among(self._started) if line.role == GENERATOR or line.script else None
        if self._generator:
            self.audit = Audit(
                context, output, taken, _options_of(self._generator), kinds.OWNERS[self._generator.name].name
            )
        else:
            self.audit = Audit(context, output, taken, line.flags if self._compiles else None)
        self.read = [*self._named, *explicit, *line.response_files]  # what the output is made from, as far as known

    def _script_compiles(self) -> bool:
        words = mentions(self._line.words, self._line.cwd, {}) if self._line.script else ()
        return any(
            (is_host_compiler(one.name) or kinds.ROLES.get(one.name) == COMPILER)
            and any(word.endswith(SOURCES) for word in one.arguments)
            for one in words
        )

    def check(self) -> None:
        if self._script_compiles():
            self.audit.bake()
        self.audit.check(self.audit.check_command(self._started, self._named))
        self.caches = Caches(self._line, self._environment, self._scratch, self.audit.plan.stamp.encode(), self.output)
        self.caches.key_by_state()

    def run(self) -> int:
        line, command = self._line, self._job.command
        if self._compiles and line.is_for_macos and line.takes_compiler_options:  # Mach-O has no room to append to
            include = header.write(self._scratch, [stamp.encode() for stamp in self.audit.stamps()])
            line = CommandLine([*command, "-include", include], line.cwd, kinds.ROLES)
        self._began = time.time_ns()
        self._ran = running.run(line, self._scratch, self._options, self.caches)
        self.result = self._ran.result
        self.result.args = command
        if self.result.returncode == 0:
            self.audit.note_output()
        return self.result.returncode

    def _gather_headers(self) -> None:
        line, audit = self._line, self.audit
        if self._compiles or self._script_compiles():
            audit.trace(self._ran.headers, line.cwd)
        elif self._generator and not audit.is_source:
            findings, unset = shadows.variable_findings(self._generator, audit.plan.used, audit.name)
            audit.settle(findings)
            if unset:
                problem = (
                    f"{self._generator.name} compiled it without {' and '.join(unset)}, so what it used is unknown"
                )
                audit.doubt(problem, "set that for the command")
        elif not (audit.takes_code or line.is_known_tool) and _is_code(self.output):
            audit.trace(None, line.cwd)  # a script that ran a compiler out of sight

    def gather(self) -> None:
        line, audit, ran = self._line, self.audit, self._ran
        self._gather_headers()
        headers = [os.path.join(line.cwd, name) for name in ran.headers or ()]
        vouched = (
            linked.gather(audit, line, ran.linked, self._named, self._began) if ran.linked else list(audit.binaries)
        )
        candidates = device.named_in(line.words, [*self.read, *headers], line.cwd)
        embedded = device.examine(
            audit, vouched, chain(self.read, candidates), is_whole=bool(ran.linked) or not line.links
        )
        if embedded.origins and not line.links:
            audit.project.embeds(self.output, embedded.origins, depfile.own(line))
        self._is_settled = not (embedded.has_strangers and self.caches and self.caches.distrust())
        self.read += (*headers, *embedded.origins, *(path for path in audit.binaries if os.path.isfile(path)))

    def stamp(self) -> bool:
        if self._is_settled:
            self.audit.append(self._job.sidecar)
        return self._is_settled
