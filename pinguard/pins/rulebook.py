"""The [[rule]] tables of a pins.toml."""

from collections.abc import Collection

from pinguard.base.fields import Field
from pinguard.base.targets import When
from pinguard.pins import document
from pinguard.pins.kinds import GENERATORS
from pinguard.pins.model import Pins
from pinguard.pins.rules import ACTIONS
from pinguard.pins.rules.action import Rule


def _rule(field: Field, pins: Pins) -> Rule:
    name = field["id"].string()
    if "," in name or len(name.split()) > 1:
        raise field["id"].error(f"{name!r} cannot hold a comma or a space: PINGUARD_WAIVE could not name it")
    field = Field(field.value, field.file, field.key, f"rule {name!r}").table(
        ("id", "reason", "when", "program", *ACTIONS)
    )
    keys = [key for key in field.value if key in ACTIONS]
    if len(keys) != 1:
        problem = f"has {' and '.join(keys)}" if keys else f"has no action ({', '.join(ACTIONS)})"
        raise field.error(f"{problem}; a rule takes exactly one")
    module, cls = ACTIONS[keys[0]]
    kinds = {pin: pins.kind(pin) for pin in pins.entries}
    action = getattr(__import__(f"pinguard.pins.rules.{module}", fromlist=[cls]), cls)(field[keys[0]], kinds)
    when = document.condition(field["when"], pins, in_rule=True) if "when" in field else When()
    program = field["program"].choice(GENERATORS, "program") if "program" in field else ""
    if program and not action.handles("on_flags"):
        raise field["program"].error("only a rule about flags takes a program")
    values = field["when"]["pins"].table(kinds) if "when" in field and "pins" in field["when"] else None
    needs = tuple((pin, kinds[pin].read(values[pin])) for pin in values.value) if values else ()
    reason = " ".join(field["reason"].string().split())
    return Rule(name, reason, when, keys[0], action, field[keys[0]].value, program, needs)


def _names(table: Field, pin: str) -> bool:
    """Without reading the rule, which needs the pin's kind."""
    parts = [part for part in table.value.values() if isinstance(part, dict)]
    return any(part.get("pin") == pin or (isinstance(part.get("pins"), dict) and pin in part["pins"]) for part in parts)


def read(field: Field, pins: Pins, unread: Collection[str] = ()) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for table in field.tables():
        if any(_names(table, pin) and (table.value.get("when") or not pins.declared(pin).accepts) for pin in unread):
            continue
        rule = _rule(table, pins)
        if rules.setdefault(rule.id, rule) is not rule:
            raise table.error(f"duplicate id: another rule is called {rule.id!r}")
    return tuple(rules.values())
