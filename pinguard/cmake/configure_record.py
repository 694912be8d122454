"""The record of the configure: the files on which the results in CMake's cache rest.

A configure is a step, and the build starts over when `check` answers `rerun` for it. Its inputs are the files that
CMake read and, as for a link, those that `sources` lists. It differs from other steps in two ways:

- The record describes the inputs as they were when the build last started over, because each later configure reuses
  the results that were cached then.
- CMake lists what it read only when it writes the build rules, after its last call to us. So the next probe or
  configure adds those files to the record.

The record also keeps the toolchain as the last configure found it when it began. If a pin did not stand still until the
end, the cache may hold results from either side of the move, and the build has to start over once more.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.disk import UNSETTLED, Disk, is_newer
from pinguard.base.folders import HEADERS, is_cmakes_own
from pinguard.base.identity import Observation
from pinguard.binaries.facts import APPEARED, CHANGED, GONE
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.origins import Origins
from pinguard.freshness.check import RERUN, Conditions, check
from pinguard.freshness.reasons import Reason, Why, because, of_the_first
from pinguard.freshness.record import DONE, FAILED, NAMED, SOURCE, File, Record, describe
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot
from pinguard.freshness.sources import Sources
from pinguard.pins.baseline import Baseline, has_moved

_UNKNOWN = "unknown"  # in place of the digest of a file that was written after CMake may have read it
_READS_A_FILE = r"(?i)\bfile\s*\(\s*(?:READ|STRINGS|MD5|SHA\w+)"


class ConfigureRecord(NamedTuple):
    record: Record = Record.unfinished("", FAILED)
    began: int = 0  # when the build last started over. 0 if there is no record yet
    listed: Mapping[str, str] = {}  # the digest of each file that `sources` listed
    # A file that is written during two configures in a row is the configure's own product, and does not count.
    written_once: frozenset[str] = frozenset()
    products: frozenset[str] = frozenset()
    toolchain: list[Baseline] = []
    is_second_try: bool = False  # whether the toolchain changed during the previous configure

    def with_inputs(self, paths: Iterable[str], disk: Disk) -> ConfigureRecord:
        known = {file.path: file for file in self.record.inputs}
        for path in set(paths) - known.keys():
            file = describe(path, NAMED, SOURCE, disk)
            known[path] = file._replace(stat=UNSETTLED, digest=_UNKNOWN) if is_newer(path, self.began) else file
        inputs = tuple(known[path] for path in sorted(known) if path not in self.products)
        return self._replace(record=self.record._replace(inputs=inputs))

    def toolchain_stood_still(self, places: Mapping[str, Observation]) -> bool:
        """Whether the toolchain stayed the same throughout the configure. `places` is the toolchain at its end."""
        then = {one.seen.name: (one.seen.root, one.seen.identity) for one in self.toolchain}
        is_same = then == {name: (seen.root, seen.identity) for name, seen in places.items()}
        # A project that rewrites the same headers in every configure must still come to an end.
        return is_same and (self.is_second_try or not any(map(has_moved, self.toolchain)))

    def finished(self, command: str, stood_still: bool) -> ConfigureRecord:
        """The record as it is at the end of a configure. If that has asked for a second one, the state stays FAILED."""
        record = self.record if self.record.state == FAILED else self.record._replace(state=DONE, command=command)
        return self._replace(record=record, is_second_try=not stood_still)


def load(folder: Folder) -> ConfigureRecord | None:
    return state.load(folder.configure, ConfigureRecord)


def save(folder: Folder, record: ConfigureRecord) -> None:
    """Saves the record if it differs. Whenever the file is rewritten, the probe checks each link's record again."""
    if record != load(folder):
        state.save(folder.configure, record)


def is_a_cmake_module(path: str) -> bool:
    return bool(re.search(r"/share/cmake[^/]*/(Modules|Templates)/", path))


