"""Which of a build folder's outputs have to go, where it takes the judge to say so.

A record shows neither a new rule nor what another program has written in an output's place. The probe's review asks
about both. `invalidate` drops now, from outside CMake, what the next build would drop.
"""

from __future__ import annotations

import os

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
    """Those that the build must make again, though `check` sees no reason.

    The outputs of `foreign` were written by another build folder, or by a command such as strip. An edit by hand is
    kept. Those of `others` may be rejected by a new rule, or because a waiver has ended.
    """
    survey = surveys.take(declarations.load(folder))

    def is_spoiled(record: Record) -> bool:
        path = record.output.path
        has_lost_its_stamps = outputs.is_ours(record) and not reader.has_stamps(path)
        return has_lost_its_stamps or not os.path.getsize(path) or bool(_findings(record, survey, checks_sources=True))

    return [*filter(is_spoiled, foreign), *(record for record in others if _findings(record, survey))]


def _reasons_to_remove(record: Record, survey: Survey, disk: Disk) -> list[str]:
    """The stamps show a stale output even where the new toolchain is not installed yet."""
    plan = survey.plans[record.target_set]
    decision = check(record, plan.now, disk)
    checkouts = [name for name, install in record.toolchain.items() if install and install.is_checkout]
    mended_by_a_restamp = [] if record.obstacle_to_a_restamp else checkouts
    findings = [
        one for one in _findings(record, survey) if one.code != "stale" or one.subject not in mended_by_a_restamp
    ]
    reasons = [one.detail() for one in findings if one.code == "stale" or decision.action in (FRESH, FOREIGN)]
    # A toolchain that is off its pins says nothing of what a build would make.
    if not reasons and decision.action == RERUN and survey.scope.report(plan.findings).ok:
        return [str(decision.reason)]
    return reasons


def _to_remove(folder: Folder, declared: declarations.Declared, survey: Survey) -> dict[str, list[str]]:
    """Each output, with the reasons."""
    disk, outputs = Disk(), CMakeOutputs(folder, surveys.key_files(declared, folder))
    records = (one for one in folder.store.records() if one.state == DONE and one.target_set in survey.plans)
    found = {
        record.output.path: _reasons_to_remove(record, survey, disk) for record in filter(outputs.is_ours, records)
    }
    return {path: reasons for path, reasons in found.items() if reasons}


def invalidate(build_dir: str, dry_run: bool = False) -> list[str]:
    """One line for each cause and each removal; none if nothing is stale."""
    folder = Folder(build_dir)
    declared, cached = declarations.load(folder), cmake_cache.saved(folder.build_dir)
    kept = user_settings.kept_in(cached)
    if kept is None:
        raise PinguardError(
            f"{build_dir} has no {cmake_cache.FILE_NAME} that pinguard configured; run cmake on it first"
        )

    survey = surveys.take(declared)
    now = cmake_cache.places(survey.toolchain.baselines.values())
    moves, to_remove = cmake_cache.moves(kept.toolchain, now), _to_remove(folder, declared, survey)
    users = {*kept.given, *user_settings.edited(kept, cached, declared)}
    old = cmake_cache.OldToolkit(kept.toolchain, now, declared.project)
    dropped = cmake_cache.stale(cached, users, kept.early, old, is_whole=False) if moves else []
    checks = cmake_cache.compiler_checks(folder.build_dir) if cmake_cache.moves_the_compilers(moves) else []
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
    causes = dict.fromkeys((*moves.values(), *(reason for reasons in to_remove.values() for reason in reasons)))
    return [*causes, *actions] if actions else []
