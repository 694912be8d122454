"""Keeps stale native binaries from running.

A *pin* is a dependency with the version or commit that pins.toml requires of it. A *target* is a platform, an artifact
and a set of features, and not a CMake target. A build gives each binary a *stamp* of what it was really built from.
The *judge* (judge/) compares stamps with pins, and gives *findings*.

guard.py is the way in for a load, and build.py for a build. steps/ runs one command of a build, freshness/ says whether
it has to run, and cmake/ does both for a whole CMake build.
"""

from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = ["Finding", "Guard", "PinguardError", "PinsError", "Rejected", "Report", "read_stamps"]

# The launcher imports this package once per compile, so the public names load on first use.
if TYPE_CHECKING:
    from pinguard.base.errors import PinguardError, PinsError, Rejected
    from pinguard.base.findings import Finding, Report
    from pinguard.guard import Guard, read_stamps
else:
    _HOMES = {
        "Finding": "base.findings",
        "Guard": "guard",
        "PinguardError": "base.errors",
        "PinsError": "base.errors",
        "Rejected": "base.errors",
        "Report": "base.findings",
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