def own_cmake_files(known: Origins, build_dir: str) -> list[str]:
    """The files that the last configure read, without CMake's modules and those in the build folder."""
    paths = sorted(known.watched_by_cmake)
    return [path for path in paths if not (is_a_cmake_module(path) or files.is_under(path, build_dir))]


def cmake_code(cmake_file: str) -> str:
    """The file's text without the lines that are comments."""
    return re.sub(r"(?m)^\s*#.*", "", files.read_listing(cmake_file, missing_ok=True))


def arguments_after(command: str, cmake_file: str) -> tuple[list[str], list[str]]:
    """Returns the argument after each match of the pattern `command`, and all the words of the file.

    If an argument is a variable, its value may be any of those words.
    """
    text = cmake_code(cmake_file)
    arguments = [one.strip('"') for one in re.findall(command + r'\s+("[^"]*"|[^\s)]+)', text)]
    return arguments, re.findall(r"[\w.+-]+", text) if arguments else []


def _opened_by_name(cmake_files: Iterable[str], root: str, names: Iterable[str]) -> set[str]:
    """The files that a file(READ) may open. `names` are the listed files.

    Of a path, only the part after the last variable is known. It is looked for beside the CMake file, in `root`, and
    among the listed files. A path that is all in a variable stands for any listed header that the CMake file names.
    """
    endings, found = set[str](), set[str]()
    for path in cmake_files:
        arguments, words = arguments_after(_READS_A_FILE, path)
        for argument in arguments:
            spelled = re.sub(r"^.*(\}|\.\./|^\./)", "", argument).lstrip("/")
            endings.update([spelled] if spelled else (word for word in words if word.endswith(HEADERS)))
            if not spelled.startswith(".git/"):  # a new commit must not make the build start over
                found.update(filter(os.path.isfile, (f"{top}/{spelled}" for top in (os.path.dirname(path), root))))
    wanted = tuple("/" + ending for ending in endings)
    return found | {os.path.join(root, name) for name in names if f"/{name}".endswith(wanted)}


def files_read(listed_by_cmake: Iterable[str], sources: Sources, names: Iterable[str]) -> list[str]:
    """The configure's inputs, without CMake's modules and the build folder. `names` are the listed files."""

    def is_an_input(path: str) -> bool:
        is_cmakes = is_a_cmake_module(path) or is_cmakes_own(path) or path.endswith("/CMakeCache.txt")
        return not (is_cmakes or files.is_under(files.with_real_folder(path), sources.build_folder or os.devnull))

    paths = list(filter(is_an_input, listed_by_cmake))
    return [*paths, *filter(is_an_input, _opened_by_name(paths, sources.root, names))]


