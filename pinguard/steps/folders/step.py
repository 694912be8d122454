"""`wrap`, for a command whose output, inputs or kept state may be folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from pinguard.records.check import Conditions, Decision
from pinguard.records.record import Record
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import Snapshot
from pinguard.stamps import manifest
from pinguard.stamps.recorded import Recorded
from pinguard.stamps.sources import merged
from pinguard.steps import wrap
from pinguard.steps.evidence import inputs
from pinguard.steps.evidence.audit import Context
from pinguard.steps.folders import evidence
from pinguard.steps.folders.aside import Aside, writable
from pinguard.steps.folders.output import FileOrFolder
from pinguard.steps.folders.scratch import Scratch
from pinguard.steps.job import Job, Judged
from pinguard.steps.output import Output
from pinguard.steps.recorder import Read, Recorder
from pinguard.steps.runner import Ran
from pinguard.steps.sequence import Outcome
from pinguard.steps.stampers import Appended
from pinguard.steps.step import Prepared, Step
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.disk import watch_on
from pinguard.system.folders import MANIFEST
from pinguard.values.errors import PinguardError

# The whole environment differs between any two runs of pip, and would have all kernels compiled again each time.
_DECIDES = re.compile(r"CC|CXX|SOC_VERSION|CMAKE_BUILD_TYPE|(C|CXX|CPP|LD)FLAGS")


class StepWithFolders(Step):
    """Whether the output is a folder may show only once the command has run."""

    def __init__(self, job: Job, context: Context, scratch: str) -> None:
        self._may_write_a_folder = bool(job.output)  # a compiler's -o names a file
        job = wrap.completed(job, context)
        folders = list(filter(os.path.isdir, job.inputs))
        job = job._replace(inputs=[path for path in job.inputs if path not in folders], input_folders=folders)
        real_output = os.path.realpath(job.output)
        real_scratch = os.path.realpath(job.line.path(scratch)) if scratch else ""
        self._own = (real_output, real_scratch) if scratch else (real_output,)
        for path in (context.scope.pins.folder, *folders):
            if self._is_own(os.path.realpath(path)):
                raise PinguardError(
                    f"{files.shown(path)} lies in the output or the scratch folder; name a narrower one"
                )
        if scratch and files.is_under(real_scratch, real_output):
            raise PinguardError("the scratch folder lies in the output, which would then change; name one beside it")
        self._scratch_folder = Scratch(real_scratch, real_output) if scratch else None
        is_in_scratch = scratch and files.is_under(real_output, real_scratch)  # which the command may make anew
        self._aside = Aside(job.output, real_scratch + "-output" if is_in_scratch else real_output)
        build = wrap.build_of(context)
        sources = build.sources and build.sources._replace(built_files=self._own)
        super().__init__(job, build._replace(sources=sources), Appended(job))

    def _is_own(self, path: str) -> bool:
        return any(files.is_under(path, own) for own in self._own)

    def _contents(self, roots: Iterable[Sources]) -> dict[str, str]:
        """The digest of each file, by its path."""
        snapshots = (Snapshot.take(sources._replace(built_files=self._own)) for sources in roots)
        return {one.coverage.path(name): content for one in snapshots for name, content in one.hash_all().items()}

    def _all_of_the_input_folders(self) -> list[Sources]:
        """Also where `sources` does not cover them."""
        return [Sources(path, (".",), "") for path in self.job.input_folders]

    def _beyond_the_line(self) -> object:
        return super()._beyond_the_line(), self.job.input_folders, self._contents(self._all_of_the_input_folders())

    def _what_it_may_read(self, named: Iterable[str]) -> dict[str, str | None]:
        """Empty if nothing says what that is."""
        roots = self._all_of_the_input_folders() or ([self._build.sources] if self._build.sources else [])
        outside = (path for path in named if not self._is_own(path))
        return {**self._contents(roots), **{path: of_file(path) for path in outside}} if roots else {}

    def _state(self, read: Mapping[str, str | None], now: Conditions) -> str:
        """What the scratch folder's content is good for, or empty if that is unknown."""
        line = self.job.line
        environment = line.environment(self.job.environment)
        variables = sorted((name, value) for name, value in environment.items() if _DECIDES.fullmatch(name))
        state = line.words, line.cwd, self.job.output, now.toolchain, now.settings, sorted(read.items()), variables
        return digest(ascii(state)) if read else ""

    def _output(self) -> Output:
        if self._may_write_a_folder:
            return FileOrFolder(self.job.output, self.job.protection, self._aside)
        return super()._output()

    def _prepare(self, earlier: Record | None) -> Prepared:
        prepared = super()._prepare(earlier)
        if self._scratch_folder:
            named = (*prepared.audit.named(), *inputs.programs(self.job.line, self.job.environment))
            read = self._what_it_may_read(named)
            watch = watch_on(read)

            def stood_still() -> bool:
                """Nothing says which content of an edited file the command saw, even if that has been put back."""
                return not watch.changed() and self._what_it_may_read(named) == read

            self._scratch_folder.begin(self._state(read, prepared.audit.now()), stood_still)
        return prepared

    def make(self, decision: Decision, earlier: Record | None) -> Outcome:
        outcome = None
        try:
            outcome = super().make(decision, earlier)
            return outcome
        finally:
            if self._scratch_folder:
                self._scratch_folder.end(has_succeeded=outcome is not None and outcome.status == 0)

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        if not (isinstance(output, FileOrFolder) and os.path.isdir(self.job.output)):
            return super()._judge(prepared, ran, output)
        audit = prepared.audit.full()
        audit.use_every_pin()
        evidence.judge(audit, self.job.output, *output.bring_other_code_back())
        return audit.as_judged(ran)

    def _require_steady_sources(self, recorder: Recorder, read: Read) -> None:
        """A second run would find the first one's kernels. So a source that was written meanwhile leaves it stale."""
        if not os.path.isdir(self.job.output):
            super()._require_steady_sources(recorder, read)

    def _stamp(self, prepared: Prepared, ran: Ran, output: Output, sources: Recorded | None) -> None:
        top = self.job.output
        if not (isinstance(output, FileOrFolder) and os.path.isdir(top)):
            super()._stamp(prepared, ran, output, sources)
            return
        audit = prepared.audit.full()
        made = output.manifest(merged(audit.stamps(sources)))
        audit.judge_the_whole(made.binary)
        text = made.render()
        if len(text) > manifest.MAX_SIZE:
            raise PinguardError(
                f"{audit.name} has too many files: its {MANIFEST} would exceed {manifest.MAX_SIZE >> 20} MiB"
            )
        with writable(top):
            files.write_atomic(os.path.join(top, MANIFEST), text, os.stat(top).st_mode & 0o444 | 0o600)
