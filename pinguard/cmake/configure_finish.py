"""Answers CMake at the end of a configure, when every target is known.

It refuses a toolchain that is off its pins. Otherwise it writes what the builds need into the build folder, and tells
CMake which targets get the launcher.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.base import answers, files, state
from pinguard.base.digest import digest
from pinguard.base.disk import Watch, joined, watch_on
from pinguard.base.errors import PinguardError, Rejected
from pinguard.cmake import cmake_cache, configure_record, invocation, sub_builds, user_settings, written_once
from pinguard.cmake.build_folder import RELATIVE, Folder
from pinguard.cmake.declared import Declared, TargetSet
from pinguard.cmake.graph import Graph, declared_command, target_sets_of_libraries
from pinguard.cmake.protocol import Group, call, message, write_answer
from pinguard.cmake.sub_builds import SubBuild
from pinguard.cmake.survey import Survey
from pinguard.freshness.record import FAILED, File
from pinguard.freshness.snapshot import SavedSnapshot
from pinguard.pins.toolchain import to_remember
from pinguard.steps.output import keep_hand_edits
from pinguard.system.launch_script import launch_script


def _marked_as_guarded(one: SubBuild, is_guarded: bool) -> SubBuild:
    if is_guarded and not one.can_be_guarded:
        raise PinguardError(
            f"the ExternalProject {one.name} is not one that CMake configures in a folder of its own in the build"
            " folder; in place of pinguard_target, give it the output of `pinguard shim` as its compiler"
        )
    return one._replace(is_guarded=is_guarded)


def _declared(groups: list[Group], folder: Folder) -> tuple[Declared, Graph, dict[str, str]]:
    """Returns what the project has declared, its graph, and the target set of each guarded library and sub-build."""
    request = next(group for group in groups if group.kind == "finish")
    declared = Declared.parse(request.one("declared"))
    cache = {entry.name: entry.value for entry in cmake_cache.in_request(groups) if entry.type != "INTERNAL"}
    found = sub_builds.read(groups, folder.build_dir, cache.get("CMAKE_CONFIGURATION_TYPES", ""))
    graph = Graph(groups, declared.project, found)
    sets: dict[str, TargetSet] = {}
    libraries = target_sets_of_libraries(groups, graph, sets)
    declared = declared._replace(
        commands={one.one("name"): declared_command(one, sets) for one in groups if one.kind == "command"},
        target_sets=sets,
        cache=cache,
        sub_builds={name: _marked_as_guarded(one, name in libraries) for name, one in found.items()},
    )
    return declared, graph, libraries


def _write_keys(groups: list[Group], declared: Declared, folder: Folder) -> None:
    store_id = folder.store.id()
    for name, words in ((group.one("name"), group.all("word")) for group in groups if group.kind == "command"):
        key = digest(ascii((words, declared.commands[name].target_set, store_id)))
        files.write_if_changed(os.path.join(folder.commands, name), key.encode())
    for name in files.list_folder(folder.commands):
        if name.removesuffix(".d") not in declared.commands:
            files.remove(os.path.join(folder.commands, name))


def _prepare_the_folder(groups: list[Group], declared: Declared, folder: Folder) -> None:
    kept = [path for path in (*vars(folder).values(), *folder.exchange) if path not in (folder.survey, folder.plans)]
    for name in files.list_folder(folder.path):
        if f"{folder.path}/{name}" not in kept:  # this is the last survey, or a file that an earlier release left
            files.remove_tree(f"{folder.path}/{name}")
    os.makedirs(folder.scratch, exist_ok=True)
    # The build rules name this script, so they stay the same when the Python environment is made anew.
    remedy = (
        f"run cmake on {folder.build_dir} again with -DPinguard_DIR=$(pinguard cmake-dir), or pip if that built in it"
    )
    script = launch_script("pinguard.cmake.entry", folder.build_dir, remedy, folder.path)
    files.write_if_changed(folder.run, script, 0o755)
    _write_keys(groups, declared, folder)
    # Under make, CMake is about to remove each output whose rule has changed.
    for command in declared.commands.values():
        keep_hand_edits(command.output)
    files.write_atomic(folder.declared, declared.text().encode())


def _script_that_lists_files(targets: list[str], place: str) -> str:
    """The script that lists the targets' files in the folder `place`. Only CMake's generate step knows their paths."""
    files.remove_tree(place)
    content = "".join(f"{name} $<TARGET_FILE:{name}>\n" for name in targets)
    output = f"{RELATIVE}/{os.path.basename(place)}/of-$<CONFIG>"
    return call("file", "GENERATE", "OUTPUT", output, "CONTENT", content) if targets else ""


def _script_that_attaches_launchers(
    libraries: dict[str, str],
    graph: Graph,
    declared: Declared,
    survey: Survey,
    store_id: str,
    variables: dict[str, str],
) -> str:
    """The script that gives each library the launcher and a -DPINGUARD_STATE. This also sets up the sub-builds.

    The macro's value changes whenever the build tool has to ask for all of the library's steps.
    """
    script = ""
    places = digest(ascii([(seen.location, seen.root) for seen in survey.places.values()]))
    for name, target_set in libraries.items():
        value = digest(survey.plans[target_set].digest + store_id)
        sub_build = declared.sub_builds.get(name)
        if sub_build is None:
            if graph.has(name):
                script += call("_pinguard_attach", name, target_set, value, declared.build_dir)
        elif graph.is_part(name, sub_builds.SIGNATURE_PASSES):
            sub_builds.guard(sub_build, declared.build_dir, "", survey.plans[target_set].digest, places, variables)
        else:
            sub_builds.guard(sub_build, declared.build_dir, target_set, value, places, variables)
            if graph.is_part(name, sub_builds.HOST):
                sub_builds.uninstall(sub_build)
    for sub_build in declared.sub_builds.values():
        if not sub_build.is_guarded:
            sub_builds.release(sub_build)
    return script


def _cmake_files(groups: list[Group], declared: Declared) -> set[str]:
    """The files that are searched for names of variables: the project's, and CMake's modules that find packages."""
    paths = (path for group in groups if group.kind == "finish" for path in group.one("files").splitlines())
    wanted = (path for path in paths if not configure_record.is_a_cmake_module(path) or "/Find" in path)
    tops = (declared.source_dir, *(one.source for one in declared.sub_builds.values() if one.is_guarded))
    return {*(f"{top}/CMakeLists.txt" for top in tops), *wanted}


def _restore_the_variables(groups: list[Group]) -> None:
    """Undoes what pinguard_init did to the variables, so that the pins are found where it found them."""
    for group in (group for group in groups if group.kind == "variable"):
        os.environ.pop(group.one("name"), None)
        os.environ.update((group.one("name"), value) for value in group.all("value"))


def _allow_a_repeat(folder: Folder, survey: answers.Answer, inputs: Iterable[File], named: list[str]) -> None:
    """Saves the watch by which the next configure can repeat this one's answers. See unchanged.py.

    It covers all that the answers to `init` and `finish` rest on, and the files that were written with them. `named`
    are the variables that the project names.
    """
    saved = survey.value
    snapshot = state.load(folder.snapshot, SavedSnapshot) if saved.sources else None
    own = (*folder.exchange, folder.run, folder.trigger, folder.survey, folder.configure, folder.store.list_file)
    written, read = watch_on((*own, *saved.key_files.values(), *saved.preloads)), {one.path: one.stat for one in inputs}
    watch = joined(survey.watch, written, Watch(read), snapshot.watch if snapshot else Watch())
    answers.keep(folder.may_repeat, (named, invocation.current().key(named, folder.build_dir)), watch)


def answer(groups: list[Group], folder: Folder) -> None:
    _restore_the_variables(groups)
    declared, graph, libraries = _declared(groups, folder)
    survey, missed_a_file = Survey.take(declared), written_once.put_back(folder)
    if not survey.report.ok:
        raise Rejected(survey.report)
    kept, last = user_settings.kept_in(cmake_cache.in_request(groups)), configure_record.load(folder)
    if kept is None or last is None:  # the project has removed the settings or the record during this configure
        raise folder.unconfigured()
    stood_still = last.toolchain_stood_still(survey.places)
    is_final = stood_still and not missed_a_file
    if not folder.store.id():
        folder.store.renew()
    declared = declared._replace(
        remembered=to_remember(survey.places),
        presets=kept.files_with_entries(declared.source_dir),
        setup_digest=survey.setup_digest if is_final else "",
    )
    _prepare_the_folder(groups, declared, folder)
    kept = kept.with_variables_named_in(_cmake_files(groups, declared), invocation.current().environment)
    configure_record.save(folder, last.finished(kept.command(), stood_still))

    script = message("WARNING", survey.warnings) if survey.warnings else ""
    script += kept._replace(cache_digest=cmake_cache.digest_of(declared.cache) if is_final else "").script()
    if last.record.state == FAILED:  # the second configure is to make these entries anew
        script += "".join(call("unset", name, "CACHE") for name in kept.early)
    script += _script_that_lists_files([name for name in graph.libraries if name not in libraries], folder.archives)
    script += _script_that_lists_files(list(filter(graph.has_a_file, libraries)), folder.guarded_files)
    script += _script_that_attaches_launchers(libraries, graph, declared, survey, folder.store.id(), kept.variables)
    if not is_final:  # with no survey saved, the next probe asks for another configure
        reason = "a hidden file was not written again" if missed_a_file else "the toolchain moved meanwhile"
        script += call("message", "STATUS", f"pinguard: {reason}, so the build will configure again")
    write_answer(folder, "finish", script)
    if is_final:
        _allow_a_repeat(folder, survey.save(declared, folder), last.record.inputs, kept.named)
