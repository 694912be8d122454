"""Making a build tool run a step again, without removing anything that is not provably that step's."""

from __future__ import annotations

import os

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.freshness.check import RERUN, RESTAMP, Conditions, Decision, check
from pinguard.freshness.record import Record, again


class Outputs:
    """The files that a build has made. A subclass adds what is special about its build tool."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk

    def is_the_build_tools(self, path: str) -> bool:
        """Whether the file lies in one of the build tool's own folders, into which nobody writes by hand."""
        return False

    def is_ours(self, record: Record) -> bool:
        """Whether the output is there, and is as the step left it."""
        output = record.output
        if not os.path.isfile(output.path):
            return False
        return self.is_the_build_tools(output.path) or again(output, self.disk).digest == output.digest

    def remove(self, path: str) -> None:
        files.remove_with_sidecar(path)

    def ask_for(self, path: str) -> None:
        """Backdates the file, so that the build tool asks for its step. The step may then find the file fresh."""
        if os.path.isfile(path):
            files.backdate(path)

    def drop(self, record: Record) -> None:
        """Removes the output if it is as the step left it. Any other file in its place is only backdated."""
        if self.is_ours(record):
            self.remove(record.output.path)
        else:
            self.ask_for(record.output.path)

    def drop_or_backdate(self, record: Record, now: Conditions) -> Decision:
        """Drops an output whose command has to run again, and backdates one that needs a new stamp.

        Returns the decision of `check`. An output that something else has written is left to the caller.
        """
        decision = check(record, now, self.disk)
        if decision.action == RERUN:
            self.drop(record)
        elif decision.action == RESTAMP:
            self.ask_for(record.output.path)
        return decision
