"""What every step does around its own work: a command (step.py), a link (link.py) or a derived file (derive.py)."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.errors import refusal
from pinguard.base.findings import printable
from pinguard.base.lock import locked
from pinguard.freshness.reasons import Reason
from pinguard.freshness.record import Record
from pinguard.freshness.store import Store
from pinguard.pins.baseline import Baseline, has_moved
from pinguard.steps.output import HELD

EXPLAIN = "PINGUARD_EXPLAIN"
_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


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


class _Ended(BaseException):
    pass


def _unwind(number: int, _: object) -> None:
    raise _Ended(number)


@contextmanager
def unwinding() -> Iterator[None]:
    """Lets SIGTERM, SIGHUP and SIGQUIT unwind the stack, as SIGINT does, before they end the process.

    A handler of the program's own stays, and only the main thread can have one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [one for one in _ENDING if is_main and signal.getsignal(one) == signal.SIG_DFL]
    received = 0
    try:
        for number in numbers:
            signal.signal(number, _unwind)
        yield
    except _Ended as ended:
        received = ended.args[0]
        raise
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            os.kill(os.getpid(), received)
