"""What a script takes that was there before it ran: an object, a library, a precompiled header or another ptoas.

A script builds only what it takes for outdated, and no report names what it kept. So such files are watched while it
runs, and those that it opens and leaves as they were are judged.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import is_cmakes_own, nearest
from pinguard.base.opened import opened_among
from pinguard.binaries import reader
from pinguard.command import GENERATOR
from pinguard.command.mentions import Mention
from pinguard.freshness.record import INCLUDED
from pinguard.steps import inputs, linked, precompiled, shadows, traces
from pinguard.steps.audit import Audit
from pinguard.steps.job import Job, Judged

_PRECOMPILED = (".gch", ".pch")


class Leftovers:
    def __init__(self, audit: Audit, job: Job, is_trusted: Callable[[str], bool]) -> None:
        """`is_trusted` says whether the script may keep a file from one run to the next."""
        self._audit, self._job, self._is_trusted = audit, job, is_trusted
        self._opened: list[str] = []

    def _built_files(self) -> list[str]:
        """Those in the project, and in the folder in which the command builds. CMake's own are read by other steps."""
        project, cwd, beside = self._audit.project, self._job.line.cwd, os.path.dirname(self._job.output)
        builds_here = files.is_under(beside, cwd) and not project.holds_much_else(cwd)
        around = nearest(project.folders[0], "CMakeCache.txt") if project.orders_its_steps else None
        return [
            path
            for path in traces.files_in([*project.folders, *([os.path.realpath(cwd)] if builds_here else [])])
            if path.endswith((".o", ".a", *_PRECOMPILED)) or ".so" in os.path.basename(path)
            if not (around and is_cmakes_own(path) and nearest(path, "CMakeCache.txt") == around)
        ]

    def _generators(self) -> list[tuple[Mention, str]]:
        """Each pinned generator by its bare name, and the program of the install in use."""
        line, audit = self._job.line, self._audit
        environment = line.environment(self._job.environment)
        pinned = ((audit.pins.kind(name), seen) for name, seen in audit.plan.used.items() if seen.identity)
        return [
            (Mention([kind.name], 0, line.cwd, environment), kind.program(seen, kind.name))
            for kind, seen in pinned
            if kind.role == GENERATOR
        ]

    @contextmanager
    def watching(self) -> Iterator[None]:
        programs = [path for bare, own in self._generators() for path in (bare.program(), own) if path]
        paths, disk = [*self._built_files(), *programs], Disk()
        before = {path: disk.stat(path) for path in paths}
        with opened_among(paths) as opened:
            yield
        disk = Disk()
        self._opened = [path for path in opened if before[path] and disk.stat(path) == before[path]]

    def judge(self, judged: Judged, outputs: Sequence[str], other_fixes: str) -> Judged:
        """`outputs` are the files that the script wrote. The headers in a precompiled header count as read."""
        audit, line, outputs = self._audit, self._job.line, list(filter(inputs.is_code, outputs))
        # The pinned one may be a script that starts the one on PATH.
        ran = [bare for bare, own in self._generators() if bare.program() in self._opened and own not in self._opened]
        audit.enforce(shadows.tool_findings(ran, audit.plan.used, audit.name))

        known = set(map(os.path.realpath, audit.binaries))
        for path in traces.linked_into(outputs, [path for path in self._opened if path not in known]):
            audit.note_a_need(path)
            is_known = reader.has_stamps(path) or inputs.is_toolchains_own(path, audit.plan.used)
            if not (is_known or self._is_trusted(path)) and linked.needs_a_stamp(path, audit, line):
                problem = f"it has code of {files.shown(path)}, which is from before this run and has no stamp"
                shim = "remove what the script has built, and give it the output of `pinguard shim` as its compiler"
                audit.lacks_evidence(problem, f"{shim}; or {other_fixes}; or add that file to `third-party`")

        has_compiled = not all(map(reader.has_stamps, outputs))  # a compile that was a step has judged its own
        headers = [path for path in self._opened if has_compiled and path.endswith(_PRECOMPILED)]
        untrusted = [path for path in headers if not self._is_trusted(path)]
        taken = precompiled.read(untrusted, audit.project.store, audit.now().toolchain)
        audit.enforce(taken.unstamped)
        within = [file.path for file in taken.inputs if file.role == INCLUDED]
        return judged._replace(inputs=[*judged.inputs, *within], has_unknowns=judged.has_unknowns or audit.has_unknowns)
