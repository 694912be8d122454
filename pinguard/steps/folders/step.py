"""`wrap`, for a command whose output, inputs or kept state may be folders."""

from __future__ import annotations

import os
import re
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
from pinguard.steps.folders.access import writable
from pinguard.steps.folders.output import FileOrFolder
from pinguard.steps.folders.scratch import Scratch
from pinguard.steps.job import Job
from pinguard.steps.output import Output
from pinguard.steps.sequence import perform
from pinguard.steps.wrap import Wrap
from pinguard.system import files
from pinguard.system.digest import digest, of_file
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
        self._scratch_folder = Scratch(line.path(scratch)) if scratch else None
        real_output = os.path.realpath(self.output)
        real_scratch = os.path.realpath(line.path(scratch)) if scratch else ""
        self._own = (real_output, real_scratch) if scratch else (real_output,)
        for path in (context.scope.pins.folder, *self.input_folders):
            if any(files.is_under(os.path.realpath(path), own) for own in self._own):
                name = files.shown(path)
                raise PinguardError(f"{name} lies in the output or the scratch folder; name a narrower one")
        if scratch and files.is_under(real_scratch, real_output):
            raise PinguardError("the scratch folder lies in the output, which would then change; name one beside it")
        if self.sources:
            self.sources = self.sources._replace(built_files=self._own)

    def _contents(self, sources: Sources) -> list[tuple[str, str]]:
        return sorted(Snapshot(sources._replace(built_files=self._own)).hash_all().items())

    def _contents_of_the_input_folders(self) -> object:
        """All of each, also where `sources` does not cover it."""
        return [(path, self._contents(Sources(path, (".",), ""))) for path in self.input_folders]

    @cached_property
    def beyond_the_command(self) -> object:
        return super().beyond_the_command, self._contents_of_the_input_folders()

    def _state(self) -> str:
        """What the scratch folder's content is good for. Empty if nothing says what the command reads."""
        line, now = self._line, self.audit.now()
        if self.input_folders:
            contents = self._contents_of_the_input_folders()
        elif self.sources:
            contents = self._contents(self.sources)
        else:
            return ""
        named = (*self.named(), *inputs.programs(line, self._environment))
        read = [(path, of_file(path)) for path in named if not any(files.is_under(path, own) for own in self._own)]
        environment = line.environment(self._environment)
        variables = sorted((name, value) for name, value in environment.items() if _DECIDES.fullmatch(name))
        state = line.words, line.cwd, self.output, now.toolchain, now.settings, contents, read, variables
        return digest(ascii(state))

    def protected_output(self) -> Output:
        self._output = FileOrFolder(self.output, self.protection) if self._job.output else None
        return self._output or super().protected_output()

    def prepare(self) -> None:
        super().prepare()
        if self._scratch_folder:
            self._state_at_the_start = self._state()
            self._scratch_folder.begin(self._state_at_the_start)
            self._has_begun = True

    def perform(self) -> None:
        self._has_begun, has_succeeded = False, False
        with unwinding():  # so that a signal leaves the scratch folder marked as ours
            try:
                has_succeeded = perform(self) == 0
            finally:
                if self._scratch_folder and self._has_begun:
                    self._scratch_folder.end(self._state_at_the_start if has_succeeded else "")

    def read_output(self, path: str, batch: Batch) -> None:
        if os.path.isdir(path):
            batch.add(files.shown(path), folder.read(path))
        else:
            super().read_output(path, batch)

    def gather(self) -> bool:
        if not (self._output and os.path.isdir(self.output)):
            return super().gather()
        self.audit.use_every_pin()
        self._written, self._kept = self._output.written_and_kept()
        evidence.judge(self.audit, self.output, self._written, self._kept)
        return self.take_inputs()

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
