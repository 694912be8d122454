"""require-symbol: a library of the toolchain, or one that it needs, must define a symbol."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from pinguard.rules.action import Action, Breach
from pinguard.values.fields import Field
from pinguard.values.pin import Observation


class RequireSymbol(Action):
    def __init__(self, field: Field, pins: Collection[str]) -> None:
        field.table(("pin", "library", "name"))
        self.pin = field["pin"].choice(pins, "pin")
        self.library = field["library"].string()
        self.name = field["name"].string()
        if os.path.isabs(self.library) or os.path.normpath(self.library).startswith(".."):
            raise field["library"].error(f"must be a path under the root of {self.pin}")

    def on_install(self, seen: Observation) -> Iterator[Breach]:
        from pinguard.stamps.libraries import lookup
        from pinguard.values.errors import Unreadable

        path = os.path.join(seen.root, self.library)
        fix = f"use a {self.pin} that has {self.name}, or turn the feature off"
        if not os.path.exists(path):
            yield Breach(f"{path} does not exist, so nothing defines {self.name}", fix)
            return
        try:
            defined, unsearched = lookup(path, self.name)
        except Unreadable as error:
            yield Breach(f"{path} cannot be searched for {self.name}: {error}", fix, certain=False)
            return
        if not defined:
            found = f"neither {path} nor what it needs defines {self.name}"
            if unsearched:
                found += f", but {', '.join(unsearched)} could not be found"
            yield Breach(found, fix, certain=not unsearched)
