"""`wrap`, for a command whose output, inputs or kept state may be folders."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from pinguard.checking.checker import Batch
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import Snapshot
from pinguard.stamps import folder, manifest
from pinguard.stamps.sources import merged
from pinguard.steps.evidence import inputs
from pinguard.steps.evidence.audit import Context
from pinguard.steps.folders import evidence
from pinguard.steps.folders.aside import Aside, writable
from pinguard.steps.folders.output import FileOrFolder
from pinguard.steps.folders.scratch import Scratch
from pinguard.steps.job import Job
from pinguard.steps.output import Output
from pinguard.steps.sequence import perform
from pinguard.steps.wrap import Wrap
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.disk import watch_on
from pinguard.system.folders import MANIFEST
from pinguard.system.signals import unwinding
from pinguard.values.errors import PinguardError

# The whole environment differs between any two runs of pip, and would have all kernels compiled again each time.
_DECIDES = re.compile(r"CC|CXX|SOC_VERSION|CMAKE_BUILD_TYPE|(C|CXX|CPP|LD)FLAGS")


class WrapWithFolders(Wrap):
    """Whether the output is a folder may show only once the command has run."""

    def __init__(self, context: Context, job: Job, options: dict[str, Any], scratch: str) -> None:
        line = job.line(options.get("cwd"))
        given = {name: line.path(name) for name in job.inputs}
        self.input_folders = [path for path in given.values() if os.path.isdir(path)]
        super().__init__(context, job._replace(inputs=[one for one in given if not os.path.isdir(given[one])]), options)
        real_output = os.path.realpath(self.output)
        real_scratch = os.path.realpath(line.path(scratch)) if scratch else ""
        self._state_at_the_end: Callable[[], str] = lambda: ""
        self._scratch_folder = Scratch(real_scratch, real_output) if scratch else None
        is_in_scratch = scratch and files.is_under(real_output, real_scratch)  # which the command may make anew
        self._aside = Aside(self.output, real_scratch + "-output" if is_in_scratch else real_output)
        self._own = (real_output, real_scratch) if scratch else (real_output,)
        for path in (context.scope.pins.folder, *self.input_folders):
            if any(files.is_under(os.path.realpath(path), own) for own in self._own):
                name = files.shown(path)
                raise PinguardError(f"{name} lies in the output or the scratch folder; name a narrower one")
        if scratch and files.is_under(real_scratch, real_output):
            raise PinguardError("the scratch folder lies in the output, which would then change; name one beside it")
        if self.sources:
            self.sources = self.sources._replace(built_files=self._own)

    def _contents(self, roots: Iterable[Sources]) -> dict[str, str]:
        """The digest of each file, by its path."""
        snapshots = (Snapshot.take(sources._replace(built_files=self._own)) for sources in roots)
        return {one.coverage.path(name): content for one in snapshots for name, content in one.hash_all().items()}

    def _all_of_the_input_folders(self) -> list[Sources]:
        """Also where `sources` does not cover them."""
        return [Sources(path, (".",), "") for path in self.input_folders]

    @cached_property
    def beyond_the_command(self) -> object:
        return super().beyond_the_command, self.input_folders, self._contents(self._all_of_the_input_folders())

    def _what_it_may_read(self, named: Iterable[str]) -> dict[str, str | None]:
        """Empty if nothing says what that is."""
        roots = self._all_of_the_input_folders() or ([self.sources] if self.sources else [])
        outside = (path for path in named if not any(files.is_under(path, own) for own in self._own))
        return {**self._contents(roots), **{path: of_file(path) for path in outside}} if roots else {}

    def _state(self, read: Mapping[str, str | None]) -> str:
        """What the scratch folder's content is good for, or empty if that is unknown."""
        line, now = self._line, self.audit.now()
        environment = line.environment(self._environment)
        variables = sorted((name, value) for name, value in environment.items() if _DECIDES.fullmatch(name))
        state = line.words, line.cwd, self.output, now.toolchain, now.settings, sorted(read.items()), variables
        return digest(ascii(state)) if read else ""

    def protected_output(self) -> Output:
        self._output = FileOrFolder(self.output, self.protection, self._aside) if self._job.output else None
        return self._output or super().protected_output()

    def prepare(self) -> None:
        super().prepare()
        if not self._scratch_folder:
            return
        named = (*self.named(), *inputs.programs(self._line, self._environment))
        read = self._what_it_may_read(named)
        watch = watch_on(read)
        state = self._state(read)
        # Nothing says which content of a file the command saw if that was edited meanwhile, even if it was put back.
        self._state_at_the_end = lambda: "" if watch.changed() or self._what_it_may_read(named) != read else state
        self._scratch_folder.begin(state)

    def perform(self) -> None:
        has_succeeded = False
        with unwinding():  # so that a signal brings the scratch folder back
            try:
                has_succeeded = perform(self) == 0
            finally:
                if self._scratch_folder:
                    self._scratch_folder.end(has_succeeded, self._state_at_the_end() if has_succeeded else "")

    def read_output(self, path: str, batch: Batch) -> None:
        if os.path.isdir(path):
            batch.add(files.shown(path), folder.read(path))
        else:
            super().read_output(path, batch)

    def gather(self) -> bool:
        if not (self._output and os.path.isdir(self.output)):
            return super().gather()
        self.audit.use_every_pin()
        self._written, self._kept = self._output.bring_other_code_back()
        evidence.judge(self.audit, self.output, self._written, self._kept)
        # A second run would find the first one's kernels. So a source that was written meanwhile leaves it stale.
        self.take_inputs()
        return True

    def stamp(self) -> bool:
        if not (self._output and os.path.isdir(self.output)):
            return super().stamp()
        made = self._output.manifest(merged(self.audit.stamps()), self._written, self._kept)
        self.audit.judge_the_whole(made.binary)
        text = made.render()
        if len(text) > manifest.MAX_SIZE:
            raise PinguardError(
                f"{self.audit.name} has too many files: its {MANIFEST} would exceed {manifest.MAX_SIZE >> 20} MiB"
            )
        with writable(self.output):
            files.write_atomic(os.path.join(self.output, MANIFEST), text, os.stat(self.output).st_mode & 0o444 | 0o600)
        return True
