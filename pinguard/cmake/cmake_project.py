"""What a step can know of a CMake build."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import starmap

from pinguard.base import files, state
from pinguard.base.disk import UNSETTLED, Disk
from pinguard.base.errors import print_warnings, refusal
from pinguard.base.folders import is_cmakes_own, nearest
from pinguard.binaries.facts import COPY, UNACCOUNTED, Fact
from pinguard.binaries.stamp import Stamp
from pinguard.cmake import declared as declarations
from pinguard.cmake import files_read, origins, start, sub_builds
from pinguard.cmake.build_folder import Folder, cmake_target_files
from pinguard.cmake.declared import Declared
from pinguard.cmake.origins import Origins
from pinguard.cmake.plans import unconfigured
from pinguard.freshness.record import INCLUDED, NAMED, SOURCE, File, Record
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot
from pinguard.freshness.sources import Sources
from pinguard.pins.baseline import Baseline
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain
from pinguard.steps.audit import Context
from pinguard.steps.project import Project, Unaccounted


class CMakeProject(Project):
    orders_its_steps = True

    def __init__(self, declared: Declared, folder: Folder) -> None:
        home = os.path.dirname(declared.pins)
        super().__init__(declared.build_dir, declared.source_dir, home, nearest(home, ".git"), store=folder.store)
        self._declared, self._folder = declared, folder

    def sources(self, pins: Pins) -> Sources | None:
        sources, build_dir = super().sources(pins), self._folder.build_dir
        if sources is None:
            return None
        outputs = tuple(map(os.path.realpath, self.command_outputs()))
        if files.is_under(os.path.realpath(self._declared.source_dir), build_dir):  # a build among the sources
            return sources._replace(built_files=(build_dir + "/CMakeCache.txt", *outputs))
        outside = tuple(path for path in outputs if not files.is_under(path, build_dir))
        return sources._replace(build_folder=build_dir, built_files=outside)

    def files_that_configured(self, sources: Sources) -> list[File]:
        found = files_read.current(self._folder, sources, Disk())
        if found is None:
            reason = "a file that CMake read has changed since it was configured"
            raise refusal("drift", "sources", reason, "build again")
        digests, of_sub_builds = self.snapshot(sources).digests, self._origins.listed_by_sub_builds()
        more = ((path, digests.get(name)) for path, name in sources.select(of_sub_builds).items())
        return [*(File(path, NAMED, SOURCE, UNSETTLED, digest) for path, digest in more if digest), *found]

    @cached_property
    def _origins(self) -> Origins:
        return origins.load(self._folder)

    @cached_property
    def _saved_snapshot(self) -> Snapshot | None:
        saved = state.load(self._folder.snapshot, SavedSnapshot)
        return saved and Snapshot.of(saved)

    def snapshot(self, sources: Sources) -> Snapshot:
        """The probe's, since the build has gone by the files as they were when it began."""
        if self._saved_snapshot is None:
            raise unconfigured(self._folder)
        return self._saved_snapshot

    def earlier_facts(self, output: str, earlier: Record | None) -> Iterable[Fact]:
        """Any source may have been copied as it was at the last start."""
        last = start.load(self._folder)
        yield from ((COPY, name, content) for name, content in (last.contents.items() if last else ()))
        yield from ((COPY, name, content) for name, content in start.Counted(self._folder, ()).originals())

    def unaccounted(self, snapshot: Snapshot, inputs: Mapping[File, str], near: Sequence[str]) -> list[Unaccounted]:
        found = origins.unaccounted(self._folder, inputs)
        return [self._unaccounted(name, file.digest) for file, name in found.items()]

    def _unaccounted(self, name: str, digest: str) -> Unaccounted:
        path = os.path.normpath(os.path.join(self._folder.build_dir, name))
        return Unaccounted(path, name, digest, self._origins.is_generated(path))

    def left_to_the_link(self, taken: Iterable[Stamp]) -> list[Unaccounted]:
        named = {(name, digest) for stamp in taken for kind, name, digest in stamp.untraced if kind == UNACCOUNTED}
        return [one for one in starmap(self._unaccounted, sorted(named)) if os.path.isfile(one.path)]

    def note_facts(self, output: str, found: Iterable[Fact]) -> None:
        start.note_facts(self._folder, output, found, adds=False)

    def note_an_old_copy(self, output: str, seen: Iterable[Fact]) -> None:
        start.note_facts(self._folder, output, seen, adds=True)

    @property
    def _fetched(self) -> list[str]:
        """The folders into which FetchContent and CPM download."""
        named = (self._declared.cache.get(name, "") for name in ("FETCHCONTENT_BASE_DIR", "CPM_SOURCE_CACHE"))
        return [os.path.realpath(folder) for folder in named if os.path.isabs(folder)]

    def is_downloaded(self, path: str) -> bool:
        makers = sub_builds.makers(self._declared.sub_builds.values(), path)
        is_fetched = any(files.is_under(path, folder) for folder in self._fetched)
        return is_fetched or any(one.is_downloaded(self._folder.build_dir) for one in makers)

    def fix_for_unstamped(self, path: str, is_archive: bool = False) -> str:
        for library, target in cmake_target_files(self._folder.archives).items():
            if os.path.isfile(library) and os.path.isfile(path) and filecmp.cmp(library, path, shallow=False):
                return f"call pinguard_target({target}), or link that target by its name"
        candidates = self._declared.sub_builds.values()
        makers = sub_builds.makers(candidates, path)
        is_inside = any(files.is_under(os.path.realpath(path), folder) for folder in self.folders)
        if not makers and is_inside and os.path.isfile(path):
            makers = sub_builds.originals(candidates, path)
        if not makers:
            return ""
        return sub_builds.fix_for_unstamped(min(makers, key=lambda one: one.is_guarded), is_archive)

    def fix_for_stale(self, path: str) -> str:
        makers = sub_builds.makers(self._declared.sub_builds.values(), path)
        if not makers or any(one.is_guarded for one in makers):
            return ""
        return f"the ExternalProject {makers[0].name} did not make it again: clean its objects in {makers[0].binary}"

    def compiles(self, path: str) -> bool:
        makers = sub_builds.makers(self._declared.sub_builds.values(), path)
        is_an_object = is_cmakes_own(path) or bool(makers and path.endswith(".o"))
        is_made = is_an_object and all(one.is_guarded for one in makers)
        return is_made and files.is_under(os.path.realpath(path), self._folder.build_dir)

    def command_outputs(self) -> list[str]:
        return [command.output for command in self._declared.commands.values()]

    def drop_objects_with_images(self) -> None:
        """An object that has a file read by the assembler is never skipped, which is how its record shows that."""
        for record in self._folder.store.records():
            if record.why_no_skip and record.paths(INCLUDED) and self.compiles(record.output.path):
                files.remove(record.output.path)


def context(folder: Folder, baselines: list[Baseline], target_set: str, declared: Declared | None = None) -> Context:
    """For a step that needs the judge. `baselines` are the toolchain as this build's probe saw it."""
    print_warnings()
    declared = declared or declarations.load(folder)
    toolchain = Toolchain(declared.roots, declared.remembered, baselines)
    targets = declared.target_sets[target_set].targets
    return Context(declared.scope(), targets, toolchain, CMakeProject(declared, folder), folder.scratch)
