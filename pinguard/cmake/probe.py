"""The probe, with which every build begins.

It first asks whether anything has moved since the last configure, and if so has the folder configured again. Then it
reviews the records (review.py). After an edit of a source nothing more is needed, so whatever imports the judge is
imported late. When nothing at all has changed, unchanged.py answers in its place.

After a bump in pins.toml, the survey's `setup_digest` differs, so the folder is configured again. That fails unless the
checkout is at the new commit, or pinguard_init has SYNC. The review then removes each object that read a changed header
and backdates the others, which the launcher restamps. A link is never restamped, so the library is linked again.
"""

from __future__ import annotations

import os

from pinguard.base import answers, files, process, state
from pinguard.base.answers import Answer
from pinguard.base.disk import joined, lstat, watch_on
from pinguard.base.errors import PinguardError
from pinguard.cmake import origins, regenerate
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.configure_record import ConfigureCheck
from pinguard.cmake.invocation import BY_THE_PROBE
from pinguard.cmake.origins import Origins
from pinguard.cmake.review import review
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.pins.baseline import has_moved

# The most configures that one probe runs. It repeats one during which the toolchain or a CMake file changed.
_CONFIGURES = 4


def _this_run_of_ninja() -> str:
    """A text that identifies the running Ninja, or "" if that is unknown.

    Ninja is the parent of each command's process group.
    """
    try:
        parent = process.origin(os.getpgrp()).parent
        return f" process {parent} of {process.origin(parent).started}"  # with its start, since process ids are reused
    except OSError:
        return ""


def _has_just_configured(folder: Folder) -> bool:
    """Whether this run of Ninja has probed already, and probes again after the configure that it asked for."""
    run, trigger = _this_run_of_ninja(), files.read_listing(folder.trigger, missing_ok=True)
    return bool(run) and trigger.endswith(run) and os.path.exists(folder.began)


def _survey_again(folder: Folder, ask_again: bool) -> Answer | None:
    """Takes and saves a new survey. Returns None instead if the folder must be configured again."""
    from pinguard.cmake.declared import Declared
    from pinguard.cmake.survey import Survey

    try:
        declared = Declared.load(folder)
        survey = Survey.take(declared, ask_again)
    except PinguardError:
        return None  # the configure reports it; failing here would keep Ninja from seeing a mended CMakeLists.txt
    if survey.setup_digest != declared.setup_digest or not folder.store.id():
        return None
    return survey.save(declared, folder)


def _current_survey(folder: Folder) -> Answer | None:
    """A `SurveyForProbe` with its watch. None if the folder must be configured again."""
    last = state.load(folder.survey, Answer)
    if last is None:
        return _survey_again(folder, ask_again=True)
    saved: SurveyForProbe = last.value
    holds = last.holds()
    changed = [] if holds else [one for one in saved.baselines if one.watch.changed()]
    # Scripts are slow, so none is asked twice in a build. A survey asks those whose files have changed.
    is_swapped = not _has_just_configured(folder) and saved.chores.finds_a_swap({one.seen.source for one in changed})
    if holds and not is_swapped:
        return last
    new = _survey_again(folder, ask_again=is_swapped)
    # A pin that has moved and moved back may have done so during a configure that only repeated its answers.
    return None if new and any(map(has_moved, changed)) else new


def _own_files(folder: Folder, survey: SurveyForProbe, checked: ConfigureCheck) -> list[str]:
    """The files in pinguard's folder on which the probe's result depends."""
    store = folder.store
    paths = [folder.survey, folder.configure, folder.snapshot, *survey.preloads]
    if checked.last.products:  # each configure must show whether it still writes these
        paths.append(folder.began)
    return [*paths, store.folder, store.list_file, *store.record_files()]


def _read_the_build_rules(folder: Folder, survey: SurveyForProbe, known: Origins, began: int) -> Origins:
    """Reads the build rules, which CMake wrote only after the configure's last call to us."""
    now = known._replace(layout=survey.layout).after_a_configure(folder.build_dir, began, survey.key_files)
    if now.rules.keys() != known.rules.keys():
        files.remove(folder.index)  # it lists the generated files that each step read
    state.save(folder.origins, now)
    files.remove(folder.began)
    return now


def _prepare_the_build(folder: Folder, current: Answer | None) -> bool:
    """Does all that a build needs before it starts. False if the folder must be configured first."""
    if current is None:
        return False
    survey: SurveyForProbe = current.value
    known, began = origins.load(folder), state.load(folder.began, int)
    if began is not None:
        known = _read_the_build_rules(folder, survey, known, began)
    checked, last_step = ConfigureCheck(folder, survey.sources, known, began), lstat(folder.store.folder)
    if checked.reason_to_start_over() or not known.configures or not all(map(os.path.exists, survey.preloads)):
        return False
    entries = review(folder, survey, known, checked.disk)
    if entries is None:
        files.remove(folder.store.list_file)  # the configure then begins a new list, and has every step asked for
        return False
    read = {pair for entry in entries.values() for pair in entry.read}
    now = regenerate.with_what_steps_read(known, read, checked, last_step.mtime if last_step else 0)
    now = regenerate.before_a_build(now, folder, survey, checked, is_configured=began is not None)
    if now != known:
        state.save(folder.origins, now)
    if (now.since, now.edited_at) != (known.since, known.edited_at):
        watch_on([folder.origins])  # waits until what is generated next gets a later date
    if checked.expire_if_a_copy_is_old(now):
        return False
    if not now.aside:
        watch = joined(current.watch, checked.disk.watch(), watch_on(_own_files(folder, survey, checked)))
        answers.keep(folder.quiet, (survey.chores, frozenset(survey.key_files)), watch)
    survey.chores.do()
    return True


def _configure(folder: Folder) -> int:
    from pinguard.cmake import cmake_cache

    cache = {entry.name: entry.value for entry in cmake_cache.saved(folder.build_dir)}
    if "Makefiles" not in cache.get("CMAKE_GENERATOR", ""):  # Ninja configures by itself, and then probes again
        folder.request_configure(_this_run_of_ninja())
        return 0
    # Make has checked whether to configure before it ran the probe, so the trigger would act one build late.
    command = [cache["CMAKE_COMMAND"], "-S", cache["CMAKE_HOME_DIRECTORY"], "-B", cache["CMAKE_CACHEFILE_DIR"]]
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }
    environment[BY_THE_PROBE] = folder.build_dir
    for _ in range(_CONFIGURES):
        folder.request_configure()
        status = process.run(command, environment)
        if status or _prepare_the_build(folder, state.load(folder.survey, Answer)):
            return status
    raise PinguardError(f"the toolchain or a CMake file changed during each of {_CONFIGURES} configures; build again")


def probe(folder: Folder) -> int:
    files.remove(folder.quiet)
    return 0 if _prepare_the_build(folder, _current_survey(folder)) else _configure(folder)
