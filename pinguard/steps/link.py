"""The link of a guarded CMake target.

The objects' own stamps repeat each other: hundreds may name the same headers. They also lie in a section that the
loader does not map into memory, and that llvm-strip removes. So the link gets one more object, the carrier, which
holds them merged in a mapped note. Afterwards the objects' own stamps are taken out of the output again.
"""

from __future__ import annotations

import os
import re
import time

from pinguard.command.line import CommandLine
from pinguard.records.check import Conditions
from pinguard.records.record import Record
from pinguard.stamps import binary, elf, header, reader, writer
from pinguard.stamps.sources import merged
from pinguard.stamps.stamp import Stamp, decode
from pinguard.steps import listing, runner
from pinguard.steps.command_digest import command_digest
from pinguard.steps.evidence import device, inputs, linked
from pinguard.steps.evidence.audit import Audit, Context
from pinguard.steps.evidence.intent import started_by
from pinguard.steps.output import DISPOSABLE
from pinguard.steps.recorder import Recorder
from pinguard.steps.sequence import Step
from pinguard.steps.untraced import Untraced
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import is_cmakes_own
from pinguard.toolchain.baseline import Baseline
from pinguard.values.errors import PinguardError, Rejected
from pinguard.values.findings import Finding


def _assemble(line: CommandLine, stamps: list[Stamp], path: str) -> None:
    source = path + ".S"
    files.write_atomic(source, header.render([stamp.encode() for stamp in stamps]))
    options = [*linked.target_options(line), "-w", "-Wno-unused-command-line-argument", "-DPINGUARD_CARRIER"]
    if process.run([line.program, *options, "-c", source, "-o", path]):
        raise PinguardError(f"{line.program} cannot assemble {source}, which holds stamps for the link")
    files.remove(source)
    files.backdate(path)  # the linker may list it as a dependency


def _compiling_again_would_mend(finding: Finding, path: str) -> bool:
    if is_cmakes_own(path):
        return finding.code != "rule"  # the same flags would break the rule again
    return finding.code == "stale"  # a sub-build's installed object, which is ours only if it has stamps


