"""The exceptions that reach users."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # findings imports this module
    from pinguard.values.findings import Report


class PinguardError(Exception):
    """Base of every error that pinguard raises. Raised itself for bad usage."""


class PinsError(PinguardError):
    """pins.toml, or a name that it should declare, is invalid."""


class ProgramMissing(PinguardError, FileNotFoundError):
    """Also what subprocess.run raises, so that code written around that keeps working."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = 2


class Rejected(PinguardError):
    """A binary or a build was refused; `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class Unreadable(Exception):
    """A file cannot be read or parsed. Internal: callers turn it into a finding or a PinsError."""


class Missing(Unreadable):
    """There is no such file."""