class ConfigureCheck:
    """Compares the record with today's files. It also saves the snapshot of the listed files that the steps use."""

    def __init__(
        self, folder: Folder, sources: Sources | None, known: Origins, configured_since: int | None = None
    ) -> None:
        """The first probe after a configure passes the time at which that configure began."""
        self._folder, self._sources, self._since, self.disk = folder, sources, configured_since, Disk()
        self.contents: Mapping[str, str] = {}  # the digest of each listed file
        self._counting: Mapping[str, str] = {}  # the same, with no digest where only the name counts
        self._globs = "\n".join(("", *sources.globs)) if sources else ""
        self._saved = self.last = last = load(folder) or ConfigureRecord()
        if configured_since is not None:
            self._since = max(configured_since, last.began)
            again = (path for path in last.written_once | last.products if is_newer(path, self._since))
            self.last = last._replace(written_once=frozenset(), products=frozenset(again))
        if sources:
            self._take_snapshot(sources._replace(built_files=(*sources.built_files, *known.rules, *self.last.products)))
            self.last = self.last.with_inputs(files_read(known.cmake_files(), sources, self.contents), self.disk)

    def _take_snapshot(self, sources: Sources) -> None:
        earlier = state.load(self._folder.snapshot, SavedSnapshot)
        snapshot = Snapshot.take(sources, dict(earlier.memory) if earlier else None)
        snapshot.hash_all()
        self.contents, self._counting = snapshot.state(whole=True), snapshot.state(whole=False)
        self.disk.adopt(snapshot.disk.watch())
        if (saved := snapshot.to_save()) != earlier:
            state.save(self._folder.snapshot, saved)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._sources.root if self._sources else "", name))

    def names_read(self) -> set[str]:
        """The files that the configure read, relative to the folder of pins.toml."""
        paths = {files.with_real_folder(file.path) for file in self.last.record.inputs}
        root = os.path.realpath(self.path("."))
        return {os.path.relpath(path, root) for path in paths}

    def _changes(self, then: Mapping[str, str]) -> dict[str, str]:
        """How the listed files differ from the digests in `then`."""
        # Before the first compile, it is unknown which code the configure has copied, so all code counts by content.
        counting = self._counting if self._folder.store.record_files() else self.contents
        found = {name: CHANGED for name, one in counting.items() if one and then.get(name, one) != one}
        found.update((name, GONE) for name in then.keys() - counting.keys() if not os.path.exists(self.path(name)))
        return found | dict.fromkeys(counting.keys() - then.keys(), APPEARED)

    def reason_to_start_over(self, command: str | None = None) -> Reason | None:
        """Why the build has to start over, or None. This also saves the record with today's stats.

        `command` is the digest of the user's settings. The probe does not know it.
        """
        if not self.last.began:
            return because(Why.NO_RECORD)
        decision = check(self.last.record, Conditions({}, self._globs, command), self.disk)
        changes = self._changes(self.last.listed)
        inputs = (decision.record or self.last.record).inputs  # with today's stats
        now = self.last._replace(record=self.last.record._replace(inputs=inputs))
        if self._since is not None:
            read = (file.path for file in now.record.inputs if file.digest != self.disk.digest(file.path))
            written = (path for path in (*read, *map(self.path, changes)) if os.path.exists(path))
            now = now._replace(written_once=frozenset(path for path in written if is_newer(path, self._since)))
        if now != self._saved:
            save(self._folder, now)
        self.last = now
        return decision.reason if decision.action == RERUN else of_the_first(changes)

    def begin_a_new_record(self, began: int, step_state: str) -> None:
        """Saves a new record, for a configure that starts over.

        CMake has been reading files since `began`, so the content of any newer file counts as unknown.

        The record never describes its output, since each later configure writes that anew. So `check` answers `foreign`
        where it would answer `fresh`.
        """
        listed = {name: _UNKNOWN if is_newer(self.path(name), began) else one for name, one in self.contents.items()}
        record = Record.unfinished(self._folder.declared, step_state)._replace(
            settings=self._globs, why_no_restamp=because(Why.COMMAND)
        )
        self.last = self.last._replace(record=record, began=began, listed=listed)
        save(self._folder, self.last)

    def expire_if_a_copy_is_old(self, known: Origins) -> bool:
        """Makes the build start over if a step has read the configure's copy of a file that was edited later.

        Returns whether it did so.
        """
        copied = {digest for path, digest in known.read if not known.is_generated(path)}
        edited = [self.path(name) for name, had in known.once_had if had in copied and self.contents.get(name) != had]
        # Before the first compile, it is unknown which copies will be read.
        for copy in dict(known.read) if self._folder.store.record_files() else known.originals:
            unlisted = known.originals.get(copy, ())
            edited += (path for path in unlisted if self.disk.digest(path) != self.disk.digest(copy))
        originals = [path for path in edited if os.path.exists(path) and is_newer(path, self.last.began)]
        if originals:
            inputs = tuple(File(path, NAMED, SOURCE, UNSETTLED, _UNKNOWN) for path in originals)
            save(self._folder, self.last._replace(record=self.last.record._replace(inputs=inputs)))
        return bool(originals)
