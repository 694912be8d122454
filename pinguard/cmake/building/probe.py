"""The probe, with which every build begins.

It first asks whether anything has moved since the last configure, and if so has the folder configured again. Then it
reviews the records (review.py). While nothing has changed it only looks at the stats of files, so whatever imports the
judge is imported late.
"""

from __future__ import annotations

import os
import sys

from pinguard.cmake.building.review import review
from pinguard.cmake.configuring import files_read
from pinguard.cmake.folder import Folder, SavedSurvey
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


def _answers_differently(script: Baseline) -> bool:
    try:
        status, output = process.ask([script.seen.source, "--version"])
    except Unreadable:
        return True
    return bool(status) or script.seen.answer not in map(bytes.strip, output.splitlines())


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
    return folder.load_survey()


def _current_survey(folder: Folder) -> SavedSurvey | None:
    """None if the folder must be configured again."""
    saved = folder.load_survey()
    if saved is None or sealed.read(folder.plans) is None or of_file(folder.declared) != saved.declared_digest:
        return _survey_again(folder, ask_again=True)
    changed = [one for one in saved.baselines if one.watch.changed()]
    scripts = [] if _has_asked_the_scripts(folder) else [one for one in saved.scripts if one not in changed]
    is_swapped = any(map(_answers_differently, scripts))  # a survey asks those whose files have changed
    if not (is_swapped or changed or saved.watch.changed()):
        return saved
    survey = _survey_again(folder, ask_again=is_swapped)
    # A pin that has moved and moved back may have done so during a configure that only repeated its answers.
    return None if survey and any(map(has_moved, changed)) else survey


def _is_ready(folder: Folder, survey: SavedSurvey | None) -> bool:
    """Does all that a build needs before it starts. False if it takes a configure first."""
    if survey is None or not all(map(os.path.exists, survey.sub_builds)):
        return False
    if survey.sources and files_read.current(folder, survey.sources, survey.is_ninja) is None:
        return False
    if not review(folder, survey):
        files.remove(folder.store.list_file)  # the configure then begins a new list, and has every step asked for
        return False
    for done in survey.sub_builds.values():  # only a sub-build's own build tool knows what it lacks
        for path in done:
            files.remove(path)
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
        if status or _is_ready(folder, folder.load_survey()):
            return status
    raise PinguardError(f"the toolchain or a CMake file changed during each of {_CONFIGURES} configures; build again")


def probe(folder: Folder, configure_command: list[str]) -> int:
    """`configure_command` is empty under Ninja."""
    survey = _current_survey(folder)
    if survey and _is_ready(folder, survey):
        sys.stderr.write(survey.warnings)
        return 0
    return _configure(folder, configure_command or _configure_command_of_an_earlier_release(folder))
