"""Answers CMake's two questions: `init`, before project(), and `finish`, when every target is known."""

from __future__ import annotations

import json
import os

from pinguard.checking.scope import Scope, parse_roots
from pinguard.cmake import cache, configured, external, moving, outputs, settling
from pinguard.cmake import config as configs
from pinguard.cmake import survey as surveys
from pinguard.cmake import units as unit_of
from pinguard.cmake.cachefile import Entry
from pinguard.cmake.config import Config, Unit
from pinguard.cmake.folder import BAKED, RELATIVE, Folder
from pinguard.cmake.graph import Graph
from pinguard.cmake.protocol import Group, call, message
from pinguard.cmake.removal import Removal
from pinguard.command import GENERATOR
from pinguard.system import files, launch_script
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder
from pinguard.toolchain.observe import Toolchain, to_remember
from pinguard.toolchain.sync import ensure, git_pins
from pinguard.values.errors import PinguardError, Rejected
from pinguard.values.findings import printable
from pinguard.values.identity import variable_stem
from pinguard.values.targets import KERNEL, RUNTIME, Target


def _entries(groups: list[Group]) -> list[Entry]:
    return [Entry(*map(group.one, Entry._fields)) for group in groups if group.kind == "cache"]


def _last_config(folder: Folder) -> Config | None:
    try:
        return configs.load(folder)
    except PinguardError:
        return None


def _sync(scope: Scope, config: Config) -> None:
    """Which features the targets will ask for is not known yet. A pin of theirs is missed only if one does."""
    always = git_pins(scope.pins, scope.platforms, frozenset())
    maybe = (pin for name in scope.pins.features for pin in git_pins(scope.pins, scope.platforms, frozenset([name])))
    for pin in dict.fromkeys((*always, *maybe)):
        try:
            ensure(pin, Toolchain(config.roots, config.remembered))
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
        os.makedirs(link, exist_ok=True)  # Ninja may have made it, after the cache was cleared
        os.rmdir(link)
        os.symlink(home, link)
    return os.path.join(link, "trigger.cmake")


def init(groups: list[Group], folder: Folder) -> str:
    request, entries = groups[0], _entries(groups)
    last = _last_config(folder) if cache.ledger_in(entries) else None
    config = Config(
        request.one("build"),
        request.one("source"),
        request.one("pins"),
        parse_roots(request.all("root"), request.one("here")),
        request.all("platform"),
        last.remembered if last else {},
    )
    scope = config.scope()
    configured.begin(folder)
    if request.one("sync"):
        _sync(scope, config)
    toolchain = Toolchain(config.roots, config.remembered)
    places = {pin.name: toolchain.observe(pin) for pin in surveys.default_pins(scope)}
    if not os.path.exists(folder.trigger):
        folder.request_configure()

    script = call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_CONFIG", json.dumps(config._asdict()))
    script += call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_TRIGGER", _trigger(config.build_dir))
    needed = {name for platform in scope.platforms for name in scope.pins.resolve(Target(platform, RUNTIME))}
    provided = scope.pins.provided(Target("".join(scope.platforms[:1]), KERNEL))
    for name, seen in places.items():
        seen = places[provided[name]] if name in provided and name not in needed else seen
        variable = f"PINGUARD_{variable_stem(name)}_ROOT"
        script += call("_pinguard_export", variable, seen.root if seen.identity else f"{variable}-NOTFOUND")
        if scope.pins.kind(name).role == GENERATOR:
            script += call(
                "_pinguard_export", f"PINGUARD_{variable_stem(name)}_EXECUTABLE", seen.source or f"{name}-NOTFOUND"
            )
        if name in needed and not seen.identity:  # a find_library(REQUIRED) may stop CMake before we can
            script += call("message", "STATUS", f"pinguard: {name}: {seen.problem}")
    return script + moving.on_configure(request, entries, config, last.cache if last else {}, toolchain)


def _write_entry_script(folder: Folder) -> None:
    """Build rules name this script, so they stay the same when the Python environment is made anew."""
    script = launch_script.render(
        "pinguard.cmake.entry", folder.build_dir, f"run cmake on {folder.build_dir} again", folder.path
    )
    files.write_if_changed(os.path.join(folder.path, "run"), script, 0o755)


