"""The rules in force: the [[rule]] tables of a pins.toml, and those that it takes with `rules-from`.

A rule that is taken from elsewhere was written for another project, or for none in particular. It is therefore fitted
to this one before it is read: it keeps the platforms, artifacts and features that this file has, and the paths that
stay within this project. If one of those lists becomes empty, the rule does not apply.
"""

from __future__ import annotations

import os

from pinguard.base import files, text
from pinguard.base.errors import PinsError
from pinguard.base.fields import Field, stays_inside, suggestion
from pinguard.base.folders import nearest
from pinguard.base.targets import When
from pinguard.base.tree import Tree
from pinguard.pins import document
from pinguard.pins.actions import ACTIONS
from pinguard.pins.kinds import ROLES_IN_RULES
from pinguard.pins.model import Pins
from pinguard.pins.rule import Rule

SETS = {f"pinguard:{name}": f"{os.path.dirname(__file__)}/rules/{name}.toml" for name in ("ascend", "pto")}
Taken = list[tuple[str, Field]]  # pairs of the name of a set or a file, and the table of a rule in it


def _rule(table: Field, pins: Pins, origin: str = "") -> Rule:
    keys = [key for key in table.table(("id", "reason", "when", "program", *ACTIONS)).value if key in ACTIONS]
    if len(keys) != 1:
        problem = f"has {' and '.join(keys)}" if keys else f"has no action ({', '.join(ACTIONS)})"
        raise table.error(f"{problem}; a rule takes exactly one")
    kinds = {pin: pins.kind(pin) for pin in pins.entries}
    action, when = ACTIONS[keys[0]](table[keys[0]], kinds), table.get("when", {})
    if "program" in table and not action.handles("on_flags"):
        raise table["program"].error("only a rule about flags takes a program")
    return Rule(
        id=table["id"].value,
        reason=" ".join(table["reason"].string().split()),
        when=document.condition(when, pins, in_rule=True),
        key=keys[0],
        action=action,
        value=table[keys[0]].value,
        program=table["program"].choice(ROLES_IN_RULES, "program") if "program" in table else "",
        needs=tuple((pin, kinds[pin].read(value)) for pin, value in when.get("pins", {}).table(kinds).items()),
        origin=origin,
    )


def _tables(top: Field) -> dict[str, Field]:
    """A file's own rules, by id."""
    tables: dict[str, Field] = {}
    for table in top.get("rule", []).tables():
        name = table["id"].string()
        if "," in name or len(name.split()) > 1:
            raise table["id"].error(f"{name!r} cannot hold a comma or a space: PINGUARD_WAIVE could not name it")
        if name in tables:
            raise table.error(f"duplicate id: another rule is called {name!r}")
        tables[name] = Field(table.value, table.file, table.key, f"rule {name!r}")
    return tables


def _pins_named(table: Field) -> list[str]:
    """The pins that a rule's table names. This does not use `_rule`, which needs the kind of each of them."""
    parts = (table[key] for key, part in table.value.items() if isinstance(part, dict) and "pin" in part)
    return [*(part["pin"].string() for part in parts), *table.get("when", {}).table().get("pins", {}).table().value]


def _named_by(entry: Field, path: str, chain: tuple[str, ...], tree: Tree) -> Field:
    """The content of the set or file at `path`, which an entry of `rules-from` in the last file of `chain` names."""
    if entry.value in SETS:  # the sets are part of pinguard, so they are not read through `tree`
        return document.parse(text.read(path), entry.value)
    if not entry.value.endswith(".toml"):
        problem = f"{entry.value!r} is neither a set of pinguard's nor a .toml file"
        raise entry.error(f"{problem}; {suggestion(entry.value, SETS)}")
    folder = os.path.dirname(chain[0])
    project, naming, named = map(os.path.realpath, (nearest(folder, ".git") or folder, chain[-1], path))
    if len(chain) > 1 and files.is_under(naming, project) and not files.is_under(named, project):
        raise entry.error(f"{entry.value} leads out of this project, which only its own pins.toml may do")
    return document.named_pins_file(entry, path, chain, tree, "break the circle by taking one entry out")


