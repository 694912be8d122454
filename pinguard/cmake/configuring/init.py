"""Answers `pinguard_init`: where each pin is, and which entries of CMake's cache a move has made stale."""

from __future__ import annotations

import json
import os

from pinguard.checking.scope import Scope, parse_roots
from pinguard.cmake import declared as declarations
from pinguard.cmake.building.project import CMakeProject
from pinguard.cmake.cache import entries, moves
from pinguard.cmake.configuring import start_time
from pinguard.cmake.declared import Declared
from pinguard.cmake.folder import RELATIVE, Folder
from pinguard.cmake.protocol import Group, call
from pinguard.cmake.sources import start_over
from pinguard.cmake.survey import default_pins, root_variable
from pinguard.command import GENERATOR
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder
from pinguard.toolchain.observe import Toolchain
from pinguard.toolchain.sync import ensure, git_pins
from pinguard.values.errors import Rejected
from pinguard.values.findings import printable
from pinguard.values.identity import Observation, variable_stem
from pinguard.values.targets import KERNEL, RUNTIME, Target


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
    request, cached = groups[0], entries.in_request(groups)
    history = entries.history_in(cached)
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
    start_time.save(folder)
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
    start_reason = start_over.decide(folder, sources, last, history.start if history else "")
    return script + moves.script(cached, declared, last.cache if last else {}, toolchain, is_late, start_reason)
