"""Findings, and the report that holds them."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple, Optional

_UNDETERMINED = frozenset({"unstamped", "unreadable", "unverified"})
BUILD_COMMAND = "(cmake --build)"  # stands in a fix until `Scope.report` puts the project's own command there
REBUILD = f"rebuild it {BUILD_COMMAND}"
_SHOWN_OF_A_GROUP = 3


class Finding(NamedTuple):
    """One disagreement between the pins, the toolchain and a stamp."""

    code: str
    subject: str
    reason: str
    fix: str
    file: Optional[str] = None
    expected: Optional[str] = None
    found: Optional[str] = None
    waived: bool = False
    line: Optional[int] = None
    platform: Optional[str] = None

    def heading(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        what = self.code + (f" for {self.platform}" if self.platform else "")
        return (f"{place}: {what}" if place else what) + (" (waived)" if self.waived else "")

    def detail(self) -> str:
        text = f"{self.found}: {self.reason}" if self.code == "rule" and self.found else self.reason
        return text if self.subject == self.code else f"{self.subject}  {text}"


class Report:
    """Every finding of one check. True when nothing but waived findings remains."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._findings = tuple(dict.fromkeys(findings))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._findings

    @property
    def ok(self) -> bool:
        return all(finding.waived for finding in self._findings)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "findings": [finding._asdict() for finding in self._findings]}

    def __bool__(self) -> bool:
        return self.ok

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self._findings == other._findings

    def __hash__(self) -> int:
        return hash(self._findings)

    def __repr__(self) -> str:
        return f"Report({list(self._findings)!r})"

    def __str__(self) -> str:
        return "\n".join(in_words(self._findings)) or "ok"


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Drops each finding that only repeats another with a longer reason.

    A library that was checked by itself is reported again, in that way, by each file that needs it.
    """
    reasons: dict[Finding, list[str]] = {}
    for finding in findings:
        reasons.setdefault(finding._replace(reason="", fix=""), []).append(f"{finding.reason} (")
    return [one for one in findings if not one.reason.startswith(tuple(reasons[one._replace(reason="", fix="")]))]


def once_each(findings: Iterable[Finding]) -> list[Finding]:
    """Joins the findings that differ only in their platform, so that each is printed once."""
    platforms: dict[Finding, dict[Optional[str], None]] = {}
    for finding in _without_repeats(list(findings)):
        platforms.setdefault(finding._replace(platform=None), {})[finding.platform] = None
    return [one._replace(platform=", ".join(filter(None, names)) or None) for one, names in platforms.items()]


def in_words(findings: Iterable[Finding], most: int = _SHOWN_OF_A_GROUP) -> list[str]:
    """The findings as printable lines.

    Files with the same findings make one group, and at most `most` files of a group are named.
    """
    groups: dict[str, list[Finding]] = {}
    for finding in once_each(findings):
        groups.setdefault(finding.heading(), []).append(finding)
    alike: dict[tuple[str, ...], dict[str, str]] = {}
    for heading, group in groups.items():
        body = [f"  {finding.detail()}" for finding in group] + [f"  fix: {finding.fix}" for finding in group]
        first = group[0]
        what = first._replace(file="any file").heading() if first.file and first.line is None else heading
        alike.setdefault((what, *dict.fromkeys(body)), {})[heading] = first.file or ""
    lines: list[str] = []
    for (_, *body), files in alike.items():
        lines += (*heading_of_a_group(list(files), list(files.values()), most), *body)
    return list(map(printable, lines))


def heading_of_a_group(headings: list[str], files: list[str], most: int = _SHOWN_OF_A_GROUP) -> list[str]:
    """The lines above a group of files that are alike: the headings of a few, and how many there are."""
    if len(headings) == 1:
        return headings
    if len(headings) <= most:
        return [*headings, f"({len(headings)} files alike)"]
    parts = zip(*(name.split("/")[:-1] for name in files))
    shared = "/".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, parts))
    where, named = f", in {shared}" if shared else "", headings[: most - 2]
    return [*named, f"and {len(headings) - len(named)} more ({len(headings)} files alike{where})"]


def exit_status(report: Report) -> int:
    codes = {finding.code for finding in report.findings if not finding.waived}
    if not codes:
        return 0
    return 3 if codes <= _UNDETERMINED else 1


def printable(text: str) -> str:
    """Escapes text, so that it cannot move a terminal's cursor, start a line, or be a command to a CI runner."""
    text = text.replace("##[", "\\x23#[")
    if text.lstrip().startswith("::"):
        text = text.replace("::", "\\x3a:", 1)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def first_few(names: list[str], count: int = 3) -> str:
    """A list that is cut short, as in "a, b and 3 more"."""
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if len(names) > count else "")
