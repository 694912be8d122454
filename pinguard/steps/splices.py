"""Source code that came from ptoas, and has lost the stamp that said from which.

pypto splices ptoas's text into another file. Written plainly, that file outlives the ptoas that made it, and a compile
would stamp it with the one that is installed. Such a file is known by a helper that ptoas puts into all its output.
One that is checked in is the project's own, whatever once wrote it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pinguard.base import files
from pinguard.base.folders import is_installed
from pinguard.binaries import device, reader
from pinguard.binaries.view import of_bytes
from pinguard.command import GENERATOR
from pinguard.freshness.snapshot import tracked_by_git

if TYPE_CHECKING:  # a plain compile in a CMake target asks `with_the_helper`, and must not import the judge
    from pinguard.steps.audit import Audit

HELPER = b"ptoas_auto_sync_tail"
_FIX = "run ptoas through `pinguard wrap`, and splice its output with `build.derive`"


def with_the_helper(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if device.first_containing(of_bytes(HELPER), [path])]


def _pins_a_generator(audit: Audit) -> bool:
    return any(audit.pins.kind(name).role == GENERATOR for name in audit.pins_of_the_targets)


def _without_those_checked_in(audit: Audit, paths: list[str]) -> list[str]:
    paths = [path for path in paths if not (is_installed(path) or audit.pins.is_a_third_partys(path))]
    if audit.has_git:
        return sorted(set(paths) - tracked_by_git(paths))
    return [path for path in paths if not audit.is_in_the_source_tree(path)]


def judge(audit: Audit, code: Iterable[str]) -> None:
    """`code` are the sources and headers that the step took."""
    if not _pins_a_generator(audit):
        return
    unstamped = [path for path in with_the_helper(code) if not reader.sidecar_of(path)]
    for path in _without_those_checked_in(audit, unstamped) if unstamped else ():
        problem = f"{files.shown(path)} has code from ptoas and no stamp, so which ptoas wrote it is unknown"
        audit.lacks_evidence(problem, f"{_FIX}; or check the file in, if no build writes it")


def judge_derived(audit: Audit, data: bytes) -> None:
    """Text from ptoas must come from an input, or the stamp that it gets here would be a guess."""
    if HELPER in data and _pins_a_generator(audit) and not (audit.input_stamps() or with_the_helper(audit.binaries)):
        audit.lacks_evidence("it has code from ptoas, and none of its inputs has", f"{_FIX}, with that as an input")
