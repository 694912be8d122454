"""What a step can know of a CMake build."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from pinguard.base import files, state
from pinguard.base.disk import Disk
from pinguard.base.errors import print_warnings
from pinguard.base.folders import is_cmakes_own, nearest
from pinguard.base.targets import Target
from pinguard.binaries.facts import UNACCOUNTED
from pinguard.binaries.stamp import Stamp
from pinguard.cmake import configure_record, origins, sub_builds
from pinguard.cmake.build_folder import Folder, cmake_target_files
from pinguard.cmake.declared import Declared
from pinguard.cmake.origins import Layout, Origins
from pinguard.freshness.record import NAMED, SOURCE, File, describe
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

    @property
    def _build_folder(self) -> str:
        """The build folder, or "" if the sources lie in it, as in an in-source build."""
        build_dir = self._folder.build_dir
        return "" if files.is_under(os.path.realpath(self._declared.source_dir), build_dir) else build_dir

    def sources_for(self, pins: Pins, targets: Iterable[Target]) -> Sources | None:
        sources, top = super().sources_for(pins, targets), self._build_folder
        outputs = (
            path for path in map(os.path.realpath, self.command_outputs()) if not (top and files.is_under(path, top))
        )
        cache = () if top else (self._folder.build_dir + "/CMakeCache.txt",)
        return sources and sources._replace(build_folder=top, built_files=(*cache, *outputs))

    def sources_of_all(self, pins: Pins) -> Sources | None:
        """The sources of every possible target, since a configure does not know its targets when it begins."""
        return self.sources_for(pins, pins.targets())

    def layout(self, pins: Pins) -> Layout:
        every = self._declared.sub_builds.values()
        downloaded = [one for one in every if one.is_downloaded(self._folder.build_dir)]
        return Layout(
            build_folder=self._build_folder,
            downloaded=(
                *self._fetched,
                *(path for one in downloaded for path in (one.source, one.binary, *one.installed)),
            ),
            own_sub_builds=tuple(one.binary for one in every if one not in downloaded),
            presets=tuple(self._declared.presets),
            pins_folder=os.path.realpath(pins.folder),
            third_party=pins.third_party,
        )

    def files_that_configured(self, sources: Sources) -> list[File]:
        last, known, disk = configure_record.load(self._folder), self._origins, Disk()
        if last is None:
            raise self._folder.unconfigured()
        if os.path.exists(self._folder.began):  # the build has skipped the probe
            known = known.after_a_configure(self._folder.build_dir, 0, ())
            last = last.with_inputs(configure_record.files_read(known.watched_by_cmake, sources, last.listed), disk)
        read = {path: describe(path, NAMED, SOURCE, disk) for path in sources.select(known.listed_by_sub_builds())}
        read.update((file.path, file) for file in last.record.inputs)
        return [read[path] for path in sources.select(read)]

    @cached_property
    def _origins(self) -> Origins:
        return origins.load(self._folder)

    @cached_property
    def _saved_snapshot(self) -> Snapshot:
        if saved := state.load(self._folder.snapshot, SavedSnapshot):
            return Snapshot.of(saved)
        raise self._folder.unconfigured()

    def snapshot(self, sources: Sources) -> Snapshot:
        """The snapshot that the probe saved, since the build tool went by the files as they were when it began."""
        return self._saved_snapshot

    def copied_before(self) -> list[tuple[str, str]]:
        """Adds each source with the digests that a copy of it may have, as from when the build last started over."""
        return [*super().copied_before(), *self._origins.once_had]

    def unaccounted(
        self, snapshot: Snapshot, inputs: Mapping[File, str], near: Sequence[str], taken: Iterable[Stamp] = ()
    ) -> list[Unaccounted]:
        """The inputs that are generated or may be copies, with those that the stamps in `taken` name as such.

        A compile of a CMake target only names such inputs in its stamp. The link works out what they were made from.
        """
        known, found = self._origins, []
        named = {(name, digest) for stamp in taken for kind, name, digest in stamp.untraced if kind == UNACCOUNTED}
        own = {(name, file.digest) for file, name in origins.unaccounted(self._folder, inputs).items()}
        for name, digest in sorted(named | own):
            path = os.path.normpath(os.path.join(self._folder.build_dir, name))
            if (name, digest) in own or os.path.isfile(path):
                made_from = {**known.made_from(path), **dict.fromkeys(known.originals.get(path, ()), digest)}
                found.append(Unaccounted(path, name, digest, known.is_generated(path), made_from))
        return found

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
        """Removes each object into which the assembler may have read a file, such as a device image."""
        for record in self._folder.store.records():
            if record.may_embed_files and self.compiles(record.output.path):
                files.remove(record.output.path)


def context(folder: Folder, baselines: list[Baseline], target_set: str, declared: Declared | None = None) -> Context:
    """The `Context` for a step that needs the judge. `baselines` are the toolchain as this build's probe saw it."""
    print_warnings()
    declared = declared or Declared.load(folder)
    toolchain = Toolchain(declared.roots, declared.remembered, baselines)
    targets = declared.target_sets[target_set].targets
    return Context(declared.scope(), targets, toolchain, CMakeProject(declared, folder), folder.scratch)
