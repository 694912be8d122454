"""in-sync: a copy of a pin in another file must equal it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from pinguard.rules import patterns
from pinguard.rules.action import Action, Breach
from pinguard.values import versions
from pinguard.values.fields import Field
from pinguard.values.pin import Identity, Pin


def agrees(copy: str, pin: Pin) -> bool:
    return bool(pin.allows(Identity(versions.normalize(copy).lower())))


class InSync(Action):
    def __init__(self, field: Field, pins: Collection[str]) -> None:
        field.table(("pin", "paths", "regex"))
        self.pin = field["pin"].choice(pins, "pin")
        self.paths = patterns.globs(field["paths"])
        self.regex = patterns.regex(field["regex"])
        if self.regex.groups != 1:
            raise field["regex"].error("must have exactly one (group), around the copy of the pin")

    def copies(self, text: str) -> list[re.Match[str]]:
        return [match for match in self.regex.finditer(text) if match[1] is not None]

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterator[Breach]:
        required = " or ".join(dict.fromkeys(pin.required for pin in pins))
        for match in self.copies(text):
            if not any(agrees(match[1], pin) for pin in pins):
                yield Breach(
                    f"{self.pin} is {match[1][:80]} here, pins.toml requires {required}",
                    f"write {required} there; `pinguard bump` moves a pin and its copies together",
                    file=name,
                    line=patterns.line_of(text, match.start(1)),
                )
