"""The rules in force: the [[rule]] tables of a pins.toml, and those that it takes with `rules-from`.

A rule that is taken from elsewhere was written for another project, or for none in particular. It is therefore fitted
to this one before it is read: it keeps the platforms, artifacts and features that this file has, and the paths that
stay within this project. If that leaves it nothing to be about, it does not apply.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from pinguard.base import files, text
from pinguard.base.errors import PinsError
from pinguard.base.fields import Field, suggestion
from pinguard.base.folders import nearest
from pinguard.base.targets import When
from pinguard.base.tree import Tree
from pinguard.pins import document
from pinguard.pins.kinds import ROLES_IN_RULES
from pinguard.pins.model import Pins
from pinguard.pins.rules import SETS, binary, repository
from pinguard.pins.rules.action import Action, Rule

ACTIONS: dict[str, type[Action]] = {  # by their keys in a rule
    "deny": binary.Deny,
    "unsupported": binary.Unsupported,
    "require-flag": binary.RequireFlag,
    "forbid-flag": binary.ForbidFlag,
    "require-symbol": binary.RequireSymbol,
    "forbid-rpath": binary.ForbidRpath,
    "forbid-needed": binary.ForbidNeeded,
    "require-ancestor": binary.RequireAncestor,
    "forbid-source": repository.ForbidSource,
    "in-sync": repository.InSync,
}
Taken = list[tuple[str, Field]]  # each rule's table, after the name of the set or the file that has it


def _rule(field: Field, pins: Pins, origin: str = "") -> Rule:
    name = field["id"].value
    field.table(("id", "reason", "when", "program", *ACTIONS))
    keys = [key for key in field.value if key in ACTIONS]
    if len(keys) != 1:
        problem = f"has {' and '.join(keys)}" if keys else f"has no action ({', '.join(ACTIONS)})"
        raise field.error(f"{problem}; a rule takes exactly one")
    kinds = {pin: pins.kind(pin) for pin in pins.entries}
    action = ACTIONS[keys[0]](field[keys[0]], kinds)
    when = document.condition(field["when"], pins, in_rule=True) if "when" in field else When()
    program = field["program"].choice(ROLES_IN_RULES, "program") if "program" in field else ""
    if program and not action.handles("on_flags"):
        raise field["program"].error("only a rule about flags takes a program")
    values = field["when"]["pins"].table(kinds) if "when" in field and "pins" in field["when"] else None
    needs = tuple((pin, kinds[pin].read(values[pin])) for pin in values.value) if values else ()
    reason = " ".join(field["reason"].string().split())
    return Rule(name, reason, when, keys[0], action, field[keys[0]].value, program, needs, origin)


def _tables(top: Field) -> dict[str, Field]:
    """A file's own rules, by id."""
    tables: dict[str, Field] = {}
    for table in top["rule"].tables() if "rule" in top else ():
        name = table["id"].string()
        if "," in name or len(name.split()) > 1:
            raise table["id"].error(f"{name!r} cannot hold a comma or a space: PINGUARD_WAIVE could not name it")
        if name in tables:
            raise table.error(f"duplicate id: another rule is called {name!r}")
        tables[name] = Field(table.value, table.file, table.key, f"rule {name!r}")
    return tables


def _pins_named(table: Field) -> Iterator[str]:
    """Without reading the rule, which needs each pin's kind."""
    for key, part in table.value.items():
        if isinstance(part, dict) and "pin" in part:
            yield table[key]["pin"].string()
        elif isinstance(part, dict) and "pins" in part:
            yield from table[key]["pins"].table().value


