"""From a path to `Pins`."""

from __future__ import annotations

import os

from pinguard.pins import document, entries
from pinguard.pins.model import Pins
from pinguard.system import files
from pinguard.system.folders import nearest
from pinguard.system.tree import Tree
from pinguard.values.errors import PinsError

NAME = "pins.toml"


def find() -> str:
    folder = nearest(os.getcwd(), NAME)
    if folder is None:
        raise PinsError(f"no {NAME} in {os.getcwd()} or above; name one with --pins, or run `pinguard init`")
    return os.path.join(folder, NAME)


def load(path: str, tree: Tree | None = None) -> Pins:
    tree = tree or Tree()
    path = os.path.abspath(path)
    top, pins = document.read(path, tree)
    pins = pins._replace(
        entries={
            name: entries.Resolver(name, path, tree).entries(places)
            for name, places in entries.mentions(top, pins).items()
        }
    )
    for pin in (entry.pin for found in pins.entries.values() for entry in found):
        if pin.provider and pin.provider not in pins.entries:
            raise PinsError(
                f'{files.shown(path)}: {pin.name} = "{pin.provider}" needs a pin of {pin.provider}; add one'
            )
    if "rule" not in top:
        return pins
    from pinguard.pins import rulebook  # late: a load imports the rules only if pins.toml has any

    return pins._replace(rules=rulebook.read(top["rule"], pins))
