"""`export` prints the resolved pins, for shells, programs and wheels."""

from __future__ import annotations

import json
import os
import shlex
import sys
from argparse import Namespace
from typing import Any

import tomli_w

from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, warn
from pinguard.base.folders import synced_folder
from pinguard.base.identity import Observation, variable_stem
from pinguard.base.targets import Target, When
from pinguard.cli import check, common
from pinguard.judge.scope import Scope
from pinguard.pins.document import SCHEMA
from pinguard.pins.kinds import vendored
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Entry, Pins
from pinguard.pins.toolchain import Toolchain


def resolved(scope: Scope, artifact: str | None) -> dict[str, Pin]:
    """The values for the asked target. With no platform, those that hold before any override of a platform."""
    pins, found = scope.pins, {}
    artifacts = [artifact] if artifact else pins.artifacts
    for kind in artifacts:
        values = [pins.resolve(Target(platform, kind, scope.features)) for platform in scope.platforms or [""]]
        for name, pin in (item for value in values for item in value.items()):
            if any(value.get(name, pin).accepts != pin.accepts for value in values):
                raise PinguardError(f"{name} differs between {' and '.join(scope.platforms)}; ask for one at a time")
            if name not in found or pin != pins.base(name):
                found[name] = pin
    return {name: found[name] for name in pins.entries if name in found and not found[name].is_absent}


def value_table(pin: Pin) -> dict[str, Any]:
    lists = {pin.kind.value_keys[0]: pin.accepts, **({"build": pin.builds} if pin.builds else {})}
    return {key: values[0] if len(values) == 1 else list(values) for key, values in lists.items()}


def _as_env(values: dict[str, Pin]) -> str:
    """Only a range needs quotes, so that $GITHUB_OUTPUT and a shell read everything else alike."""
    return "".join(
        f"{variable_stem(name)}_{pin.kind.value_keys[0].upper()}={shlex.quote(','.join(pin.accepts))}\n"
        for name, pin in values.items()
    )


def _when_table(when: When) -> dict[str, list[str]]:
    return {key: list(names) for key, names in when._asdict().items() if names}


def _merged(entry: Entry, pins: Pins) -> When | None:
    """One condition for an entry that came through several files; None if no target meets it."""
    merged = {}
    for key in When._fields:
        declared = getattr(pins, key + "s")
        conditions = [getattr(when, key) for when in entry.conditions if getattr(when, key)]
        if not conditions:
            continue
        lists = [[name for name in names if name in declared] for names in conditions]
        common = [name for name in lists[0] if all(name in names for names in lists)]
        if key == "feature" and len(common) < min(map(len, lists)):
            raise PinguardError(f"{entry.pin.name} needs two features at once, which one `when` cannot say")
        if not common:
            return None
        merged[key] = tuple(common)
    return When(**merged)


def _committed_headers(seen: Observation, pin: Pin) -> dict[str, str]:
    """The hash of each header that the commit has, under its own name or behind a link."""
    committed, hashes = set(seen.files), {}
    for name, content in vendored.contents(seen.root, pin.headers, Disk()).items():
        real = os.path.relpath(os.path.realpath(f"{seen.root}/{name}"), seen.root)
        if name in committed or real in committed:
            hashes[name] = content
    return hashes


def _digest(pin: Pin, toolchain: Toolchain) -> str:
    """The digest of the headers in a clean checkout at the pin's commit. Warns if there is no such checkout."""
    synced = Toolchain({pin.name: synced_folder(pin.name, pin.accepts[0])})
    for one in (toolchain, synced):
        seen = one.observe(pin)
        if seen.identity and pin.allows(seen.identity):
            return vendored.digest(pin.accepts[0], _committed_headers(seen, pin))
    if not pin.digest:
        warn(
            f"{pin.name} gets no `digest`, since there is no clean checkout at {pin.describe()}: a copy of its headers"
            " with no .git will be refused. If you ship one, run `pinguard sync` and export again"
        )
    return pin.digest


