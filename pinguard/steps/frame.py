"""The one sequence of every build step: check, protect the output, run, gather evidence, stamp, clean up.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

from pinguard.steps.caches import Caches
from pinguard.steps.output import ASIDE, DISPOSABLE, Output
from pinguard.system import files
from pinguard.toolchain.baseline import has_moved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


class Step:
    """What one sort of step does at each stage. A stage refuses the step by raising."""

    output: str
    protection = ASIDE
    is_shared = False  # other processes may ask for the same output at the same time
    must_write = True
    caches: Caches | None = None  # set by `check`, where a compiler cache may store the result

    def is_current(self) -> bool:
        """Whether the output is already what running would give."""
        return False

    def check(self) -> None:
        """Judges the toolchain, the command and the inputs that it names."""

    def run(self) -> int:
        """Writes the output, and returns the exit status."""
        raise NotImplementedError

    def baselines(self) -> list[Baseline]:
        """The dependencies that must have stood still."""
        raise NotImplementedError

    def gather(self) -> None:
        """Judges what the command turned out to have read and written."""

    def stamp(self) -> bool:
        """Leaves the stamps in the output. False if that takes another run, after what `gather` found."""
        raise NotImplementedError

    def finish(self) -> None:
        """Notes what the output was made from, once it is in place."""


def _confirm(step: Step) -> None:
    for baseline in filter(has_moved, step.baselines()):
        from pinguard.values.findings import refusal

        # No waiver lifts this: nothing says which of the two states the output was built from.
        name, output = baseline["seen"]["name"], files.shown(step.output)
        raise refusal("drift", name, "it changed while the build was running", "build again", output)


def _attempt(step: Step, output: Output) -> int:
    while True:
        status = step.run()
        _confirm(step)  # after a failure too, since a move may be its cause
        if step.caches and step.caches.lost_the_output():
            continue
        if status or not (step.must_write or output.is_written()):
            return status
        output.require_written()
        step.gather()
        if step.stamp():
            output.keep()
            step.finish()
            return 0


def _make(step: Step) -> int:
    with Output(step.output, step.protection) as output:
        step.check()
        output.protect()
        if step.caches is None:
            return _attempt(step, output)
        status = None
        try:
            step.caches.open(step.baselines())
            status = _attempt(step, output)
        finally:
            step.caches.close(status)
        return status


def perform(step: Step) -> int:
    if step.is_current():
        return 0
    if step.protection == DISPOSABLE:
        return _make(step)
    from pinguard.steps.turn import Turn
    from pinguard.system.signals import unwinding

    with unwinding():
        if not step.is_shared:
            return _make(step)
        with Turn(step.output):
            return 0 if step.is_current() else _make(step)