class _RulesFrom:
    """Follows `rules-from`, from the file at `root`."""

    def __init__(self, root: str, tree: Tree, unread: dict[str, str] | None) -> None:
        self._folder, self._tree, self._unread = os.path.dirname(root), tree, unread
        self._offers: dict[str, Taken] = {}
        self.ids: dict[str, None] = {}  # of every rule that was met, whatever became of it
        self.is_whole = True

    def _is_inside(self, path: str) -> bool:
        return files.is_under(os.path.realpath(path), os.path.realpath(nearest(self._folder, ".git") or self._folder))

    def _read(self, entry: Field, path: str, chain: tuple[str, ...]) -> Field:
        if entry.value in SETS:  # they are part of pinguard, so they are neither watched nor staged
            return document.parse(text.read(path), entry.value)
        if len(chain) > 1 and self._is_inside(chain[-1]) and not self._is_inside(path):
            raise entry.error(f"{entry.value} leads out of this project, which only its own pins.toml may do")
        document.named_file(entry, path, chain[-1], self._tree)
        document.refuse_a_circle(entry, path, chain, "break the circle by taking one entry out")
        return document.read(path, self._tree)[0]

    def _offered(self, entry: Field, chain: tuple[str, ...]) -> Taken:
        """The rules that are in force in one entry's set or file."""
        if entry.value not in SETS and not entry.value.endswith(".toml"):
            problem = f"{entry.value!r} is neither a set of pinguard's nor a .toml file"
            raise entry.error(f"{problem}; {suggestion(entry.value, SETS)}")
        path = SETS.get(entry.value) or document.beside(chain[-1], entry.value)
        if path not in self._offers:
            top = self._read(entry, path, chain)
            origin, own = entry.value if entry.value in SETS else os.path.relpath(path, self._folder), _tables(top)
            self.ids.update(dict.fromkeys(own))
            self._offers[path] = [*self.taken_by(top, (*chain, path)), *((origin, table) for table in own.values())]
        return self._offers[path]

    def taken_by(self, top: Field, chain: tuple[str, ...]) -> Taken:
        """`chain` holds the files that have led to `top`, and last its own."""
        taken: Taken = []
        left_out = {*_tables(top), *top.optional_strings("skip-rules")}
        for name in top.optional_strings("rules-from"):
            try:
                offered = self._offered(Field(name, top.file, label="rules-from"), chain)
            except document.NotCheckedOut as error:
                if self._unread is None:
                    raise
                self._unread[name], self.is_whole = str(error), False
                continue
            for origin, table in offered:
                if table["id"].value not in left_out and all(table.value != one.value for _, one in taken):
                    taken.append((origin, table))
        return taken


def taken(top: Field, file: str, tree: Tree, unread: dict[str, str] | None = None) -> Taken:
    """The rules that `top`, the content of `file`, takes from elsewhere, as they are written there."""
    follower = _RulesFrom(file, tree, unread)
    tables = follower.taken_by(top, (file,))
    for name in top.optional_strings("skip-rules"):
        if name not in follower.ids and follower.is_whole:
            raise top["skip-rules"].error(f"`rules-from` has no rule {name!r}; {suggestion(name, follower.ids)}")
    return tables


def _stays_inside(glob: str) -> bool:
    return os.path.normpath(glob).split("/")[0] not in ("", "..")


def _fitted(table: Field, pins: Pins) -> Field | None:
    """The rule, cut down to this project's names and paths. None if nothing of it applies here."""
    named = list(_pins_named(table))
    if "in-sync" in table or any(pin not in pins.entries for pin in named):
        return None
    if "require-ancestor" in table and not any(pins.kind(pin).is_checkout for pin in named):
        return None
    value = dict(table.value)
    if "when" in table:
        when = value["when"] = dict(table["when"].table().value)
        for key in set(When._fields).intersection(when):
            when[key] = [name for name in table["when"][key].strings() if name in getattr(pins, key + "s")]
            if not when[key]:
                return None
    if "forbid-source" in table:
        paths = list(filter(_stays_inside, table["forbid-source"].table()["paths"].strings()))
        if not paths:
            return None
        value["forbid-source"] = {**value["forbid-source"], "paths": paths}
    return Field(value, table.file, table.key, table.label)


def _lacks_its_pin(table: Field, pins: Pins, unread: dict[str, str]) -> bool:
    """A pin of which only an override is unread still has its plain value, for the rules that have no `when`."""
    lacking = (pin for pin in _pins_named(table) if pin in unread and pin in pins.entries)
    return any(table.value.get("when") or not pins.declared(pin).accepts for pin in lacking)


def read(top: Field, pins: Pins, tree: Tree, unread: dict[str, str] | None = None) -> tuple[Rule, ...]:
    """`unread` is that of `load`."""
    rules = []
    for origin, table in taken(top, pins.file, tree, unread):
        try:
            fitted = _fitted(table, pins)
            if fitted and not _lacks_its_pin(fitted, pins, unread or {}):
                rules.append(_rule(fitted, pins, origin))
        except PinsError as error:
            raise PinsError(f"{error} (to do without this rule, add its id to skip-rules in {top.file})") from None
    own = (table for table in _tables(top).values() if not _lacks_its_pin(table, pins, unread or {}))
    return (*rules, *(_rule(table, pins) for table in own))
