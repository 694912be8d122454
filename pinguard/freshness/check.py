"""Whether an output is still what its step would make: the comparison of its record with today's conditions.

Whether its stamp passes the pins and the rules is another question, which the judge answers.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from pinguard.base.disk import Disk
from pinguard.binaries.facts import BUILD_FILES
from pinguard.freshness import changes, rivals
from pinguard.freshness.reasons import Reason, Why, because, of_the_first
from pinguard.freshness.record import (
    DONE,
    EMBEDDED,
    GONE_DIGEST,
    INCLUDED,
    OTHER,
    SEARCHED,
    SOURCE,
    STAMPS,
    STEP,
    File,
    Install,
    Record,
    again,
    describe,
    name_in_messages,
)
from pinguard.freshness.sources import Coverage

FRESH, RESTAMP, RERUN, FOREIGN = "fresh", "restamp", "rerun", "foreign"


class Conditions(NamedTuple):
    """What the step would be run with today."""

    toolchain: Mapping[str, Install]
    settings: str
    command: str | None = None  # known only to a step that is asked to run
    # None unless a build tool, which goes by dates, has asked for the step. Then it holds the files beside the record's
    # inputs whose dates the tool may look at.
    dated_by: tuple[str, ...] | None = None
    # The real path of the folder of pins.toml, from which a stamp names its sources. It is not among the `settings`,
    # since those are the same in every checkout.
    project: str = ""
    build_files: str = ""  # the digest of the build files in `sources`, for an object whose stamp holds such a digest

    @property
    def is_asked_to_run(self) -> bool:
        """Whether a step is about to run. False for a caller that only inspects records, as the probe does."""
        return self.command is not None


class Decision(NamedTuple):
    action: str
    reason: Reason | None = None  # None if the action is FRESH
    record: Record | None = None  # the record with today's paths and stats; `check` gives None for RERUN


class _Changed(Exception):
    """Ends the comparison with the reason to run the command again."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def _move(name: str, then: Install, now: Install) -> Reason:
    if then.label != now.label:
        return because(Why.MOVED, name, then.label, now.label)
    if then.fingerprint != now.fingerprint:
        return because(Why.OTHER_BUILD, name, now.label)
    return because(Why.MOVED, name, then.root, now.root)


def _compare_toolchain(record: Record, now: Conditions) -> Reason | None:
    """Returns the reason for a new stamp, if there is one."""
    reason = None
    for name, install in now.toolchain.items():
        then = record.toolchain.get(name)
        if name not in record.toolchain:
            move = because(Why.NEW_PIN, name)
        elif then and install.is_found and (then.fingerprint, then.root) != (install.fingerprint, install.root):
            move = _move(name, then, install)
        else:
            continue  # the step does not use the pin, or the install is unchanged or is not on this machine
        # Only a checkout's move can leave the code as it is, since the inputs show all that was read of it. Any other
        # pin has programs and libraries that no tool lists.
        if not install.is_checkout:
            raise _Changed(move)
        reason = reason or move
    return reason


def _compare_settings(record: Record, now: Conditions) -> Reason | None:
    """Returns the reason for a new stamp, if there is one."""
    if record.settings != now.settings:
        return because(Why.SETTINGS)
    if record.sources and record.sources.root != now.project and os.path.realpath(record.sources.root) != now.project:
        return because(Why.OTHER_PROJECT)
    return None


def _relocated(record: Record, now: Conditions) -> Record:
    """The record with the paths that its inputs have today. `sync` gives each commit a folder of its own."""
    new_folders = {}
    for name, install in now.toolchain.items():
        then = record.toolchain.get(name)
        if then and install.is_found and install.is_checkout:
            pairs = (then.location, install.location), (then.root, install.root)
            new_folders.update({old: new for old, new in dict(pairs).items() if old != new})

    def relocate(path: str) -> str:
        old = next((old for old in new_folders if path == old or path.startswith(old + "/")), None)
        return path if old is None else new_folders[old] + path.removeprefix(old)

    return record.with_inputs_at(relocate) if new_folders else record


def _is_left_to_the_build_tool(file: File) -> bool:
    """Whether a caller that only inspects records should ignore this input, so that no step runs for nothing."""
    if file.owner == STEP:  # it may be about to be rebuilt, and the build tool then asks for the steps that read it
        # That does not hold behind a link, which may have been retargeted to a file with an old date. Nor does it for
        # an embedded file or an archive, of which the build tool need not know, as with -lcore.
        is_known_to_the_tool = file.role != EMBEDDED and not file.path.endswith(".a")
        return is_known_to_the_tool and os.path.realpath(file.path) == file.path
    # A file with no digest was written during the step, perhaps by the command itself in each run. It is ignored unless
    # it is a source, whose digest goes into the stamp and so must be known.
    return not file.digest and file.owner != SOURCE


