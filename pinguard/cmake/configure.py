"""Answers CMake's two questions: `init`, before project(), and `finish`, when every target is known."""

from __future__ import annotations

import json
import os
import shlex
import sys

import pinguard
from pinguard import kinds
from pinguard.checking.scope import parse_roots
from pinguard.cmake import cache, outputs
from pinguard.cmake import config as configs
from pinguard.cmake import survey as surveys
from pinguard.cmake.config import Command, Config, Unit
from pinguard.cmake.folder import Folder
from pinguard.cmake.protocol import Group, call, message
from pinguard.command.line import GENERATOR, CommandLine
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.toolchain.observe import Toolchain
from pinguard.toolchain.sync import ensure, git_pins
from pinguard.values.errors import PinguardError, Rejected
from pinguard.values.identity import Observation, variable_stem
from pinguard.values.targets import RUNTIME, Target


def _entries(groups: list[Group]) -> list[cache.Entry]:
    return [cache.Entry(*map(group.one, cache.Entry._fields)) for group in groups if group.kind == "cache"]


def _last_config(folder: Folder) -> Config | None:
    try:
        return configs.load(folder)
    except PinguardError:
        return None


def _record(ledger: cache.Ledger) -> str:
    return call("set", cache.LEDGER, ledger.encode(), "CACHE", "INTERNAL", "What pinguard needs to invalidate")


def _invalidation(
    request: Group, entries: list[cache.Entry], config: Config, last: Config | None, places: dict[str, Observation]
) -> str:
    ledger = cache.ledger_in(entries)
    is_new = not os.path.exists(os.path.join(config.build_dir, "CMakeCache.txt"))
    late = bool(request.one("after-project"))
    adopted = ledger is None and (late or not is_new)
    mine = cache.users(entries, ledger, last.cache if last else {}, is_new=not adopted)
    before, now = ledger.toolchain if ledger else {}, cache.snapshot(places)
    moves = cache.moves(before, now) if ledger else {}
    script = ""
    if moves or (adopted and not is_new):
        old = cache.OldToolkit(before, now, config.project)
        for entry in entries:
            is_compiler = late and entry.name.endswith("_COMPILER")  # project() has used it already
            if (entry.name in mine or is_compiler) and old.holds(entry.value):
                problem = f"{entry.name} still points into a toolkit that is no longer in use: {entry.value}"
                fix = f"give it a new value with -D{entry.name}=..., or drop it with -U{entry.name}"
                text = "\n  ".join((problem, *moves.values(), f"fix: {fix}"))
                return _record(cache.Ledger(mine, before)) + message("FATAL_ERROR", text)
        script += "".join(call("unset", name, "CACHE") for name in cache.stale(entries, mine, old, keep_paths=adopted))
        if not late and (cache.bring_compilers(moves) or adopted):
            cache.drop_compiler_checks(config.build_dir)
        script += "".join(
            call("message", "STATUS", f"pinguard: {why}; cached lookups dropped") for why in moves.values()
        )
    return script + _record(cache.Ledger(mine, {**before, **now}))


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
    if request.one("sync"):
        for pin in git_pins(scope.pins, scope.platforms, frozenset()):
            ensure(pin, Toolchain(config.roots, config.remembered))
    toolchain = Toolchain(config.roots, config.remembered)
    places = {pin.name: toolchain.observe(pin) for pin in surveys.default_pins(scope)}
    if not os.path.exists(folder.trigger):
        folder.request_configure()

    script = call("set_property", "GLOBAL", "PROPERTY", "_PINGUARD_CONFIG", json.dumps(config._asdict()))
    needed = {name for platform in scope.platforms for name in scope.pins.resolve(Target(platform, RUNTIME))}
    for name, seen in places.items():
        variable = f"PINGUARD_{variable_stem(name)}_ROOT"
        script += call("_pinguard_export", variable, seen.root if seen.identity else f"{variable}-NOTFOUND")
        if scope.pins.kind(name).role == GENERATOR:
            script += call(
                "_pinguard_export", f"PINGUARD_{variable_stem(name)}_EXECUTABLE", seen.source or f"{name}-NOTFOUND"
            )
        if name in needed and not seen.identity:  # a find_library(REQUIRED) may stop CMake before we can
            script += call("message", "STATUS", f"pinguard: {name}: {seen.problem}")
    return script + _invalidation(request, entries, config, last, places)


