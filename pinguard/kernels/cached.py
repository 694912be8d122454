"""One call of `cached`: looking for a fresh entry, and running the command if there is none.

The command's key names a manifest, and each entry in that holds the record of an earlier run. `check` decides on those
as on any record. A miss is an ordinary step whose output lies in a new folder, which then moves into the cache.

A hit that this process has had before takes a short way.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pinguard.base import files, lock
from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, joined
from pinguard.base.errors import PinguardError
from pinguard.base.findings import first_few
from pinguard.command.flags import Option
from pinguard.freshness.check import FOREIGN, FRESH, RERUN, RESTAMP, Decision
from pinguard.freshness.reasons import Why, because
from pinguard.freshness.record import INCLUDED, Record
from pinguard.freshness.walk import COMPILED
from pinguard.judge.scope import Scope
from pinguard.kernels import kernel_records, key, prune
from pinguard.kernels.cache_folder import LOCK, MANIFEST, CacheFolder
from pinguard.kernels.kernel_records import read_manifest
from pinguard.kernels.key import Key
from pinguard.kernels.places import PROJECT, Places
from pinguard.pins.toolchain import Toolchain
from pinguard.steps import listing, runner, wrap
from pinguard.steps.audit import Context, context_of
from pinguard.steps.job import Job
from pinguard.steps.sequence import unwinding
from pinguard.steps.stampers import Appended
from pinguard.steps.step import Step

_reader = kernel_records.Reader()
_hits = Memo()


class Request(NamedTuple):
    scope: Scope
    artifact: str
    command: list[str]
    inputs: Sequence[str]
    cache: str
    max_size: int
    options: dict[str, Any]  # the keywords of subprocess.run
    source: str | bytes | None = None  # the text to compile, in place of the file that the command names


class Result(NamedTuple):
    path: str
    is_a_hit: bool


class _Hit(NamedTuple):
    """While the key is the same and nothing in the watch has changed, `check` would say the same again."""

    scope: Scope  # kept so that no other gets its id
    path: str
    places: Places
    key: Key


class _Nearest(NamedTuple):
    decision: Decision
    entry: kernel_records.Entry | None = None


def _some(words: list[str]) -> str:
    return first_few([word.partition("\n")[0] for word in words]) or "nothing"


def _why_no_kernel(folder: CacheFolder, key: Key) -> str:
    """For a key that has no manifest. This reads them all, so it is only for an error."""
    manifests = (read_manifest(folder, name) for name in files.list_folder(folder.path) if name.endswith(MANIFEST))
    namesakes = [one.words for one in manifests if one and one.name == key.name]
    if not namesakes:
        return f"it has no kernel called {key.name} from this version of pinguard"
    nearest = min(namesakes, key=lambda words: len(set(words) ^ set(key.words)))
    ours, theirs = [one for one in key.words if one not in nearest], [one for one in nearest if one not in key.words]
    if not (ours or theirs):
        return "its nearest entry has the same options in another order"
    return f"this command has {_some(ours)} where its nearest entry has {_some(theirs)}"


class _Call:
    def __init__(self, context: Context, request: Request, folder: CacheFolder) -> None:
        command, inputs, options = request.command, request.inputs, request.options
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
        job = wrap.completed(job._replace(key=self.key.digest, contents=self.key.contents), context)
        build = wrap.build_of(context)
        # With no key, the stamp gets no sources: a cache holds the kernels of many versions of a header at once.
        sources = build.sources if build.sources and build.sources.globs else None
        sources = sources and sources._replace(built_files=(os.path.realpath(folder.path),))
        self._step = Step(job, build._replace(sources=sources), Appended(job))
        self.disk = Disk()  # has seen all that the last look at the entries rested on
        self.was_a_hit = True

    def _path(self, kernel: str) -> str:
        return os.path.join(self._folder.path, kernel, self.key.name)

    def _check(self, entry: kernel_records.Entry) -> Decision:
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
        under_the_key = kernel_records.under(self._folder, self.key)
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
            why = nearest.decision.reason or _why_no_kernel(self._folder, self.key)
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
                held.append(self.places.folders[PROJECT])
            kernel_records.add(self._folder, self.key, record, kernel, held, self.places)
        return self._path(kernel)

    def path(self) -> str:
        if found := self._hit(self._nearest()):  # many ranks get a fresh kernel without waiting for the lock
            return found
        with suppress(OSError):  # `_make_staging` says so
            os.makedirs(self._folder.path, exist_ok=True)
        with unwinding(), lock.locked(os.path.join(self._folder.path, self.key.digest + LOCK)):
            nearest = self._nearest()
            return self._hit(nearest) or self._make(nearest)


def _has_the_same_key(hit: _Hit, request: Request) -> bool:
    line = wrap.line_of(request.command, request.options)
    return key.of(line, request.inputs, request.options, hit.places) == hit.key


def _look_up_or_make(request: Request, folder: CacheFolder, asked_as: object) -> Result:
    toolchain = Toolchain(request.scope.roots)
    call = _Call(context_of(request.scope, request.artifact, toolchain), request, folder)
    path = call.path()
    if not call.was_a_hit:
        prune.after_a_miss(folder, request.max_size)
    elif not (request.scope.waived() or call.line.value("-MF")):  # those call for a warning or a file each time
        watch = joined(toolchain.watch(), call.disk.watch())
        _hits.keep(asked_as, _Hit(request.scope, path, call.places, call.key), watch)
    return Result(path, call.was_a_hit)


def _with_the_text(request: Request, text: str | bytes, folder: CacheFolder) -> Request:
    """The command with the path of a file that has this text, in place of its source."""
    line = wrap.line_of(request.command, request.options)
    names = [name for name in line.operands if name.endswith(COMPILED)] or line.operands
    if len(names) != 1 or line.is_a_script or not os.path.basename(names[0]):
        raise PinguardError("a command that is given its source as text must run a compiler on one file, such as k.cpp")
    path = folder.keep_text(os.path.basename(names[0]), text.encode() if isinstance(text, str) else text)
    options = (Option(path) if one.is_operand and one.word == names[0] else one for one in line.options)
    return request._replace(command=line.with_options(options))


def cached(request: Request) -> Result:
    folder, cwd = CacheFolder(request.cache), os.path.abspath(request.options.get("cwd") or ".")
    try:
        if request.source is not None:
            request = _with_the_text(request, request.source, folder)
        asked_as = id(request.scope), request.artifact, tuple(request.command), folder.path, cwd
        earlier = _hits.recall(asked_as)
        if earlier and _has_the_same_key(earlier.value, request):
            folder.mark_as_used(os.path.dirname(earlier.value.path))
            return Result(earlier.value.path, True)
        return _look_up_or_make(request, folder, asked_as)
    except PinguardError:
        raise
    except OSError as error:
        raise PinguardError(files.told(error)) from None
