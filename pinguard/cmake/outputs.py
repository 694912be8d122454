"""Finding the files that guarded steps wrote and that no longer hold."""

import os
from collections.abc import Iterable, Iterator

from pinguard.checking.checker import Batch, Checker
from pinguard.cmake.marks import Mark
from pinguard.cmake.survey import Survey
from pinguard.judge.stamped import Judge
from pinguard.stamps import binary, reader
from pinguard.stamps.stamp import decode
from pinguard.steps import inputs
from pinguard.system.digest import of_file
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding


def _objections(path: str, unit: str, survey: Survey) -> list[Finding]:
    used = survey.plans[unit].used
    batch = Batch(Checker(survey.scope._replace(platforms=()), used, building=True), deep=True)
    try:
        with reader.Opened(path) as opened:
            found = opened.read()
            if found.stamps:
                batch.add(path, found, opened.source)
    except Unreadable:
        return []
    return [finding for finding in survey.scope.report(batch.findings).findings if not finding.waived]


def condemned(made: Iterable[Mark], survey: Survey) -> Iterator[tuple[str, list[str]]]:
    """Files that the build tool deems up to date, but that a new rule or an ended waiver now rejects."""
    for path, unit, stamp in ((mark.output, mark.unit, mark.stamp) for mark in made):
        is_current = unit in survey.plans and survey.plans[unit].stamp.encode() == stamp
        if is_current and (findings := _objections(path, unit, survey)):
            yield path, [finding.detail() for finding in findings]


def stale(made: Iterable[Mark], survey: Survey) -> Iterator[tuple[str, list[str]]]:
    """Files that were built from other dependencies than a build would use now, each with the reasons."""
    judge = Judge(survey.scope.pins)
    for mark in made:
        stamp, planned = decode(mark.stamp.encode()), survey.plans.get(mark.unit)
        report = survey.scope.report(judge.binary(binary.Binary(binary.DATA, (stamp,))).findings)
        reasons = [finding.detail() for finding in report.findings if finding.code == "stale" and not finding.waived]
        if not reasons and planned and planned.stamp != stamp and survey.scope.report(planned.findings).ok:
            before = dict(stamp.pins)
            reasons = [
                f"{name}  built with {before[name].describe('build')}, now {now.describe('build')}"
                for name, now in planned.stamp.pins
                if before.get(name, now) != now
            ]
        if reasons:
            yield mark.output, reasons


def replaced(marks: Iterable[Mark], survey: Survey) -> Iterator[str]:
    """Of files that were written by something else, those that the build must make again. A hand's edit is kept."""
    for mark in (one for one in marks if one.unit in survey.plans):
        has_lost_its_sidecar = of_file(mark.output) == mark.content and not inputs.read([mark.output]).stamped
        if has_lost_its_sidecar or not os.path.getsize(mark.output) or _objections(mark.output, mark.unit, survey):
            yield mark.output