def _add_unit(units: dict[str, Unit], declarations: list[Group], generator: str = "") -> str:
    targets = sorted(
        {
            (platform, group.one("artifact"), tuple(sorted(set(group.all("feature")))))
            for group in declarations
            for platform in group.all("platform")
        }
    )
    # The name is in the build's rules, so another spelling of it would compile everything again.
    name = digest(json.dumps({"targets": targets, "runs_ptoas": bool(generator)}))[:12]
    units[name] = Unit([Target(platform, artifact, frozenset(more)) for platform, artifact, more in targets], generator)
    return name


def _library_units(groups: list[Group], units: dict[str, Unit]) -> dict[str, str]:
    """A linked library that has no declaration of its own is built for every target that links it."""
    declared = {group.one("name"): [group] for group in groups if group.kind == "library"}
    linked: dict[str, list[Group]] = {}
    for group in groups:
        for name in group.all("links"):
            linked.setdefault(name, []).extend(declared[group.one("name")])
    return {name: _add_unit(units, declarations) for name, declarations in {**linked, **declared}.items()}


def _command(group: Group, units: dict[str, Unit]) -> Command:
    line = CommandLine([word for word in group.all("word") if word[:1] != "@"], group.one("here"), kinds.ROLES)
    unit = _add_unit(units, [group], kinds.OWNERS[line.name].name if line.role == GENERATOR else "")
    return Command(
        unit, group.one("output"), group.all("depends"), bool(group.one("sidecar")), group.one("depfile-target")
    )


def _write_entry_script(folder: Folder) -> None:
    """Build rules name this script, so they stay the same when the Python environment is made anew."""
    paths = [os.path.dirname(os.path.dirname(pinguard.__file__)), *filter(os.path.isabs, sys.path)]
    paths = [path for path in dict.fromkeys(paths) if os.path.realpath(path) != folder.path]
    code = f"import sys; sys.path += {paths!a}; from pinguard.cmake.entry import main; main({folder.build_dir!a})"
    python = shlex.quote(sys.executable)
    gone = shlex.quote(f"pinguard: {sys.executable} is gone; run cmake on {folder.build_dir} again")
    script = (
        f'#!/bin/sh\n[ -x {python} ] || {{ echo {gone} >&2; exit 1; }}\nexec {python} -IS -c {shlex.quote(code)} "$@"\n'
    )
    files.write_if_changed(os.path.join(folder.path, "run"), os.fsencode(script), 0o755)


def finish(groups: list[Group], folder: Folder) -> str:
    request = next(group for group in groups if group.kind == "finish")
    units: dict[str, Unit] = {}
    libraries = _library_units(groups, units)
    config = configs.parse(request.one("config"))._replace(
        commands={group.one("name"): _command(group, units) for group in groups if group.kind == "command"},
        units=units,
        reconfigure=request.all("reconfigure"),
        cache={entry.name: entry.value for entry in _entries(groups) if entry.type != "INTERNAL"},
    )
    survey = surveys.take(config)
    if not survey.report.ok:
        raise Rejected(survey.report)
    last = _last_config(folder)
    if last and last.policy != survey.policy:
        for path, _ in outputs.condemned(folder, survey):
            outputs.remove(path)

    config = config._replace(remembered=survey.remembered, summary=survey.summary, policy=survey.policy)
    _write_entry_script(folder)
    for name, command in config.commands.items():
        files.write_if_changed(os.path.join(folder.commands, name), survey.plans[command.unit].digest.encode())
    files.remove(folder.state)
    configs.save(config, folder)
    surveys.save(survey, config, folder)
    script = message("WARNING", survey.warnings) if survey.warnings else ""
    if ledger := cache.ledger_in(_entries(groups)):
        script += _record(ledger._replace(settled=cache.settled(config.cache)))
    return script + "".join(
        call("_pinguard_attach", target, unit, survey.plans[unit].digest) for target, unit in libraries.items()
    )
