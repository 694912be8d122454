"""The probe, with which every build begins.

It first asks whether anything has moved since the last configure, and if so has the folder configured again. Then it
reviews the records (review.py). After an edit of a source that is all, so whatever imports the judge is imported late.
When nothing at all has changed, unchanged.py answers in its place.

After a bump in pins.toml, the survey's `setup_digest` differs, so the folder is configured again. That fails unless the
checkout is at the new commit, or pinguard_init has SYNC. The review then removes each object that read a changed header
and backdates the others, which the launcher restamps. A link is never restamped, so the library is linked again.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.base import answers, files, process, state
from pinguard.base.answers import Answer
from pinguard.base.disk import Disk, Watch, is_newer, joined, watch_on
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.cmake import configure_time, files_read, origins, start
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.review import review
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.cmake.start import Now, Start
from pinguard.cmake.unchanged import Quiet, Script
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Sources
from pinguard.pins.baseline import Baseline, has_moved

_CONFIGURES = 3  # one during which the toolchain or a CMake file changed does not count


def _take_in_the_configure(folder: Folder, survey: SurveyForProbe, sources: Sources, began: int) -> None:
    """CMake has generated the build rules by now, which it had not when the configure last asked us."""
    known = origins.load(folder)._replace(
        build_folder=sources.build_folder, downloaded=survey.downloaded, own_sub_builds=survey.own_sub_builds
    )
    state.save(folder.origins, known.after_a_configure(folder.build_dir, began, survey.key_files))
    start.forget_old_facts(folder, survey.key_files)


def _with_products(folder: Folder, sources: Sources, last: Start) -> Start:
    began = configure_time.load(folder) or 0
    again = (name for name in last.written_once | last.products if is_newer(f"{sources.root}/{name}", began))
    return last._replace(written_once=frozenset(), products=frozenset(again))


def _save_digests(folder: Folder, survey: SurveyForProbe, now: Now, last: Start) -> None:
    known = origins.load(folder)
    copied = (digest for _, digest in start.Counted(folder, survey.key_files).originals())
    digests = frozenset((*now.contents.values(), *last.contents.values(), *copied)) - {""}
    if digests != known.digests:
        state.save(folder.origins, known._replace(digests=digests))


def _look_at_the_sources(folder: Folder, survey: SurveyForProbe, sources: Sources) -> Snapshot | None:
    """None if the build has to start over."""
    last, began = start.load(folder), configure_time.of_the_first_since_a_build(folder)
    if last is None or (began is None and not origins.load(folder).configures):
        return None
    if began is not None:
        _take_in_the_configure(folder, survey, sources, began)
        last = _with_products(folder, sources, last)
    now = Now(folder, sources, last.products)
    changes = now.changes(last, folder, survey.key_files)
    if began is not None:
        written = frozenset(name for name in changes if now.was_written_since(name, began))
        state.save(folder.start, last._replace(written_once=written))
        files.remove(folder.first_configure_time)
    if changes:
        return None
    _save_digests(folder, survey, now, last)
    return now.snapshot


def _this_run_of_ninja() -> bytes:
    """Ninja is the parent of each command's process group. Empty where that is unknown."""
    try:
        parent = process.origin(os.getpgrp()).parent
        return b"%d %d" % (parent, process.origin(parent).started)  # with its start, since process ids are reused
    except OSError:
        return b""


def _take_the_asked_marker(folder: Folder) -> bool:
    """Whether this run of Ninja has asked the scripts already. It probes again after a configure, and they are slow."""
    try:
        asker = files.read_bytes(folder.asked)
    except Unreadable:
        return False
    files.remove(folder.asked)
    return bool(asker) and asker == _this_run_of_ninja()


def _scripts(baselines: Iterable[Baseline]) -> list[Script]:
    return [Script(one.seen.source, one.seen.answer) for one in baselines]


def _survey_again(folder: Folder, ask_again: bool) -> Answer | None:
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
    return state.load(folder.survey, Answer)


def _current_survey(folder: Folder) -> Answer | None:
    """A `SurveyForProbe` with its watch. None if the folder must be configured again."""
    last = state.load(folder.survey, Answer)
    if last is None:
        return _survey_again(folder, ask_again=True)
    saved: SurveyForProbe = last.value
    holds = last.holds()
    changed = [] if holds else [one for one in saved.baselines if one.watch.changed()]
    scripts = [] if _take_the_asked_marker(folder) else [one for one in saved.scripts if one not in changed]
    is_swapped = any(map(Script.answers_differently, _scripts(scripts)))  # a survey asks those whose files have changed
    if holds and not is_swapped:
        return last
    new = _survey_again(folder, ask_again=is_swapped)
    # A pin that has moved and moved back may have done so during a configure that only repeated its answers.
    return None if new and any(map(has_moved, changed)) else new


def _own_files(folder: Folder, survey: SurveyForProbe) -> list[str]:
    """Those of pinguard's that a probe goes by, beside what the survey rests on."""
    store = folder.store
    paths = [folder.survey, *survey.preloads, store.folder, store.list_file, *store.record_files()]
    if not survey.sources:
        return paths
    paths += [folder.start, folder.snapshot, folder.files_read]
    paths += [os.path.join(folder.guarded_files, name) for name in files.list_folder(folder.guarded_files)]
    last = start.load(folder)
    if last is None or last.written_once or last.products:  # each configure must show whether it still writes these
        paths.append(folder.configure_time)
    return paths


def _prepare_the_build(folder: Folder, current: Answer | None) -> bool:
    """Does all that a build needs before it starts. False if it takes a configure first."""
    if current is None:
        return False
    survey: SurveyForProbe = current.value
    if not all(map(os.path.exists, survey.preloads)):
        return False
    disk, of_the_sources = Disk(), Watch()
    if survey.sources:
        configured = files_read.current(folder, survey.sources, disk)
        snapshot = _look_at_the_sources(folder, survey, survey.sources)
        if configured is None or snapshot is None:
            return False
        of_the_sources = snapshot.disk.watch()
    if not review(folder, survey, disk):
        files.remove(folder.store.list_file)  # the configure then begins a new list, and has every step asked for
        return False
    of_our_own = watch_on(_own_files(folder, survey))
    watch = joined(current.watch, disk.watch(), of_the_sources, of_our_own)
    started = configure_time.load(folder) if survey.sources else None
    quiet = Quiet(_scripts(survey.scripts), survey.chores, started, frozenset(survey.key_files))
    answers.keep(folder.quiet, quiet, watch)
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
    # Make has checked whether to configure before it ran the probe, so the trigger would act one build late.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }
    for _ in range(_CONFIGURES):
        folder.request_configure()
        status = process.run(command, environment)
        if status or _prepare_the_build(folder, state.load(folder.survey, Answer)):
            return status
    raise PinguardError(f"the toolchain or a CMake file changed during each of {_CONFIGURES} configures; build again")


def probe(folder: Folder, configure_command: list[str]) -> int:
    """`configure_command` is empty under Ninja."""
    files.remove(folder.quiet)
    if _prepare_the_build(folder, _current_survey(folder)):
        return 0
    return _configure(folder, configure_command or _configure_command_of_an_earlier_release(folder))
