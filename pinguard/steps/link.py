"""The link of a guarded CMake target.

The objects' own stamps repeat each other: hundreds may name the same headers. They also lie in a section that the
loader does not map into memory, and that llvm-strip removes. So the link gets one more object, the carrier, which
holds them merged in a mapped note. Afterwards the objects' own stamps are taken out of the output again.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from pinguard.base import files, process
from pinguard.base.digest import digest
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Rejected
from pinguard.base.findings import Finding
from pinguard.base.folders import is_cmakes_own
from pinguard.binaries import elf, reader, writer
from pinguard.binaries.stamp import ARCHIVE, LOADABLE, LTO, OBJECT, Binary, Stamp, StampedSources, decode
from pinguard.binaries.writer import merged
from pinguard.command.line import CommandLine
from pinguard.freshness.check import check
from pinguard.freshness.reasons import Why, because
from pinguard.freshness.store import Store
from pinguard.steps import device_code, inputs, linked, listing, runner, stamp_header
from pinguard.steps.audit import Audit, Context
from pinguard.steps.command_audit import started_by
from pinguard.steps.job import UNDER_A_BUILD_TOOL, command_digest
from pinguard.steps.output import DISPOSABLE, Output
from pinguard.steps.recorder import Read, Recorder, Searched
from pinguard.steps.runner import Ran
from pinguard.steps.sequence import Outcome, RunAgain, explain, keeping_a_record, require_no_move
from pinguard.steps.untraced import Untraced


def _assemble(line: CommandLine, stamps: list[Stamp], path: str) -> None:
    source = path + ".S"
    files.write_atomic(source, stamp_header.text_of(stamps))
    options = [*linked.target_options(line), "-w", "-Wno-unused-command-line-argument", "-DPINGUARD_CARRIER"]
    if process.run([line.program, *options, "-c", source, "-o", path]):
        raise PinguardError(f"{line.program} cannot assemble {source}, which holds stamps for the link")
    files.remove(source)
    files.backdate(path)  # the linker may list it as a dependency


def _compiling_again_would_mend(finding: Finding, path: str) -> bool:
    if is_cmakes_own(path):
        return finding.code != "rule"  # the same flags would break the rule again
    return finding.code == "stale"  # a sub-build's installed object, which is ours only if it has stamps


def _without_the_lto_cache(line: CommandLine) -> list[str]:
    words = [re.sub(r",[^,]*(thinlto-cache-dir|plugin-opt[=,]cache-dir)=[^,]*", "", word) for word in line.words]
    return [word for word in words if word != "-Wl" and not word.startswith("-flto-incremental=")]


class Link:
    def __init__(self, context: Context, line: CommandLine, store: Store) -> None:
        self._context, self._line, self._project, self._store = context, line, context.project, store
        self._output, self._earlier = line.output_path, store.load(line.output_path)
        self._sources = self._project.sources_for(context.scope.pins, context.targets)
        self._recorder = Recorder(self._output, self._sources, store, {}, {})
        name = digest(os.path.relpath(self._output, context.scratch))
        self._carrier = os.path.join(context.scratch, name + ".carrier")

        self._named = [path for path in inputs.named_on(line) if path != self._output]
        taken = inputs.without_references(inputs.read(self._named), has_sources=True)
        self._has_lto = any(found.role == LTO and not found.mapped for found in taken.binaries.values())
        taken = linked.without_own_lto(taken, self._project)
        self._audit = Audit(context, self._output, taken)
        for path in self._named:  # before the link, which would otherwise have to run twice
            if path not in taken.binaries:
                self._audit.note_a_need(path)
        self._now = self._audit.now()._replace(command=command_digest(line, os.environ, {}, None))
        takes_host_objects = any(found.in_objects for found in taken.binaries.values())
        self._has_a_carrier = line.is_host_compiler or (takes_host_objects and line.links and not line.is_linker)

    def perform(self, target_set: str) -> Outcome:
        """A link that is asked for always runs. `check` only gives the reason that the user may be shown."""
        explain(self._output, "linking", check(self._earlier, self._now, Disk()).reason)
        return keeping_a_record(self._store, self._output, target_set, self._earlier, self._make)

    def _make(self) -> Outcome:
        with Output(self._output, DISPOSABLE) as output:
            untraced = self._sources and Untraced(self._project, self._sources, self._output, self._earlier)
            outcome = self._link(untraced, self._judge_the_command(untraced))
            if outcome.record:
                output.keep()
            return outcome

    def _read(self, ran: Ran, embedded: Sequence[str], untraced: Untraced | None) -> Read:
        configured = self._project.files_that_configured(self._sources) if self._sources else []
        paths = (*self._named, *ran.linked, *listing.response_files(self._line))
        # A shared library leaves nothing in the output, and CMake links again when one changes.
        kept = [path for path in paths if path != self._carrier and reader.role_of(path) not in LOADABLE]
        named = (file.path for file in configured)
        read = self._recorder.take(
            self._now.toolchain, ran._replace(linked=kept), Searched(), embedded=embedded, named=named, known=configured
        )
        return read.with_facts(untraced.facts(read, self._audit.binaries, self._line.cwd)) if untraced else read

    def _judge_the_command(self, untraced: Untraced | None) -> StampedSources | None:
        """Returns a first guess at what the stamp will say of the sources, which spares most links a second run.

        On a refusal, it removes the objects that compiling again would mend.
        """
        try:
            not_yet_run = Ran(runner.skipped(self._line.args, {}), began=0)
            sources = self._read(not_yet_run, (), untraced).for_the_stamp() if untraced else None
            self._audit.check(self._audit.check_command(started_by(self._line, os.environ), self._named), sources)
        except Rejected as error:
            for finding in error.report.findings:
                path = os.path.abspath(finding.file or "")
                if _compiling_again_would_mend(finding, path) and path in self._named and self._project.compiles(path):
                    files.remove(path)
            raise
        return sources

    def _to_carry(self, sources: StampedSources | None) -> list[Stamp]:
        """The stamps that the linker would not put where strip and the loader leave them alone."""
        if not self._has_a_carrier:
            return []
        mapped = {stamp for found in self._audit.binaries.values() for stamp in found.mapped}
        if self._has_lto:
            mapped.add(self._audit.plan.stamp)
        return merged(stamp for stamp in self._audit.stamps(sources) if stamp not in mapped)

    def _run(self, carried: list[Stamp]) -> Ran:
        line = self._line
        if carried:
            _assemble(line, carried, self._carrier)
            line = line.with_args([*line.args, self._carrier])
        self._recorder.start()
        ran = runner.run(line, self._context.scratch, UNDER_A_BUILD_TOOL)
        require_no_move(self._audit.baselines(), self._output)
        return ran

    def _link(self, untraced: Untraced | None, sources: StampedSources | None) -> Outcome:
        """Links until the carrier holds the stamps that the evidence of the link itself calls for."""
        while True:
            carried = self._to_carry(sources)
            ran = self._run(carried)
            if ran.result.returncode:
                return Outcome(ran.result)
            with suppress(RunAgain):
                of_the_objects, embedded = self._take_out_stamps_and_judge(ran)
                read = self._read(ran, embedded, untraced)
                sources = read.for_the_stamp()
                self._recorder.require_steady_sources(read)
                if self._to_carry(sources) == carried:
                    self._finish_stamps(carried, of_the_objects, sources)
                    record = read.record(self._output, self._now)
                    return Outcome(
                        ran.result, record._replace(scratch_files=(self._carrier,), why_no_skip=because(Why.LINK))
                    )

    def _drop_lto_cache(self) -> None:
        """Links again without the LTO cache, whose key leaves out what `.incbin` reads."""
        if (words := _without_the_lto_cache(self._line)) != self._line.words:
            self._line = self._line.with_args(words)
            raise RunAgain

    def _take_out_objects_stamps(self) -> set[Stamp]:
        """Returns the stamps taken out. One that no input had is of an object that the linker did not list."""
        taken_out = set(map(decode, writer.take_out_of(self._output, elf.OBJECT_SECTION)))
        if unknown := tuple(sorted(taken_out.difference(self._audit.input_stamps()), key=Stamp.encode)):
            name = f"{self._output}, an object in it"
            self._audit.take(inputs.Inputs({name: Binary(OBJECT, unknown)}, []))
        return taken_out

    def _take_out_stamps_and_judge(self, ran: Ran) -> tuple[set[Stamp], list[str]]:
        """Returns the stamps of the objects that the linker took, and the files that the link itself embedded."""
        self._audit.require_the_linkers_list(ran)
        vouched = linked.gather(self._audit, self._line, ran.linked, [*self._named, self._carrier], ran.began)
        of_the_objects = self._take_out_objects_stamps() if self._has_a_carrier else set()
        try:
            found = device_code.examine(self._audit, vouched, (), bool(ran.linked), self._drop_lto_cache)
        except Rejected:
            self._project.drop_objects_with_images()
            raise
        return of_the_objects, found.origins if self._has_lto else []  # with LTO, `.incbin` is assembled here

    def _trim_unused_members(
        self, carried: list[Stamp], of_the_objects: set[Stamp], sources: StampedSources | None
    ) -> list[Stamp]:
        """Takes the sources that only the archives' unused members read out of the carried stamps, in the output."""
        binaries = self._audit.binaries.values()
        loose = {stamp for found in binaries if found.role != ARCHIVE for stamp in found.in_objects}
        if not (of_the_objects and loose <= of_the_objects):
            return carried  # a linker script has discarded the objects' stamps, so which were taken is unknown
        unused = {stamp for found in binaries for stamp in found.in_objects} - of_the_objects
        used = [stamp for stamp in self._audit.stamps(sources) if stamp not in unused]
        entries = {entry for stamp in used for entry in stamp.sources or ()}
        facts = {fact for stamp in used for fact in stamp.untraced}
        shorter = {
            stamp: stamp._replace(sources=stamp.sources & entries, untraced=stamp.untraced & facts)
            for stamp in carried
            if stamp.sources is not None and not (stamp.sources <= entries and stamp.untraced <= facts)
        }
        writer.shorten(self._output, shorter)
        return [shorter.get(stamp, stamp) for stamp in carried]

    def _finish_stamps(self, carried: list[Stamp], of_the_objects: set[Stamp], sources: StampedSources | None) -> None:
        if not self._has_a_carrier:
            self._audit.stamp_output(sources, is_link=True)
            return
        loose = [found for found in self._audit.binaries.values() if found.role != ARCHIVE]
        expected = [stamp for found in loose for stamp in found.mapped]
        expected += self._trim_unused_members(carried, of_the_objects, sources)
        self._audit.read_back(expected, self._has_lto)
