"""The order of events in every step.

1. `check` compares the output's record with today's state. If the output is fresh, the step ends here.
2. The store notes that the step is running, and the step judges the toolchain and the command.
3. The command runs. For a restamp it does not, and the record says what it would have read.
4. The toolchain must have stood still meanwhile.
5. The step judges what was read and written, and stamps the output. Either may show that the command has to run
   again, as when a source was edited during the compile.
6. The output takes its place, and its record is saved.
"""

from __future__ import annotations

import os
import sys

from pinguard.records.check import FRESH, RERUN, RESTAMP, Conditions, Decision, check
from pinguard.records.record import Record
from pinguard.records.store import Store
from pinguard.steps.caches.compiler_cache import CompilerCache
from pinguard.steps.output import ASIDE, DISPOSABLE, HELD, Output
from pinguard.system import files
from pinguard.system.disk import Disk
from pinguard.system.lock import locked
from pinguard.system.signals import unwinding
from pinguard.toolchain.baseline import Baseline
from pinguard.toolchain.moves import has_moved
from pinguard.values.errors import refusal
from pinguard.values.findings import printable

EXPLAIN = "PINGUARD_EXPLAIN"


class Step:
    """What one sort of step does at each stage. A stage refuses the step by raising."""

    output: str
    verb = "running"  # for PINGUARD_EXPLAIN
    store: Store | None = None  # with none, the step keeps no record and always runs
    earlier: Record | None = None  # the output's record when the step began
    target_set = ""
    protection = ASIDE
    is_shared = False  # other processes may ask for the same output at the same time
    must_write = True
    leaves_its_record = False  # beside the output, whatever the store, for the steps that take that output
    cache: CompilerCache | None = None  # set by `prepare`, for a command that may go through one

    def now(self, record: Record) -> Conditions:
        """What `record` is compared with."""
        raise NotImplementedError

    def skip(self, record: Record) -> bool:
        """The output is fresh. Does what the caller still expects of the command; or returns False to have it run."""
        return False

    def protected_output(self) -> Output:
        return Output(self.output, self.protection)

    def prepare(self) -> None:
        """Judges the toolchain, the command and the inputs that it names."""

    def run(self) -> int:
        """Writes the output, and returns the exit status."""
        raise NotImplementedError

    def run_from(self, record: Record) -> None:
        """For a restamp, in place of `run`: takes the earlier output, and the record's word for what was read."""
        raise NotImplementedError

    def baselines(self) -> list[Baseline]:
        """The pins that must have stood still."""
        raise NotImplementedError

    def gather(self) -> bool:
        """Judges what the command turned out to have read and written. False if it has to run again."""
        raise NotImplementedError

    def stamp(self) -> bool:
        """Leaves the stamps in the output. False if that takes another run of the command."""
        raise NotImplementedError

    def record(self) -> Record:
        """Is asked once the output is in place, and only of a step that keeps a record."""
        raise NotImplementedError


def explain(output: str, verb: str, reason: str) -> None:
    if os.environ.get(EXPLAIN, "0") not in ("", "0"):
        print(printable(f"pinguard: {os.path.basename(output)}: {verb}, since {reason}"), file=sys.stderr, flush=True)


def _require_no_move(step: Step) -> None:
    for baseline in filter(has_moved, step.baselines()):
        # No waiver lifts this: nothing says which of the two states the output was built from.
        reason = "it changed while the build was running"
        raise refusal("drift", baseline.seen.name, reason, "build again", files.shown(step.output))


def _run_and_stamp(step: Step, output: Output, restamp: Record | None) -> int:
    while True:
        status = 0
        if restamp:
            step.run_from(restamp)
            restamp = None
        else:
            status = step.run()
        _require_no_move(step)  # after a failure too, since a move may be its cause
        if step.cache and step.cache.lost_the_output():
            continue
        if status or not (step.must_write or output.is_written()):
            return status
        output.require_written()
        if step.gather() and step.stamp():
            output.keep()
            return 0


def _make(step: Step, restamp: Record | None) -> int:
    with step.protected_output() as output:
        step.prepare()
        output.protect(keeps_content=restamp is not None)
        status = None
        try:
            status = _run_and_stamp(step, output, restamp)
        finally:
            if step.cache:
                step.cache.close(status)
    if status == 0 and step.leaves_its_record:
        Store().save(step.record())
    return status


def _check_and_skip(step: Step) -> Decision:
    """What `check` says of the output's record. If that is FRESH, the step has been skipped, and is over."""
    if step.store is None:
        return Decision(RERUN, "no record is kept of this command")
    record = step.earlier = step.store.load(step.output)
    decision = check(record, step.now(record) if record else Conditions({}, ""), Disk())
    if decision.action == FRESH and decision.record:
        if not step.skip(decision.record):
            return Decision(RERUN, "its stamps no longer pass")
        if decision.record != record:  # so that touched files are not read each time
            step.store.save(decision.record)
    return decision


def _perform(step: Step) -> int:
    decision = _check_and_skip(step)
    if decision.action == FRESH:
        return 0
    # A step that is asked for writes over a foreign output, as its command would without us.
    restamp = decision.record if decision.action == RESTAMP else None
    if step.must_write:  # and is not one of several commands for an output, which have one line between them
        explain(step.output, "restamping" if restamp else step.verb, decision.reason)
    if step.store is None:
        return _make(step, None)
    step.store.begin(step.output, step.target_set)  # if the step is killed from here on, its output is not trusted
    try:
        status = _make(step, restamp)
    except Exception:  # and not KeyboardInterrupt, which may leave the output as a kill would
        step.store.undo(step.output, step.earlier)
        raise
    if status == 0:
        step.store.save(step.record()._replace(target_set=step.target_set))
    else:
        step.store.undo(step.output, step.earlier)
    return status


def perform(step: Step) -> int:
    """Returns the command's exit status."""
    if step.protection == DISPOSABLE:
        return _perform(step)
    if step.is_shared and _check_and_skip(step).action == FRESH:
        return 0  # many ranks get a fresh output without waiting for the lock
    with unwinding():  # so that a signal brings the earlier output back
        if not step.is_shared or os.environ.get(HELD) == step.output:
            return _perform(step)
        with locked(files.hidden_beside(step.output, ".pinguard-lock")):
            return _perform(step)
