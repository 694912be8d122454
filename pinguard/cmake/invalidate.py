"""Finding the outputs of a build folder that have to be removed, in the cases that need the judge.

A record shows neither a new rule nor what another program has written in an output's place. The probe's review asks
about both. The verb `invalidate` removes at once, from outside CMake, what the next build would remove.
"""

from __future__ import annotations

import os

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import reader
from pinguard.cmake import cmake_cache, user_settings
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.declared import Declared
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


def rejected(foreign: list[Record], others: list[Record], folder: Folder, outputs: CMakeOutputs) -> list[Record]:
    """The records whose outputs the build must make again, though `check` sees no reason.

    The outputs of `foreign` were written by another build folder, or by a command such as strip. An edit by hand is
    kept. The outputs of `others` may be rejected by a new rule, or because a waiver has ended.
    """
    survey = Survey.take(Declared.load(folder))

    def is_spoiled(record: Record) -> bool:
        path = record.output.path
        has_lost_its_stamps = outputs.is_ours(record) and not reader.has_stamps(path)
        return has_lost_its_stamps or not os.path.getsize(path) or bool(_findings(record, survey, checks_sources=True))

    return [*filter(is_spoiled, foreign), *(record for record in others if _findings(record, survey))]


def _against_the_pins(record: Record, survey: Survey) -> list[Finding]:
    """The `stale` findings from the output's stamps and the pins alone, which need no installed toolchain.

    A git pin's move is left out if a restamp may mend it.
    """
    if not reader.has_stamps(record.output.path):
        return []
    checkouts = [name for name, install in record.toolchain.items() if install and install.is_checkout]
    mended = [] if record.obstacle_to_a_restamp else checkouts
    report = survey.scope.report(Judge(survey.scope.pins).binary(reader.read_file(record.output.path)).findings)
    return [one for one in report.findings if one.code == "stale" and not one.waived and one.subject not in mended]


def _reasons_to_remove(record: Record, survey: Survey, disk: Disk) -> list[str]:
    plan, findings = survey.plans[record.target_set], _against_the_pins(record, survey)
    decision = check(record, plan.now, disk)
    if not findings and decision.action in (FRESH, FOREIGN):
        findings = _findings(record, survey)
    # A toolchain that is off its pins says nothing of what a build would make.
    elif not findings and decision.action == RERUN and survey.scope.report(plan.findings).ok:
        return [str(decision.reason)]
    return [finding.detail() for finding in findings]


def _to_remove(folder: Folder, declared: Declared, survey: Survey) -> dict[str, list[str]]:
    """Each output that has to be removed, with the reasons."""
    disk, outputs = Disk(), CMakeOutputs(folder, declared.key_files(folder))
    records = (one for one in folder.store.records() if one.state == DONE and one.target_set in survey.plans)
    found = {
        record.output.path: _reasons_to_remove(record, survey, disk) for record in filter(outputs.is_ours, records)
    }
    return {path: reasons for path, reasons in found.items() if reasons}


def _stale_entries(
    cached: list[cmake_cache.CacheEntry], kept: user_settings.Settings, moves: cmake_cache.Moves, declared: Declared
) -> list[str]:
    users = {*kept.given, *user_settings.edited(kept, cached, declared)}
    return [one.name for one in cached if one.name not in users and moves.is_stale(one, kept.early, is_whole=False)]


def invalidate(build_dir: str, dry_run: bool = False) -> list[str]:
    """Removes the stale outputs and cache entries of a build folder.

    Returns one line for each cause and each removal, or no lines if nothing is stale.
    """
    folder = Folder(build_dir)
    declared, cached = Declared.load(folder), cmake_cache.saved(folder.build_dir)
    kept = user_settings.kept_in(cached)
    if kept is None:
        raise PinguardError(
            f"{build_dir} has no {cmake_cache.FILE_NAME} that pinguard configured; run cmake on it first"
        )

    survey = Survey.take(declared)
    moves = cmake_cache.Moves(kept.toolchain, list(survey.toolchain.baselines.values()), declared.project)
    to_remove = _to_remove(folder, declared, survey)
    dropped = _stale_entries(cached, kept, moves, declared) if moves.reasons else []
    checks = cmake_cache.compiler_checks(folder.build_dir) if moves.of_compilers else []
    if not dry_run and (to_remove or dropped or checks):
        folder.request_configure()
        for output in to_remove:
            files.remove_with_sidecar(output)
        for path in checks:
            files.remove_tree(path)
        if dropped:
            cmake_cache.drop_entries(folder.build_dir, dropped)

    verb = "would remove" if dry_run else "removed"
    actions = [f"{verb} {files.shown(output)}" for output in (*sorted(to_remove), *checks)]
    actions += [f"{verb} the cache entry {name}" for name in dropped]
    causes = dict.fromkeys((*moves.reasons, *(reason for reasons in to_remove.values() for reason in reasons)))
    return [*causes, *actions] if actions else []
