"""Answers `pinguard_init`: where each pin is, whether the build starts over, and which cache entries have to go."""

from __future__ import annotations

import os

from pinguard.base import files, state
from pinguard.base.digest import digest
from pinguard.base.errors import Rejected
from pinguard.base.findings import printable
from pinguard.base.folders import cache_folder
from pinguard.base.identity import Observation, variable_stem
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.cmake import (
    cmake_cache,
    configure_record,
    invocation,
    origins,
    regenerate,
    skipped_blocks,
    sub_builds,
    user_settings,
    written_once,
)
from pinguard.cmake.build_folder import RELATIVE, Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.cmake_project import CMakeProject
from pinguard.cmake.configure_record import ConfigureCheck
from pinguard.cmake.declared import Declared
from pinguard.cmake.origins import Origins
from pinguard.cmake.protocol import Group, call, write_answer
from pinguard.cmake.start_over import Configure, InitAnswer
from pinguard.cmake.survey import Survey, root_variable
from pinguard.cmake.unchanged import note_a_configure
from pinguard.command import GENERATOR
from pinguard.freshness.record import FAILED, RUNNING
from pinguard.freshness.sources import Sources
from pinguard.judge.scope import Scope, parse_roots
from pinguard.pins.baseline import Baseline
from pinguard.pins.model import Pins
from pinguard.pins.sync import ensure, git_pins
from pinguard.pins.toolchain import Toolchain


def _with_the_last_configure(known: Origins, before: Declared, folder: Folder, pins: Pins) -> Origins:
    """`known`, with what the last configure read and wrote.

    The probe usually adds that, but no build may have followed that configure.
    """
    began, layout = state.load(folder.began, int) or invocation.began(), CMakeProject(before, folder).layout(pins)
    return known._replace(layout=layout).after_a_configure(folder.build_dir, began, before.key_files(folder))


def _ask_for_what_may_read_anything(folder: Folder, before: Declared, outputs: CMakeOutputs) -> None:
    """Has the build ask for the objects that may embed a changed file, and for the project's own sub-builds."""
    for record in folder.store.records():
        if record.may_embed_files:
            outputs.ask_for(record.output.path)
    for one in before.sub_builds.values():
        if not one.is_downloaded(folder.build_dir):
            sub_builds.start_over(one)


def _expire_built_files(
    folder: Folder,
    declared: Declared,
    before: Declared | None,
    decided: InitAnswer,
    baselines: list[Baseline],
    pins: Pins,
) -> None:
    """Makes the build renew its copies, generated files and sub-builds when it starts over.

    `before` is what the last configure declared.
    """
    known, outputs = origins.load(folder), CMakeOutputs(folder, before.key_files(folder) if before else {})
    read = regenerate.read_by_steps(known, folder)
    places = {name: digest(ascii(place)) for name, place in cmake_cache.places(baselines).items()}
    # This finds a move even if CMakeCache.txt has been removed.
    moved = [name for name, now in places.items() if known.pins.get(name, now) != now]
    if decided.moves or moved:
        last = _with_the_last_configure(known, before, folder, pins) if before else known
        for name in moved or places:  # before anything notes the move, so that the next configure is refused too
            skipped_blocks.refuse_after_a_move(name, pins, last, declared.source_dir, read)
        known = regenerate.expire(known, decided.moves or f"{moved[0]} moved", folder, outputs, read)
        written_once.hide(read, last._replace(why=known.why), folder, pins.is_third_party)
    # The user may have added a hidden file to `third-party`, because the configure failed without it.
    written_once.put_back(folder, pins.is_third_party)
    for path in read:  # file(COPY) goes by the copy's date, and the original may have changed under its old one
        if known.is_in_the_build(path) and os.path.isfile(path) and not known.is_generated(path):
            files.backdate(path)
    state.save(folder.origins, known._replace(pins={**known.pins, **places}))
    if before and decided.has_other_inputs:
        _ask_for_what_may_read_anything(folder, before, outputs)


def _begin(
    folder: Folder, configure: Configure, baselines: list[Baseline], sources: Sources | None, before: Declared | None
) -> InitAnswer:
    known = origins.load(folder)
    if os.path.exists(folder.began):  # no probe has seen what the last configure read
        known = known.after_a_configure(folder.build_dir, 0, before.key_files(folder) if before else ())
    checked, began = ConfigureCheck(folder, sources, known), invocation.began()
    note_a_configure(folder, began)
    decided = configure.begin(checked.reason_to_start_over)
    if decided.reason:
        checked.begin_a_new_record(began, FAILED if decided.needs_a_second_configure else RUNNING)
    configure_record.save(folder, checked.last._replace(toolchain=baselines))
    return decided


