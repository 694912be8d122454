"""Having a build tool that goes by dates ask again for the steps whose sources have changed."""

from __future__ import annotations

import os
from contextlib import suppress

from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.records.check import FOREIGN, FRESH, Conditions
from pinguard.records.describe import again
from pinguard.records.outputs import Outputs
from pinguard.records.record import DONE, Record
from pinguard.records.store import FolderStore
from pinguard.sources import changes
from pinguard.sources.coverage import Coverage
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import Snapshot
from pinguard.stamps import reader
from pinguard.stamps.facts import UNACCOUNTED
from pinguard.system import files, state
from pinguard.system.disk import Disk, Watch, watch_on


def tell_the_build_tool(line: CommandLine, record: Record) -> None:
    """Adds the untraced files to the compile's dependency file, so that a build finds out with no `pinguard shim`."""
    path = depfile.own(line)
    if path and record.sources and record.untraced and os.path.isfile(path):
        # A folder that the build writes into is always newer than what was built in it first.
        written_to = {os.path.realpath(folder) for folder in (line.cwd, os.path.dirname(record.output.path))}
        counted = changes.paths(record.sources.root, record.untraced)
        depfile.extend(path, [one for one in counted if os.path.realpath(one) not in written_to], may_vanish=True)


def _generated_inputs(record: Record, disk: Disk) -> list[str]:
    """Not one that has changed since: an old date would hide that from the other rules that read it."""
    digests = {one for had in record.untraced.get(UNACCOUNTED, {}).values() for one in had}
    return [file.path for file in record.inputs if file.digest in digests and again(file, disk).digest == file.digest]


class _KeptOutputs(Outputs):
    """A shim's records are of any build that has used it, so nothing may be about to make an output again."""

    def remove(self, path: str) -> None:
        self.ask_for(path)


def _make_old(store: FolderStore, now: Conditions) -> bool:
    """Backdates each output that is not fresh. Returns whether that is for an untraced file, which is a move."""
    outputs, is_a_move = _KeptOutputs(Disk()), False
    for record in store.records():
        path = record.output.path
        if record.state != DONE or not record.sources:
            continue
        # A build's own `strip` leaves the stamps. Any other file in the output's place is none of our business.
        if not (outputs.is_ours(record) or reader.has_stamps(path)) or files.is_backdated(path):
            continue
        with suppress(OSError):  # it may be another account's
            is_due = outputs.review(record, now).action not in (FRESH, FOREIGN)
            if is_due and changes.of_untraced(Coverage(*record.sources), outputs.disk, record.untraced):
                is_a_move = True
                for generated in _generated_inputs(record, outputs.disk):  # their rules are to run again too
                    outputs.ask_for(generated)
    return is_a_move


def look(sources: Sources, seen_file: str, store: FolderStore, now: Conditions) -> bool:
    """Goes through the records, unless all files are as `seen_file` has them. Returns whether there was a move."""
    snapshot = Snapshot.take(sources)
    seen = watch_on(map(snapshot.coverage.path, snapshot.names))
    if state.load(seen_file, Watch) == seen:
        return False
    is_a_move = _make_old(store, now)
    state.save(seen_file, seen)
    return is_a_move
