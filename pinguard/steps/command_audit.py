"""The audit of one command: of what it names before it runs, and of what it read and wrote afterwards."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile

from pinguard.base import files
from pinguard.base.disk import Disk, Stat, is_newer, lstat
from pinguard.base.findings import Finding
from pinguard.base.identity import variable_stem
from pinguard.binaries import reader
from pinguard.binaries.stamp import Binary
from pinguard.command import COMPILER, GENERATOR, flags, settings
from pinguard.command.flags import CODE, SOURCES
from pinguard.command.line import CommandLine, is_host_compiler
from pinguard.command.mentions import Mention, mentions
from pinguard.judge import chips
from pinguard.pins import kinds
from pinguard.steps import device_code, inputs, linked, listing, scripts, shadows
from pinguard.steps.audit import Audit, Context
from pinguard.steps.compiler_cache import CompilerCache
from pinguard.steps.inputs import Inputs
from pinguard.steps.job import Job, Judged
from pinguard.steps.output import EDITED
from pinguard.steps.runner import Ran

_QUESTIONS = (["--version"], ["--help"], ["-h"])
_PREPROCESSED = (".i", ".ii")


def _options_of(run: Mention) -> tuple[str, ...] | None:
    """The options that a stamp records of this run. None if a shell would have filled in some of them."""
    words = list(takewhile(lambda word: word[:1] not in "<>", run.arguments))
    words = [
        word
        for before, word in zip(["", *words], words)
        if flags.takes_a_word(before) or not os.path.isfile(os.path.join(run.cwd, word))
    ]
    return None if any("$" in word or "`" in word for word in words) else flags.recorded(words)


def _compiles_a_source(one: Mention) -> bool:
    is_a_compiler = is_host_compiler(one.name) or kinds.ROLES.get(one.name) == COMPILER
    return is_a_compiler and any(word.endswith(SOURCES) for word in one.arguments)


def _generates(one: Mention) -> bool:
    is_work = kinds.ROLES[one.name] == GENERATOR and one.arguments[:1] not in _QUESTIONS
    return is_work and bool(one.program() or not one.is_resolved)


def _is_stamped_throughout(path: str) -> bool:
    return any(found.stamps and not found.bare for found in inputs.read([path]).binaries.values())


def _chip_of_the_module(run: Mention) -> str:
    """The chip that ptoas builds for when it has no --pto-arch: the one that the .pto file names, or else A3.

    Empty if the command has that option, or if its input is not a module in MLIR's text format.
    """
    if any(word.lstrip("-").startswith("pto-arch") for word in run.arguments):
        return ""
    texts = (files.read_listing(os.path.join(run.cwd, word), True) for word in run.arguments if word.endswith(".pto"))
    module = next((text for text in texts if "func.func" in text), None)
    named = module and re.search(r'pto\.target_arch"?\s*=\s*"(\w+)"', module)
    return named[1] if named else "a3" if module else ""


def _compiles(line: CommandLine, output: str) -> bool:
    has_sources = any(line.path(name) != output for name in line.sources)
    return has_sources and line.role != GENERATOR and (line.takes_compiler_options or not output.endswith(CODE))


def _set_aside(job: Job, binaries: dict[str, Binary]) -> dict[str, tuple[Binary, Stat | None]]:
    """Takes the files out of `binaries` that may be no inputs, and returns each with its stat.

    One of several commands for an output may name an old file only to replace or remove it, as `mv` and `rm` do.
    """
    sure = {*job.inputs, *inputs.plain(binaries)}
    unsure = [path for path in binaries if path not in sure] if job.is_part and job.line.is_a_script else []
    return {path: (binaries.pop(path), lstat(path)) for path in unsure}


class CommandAudit(Audit):
    """Before the run, the audit relies on the command's words. Afterwards it adds the evidence of what happened."""

    def __init__(self, context: Context, job: Job) -> None:
        self._job, line = job, job.line
        self._mentions = list(mentions(line.words, line.cwd, job.environment))
        self._started = [one for one in self._mentions if one.name in kinds.OWNERS]
        self._runs = list(filter(_generates, self._started)) if line.script or line.role == GENERATOR else []
        self.compiles = _compiles(line, job.output)
        self._script_compiles = bool(line.script) and any(map(_compiles_a_source, self._mentions))
        self._adds_to_archive = inputs.adds_to_archive(line, job.output)
        reads_its_output = job.protection == EDITED and not self._adds_to_archive
        named = (*inputs.named_on(line), *filter(os.path.isfile, job.depends))
        self._named = [path for path in named if reads_its_output or path != job.output]
        taken = inputs.read((*self._named, *job.inputs))
        taken = inputs.without_references(taken, self.compiles or self._script_compiles, job.inputs)
        self._set_aside = _set_aside(job, taken.binaries)

        options = set(map(_options_of, self._runs))  # a stamp holds flags only if all the runs have the same
        flags = options.pop() if len(options) == 1 else line.flags if self.compiles else None
        generator = kinds.OWNERS[self._runs[0].name].name if self._runs else ""
        program = kinds.OWNERS[line.name].programs[0] if flags is not None and line.role == COMPILER else ""
        super().__init__(context, job.written, taken, flags, generator, job.output, program)

    def judge_the_command(self) -> None:
        """Judges the toolchain, the command and the inputs that it names."""
        if self._script_compiles:
            self.use_every_pin()
        other_tools = list(shadows.tool_findings(self._started, self.plan.used, self.name))
        self.check(other_tools or self.other_installs(self._named))
        for run in self._runs:
            self._check_a_generator(run)

    def _check_a_generator(self, run: Mention) -> None:
        if not run.is_resolved:
            problem = f"the script changes its own environment, so which {run.name} it runs is unknown"
            self.lacks_evidence(problem, f"name {run.name} by its full path, or set the environment outside the step")
        witness = "with no --pto-arch, the module (an A3's, unless it has a pto.target_arch)"
        for chip in settings.chips([f"--pto-arch={_chip_of_the_module(run)}"]):
            for platform in self.plan.stamp.platforms:
                found = chips.of_code(self.pins, chip.families, [platform], witness)
                self.enforce(one._replace(file=self.name, fix=f"give {run.name} --pto-arch") for one in found)

    def named(self) -> list[str]:
        return [*self._named, *self._job.inputs]

    def note_run(self, has_new_output: bool) -> None:
        """Call after a run that succeeded, whether or not it wrote the output.

        A file that `_set_aside` took out counts as an input after all if it is unchanged, or if the command may have
        moved it to the output.
        """
        self.note_output()
        for path, (found, before) in self._set_aside.items():
            if lstat(path) == before or (has_new_output and lstat(path) is None):
                self.take(Inputs({path: found}, []))
            else:
                self._named = [other for other in self._named if other != path]
        self._set_aside = {}

    def judge_a_script(self, ran: Ran, outputs: Sequence[str]) -> list[str]:
        """Judges the headers and sources that a script's compilers read, and returns those that it did not write."""
        line, disk = self._job.line, Disk()
        folders = list(dict.fromkeys(one.cwd for one in self._mentions))
        # If nothing compiled went in, the sources in the output's symbol table are those that the script compiled.
        names_its_sources = line.is_a_script and not (ran.headers or self.takes_code)
        sources = scripts.sources_of(outputs, self.project.folders, disk) if names_its_sources else []
        read = scripts.judge_the_report(self, ran.report, folders, sources, disk) if ran.report else []
        self.take(inputs.read(filter(reader.sidecar_of, sources)))
        read += sources
        return [path for path in read if not is_newer(path, ran.began)]

    def _judge_a_generator(self, run: Mention, ran: Ran) -> None:
        """Judges a run of ptoas that wrote an object, and so ran a compiler.

        ptoas's environment variables must point at the observed pins. If the compiler wrote no report, they are the
        only evidence of which headers it had, and must be set.
        """
        by_stem = {variable_stem(name): seen for name, seen in self.plan.used.items() if seen.identity}
        findings, unset = [], []
        for pin, variables in kinds.OWNERS[run.name].consults.items():
            seen = by_stem.get(variable_stem(pin))
            name = next(filter(run.environment.get, variables), None) if run.is_sure else None
            if seen and name:
                path, root = os.path.realpath(os.path.join(run.cwd, run.environment[name])), seen.root
                if not any(files.is_under(path, folder) for folder in (root, *seen.folders)):
                    reason = f"{name} made {run.name} compile with {path}, which is not the observed {root}"
                    findings.append(
                        Finding("shadowed", seen.name, reason, f"set {name} to {root}", self.name, root, path)
                    )
            elif seen and ran.report is None:
                unset.append(variables[-1])
        self.enforce(findings)
        for name in unset:
            self.lacks_evidence(f"{run.name} compiled it, and which {name} it had is unknown", "set that for the step")

    def require_a_report(self, ran: Ran, outputs: Sequence[str]) -> None:
        """Refuses code that a script compiled with no report of its headers, under a git pin or in strict mode.

        An output that has stamps throughout needs no report: it was compiled through a shim, in steps of their own.
        """
        uses_a_checkout = any(self.pins.kind(name).is_checkout for name in self.plan.used)
        if ran.report is None and (uses_a_checkout or self.is_strict) and not any(map(_is_stamped_throughout, outputs)):
            problem = "a script compiled it and no compiler reported its headers, so which it read is unknown"
            self.lacks_evidence(problem, "give the script the output of `pinguard shim` as its compiler")

    def _judge_what_was_compiled(self, ran: Ran) -> None:
        line = self._job.line
        is_preprocessed = any(path.endswith(_PREPROCESSED) for path in inputs.plain(self.binaries))
        if ran.headers:
            self.check_headers(ran.headers, listing.include_folders(line, self._job.environment))
            if ran.lacks_device_headers:
                problem = "the compiler did not report the headers of its device pass, so which it read is unknown"
                self.lacks_evidence(problem, "use a compiler that is based on clang, and let CC_PRINT_HEADERS reach it")
        elif line.is_known_tool:
            if line.takes_compiler_options and not line.takes_ir and (self.compiles or is_preprocessed):
                problem = "the compiler wrote no dependency output, so which headers it read is unknown"
                self.lacks_evidence(problem, "give the source itself to a compiler that takes -MD")
        elif self._runs and not self._script_compiles:
            for run in () if self.is_source else self._runs:
                self._judge_a_generator(run, ran)
        elif self._script_compiles or ((self.compiles or not self.takes_code) and inputs.is_code(self.output)):
            self.has_unknowns = True
            self.require_a_report(ran, [self.output])

    def judge_the_sources(self, ran: Ran, reported: list[str]) -> None:
        """Looks for ptoas's text in the code that was read. A named file that the script itself wrote is left out."""
        named = [path for path in inputs.plain(self.binaries) if path.endswith(CODE) and not is_newer(path, ran.began)]
        self.check_for_splices(dict.fromkeys((*(ran.headers or ()), *reported, *named)))

    def judge_run(self, ran: Ran, cache: CompilerCache) -> Judged:
        line = self._job.line
        reported = self.judge_a_script(ran, [self.output])
        self._judge_what_was_compiled(ran)
        self.judge_the_sources(ran, reported)
        if self._adds_to_archive:
            self.take(inputs.kept_members(self._job.output, self.binaries))
        vouched = linked.gather(self, line, ran, self.named())
        read = [*self.named(), *(ran.headers or ())]
        candidates = chain(read, listing.named_in(line, read))
        go_past = None if line.links and not line.sources else cache.go_past
        found = device_code.examine(self, vouched, candidates, bool(ran.linked) or not line.links, go_past)
        judged = self.as_judged(ran, reported)
        return judged._replace(
            has_unknowns=judged.has_unknowns or (judged.compiles and found.has_unknowns),
            embedded=found.embedded if judged.compiles else (),
            has_own_device_code=found.has_own_device_code,
        )

    def as_judged(self, ran: Ran, also_read: Iterable[str]) -> Judged:
        """What the audit has learned from the run, apart from what concerns device code."""
        line, compiles = self._job.line, self.compiles
        named = [*self.named(), *self.binaries, *inputs.programs(line, self._job.environment)]
        named += [*reader.thin_members_among((*named, *ran.linked)), *also_read]
        lacks_headers = ran.lacks_device_headers or (compiles and not (ran.headers or line.takes_ir))
        is_unlisted = lacks_headers or (line.is_a_script and not (ran.headers or ran.linked))
        return Judged(compiles, list(filter(os.path.isfile, named)), is_unlisted, self.has_unknowns)
