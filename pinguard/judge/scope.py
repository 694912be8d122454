"""What a caller asked for: the pins, the target, and which findings are waived."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Union

from pinguard.base.errors import PinguardError, Rejected, warn
from pinguard.base.fields import suggestion
from pinguard.base.findings import BUILD_COMMAND, Finding, Report
from pinguard.base.targets import Target
from pinguard.pins.kinds import KNOWN
from pinguard.pins.model import Pins

WAIVE = "PINGUARD_WAIVE"


def names(value: Union[str, Iterable[str], None]) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(dict.fromkeys(value)) if isinstance(value, Iterable) and not isinstance(value, str) else (str(value),)


class Scope(NamedTuple):
    pins: Pins
    platforms: tuple[str, ...] = ()
    features: frozenset[str] = frozenset()
    roots: Mapping[str, str] = {}
    waive: tuple[str, ...] = ()
    strict: bool = False
    soc: str = ""

    def checked(self) -> "Scope":
        self.pins.check_names("platform", self.platforms)
        self.pins.check_names("feature", sorted(self.features))
        known = list(dict.fromkeys((*self.pins.entries, *KNOWN)))
        for name in self.roots:
            if name not in known:
                raise PinguardError(f"a root is given for the unknown pin {name!r}; {suggestion(name, known)}")
        return self

    def targets(self, artifact: str) -> list[Target]:
        """The targets of a build."""
        self.pins.check_names("artifact", [artifact])
        if not self.platforms:
            raise PinguardError(f"a build needs a platform: one of {', '.join(self.pins.platforms)}")
        return [Target(platform, artifact, self.features) for platform in self.platforms]

    def waived(self) -> set[str]:
        """The codes and the subjects of the findings that are waived."""
        listed = () if self.strict else (*self.waive, os.environ.get(WAIVE, ""))
        return set(" ".join(listed).replace(",", " ").split())

    def _rebuild_command(self) -> str:
        """The project's command to rebuild, in brackets. Empty if it is unknown."""
        if self.pins.rebuild:
            return f"({self.pins.rebuild})"
        return BUILD_COMMAND if os.path.exists(f"{self.pins.folder}/CMakeLists.txt") else ""

    def report(self, findings: Iterable[Finding]) -> Report:
        """The findings, with those that are waived marked as such, and the project's own way to rebuild."""
        waived, command = self.waived(), self._rebuild_command()
        return Report(
            finding._replace(
                waived=finding.waived or finding.subject in waived or finding.code in waived,
                fix=finding.fix.replace(f" {BUILD_COMMAND}", f" {command}".rstrip()),
            )
            for finding in findings
        )

    def enforce(self, findings: Iterable[Finding]) -> Report:
        """Raises `Rejected` unless every finding is waived, and warns of the waived ones."""
        report = self.report(findings)
        if not report.ok:
            raise Rejected(report)
        warn_of_waivers(report)
        return report


def parse_roots(items: Iterable[str], folder: str) -> dict[str, str]:
    """NAME=DIR items, with each DIR taken from `folder`."""
    roots = {}
    for item in items:
        name, _, path = item.partition("=")
        if not name or not path:
            raise PinguardError(f"a root is written NAME=DIR, not {item!r}")
        roots[name] = os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
    return roots


def warn_of_waivers(report: Report) -> None:
    waived = Report(finding for finding in report.findings if finding.waived)
    if waived.findings:
        warn(str(waived), insists=bool(os.environ.get(WAIVE)))  # a variable is easily left set
