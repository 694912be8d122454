"""The probe's review of the build folder's records.

Make and Ninja go by dates, which may be anything. So before they look, each record is handed to `check`, and the build
tool is made to ask for every step that is not fresh. The probe does not know the steps' commands, so each step that is
asked for calls `check` again, with its command.

At a move, the changed -DPINGUARD_STATE also makes the build tool ask for a target's compiles. That reaches objects that
have no record, but not commands, links, or a change that needs no configure. This review reaches those.
It also hands the judge each output that another program has written, and each fresh one once the rules have changed.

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
    scratch_files: tuple[str, ...]
    paths: tuple[str, ...] = ()  # its inputs and outputs
    made_from: frozenset[str] = frozenset()  # the records of its inputs
    embeds: frozenset[str] = frozenset()  # the records of the device images in its output
    read: tuple[tuple[str, str], ...] = ()  # as in `Origins`
    searched: tuple[str, ...] = ()  # the folders in which its compiler looked for headers


class Index(NamedTuple):
    setup_digest: str = ""  # of the survey that the records were checked against
    policy_digest: str = ""
    survey_stat: Stat | None = None  # shows whether the survey has been saved anew
    list_stat: Stat | None = None
    entries: Mapping[str, Entry] = {}
    stats: Mapping[str, Stat | None] = {}
    # The searched folders are compared by the names in them, since each configure_file changes its folder's date.
    searched: Mapping[str, File] = {}


def _entry(record: Record, own_stat: Stat | None, folder: Folder, known: Origins) -> Entry:
    named = (record.output, *record.side_files, *(file for file in record.inputs if file.role != SEARCHED))
    from_steps = {file: folder.store.path(file.path) for file in record.inputs if file.owner == STEP}
    paths = [sys.intern(file.path) for file in named]  # so that the saved index holds each path once
    if not record.untraced.keys().isdisjoint((NAMES, NAMES_IN, *WITH_A_DIGEST)):
        # One of these two is rewritten whenever an untraced file has changed.
        paths += folder.snapshot, folder.configure
    return Entry(
        own_stat,
        record.scratch_files,
        tuple(paths),
        frozenset(from_steps.values()),
        frozenset(name for file, name in from_steps.items() if file.role == EMBEDDED),
        tuple((path, file.digest) for file, path in known.may_be_made(record.inputs).items()),
        tuple(sys.intern(file.path) for file in record.inputs if file.role == SEARCHED),
    )


def _act_on(
    records: Mapping[str, Record], folder: Folder, survey: SurveyForProbe, outputs: CMakeOutputs, has_new_rules: bool
) -> tuple[dict[str, Record], set[str]]:
    """Removes or backdates each output that is not fresh.

    Returns the records that were checked, with today's stats, and the names of those whose steps will be asked for.
    """
    checked, asked_for, foreign, staying = {}, set(), [], []
    for name, record in records.items():
        output, now = record.output.path, survey.conditions.get(record.target_set)
        if record.state == RUNNING:
            outputs.drop_unfinished(output)
            folder.store.undo(output, None)
            asked_for.add(name)
        elif record.state == DONE and now:  # with no conditions, nothing is built for its targets any more
            decision = outputs.drop_or_backdate(record, now)
            checked[name] = decision.record or record
            if decision.action not in (FRESH, FOREIGN):
                asked_for.add(name)
            elif decision.action == FOREIGN and not outputs.is_the_build_tools(output):  # the link judges an object
                foreign.append(record)
            elif has_new_rules:
                staying.append(record)
    if foreign or staying:
        from pinguard.cmake.invalidate import rejected  # late, because it imports the judge

        for record in rejected(foreign, staying, folder, outputs):
            outputs.drop(record)
            asked_for.add(folder.store.path(record.output.path))
    return checked, asked_for


def _follow_what_will_change(
    asked_for: set[str], entries: Mapping[str, Entry], folder: Folder, survey: SurveyForProbe, outputs: CMakeOutputs
) -> None:
    """Has the build also ask for the commands and objects that are made from an output which is about to change.

    Not every build tool can be told that an object depends on a kernel, or a command on what it has read.
    """
    changing = set(asked_for)
    while more := {name for name, one in entries.items() if one.made_from & changing} - changing:
        changing |= more
    for name, one in entries.items():
        if one.embeds & changing and (record := folder.store.read(name)):
            outputs.drop(record)
    for output in survey.key_files:
        if folder.store.path(output) in changing - asked_for:
            outputs.ask_for(output)


def _tidy_scratch(scratch: str, entries: Iterable[Entry]) -> None:
    needed = {path for entry in entries for path in entry.scratch_files}
    for name in files.list_folder(scratch):
        if f"{scratch}/{name}" not in needed and not name.endswith(SUSPECT):
            files.remove_tree(f"{scratch}/{name}")


def _unchanged(index: Index, stats: dict[str, Stat | None], disk: Disk) -> dict[str, Entry]:
    """The index's entries for the records that have not changed, and that name no file which has."""
    changed = {path for path, stat in index.stats.items() if disk.stat(path) != stat}
    changed.update(path for path, folder in index.searched.items() if again(folder, disk).digest != folder.digest)
    return {
        name: entry
        for name, entry in index.entries.items()
        if entry.stat == stats.get(name) and (not changed or changed.isdisjoint((*entry.paths, *entry.searched)))
    }


