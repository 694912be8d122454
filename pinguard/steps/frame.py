"""The one sequence of every build step: check, protect the output, run, gather evidence, stamp, clean up.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

from pinguard.steps.output import ASIDE, Output
from pinguard.steps.suspect import Suspect
from pinguard.system import files
from pinguard.toolchain.baseline import has_moved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


class Step:
    """What one sort of step does at each stage. A stage refuses the step by raising."""

    output: str
    protection = ASIDE
    suspect: Suspect | None = None  # set by `check`, where a compiler cache may store the result

    def check(self) -> None:
        """Judges the toolchain, the command and the inputs that it names."""

    def run(self, variables: dict[str, str]) -> int:
        """Writes the output, with `variables` added to the environment. Returns the exit status."""
        raise NotImplementedError

    def baselines(self) -> list[Baseline]:
        """The dependencies that must have stood still."""
        raise NotImplementedError

    def gather(self) -> None:
        """Judges what the command turned out to have read and written."""

    def stamp(self) -> bool:
        """Leaves the stamps in the output. False if that takes another run, because `gather` added to them."""
        raise NotImplementedError


def _confirm(step: Step) -> None:
    for baseline in filter(has_moved, step.baselines()):
        from pinguard.values.findings import refusal

        # No waiver lifts this: nothing says which of the two states the output was built from.
        name, output = baseline["seen"]["name"], files.shown(step.output)
        raise refusal("drift", name, "it changed while the build was running", "build again", output)


def perform(step: Step) -> int:
    with Output(step.output, step.protection) as output:
        step.check()
        output.protect()
        variables = step.suspect.mark() if step.suspect else {}
        while (status := step.run(variables)) == 0:
            output.require_written()
            _confirm(step)
            step.gather()
            if step.stamp():
                output.keep()
                break
        if step.suspect:
            step.suspect.clear(compiled=status == 0)
    return status
