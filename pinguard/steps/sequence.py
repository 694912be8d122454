"""What every step does around its own work: a command (step.py), a link (link.py) or a derived file (derive.py)."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pinguard.records.reasons import Reason
from pinguard.records.record import Record
from pinguard.records.store import Store
from pinguard.steps.output import HELD
from pinguard.system import files
from pinguard.system.lock import locked
from pinguard.toolchain.baseline import Baseline
from pinguard.toolchain.moves import has_moved
from pinguard.values.errors import refusal
from pinguard.values.findings import printable

EXPLAIN = "PINGUARD_EXPLAIN"


class Outcome(NamedTuple):
    result: subprocess.CompletedProcess[Any]
    record: Record | None = None  # None if the command failed or wrote nothing, or if nobody would keep one
    named: Sequence[str] = ()  # the files that the command names, and the headers that it read

    @property
    def status(self) -> int:
        return self.result.returncode


class RunAgain(Exception):
    """What the command has just written cannot be stamped, and another run will mend that.

    So it is when a source was edited during the compile, or when a compiler cache may have handed out old code.
    """


def explain(output: str, verb: str, reason: Reason | None) -> None:
    if os.environ.get(EXPLAIN, "0") not in ("", "0"):
        print(printable(f"pinguard: {os.path.basename(output)}: {verb}, since {reason}"), file=sys.stderr, flush=True)


def require_no_move(baselines: Iterable[Baseline], output: str) -> None:
    for baseline in filter(has_moved, baselines):
        # No waiver lifts this: nothing says which of the two states the output was built from.
        reason = "it changed while the build was running"
        raise refusal("drift", baseline.seen.name, reason, "build again", files.shown(output))


@contextmanager
def alone(output: str) -> Iterator[None]:
    """For an output that other processes may ask for at the same time."""
    if os.environ.get(HELD) == output:
        yield
    else:
        with locked(files.hidden_beside(output, ".pinguard-lock")):
            yield


def keeping_a_record(
    store: Store, output: str, target_set: str, earlier: Record | None, make: Callable[[], Outcome]
) -> Outcome:
    """The store notes that the step is running, so that its output is not trusted if it is killed."""
    store.begin(output, target_set)
    try:
        outcome = make()
    except Exception:  # and not KeyboardInterrupt, which may leave the output as a kill would
        store.undo(output, earlier)
        raise
    if outcome.record:
        store.save(outcome.record._replace(target_set=target_set))
    else:
        store.undo(output, earlier)
    return outcome