def _new_index(entries: Mapping[str, Entry], last: Index, folder: Folder, survey: SurveyForProbe, disk: Disk) -> Index:
    paths = {path for entry in entries.values() for path in entry.paths}
    searched, known = {path for entry in entries.values() for path in entry.searched}, last.searched
    return Index(
        survey.setup_digest,
        survey.policy_digest,
        lstat(folder.survey),
        lstat(folder.store.list_file),
        entries,
        {path: disk.settled_stat(path) for path in paths},
        {one: again(known[one], disk) if one in known else describe(one, SEARCHED, OTHER, disk) for one in searched},
    )


def _changed_records(names: Collection[str], entries: Container[str], store: FolderStore) -> dict[str, Record] | None:
    """Of all the records' `names`, reads those that have no entry. None if a record has been lost."""
    records = {name: record for name in names if name not in entries and (record := store.read(name))}
    is_whole = all(name in entries or name in records for name in (*names, *map(store.path, store.outputs())))
    return records if is_whole else None


def review(folder: Folder, survey: SurveyForProbe, known: Origins, disk: Disk) -> Mapping[str, Entry] | None:
    """Has the build tool ask for each step that is not fresh, and returns the entries of the new index.

    Returns None if a record has been lost, since it is then unknown what some output was made from.
    """
    store, index = folder.store, state.load(folder.index, Index) or Index()
    outputs = CMakeOutputs(folder, survey.key_files, disk)
    is_after_a_configure = index.survey_stat != lstat(folder.survey)
    if is_after_a_configure:
        store.forget([path for path in store.outputs() if not os.path.lexists(path)])
        outputs.correct_dates(store.outputs())
    stats = {path: lstat(path) for path in store.record_files()}
    entries = _unchanged(index, stats, disk) if index.setup_digest == survey.setup_digest else {}
    is_the_same = index.list_stat == lstat(store.list_file) and len(index.entries) == len(entries) == len(stats)
    if is_the_same and not is_after_a_configure:
        return entries

    records = _changed_records(stats, entries, store)
    if records is None or store.id() != survey.store_id:
        return None
    checked, asked_for = _act_on(records, folder, survey, outputs, index.policy_digest != survey.policy_digest)
    entries.update((name, Entry(stats[name], record.scratch_files)) for name, record in records.items())
    entries.update((name, _entry(record, stats[name], folder, known)) for name, record in checked.items())
    if is_after_a_configure:
        _tidy_scratch(folder.scratch, entries.values())
    _follow_what_will_change(asked_for, entries, folder, survey, outputs)
    state.save(folder.index, _new_index(entries, index, folder, survey, disk))
    return entries
