"""Judging the facts of one step as they come in, and working out the stamps that they call for.

An audit begins before the command runs, with the toolchain and the inputs that the command names. What shows only
afterwards comes from pin_headers.py, linked.py and device_code.py. A finding that is not waived ends the step at once.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.errors import Rejected, Unreadable
from pinguard.base.findings import Finding, Report
from pinguard.base.folders import is_installed, nearest
from pinguard.base.targets import Target, chip_of
from pinguard.binaries import elf, library, reader, writer
from pinguard.binaries.device import first_containing
from pinguard.binaries.stamp import ARCHIVE, DATA, SHARED, Binary, Stamp, StampedSources, by_project, decode
from pinguard.binaries.view import of_bytes
from pinguard.binaries.writer import merged, with_sources
from pinguard.command import GENERATOR
from pinguard.command.flags import CODE
from pinguard.command.line import find_on_path
from pinguard.freshness.check import Conditions
from pinguard.freshness.snapshot import tracked_by_git
from pinguard.freshness.sources import Sources
from pinguard.judge import own_sources
from pinguard.judge.checker import Batch, Checker
from pinguard.judge.scope import Scope, warn_of_waivers
from pinguard.judge.stamped import unreadable, unstamped
from pinguard.pins.baseline import Baseline
from pinguard.pins.toolchain import Toolchain
from pinguard.steps import inputs, listing, plan, shadows
from pinguard.steps.inputs import Inputs
from pinguard.steps.pin_headers import HeaderCheck
from pinguard.steps.project import Project

# A waiver of one of these findings is written into the stamp, since a load could not find the fault again.
_KEPT_IN_THE_STAMP = ("shadowed", "unstamped", "unreadable")
HOW_TO_SPLICE = "run ptoas through `pinguard wrap`, and splice its output with `build.derive`"


class Context(NamedTuple):
    """The pins, the targets, the toolchain and the project that a step builds for."""

    scope: Scope
    targets: Sequence[Target]
    toolchain: Toolchain
    project: Project
    scratch: str = ""


def context_of(scope: Scope, artifact: str, toolchain: Toolchain) -> Context:
    """The context of a step outside CMake, whose project is the folder of pins.toml and the repository around it."""
    home = scope.pins.folder
    return Context(scope, scope.targets(artifact), toolchain, Project(home, nearest(home, ".git")))


def _with_the_others(first: list[Finding], more: Iterable[Finding]) -> list[Finding]:
    """`first`, and those of `more` that have another code or subject."""
    known = {(one.code, one.subject) for one in first}
    return [*first, *(one for one in more if (one.code, one.subject) not in known)]


class Audit:
    def __init__(
        self,
        context: Context,
        output: str,
        taken: Inputs,
        flags: tuple[str, ...] | None = None,
        generator: str = "",
        final: str = "",
        program: str = "",
    ) -> None:
        """`generator` names the pin whose generator the step runs. `flags` are that program's, or a compile's.

        `final` is where the output will be moved, if it is staged. `program` names a pin's compiler, if the step runs
        one.
        """
        self.output, self.final, self.name = output, final or output, files.shown(final or output)
        self.chips: tuple[str, ...] = ()  # the chips of the output's device images, for the step's own stamp
        self.pins, self.project, self.binaries = context.scope.pins, context.project, taken.binaries
        self._context, self._problems, self._flags, self._program = context, taken.findings, flags, program
        self._waived: set[tuple[str, str]] = set()
        self._needs: set[str] = set()
        self.has_unknowns = False
        generators = [stamp.generator for stamp in self.input_stamps()]
        # A step that only splices generated source into another source file adds no pin to those of its inputs.
        writes_source = flags is None and not generator and output.endswith(CODE)
        self._splices = writes_source and bool(generators) and all(generators)
        generator = generators[0] if self._splices else generator
        scope, targets, toolchain = context.scope, context.targets, context.toolchain
        ran = plan.for_generator(scope, targets, toolchain, generator) if generator else None
        built = [pin for stamp in (*self.input_stamps(), *([ran.stamp] if ran else ())) for pin in stamp.pins]
        # All the targets' pins are observed now, even for a generator, since it shows only after the run whether the
        # generator wrote compiled code.
        self._whole = plan.for_targets(scope, targets, toolchain, [generator, *generators], built)
        self.plan = ran or self._whole
        self.is_source = bool(generator)
        own = self.plan.stamp
        self._scope = scope._replace(platforms=own.platforms, features=frozenset(own.features))

    @cached_property
    def _header_check(self) -> HeaderCheck:
        return HeaderCheck(shadows.pin_headers(self.pins, self._whole, self._context.toolchain), self.project.folders)

    @property
    def pins_of_the_targets(self) -> list[str]:
        return list(plan.stamped_pins(self._context.scope, self._context.targets))

    @cached_property
    def sources(self) -> Sources | None:
        return self.project.sources_for(self.pins, self._context.targets)

    @property
    def is_strict(self) -> bool:
        return self._scope.strict

    def tracked(self, paths: Iterable[str]) -> set[str] | None:
        """The paths that are checked in. None if the project has no repository, or the machine no git."""
        has_git = nearest(self.pins.folder, ".git") and find_on_path("git", "", os.environ)
        return tracked_by_git(paths) if has_git else None

    def is_in_the_source_tree(self, path: str) -> bool:
        """Whether the file lies in the project, and in none of CMake's build folders there."""
        real = os.path.realpath(path)
        build_folder = nearest(os.path.dirname(real), "CMakeCache.txt")
        is_built = build_folder and not os.path.exists(f"{build_folder}/CMakeLists.txt")
        return not is_built and any(files.is_under(real, top) for top in self.project.folders)

    def now(self) -> Conditions:
        """Today's conditions, with the pins that the output rests on."""
        others = {} if self.is_source else self._whole.now.toolchain
        return self._whole.now._replace(toolchain={**others, **self.plan.now.toolchain})

    @property
    def takes_code(self) -> bool:
        """Whether anything compiled went in. If not, the step must have compiled what it wrote."""
        return any(
            found.role != DATA or not all(stamp.generator for stamp in found.stamps) for found in self.binaries.values()
        )

    def input_stamps(self) -> list[Stamp]:
        return [stamp for found in self.binaries.values() for stamp in found.stamps]

    def _adds_sources(self, sources: StampedSources) -> bool:
        """Whether `sources` has anything that the inputs' stamps lack.

        The stamps of an archive do not count, since a link may not take all its members.
        """
        stamps = [stamp for found in self.binaries.values() if found.role != ARCHIVE for stamp in found.stamps]
        said = by_project(stamps).get(self.pins.project, StampedSources())
        return not (sources.entries <= said.entries and sources.facts <= said.facts)

    def stamps(self, sources: StampedSources | None) -> list[Stamp]:
        """The step's own stamp, which names `sources`, and the stamps of its inputs."""
        stamps = self.input_stamps()
        waived = tuple(sorted((code, subject) for code, subject in self._waived if code in _KEPT_IN_THE_STAMP))
        if self._splices:
            own = stamps[0].without_sources()._replace(waived=waived)
            is_said_already = own in map(Stamp.without_sources, stamps)
        else:
            own = self.plan.stamp._replace(flags=self._flags, program=self._program, waived=waived, chips=self.chips)
            own = own._replace(needs=tuple(sorted(self._needs)))
            said = (stamp.without_sources()._replace(flags=None, program="", chips=(), needs=()) for stamp in stamps)
            is_said_already = own in said and not own.generator
        if (sources and self._adds_sources(sources)) or not is_said_already:
            stamps = [*([own] if sources is None else with_sources(own, self.pins.project, sources)), *stamps]
        if own.generator and not self.is_source:
            stamps.insert(0, self._whole.stamp)
        return list(dict.fromkeys(stamps))

    def use_every_pin(self) -> None:
        """Notes that the step does more than generate source, so its stamp needs every pin of its targets."""
        if self.is_source:
            self.is_source = False
            self.plan = self.plan._replace(used={**self._whole.used, **self.plan.used})
            self.enforce(self._whole.findings)

    def note_output(self) -> None:
        """Calls `use_every_pin` if a generator's output is not text, which shows that it was compiled."""
        if self.is_source and os.path.isfile(self.output) and first_containing(of_bytes(b"\0"), [self.output]):
            self.use_every_pin()

    def lacks_evidence(self, problem: str, fix: str) -> None:
        """Refuses the step as `unverified`, unless that is waived.

        Such a waiver leaves no trace in the stamp, so the step is marked as having unknowns, and is never skipped.
        """
        self.has_unknowns = True
        self.enforce([Finding("unverified", "unverified", problem, fix, self.name)])

    def enforce(self, findings: Iterable[Finding]) -> None:
        """Raises unless every finding is waived. Warns of each waiver once."""
        report = self._scope.report(findings)
        if not report.ok:
            raise Rejected(report)
        warn_of_waivers(Report(f for f in report.findings if (f.code, f.subject) not in self._waived))
        self._waived.update((finding.code, finding.subject) for finding in report.findings)

    def _judge(self, name: str, found: Binary, is_output: bool = False, checks_sources: bool = False) -> list[Finding]:
        """The findings about the stamps of an input, or of the output.

        The rules about a dynamic section apply only to the output, since the step may exist to mend that of its input.
        """
        scope, own = self._scope, self.plan.stamp
        if all(stamp.artifact != own.artifact for stamp in found.stamps):
            # An embedded kernel need serve only one of the platforms of the library around it.
            chips = {chip_of(platform) for stamp in found.stamps for platform in stamp.platforms}
            served = tuple(platform for platform in scope.platforms if chip_of(platform) in chips)
            scope = scope._replace(platforms=served or scope.platforms)
        batch = Batch(Checker(scope, self.plan.used, building=True, checks_sources=checks_sources), deep=is_output)
        return batch.add(name, found)[1]

    def note_a_need(self, path: str) -> None:
        """If this is a shared library with stamps, the step's stamp names it, and a load then demands stamps of it."""
        if (found := library.read(path)) and found.abi and found.binary.role == SHARED and found.binary.stamps:
            self._needs.add(os.path.basename(found.binary.links.soname or path))

    def of_a_needed_library(self, path: str, found: Binary) -> list[Finding]:
        self.note_a_need(path)
        checker = Checker(self._scope, self.plan.used, building=True, checks_sources=True)
        return [one._replace(file=files.shown(path)) for one in checker.of_a_needed_library(found)]

    def changed_sources(self, earlier: Binary) -> list[Finding]:
        """What a load would say of the sources of an earlier output."""
        return [one for one in self._judge("", earlier, checks_sources=True) if one.subject == "sources"]

    def _outdated_members(self, path: str, found: Binary) -> list[Finding]:
        """Findings that name the members of an archive which fail, if others pass.

        `ar` keeps a member that it is not given, such as the object of a renamed source, and no build makes that one
        again. That cannot happen under CMake, which makes an archive anew each time. The sources of an archive that
        this step adds to are not judged, as its other members may be replaced next.
        """

        def judge(part: Binary) -> list[Finding]:
            is_ours = any(stamp.project == self.pins.project for stamp in part.stamps)
            return self._judge("", part, checks_sources=is_ours and path != self.final)

        if found.role != ARCHIVE or self.project.orders_its_steps or not judge(found):
            return []
        try:
            with reader.Opened(path) as opened:
                members = reader.describe_members(opened.view, os.path.dirname(path))
        except Unreadable:  # the archive was given as bytes, so only the findings about the whole can be reported
            return []
        verdicts = [(name, judge(member)) for name, member in members if member.stamps]
        remove = f"remove {files.shown(path)} and build again, since `ar` keeps a member that is no longer built"
        named = [
            one._replace(reason=f"its member {name}: {one.reason}", fix=f"{remove}; if {name} still is, {one.fix}")
            for name, findings in verdicts
            for one in findings
        ]
        return [] if all(findings for _, findings in verdicts) else named

    def _lacks_sources(self, stamp: Stamp) -> bool:
        """Whether the stamp names no sources although its target has them. An override may turn them off."""
        return stamp.sources is None and any(map(self.pins.sources_for, stamp.targets))

    def _of_an_unstamped_input(self, path: str, found: Binary) -> list[Finding]:
        is_code = found.bare if found.role == ARCHIVE else found.role != DATA
        if not is_code or inputs.is_toolchains_own(path, self.plan.used):
            return []
        finding = unstamped(f"its member {found.bare[0]} has no stamp" if found.bare else "this input has no stamp")
        fix = f"{finding.fix}; if the build kept it from an earlier run, remove it"
        return [finding._replace(fix=self.project.fix_for_unstamped(path) or fix)]

    def _of_a_stamped_input(self, path: str, found: Binary, verdict: list[Finding]) -> list[Finding]:
        fix = self.project.fix_for_stale(path) if verdict else ""
        members = self._outdated_members(path, found)
        findings = [one._replace(fix=fix or one.fix) for one in _with_the_others(members, verdict)]
        # An input that names no sources is refused here, since this step's own stamp would hide that from a load.
        lacks_sources = self.sources and self.sources.globs and all(map(self._lacks_sources, found.stamps))
        return [*findings, own_sources.unknown()] if lacks_sources else findings

    def _input_findings(self, taken: Inputs) -> list[Finding]:
        findings, verdict_on = list(taken.findings), cache(partial(self._judge, ""))  # many objects have equal stamps
        for path, found in taken.binaries.items():
            own = (
                self._of_a_stamped_input(path, found, verdict_on(found))
                if found.stamps
                else self._of_an_unstamped_input(path, found)
            )
            findings += (one._replace(file=files.shown(path)) for one in own)
        return findings

    def check(self, also: Iterable[Finding] = (), sources: StampedSources | None = None) -> None:
        """Judges the toolchain, the inputs and the stamps that the output would get, before the command runs."""
        findings = [*self.plan.findings, *also, *self._input_findings(Inputs(self.binaries, self._problems))]
        self.enforce(_with_the_others(findings, self._judge(self.name, Binary(DATA, tuple(self.stamps(sources))))))

    def take(self, more: Inputs) -> None:
        """Judges inputs that came to light after the command ran, and adds their stamps to the step's."""
        self.enforce(self._input_findings(more))
        self.binaries.update(more.binaries)

    def other_installs(self, paths: Iterable[str]) -> list[Finding]:
        """A finding about the first of the files that is part of another install of a toolkit."""
        for path in paths:
            if name := self._header_check.other_install(path):
                root, title = self._whole.used[name].root, self.pins.kind(name).title
                reason = f"the command uses {path}, of another {title} than {root}"
                fix = f"take {title}'s libraries from {root}"
                return [Finding("shadowed", name, reason, fix, self.name, root, path)]
        return []

    def is_misplaced(self, headers: list[str]) -> bool:
        return bool(self._header_check.examine(headers)[0])

    def check_headers(self, read: list[str], search: Sequence[str]) -> None:
        """Judges the files that the compiler says it read. `search` is where it looked."""
        misplaced, generated = self._header_check.examine(read, search)
        self.enforce(shadows.header_findings(misplaced, self.plan, self.name))
        known = set(map(os.path.realpath, self.binaries)) if generated else set()
        self.take(inputs.read(path for path in generated if path not in known))

    @property
    def pins_a_generator(self) -> bool:
        return any(self.pins.kind(name).role == GENERATOR for name in self.pins_of_the_targets)

    def check_for_splices(self, code: Iterable[str]) -> None:
        """Refuses source code that came from ptoas, and has lost the stamp that said from which.

        pypto splices ptoas's text into another file. If no step writes that file, it outlives the ptoas that made it,
        and a compile would stamp it with the ptoas that is installed now. A file that is checked in is the project's
        own.
        """
        found = listing.with_generated_text(code if self.pins_a_generator else (), self.now().toolchain)
        paths = [
            path
            for path in found
            if not (reader.sidecar_of(path) or is_installed(path) or self.pins.is_third_party(path))
        ]
        tracked = self.tracked(paths) if paths else None
        for path in paths:
            if not (self.is_in_the_source_tree(path) if tracked is None else path in tracked):
                problem = f"{files.shown(path)} has code from ptoas and no stamp, so which ptoas wrote it is unknown"
                self.lacks_evidence(problem, f"{HOW_TO_SPLICE}; or check the file in, if no build writes it")

    def baselines(self) -> list[Baseline]:
        return self.plan.baselines(self._scope, self._context.toolchain)

    def judge_the_whole(self, output: Binary) -> None:
        self.enforce(self._judge(self.name, output, is_output=True))

    def _take_out_inputs_stamps(self) -> list[Stamp]:
        """Removes from the output the inputs' stamps that a linker has concatenated, and returns them for merging.

        Each of them may name the same hundreds of sources. A kernel is left alone, so that its bytes stay as they are.
        """
        if not reader.is_elf(self.output) or reader.is_aicore(self.output):
            return []
        texts = [text for name in (elf.SECTION, elf.OBJECT_SECTION) for text in writer.take_out_of(self.output, name)]
        return list(map(decode, texts))

    def unreadable_output(self, error: Unreadable) -> Rejected:
        return Rejected(self._scope._replace(strict=True).report([unreadable(error, self.name)]))

    def stamp_output(
        self, sources: StampedSources | None, sidecar: bool = False, is_link: bool = False, is_restamp: bool = False
    ) -> None:
        """Stamps the output, and reads the stamps back."""
        merges = is_link and self.sources is not None and not sidecar
        try:
            stamps = [*self.stamps(sources), *(self._take_out_inputs_stamps() if merges and not is_restamp else ())]
            found = inputs.without_its_sidecar(self.output)
            stamps += found.mapped if is_restamp else found.stamps
            stamps = merged(stamps) if merges else list(dict.fromkeys(stamps))
            self.judge_the_whole(found._replace(stamps=tuple(stamps), bare=()))
            writer.write(self.output, stamps, sidecar, self.final, is_restamp)
            if not set(stamps) <= set(reader.read_file(self.output).stamps):
                raise Unreadable("its stamps did not read back as written")
        except Unreadable as error:
            raise self.unreadable_output(error) from None
