"""What a shim knows of the files that `sources` lists.

A link looks at all of them. If each compile did too, a project of ten times the size would take a hundred times as
long. So the compiles share a *summary*, which `pinguard shim` and each link renew. A compile renews it if a build file
has changed, or one of the few folders that it names to the build tool. If a build file has appeared in another folder,
the link finds that its objects are outdated, and has the next build ask for them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pinguard.base import answers, state
from pinguard.base.disk import Disk, is_newer
from pinguard.command.line import CommandLine
from pinguard.freshness.outputs import Outputs
from pinguard.freshness.record import File
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot, ignored_by_git
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import Store
from pinguard.freshness.walk import CODE
from pinguard.shims import generated
from pinguard.steps.project import Project
from pinguard.steps.untraced import MAKEFILE

_FEW = 20


class _Summary(NamedTuple):
    taken: int
    names: list[str]
    digests: list[str | None]  # of those
    build_files_digest: str
    build_files: list[str]  # the first few paths
    folders: list[str]  # the same, of those that hold code


def _summarize(snapshot: Snapshot, disk: Disk) -> tuple[_Summary, bool]:
    """Also returns whether the summary may be kept for other compiles."""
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
        self._summary, self._listed = summary, frozenset(summary.names)

    def is_ignored(self, name: str) -> bool:
        """The build may have made the file since the summary."""
        if name in self._listed:
            return False
        self.ignored = self.ignored or ignored_by_git(self.coverage)
        return super().is_ignored(name)

    def build_files_digest(self, without: Iterable[str] = ()) -> str:
        return self._summary.build_files_digest

    def with_content(self, path: str, digest: str) -> list[str]:
        """Among those that had this content, or that have the file's name."""
        ending, had = "/" + os.path.basename(path), zip(self._summary.names, self._summary.digests)
        likely = [name for name, then in had if then == digest or name.endswith(ending)]
        return Snapshot(self.sources, self.ignored, likely, self.disk, self.taken).with_content(path, digest)


class ShimProject(Project):
    def __init__(
        self, folders: Iterable[str], store: Store, sources_seen: str, made: str, line: CommandLine | None
    ) -> None:
        """`made` is as `generated.settle` takes it. `line` is the shim's command, if that makes an object."""
        super().__init__(*folders, store=store)
        self._sources_seen, self._made, self._line = sources_seen, made, line
        self._summary = cache(self._find_summary)  # one for the whole call of the shim

    def _take(self, sources: Sources) -> Snapshot:
        seen = state.load(self._sources_seen, SavedSnapshot)
        return Snapshot.take(sources, memory=seen.memory if seen else None)

    def _folders_to_watch(self, summary: _Summary, line: CommandLine) -> list[str]:
        """A folder that the build writes into is always newer than what was built in it first."""
        written_to = {os.path.realpath(folder) for folder in (line.cwd, os.path.dirname(line.output_path))}
        if any(os.path.dirname(os.path.realpath(line.path(name))) in written_to for name in line.sources):
            return []  # objects lie beside their sources
        return [folder for folder in summary.folders if os.path.realpath(folder) not in written_to]

    def _find_summary(self, sources: Sources, line: CommandLine) -> _Summary:
        def recalled(ask_again: bool) -> _Summary:
            return answers.cached(sources, Disk(), lambda disk: _summarize(self._take(sources), disk), ask_again)

        summary = recalled(ask_again=False)
        is_old = any(is_newer(folder, summary.taken) for folder in self._folders_to_watch(summary, line))
        return recalled(ask_again=True) if is_old else summary

    def snapshot(self, sources: Sources) -> Snapshot:
        if self._line:
            return _Summarized(sources, self._summary(sources, self._line))
        snapshot = self._take(sources)
        share(snapshot)
        return snapshot

    def watched(self, sources: Sources, with_code: bool) -> list[str]:
        """Paths for an object's dependency file, so that a small project's build finds out with no `pinguard shim`."""
        if not self._line:
            return []
        summary = self._summary(sources, self._line)
        code = [os.path.join(sources.root, name) for name in summary.names[:_FEW]] if with_code else []
        return list(dict.fromkeys((*summary.build_files, *self._folders_to_watch(summary, self._line), *code)))

    def is_a_rules_output(self, file: File) -> bool:
        return generated.is_a_rules_output(file, self._made)

    def ask_for(self, objects: Iterable[str]) -> None:
        for path in objects:
            if self.store and self.store.load(path):
                Outputs(Disk()).ask_for(path)


def share(snapshot: Snapshot) -> None:
    """Saves the snapshot's summary for the compiles that follow."""
    if snapshot.coverage.tops:
        answers.cached(snapshot.sources, Disk(), lambda disk: _summarize(snapshot, disk), ask_again=True)