class Link(Step):
    verb, protection = "linking", DISPOSABLE

    def __init__(self, context: Context, line: CommandLine) -> None:
        self.output, self.store = line.output_path, context.project.store
        self._context, self._line, self._project = context, line, context.project
        self._command = command_digest(line, os.environ, {}, None)
        self._sources = self._project.sources(context.scope.pins)
        self._recorder = Recorder(self.output, self._sources, self.store)
        self._carrier = os.path.join(
            context.scratch, digest(os.path.relpath(self.output, context.scratch)) + ".carrier"
        )
        self._carried: list[Stamp] = []
        self._listed: list[str] = []
        self._embedded: list[str] = []
        self._from_objects: set[Stamp] = set()  # the stamps of the objects that the linker took

        self._named = [path for path in inputs.named_on(line) if path != self.output]
        taken = inputs.without_references(inputs.read(self._named), has_sources=True)
        self._has_lto = any(found.role == binary.LTO and not found.mapped for found in taken.binaries.values())
        unstamped = {path: found.role for path, found in taken.binaries.items() if not found.stamps}
        self._unstamped_archives = [path for path, role in unstamped.items() if role == binary.ARCHIVE]
        for path in self._unstamped_archives:
            if fix := self._project.claim(path):
                taken.findings.append(linked.own_archive(path, fix))
        for path, role in unstamped.items():
            # The other archives with no stamp are third parties'. The note of an LTO object shows after the link.
            if role == binary.ARCHIVE or (role == binary.LTO and self._project.compiles(path)):
                del taken.binaries[path]
        self._audit = Audit(context, self.output, taken)
        takes_host_objects = any(found.in_objects for found in taken.binaries.values())
        self._has_a_carrier = line.is_host_compiler or (takes_host_objects and line.links and not line.is_linker)

    def now(self, record: Record | None = None) -> Conditions:
        return self._audit.now()._replace(command=self._command)

    def _take_inputs(self) -> bool:
        configured = self._project.files_that_configured(self._sources) if self._sources else []
        self._recorder.know(configured)
        paths = (*self._named, *self._listed, *listing.response_files(self._line))
        # A shared library leaves nothing in the output, and CMake links again when one changes.
        kept = [path for path in paths if path != self._carrier and reader.role_of(path) not in binary.LOADABLE]
        is_steady = self._recorder.take(
            self.now().toolchain, embedded=self._embedded, linked=kept, named=(file.path for file in configured)
        )
        if self._untraced:
            self._recorder.untraced = self._untraced.facts(self._recorder, self._audit.input_stamps(), self._line.cwd)
        self._audit.sources = self._recorder.sources()
        return is_steady

    def prepare(self) -> None:
        self._untraced = self._sources and Untraced(self._project, self._sources, self.output, self.earlier)
        try:
            if self._sources:  # a first guess, which spares most links a second run
                self._take_inputs()
            self._audit.check(self._audit.check_command(started_by(self._line, os.environ), self._named))
        except Rejected as error:
            for finding in error.report.findings:  # so that the next build compiles them again
                path = os.path.abspath(finding.file or "")
                if _compiling_again_would_mend(finding, path) and path in self._named and self._project.compiles(path):
                    files.remove(path)
            raise

    def _to_carry(self) -> list[Stamp]:
        """The stamps that the linker would not put where strip and the loader leave them alone."""
        mapped = {stamp for found in self._audit.binaries.values() for stamp in found.mapped}
        if self._has_lto:
            mapped.add(self._audit.plan.stamp)
        return merged(stamp for stamp in self._audit.stamps() if stamp not in mapped)

    def run(self) -> int:
        line = self._line
        self._carried = self._to_carry() if self._has_a_carrier else []
        if self._carried:
            _assemble(line, self._carried, self._carrier)
            line = line.with_args([*line.args, self._carrier])
        self._recorder.start()
        self._began = time.time_ns()
        ran = runner.run(line, self._context.scratch, {"close_fds": False})  # make's job server
        self._listed = ran.linked or []
        return ran.result.returncode

    def baselines(self) -> list[Baseline]:
        return self._audit.baselines()

    def _drop_lto_cache(self) -> bool:
        """Its key leaves out what `.incbin` reads. True if there was one, and the link must run again."""
        before = self._line.words
        words = [re.sub(r",[^,]*(thinlto-cache-dir|plugin-opt[=,]cache-dir)=[^,]*", "", word) for word in before]
        words = [word for word in words if word != "-Wl" and not word.startswith("-flto-incremental=")]
        if words != before:
            self._line = self._line.with_args(words)
        return words != before

    def _take_objects_stamps(self) -> None:
        """Those that no input had are of objects that the linker found by itself, and did not list."""
        self._from_objects = set(map(decode, writer.take_out_of(self.output, elf.OBJECT_SECTION)))
        known = {stamp for found in self._audit.binaries.values() for stamp in found.stamps}
        if unknown := tuple(sorted(self._from_objects - known, key=Stamp.encode)):
            name = f"{self.output}, an object in it"
            self._audit.take(inputs.Inputs({name: binary.Binary(binary.OBJECT, unknown)}, []))

    def gather(self) -> bool:
        audit, named = self._audit, [*self._named, self._carrier]
        vouched = linked.gather(audit, self._line, self._listed, named, self._began)
        if self._has_a_carrier:
            self._take_objects_stamps()
        try:
            found = device.examine(
                audit, [*vouched, *self._unstamped_archives], (), bool(self._listed), self._drop_lto_cache
            )
        except Rejected:
            self._project.drop_objects_with_images()
            raise
        if found is None:
            return False
        self._embedded = found.origins if self._has_lto else []  # then `.incbin` is assembled here, not in the compile
        return self._take_inputs()

    def _without_unused_members(self) -> list[Stamp]:
        """Takes the sources that only the archives' unused members read out of the carried stamps, in the output."""
        binaries = self._audit.binaries.values()
        loose = {stamp for found in binaries if found.role != binary.ARCHIVE for stamp in found.in_objects}
        if not (self._from_objects and loose <= self._from_objects):
            return self._carried  # a linker script has discarded the objects' stamps, so which were taken is unknown
        unused = {stamp for found in binaries for stamp in found.in_objects} - self._from_objects
        used = [stamp for stamp in self._audit.stamps() if stamp not in unused]
        entries = {entry for stamp in used for entry in stamp.sources or ()}
        facts = {fact for stamp in used for fact in stamp.untraced}
        shorter = {
            stamp: stamp._replace(sources=stamp.sources & entries, untraced=stamp.untraced & facts)
            for stamp in self._carried
            if stamp.sources is not None and not (stamp.sources <= entries and stamp.untraced <= facts)
        }
        writer.shorten(self.output, shorter)
        return [shorter.get(stamp, stamp) for stamp in self._carried]

    def stamp(self) -> bool:
        if not self._has_a_carrier:
            self._audit.append(is_link=True)
            return True
        if self._to_carry() != self._carried:
            return False
        loose = [found for found in self._audit.binaries.values() if found.role != binary.ARCHIVE]
        expected = [*(stamp for found in loose for stamp in found.mapped), *self._without_unused_members()]
        self._audit.read_back(expected, self._has_lto)
        return True

    def record(self) -> Record:
        return self._recorder.record(self.now())._replace(
            scratch_files=(self._carrier,), why_no_skip="a link is never skipped"
        )
