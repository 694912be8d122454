"""One call of `cached`: looking for a fresh entry, and running the command if there is none.

The command's key names a manifest, and each entry in that holds the record of an earlier run. `check` decides on those
as on any record. A miss is an ordinary step whose output lies in a new folder, which then moves into the cache.

A hit that this process has had before skips `check` if nothing has changed since, which takes a third of the time.
"""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from pinguard.base import files, lock
from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, Memory, joined
from pinguard.base.errors import PinguardError
from pinguard.base.findings import first_few
from pinguard.command.flags import Option
from pinguard.command.line import CommandLine
from pinguard.freshness.check import FOREIGN, FRESH, RERUN, RESTAMP, Decision
from pinguard.freshness.reasons import Why, because
from pinguard.freshness.record import INCLUDED
from pinguard.freshness.snapshot import COMPILED
from pinguard.judge.scope import Scope
from pinguard.kernels import key, prune
from pinguard.kernels.cache_folder import LOCK, MANIFEST, CacheFolder, Entry, Manifest
from pinguard.kernels.key import Key
from pinguard.kernels.places import PROJECT, Places
from pinguard.pins.toolchain import Toolchain
from pinguard.steps import listing, wrap
from pinguard.steps.audit import Context, context_of
from pinguard.steps.job import Job
from pinguard.steps.output import unwinding
from pinguard.steps.step import Step

_NO_ENTRY = Decision(RERUN, because(Why.NO_RECORD))
_hits = Memo()
_memory: Memory = {}  # an entry has no stats, so its files must be hashed; this keeps the digests for the process


class Result(NamedTuple):
    path: str
    is_a_hit: bool


class _Hit(NamedTuple):
    """An earlier hit of this process. It holds as long as the key is the same and nothing in its watch has changed."""

    scope: Scope  # keeps the scope alive, since hits are stored by its `id`, which another object could reuse
    path: str
    places: Places
    key: Key


def _some(words: list[str]) -> str:
    return first_few([word.partition("\n")[0] for word in words]) or "nothing"


def _why_no_kernel(folder: CacheFolder, key: Key) -> str:
    """Says how a key with no manifest differs from the nearest one. It reads every manifest, so use it for errors."""
    manifests = (folder.read(name, Manifest) for name in files.list_folder(folder.path) if name.endswith(MANIFEST))
    namesakes = [one.words for one in manifests if one and one.name == key.name]
    if not namesakes:
        return f"it has no kernel called {key.name} from this version of pinguard"
    nearest = min(namesakes, key=lambda words: len(set(words) ^ set(key.words)))
    ours, theirs = [one for one in key.words if one not in nearest], [one for one in nearest if one not in key.words]
    if not (ours or theirs):
        return "its nearest entry has the same options in another order"
    return f"this command has {_some(ours)} where its nearest entry has {_some(theirs)}"