def _settings(pin: Pin) -> dict[str, Any]:
    """The settings of the pin that hold for every target."""
    table: dict[str, Any] = {pin.kind.key: pin.place[pin.kind.key]} if pin.kind.key else {}
    if not pin.stamp:
        table["stamp"] = False
    if pin.allow_headers:
        table["allow-headers"] = list(pin.allow_headers)
    if pin.headers != pin.kind.default_pin(pin.name).headers:
        table["headers"] = list(pin.headers or ".")
    if urls := [url for url in pin.remotes if not url.startswith(("/", "file:"))]:
        table["remotes"] = urls
    return table


def _pin_table(pin: Pin, is_base: bool, toolchain: Toolchain) -> Any:
    if pin.is_absent:
        return {**(_settings(pin) if is_base else {}), "absent": True, **({"reason": pin.reason} if pin.reason else {})}
    table = value_table(pin._replace(accepts=pin.accepts or (pin.provider,))) if pin.accepts or pin.provider else {}
    if pin.accepts and pin.kind.matches and (pin.match != "release" or not is_base):
        table["match"] = pin.match
    if pin.accepts and pin.kind.is_checkout and (digest := _digest(pin, toolchain)):
        table["digest"] = digest
    return {**table, **(_settings(pin) if is_base else {})} or False


def _rule_tables(pins: Pins) -> list[dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for rule in pins.rules:
        if rule.action.handles("on_file"):
            continue
        name = rule.id
        while name in tables:  # rules from two files may share an id, which those of one file may not
            name += "+"
        needs = {"pins": {pin: list(specs) for pin, specs in rule.needs}} if rule.needs else {}
        table: dict[str, Any] = {"id": name, "when": {**_when_table(rule.when), **needs}, "program": rule.program}
        table.update({rule.key: rule.value, "reason": rule.reason})
        tables[name] = {key: value for key, value in table.items() if value}
    return list(tables.values())


def _as_toml(pins: Pins, toolchain: Toolchain) -> str:
    """A pins.toml that needs no other file and no git, without the rules that only `check` runs."""
    data: dict[str, Any] = {"schema": SCHEMA, "sources": False}
    data.update({key: getattr(pins, key) for key in ("project", "rebuild") if getattr(pins, key)})
    if pins.rebuilds:
        data["rebuild"] = dict(pins.rebuilds)
    for key in ("platforms", "artifacts", "features"):
        if getattr(pins, key) != Pins._field_defaults[key]:
            data[key] = list(getattr(pins, key))
    if pins.chips:
        data["chips"] = {platform: list(globs) for platform, globs in pins.chips.items()}
    for name, entries in pins.entries.items():
        for entry in entries:
            if not entry.conditions:
                data.setdefault("pins", {})[name] = _pin_table(entry.pin, True, toolchain)
            elif (when := _merged(entry, pins)) is not None:
                override = {"when": _when_table(when), "pins": {name: _pin_table(entry.pin, False, toolchain)}}
                data.setdefault("override", []).append(override)
    if rules := _rule_tables(pins):
        data["rule"] = rules
    return tomli_w.dumps(data)


def run(args: Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise PinguardError(f"--json contradicts --format {args.format}")
    if args.rebuild is not None and not (args.format == "toml" and args.rebuild.strip()):
        raise PinguardError("--rebuild takes some text, and goes with --format toml")
    scope = common.scope(args)
    if args.format == "toml":
        pins = scope.pins._replace(rebuild=args.rebuild, rebuilds={}) if args.rebuild else scope.pins
        toolchain = Toolchain(scope.roots)
        # Whoever gets the file has no history to ask.
        scope.enforce(one for one in check.of_histories(pins, toolchain) if not isinstance(one, check.Skipped))
        sys.stdout.buffer.write(_as_toml(pins, toolchain).encode(errors="replace"))
        return 0
    values = resolved(scope, args.artifact)
    if args.json or args.format == "json":
        print(json.dumps({"pins": {name: value_table(pin) for name, pin in values.items()}}, indent=2))
    else:
        sys.stdout.write(_as_env(values))
    return 0
