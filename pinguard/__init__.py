"""Keeps stale native binaries from running.

A *pin* is a dependency with the version or commit that pins.toml requires of it. It *moves* when pins.toml requires
another, or its install changes. A *target* is a platform, an artifact and a set of features; CMake's are always called
CMake targets. A build gives each binary a *stamp* of what it was really built from. The *judge* (judge/) compares
stamps with pins, and gives *findings*.

A *step* is one command of a build (steps/). Its *record* says what it read, and from that freshness/ tells whether it
has to run again. A *restamp* gives unchanged code a new stamp.

guard.py is the way in for a load, and build.py for a build outside CMake. A CMake configure enters at
hooks/PinguardConfig.cmake, which asks cmake/__main__.py. Its build rules enter at cmake/entry.py: first the probe, and
then the launcher for each compile and link.

pytest imports pytest_plugin.py from here, and would warn if this package had been imported earlier: PYTEST_DONT_REWRITE
"""

from typing import TYPE_CHECKING

__version__ = "0.4.0"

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
