"""Judging the facts of one step as they come in, and working out the stamps that they call for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import Scope, warn, warn_of_waivers
from pinguard.command.flags import CODE
from pinguard.command.line import CommandLine
from pinguard.judge.stamped import unreadable
from pinguard.stamps import binary, reader, writer
from pinguard.stamps.binary import Binary
from pinguard.stamps.source import Source
from pinguard.stamps.stamp import Stamp
from pinguard.steps import inputs, plan, provenance, shadows
from pinguard.steps.frame import Step
from pinguard.steps.inputs import Inputs
from pinguard.system import files
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import Rejected, Unreadable
from pinguard.values.findings import Finding, Report, refusal
from pinguard.values.targets import Target, chip_of

if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline

# What an output's stamps could not show by themselves, had a waiver let it through.
_RECORDED = ("shadowed", "unstamped", "unreadable")


class Context(NamedTuple):
    """What a step is performed for."""

    scope: Scope
    targets: Sequence[Target]
    toolchain: Toolchain
    project: tuple[str, ...] = ()  # more folders that hold the project's own files
    scratch: str = ""


class Audit:
    def __init__(
        self, context: Context, output: str, taken: Inputs, flags: tuple[str, ...] | None = None, generator: str = ""
    ) -> None:
        """`flags` are given for a compile alone, and `generator` is the pin whose generator the step runs."""
        self.output = output
        self.name = files.shown(output)
        self._context = context
        self._inputs = taken
        self._flags = flags
        self._waived: set[tuple[str, str]] = set()
        generators = [stamp.generator for stamp in self._carried()]
        # Splicing generated source into another source file bakes in nothing new.
        writes_source = flags is None and not generator and output.endswith(CODE)
        self._splices = writes_source and bool(generators) and all(generators)
        scope, targets, toolchain = context.scope, context.targets, context.toolchain
        if generator or self._splices:
            self.plan = plan.for_generator(scope, targets, toolchain, generator or generators[0])
        else:
            self.plan = plan.for_targets(scope, targets, toolchain, without=generators)
        own = self.plan.stamp
        self._scope = scope._replace(platforms=own.platforms, features=frozenset(own.features))

    @cached_property
    def _tracer(self) -> provenance.Tracer:
        pins = self._scope.pins
        territories = shadows.territories(pins, self.plan.used, self._context.toolchain)
        return provenance.Tracer(territories, shadows.project_folders(pins, self._context.project))

    def _carried(self) -> list[Stamp]:
        return [stamp for found in self._inputs.binaries.values() for stamp in found.stamps]

    def stamps(self) -> list[Stamp]:
        """This step's own stamp and those of its inputs."""
        carried = self._carried()
        waived = tuple(sorted(key for key in self._waived if key[0] in _RECORDED))
        own = self.plan.stamp._replace(flags=self._flags, waived=waived)
        if self._splices:
            carried += [carried[0]._replace(waived=waived)] if waived else []
        elif not any(stamp._replace(flags=None) == own for stamp in carried):
            carried.insert(0, own)
        return list(dict.fromkeys(carried))

    def settle(self, findings: Iterable[Finding]) -> None:
        """Raises unless every finding is waived. Warns of each waiver once."""
        report = self._scope.report(findings)
        if not report.ok:
            raise Rejected(report)
        warn_of_waivers(Report(f for f in report.findings if (f.code, f.subject) not in self._waived))
        self._waived.update((finding.code, finding.subject) for finding in report.findings)

    def _judge(self, name: str, found: Binary, source: Source | None = None) -> list[Finding]:
        scope, own = self._scope, self.plan.stamp
        if all(stamp.artifact != own.artifact for stamp in found.stamps):
            # An embedded kernel need serve only one of the platforms of the library around it.
            chips = {chip_of(platform) for stamp in found.stamps for platform in stamp.platforms}
            served = tuple(platform for platform in scope.platforms if chip_of(platform) in chips)
            scope = scope._replace(platforms=served or scope.platforms)
        batch = Batch(Checker(scope, self.plan.used, building=True), deep=True)
        return batch.add(name, found, source)[1]

    def _input_findings(self, taken: Inputs) -> list[Finding]:
        findings = list(taken.findings)
        verdicts: dict[Binary, list[Finding]] = {}
        for path, found in taken.stamped.items():
            if found not in verdicts:
                verdicts[found] = self._judge("", found)
            findings += [finding._replace(file=files.shown(path)) for finding in verdicts[found]]
        return findings + inputs.unstamped_among(taken.binaries, self.plan.used)

    def check(self, also: Iterable[Finding] = ()) -> None:
        """The checks before anything runs."""
        findings = [*self.plan.findings, *also, *self._input_findings(self._inputs)]
        known = {(finding.code, finding.subject) for finding in findings}
        together = self._judge(self.name, Binary(binary.DATA, tuple(self.stamps())))
        self.settle([*findings, *(finding for finding in together if (finding.code, finding.subject) not in known)])

    def check_command(self, line: CommandLine, named: Iterable[str], search: str) -> list[Finding]:
        """Findings about the tools and libraries that a command names."""
        words = (line.program, *inputs.script_words(line))
        findings = shadows.tool_findings(words, line.cwd, search, self.plan.used, self.name)
        return findings or shadows.library_findings(named, self._tracer, self.plan.used, self.name)

    def trace(self, read: list[str] | None, cwd: str) -> None:
        """Judges the files that the compiler says it read; None if it did not say."""
        if read is None:
            problem = "the compiler wrote no dependency output, so which headers it read is unknown"
            if self._scope.strict:
                fix = "run a compiler that takes -MD, and run it directly; or build without --strict"
                raise refusal("unverified", "unverified", problem, fix, self.name)
            warn(f"{self.name}: {problem}")
            return
        strays, generated = self._tracer.trace(read, cwd)
        known = set(map(os.path.realpath, self._inputs.binaries))
        included = inputs.read(path for path in generated if path not in known)
        self.settle([*shadows.stray_findings(strays, self.plan.used, self.name), *self._input_findings(included)])
        self._inputs.binaries.update(included.binaries)

    def baselines(self) -> list[Baseline]:
        return self.plan.baselines(self._scope, self._context.toolchain)

    def append(self, sidecar: bool = False) -> None:
        """Stamps the output, and reads the stamps back."""
        try:
            with reader.Opened(self.output) as opened:
                found = reader.describe(opened.source, os.path.dirname(self.output))
                stamps = list(dict.fromkeys((*self.stamps(), *found.stamps)))
                self.settle(self._judge(self.name, found._replace(stamps=tuple(stamps), bare=()), opened.source))
            writer.write(self.output, stamps, sidecar)
            if set(reader.read_file(self.output).stamps) != set(stamps):
                raise Unreadable("its stamps did not read back as written")
        except Unreadable as error:
            raise Rejected(Report([unreadable(error, self.name)])) from None

    def read_back(self, expected: Sequence[Stamp], and_more: bool) -> None:
        """For an output that the compiler and linker stamped: nothing was lost, and nothing is wrong.

        `and_more`: some inputs were LTO objects, whose stamps could not be read before.
        """
        try:
            with reader.Opened(self.output) as opened:
                found = reader.describe(opened.source)
                if not found.stamps or not set(expected) <= set(found.stamps):
                    reason = "the link discarded the section .note.pinguard, which holds the stamps"
                    fix = "keep it: no /DISCARD/ of notes in a linker script, or KEEP(*(.note.pinguard)) before it"
                    raise refusal("unstamped", "unstamped", reason, fix, self.name)
                if and_more and set(found.stamps) <= {*expected, *self._carried()}:
                    reason = "nothing of the LTO objects is in it: this linker cannot read them"
                    raise refusal("unstamped", "unstamped", reason, "use another linker, or no -flto", self.name)
                self.settle(self._judge(self.name, found, opened.source))
        except Unreadable as error:
            raise Rejected(Report([unreadable(error, self.name)])) from None


class Audited(Step):
    """A step that is judged in full, with no shortcut."""

    audit: Audit

    def baselines(self) -> list[Baseline]:
        return self.audit.baselines()
