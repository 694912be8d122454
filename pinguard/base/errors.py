"""The exceptions and warnings that reach users."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from pinguard.base.findings import Finding, Report, printable


class PinguardError(Exception):
    """Base of every error that pinguard raises. Raised itself for bad usage."""


class PinsError(PinguardError):
    """pins.toml, or a name that it should declare, is invalid."""


class ProgramMissing(PinguardError, FileNotFoundError):
    """A program cannot be found.

    This is also a FileNotFoundError, as from subprocess.run, so that code which catches that error keeps working.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = 2


class Rejected(PinguardError):
    """A binary or a build was refused; `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def refusal(code: str, subject: str, reason: str, fix: str, file: str | None = None) -> Rejected:
    """A rejection that no waiver lifts."""
    return Rejected(Report([Finding(code, subject, reason, fix, file)]))


class Unreadable(Exception):
    """A file cannot be read or parsed. Internal: callers turn it into a finding or a PinsError."""


class Missing(Unreadable):
    """There is no such file."""


class ChangedSinceStamped(Unreadable):
    """The file's sidecar is intact, but was written for another content than the file has now."""


def print_warnings() -> None:
    """For pinguard's own processes: warnings go to stderr as plain text, whatever PYTHONWARNINGS says."""
    warnings.filterwarnings("default", module="pinguard$")
    warnings.showwarning = lambda message, *_, **__: print(
        *map(printable, f"warning: {message}".split("\n")), sep="\n", file=sys.stderr
    )


def warn(message: str, insists: bool = False) -> None:
    """Issues a Python warning.

    With `insists`, the message reaches stderr even if Python's filters drop the warning, or `logging` captures it.
    """
    shown: dict[Any, Any] = {}  # a new registry each time, or the default filter would show a warning only once
    warnings.warn_explicit(message, UserWarning, "pinguard", 0, module="pinguard", registry=shown)
    is_captured = getattr(warnings.showwarning, "__module__", "") == "logging"
    if insists and sys.stderr and (is_captured or (message, UserWarning, 0) not in shown):
        print(f"pinguard: warning: {message}", file=sys.stderr)
