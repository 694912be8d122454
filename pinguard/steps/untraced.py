"""The facts that a step gets about files that no tool listed: the second and third rule of docs/sources.md.

These facts are added by the link, or by any other step that writes something final. An object's stamp holds only what
its compile read, and names those of its inputs that are copies or were generated.

But a link must not vouch for today's Makefile if yesterday's gave the objects their flags. CMake notices a changed
command by itself. In any other build an object also holds one digest of such *build files*, which the link compares.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from pinguard.base import files
from pinguard.base.disk import UNSETTLED, Disk, is_newer
from pinguard.base.errors import Unreadable, refusal, warn
from pinguard.base.findings import first_few
from pinguard.base.folders import nearest
from pinguard.binaries.facts import (
    ALL,
    BUILD_FILES,
    CONTENT,
    COPY,
    IGNORED,
    NAMES,
    NAMES_IN,
    OUTDATED,
    READ,
    REWRITTEN,
    UNACCOUNTED,
    Fact,
    Grouped,
    grouped,
    pairs,
)
from pinguard.binaries.manifest import read_manifest
from pinguard.binaries.reader import read_file, sidecar_of
from pinguard.binaries.stamp import OBJECT, Binary, Stamp, StampedSources, by_project
from pinguard.freshness.changes import names_of
from pinguard.freshness.outputs import Outputs
from pinguard.freshness.record import Record
from pinguard.freshness.snapshot import CODE, COMPILED, MAX_SIZE, UNKNOWN, Snapshot, tracked_by_git
from pinguard.freshness.sources import Namer, Sources, digest_of, split
from pinguard.steps.job import Job, Judged
from pinguard.steps.project import Project, Unaccounted, outdated_original
from pinguard.steps.recorder import Read

MAKEFILE = re.compile(r"(.*/)?((GNU)?[Mm]akefile[^/]*|CMakeLists\.txt|[^/]*\.(mk|mak|make|cmake|config))$")
_MAX_LATE_FILES = 20


def _names(kind: str, of: str, names: Collection[str], snapshot: Snapshot) -> set[Fact]:
    """The facts that record one listing: its names, and the ignored files that it left out.

    Where each name applies begins with a digest of all the names, so that the listings of a binary's parts stay apart
    if they differ.
    """
    place = f"{digest_of(names)} {of}"
    return {*((kind, place, name) for name in (".", *names)), *((IGNORED, *split(name)) for name in snapshot.ignored)}


def _contents(kind: str, names: Iterable[str], snapshot: Snapshot, output: str) -> set[Fact]:
    names = list(names)
    if large := next(filter(snapshot.is_too_large, names), None):
        reason = f"{large} is larger than {MAX_SIZE >> 20} MiB, and each check would have to read it"
        fix = "take it out of `sources`" if large in snapshot.coverage.spelled_out else f'add "!{large}" to `sources`'
        raise refusal("unverified", "sources", reason, fix, files.shown(output))
    return {(kind, name, digest) for name in names if (digest := snapshot.digest(name)) is not None}


def of_the_listing(snapshot: Snapshot, whole: bool, known: Collection[str], output: str) -> set[Fact]:
    """The facts about what `sources` lists: all the names, and the contents of the build files.

    With `whole`, the contents of all the files count. Those of `known` are left out, since the stamp has them already.
    """
    counted = (name for name in (snapshot.names if whole else snapshot.build_files()) if name not in known)
    names = _names(NAMES, snapshot.coverage.id, snapshot.names, snapshot)
    return names | _contents(CONTENT, counted, snapshot, output)


def _lies_in(name: str, folder: str) -> bool:
    return not name.startswith("../") if folder == "." else name.startswith(folder + "/")


def _build_files_digests(binary: Binary, of: str) -> set[str]:
    facts = (fact for stamp in binary.stamps for fact in stamp.untraced)
    return {digest for kind, where, digest in facts if (kind, where) == (BUILD_FILES, of)}


def _of_the_last_run(output: str, earlier: Record | None) -> Grouped:
    if earlier:
        return earlier.untraced
    try:
        stamps = (read_manifest(output) if os.path.isdir(output) else read_file(output)).stamps
    except Unreadable:
        return {}
    return grouped(fact for stamp in stamps for fact in stamp.untraced)


class Untraced:
    def __init__(
        self, project: Project, sources: Sources, output: str, earlier: Record | None, folders: Sequence[str]
    ) -> None:
        """Call before the command runs. `earlier` is the output's last record, and `folders` are among its inputs."""
        self._project, self._sources, self._output = project, sources, output
        self._folders = list(filter(None, map(Namer(sources).folder, folders))) if folders else []
        if self._folders or not sources.globs:
            self._snapshot = Snapshot.take(sources._replace(globs=(*sources.globs, *self._folders)))
        else:
            self._snapshot = project.snapshot(sources).narrowed(sources)
        self._lists_files = bool(self._snapshot.coverage.tops)
        self._earlier = _of_the_last_run(output, earlier) if self._lists_files else {}
        # The output is no source, but has no stamp yet to show that.
        own = sources.select([output]).values() if self._lists_files else ()
        self._snapshot.forget(set(own))
        self._started = time.time_ns()

    @cached_property
    def _once_had(self) -> dict[str, list[str]]:
        """For each digest, the sources of which a copy may have it."""
        found: dict[str, list[str]] = {}
        for name, digest in (*pairs(self._earlier, COPY), *self._project.copied_before()):
            found.setdefault(digest, []).append(name)
        return found

    def hash_before_a_script(self) -> None:
        """Hashes the listed files before a script starts.

        It can run for an hour, and the stamp must not claim that it read an edit that was made meanwhile.
        """
        if not self._snapshot.digests:
            self._snapshot.hash_all()

    def _tracked(self, names: Collection[str]) -> set[str]:
        paths = {self._snapshot.coverage.path(name): name for name in names}
        return {paths[path] for path in tracked_by_git(paths)}

    def _handwritten(self, names: Collection[str]) -> set[str]:
        """The names that git tracks or, in a project with no repository, the names of code files."""
        if not nearest(self._sources.root, ".git"):
            return {name for name in names if name.endswith(CODE)}
        return self._tracked(names)

    def _written(self) -> tuple[set[str], set[str], set[str]]:
        """The listed files written since the step began: the new, the changed, and those with their old content."""
        before, path = self._snapshot, self._snapshot.coverage.path
        now = Snapshot.take(before.sources, before.disk.memory)
        newer = {name for name in now.names if not before.is_ignored(name) and is_newer(path(name), self._started)}
        known = newer.intersection(before.names)
        same = {name for name in known if now.disk.digest(path(name)) == before.digests.get(name)}
        # A chmod or a new hard link moves the ctime alone.
        dates = {name: {(one.disk.stat(path(name)) or UNSETTLED).mtime for one in (before, now)} for name in same}
        return newer - known, known - same, {name for name in same if len(dates[name]) > 1}

    def _sort_out_what_was_written(self) -> set[Fact]:
        """Decides which listed files that were written while a script ran are its products, and which are edits.

        A script does not say what it writes. A product is left out of the listing. For an edit, it is unknown which
        content the script read, so the output is left stale.
        """
        snapshot = self._snapshot
        new, changed, rewritten = self._written()
        new -= self._tracked(new)  # as after a `git pull`. The stamp does not list it, so a check finds it new
        if self._project.orders_its_steps:  # under CMake, the last run is unknown
            snapshot.leave_out(new | changed)
            return set()
        products = names_of(self._earlier, IGNORED)
        edited = {name for name, digest in pairs(self._earlier, CONTENT, READ) if digest == UNKNOWN}
        written_last_time = products | edited | names_of(self._earlier, REWRITTEN)
        handwritten = self._handwritten(changed | rewritten) - products

        snapshot.leave_out(new | ((changed & written_last_time) - handwritten))
        perhaps_put_back = (rewritten & handwritten) - written_last_time
        edits = changed.intersection(snapshot.names) | perhaps_put_back
        snapshot.digests.update(dict.fromkeys(edits, UNKNOWN))
        for name in sorted(edits & edited):
            warn(f'{name} changed during this run and the last; if the command writes it, add "!{name}" to `sources`')
        return {(REWRITTEN, *split(name)) for name in rewritten - perhaps_put_back}

    def _of_folders(self) -> set[Fact]:
        """The facts about the folders given as inputs. Each counts whole, whether or not `sources` lists it."""
        facts: set[Fact] = set()
        for folder in self._folders:
            names = [name for name in self._snapshot.names if _lies_in(name, folder)]
            facts |= _names(NAMES_IN, folder, names, self._snapshot)
            facts |= _contents(READ, names, self._snapshot, self._output)
        return facts

    def _refuse_if_old(self, copy: Unaccounted) -> None:
        if original := outdated_original(self._snapshot, copy, self._once_had.get(copy.digest, ())):
            self._project.note_an_old_copy(original, copy.digest)
            reason = f"{files.shown(copy.path)} is a copy of {original} from before that file changed"
            fix = (
                "make the copy again or remove it, and have its rule depend on the original; if it is no copy, touch it"
            )
            raise refusal("stale", "sources", reason, fix, files.shown(self._output))

    def _of_unaccounted(self, read: Read, cwd: str, taken: Iterable[Stamp] = (), is_reused: bool = False) -> set[Fact]:
        """Names the inputs that are copies or were generated, and the files that those were made from."""
        near = (cwd, os.path.dirname(self._output))
        found = self._project.unaccounted(self._snapshot, read.plain_inputs(), near, taken)
        digests = {path: digest for one in found for path, digest in one.made_from.items()}
        facts = {(READ, name, digests[path]) for path, name in self._sources.select(digests).items()}
        for one in found if self._lists_files else ():
            self._refuse_if_old(one)
            originals = set(self._snapshot.with_content(one.path, one.digest)) - {one.name}
            facts.update((COPY, name, one.digest) for name in originals)
            if originals or (one.is_generated and (not is_reused or one.path in read.source_names)):
                facts.add((UNACCOUNTED, one.name, one.digest))
        return facts

    def _perhaps_added_by_the_build(self, snapshot: Snapshot) -> set[str]:
        """The build files that a rule may have written between two compiles."""
        names, earlier = set(snapshot.build_files()), self._earlier
        contents = {name: had for name, had in earlier.get(CONTENT, {}).items() if name in names}
        if NAMES in earlier and all(snapshot.digest(name) in had for name, had in contents.items()):
            # The build files are as they were at the last link. So a file that the last link did not accept was not
            # added by a rule.
            names = set(contents).difference(*earlier.get(OUTDATED, {}).values())
        names = {name for name in names if not MAKEFILE.match(name)}
        return names - self._tracked(names)

    def _acceptable_digests(self, snapshot: Snapshot) -> set[str]:
        """The digest of today's build files, and the digests that they had before the build added its own."""
        others = self._perhaps_added_by_the_build(snapshot)
        ctimes = {name: found.ctime for name in others if (found := snapshot.disk.stat(snapshot.coverage.path(name)))}
        newest = sorted(ctimes, key=ctimes.__getitem__, reverse=True)[:_MAX_LATE_FILES]
        return {snapshot.build_files_digest(newest[:count]) for count in range(len(newest) + 1)}

    def _of_outdated_objects(self, snapshot: Snapshot, taken: Mapping[str, Binary], known: set[str]) -> set[Fact]:
        """Leaves the output stale if other build files than today's were there when one of its objects was made."""
        had = {path: _build_files_digests(found, snapshot.coverage.id) for path, found in taken.items()}
        if not any(had.values()) or set().union(*had.values()) == {snapshot.build_files_digest()}:
            return set()
        acceptable = self._acceptable_digests(snapshot)
        outdated = [path for path, digests in had.items() if not digests <= acceptable]
        if not outdated:
            return set()
        made = min((os.stat(path).st_ctime_ns for path in outdated if os.path.exists(path)), default=0)
        newer = {name for name in snapshot.names if name not in known and is_newer(snapshot.coverage.path(name), made)}
        blamed = {name for _, name in pairs(self._earlier, OUTDATED)}  # `ask_for` has moved the ctimes
        changed = sorted((newer | blamed).intersection(snapshot.build_files())) or ["a listed file under ./"]
        snapshot.forget({name for name in newer if name.endswith(COMPILED)})
        self._warn_of(outdated, changed)
        return {(OUTDATED, os.path.basename(outdated[0]), name) for name in changed}

    def _warn_of_edited_sources(self, taken: Mapping[str, Binary]) -> None:
        """Warns of objects whose sources have changed since they were compiled.

        The output is as stale as its objects, and a build that has skipped one of them would skip it again.
        """
        outdated, changed, disk, path_of = [], set(), Disk(), self._snapshot.coverage.path
        for path, found in taken.items():
            own = by_project(found.stamps).get(self._sources.project) if found.role == OBJECT else None
            entries = own.entries if own else ()
            if edited := {name for name, digest in entries if disk.digest(path_of(name)) not in (digest, None)}:
                outdated.append(path)
                changed |= edited
        if outdated:
            self._warn_of(outdated, sorted(changed))

    def _warn_of(self, outdated: list[str], changed: list[str]) -> None:
        objects = first_few(list(map(files.shown, outdated)))
        reason = f"{first_few(changed)} changed since {objects} was compiled"
        warn(f"{files.shown(self._output)} is stale: {reason}; if the next build does not compile it, remove it")
        for path in outdated:
            if self._project.store and self._project.store.load(path):  # then a build tool makes it
                Outputs(Disk()).ask_for(path)

    def unrecorded(self, job: Job, read: Read, facts: set[Fact]) -> str:
        """A source or an input folder outside the project, if `sources` is set and yet the stamp would say nothing."""
        if not self._sources.globs or self._project.orders_its_steps or read.source_names or self._folders:
            return ""
        if any(kind == UNACCOUNTED for kind, _, _ in facts):
            return ""
        given = (*map(job.line.path, job.line.sources), *job.input_folders)
        tops = (*self._project.folders, *self._sources.built_files)
        outside = (path for path in given if not any(files.is_under(os.path.realpath(path), top) for top in tops))
        return next((path for path in outside if os.path.exists(path) and not sidecar_of(path)), "")

    def _configured(self, read: Read) -> set[Fact]:
        """The facts about the files that configured the build, unless the step has them as inputs, as a link does."""
        sources = read.sources or self._sources
        configured = [file for file in self._project.files_that_configured(sources) if file.path not in read.inputs]
        names = sources.select(file.path for file in configured)
        return {(READ, names[file.path], file.digest) for file in configured if file.path in names}

    def facts(self, read: Read, taken: Mapping[str, Binary], cwd: str, is_script: bool = False) -> set[Fact]:
        """The facts for a final output, such as a library.

        `taken` are the step's inputs. `is_script` is true if the command does not say what it reads.
        """
        snapshot = self._snapshot.narrowed(self._sources)
        stamps = [one for part in taken.values() for one in part.stamps]
        parts = by_project(stamps).get(self._sources.project, StampedSources())
        facts = self._of_unaccounted(read, cwd, stamps) | self._configured(read)
        said = grouped(facts if self._project.orders_its_steps else facts | parts.facts)
        copied = {digest for _, digest in pairs(said, COPY)}
        generated = [name for name, digests in said.get(UNACCOUNTED, {}).items() if not copied.issuperset(digests)]
        causes = generated or (["a script"] if is_script and self._lists_files else [])
        hashed = (name for path, name in read.source_names.items() if read.inputs[path].digest)
        known = {*hashed, *(name for name, _ in parts.entries), *said.get(READ, ())}
        facts |= self._of_outdated_objects(snapshot, taken, known)
        facts |= of_the_listing(snapshot, bool(causes), known, self._output)
        facts.update((ALL, ".", cause) for cause in causes)
        return facts

    def of_a_command(self, job: Job, read: Read, judged: Judged, taken: Mapping[str, Binary]) -> set[Fact]:
        line, may_write_anywhere = job.line, self._lists_files and (judged.is_unlisted or job.input_folders)
        facts = (self._sort_out_what_was_written() if may_write_anywhere else set()) | self._of_folders()
        if line.links and not self._project.orders_its_steps:
            self._warn_of_edited_sources(taken)
        # A reused command is stated anew at each call, and a script that is given folders reads those.
        if (job.reuse and not judged.is_unlisted) or (job.input_folders and judged.is_unlisted):
            return facts | self._of_unaccounted(read, line.cwd, is_reused=job.reuse)
        # The output of a pinguard_command is often loaded as it was compiled, and so is a kernel from a plain `wrap`.
        is_a_lone_kernel = line.is_for_device and self._project.store is None
        is_final = line.links or is_a_lone_kernel or judged.is_unlisted or self._project.orders_its_steps
        if is_final or not (judged.compiles or line.is_archiver):
            return facts | self.facts(read, taken, line.cwd, judged.is_unlisted)
        if judged.compiles and self._lists_files:
            snapshot = self._snapshot.narrowed(self._sources)
            facts.add((BUILD_FILES, snapshot.coverage.id, snapshot.build_files_digest()))
        return facts | self._of_unaccounted(read, line.cwd)