def taken(top: Field, file: str, tree: Tree, unread: dict[str, str] | None = None) -> Taken:
    """The rules that `top`, the content of `file`, takes from elsewhere, as they are written there."""
    offers: dict[str, Taken] = {}  # the rules that are in force in each set or file that was met
    missed: list[str] = []  # the entries whose rules are unknown

    def offered(entry: Field, chain: tuple[str, ...]) -> Taken:
        path = SETS.get(entry.value) or document.beside(chain[-1], entry.value)
        if path not in offers:
            origin = entry.value if entry.value in SETS else os.path.relpath(path, os.path.dirname(file))
            offers[path] = in_force(_named_by(entry, path, chain, tree), origin, (*chain, path))
        return offers[path]

    def in_force(taker: Field, own_origin: str, chain: tuple[str, ...]) -> Taken:
        found: Taken = []
        own = _tables(taker)
        left_out = {*own, *taker.optional_strings("skip-rules")}
        for name in taker.optional_strings("rules-from"):
            try:
                for origin, table in offered(Field(name, taker.file, label="rules-from"), chain):
                    if table.value["id"] not in left_out and all(table.value != one.value for _, one in found):
                        found.append((origin, table))
            except document.NotCheckedOut as error:
                if unread is None:
                    raise
                unread[name] = str(error)
                missed.append(name)
        return found + [(own_origin, table) for table in own.values()]

    tables = [(origin, table) for origin, table in in_force(top, "", (file,)) if origin]
    ids = dict.fromkeys(table.value["id"] for offer in offers.values() for _, table in offer)
    for name in top.optional_strings("skip-rules"):
        if name not in ids and not missed:
            raise top["skip-rules"].error(f"`rules-from` has no rule {name!r}; {suggestion(name, ids)}")
    return tables


def _fitted(table: Field, pins: Pins) -> Field | None:
    """The rule, cut down to this project's names and paths. None if nothing of it applies here."""
    named = _pins_named(table)
    lacks_a_history = "require-ancestor" in table and not any(pins.kind(pin).is_checkout for pin in named)
    if "in-sync" in table or lacks_a_history or any(pin not in pins.entries for pin in named):
        return None
    when = table.get("when", {})
    kept = {
        key: [name for name in when[key].strings() if name in getattr(pins, key + "s")]
        for key in When._fields
        if key in when
    }
    value = {**table.value, "when": {**when.value, **kept}}
    if "forbid-source" in table:
        kept["paths"] = list(filter(stays_inside, table["forbid-source"].table()["paths"].strings()))
        value["forbid-source"] = {**value["forbid-source"], "paths": kept["paths"]}
    return Field(value, table.file, table.key, table.label) if all(kept.values()) else None


def read(top: Field, pins: Pins, tree: Tree, unread: dict[str, str] | None = None) -> tuple[Rule, ...]:
    """The rules in force: first those from `rules-from`, then the file's own. For `unread`, see `load.load`."""

    def lacks_its_pin(table: Field) -> bool:
        """Whether the rule needs the value of a pin that is `unread`.

        If only an override is unread, the pin still has its plain value, which serves the rules that have no `when`.
        """
        lacking = (pin for pin in _pins_named(table) if pin in pins.entries and pin in unread) if unread else ()
        return any(table.value.get("when") or not pins.declared(pin).accepts for pin in lacking)

    rules = []
    for origin, table in taken(top, pins.file, tree, unread):
        try:
            fitted = _fitted(table, pins)
            if fitted and not lacks_its_pin(fitted):
                rules.append(_rule(fitted, pins, origin))
        except PinsError as error:
            raise PinsError(f"{error} (to do without this rule, add its id to skip-rules in {top.file})") from None
    return (*rules, *(_rule(table, pins) for table in _tables(top).values() if not lacks_its_pin(table)))
