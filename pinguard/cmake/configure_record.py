"""The record of the configure: the files on which the results in CMake's cache rest.

A configure is a step like any other, but for two things. Its inputs are as they were when the build last started over,
since a later configure repeats what that one has cached. And CMake lists them only once it has generated the build
rules, so whoever asks next completes the record. When `check` answers `rerun`, the build starts over.

Beside what CMake lists, the files that `sources` lists count, as they do for a link.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.disk import UNSETTLED, Disk, Watch, is_newer
from pinguard.base.folders import HEADERS, is_cmakes_own
from pinguard.binaries.facts import APPEARED, CHANGED, GONE
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.origins import Origins
from pinguard.freshness.check import RERUN, Conditions, check
from pinguard.freshness.reasons import Reason, Why, because, of_the_first
from pinguard.freshness.record import NAMED, SOURCE, File, Record, describe
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot
from pinguard.freshness.sources import Sources

_UNKNOWN = "unknown"  # in place of the digest of a file that was written after CMake may have read it
_READ_BY_NAME = re.compile(r"""(?i)\bfile\s*\(\s*(?:READ|STRINGS|MD5|SHA\w+)\s+("[^"]*"|\S+)""")


class ConfigureRecord(NamedTuple):
    record: Record
    began: int
    listed: Mapping[str, str] = {}  # the digest of each file that `sources` listed
    # A file that is written during two configures in a row is the configure's own product, and does not count.
    written_once: frozenset[str] = frozenset()
    products: frozenset[str] = frozenset()

    def reading(self, paths: Iterable[str], disk: Disk) -> ConfigureRecord:
        """With these among its inputs."""
        known = {file.path: file for file in self.record.inputs}
        for path in set(paths) - known.keys():
            file = describe(path, NAMED, SOURCE, disk)
            known[path] = file._replace(stat=UNSETTLED, digest=_UNKNOWN) if is_newer(path, self.began) else file
        inputs = tuple(known[path] for path in sorted(known) if path not in self.products)
        return self._replace(record=self.record._replace(inputs=inputs))

    def watch(self) -> Watch:
        return Watch({file.path: file.stat for file in self.record.inputs})


def load(folder: Folder) -> ConfigureRecord | None:
    return state.load(folder.configure, ConfigureRecord)


def is_a_module(path: str) -> bool:
    """Whether it is part of CMake."""
    return bool(re.search(r"/share/cmake[^/]*/(Modules|Templates)/", path))


def _opened_by_name(cmake_files: Iterable[str], names: Iterable[str]) -> set[str]:
    """The `names` that a file(READ) may mean. If it is given a variable, that is any header which its file names."""
    endings: set[str] = set()
    for text in (files.read_listing(path, missing_ok=True) for path in cmake_files):
        for argument in _READ_BY_NAME.findall(text):
            spelled = re.sub(r"^.*(\}|\.\./|^\./)", "", argument.strip('"'))
            headers = (word for word in re.findall(r"[\w.+-]+", text) if word.endswith(HEADERS))
            endings.update([spelled] if spelled else headers)
    wanted = tuple("/" + ending.lstrip("/") for ending in endings)
    return {name for name in names if f"/{name}".endswith(wanted)}


def files_read(listed_by_cmake: Iterable[str], sources: Sources, names: Iterable[str]) -> list[str]:
    """Those that are neither CMake's nor the build's. `names` are the files that `sources` lists."""
    built = sources.build_folder or os.devnull
    others = (path for path in listed_by_cmake if not (is_a_module(path) or is_cmakes_own(path)))
    paths = [path for path in others if not files.is_under(files.with_real_folder(path), built)]
    return [*paths, *(os.path.join(sources.root, name) for name in _opened_by_name(paths if names else (), names))]