def _write_keys(groups: list[Group], config: Config, survey: surveys.Survey, folder: Folder) -> None:
    """A command depends on its key. One whose generator wrote an object last time depends on a second key as well."""
    for group in (group for group in groups if group.kind == "command"):
        key, unit = os.path.join(folder.commands, group.one("name")), config.commands[group.one("name")].unit
        files.write_if_changed(key, (survey.plans[unit].digest + digest(ascii(group.all("word")))).encode())
        if unit in survey.baked:
            files.write_if_changed(key + BAKED, survey.baked[unit].encode())


def _list_files(targets: list[str], place: str) -> str:
    """Only CMake's generate step knows the targets' files."""
    for name in files.list_folder(place):
        files.remove(os.path.join(place, name))
    content = "".join(f"{name} $<TARGET_FILE:{name}>\n" for name in targets)
    output = f"{RELATIVE}/{os.path.basename(place)}/of-$<CONFIG>"
    return call("file", "GENERATE", "OUTPUT", output, "CONTENT", content) if targets else ""


def _chosen(one: external.External, is_guarded: bool) -> external.External:
    if is_guarded and not one.can_be_guarded:
        raise PinguardError(
            f"the ExternalProject {one.name} is not one that CMake configures in a folder of its own in the build"
            " folder; in place of pinguard_target, give it the output of `pinguard shim` as its compiler"
        )
    return one._replace(is_guarded=is_guarded)


def _attach(libraries: dict[str, str], graph: Graph, config: Config, survey: surveys.Survey) -> str:
    script, places = "", digest(ascii([(seen.location, seen.root) for seen in survey.places.values()]))
    for name, unit in libraries.items():
        state = survey.plans[unit].digest
        if name in config.externals:
            launched = "" if graph.is_part(name, external.SCOUTS) else unit
            external.guard(config.externals[name], config.build_dir, launched, state, places)
            if graph.is_part(name, external.HOST):
                external.uninstall(config.externals[name])
        elif graph.has(name):
            script += call("_pinguard_attach", name, unit, state, config.build_dir)
    for one in (one for one in config.externals.values() if not one.is_guarded):
        external.release(one)
    return script


def finish(groups: list[Group], folder: Folder) -> str:
    request = next(group for group in groups if group.kind == "finish")
    units: dict[str, Unit] = {}
    config = configs.parse(request.one("config"))
    values = {entry.name: entry.value for entry in _entries(groups) if entry.type != "INTERNAL"}
    externals = external.read(groups, folder.build_dir, values.get("CMAKE_CONFIGURATION_TYPES", ""))
    graph = Graph(groups, config.project, externals)
    libraries = unit_of.of_libraries(groups, graph, units)
    config = config._replace(
        commands={group.one("name"): unit_of.command(group, units) for group in groups if group.kind == "command"},
        units=units,
        reconfigure=request.all("reconfigure"),
        cache=values,
        externals={name: _chosen(one, name in libraries) for name, one in externals.items()},
    )
    survey = surveys.take(config)
    ledger = cache.ledger_in(_entries(groups))
    is_steady = ledger is None or settling.finish(folder, ledger.token, survey.places)
    if not survey.report.ok:
        raise Rejected(survey.report)
    last = _last_config(folder)
    if last and last.policy != survey.policy:
        removal = Removal(folder)
        removal.outdate(*dict(outputs.condemned(removal.made.values(), survey)))

    config = config._replace(
        remembered=to_remember(survey.places), summary=survey.summary * is_steady, policy=survey.policy
    )
    _write_entry_script(folder)
    _write_keys(groups, config, survey, folder)
    files.remove(folder.state)
    files.write_atomic(folder.unswept, b"")
    configs.save(config, folder)
    script = message("WARNING", survey.warnings) if survey.warnings else ""
    if is_steady:
        surveys.save(survey, config, folder)
    else:
        script += call(
            "message", "STATUS", "pinguard: the toolchain moved meanwhile, so the build will configure again"
        )
    if ledger:
        ledger = ledger._replace(users=sorted({*ledger.users, *cache.from_environment(_entries(groups))}))
        script += moving.record(
            ledger._replace(settled=cache.settled(config.cache), token="" if is_steady else ledger.token)
        )
    script += _list_files([name for name in graph.archives if name not in libraries], folder.archives)
    script += _list_files(list(filter(graph.has_a_file, libraries)), folder.products)
    return script + _attach(libraries, graph, config, survey)
