"""require-symbol: a library of the toolchain, or one that it needs, must define a symbol."""

import os
from collections.abc import Mapping

from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class RequireSymbol(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "library", "name"))
        self.pin = field["pin"].choice(pins, "pin")
        self.library = field["library"].string()
        self.name = field["name"].string()
        if os.path.isabs(self.library) or os.path.normpath(self.library).startswith(".."):
            raise field["library"].error(f"must be a path under the root of {self.pin}")

    def look(self, root: str, value: str) -> list[Breach]:
        from pinguard.binaries.symbols import lookup  # late: it imports the loader, and few targets have this rule

        path = os.path.join(root, self.library)
        fix = f"use a {self.pin} that has {self.name}, or turn the feature off"
        if not os.path.exists(path):
            return [Breach(f"{path} does not exist, so nothing defines {self.name}", fix)]
        try:
            defined, unsearched = lookup(path, self.name)
        except Unreadable as error:
            return [Breach(f"{path} cannot be searched for {self.name}: {error}", fix, certain=False)]
        but = f", but {', '.join(unsearched)} could not be found" if unsearched else ""
        found = f"neither {path} nor what it needs defines {self.name}{but}"
        return [] if defined else [Breach(found, fix, certain=not unsearched)]