class Look:
    """The record beside today's files. Making one hashes those that `sources` lists, and saves that for the steps."""

    def __init__(
        self, folder: Folder, sources: Sources | None, known: Origins, configured_since: int | None = None
    ) -> None:
        """`configured_since` is for the first probe after a configure, and says when that began."""
        self._folder, self._sources, self._since, self.disk = folder, sources, configured_since, Disk()
        self.contents: Mapping[str, str] = {}  # of the listed files
        self._counting: Mapping[str, str] = {}  # the same, with no digest where only the name counts
        self._saved = self.last = last = load(folder)
        if last and configured_since is not None:
            self._since = max(configured_since, last.began)
            again = (path for path in last.written_once | last.products if is_newer(path, self._since))
            self.last = last = last._replace(written_once=frozenset(), products=frozenset(again))
        if sources:
            self._list(
                sources._replace(built_files=(*sources.built_files, *known.rules, *(last.products if last else ())))
            )
        if sources and last:
            self.last = last.reading(files_read(known.cmake_files(), sources, self.contents), self.disk)

    def _list(self, sources: Sources) -> None:
        earlier = state.load(self._folder.snapshot, SavedSnapshot)
        snapshot = Snapshot.take(sources, (), dict(earlier.memory) if earlier else None)
        snapshot.hash_all()
        self.contents, self._counting = snapshot.state(whole=True), snapshot.state(whole=False)
        self.disk.adopt(snapshot.disk.watch())
        if (saved := snapshot.to_save()) != earlier:
            state.save(self._folder.snapshot, saved)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._sources.root if self._sources else "", name))

    def names_read(self) -> set[str]:
        """The listed files that the configure read."""
        paths = {files.with_real_folder(file.path) for file in self.last.record.inputs} if self.last else set()
        root = os.path.realpath(self.path("."))
        return {os.path.relpath(path, root) for path in paths}

    def _changes(self, then: Mapping[str, str]) -> dict[str, str]:
        """Until something has been compiled, nobody knows of which code the configure has made copies."""
        counting = self._counting if self._folder.store.record_files() else self.contents
        found = {name: CHANGED for name, one in counting.items() if one and then.get(name, one) != one}
        found.update((name, GONE) for name in then.keys() - counting.keys() if not os.path.exists(self.path(name)))
        return found | dict.fromkeys(counting.keys() - then.keys(), APPEARED)

    def reason_to_start_over(self, command: str | None = None) -> Reason | None:
        """Only a configure knows its `command`."""
        decision = check(self.last and self.last.record, Conditions({}, self._globs, command), self.disk)
        if self.last is None:
            return decision.reason
        changes = self._changes(self.last.listed)
        now = self.last._replace(record=decision.record or self.last.record)
        if self._since is not None:
            read = (file.path for file in now.record.inputs if file.digest != self.disk.digest(file.path))
            written = (path for path in (*read, *map(self.path, changes)) if os.path.exists(path))
            now = now._replace(written_once=frozenset(path for path in written if is_newer(path, self._since)))
        if now != self._saved:
            state.save(self._folder.configure, now)
        self.last = now
        return decision.reason if decision.action == RERUN else of_the_first(changes)

    @property
    def _globs(self) -> str:
        return "\n".join(("", *self._sources.globs)) if self._sources else ""

    def start_over(self, began: int, step_state: str) -> None:
        """Begins a new record. CMake has been reading files since `began`."""
        listed = {name: _UNKNOWN if is_newer(self.path(name), began) else one for name, one in self.contents.items()}
        record = Record.unfinished(self._folder.run, step_state)._replace(
            settings=self._globs, why_no_restamp=because(Why.COMMAND)
        )
        new = (
            self.last._replace(record=record, began=began, listed=listed)
            if self.last
            else ConfigureRecord(record, began, listed)
        )
        state.save(self._folder.configure, new)

    def has_an_old_copy(self, known: Origins) -> bool:
        """Whether a step has read the configure's copy of a file that has changed since. If so, the record says it."""
        copied = {digest for path, digest in known.read if not known.is_generated(path)}
        edited = (self.path(name) for name, had in known.once_had if had in copied and self.contents.get(name) != had)
        if self.last and (
            late := [path for path in edited if os.path.exists(path) and is_newer(path, self.last.began)]
        ):
            inputs = (File(path, NAMED, SOURCE, UNSETTLED, _UNKNOWN) for path in late)
            state.save(
                self._folder.configure, self.last._replace(record=self.last.record._replace(inputs=tuple(inputs)))
            )
            return True
        return False
