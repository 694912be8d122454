"""One call of `cached`: looking for a fresh entry, and running the command if there is none."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinguard.kernels import entries, explain, key
from pinguard.kernels.folder import LOCK, Folder
from pinguard.kernels.places import Places
from pinguard.records.check import FOREIGN, FRESH, RERUN, RESTAMP, Decision
from pinguard.records.reasons import Why, because
from pinguard.records.record import INCLUDED, Record
from pinguard.steps import listing, runner, wrap
from pinguard.steps.evidence.audit import Context
from pinguard.steps.job import Job
from pinguard.system import files, lock
from pinguard.system.disk import Disk
from pinguard.system.signals import unwinding
from pinguard.values.errors import PinguardError

_reader = entries.Reader()


class _Nearest(NamedTuple):
    decision: Decision
    entry: entries.Entry | None = None


class Call:
    def __init__(
        self, context: Context, command: list[str], inputs: Sequence[str], folder: Folder, options: dict[str, Any]
    ) -> None:
        """`options` are the keywords of subprocess.run."""
        self._folder, self._command, self._staging = folder, command, folder.new_staging()
        self.line = wrap.line_of(command, options)
        if not os.path.isdir(self.line.cwd):
            raise PinguardError(f"the working folder {self.line.cwd} does not exist")
        if os.path.lexists(folder.path) and not os.path.isdir(folder.path):
            raise PinguardError(f"the cache {files.shown(folder.path)} is not a folder")
        environment = dict(runner.environment_of(options))  # each look through os.environ decodes all of it
        self.places = Places.of(context, folder.path, key.paths_in(self.line, inputs, environment))
        self.key = key.of(self.line, inputs, {**options, "env": environment}, self.places)
        if self.key.name in ("", ".", "..", "-"):
            raise PinguardError("the command needs a -o, which gives the kernel its file name")
        words = key.to_run(self.line, os.path.join(self._staging, self.key.name), self.places.project)
        job = Job(self.line.with_args(words), options, inputs=inputs, reuse=True)
        self._step = wrap.step(job._replace(key=self.key.digest, contents=self.key.contents), context)
        self.disk = Disk()  # has seen all that the last look at the entries rested on
        self.was_a_hit = True

    def _path(self, kernel: str) -> str:
        return os.path.join(self._folder.path, kernel, self.key.name)

    def _check(self, entry: entries.Entry) -> Decision:
        if not self.places.has_all(entry.held, self.line.cwd):
            return Decision(RERUN, because(Why.OTHER_CHECKOUT, entry.held[0]))
        record = _reader.record(self._folder, entry, self.places, os.path.dirname(self._path(entry.kernel)))
        decision = self._step.decide(record, self.disk)
        if decision.record:
            _reader.remember(decision.record)
        return Decision(RERUN, because(Why.DAMAGED)) if decision.action == FOREIGN else decision

    def _nearest(self) -> _Nearest:
        """A fresh entry, else one that can be restamped, else the newest."""
        self.disk = Disk()
        self.disk.note(*self.places.links)  # what the entries' paths mean rests on these
        found = []
        under_the_key = entries.under(self._folder, self.key)
        for entry in _reader.worth_a_check(self._folder, under_the_key, self.places, self.disk):
            found.append(_Nearest(self._check(entry), entry))
            if found[-1].decision.action == FRESH:
                return found[-1]
        return min(found, key=lambda one: one.decision.action != RESTAMP, default=_Nearest(Decision(RERUN)))

    def _hit(self, nearest: _Nearest) -> str | None:
        decision, entry = nearest
        if decision.action != FRESH or not (entry and decision.record):
            return None
        if self.line.value("-MF"):
            listing.write_depfile(self.line, decision.record)
        self._folder.mark_as_used(entry.kernel)
        return self._path(entry.kernel)

    def _make_staging(self, nearest: _Nearest) -> None:
        try:
            os.makedirs(self._folder.path, exist_ok=True)
            os.mkdir(self._staging)
        except OSError as error:
            why = nearest.decision.reason or explain.another_key(self._folder, self.key)
            raise PinguardError(
                f"{self.key.name} is not in the cache {files.shown(self._folder.path)}, since {why};"
                f" and it cannot be added: {files.cause(error)}"
            ) from None

    def _earlier(self, nearest: _Nearest) -> Record | None:
        """The nearest entry as the record of the staged output. For a restamp, its kernel is copied there."""
        decision, entry = nearest
        record = entry and _reader.record(self._folder, entry, self.places, self._staging)
        if entry and record and decision.action == RESTAMP:
            try:
                for file in (record.output, *record.side_files):
                    shutil.copy(os.path.join(self._folder.path, entry.kernel, os.path.basename(file.path)), file.path)
            except FileNotFoundError:  # a prune has just removed it
                return None
        return record or None

    def _make(self, nearest: _Nearest) -> str:
        step, self.was_a_hit = self._step, False
        self._make_staging(nearest)
        try:
            earlier = self._earlier(nearest)
            result, record, _ = step.make(step.decide(earlier, Disk()), earlier)
            result.args = self._command
            result.check_returncode()
            held = self.places.held_by(step.job.output, self.line.cwd)
            kernel = self._folder.publish(self._staging)
        finally:
            files.remove_tree(self._staging)
        if record and not record.why_no_skip and all(file.digest for file in record.inputs):
            held += self.places.spelled_out_in(self.key.words)
            held += self.places.crossed_by(record.paths(INCLUDED), record.search)
            if self.line.precompiles:  # its record lies beside it, and has this checkout's paths
                held.append(self.places.folders["<project>"])
            entries.add(self._folder, self.key, record, kernel, held, self.places)
        return self._path(kernel)

    def path(self) -> str:
        if found := self._hit(self._nearest()):  # many ranks get a fresh kernel without waiting for the lock
            return found
        try:
            os.makedirs(self._folder.path, exist_ok=True)
        except OSError:
            pass  # `_make_staging` says so
        with unwinding(), lock.locked(os.path.join(self._folder.path, self.key.digest + LOCK)):
            nearest = self._nearest()
            return self._hit(nearest) or self._make(nearest)
