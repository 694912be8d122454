"""Answers `pinguard_init`: where each pin is, whether the build starts over, and which cache entries have to go."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from pinguard.base import files, state
from pinguard.base.digest import digest
from pinguard.base.errors import Rejected
from pinguard.base.findings import printable
from pinguard.base.folders import cache_folder
from pinguard.base.identity import Observation, variable_stem
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.binaries.facts import UNACCOUNTED
from pinguard.cmake import cache_moves, cmake_cache, configure_time, custom_commands, start, sub_builds
from pinguard.cmake import declared as declarations
from pinguard.cmake.build_folder import RELATIVE, Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.cmake_project import CMakeProject
from pinguard.cmake.declared import Declared
from pinguard.cmake.protocol import Group, call
from pinguard.cmake.start import Counted, Now, Start
from pinguard.cmake.survey import default_pins, key_files, root_variable
from pinguard.command import GENERATOR
from pinguard.freshness.reasons import Reason, Why, because, of_the_first
from pinguard.freshness.record import INCLUDED
from pinguard.freshness.snapshot import UNKNOWN
from pinguard.freshness.sources import Sources
from pinguard.judge.scope import Scope, parse_roots
from pinguard.pins.sync import ensure, git_pins
from pinguard.pins.toolchain import Toolchain


def _reason_to_start_over(
    folder: Folder, now: Now, last: Start | None, token: str, commands: list[str]
) -> Reason | None:
    if last is None or last.sources != now.snapshot.sources.source_globs:
        return because(Why.OTHER_SOURCES)
    if last.token != token:
        return because(Why.UNFINISHED_CONFIGURE)
    return of_the_first(now.changes(last, folder, commands))


def _have_copies_made_again(folder: Folder, now: Now, commands: list[str]) -> None:
    """file(COPY) and make both go by the copy's date, and an original may have been edited under its old one."""
    counted = Counted(folder, commands)
    for path in counted.copies({had for name, had in counted.originals() if now.contents.get(name) != had}):
        with suppress(OSError):
            files.backdate(path)


def _ask_for_compiles(folder: Folder, before: Declared) -> None:
    """Those that may read what is about to be made again. The build tool need not know that they do."""
    outputs = CMakeOutputs(folder, key_files(before, folder))
    for record in folder.store.records():
        if UNACCOUNTED in record.untraced or (record.why_no_skip and record.paths(INCLUDED)):
            outputs.ask_for(record.output.path)


def _run_again(folder: Folder, now: Now, before: Declared, commands: list[str]) -> None:
    _have_copies_made_again(folder, now, commands)
    _ask_for_compiles(folder, before)
    custom_commands.run_again(folder.build_dir, commands)
    for one in before.sub_builds.values():
        if not one.is_downloaded(folder.build_dir):
            custom_commands.run_again(one.binary, ())
            sub_builds.run_again(one)


def _start_over_if_needed(
    folder: Folder, sources: Sources | None, before: Declared | None, token: str
) -> Reason | None:
    """Returns why the build starts over, if it does.

    `before` is what the last configure declared, and `token` is the one that it left in CMake's cache.
    """
    if sources is None:
        files.remove(folder.start)
        return None
    commands = [files.with_real_folder(one.output) for one in before.commands.values()] if before else []
    last = start.load(folder)
    if last is None:  # no probe has been keeping track, so there may have been builds since that time
        configure_time.count_as_the_first(folder)
    now = Now(folder, sources, last.products if last else ())
    reason = _reason_to_start_over(folder, now, last, token, commands)
    if not reason:
        return None
    if before:
        _run_again(folder, now, before, commands)
    began = configure_time.load(folder) or now.snapshot.taken  # CMake has read some files already
    contents = {name: UNKNOWN if now.was_written_since(name, began) else one for name, one in now.contents.items()}
    new = Start(os.urandom(8).hex(), began, sources.source_globs, contents)
    state.save(folder.start, new._replace(written_once=last.written_once, products=last.products) if last else new)
    return reason


def _sync(scope: Scope, declared: Declared) -> None:
    """Which features the targets will ask for is not known yet. A pin of theirs is missed only if one does."""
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
    """Older CMakes refuse a rule for a path with `#` in it, so they are given one through a link in the cache."""
    home = os.path.join(build_dir, RELATIVE)
    if "#" not in home:
        return os.path.join(home, "trigger.cmake")
    link = os.path.join(cache_folder(), "folders", digest(home))
    if not os.path.islink(link):
        files.remove_tree(link)  # Ninja makes a folder there once the cache has been cleared
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(home, link)
    return os.path.join(link, "trigger.cmake")


def _variables(scope: Scope, places: dict[str, Observation]) -> str:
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
        if name in needed and not seen.identity:  # a find_library(REQUIRED) may stop CMake before we can
            script += call("message", "STATUS", f"pinguard: {name}: {seen.problem}")
    return script


def answer(groups: list[Group], folder: Folder) -> str:
    request, cached = groups[0], cmake_cache.in_request(groups)
    history = cmake_cache.history_in(cached)
    last = declarations.load_if_any(folder) if history else None
    declared = Declared(
        build_dir=request.one("build"),
        source_dir=request.one("source"),
        pins=request.one("pins"),
        roots=parse_roots(request.all("root"), request.one("here")),
        platforms=request.all("platform"),
        remembered=last.remembered if last else {},
    )
    scope = declared.scope()
    configure_time.save(folder)
    if request.one("sync"):
        _sync(scope, declared)
    toolchain = Toolchain(declared.roots, declared.remembered)
    places = {pin.name: toolchain.observe(pin) for pin in default_pins(scope)}
    if not os.path.exists(folder.trigger):
        folder.write_trigger()

    script = call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_DECLARED", json.dumps(declared._asdict()))
    script += call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_TRIGGER", _trigger(declared.build_dir))
    script += _variables(scope, places)
    is_late = bool(request.one("after-project"))
    sources = CMakeProject(declared._replace(commands=last.commands if last else {}), folder).sources(scope.pins)
    start_reason = _start_over_if_needed(folder, sources, last, history.start if history else "")
    return script + cache_moves.script(cached, declared, last.cache if last else {}, toolchain, is_late, start_reason)
