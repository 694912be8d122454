"""Outputs that the judge rejects, though their records say nothing against them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from pinguard.checking.checker import Batch, Checker
from pinguard.cmake import declared as declarations
from pinguard.cmake import survey as surveys
from pinguard.cmake.building.outputs import CMakeOutputs
from pinguard.cmake.folder import Folder
from pinguard.cmake.survey import Survey
from pinguard.records.check import FOREIGN, FRESH, check
from pinguard.records.record import Record
from pinguard.sources.changes import Comparer
from pinguard.stamps import reader
from pinguard.system.disk import Disk
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding


def _findings(record: Record, survey: Survey, tree: Comparer | None = None) -> list[Finding]:
    scope, path = survey.scope, record.output.path
    checker = Checker(scope._replace(platforms=()), survey.plans[record.target_set].used, building=True, tree=tree)
    batch = Batch(checker, deep=True)
    try:
        found, _ = batch.add_file(path)
    except Unreadable:
        return []
    findings = scope.report(batch.findings).findings if found.stamps else ()
    return [finding for finding in findings if not finding.waived]


def by_new_rules(records: Iterable[Record], survey: Survey) -> Iterator[tuple[Record, list[Finding]]]:
    """Those that nothing would make the build run again, but that a new rule or an ended waiver now rejects."""
    disk = Disk()
    for record in records:
        if record.target_set not in survey.conditions:
            continue
        is_current = check(record, survey.conditions[record.target_set], disk).action in (FRESH, FOREIGN)
        if is_current and (findings := _findings(record, survey)):
            yield record, findings


def among_foreign(records: list[Record], folder: Folder, outputs: CMakeOutputs) -> Iterator[Record]:
    """Of outputs that something else has written, those that the build must make again. An edit by hand is kept."""
    survey = surveys.take(declarations.load(folder))
    pins = survey.scope.pins
    tree = Comparer(pins.folder, pins.sources) if pins.sources else None
    for record in records:
        path = record.output.path
        has_lost_its_stamps = outputs.is_ours(record) and not reader.has_stamps(path)
        if has_lost_its_stamps or not os.path.getsize(path) or _findings(record, survey, tree):
            yield record
