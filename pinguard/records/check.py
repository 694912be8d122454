"""The one place that decides whether an output has to be made again."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from pinguard.records import search
from pinguard.records.disk import GONE, Disk
from pinguard.records.record import (
    EMBEDDED,
    INCLUDED,
    OTHER,
    SEARCHED,
    SOURCE,
    STAMPS,
    STEP,
    File,
    Install,
    Record,
    Search,
    name_in_messages,
)

FRESH, RESTAMP, RERUN, FOREIGN = "fresh", "restamp", "rerun", "foreign"


class Now(NamedTuple):
    """What the step would be run with today."""

    toolchain: Mapping[str, Install]
    settings: str
    # None when nobody asks for the step to run, as for the probe. What a build tool will see to is then left to it.
    command: str | None = None
    # For a build tool that asks because of a date: the files whose dates it looks at, beside the record's inputs.
    dated_by: tuple[str, ...] | None = None


class Decision(NamedTuple):
    action: str
    reason: str = ""
    record: Record | None = None  # unless the action is RERUN: the record, with today's paths and stats


class _Changed(Exception):
    """Ends the comparison with the reason to run the command again."""


def _describe_move(name: str, then: Install, now: Install) -> str:
    if then.label != now.label:
        return f"{name} moved from {then.label} to {now.label}"
    if then.build != now.build:
        return f"{name} is another build of {now.label}"
    return f"{name} moved from {then.root} to {now.root}"


def _compare_toolchain(record: Record, now: Now) -> str:
    """Returns the reason for a new stamp, if there is one."""
    reason = ""
    for name, install in now.toolchain.items():
        then = record.toolchain.get(name)
        if name not in record.toolchain:
            move = f"{name} is pinned for it now"
        elif then and install.build and (then.build, then.root) != (install.build, install.root):
            move = _describe_move(name, then, install)
        else:
            continue  # the step does not rest on it, or it is the same, or it is absent and judged by its pin
        if not install.is_checkout:
            raise _Changed(move)
        reason = reason or move
    if not reason and record.settings != now.settings:
        return "its targets or pins.toml changed"
    return reason


def _relocated(record: Record, now: Now) -> Record:
    """With the paths that its files have today, since `sync` gives each commit a folder of its own."""
    moves = {}
    for name, then in record.toolchain.items():
        install = now.toolchain.get(name)
        if then and install and install.build and install.is_checkout:
            moves.update({then.location: install.location, then.root: install.root})
    moves = {old: new for old, new in moves.items() if old != new}
    if not moves:
        return record

    def relocate(path: str) -> str:
        old = next((old for old in moves if path == old or path.startswith(old + "/")), None)
        return path if old is None else moves[old] + path.removeprefix(old)

    return record._replace(
        inputs=tuple(file._replace(path=relocate(file.path)) for file in record.inputs),
        search=Search(*(tuple(map(relocate, paths)) for paths in record.search)),
    )


def _is_left_to_the_build_tool(file: File) -> bool:
    """It orders its own steps, though it may not know of an embedded image. And it has the dates of the rest."""
    return (file.owner == STEP and file.role != EMBEDDED) or (not file.digest and file.owner != SOURCE)


def _compare_inputs(record: Record, now: Now, disk: Disk) -> tuple[Record, list[File]]:
    """Returns the record with today's stats, and the sidecars and folders that differ. Any other change raises."""
    absent = {name for name, install in now.toolchain.items() if not install.build}
    inputs, differing = [], []
    for file in record.inputs:
        is_passed_over = file.owner in absent or (now.command is None and _is_left_to_the_build_tool(file))
        current = file if is_passed_over else disk.again(file)
        inputs.append(current)
        if current.digest == file.digest and (file.digest or is_passed_over):
            continue
        if file.role == SEARCHED or (file.role == STAMPS and current.digest != GONE):
            differing.append(file)
        else:
            what = "is gone" if current.digest == GONE else "changed" if file.digest else "changed while it was read"
            raise _Changed(f"{name_in_messages(file, now.toolchain)} {what}")
    return record._replace(inputs=tuple(inputs)), differing


def _search_again(record: Record, now: Now, disk: Disk) -> Record:
    found = search.find(record.search, record.paths(INCLUDED), disk)
    for path in sorted(set(found.rivals) ^ set(record.search.rivals)):
        owner = next((name for name, one in now.toolchain.items() if path.startswith(one.root + "/")), OTHER)
        name = name_in_messages(File(path, INCLUDED, owner, "", ""), now.toolchain)
        raise _Changed(f"{name} appeared" if path in found.rivals else f"{name} is gone")
    known = {file.path: file for file in record.inputs if file.role == SEARCHED}
    new = (disk.describe(folder, SEARCHED, OTHER) for folder in found.searched if folder not in known)
    return record._replace(inputs=(*record.inputs, *new))


def _compare_outputs(record: Record, disk: Disk) -> tuple[Record, bool]:
    """Returns the record with today's stats, and whether all that the step wrote is as it left it."""
    written = (record.output, *record.side_files)
    current = [disk.again(file) for file in written]
    for file in current:
        if file.digest == GONE:
            raise _Changed(f"{os.path.basename(file.path)} is missing")
    if [file.digest for file in current] != [file.digest for file in written]:
        return record, False
    return record._replace(output=current[0], side_files=tuple(current[1:])), True


def _has_a_newer_input(record: Record, more: tuple[str, ...], disk: Disk) -> bool:
    paths = (*more, *(file.path for file in record.inputs if file.role != SEARCHED))
    built = disk.status(record.output.path)
    return built is not None and any(one and one.st_mtime_ns > built.st_mtime_ns for one in map(disk.status, paths))


def _decide(record: Record, now: Now, disk: Disk) -> Decision:
    new_stamp = _compare_toolchain(record, now)
    record, differing = _compare_inputs(_relocated(record, now), now, disk)
    if now.command not in (None, record.command):
        raise _Changed("its command changed")
    if any(file.role == SEARCHED for file in differing):
        record = _search_again(record, now, disk)
    for sidecar in (file for file in differing if file.role == STAMPS):
        new_stamp = new_stamp or f"{name_in_messages(sidecar, now.toolchain)} changed"
    record, is_intact = _compare_outputs(record, disk)

    if new_stamp:
        obstacle = record.why_no_skip or record.why_no_restamp or ("" if is_intact else "something else wrote it")
        if obstacle:
            raise _Changed(f"{new_stamp}, and {obstacle}")
        return Decision(RESTAMP, new_stamp, record)
    if not is_intact:
        return Decision(FOREIGN, "something else wrote it", record)
    if now.command is not None and record.why_no_skip:
        raise _Changed(f"it was asked for, and {record.why_no_skip}")
    if now.dated_by is not None and not _has_a_newer_input(record, now.dated_by, disk):
        # A mere touch would show here. So it is `make -B`, or a dependency that only the build tool was told of.
        raise _Changed("the build tool asked for it, though no file that it read is newer")
    return Decision(FRESH, "", record)


def check(record: Record | None, now: Now, disk: Disk) -> Decision:
    """`record` is None if it is missing or damaged."""
    if record is None:
        return Decision(RERUN, "there is no record of an earlier run")
    if not (record.is_done and record.output.digest):
        return Decision(RERUN, "its last run failed or was cut short")
    try:
        return _decide(record, now, disk)
    except _Changed as changed:
        return Decision(RERUN, str(changed))
