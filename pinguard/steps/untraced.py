"""The facts that a link or a wrapped command gets about files that no tool listed, by the rules of docs/sources.md.

A compile in a CMake target gets none but those about headers, so that an edit of a CMake file leaves its object alone.
It names its unaccounted inputs in its stamp, and the link draws the consequences.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from pinguard.base import files
from pinguard.base.errors import refusal, warn
from pinguard.base.folders import nearest
from pinguard.binaries.facts import ALL, ALL_IN, CONTENT, COPY, FOLDER, IGNORED, LISTED, REWRITTEN, UNACCOUNTED, Fact
from pinguard.binaries.reader import sidecar_of
from pinguard.binaries.stamp import Stamp, StampedSources, by_project
from pinguard.freshness import walk
from pinguard.freshness.record import File, Record
from pinguard.freshness.snapshot import UNKNOWN, Snapshot, tracked_by_git
from pinguard.freshness.sources import Namer, Sources, join, parents, split
from pinguard.freshness.walk import CODE, COMPILED
from pinguard.steps.audit import Audit
from pinguard.steps.job import Job, Judged
from pinguard.steps.project import Project, Unaccounted, outdated_original
from pinguard.steps.recorder import Read


def _contents(snapshot: Snapshot, names: Iterable[str]) -> list[Fact]:
    return [(CONTENT, name, digest) for name in names if (digest := snapshot.digest(name)) is not None]


def _left_out(snapshot: Snapshot, folders: Collection[str] | None) -> Iterator[Fact]:
    """What a load must be told to pass over, since it cannot ask git."""
    for name in snapshot.ignored:
        if folders is None or any(one in folders for one in parents(name)):
            yield (IGNORED, *split(name))


def files_nearby(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """Makefiles, templates and the like: what is not code, in a folder that was read from or in a parent of one."""
    folders = {folder for name in read for folder in parents(name)}
    is_inside = "." in folders  # then any folder that lies above the root is a parent too

    def is_nearby(folder: str) -> bool:
        return folder in folders or (is_inside and folder.endswith(".."))

    others = (name for name in snapshot.names if not name.endswith(CODE) and name not in read)
    return _contents(snapshot, (name for name in others if is_nearby(split(name)[0])))


def files_spelled_out(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """What is not code, and stands in `sources` by its own path."""
    named = snapshot.coverage.spelled_out.intersection(snapshot.names)
    return _contents(snapshot, (name for name in named if not name.endswith(CODE) and name not in read))


def names_of_sources(snapshot: Snapshot, read: Collection[str]) -> list[Fact]:
    """A glob may take any source in or below a folder that one was compiled from."""
    compiled = [name for name in snapshot.names if name.endswith(COMPILED)]
    folders = {split(name)[0] for name in read if name.endswith(COMPILED) and not snapshot.is_ignored(name)}
    facts = list(_left_out(snapshot, folders))
    for folder in folders:
        if folders.isdisjoint(parents(folder)):
            names = walk.below(folder, compiled)
            facts += [(FOLDER, folder, walk.digest_of(names)), *((LISTED, *split(name)) for name in names)]
    return facts


def all_files_in(snapshot: Snapshot, folder: str) -> list[Fact]:
    """For a folder that a command was given as an input."""
    contents = _contents(snapshot, walk.below(folder, snapshot.names))
    return [
        (ALL_IN, folder, walk.digest_of(name for _, name, _ in contents)),
        *contents,
        *_left_out(snapshot, [folder]),
    ]


def all_files(snapshot: Snapshot) -> list[Fact]:
    contents = _contents(snapshot, snapshot.names)
    unreadable = (name for name in snapshot.names if not os.access(snapshot.coverage.path(name), os.R_OK))
    left_out = [*_left_out(snapshot, None), *((IGNORED, *split(name)) for name in unreadable)]
    return [(ALL, ".", walk.digest_of(name for _, name, _ in contents)), *contents, *left_out]


class Untraced:
    def __init__(self, project: Project, sources: Sources, output: str, earlier: Record | None) -> None:
        """Call before the command runs. `earlier` is the output's last record."""
        self._project, self._sources, self._output = project, sources, output
        self._snapshot = project.snapshot(sources)
        self._earlier_facts = project.earlier_facts(output, earlier)
        self._started = time.time_ns()
        self._accounted_for: set[str] = set()  # the inputs that turned out to be copies, or generated

    @cached_property
    def _once_had(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for kind, name, digest in self._earlier_facts:
            if kind == COPY:
                found.setdefault(digest, []).append(name)
        return found

    def hash_before_a_script(self) -> None:
        """It can run for an hour, and a file that is edited meanwhile must not pass for one that it read."""
        if not self._snapshot.digests:
            self._snapshot.hash_all()

    def _handwritten(self, names: Collection[str]) -> set[str]:
        """Those that git tracks or, in a project with no repository, those that are code."""
        if not nearest(self._sources.root, ".git"):
            return {name for name in names if name.endswith(CODE)}
        paths = {self._snapshot.coverage.path(name): name for name in names}
        return {paths[path] for path in tracked_by_git(paths)}

    def _earlier_names(self, kind: str) -> set[str]:
        return {join(folder, name) for one, folder, name in self._earlier_facts if one == kind}

    def _sort_out_what_was_written(self) -> set[Fact]:
        """A script does not say what it writes, so a file that was written while it ran is its product or an edit.

        A product is left out. Of an edit, it is unknown which content the script read, so the output is stale.
        """
        snapshot = self._snapshot
        new, changed, rewritten = snapshot.written_since(self._started)
        if self._project.orders_its_steps:  # under CMake, the last run is unknown
            snapshot.leave_out(new | changed)
            return set()
        products = self._earlier_names(IGNORED)
        edited = {name for kind, name, digest in self._earlier_facts if kind == CONTENT and digest == UNKNOWN}
        written_last_time = products | edited | self._earlier_names(REWRITTEN)
        handwritten = self._handwritten(changed | rewritten) - products

        snapshot.leave_out(new | ((changed & written_last_time) - handwritten))
        perhaps_put_back = (rewritten & handwritten) - written_last_time
        edits = changed.intersection(snapshot.names) | perhaps_put_back
        snapshot.digests.update(dict.fromkeys(edits, UNKNOWN))
        for name in sorted(edits & edited):
            warn(f'{name} changed during this run and the last; if the command writes it, add "!{name}" to `sources`')
        return {(REWRITTEN, *split(name)) for name in rewritten - perhaps_put_back}

    def _of_folders(self, paths: Sequence[str]) -> set[Fact]:
        """For the folders that the command was given as inputs, as far as `sources` covers them."""
        names = filter(None, map(Namer(self._sources).folder, paths))
        return {fact for name in names for fact in all_files_in(self._snapshot, name)}

    def _refuse_if_old(self, copy: Unaccounted) -> None:
        if original := outdated_original(self._snapshot, copy, self._once_had.get(copy.digest, ())):
            seen = ((COPY, original, copy.digest), (UNACCOUNTED, copy.name, copy.digest))
            self._project.note_an_old_copy(self._output, seen)
            reason = f"{files.shown(copy.path)} is a copy of {original} from before that file changed"
            fix = (
                "make the copy again or remove it, and have its rule depend on the original; if it is no copy, touch it"
            )
            raise refusal("stale", "sources", reason, fix, files.shown(self._output))

    def _uncovered(self, paths: Sequence[str]) -> list[str]:
        """Those of the input folders of which no file can go into the stamp."""
        names = {path: Namer(self._sources).folder(path) for path in paths if files.list_folder(path)}
        return [path for path, name in names.items() if not (name and walk.below(name, self._snapshot.names))]

    def _without_the_projects_own(self, inputs: Sequence[Unaccounted]) -> list[Unaccounted]:
        """A file that git has is no copy that the build made, even if it equals a source."""
        tops = self._project.folders
        inside = (one for one in inputs if not one.is_generated and any(files.is_under(one.path, top) for top in tops))
        tracked = tracked_by_git(one.path for one in inside)
        return [one for one in inputs if one.path not in tracked]

    def _of_copies(self, inputs: Sequence[Unaccounted]) -> tuple[set[Fact], list[Unaccounted]]:
        """Also returns the inputs that are no copies."""
        facts: set[Fact] = set()
        others = []
        for one in self._without_the_projects_own(inputs):
            self._refuse_if_old(one)
            originals = self._snapshot.with_content(one.path, one.digest)
            facts.update((COPY, name, one.digest) for name in originals)
            if originals or one.is_generated:
                self._accounted_for.add(one.path)
            if originals:
                facts.add((UNACCOUNTED, one.name, one.digest))
            else:
                others.append(one)
        return facts, others

    def _unaccounted(self, read: Read, cwd: str) -> list[Unaccounted]:
        near = (cwd, os.path.dirname(self._output))
        return self._project.unaccounted(self._snapshot, read.plain_inputs(), near)

    def _unrecorded(self, compiled: Iterable[str], read: Read) -> str:
        """A source from outside the project, if the step has found nothing of the project's to record."""
        if self._project.orders_its_steps or read.source_names:
            return ""
        inside = (*self._project.folders, *self._accounted_for)
        outside = (path for path in compiled if path not in inside and os.path.isfile(path) and not sidecar_of(path))
        return next(
            (one for one in outside if not any(files.is_under(os.path.realpath(one), top) for top in inside)), ""
        )

    def _configured(self, known: Collection[str]) -> set[Fact]:
        configured: list[File] = self._project.files_that_configured(self._sources)
        names = self._sources.select(file.path for file in configured)
        pairs = ((names.get(file.path), file.digest) for file in configured)
        return {(CONTENT, name, digest) for name, digest in pairs if name and name not in known}

    def facts(self, read: Read, taken: Iterable[Stamp], cwd: str, is_script: bool = False) -> set[Fact]:
        """`taken` are the stamps of the step's inputs. `is_script`: the command does not say what it reads."""
        snapshot, parts = self._snapshot, by_project(taken).get(self._sources.project, StampedSources())
        facts, others = self._of_copies([*self._unaccounted(read, cwd), *self._project.left_to_the_link(taken)])
        generated = {(UNACCOUNTED, one.name, one.digest) for one in others if one.is_generated}
        known = {*read.source_names.values(), *(name for name, _ in parts.entries)}
        facts |= self._configured(known)
        known.update(name for kind, name, _ in facts if kind in (COPY, CONTENT))
        facts.update(files_nearby(snapshot, known))
        facts.update(files_spelled_out(snapshot, known))
        facts.update(names_of_sources(snapshot, known))
        if is_script or generated:
            facts.update(all_files(snapshot), generated)
        self._project.note_facts(self._output, facts)
        return facts

    def of_a_command(self, job: Job, read: Read, judged: Judged, audit: Audit) -> set[Fact]:
        line = job.line
        facts = self._sort_out_what_was_written() if judged.is_unlisted or job.input_folders else set()
        # A reused command is stated anew at each call, and a script that is given folders reads those.
        if (job.reuse and not judged.is_unlisted) or (job.input_folders and judged.is_unlisted):
            facts |= self._of_copies(self._unaccounted(read, line.cwd))[0]
        else:
            facts |= self.facts(read, audit.input_stamps(), line.cwd, judged.is_unlisted)
        facts |= self._of_folders(job.input_folders)
        for folder in self._uncovered(job.input_folders):
            problem = f"`sources` does not cover {files.shown(folder)}, so a load will not notice an edit in it"
            audit.warn_or_refuse(problem, "add that folder to `sources` by its own path")
        if judged.compiles and (source := self._unrecorded(map(line.path, line.sources), read)):
            problem = f"{files.shown(source)} lies outside the project, so a load will not notice an edit of it"
            audit.warn_or_refuse(problem, "add it to `sources`, or build it with its own project's pins.toml")
        return facts
