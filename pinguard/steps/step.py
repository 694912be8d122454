"""One build step, from the checks before it to the stamps on what it wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.command.flags import HEADERS, SOURCES
from pinguard.command.line import CommandLine
from pinguard.judge.checker import Batch, Checker
from pinguard.judge.scope import Scope, warn, warn_of_waivers
from pinguard.judge.stamped import unreadable
from pinguard.stamps import binary, reader, writer
from pinguard.stamps.binary import Binary
from pinguard.stamps.source import Source
from pinguard.stamps.stamp import Stamp
from pinguard.steps import inputs, plan, provenance, shadows
from pinguard.steps.inputs import Inputs
from pinguard.system import files
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import Rejected, Unreadable
from pinguard.values.findings import Finding, Report, refusal
from pinguard.values.pin import PTOAS
from pinguard.values.targets import Target, chip_of

if TYPE_CHECKING:
    from pinguard.steps.provenance import Map

# What an output's stamps could not show by themselves, had a waiver let it through.
_RECORDED = ("shadowed", "unstamped", "unreadable")


def moved(name: str, output: str) -> Rejected:
    """No waiver lifts this: nothing says which of the two states the output was built from."""
    return refusal("drift", name, "it changed while the build was running", "build again", files.shown(output))


class Step:
    def __init__(
        self,
        scope: Scope,
        targets: Sequence[Target],
        toolchain: Toolchain,
        output: str,
        taken: Inputs,
        *,
        flags: tuple[str, ...] | None = None,
        runs_ptoas: bool = False,
        project: Iterable[str] = (),
    ) -> None:
        """`flags` are given for a compile alone."""
        self.output = output
        self.name = files.shown(output)
        self._toolchain = toolchain
        self._project = tuple(project)
        self._inputs = taken
        self._flags = flags
        self._waived: set[tuple[str, str]] = set()
        generated = [stamp.ran_ptoas for stamp in self._carried()]
        # Splicing ptoas's output into another source file bakes in nothing new.
        writes_source = flags is None and not runs_ptoas and output.endswith((*SOURCES, *HEADERS))
        self._splices = writes_source and bool(generated) and all(generated)
        if runs_ptoas or self._splices:
            self.plan = plan.for_ptoas(scope, targets, toolchain)
        else:
            self.plan = plan.for_targets(scope, targets, toolchain, without=[PTOAS] if any(generated) else [])
        own = self.plan.stamp
        self._scope = scope._replace(platforms=own.platforms, features=frozenset(own.features))

    @cached_property
    def _chart(self) -> Map:
        return shadows.chart(self._scope.pins, self.plan.used, self._toolchain, self._project)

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

    def begin(self, also: Iterable[Finding] = ()) -> None:
        """The checks before anything runs."""
        findings = [*self.plan.findings, *also, *self._input_findings(self._inputs)]
        known = {(finding.code, finding.subject) for finding in findings}
        together = self._judge(self.name, Binary(binary.DATA, tuple(self.stamps())))
        self.settle([*findings, *(finding for finding in together if (finding.code, finding.subject) not in known)])

    def check_command(self, line: CommandLine, named: Iterable[str], search: str) -> list[Finding]:
        """Findings about the tools and libraries that a command names."""
        words = (line.program, *inputs.script_words(line))
        findings = shadows.tool_findings(words, line.cwd, search, self.plan.used, self.name)
        return findings or shadows.library_findings(named, self._chart, self.plan.used, self.name)

    def trace(self, read: list[str] | None, cwd: str) -> None:
        """Judges the files that the compiler says it read; None if it did not say."""
        if read is None:
            problem = "the compiler wrote no dependency output, so which headers it read is unknown"
            if self._scope.strict:
                fix = "run a compiler that takes -MD, and run it directly; or build without --strict"
                raise refusal("unverified", "unverified", problem, fix, self.name)
            warn(f"{self.name}: {problem}")
            return
        strays, generated = provenance.Tracer(self._chart).trace(read, cwd)
        known = set(map(os.path.realpath, self._inputs.binaries))
        included = inputs.read(path for path in generated if path not in known)
        self.settle([*shadows.stray_findings(strays, self.plan.used, self.name), *self._input_findings(included)])
        self._inputs.binaries.update(included.binaries)

    def confirm_toolchain(self) -> None:
        """Raises if a dependency moved since it was observed, even if it has moved back."""
        for name, seen in self.plan.used.items():
            bakes_it_in = name != PTOAS or self.plan.stamp.ran_ptoas
            changed = self._toolchain.watch_on(seen).changed() if bakes_it_in else []
            if not changed:
                continue
            now = Toolchain({name: seen.location}).observe(self._scope.pins.declared(name))
            read = {os.path.join(seen.root, file) for file in seen.files} | ({seen.source} - {seen.root})
            relinked = seen.location in changed and os.path.islink(seen.location)
            if (now.identity, now.root) != (seen.identity, seen.root) or relinked or not read.isdisjoint(changed):
                raise moved(name, self.output)

    def finish(self, sidecar: bool = False) -> None:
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
