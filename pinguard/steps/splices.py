"""Source code that came from ptoas, and has lost the stamp that said from which.

pypto splices ptoas's text into another file. Written plainly, that file outlives the ptoas that made it, and a compile
would stamp it with the one that is installed. Such a file is known by a helper that ptoas puts into all its output.
One that is checked in is the project's own, whatever once wrote it.
"""

from __future__ import annotations

from collections.abc import Iterable

from pinguard.base import files
from pinguard.base.folders import is_installed
from pinguard.binaries import reader
from pinguard.command import GENERATOR
from pinguard.steps.audit import Audit
from pinguard.steps.listing import HELPER, with_generated_text

_FIX = "run ptoas through `pinguard wrap`, and splice its output with `build.derive`"


def _pins_a_generator(audit: Audit) -> bool:
    return any(audit.pins.kind(name).role == GENERATOR for name in audit.pins_of_the_targets)


def _without_those_checked_in(audit: Audit, paths: list[str]) -> list[str]:
    paths = [path for path in paths if not (is_installed(path) or audit.pins.is_third_party(path))]
    if (tracked := audit.tracked(paths)) is not None:
        return sorted(set(paths) - tracked)
    return [path for path in paths if not audit.is_in_the_source_tree(path)]


def judge(audit: Audit, code: Iterable[str]) -> None:
    """`code` are the sources and headers that the step took."""
    if not _pins_a_generator(audit):
        return
    unstamped = [path for path in with_generated_text(code, audit.now().toolchain) if not reader.sidecar_of(path)]
    for path in _without_those_checked_in(audit, unstamped) if unstamped else ():
        problem = f"{files.shown(path)} has code from ptoas and no stamp, so which ptoas wrote it is unknown"
        audit.lacks_evidence(problem, f"{_FIX}; or check the file in, if no build writes it")


def judge_derived(audit: Audit, data: bytes) -> None:
    """Text from ptoas must come from an input, or the stamp that it gets here would be a guess."""
    is_explained = HELPER not in data or audit.input_stamps() or with_generated_text(audit.binaries, {})
    if _pins_a_generator(audit) and not is_explained:
        audit.lacks_evidence("it has code from ptoas, and none of its inputs has", f"{_FIX}, with that as an input")
