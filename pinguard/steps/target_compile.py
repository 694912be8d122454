"""A compile for the host in a guarded CMake target.

Most are plain: a host compiler, flags that have passed before, headers from where they should be, and no device code.
The plan that the configure saved is enough to tell, and importing the judge would take longer than all else that the
step does. So the audit begins only when there is something to judge.

The stamp goes into a section of the object's own, which the link judges and merges (link.py). So an old object keeps
its old stamp, and a link of old and new objects is noticed.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.folders import SIDECAR
from pinguard.base.targets import KERNEL
from pinguard.binaries import device, reader, writer
from pinguard.binaries.facts import UNACCOUNTED, Fact
from pinguard.binaries.stamp import LTO, Stamp, StampedSources
from pinguard.freshness.check import Conditions
from pinguard.freshness.record import File, Record
from pinguard.pins.baseline import Baseline
from pinguard.steps import listing, stamp_header
from pinguard.steps.job import Build, CompilePlan, Job, Judged
from pinguard.steps.output import DISPOSABLE, Output, RunAgain
from pinguard.steps.pin_headers import HeaderCheck
from pinguard.steps.recorder import Read
from pinguard.steps.runner import Ran
from pinguard.steps.step import Prepared, Step


class TargetCompile(Step):
    _is_in_a_target = True

    def __init__(
        self, job: Job, build: Build, plan: CompilePlan, unaccounted: Callable[[Iterable[File]], Mapping[File, str]]
    ) -> None:
        """`unaccounted` picks the inputs that may be copies or generated, and gives each a name for the stamp."""
        super().__init__(job._replace(protection=DISPOSABLE), build)
        self._plan, self._unaccounted, line = plan, unaccounted, job.line
        self._needs_a_header = line.optimizes_at_link or line.is_for_macos or line.has("-S")
        is_generated = any(os.path.exists(line.path(source) + SIDECAR) for source in line.sources)
        self._is_audited = is_generated or not line.is_host_compiler

    def _today(self, record: Record) -> tuple[Conditions, Callable[[], bool]]:
        return self._plan.now, lambda: True  # the probe has dropped what a new rule rejects

    def _now(self) -> Conditions:
        return self._plan.now

    def _baselines(self) -> list[Baseline]:
        return self._plan.baselines

    def _untraced(self, earlier: Record | None) -> None:
        return None

    def _judge_the_command(self) -> None:
        """The first compile with these flags is audited, and leaves a file to say that they have passed the rules."""
        rules = self._plan.flag_rules
        approval = os.path.join(self._build.scratch, digest(ascii((rules, self.job.line.flags))) + ".approved")
        self._is_audited |= bool(rules) and not os.path.exists(approval)
        if self._is_audited:
            super()._judge_the_command()
        if self._is_audited and rules:
            files.write_if_changed(approval, b"")

    def _is_plain(self, ran: Ran) -> bool:
        job, plan, headers = self.job, self._plan, ran.headers
        if not headers or (os.path.isfile(job.output) and device.has_traces(job.output)):
            return False
        if plan.stamp.artifact == KERNEL and listing.with_generated_text(headers, plan.now.toolchain):
            return False
        search = listing.include_folders(job.line, job.environment)
        return HeaderCheck(plan.pin_headers, plan.project_folders).examine(headers, search) == ([], [])

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        if not (self._is_audited or self._is_plain(ran)):
            self._is_audited = True
            super()._judge_the_command()  # the audit of a run leaves out the files that the command names
        return super()._judge(prepared, ran, output) if self._is_audited else Judged(compiles=True)

    def _facts(self, prepared: Prepared, judged: Judged, read: Read) -> set[Fact]:
        """Names the inputs that may be copies or generated. The link adds the other facts about untraced files."""
        names = self._unaccounted(read.plain_inputs()) if self._plan.sources else {}
        return {(UNACCOUNTED, name, file.digest) for file, name in names.items()}

    def _stamps(self, sources: StampedSources | None) -> list[Stamp]:
        if self._is_audited:
            return self.audit.stamps(sources)
        own, listed = self._plan.stamp._replace(flags=self.job.line.flags), self._plan.sources
        return writer.with_sources(own, listed.project, sources) if sources and listed else [own]

    def _command(self, scratch: str) -> tuple[list[str], str]:
        # Without this, clang refuses a precompiled header once a header in it has been touched.
        is_clangs = self.job.line.precompiles and self.job.output.endswith(".pch")
        args = [*self.job.line.args, *(["-Xclang", "-fno-pch-timestamp"] if is_clangs else [])]
        header = stamp_header.write(scratch, self._stamps(None)) if self._needs_a_header else ""
        # The header comes last, because gcc uses a precompiled header only if that comes first. Its path is relative,
        # so that checkouts can share a compiler cache.
        return [*args, "-include", os.path.relpath(header)] if header else args, header

    def _stamp(self, prepared: Prepared, ran: Ran, sources: StampedSources | None) -> None:
        path, header = self.job.output, ran.stamp_file
        stamps, compiled_in = self._stamps(sources), self._stamps(None) if header else []
        if header and header != stamp_header.write(prepared.scratch, compiled_in):
            raise RunAgain  # the audit has since met a waived finding, or an input that has stamps
        if not os.path.isfile(path):
            return
        if self.job.line.precompiles:
            os.utime(path)  # it gets no stamp, so a restamp is only a new date
        elif stamps == compiled_in:
            files.remove(path + SIDECAR)
        elif reader.is_elf(path) and (header or reader.role_of(path) != LTO):
            writer.write_to_object(path, stamps, ran.restamped is not None)
        elif header:
            writer.write(path, stamps, force_sidecar=True)
        else:  # the object cannot take a note, because of an option or a wrapper that we do not know
            self._needs_a_header = True
            raise RunAgain
