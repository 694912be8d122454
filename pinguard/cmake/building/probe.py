"""The probe, with which every build begins.

It first asks whether anything has moved since the last configure, and if so has the folder configured again. Then it
reviews the records (review.py). After an edit of a source that is all, so whatever imports the judge is imported late.
When nothing at all has changed, quiet.py answers in its place.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.cmake.building import saved_survey
from pinguard.cmake.building.quiet import Quiet, Script
from pinguard.cmake.building.review import review
from pinguard.cmake.building.saved_survey import SavedSurvey
from pinguard.cmake.configuring import files_read
from pinguard.cmake.folder import Folder
from pinguard.cmake.sources import before_a_build
from pinguard.records.disk import Disk
from pinguard.sources.snapshot import Snapshot
from pinguard.system import files, process, sealed
from pinguard.system.digest import of_file
from pinguard.toolchain.baseline import Baseline
from pinguard.toolchain.moves import has_moved
from pinguard.values.errors import PinguardError, Unreadable

_CONFIGURES = 3  # one during which the toolchain or a CMake file changed does not count


def _this_run_of_ninja() -> bytes:
    """Ninja is the parent of each command's process group. Empty where that is unknown."""
    try:
        parent = process.origin(os.getpgrp()).parent
        return b"%d %d" % (parent, process.origin(parent).started)  # with its start, since process ids are reused
    except OSError:
        return b""


def _has_asked_the_scripts(folder: Folder) -> bool:
    """Ninja probes again after it has configured, and a script can be slow to answer."""
    try:
        asker = files.read_bytes(folder.asked)
    except Unreadable:
        return False
    files.remove(folder.asked)
    return bool(asker) and asker == _this_run_of_ninja()


def _scripts(baselines: Iterable[Baseline]) -> list[Script]:
    return [Script(one.seen.source, one.seen.answer) for one in baselines]


def _survey_again(folder: Folder, ask_again: bool) -> SavedSurvey | None:
    """None unless the new survey calls for the same build rules as the last."""
    from pinguard.cmake import declared as declarations
    from pinguard.cmake import survey as surveys

    try:
        declared = declarations.load(folder)
        survey = surveys.take(declared, ask_again)
    except PinguardError:
        return None  # the configure reports it; failing here would keep Ninja from seeing a mended CMakeLists.txt
    if survey.setup_digest != declared.setup_digest or not folder.store.id():
        return None
    surveys.save(survey, declared, folder)
    return saved_survey.load(folder)


def _current_survey(folder: Folder) -> SavedSurvey | None:
    """None if the folder must be configured again."""
    saved = saved_survey.load(folder)
    if saved is None or sealed.read(folder.plans) is None or of_file(folder.declared) != saved.declared_digest:
        return _survey_again(folder, ask_again=True)
    changed = [one for one in saved.baselines if one.watch.changed()]
    scripts = [] if _has_asked_the_scripts(folder) else [one for one in saved.scripts if one not in changed]
    is_swapped = any(map(Script.answers_differently, _scripts(scripts)))  # a survey asks those whose files have changed
    if not (is_swapped or changed or saved.watch.changed()):
        return saved
    survey = _survey_again(folder, ask_again=is_swapped)
    # A pin that has moved and moved back may have done so during a configure that only repeated its answers.
    return None if survey and any(map(has_moved, changed)) else survey


def _save_quiet(folder: Folder, survey: SavedSurvey, stats: dict[str, str], snapshot: Snapshot | None) -> None:
    """`stats` are those that this probe went by. They are compared once the watch is set, so no write is missed."""
    if not all(stats.values()):
        return
    watch, store = survey.whole_watch(), folder.store
    for path in (*stats, *survey.preloads, store.folder, store.list_file, *store.record_files()):
        watch.add(path)
    about_sources = (folder.start_time, folder.start, folder.snapshot, folder.origins) if survey.sources else ()
    for path in (folder.survey, folder.plans, folder.declared, *about_sources):
        watch.add(path)
    disk, is_watched = Disk(), snapshot is None or snapshot.add_to(watch)
    if is_watched and all(disk.stat(path) == stat for path, stat in stats.items()):
        sealed.save(folder.quiet, Quiet(watch, _scripts(survey.scripts), survey.chores))


def _prepare_the_build(folder: Folder, survey: SavedSurvey | None) -> bool:
    """Does all that a build needs before it starts. False if it takes a configure first."""
    if survey is None or not all(map(os.path.exists, survey.preloads)):
        return False
    configured = files_read.current(folder, survey.sources) if survey.sources else ()
    snapshot = before_a_build.look(folder, survey, survey.sources) if survey.sources else None
    if configured is None or (survey.sources and snapshot is None):
        return False
    index = review(folder, survey)
    if index is None:
        files.remove(folder.store.list_file)  # the configure then begins a new list, and has every step asked for
        return False
    _save_quiet(folder, survey, {**index.stats, **{file.path: file.stat for file in configured}}, snapshot)
    survey.chores.do()
    return True


def _configure_command_of_an_earlier_release(folder: Folder) -> list[str]:
    """Its rules do not hand the probe that command."""
    from pinguard.cmake import declared as declarations

    declared = declarations.load_if_any(folder)
    return declared.reconfigure if declared else []


def _configure(folder: Folder, command: list[str]) -> int:
    if not command:  # Ninja configures by itself, and then probes again
        folder.request_configure()
        files.write_atomic(folder.asked, _this_run_of_ninja())
        return 0
    # Make has already decided not to, and would be one build late.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }
    for _ in range(_CONFIGURES):
        folder.request_configure()
        status = process.run(command, environment)
        if status or _prepare_the_build(folder, saved_survey.load(folder)):
            return status
    raise PinguardError(f"the toolchain or a CMake file changed during each of {_CONFIGURES} configures; build again")


def probe(folder: Folder, configure_command: list[str]) -> int:
    """`configure_command` is empty under Ninja."""
    files.remove(folder.quiet)
    if _prepare_the_build(folder, _current_survey(folder)):
        return 0
    return _configure(folder, configure_command or _configure_command_of_an_earlier_release(folder))
