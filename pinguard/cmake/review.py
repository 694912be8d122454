"""The probe's review of the build folder's records.

Make and Ninja go by dates, which may be anything. So before they look, each record is handed to `check`, and the build
tool is made to ask for every step that is not fresh. The probe does not know the steps' commands, so each step that is
asked for calls `check` again, with its command.

At a move, the changed -DPINGUARD_STATE also makes the build tool ask for a target's compiles. That reaches objects that
have no record, but not commands, links, or a change that needs no configure. This review reaches those.

Reading every record in every build would be slow. The index remembers the stat of each file that a record names, and
only a record with a changed file is checked again. All are checked once the pins, the rules or the toolchain differ.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.disk import Disk, Stat, lstat
from pinguard.base.folders import SUSPECT
from pinguard.binaries.facts import NAMES, NAMES_IN, WITH_A_DIGEST
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.origins import Origins
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.freshness.check import FOREIGN, FRESH
from pinguard.freshness.record import DONE, EMBEDDED, OTHER, RUNNING, SEARCHED, STEP, File, Record, again, describe
from pinguard.freshness.store import FolderStore


class Entry(NamedTuple):
    """One record in the index. Other records are named by their files."""

    stat: Stat | None  # of the record's own file
    paths: tuple[str, ...]  # its inputs and outputs
    made_from: frozenset[str]  # the records of its inputs
    embeds: frozenset[str]  # those of the device images in its output
    scratch_files: tuple[str, ...]
    read: tuple[tuple[str, str], ...] = ()  # as in `Origins`
    searched: tuple[str, ...] = ()  # the folders in which its compiler looked for headers


class Index(NamedTuple):
    setup_digest: str = ""  # of the survey that the records were checked against
    survey_stat: Stat | None = None  # shows whether a configure has saved that anew
    list_stat: Stat | None = None
    entries: Mapping[str, Entry] = {}
    stats: Mapping[str, Stat | None] = {}
    # These go by the names in them, since each configure_file changes the date of the folder that it writes to.
    searched: Mapping[str, File] = {}


class _Review:
    def __init__(self, folder: Folder, survey: SurveyForProbe, known: Origins, disk: Disk) -> None:
        self._folder, self._store, self._survey, self._known = folder, folder.store, survey, known
        self._outputs = CMakeOutputs(folder, survey.key_files, disk)
        self._not_fresh: set[str] = set()
        self._foreign: list[Record] = []

    def _entry(self, record: Record, own_stat: Stat | None) -> Entry:
        named = (record.output, *record.side_files, *(file for file in record.inputs if file.role != SEARCHED))
        from_steps = {file: self._store.path(file.path) for file in record.inputs if file.owner == STEP}
        paths = [sys.intern(file.path) for file in named]  # so that the saved index holds each path once
        if not record.untraced.keys().isdisjoint((NAMES, NAMES_IN, *WITH_A_DIGEST)):
            paths += self._folder.snapshot, self._folder.configure  # one is rewritten whenever such a file has changed
        return Entry(
            own_stat,
            tuple(paths),
            frozenset(from_steps.values()),
            frozenset(name for file, name in from_steps.items() if file.role == EMBEDDED),
            record.scratch_files,
            tuple((path, file.digest) for file, path in self._known.may_be_made(record.inputs).items()),
            tuple(sys.intern(file.path) for file in record.inputs if file.role == SEARCHED),
        )

    def act_on(self, record: Record, own_stat: Stat | None) -> Entry:
        output, now = record.output.path, self._survey.conditions.get(record.target_set)
        if record.state == RUNNING:
            self._outputs.drop_unfinished(output)
            self._store.undo(output, None)
            self._not_fresh.add(self._store.path(output))
        if record.state != DONE or now is None:  # with no conditions, nothing is built for its targets any more
            return Entry(own_stat, (), frozenset(), frozenset(), record.scratch_files)
        decision = self._outputs.drop_or_backdate(record, now)
        if decision.action == FOREIGN and not self._outputs.is_the_build_tools(output):  # the link judges an object
            self._foreign.append(record)
        if decision.action not in (FRESH, FOREIGN):
            self._not_fresh.add(self._store.path(output))
        return self._entry(decision.record or record, own_stat)

    def judge_foreign_outputs(self) -> None:
        """Another build folder may have written them, or a command such as strip."""
        if self._foreign:
            from pinguard.cmake.invalidate import rejected_among_foreign  # late, because it imports the judge

            for record in rejected_among_foreign(self._foreign, self._folder, self._outputs):
                self._outputs.drop(record)
                self._not_fresh.add(self._store.path(record.output.path))

    def follow_what_will_change(self, entries: dict[str, Entry]) -> None:
        """Not every build tool can be told that an object depends on a kernel, or a command on what it has read."""
        changing = set(self._not_fresh)
        while more := {name for name, one in entries.items() if one.made_from & changing} - changing:
            changing |= more
        for name, one in entries.items():
            if one.embeds & changing and (record := self._store.read(name)):
                self._outputs.drop(record)
        for output in self._survey.key_files:
            if self._store.path(output) in changing - self._not_fresh:
                self._outputs.ask_for(output)

    def tidy_outputs(self) -> set[str]:
        """Removes the records whose outputs are gone, and returns their names."""
        outputs = set(self._store.outputs())
        gone = {path for path in outputs if not os.path.lexists(path)}
        self._store.forget(gone)
        self._outputs.correct_dates(outputs - gone)
        return set(map(self._store.path, gone))

    def tidy_scratch(self, entries: dict[str, Entry]) -> None:
        needed = {path for entry in entries.values() for path in entry.scratch_files}
        for name in files.list_folder(self._folder.scratch):
            path = os.path.join(self._folder.scratch, name)
            if path not in needed and not name.endswith(SUSPECT):
                files.remove_tree(path)


def _unchanged(index: Index, stats: dict[str, Stat | None], disk: Disk) -> dict[str, Entry]:
    """The entries of the records that are as they were, as are all the files that they name."""
    changed = {path for path, stat in index.stats.items() if disk.stat(path) != stat}
    changed.update(path for path, folder in index.searched.items() if again(folder, disk).digest != folder.digest)
    return {
        name: entry
        for name, entry in index.entries.items()
        if entry.stat == stats.get(name) and (not changed or changed.isdisjoint((*entry.paths, *entry.searched)))
    }


def _searched_folders(entries: Iterable[Entry], known: Mapping[str, File], disk: Disk) -> dict[str, File]:
    paths = {path for entry in entries for path in entry.searched}
    return {one: again(known[one], disk) if one in known else describe(one, SEARCHED, OTHER, disk) for one in paths}


def _read(store: FolderStore, store_id: str, names: Collection[str], known: Container[str]) -> list[Record] | None:
    """Of all the records' `names`, reads those that are not `known`. None if a record has been lost."""
    due = [store.read(name) for name in names if name not in known]
    is_missing = any(store.path(output) not in names for output in store.outputs())
    return None if None in due or is_missing or store.id() != store_id else list(filter(None, due))


