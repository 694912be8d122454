"""The audit of one command: of what it names before it runs, and of what it read and wrote afterwards."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import chain, takewhile
from typing import NamedTuple

from pinguard.base.disk import Stat, lstat
from pinguard.binaries import reader
from pinguard.binaries.stamp import Binary
from pinguard.command import COMPILER, GENERATOR, flags
from pinguard.command.flags import CODE, SOURCES
from pinguard.command.line import CommandLine, is_host_compiler
from pinguard.command.mentions import Mention, mentions
from pinguard.pins import kinds
from pinguard.steps import device_code, inputs, linked, listing, shadows
from pinguard.steps.audit import Audit, Context
from pinguard.steps.compiler_cache import CompilerCache
from pinguard.steps.inputs import Inputs
from pinguard.steps.job import Job, Judged
from pinguard.steps.output import EDITED
from pinguard.steps.runner import Ran

_QUESTIONS = (["--version"], ["--help"], ["-h"])
_PREPROCESSED = (".i", ".ii")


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
    """What a command means to do, as far as its words say. The evidence after the run may say more."""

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


class _SetAside(NamedTuple):
    found: Binary
    before_the_run: Stat | None


class _NamedFiles:
    """The files that a command names, and which of them are its inputs.

    One of several commands for an output may name an old file only to replace or remove it, as `mv` and `rm` do. Unless
    the program is one that we know, such a file is set aside. After the run it is an input if it is still as it was.
    """

    def __init__(self, job: Job, left_out: str, compiles: bool) -> None:
        """`left_out` is the output, unless the command reads that too."""
        line = job.line
        named = (*inputs.named_on(line), *filter(os.path.isfile, job.depends))
        self.paths = [path for path in named if path != left_out]
        self.given = list(job.inputs)  # by the caller, as with --input
        self.sure_inputs = inputs.without_references(inputs.read(self.paths, self.given), compiles, self.given)
        self._set_aside: dict[str, _SetAside] = {}
        if job.is_part and line.is_a_script:
            binaries = self.sure_inputs.binaries
            sure = {*self.given, *inputs.plain(binaries)}
            unsure = [path for path in binaries if path not in sure]
            self._set_aside = {path: _SetAside(binaries.pop(path), lstat(path)) for path in unsure}

    def further_inputs(self, has_new_output: bool) -> Inputs:
        """Call after a run. A file that is gone counts too, if the command may have moved it to the output."""
        read = {}
        for path, one in self._set_aside.items():
            now = lstat(path)
            if now == one.before_the_run or (has_new_output and now is None):
                read[path] = one.found
        self.paths = [path for path in self.paths if path in read or path not in self._set_aside]
        self._set_aside = {}
        return Inputs(read, [])


class CommandAudit(Audit):
    def __init__(self, context: Context, job: Job) -> None:
        """Judges the toolchain, the command and the inputs that it names."""
        self._job, self.intent = job, Intent(job.line, job.environment, job.output)
        self._adds_to_archive = inputs.adds_to_archive(job.line, job.output)
        reads_its_output = job.protection == EDITED and not self._adds_to_archive
        self._named = _NamedFiles(job, "" if reads_its_output else job.output, self.intent.compiles)
        flags, generator = self.intent.flags, self.intent.generator
        super().__init__(context, job.written, self._named.sure_inputs, flags, generator, job.output)
        if self.intent.script_compiles:
            self.use_every_pin()
        self.check(self.check_command(self.intent.started, self._named.paths))
        for run in self.intent.runs:
            if not run.is_resolved:
                problem = f"the script changes its own environment, so which {run.name} it runs is unknown"
                self.lacks_evidence(
                    problem, f"name {run.name} by its full path, or set the environment outside the step"
                )

    def named(self) -> list[str]:
        return [*self._named.paths, *self._named.given]

    def note_run(self, has_new_output: bool) -> None:
        """Call after a run that succeeded, whether or not it wrote the output."""
        self.note_output()
        self.take(self._named.further_inputs(has_new_output))

    def _judge_a_generator(self, run: Mention) -> None:
        """It wrote an object, so it ran a compiler. Only its variables show on which headers."""
        findings, unknown = shadows.variable_findings(run, self.plan.used, self.name)
        self.enforce(findings)
        for name in unknown:
            self.lacks_evidence(f"{run.name} compiled it, and which {name} it had is unknown", "set that for the step")

    def _judge_what_was_compiled(self, ran: Ran) -> None:
        line, intent = self._job.line, self.intent
        if intent.compiles or intent.script_compiles:
            self.check_headers(
                [] if line.takes_ir else ran.headers, listing.include_folders(line, self._job.environment)
            )
        elif line.takes_compiler_options and any(path.endswith(_PREPROCESSED) for path in inputs.plain(self.binaries)):
            self.check_headers(None)
        elif intent.runs and not self.is_source:
            for run in intent.runs:
                self._judge_a_generator(run)
        elif not (self.takes_code or line.is_known_tool) and inputs.is_code(self.output):
            self.check_headers(None)  # a script that ran a compiler out of sight
        if ran.headers and ran.lacks_device_headers:
            problem = "the compiler did not report the headers of its device pass, so which it read is unknown"
            self.lacks_evidence(problem, "use a compiler that is based on clang, and let CC_PRINT_HEADERS reach it")

    def judge_run(self, ran: Ran, cache: CompilerCache) -> Judged:
        line = self._job.line
        self._judge_what_was_compiled(ran)
        if self._adds_to_archive:
            self.take(inputs.kept_members(self._job.output, self.binaries))
        vouched = linked.gather(self, line, ran.linked, self._named.paths, ran.began)
        read = [*self.named(), *(ran.headers or ())]
        candidates = chain(read, device_code.named_in(line.words, read, line.cwd))
        go_past = None if line.links and not line.sources else cache.go_past
        found = device_code.examine(self, vouched, candidates, bool(ran.linked) or not line.links, go_past)
        tells_a_build_tool = self.project.orders_its_steps and not line.links
        judged = self.as_judged(ran)
        return judged._replace(
            has_unknowns=judged.has_unknowns or (judged.compiles and found.has_unknown_images),
            embedded=found.origins if judged.compiles else (),
            has_own_device_code=found.has_other_images,
            spellings=listing.add_to_depfile(line, found.origins) if tells_a_build_tool else {},
        )

    def as_judged(self, ran: Ran) -> Judged:
        """All but what concerns device code."""
        line, compiles = self._job.line, self.intent.compiles
        named = [*self.named(), *self.binaries, *inputs.programs(line, self._job.environment)]
        named += reader.thin_members_among((*named, *ran.linked))
        lacks_headers = ran.lacks_device_headers or (compiles and not (ran.headers or line.takes_ir))
        is_unlisted = lacks_headers or (line.is_a_script and not (ran.headers or ran.linked))
        return Judged(compiles, list(filter(os.path.isfile, named)), is_unlisted, self.has_unknowns)
