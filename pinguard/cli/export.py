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
    for kind in [artifact] if artifact else pins.artifacts:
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
    """The pins as KEY=value lines. Only a range gets quotes, so $GITHUB_OUTPUT and a shell read all else alike."""
    return "".join(
        f"{variable_stem(name)}_{pin.kind.value_keys[0].upper()}={shlex.quote(','.join(pin.accepts))}\n"
        for name, pin in values.items()
    )


def _table(entries: dict[str, Any]) -> dict[str, Any]:
    """The entries that are not empty. False counts as a value."""
    return {key: value for key, value in entries.items() if value or value is False}


def _merged(entry: Entry, pins: Pins) -> dict[str, list[str]] | None:
    """One `when` for an entry that came through several files; None if no target meets it."""
    merged = {}
    for key in When._fields:
        conditions = filter(None, (getattr(when, key) for when in entry.conditions))
        if lists := [[name for name in names if name in getattr(pins, key + "s")] for names in conditions]:
            merged[key] = [name for name in lists[0] if all(name in names for names in lists)]
            if key == "feature" and len(merged[key]) < min(map(len, lists)):
                raise PinguardError(f"{entry.pin.name} needs two features at once, which one `when` cannot say")
            if not merged[key]:
                return None
    return merged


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
    has_own_headers = pin.headers != pin.kind.default_pin(pin.name).headers
    return {
        pin.kind.key: pin.place.get(pin.kind.key),
        "stamp": None if pin.stamp else False,
        "allow-headers": pin.allow_headers,
        "headers": (pin.headers or ["."]) if has_own_headers else None,
        "remotes": [url for url in pin.remotes if not url.startswith(("/", "file:"))],
    }


def _pin_table(pin: Pin, is_base: bool, toolchain: Toolchain) -> Any:
    settings = _settings(pin) if is_base else {}
    if pin.is_absent:
        return _table({**settings, "absent": True, "reason": pin.reason})
    if not pin.accepts:
        return _table({pin.kind.value_keys[0]: pin.provider, **settings}) or False
    match = pin.match if pin.kind.matches and (pin.match != "release" or not is_base) else None
    digest = _digest(pin, toolchain) if pin.kind.is_checkout else None
    return _table({**value_table(pin), "match": match, "digest": digest, **settings})


def _rule_tables(pins: Pins) -> list[dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for rule in (rule for rule in pins.rules if not rule.action.handles("on_file")):
        name, when = rule.id, _table({**rule.when._asdict(), "pins": dict(rule.needs)})
        while name in tables:  # rules from two files may share an id, which those of one file may not
            name += "+"
        tables[name] = {"id": name, "when": when, "program": rule.program, rule.key: rule.value, "reason": rule.reason}
    return list(map(_table, tables.values()))


def _as_toml(pins: Pins, toolchain: Toolchain) -> str:
    """A pins.toml that needs no other file and no git, without the rules that only `check` runs."""
    plain, overrides = {}, []
    for name, entries in pins.entries.items():
        for entry in entries:
            if not entry.conditions:
                plain[name] = _pin_table(entry.pin, True, toolchain)
            elif (when := _merged(entry, pins)) is not None:
                overrides.append({"when": when, "pins": {name: _pin_table(entry.pin, False, toolchain)}})
    lists = {key: getattr(pins, key) for key in ("platforms", "artifacts", "features")}
    data = {
        "schema": SCHEMA,
        "sources": False,
        "project": pins.project,
        "rebuild": dict(pins.rebuilds) or pins.rebuild,
        **{key: names for key, names in lists.items() if names != Pins._field_defaults[key]},
        "chips": dict(pins.chips),
        "pins": plain,
        "override": overrides,
        "rule": _rule_tables(pins),
    }
    return tomli_w.dumps(_table(data))


def run(args: Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise PinguardError(f"--json contradicts --format {args.format}")
    if args.rebuild is not None and not (args.format == "toml" and args.rebuild.strip()):
        raise PinguardError("--rebuild takes some text, and goes with --format toml")
    scope = common.scope(args)
    if args.format == "toml":
        pins = scope.pins._replace(rebuild=args.rebuild, rebuilds={}) if args.rebuild else scope.pins
        toolchain = Toolchain(scope.roots)
        # The rules about history are judged now, since whoever gets the file has no repository to ask.
        scope.enforce(one for one in check.of_histories(pins, toolchain) if not isinstance(one, check.Skipped))
        sys.stdout.buffer.write(_as_toml(pins, toolchain).encode(errors="replace"))
        return 0
    values = resolved(scope, args.artifact)
    if args.json or args.format == "json":
        print(json.dumps({"pins": {name: value_table(pin) for name, pin in values.items()}}, indent=2))
    else:
        sys.stdout.write(_as_env(values))
    return 0
