"""What a step can know of the build around it, and so of its inputs that are copies or that a generator wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from pinguard.base import files, globs, state
from pinguard.base.digest import digest
from pinguard.base.disk import is_newer
from pinguard.base.folders import ENVIRONMENTS, cache_folder, is_cmakes_own, is_installed, nearest
from pinguard.base.targets import Target
from pinguard.binaries.stamp import Stamp
from pinguard.freshness.record import File
from pinguard.freshness.snapshot import Snapshot, tracked_by_git
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import Store
from pinguard.pins.model import Pins

_MAX_OLD_COPIES = 200


class Unaccounted(NamedTuple):
    path: str
    name: str  # for the stamp, which holds no path of the machine
    digest: str
    is_generated: bool  # a file that is not generated matters only if it turns out to be a copy
    made_from: Mapping[str, str] = {}  # the project's files that it is known to be made from, with their digests


def _short(name: str) -> str:
    return os.path.basename(name) if name.startswith("../") else name


def _likeness(name: str, path: str) -> int:
    """How many parts at the end of the two paths are the same."""
    pairs = zip(reversed(name.split("/")), reversed(path.split("/")))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _was_written_after(copy: str, original: str) -> bool:
    while not os.path.exists(original):
        original = os.path.dirname(original)  # the folder's ctime says when the file went
    return not files.is_backdated(copy) and is_newer(copy, os.stat(original).st_ctime_ns - 1)


def outdated_original(snapshot: Snapshot, copy: Unaccounted, once_equal: Iterable[str]) -> str:
    """The source that `copy` was made from, if that has changed since and the copy has not been made again.

    `once_equal` are the sources that once had the copy's content. Where another still has it, the one
    whose path is most like the copy's is taken for its original.
    """
    same = snapshot.with_content(copy.path, copy.digest)
    changed = [name for name in once_equal if name not in same]
    best = max((_likeness(name, copy.path) for name in same), default=-1)
    for name in sorted(snapshot.coverage.select(changed), key=lambda name: -_likeness(name, copy.path)):
        path = snapshot.coverage.path(name)
        was_renamed = bool(same) and not os.path.exists(path)
        if _likeness(name, copy.path) > best and not (was_renamed or _was_written_after(copy.path, path)):
            return name
    return ""


class Project:
    """A build of which only the folders are known. A build system that knows more has a subclass."""

    orders_its_steps = False  # true under CMake, whose build tool lets only one step at a time write an output

    def __init__(self, *folders: str | None, store: Store | None = None) -> None:
        """Built files are looked for in the first folder. `store` keeps the records of the build's steps."""
        self.folders = tuple(dict.fromkeys(os.path.realpath(one) for one in folders if one))
        self.store = store

    def sources_for(self, pins: Pins, targets: Iterable[Target]) -> Sources | None:
        """The sources of these targets, with the lists that overrides give them. None if pins.toml turns them off."""
        listed = globs.combined(map(pins.sources_for, targets))
        return None if listed is None else Sources(pins.folder, listed, pins.project, homes=self.folders)

    def files_that_configured(self, sources: Sources) -> list[File]:
        """The sources that the build read to decide on its commands, as it saw them."""
        return []

    def snapshot(self, sources: Sources) -> Snapshot:
        return Snapshot.take(sources)

    def copied_before(self) -> list[tuple[str, str]]:
        """Pairs of a source and an earlier digest of it, which a copy may still have though no stamp says so."""
        return state.load(self._old_copies_file, list) or []

    @property
    def _old_copies_file(self) -> str:
        return os.path.join(cache_folder(), "old-copies", digest(self.folders[0]))

    def note_an_old_copy(self, original: str, had: str) -> None:
        """Remembers that a copy of `original` has its earlier digest `had`.

        The refused step loses its output, and with it the evidence, but the next attempt must be refused too.
        """
        with suppress(OSError):
            files.write_if_changed(
                self._old_copies_file, state.encode([(original, had), *self.copied_before()][:_MAX_OLD_COPIES])
            )

    def holds_much_else(self, folder: str) -> bool:
        """Whether it is a folder such as /tmp, the user's home or one around the project, and so no build folder."""
        around = (self.folders[0], os.path.expanduser("~"))
        return os.path.dirname(folder) == "/" or any(files.is_under(one, folder) for one in around)

    def is_the_builds(self, path: str, near: Iterable[str] = (), within: Iterable[str] = ()) -> bool:
        """Whether the file lies where the build writes, and not in an environment or a package that is installed there.

        The build writes in the project, in the folders `within`, and in the tree that the file shares with one of the
        folders `near`, in which the step works.
        """
        folder = os.path.dirname(os.path.realpath(path))
        trees = {other: os.path.commonpath((folder, other)) for other in map(os.path.realpath, near)}
        shared = (tree for other, tree in trees.items() if other == folder or not self.holds_much_else(tree))
        home = max(
            (one for one in (*self.folders, *within, *shared) if files.is_under(folder, one)), key=len, default=""
        )
        environments = (nearest(folder, mark) or "" for mark in ENVIRONMENTS)
        is_installed_there = is_installed(f"{folder}/".removeprefix(home)) or max(map(len, environments)) > len(home)
        return bool(home) and not is_installed_there

    def is_a_rules_output(self, file: File) -> bool:
        """Whether the build tool is known to have written it."""
        return False

    def unaccounted(
        self, snapshot: Snapshot, inputs: Mapping[File, str], near: Sequence[str], taken: Iterable[Stamp] = ()
    ) -> list[Unaccounted]:
        """The inputs that may be copies or are generated. One that lies with the build and is not in git is generated.

        `inputs` maps each input to its name if it is a source, and else to "". `taken` are the stamps of the earlier
        steps' outputs.
        """
        if not snapshot.coverage.tops:
            return []
        root, coverage = snapshot.sources.root, snapshot.coverage
        names = {file: name or os.path.relpath(file.path, root) for file, name in inputs.items()}
        listed = {name for name in coverage.select(filter(None, inputs.values())) if not snapshot.is_ignored(name)}
        unlisted = set(coverage.kept(names.values())) - listed
        built = tuple(folder + "/" for folder in snapshot.sources.built_files)
        others = [
            file
            for file in inputs
            if names[file] in unlisted or (names[file] in listed and self.is_a_rules_output(file))
            if not file.path.startswith(built)
            if not (is_installed(file.path.removeprefix(root)) or is_cmakes_own(file.path.removeprefix(root)))
        ]
        nearby = {file.path for file in others if self.is_the_builds(file.path, near)}
        tracked = tracked_by_git(nearby)  # a tracked file is not a copy by the build, even if it equals a source
        return [
            Unaccounted(file.path, inputs[file] or _short(names[file]), file.digest, file.path in nearby)
            for file in others
            if file.path not in tracked
        ]

    def is_downloaded(self, path: str) -> bool:
        """Whether the build has fetched this file, or has made it of a third party's code that it fetched."""
        return False

    def fix_for_unstamped(self, path: str, is_archive: bool = False) -> str:
        """How to get a stamp on this file. Empty unless it is known which part of the build made it."""
        return ""

    def fix_for_stale(self, path: str) -> str:
        """How to replace this stale input, if building again would not do it. Otherwise empty."""
        return ""

    def compiles(self, path: str) -> bool:
        """Whether the build makes this object, and would make it again if it were gone."""
        return False

    def command_outputs(self) -> Iterable[str]:
        """What the build's `pinguard_command`s write, among which are its kernels."""
        return ()

    def drop_objects_with_images(self) -> None:
        """Makes the next build embed every device image anew."""
