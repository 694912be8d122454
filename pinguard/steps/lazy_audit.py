"""The audit of a command, begun only when there is something to judge.

Most compiles in a CMake target are plain: a host compiler, flags that have passed before, headers from where they
should be, and no device code. The plan that the configure saved is enough to tell, and importing the judge would take
longer than all else that the step does. Any other command is audited in full from the start.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.folders import SIDECAR
from pinguard.base.targets import KERNEL
from pinguard.binaries import device
from pinguard.binaries.stamp import Stamp, StampedSources
from pinguard.binaries.writer import with_sources
from pinguard.freshness.check import Conditions
from pinguard.pins.baseline import Baseline
from pinguard.steps import listing, splices
from pinguard.steps.compiler_cache import CompilerCache
from pinguard.steps.job import Build, CompilePlan, Job, Judged
from pinguard.steps.pin_headers import HeaderCheck
from pinguard.steps.runner import Ran

if TYPE_CHECKING:
    from pinguard.steps.command_audit import CommandAudit


class LazyAudit:
    def __init__(self, job: Job, build: Build) -> None:
        """Begins the full audit at once, unless the compile looks plain."""
        self._job, self._build, self._plan = job, build, build.cmake_target and build.cmake_target.plan
        self._full: CommandAudit | None = None
        line = job.line
        is_generated = any(os.path.exists(line.path(source) + SIDECAR) for source in line.sources)
        if not self._plan or is_generated or not line.is_host_compiler:
            self.full()
        if self._plan and self._plan.flag_rules:
            approval = os.path.join(build.scratch, digest(ascii((self._plan.flag_rules, line.flags))) + ".approved")
            if not os.path.exists(approval):
                self.full()
                files.write_if_changed(approval, b"")

    def full(self) -> CommandAudit:
        if self._full is None:
            from pinguard.steps.command_audit import CommandAudit

            self._full = CommandAudit(self._build.context(), self._job)
        return self._full

    def now(self) -> Conditions:
        return self._plan.now if self._plan else self.full().now()

    def baselines(self) -> list[Baseline]:
        return self._plan.baselines if self._plan else self.full().baselines()

    def pins_of_the_targets(self) -> list[str]:
        return list(self._plan.now.toolchain) if self._plan else self.full().pins_of_the_targets

    def named(self) -> list[str]:
        return self._full.named() if self._full else []

    def note_run(self, has_new_output: bool) -> None:
        if self._full:
            self._full.note_run(has_new_output)

    def _is_plain(self, plan: CompilePlan, ran: Ran) -> bool:
        search = listing.include_folders(self._job.line, self._job.environment)
        if not HeaderCheck(plan.pin_headers, plan.project_folders).passes(ran.headers, search):
            return False
        if plan.stamp.artifact == KERNEL and splices.with_the_helper(ran.headers or (), plan.now.toolchain):
            return False
        return not (
            ran.lacks_device_headers or (os.path.isfile(self._job.output) and device.has_traces(self._job.output))
        )

    def judge_run(self, ran: Ran, cache: CompilerCache) -> Judged:
        if self._plan and not self._full and self._is_plain(self._plan, ran):
            return Judged(compiles=True)
        return self.full().judge_run(ran, cache)

    def stamps(self, sources: StampedSources | None) -> list[Stamp]:
        if self._full or not self._plan:
            return self.full().stamps(sources)
        own = self._plan.stamp._replace(flags=self._job.line.flags)
        return with_sources(own, self._plan.sources.project, sources) if sources and self._plan.sources else [own]