def _sync(scope: Scope, declared: Declared) -> None:
    """Fetches the git pins that the build may need.

    It is not known yet which features the targets will ask for. So the pins of every feature are fetched, but a failure
    with one of those is only printed.
    """
    always = git_pins(scope.pins, scope.platforms, frozenset())
    maybe = (pin for name in scope.pins.features for pin in git_pins(scope.pins, scope.platforms, frozenset([name])))
    for pin in dict.fromkeys((*always, *maybe)):
        try:
            ensure(pin, Toolchain(declared.roots, declared.remembered))
        except Rejected as error:
            if pin in always:
                raise
            print(printable(f"pinguard: {error.report.findings[0].detail()}"))


def _trigger(build_dir: str) -> str:
    """The path by which CMake includes the trigger file.

    Older CMakes refuse a rule for a path with `#` in it, so such a path is replaced by a link in the user's cache.
    """
    home = os.path.join(build_dir, RELATIVE)
    if "#" not in home:
        return os.path.join(home, "trigger.cmake")
    link = os.path.join(cache_folder(), "folders", digest(home))
    if not os.path.islink(link):
        files.remove_tree(link)  # Ninja makes a folder there once the cache has been cleared
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(home, link)
    return os.path.join(link, "trigger.cmake")


def _script_that_exports_roots(scope: Scope, places: dict[str, Observation]) -> str:
    """The script that sets each PINGUARD_<NAME>_ROOT."""
    pins, script = scope.pins, ""
    needed = {name for platform in scope.platforms for name in pins.resolve(Target(platform, RUNTIME))}
    provided = pins.provided(Target(scope.platforms[0] if scope.platforms else "", KERNEL))
    for name, seen in places.items():
        variable = root_variable(name)
        if name in provided and name not in needed:
            seen = places[provided[name]]
        elif pins.kind(name).is_checkout and seen.identity:
            script += call("set_property", "GLOBAL", "APPEND", "PROPERTY", "_PINGUARD_CHECKOUTS", variable)
        script += call("_pinguard_export", variable, seen.root if seen.identity else f"{variable}-NOTFOUND")
        if pins.kind(name).role == GENERATOR:
            program = seen.source or f"{name}-NOTFOUND"
            script += call("_pinguard_export", f"PINGUARD_{variable_stem(name)}_EXECUTABLE", program)
        if name in needed and not seen.identity:  # say so now: a find_library(REQUIRED) may stop CMake before `finish`
            script += call("message", "STATUS", f"pinguard: {name}: {seen.problem}")
    return script


def answer(groups: list[Group], folder: Folder) -> None:
    request, cached = groups[0], cmake_cache.in_request(groups)
    last = Declared.load_if_any(folder) if user_settings.kept_in(cached) else None
    declared = Declared(
        build_dir=request.one("build"),
        source_dir=request.one("source"),
        pins=request.one("pins"),
        roots=parse_roots(request.all("root"), request.one("here")),
        platforms=request.all("platform"),
        remembered=last.remembered if last else {},
    )
    if request.one("sync"):
        _sync(declared.scope(), declared)
    survey = Survey.take(declared)
    os.makedirs(os.path.dirname(folder.origins), exist_ok=True)
    if not os.path.exists(folder.trigger):
        folder.request_configure()

    script = call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_DECLARED", declared.text())
    script += call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_TRIGGER", _trigger(declared.build_dir))
    script += _script_that_exports_roots(survey.scope, survey.places)
    declared = declared._replace(commands=last.commands, cache=last.cache) if last else declared
    baselines, is_late = list(survey.toolchain.baselines.values()), bool(request.one("after-project"))
    configure = Configure(cached, declared, baselines, invocation.current(), is_late)
    decided = _begin(
        folder, configure, baselines, CMakeProject(declared, folder).sources_of_all(survey.scope.pins), last
    )
    if decided.reason:
        _expire_built_files(folder, declared, last, decided, baselines, survey.scope.pins)
    write_answer(folder, "init", script + decided.script)
