"""require-symbol: a library of the toolchain, or one that it needs, must define a symbol."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field
from pinguard.binaries.symbols import lookup
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class Absence(NamedTuple):
    found: str
    certain: bool


class RequireSymbol(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "library", "name"))
        self.pin = field["pin"].choice(pins, "pin")
        self.library = field["library"].string()
        self.name = field["name"].string()
        if os.path.isabs(self.library) or os.path.normpath(self.library).startswith(".."):
            raise field["library"].error(f"must be a path under the root of {self.pin}")

    def look(self, root: str, value: str) -> Absence | None:
        path = os.path.join(root, self.library)
        if not os.path.exists(path):
            return Absence(f"{path} does not exist, so nothing defines {self.name}", True)
        try:
            defined, unsearched = lookup(path, self.name)
        except Unreadable as error:
            return Absence(f"{path} cannot be searched for {self.name}: {error}", False)
        but = f", but {', '.join(unsearched)} could not be found" if unsearched else ""
        return None if defined else Absence(f"neither {path} nor what it needs defines {self.name}{but}", not but)

    def on_fact(self, fact: Absence | None) -> Iterator[Breach]:
        if fact:
            yield Breach(fact.found, f"use a {self.pin} that has {self.name}, or turn the feature off", fact.certain)
