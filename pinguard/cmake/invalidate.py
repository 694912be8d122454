"""Dropping now, from outside CMake, what the next build would drop."""

import os
from collections.abc import Iterator

from pinguard.cmake import declared as declarations
from pinguard.cmake import survey as surveys
from pinguard.cmake.building import rejected
from pinguard.cmake.building.outputs import CMakeOutputs
from pinguard.cmake.cache import compilers, entries, text
from pinguard.cmake.folder import Folder
from pinguard.judge.stamped import Judge
from pinguard.records.check import RERUN, check
from pinguard.records.record import DONE, Record
from pinguard.stamps import reader
from pinguard.system import files
from pinguard.system.disk import Disk
from pinguard.values.errors import PinguardError, Unreadable


def _against_the_pins(record: Record, survey: surveys.Survey) -> list[str]:
    """What its stamps show even where the new toolchain is not installed yet. A restamp may mend a git pin's move."""
    if not reader.has_stamps(record.output.path):
        return []
    verdict = Judge(survey.scope.pins).binary(reader.read_file(record.output.path))
    findings = (one for one in survey.scope.report(verdict.findings).findings if one.code == "stale" and not one.waived)
    can_be_restamped = not record.obstacle_to_a_restamp
    checkouts = {name for name, install in record.toolchain.items() if install and install.is_checkout}
    return [one.detail() for one in findings if not (can_be_restamped and one.subject in checkouts)]


def _stale(records: list[Record], survey: surveys.Survey) -> Iterator[tuple[str, list[str]]]:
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


def _to_remove(folder: Folder, outputs: CMakeOutputs, survey: surveys.Survey) -> tuple[dict[str, list[str]], bool]:
    """Each output with its reasons; and whether any of them is stale, and not just against a new rule."""
    records = [record for record in folder.store.records() if record.state == DONE and outputs.is_ours(record)]
    stale, against_rules = dict(_stale(records, survey)), rejected.by_new_rules(records, survey)
    reasons = {record.output.path: [finding.detail() for finding in findings] for record, findings in against_rules}
    return {**reasons, **stale}, bool(stale)


def invalidate(build_dir: str, dry_run: bool = False) -> list[str]:
    """One line for each cause and each removal; none if nothing is stale."""
    folder = Folder(build_dir)
    declared = declarations.load(folder)
    path = os.path.join(folder.build_dir, text.NAME)
    try:
        cache_text = files.read_listing(path)
    except Unreadable as error:
        raise PinguardError(f"cannot read {files.shown(path)}: {error}; run cmake on the folder first") from None
    cached = text.parse(cache_text)
    history = entries.history_in(cached)
    if history is None:
        raise PinguardError(f"{build_dir} was not configured by pinguard; run cmake on it first")

    survey = surveys.take(declared)
    now = entries.places(survey.toolchain.baselines.values())
    moves = entries.moves(history.toolchain, now)
    outputs = CMakeOutputs(folder, surveys.key_files(declared, folder))
    to_remove, has_stale = _to_remove(folder, outputs, survey)
    users = entries.set_by_the_user(cached, history, declared.cache, is_new=False)
    old = entries.OldToolkit(history.toolchain, now, declared.project)
    dropped = entries.stale(cached, users, old) if moves or has_stale else []
    checks = compilers.checks(folder.build_dir) if compilers.come_with(moves) else []
    if not dry_run and (to_remove or dropped or checks):
        folder.request_configure()
        for output in to_remove:
            files.remove_with_sidecar(output)
        if dropped:
            files.write_atomic(path, os.fsencode(text.without(cache_text, dropped)), os.stat(path).st_mode)
        if checks:
            compilers.drop_checks(folder.build_dir)

    verb = "would remove" if dry_run else "removed"
    actions = [f"{verb} {files.shown(output)}" for output in (*sorted(to_remove), *checks)]
    actions += [f"{verb} the cache entry {name}" for name in dropped]
    causes = dict.fromkeys((*moves.values(), *(reason for reasons in to_remove.values() for reason in reasons)))
    return [*causes, *actions] if actions else []