def _compare_inputs(record: Record, now: Conditions, disk: Disk) -> tuple[Record, list[File]]:
    """Returns the record with today's stats, and the sidecars and folders that differ. Any other change raises."""
    absent = {name for name, install in now.toolchain.items() if not install.is_found}
    inputs, differing = [], []
    for file in record.inputs:
        is_passed_over = file.owner in absent or (not now.is_asked_to_run and _is_left_to_the_build_tool(file))
        current = file if is_passed_over else again(file, disk)
        if current.digest == GONE_DIGEST and file.owner == OTHER and file.role != SEARCHED and not now.is_asked_to_run:
            current = file  # the build may write it again, and the build tool asks for a step that lacks a file
        inputs.append(current)
        if current.digest == file.digest:
            continue
        if file.role == SEARCHED or (file.role == STAMPS and current.digest != GONE_DIGEST):
            differing.append(file)
        else:
            name = name_in_messages(file.path, now.toolchain)
            if current.digest == GONE_DIGEST:
                raise _Changed(because(Why.GONE, name))
            raise _Changed(because(Why.CHANGED if file.digest else Why.RACED, name))
    return record._replace(inputs=tuple(inputs)), differing


def _search_again(record: Record, now: Conditions, disk: Disk) -> Record:
    found = rivals.find(record.search, record.paths(INCLUDED), disk)
    if differing := set(found.rivals) ^ set(record.search.rivals):
        path = min(differing)
        raise _Changed(
            because(Why.APPEARED if path in found.rivals else Why.GONE, name_in_messages(path, now.toolchain))
        )
    known = {file.path: file for file in record.inputs if file.role == SEARCHED}
    new = (describe(folder, SEARCHED, OTHER, disk) for folder in found.searched if folder not in known)
    return record._replace(inputs=(*record.inputs, *new))


def _compare_untraced(record: Record, now: Conditions, disk: Disk) -> Reason | None:
    """Returns the reason for a new stamp, if an untraced file gives one. A change in the search for headers raises.

    A changed Makefile calls for no more than a new stamp, since its effect on the step shows in the step's command.
    """
    if not (record.sources and record.untraced):
        return None
    coverage = Coverage(*record.sources)
    if header_change := of_the_first(changes.of_headers(coverage, disk, record.untraced)):
        raise _Changed(header_change)
    if now.build_files and any(now.build_files not in had for had in record.untraced.get(BUILD_FILES, {}).values()):
        return because(Why.BUILD_FILES)
    return of_the_first(changes.of_untraced(coverage, disk, record.untraced))


def _compare_outputs(record: Record, disk: Disk) -> tuple[Record, bool]:
    """Returns the record with today's stats, and whether all that the step wrote is as it left it."""
    written = (record.output, *record.side_files)
    current = [again(file, disk) for file in written]
    for file in current:
        if file.digest == GONE_DIGEST:
            raise _Changed(because(Why.MISSING, os.path.basename(file.path)))
    if [file.digest for file in current] != [file.digest for file in written]:
        return record, False
    return record._replace(output=current[0], side_files=tuple(current[1:])), True


def _has_a_newer_input(record: Record, more: tuple[str, ...], disk: Disk) -> bool:
    paths = (*more, *(file.path for file in record.inputs if file.role != SEARCHED))
    paths += tuple(changes.paths(record.sources.root, record.untraced)) if record.sources else ()
    built = disk.stat(record.output.path)
    return built is not None and any(one and one.mtime > built.mtime for one in map(disk.stat, paths))


def _decide(record: Record, now: Conditions, disk: Disk) -> Decision:
    new_stamp = _compare_toolchain(record, now) or _compare_settings(record, now)
    record, differing = _compare_inputs(_relocated(record, now), now, disk)
    if now.is_asked_to_run and now.command != record.command:
        raise _Changed(because(Why.COMMAND))
    if any(file.role == SEARCHED for file in differing):
        record = _search_again(record, now, disk)
    sidecars = [file for file in differing if file.role == STAMPS]
    if sidecars and not new_stamp:
        new_stamp = because(Why.CHANGED, name_in_messages(sidecars[0].path, now.toolchain))
    untraced_change = _compare_untraced(record, now, disk)
    new_stamp = new_stamp or untraced_change
    record, is_intact = _compare_outputs(record, disk)

    if new_stamp:
        obstacle = record.obstacle_to_a_restamp or (None if is_intact else because(Why.FOREIGN))
        if obstacle:
            raise _Changed(new_stamp._replace(obstacle=obstacle))
        return Decision(RESTAMP, new_stamp, record)
    if not is_intact:
        return Decision(FOREIGN, because(Why.FOREIGN), record)
    if now.is_asked_to_run and record.why_no_skip:
        raise _Changed(Reason(Why.ASKED, obstacle=record.why_no_skip))
    if now.dated_by is not None and not _has_a_newer_input(record, now.dated_by, disk):
        # Nothing has changed, yet the build tool asks. A newer input would explain that: it was only touched. With
        # none, the tool has a reason that we do not know, such as `make -B` or OBJECT_DEPENDS.
        raise _Changed(because(Why.NOTHING_NEWER))
    return Decision(FRESH, None, record)


def check(record: Record | None, now: Conditions, disk: Disk) -> Decision:
    """Decides whether the output is fresh, and what to do if not. `record` is None if it is missing or damaged."""
    if record is None:
        return Decision(RERUN, because(Why.NO_RECORD))
    if record.state != DONE:
        return Decision(RERUN, because(Why.UNFINISHED))
    try:
        return _decide(record, now, disk)
    except _Changed as changed:
        return Decision(RERUN, changed.reason)
