"""What a shim knows of the build around it: the records of its family, and the files that `sources` lists.

A link looks at all those files. If each compile did too, a project of ten times the size would take a hundred times as
long. So the compiles share a *summary*, which `pinguard shim` and each link renew. A compile renews it if a build file
has changed, or one of the few folders that it names to the build tool. If a build file has appeared in another folder,
the link finds that its objects are outdated, and has the next build ask for them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pinguard.base import answers, state
from pinguard.base.disk import Disk, is_newer
from pinguard.command.line import CommandLine
from pinguard.freshness.record import File, Record
from pinguard.freshness.snapshot import CODE, SavedSnapshot, Snapshot, ignored_by_git
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import FolderStore
from pinguard.shims import generated
from pinguard.steps.project import Project
from pinguard.steps.untraced import MAKEFILE

_FEW = 20


class ShimStore(FolderStore):
    """A record only saves a shim work, so one that cannot be written is no error."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, "")

    def begin(self, output: str, target_set: str) -> None:
        with suppress(OSError):
            super().begin(output, target_set)

    def save(self, record: Record) -> None:
        with suppress(OSError):
            super().save(record)

    def forget_what_is_gone(self, kept: Container[str] = ()) -> None:
        self.forget([output for output in self.outputs() if not (output in kept or os.path.exists(output))])


class Family:
    """The files of a family: the shims that differ only in their toolchain. Each shim lies in FAMILY/TOOLCHAIN."""

    def __init__(self, shim: str, records: str = "") -> None:
        """`shim` is the path of one of the shims. `records` is another folder for the records, as `build_ext` has."""
        self.shim, folder = shim, os.path.dirname(os.path.dirname(shim))
        self.store = ShimStore(records or f"{folder}/records")
        # Holds the path of pins.toml, so that the `prune` of any release can tell when the project is gone.
        self.pins_note = f"{folder}/pins"
        self.latest = f"{folder}/latest"  # names the shim that was used last
        self.sources_seen = f"{folder}/sources"  # the listed files at the last `pinguard shim` that found a change
        self.made = f"{folder}/made"  # the notes of `generated.settle`
        self.keys = f"{folder}/keys"  # for each source, what a cache in front was last told of it

    def become_latest(self) -> bool:
        """Notes this shim as the one that was used last. Returns False if it was that already."""
        if state.load(self.latest, str) == self.shim:
            return False
        state.save(self.latest, self.shim)
        return True


class _Summary(NamedTuple):
    taken: int
    names: list[str]
    digests: list[str | None]  # the digest of each of `names`
    build_files_digest: str
    build_files: list[str]  # the paths of the first few build files
    folders: list[str]  # the paths of the first few folders that hold code


def _summarize(snapshot: Snapshot, disk: Disk) -> tuple[_Summary, bool]:
    """Returns the snapshot's summary, and whether it may be kept for other compiles."""
    names = sorted(snapshot.build_files(), key=lambda name: not MAKEFILE.match(name))
    folders = sorted({os.path.dirname(name) for name in snapshot.names if name.endswith(CODE)})
    build_files = [os.path.normpath(snapshot.coverage.path(name)) for name in names]
    disk.note(*build_files)
    summary = _Summary(
        snapshot.taken,
        snapshot.names,
        list(map(snapshot.digest, snapshot.names)),
        snapshot.build_files_digest(),
        build_files[:_FEW],
        [os.path.normpath(snapshot.coverage.path(name)) for name in folders[:_FEW]],
    )
    return summary, not any(is_newer(path, snapshot.taken) for path in build_files)


class _Summarized(Snapshot):
    def __init__(self, sources: Sources, summary: _Summary) -> None:
        super().__init__(sources, set(), summary.names, Disk(), time.time_ns())
        self._summary, self.names, self._known = summary, summary.names, frozenset(summary.names)

    def is_ignored(self, name: str) -> bool:
        """Whether git ignores the file. The build may have made a file that the summary lacks, so git is asked."""
        if name in self._known:
            return False
        self.ignored = self.ignored or ignored_by_git(self.coverage)
        return super().is_ignored(name)

    def build_files_digest(self, without: Iterable[str] = ()) -> str:
        return self._summary.build_files_digest

    def with_content(self, path: str, digest: str) -> list[str]:
        """The sources that equal the file at `path`.

        Only those are compared that had this content in the summary, or that have the file's name.
        """
        ending, had = "/" + os.path.basename(path), zip(self._summary.names, self._summary.digests)
        likely = [name for name, then in had if then == digest or name.endswith(ending)]
        return Snapshot(self.sources, self.ignored, likely, self.disk, self.taken).with_content(path, digest)


class ShimProject(Project):
    def __init__(self, folders: Iterable[str], family: Family, line: CommandLine) -> None:
        """`line` is the shim's command."""
        super().__init__(*folders, store=family.store)
        self.family, self._line, self._makes_an_object = family, line, bool(line.sources and not line.links)
        self._summary = cache(self._find_summary)  # one for the whole call of the shim

    def _take(self, sources: Sources) -> Snapshot:
        seen = state.load(self.family.sources_seen, SavedSnapshot)
        return Snapshot.take(sources, memory=seen.memory if seen else None)

    def _folders_to_watch(self, summary: _Summary) -> list[str]:
        """The summary's folders, without those that this command writes into.

        Such a folder is always newer than the first object that was built in it, so make would build that again.
        """
        line = self._line
        written_to = {os.path.realpath(folder) for folder in (line.cwd, os.path.dirname(line.output_path))}
        if any(os.path.dirname(os.path.realpath(line.path(name))) in written_to for name in line.sources):
            return []  # objects lie beside their sources
        return [folder for folder in summary.folders if os.path.realpath(folder) not in written_to]

    def _find_summary(self, sources: Sources) -> _Summary:
        def recalled(ask_again: bool) -> _Summary:
            return answers.cached(sources, Disk(), lambda disk: _summarize(self._take(sources), disk), ask_again)

        summary = recalled(ask_again=False)
        is_old = any(is_newer(folder, summary.taken) for folder in self._folders_to_watch(summary))
        return recalled(ask_again=True) if is_old else summary

    def snapshot(self, sources: Sources) -> Snapshot:
        if self._makes_an_object:
            return _Summarized(sources, self._summary(sources))
        snapshot = self._take(sources)
        share(snapshot)
        return snapshot

    def watched(self, sources: Sources | None, record: Record | None) -> list[str]:
        """The paths to add to an object's dependency file.

        Through them, a small project's build notices a change even if `pinguard shim` is not run again.
        """
        if not (sources and sources.globs and self._makes_an_object):
            return []
        summary, with_code = self._summary(sources), record and generated.copies_and_generated(record)
        code = [os.path.join(sources.root, name) for name in summary.names[:_FEW]] if with_code else []
        return list(dict.fromkeys((*summary.build_files, *self._folders_to_watch(summary), *code)))

    def is_a_rules_output(self, file: File) -> bool:
        return generated.is_a_rules_output(file, self.family.made)


def share(snapshot: Snapshot) -> None:
    """Saves the snapshot's summary for the compiles that follow."""
    if snapshot.coverage.tops:
        answers.cached(snapshot.sources, Disk(), lambda disk: _summarize(snapshot, disk), ask_again=True)
