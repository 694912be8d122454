"""Which of a build folder's outputs have to go, where it takes the judge to say so.

A record shows neither a new rule nor what another program has written in an output's place. The configure asks about
the first, and the probe about the second. `invalidate` drops now, from outside CMake, what the next build would drop.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import reader
from pinguard.cmake import cmake_cache, user_settings
from pinguard.cmake import declared as declarations
from pinguard.cmake import survey as surveys
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.survey import Survey
from pinguard.freshness.check import FOREIGN, FRESH, RERUN, check
from pinguard.freshness.record import DONE, Record
from pinguard.judge.checker import Batch, Checker
from pinguard.judge.stamped import Judge


def _findings(record: Record, survey: Survey, checks_sources: bool = False) -> list[Finding]:
    scope, path = survey.scope, record.output.path
    checker = Checker(
        scope._replace(platforms=()), survey.plans[record.target_set].used, building=True, checks_sources=checks_sources
    )
    try:
        found = reader.read_file(path)
    except Unreadable:
        return []
    findings = scope.report(Batch(checker).add(path, found)[1]).findings if found.stamps else ()
    return [finding for finding in findings if not finding.waived]


def rejected_by_new_rules(records: Iterable[Record], survey: Survey) -> Iterator[tuple[Record, list[Finding]]]:
    """Those that nothing would make the build run again, but that a new rule or an ended waiver now rejects."""
    disk = Disk()
    for record in records:
        if record.target_set not in survey.conditions:
            continue
        is_current = check(record, survey.conditions[record.target_set], disk).action in (FRESH, FOREIGN)
        if is_current and (findings := _findings(record, survey)):
            yield record, findings


def rejected_among_foreign(records: list[Record], folder: Folder, outputs: CMakeOutputs) -> Iterator[Record]:
    """Of outputs that something else has written, those that the build must make again. An edit by hand is kept."""
    survey = surveys.take(declarations.load(folder))
    for record in records:
        path = record.output.path
        has_lost_its_stamps = outputs.is_ours(record) and not reader.has_stamps(path)
        if has_lost_its_stamps or not os.path.getsize(path) or _findings(record, survey, checks_sources=True):
            yield record


def _against_the_pins(record: Record, survey: Survey) -> list[str]:
    """What its stamps show even where the new toolchain is not installed yet. A restamp may mend a git pin's move."""
    if not reader.has_stamps(record.output.path):
        return []
    verdict = Judge(survey.scope.pins).binary(reader.read_file(record.output.path))
    findings = (one for one in survey.scope.report(verdict.findings).findings if one.code == "stale" and not one.waived)
    can_be_restamped = not record.obstacle_to_a_restamp
    checkouts = {name for name, install in record.toolchain.items() if install and install.is_checkout}
    return [one.detail() for one in findings if not (can_be_restamped and one.subject in checkouts)]


def _stale(records: list[Record], survey: Survey) -> Iterator[tuple[str, list[str]]]:
    """The outputs that a build would make anew, each with the reasons."""
    disk = Disk()
    for record in records:
        reasons, plan = _against_the_pins(record, survey), survey.plans.get(record.target_set)
        # A toolchain that is off its pins says nothing of what a build would make.
        if not reasons and plan and survey.scope.report(plan.findings).ok:
            decision = check(record, survey.conditions[record.target_set], disk)
            reasons = [str(decision.reason)] if decision.action == RERUN else []
        if reasons:
            yield record.output.path, reasons


def _to_remove(folder: Folder, outputs: CMakeOutputs, survey: Survey) -> tuple[dict[str, list[str]], bool]:
    """Each output with its reasons; and whether any of them is stale, and not just against a new rule."""
    records = [record for record in folder.store.records() if record.state == DONE and outputs.is_ours(record)]
    stale, against_rules = dict(_stale(records, survey)), rejected_by_new_rules(records, survey)
    reasons = {record.output.path: [finding.detail() for finding in findings] for record, findings in against_rules}
    return {**reasons, **stale}, bool(stale)


def invalidate(build_dir: str, dry_run: bool = False) -> list[str]:
    """One line for each cause and each removal; none if nothing is stale."""
    folder = Folder(build_dir)
    declared = declarations.load(folder)
    path = os.path.join(folder.build_dir, cmake_cache.FILE_NAME)
    try:
        cache_text = files.read_listing(path)
    except Unreadable as error:
        raise PinguardError(f"cannot read {files.shown(path)}: {error}; run cmake on the folder first") from None
    cached = cmake_cache.parse(cache_text)
    kept = user_settings.kept_in(cached)
    if kept is None:
        raise PinguardError(f"{build_dir} was not configured by pinguard; run cmake on it first")

    survey = surveys.take(declared)
    now = cmake_cache.places(survey.toolchain.baselines.values())
    moves = cmake_cache.moves(kept.toolchain, now)
    outputs = CMakeOutputs(folder, surveys.key_files(declared, folder))
    to_remove, has_stale = _to_remove(folder, outputs, survey)
    users = {*kept.given, *user_settings.edited(kept, cached, declared)}
    old = cmake_cache.OldToolkit(kept.toolchain, now, declared.project)
    dropped = cmake_cache.stale(cached, users, kept.early, old, is_whole=False) if moves or has_stale else []
    checks = cmake_cache.compiler_checks(folder.build_dir) if cmake_cache.moves_the_compilers(moves) else []
    if not dry_run and (to_remove or dropped or checks):
        folder.request_configure()
        for output in to_remove:
            files.remove_with_sidecar(output)
        if dropped:
            files.write_atomic(path, os.fsencode(cmake_cache.without(cache_text, dropped)), os.stat(path).st_mode)
        if checks:
            cmake_cache.drop_compiler_checks(folder.build_dir)

    verb = "would remove" if dry_run else "removed"
    actions = [f"{verb} {files.shown(output)}" for output in (*sorted(to_remove), *checks)]
    actions += [f"{verb} the cache entry {name}" for name in dropped]
    causes = dict.fromkeys((*moves.values(), *(reason for reasons in to_remove.values() for reason in reasons)))
    return [*causes, *actions] if actions else []
