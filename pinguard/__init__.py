"""Keeps stale native binaries from running."""

from typing import TYPE_CHECKING

__version__ = "0.2.0"

__all__ = ["Finding", "Guard", "PinguardError", "PinsError", "Rejected", "Report", "read_stamps"]

# The launcher imports this package once per compile, so the public names load on first use.
if TYPE_CHECKING:
    from pinguard.guard import Guard, read_stamps
    from pinguard.values.errors import PinguardError, PinsError, Rejected
    from pinguard.values.findings import Finding, Report
else:
    _HOMES = {
        "Finding": "values.findings",
        "Guard": "guard",
        "PinguardError": "values.errors",
        "PinsError": "values.errors",
        "Rejected": "values.errors",
        "Report": "values.findings",
        "read_stamps": "guard",
    }

    def __getattr__(name: str) -> object:
        if name == "build":
            return __import__("pinguard.build", fromlist=["wrap"])
        if name not in _HOMES:
            raise AttributeError(f"module 'pinguard' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"pinguard.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> "list[str]":
        return sorted({*globals(), *__all__})