def review(folder: Folder, survey: SurveyForProbe, known: Origins, disk: Disk) -> Mapping[str, Entry] | None:
    """None if a record has been lost, so that nobody knows any longer what some output was made from."""
    store, index = folder.store, state.load(folder.index, Index) or Index()
    stats = {path: lstat(path) for path in store.record_files()}
    entries = _unchanged(index, stats, disk) if index.setup_digest == survey.setup_digest else {}
    is_after_a_configure = index.survey_stat != lstat(folder.survey)
    has_the_same_records = index.list_stat == lstat(store.list_file) and len(index.entries) == len(stats)
    if has_the_same_records and len(entries) == len(stats) and not is_after_a_configure:
        return entries

    records = _read(store, survey.store_id, stats, known=entries)
    if records is None:
        return None
    work = _Review(folder, survey, known, disk)
    gone = work.tidy_outputs() if is_after_a_configure else set()
    entries = {name: entry for name, entry in entries.items() if name not in gone}
    for record in records:
        name = store.path(record.output.path)
        if name not in gone:
            entries[name] = work.act_on(record, stats[name])
    if is_after_a_configure:
        work.tidy_scratch(entries)
    work.judge_foreign_outputs()
    work.follow_what_will_change(entries)
    paths = {path for entry in entries.values() for path in entry.paths}
    seen = {path: disk.settled_stat(path) for path in paths}
    searched = _searched_folders(entries.values(), index.searched, disk)
    new = Index(survey.setup_digest, lstat(folder.survey), lstat(store.list_file), entries, seen, searched)
    state.save(folder.index, new)
    return entries