class _Call:
    def __init__(self, context: Context, job: Job, folder: CacheFolder) -> None:
        line = self._line = job.line
        self._folder, self._staging = folder, files.temporary_in(folder.path)
        environment = dict(job.environment)  # each look through os.environ decodes all of it
        self.places = Places.of(context, folder.path, key.paths_in(line, job.inputs, environment))
        self.key = key.of(line, job.inputs, {**job.options, "env": environment}, self.places)
        if self.key.name in ("", ".", "..", "-"):
            raise PinguardError("the command needs a -o, which gives the kernel its file name")
        words = key.to_run(line, os.path.join(self._staging, self.key.name), self.places.project)
        job = job._replace(line=line.with_args(words), reuse=True, key=self.key.digest, contents=self.key.contents)
        job, build = wrap.completed(job, context), wrap.build_of(context)
        # Unless pins.toml lists `sources`, the stamp names no sources, because a cache holds the kernels of many
        # versions of a header at once.
        sources = build.sources if build.sources and build.sources.globs else None
        sources = sources and sources._replace(built_files=(os.path.realpath(folder.path),))
        self._step = Step(job, build._replace(sources=sources))

    def _check(self, entry: Entry, disk: Disk) -> Decision:
        """Decides about one entry. Even a rerun gets the entry's record, since the step learns from its last run."""
        if not self.places.has_all(entry.held, self._line.cwd):
            return Decision(RERUN, because(Why.OTHER_CHECKOUT, entry.held[0]))
        record = self._folder.record_of(entry, self.places)
        decision = self._step.decide(record, disk)
        if decision.action == FOREIGN:
            return Decision(RERUN, because(Why.DAMAGED), record)
        return decision._replace(record=decision.record or record)

    def _nearest(self, disk: Disk) -> Decision:
        """The decision about the best entry: a fresh one, else one that can be restamped, else the newest."""
        disk.note(*self.places.links)  # the meaning of the entries' paths depends on these links
        found = []
        for entry in self._folder.worth_a_check(self.key, self.places, disk):
            found.append(self._check(entry, disk))
            if found[-1].action == FRESH:
                return found[-1]
        return min(found, key=lambda one: one.action != RESTAMP, default=_NO_ENTRY)

    def _hit(self, nearest: Decision) -> Result | None:
        if nearest.action != FRESH or not nearest.record:
            return None
        if self._line.value("-MF"):
            listing.write_depfile(self._line, nearest.record)
        self._folder.mark_as_used(os.path.dirname(nearest.record.output.path))
        return Result(nearest.record.output.path, True)

    def _stage(self, decision: Decision) -> Decision:
        """Makes the folder in which the step writes. For a restamp, the entry's files are copied there."""
        try:
            os.makedirs(self._staging)
        except OSError as error:
            why = _why_no_kernel(self._folder, self.key) if decision is _NO_ENTRY else decision.reason
            raise PinguardError(
                f"{self.key.name} is not in the cache {files.shown(self._folder.path)}, since {why};"
                f" and it cannot be added: {files.cause(error)}"
            ) from None
        kept = decision.record if decision.action == RESTAMP else None
        try:
            for file in (kept.output, *kept.side_files) if kept else ():
                shutil.copy(file.path, self._staging)
        except FileNotFoundError:  # a prune has just removed it
            return _NO_ENTRY
        return decision

    def _make(self, nearest: Decision) -> Result:
        try:
            result, record, _ = self._step.make(self._stage(nearest), nearest.record)
            result.args = self._line.args
            result.check_returncode()
            held = self.places.held_by(self._step.job.output, self._line.cwd)
            kernel = self._folder.publish(self._staging)
        finally:
            files.remove_tree(self._staging)
        if record and not record.why_no_skip and all(file.digest for file in record.inputs):
            held += self.places.spelled_out_in(self.key.words)
            held += self.places.crossed_by(record.paths(INCLUDED), record.search)
            if self._line.precompiles:  # its record lies beside it, and has this checkout's paths
                held.append(self.places.folders[PROJECT])
            self._folder.add_entry(self.key, record, kernel, held, self.places)
        return Result(os.path.join(self._folder.path, kernel, self.key.name), False)

    def look_up(self, disk: Disk) -> Result | None:
        return self._hit(self._nearest(disk))

    def make(self) -> Result:
        """Takes the key's lock and makes the kernel, unless another process has made it in the meantime."""
        with suppress(OSError):  # `_stage` reports the error
            os.makedirs(self._folder.path, exist_ok=True)
        with unwinding(), lock.locked(os.path.join(self._folder.path, self.key.digest + LOCK)):
            nearest = self._nearest(Disk(_memory))
            return self._hit(nearest) or self._make(nearest)


def _look_up_or_make(scope: Scope, artifact: str, job: Job, folder: CacheFolder) -> Result:
    asked_as = id(scope), artifact, tuple(job.line.args), folder.path, job.line.cwd
    earlier = _hits.recall(asked_as)
    if earlier and key.of(job.line, job.inputs, job.options, earlier.value.places) == earlier.value.key:
        folder.mark_as_used(os.path.dirname(earlier.value.path))
        return Result(earlier.value.path, True)
    toolchain, disk = Toolchain(scope.roots), Disk(_memory)
    call = _Call(context_of(scope, artifact, toolchain), job, folder)
    hit = call.look_up(disk)  # many ranks get a fresh kernel without waiting for the lock
    if hit and not (scope.waived() or job.line.value("-MF")):  # each such call must warn, or write the file
        _hits.keep(asked_as, _Hit(scope, hit.path, call.places, call.key), joined(toolchain.watch(), disk.watch()))
    return hit or call.make()


def _with_the_text(line: CommandLine, text: str | bytes, folder: CacheFolder) -> CommandLine:
    """The command with the path of a file that has this text, in place of its source."""
    names = [name for name in line.operands if name.endswith(COMPILED)] or line.operands
    if len(names) != 1 or line.is_a_script or not os.path.basename(names[0]):
        raise PinguardError("a command that is given its source as text must run a compiler on one file, such as k.cpp")
    path = folder.keep_text(os.path.basename(names[0]), text.encode() if isinstance(text, str) else text)
    options = (Option(path) if one.is_operand and one.word == names[0] else one for one in line.options)
    return line.with_args(line.with_options(options))


def cached(
    scope: Scope, artifact: str, job: Job, cache: str | None, max_size: int | str | None, source: str | bytes | None
) -> Result:
    """Returns the kernel from the cache, and builds it first if there is none.

    `source` is the text to compile in place of the file that the command names, if any.
    """
    folder, limit = CacheFolder(cache), prune.parse_size(prune.MAX_SIZE if max_size is None else max_size)
    try:
        if source is not None:
            job = job._replace(line=_with_the_text(job.line, source, folder))
        result = _look_up_or_make(scope, artifact, job, folder)
        if not result.is_a_hit:
            prune.after_a_miss(folder, limit)
        return result
    except PinguardError:
        raise
    except OSError as error:
        raise PinguardError(files.told(error)) from None
