"""The link of a guarded CMake target.

The objects' own stamps repeat each other: hundreds may name the same headers. They also lie in a section that the
loader does not map into memory, and that llvm-strip removes. So the link gets one more object, the carrier, which
holds them merged in a mapped note. Afterwards the objects' own stamps are taken out of the output again.

What a link read is known only afterwards. So the link is repeated until the carrier holds the stamps that this evidence
calls for. The first carrier is a guess from what the command names, which spares most links a second run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from pinguard.base import files, process
from pinguard.base.digest import digest
from pinguard.base.errors import PinguardError, Rejected, Unreadable, refusal
from pinguard.base.findings import Finding
from pinguard.base.folders import is_cmakes_own
from pinguard.binaries import elf, reader, writer
from pinguard.binaries.stamp import ARCHIVE, LOADABLE, LTO, OBJECT, Binary, Stamp, StampedSources, decode
from pinguard.binaries.writer import merged
from pinguard.command.line import CommandLine
from pinguard.freshness.reasons import Why
from pinguard.freshness.record import Record, Search
from pinguard.steps import device_code, inputs, linked, listing, runner, stamp_header, wrap
from pinguard.steps.audit import Context
from pinguard.steps.job import Job, Judged
from pinguard.steps.output import DISPOSABLE, Output, RunAgain
from pinguard.steps.recorder import Read, Searched
from pinguard.steps.runner import Ran
from pinguard.steps.step import Prepared, Step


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


class Link(Step):
    _is_in_a_target = True

    def __init__(self, job: Job, context: Context) -> None:
        super().__init__(job._replace(protection=DISPOSABLE), wrap.build_of(context))
        self._args, self._project = job.line.args, context.project
        self._carrier = os.path.join(context.scratch, digest(os.path.relpath(job.output, context.scratch)) + ".carrier")
        self._has_lto = self._has_a_carrier = False  # until the inputs have been read
        self._sources: StampedSources | None = None  # by the best evidence so far
        self._carried: list[Stamp] = []  # the stamps that the carrier held in the last run
        self._of_the_objects: set[Stamp] = set()  # the stamps of the objects that the last run took

    def _judge_the_command(self) -> None:
        """Judges the command and its inputs. On a refusal, it removes the objects that compiling again would mend."""
        line, named, binaries = self.job.line, self.audit.named(), self.audit.binaries
        self._has_lto = any(found.role == LTO and not found.mapped for found in binaries.values())
        takes_host_objects = any(found.in_objects for found in binaries.values())
        self._has_a_carrier = line.is_host_compiler or (takes_host_objects and line.links and not line.is_linker)
        for path in set(named).difference(binaries):  # noted before the run, or the link would have to run twice
            self.audit.note_a_need(path)
        linked.drop_own_lto(binaries, self._project)
        try:
            self.audit.judge_the_command()
        except Rejected as error:
            for finding in error.report.findings:
                path = os.path.abspath(finding.file or "")
                if _compiling_again_would_mend(finding, path) and path in named and self._project.compiles(path):
                    files.remove(path)
            raise

    def _prepare(self, earlier: Record | None) -> Prepared:
        prepared = super()._prepare(earlier)
        if prepared.untraced:
            not_yet_run = Ran(runner.skipped(self._args, {}), began=0)
            self._sources = self._take(prepared, not_yet_run, (), Searched()).for_the_stamp()
        return prepared

    def _to_carry(self) -> list[Stamp]:
        """The stamps for the carrier: those that no input already brings in a mapped note."""
        mapped = {stamp for found in self.audit.binaries.values() for stamp in found.mapped}
        if self._has_lto:
            mapped.add(self.audit.plan.stamp)
        stamps = self.audit.stamps(self._sources) if self._has_a_carrier else []
        return merged(stamp for stamp in stamps if stamp not in mapped)

    def _command(self, scratch: str) -> tuple[list[str], str]:
        self._carried = self._to_carry()
        if not self._carried:
            return self._args, ""
        _assemble(self.job.line, self._carried, self._carrier)
        return [*self._args, self._carrier], self._carrier

    def _where_it_searches(self) -> Search:
        """Leaves out the build folder. A library that appears there is a later product of the build, such as a copy."""
        missing, build_dir = super()._where_it_searches().missing_libraries, self._project.folders[0]
        outside = (path for path in missing if not files.is_under(files.with_real_folder(path), build_dir))
        return Search(missing_libraries=tuple(outside))

    def _drop_lto_cache(self) -> None:
        """Links again without the LTO cache, whose key leaves out what `.incbin` reads."""
        line = self.job.line.with_args(self._args)
        if (words := _without_the_lto_cache(line)) != line.words:
            self._args = words
            raise RunAgain

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        audit = self.audit
        vouched = linked.gather(audit, self.job.line, ran, audit.named())
        texts = writer.take_out_of(audit.output, elf.OBJECT_SECTION) if self._has_a_carrier else []
        self._of_the_objects = set(map(decode, texts))
        # A stamp in the output that no known input had belongs to an object that the linker did not list.
        if unknown := tuple(sorted(self._of_the_objects.difference(audit.input_stamps()), key=Stamp.encode)):
            audit.take(inputs.Inputs({f"{audit.output}, an object in it": Binary(OBJECT, unknown)}, []))
        try:
            found = device_code.examine(audit, vouched, (), bool(ran.linked), self._drop_lto_cache)
        except Rejected:
            self._project.drop_objects_with_images()
            raise
        return Judged(False, embedded=found.embedded if self._has_lto else ())  # with LTO, `.incbin` is assembled here

    def _take(self, prepared: Prepared, ran: Ran, embedded: Sequence[str], searched: Searched) -> Read:
        line, sources, untraced = self.job.line, self._build.sources, prepared.untraced
        configured = self._project.files_that_configured(sources) if sources else []
        paths = (*self.audit.named(), *ran.linked, *listing.response_files(line))
        # A shared library leaves nothing in the output, and CMake links again when one changes.
        ran = ran._replace(linked=[path for path in paths if reader.role_of(path) not in LOADABLE])
        named = (file.path for file in configured)
        read = prepared.recorder.take(
            self._now().toolchain, ran, searched, embedded=embedded, named=named, known=configured
        )
        return read.with_facts(untraced.facts(read, self.audit.binaries, line.cwd)) if untraced else read

    def _read(self, prepared: Prepared, ran: Ran, judged: Judged, searched: Searched) -> Read:
        read = self._take(prepared, ran, judged.embedded, searched)
        self._sources = read.for_the_stamp()
        prepared.recorder.require_steady_sources(read)
        return read

    def _why_unlisted(self, judged: Judged) -> Why:
        """A link that is asked for always runs."""
        return Why.LINK

    def _trim_unused_members(self) -> list[Stamp]:
        """Removes from the carried stamps in the output the sources that only unused members of archives read.

        Returns the carried stamps as they are afterwards.
        """
        carried, of_the_objects = self._carried, self._of_the_objects
        binaries = self.audit.binaries.values()
        loose = {stamp for found in binaries if found.role != ARCHIVE for stamp in found.in_objects}
        if not (of_the_objects and loose <= of_the_objects):
            return carried  # a linker script has discarded the objects' stamps, so which were taken is unknown
        unused = {stamp for found in binaries for stamp in found.in_objects} - of_the_objects
        used = [stamp for stamp in self.audit.stamps(self._sources) if stamp not in unused]
        entries = {entry for stamp in used for entry in stamp.sources or ()}
        facts = {fact for stamp in used for fact in stamp.untraced}
        shorter = {
            stamp: stamp._replace(sources=stamp.sources & entries, untraced=stamp.untraced & facts)
            for stamp in carried
            if stamp.sources is not None and not (stamp.sources <= entries and stamp.untraced <= facts)
        }
        writer.shorten(self.job.output, shorter)
        return [shorter.get(stamp, stamp) for stamp in carried]

    def _read_back(self, expected: list[Stamp]) -> None:
        """Checks that the linked output has all the `expected` stamps, and judges it."""
        audit = self.audit
        try:
            found = inputs.without_its_sidecar(audit.output)
        except Unreadable as error:
            raise audit.unreadable_output(error) from None
        if not found.stamps or not set(expected) <= set(found.stamps):
            reason = "the link discarded the section .note.pinguard, which holds the stamps"
            fix = "keep it: no /DISCARD/ of notes in a linker script, or KEEP(*(.note.pinguard)) before it"
            raise refusal("unstamped", "unstamped", reason, fix, audit.name)
        if self._has_lto and set(found.stamps) <= {*expected, *audit.input_stamps()}:
            reason = "nothing of the LTO objects is in it: this linker cannot read them"
            raise refusal("unstamped", "unstamped", reason, "use another linker, or no -flto", audit.name)
        audit.judge_the_whole(found)

    def _stamp(self, prepared: Prepared, ran: Ran, sources: StampedSources | None) -> None:
        if self._to_carry() != self._carried:
            raise RunAgain
        if self._has_a_carrier:
            loose = (found for found in self.audit.binaries.values() if found.role != ARCHIVE)
            self._read_back([*(stamp for found in loose for stamp in found.mapped), *self._trim_unused_members()])
        else:
            self.audit.stamp_output(sources, is_link=True)
