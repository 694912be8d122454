"""The files that a wrapped command names, and which of them are its inputs.

One of several commands for an output may name an old file only to replace or remove it, as `mv` and `rm` do. Unless the
program is one that we know, such a file is set aside. After the run it counts as an input if it is still as it was.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from pinguard.command.line import CommandLine
from pinguard.stamps.binary import Binary
from pinguard.steps.evidence import inputs
from pinguard.steps.evidence.inputs import Inputs
from pinguard.steps.job import Job
from pinguard.system.disk import Stat, lstat


class _SetAside(NamedTuple):
    found: Binary
    before_the_run: Stat | None


class NamedFiles:
    def __init__(self, line: CommandLine, job: Job, left_out: str, compiles: bool) -> None:
        """`left_out` is the output, unless the command reads that too."""
        named = (*inputs.named_on(line), *filter(os.path.isfile, job.depends))
        self.paths = [path for path in named if path != left_out]
        self.given = list(map(line.path, job.inputs))  # by the caller, as with --input
        self.sure_inputs = inputs.without_references(inputs.read(self.paths, self.given), compiles, self.given)
        self._set_aside: dict[str, _SetAside] = {}
        if job.is_part and not (line.role or line.is_known_tool):
            binaries = self.sure_inputs.binaries
            sure = {*self.given, *inputs.plain(binaries)}
            unsure = [path for path in binaries if path not in sure]
            self._set_aside = {path: _SetAside(binaries.pop(path), lstat(path)) for path in unsure}

    def further_inputs(self, has_new_output: bool) -> Inputs:
        """Call after a run. A file that is gone counts too, if the command may have moved it to the output."""
        read = {}
        for path, one in self._set_aside.items():
            now = lstat(path)
            if now == one.before_the_run or (has_new_output and now is None):
                read[path] = one.found
        self.paths = [path for path in self.paths if path in read or path not in self._set_aside]
        self._set_aside = {}
        return Inputs(read, [])
