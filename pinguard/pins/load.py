"""From a path to `Pins`."""

from __future__ import annotations

import os
from itertools import chain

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
    mentions = entries.mentions(top, pins)
    found = {name: entries.Resolver(name, path, tree).entries(places) for name, places in mentions.items()}
    pins = pins._replace(entries=found)
    for pin, _ in chain.from_iterable(found.values()):
        if pin.provider and pin.provider not in found:
            problem = f'{pin.name} = "{pin.provider}" needs a pin of {pin.provider}'
            raise PinsError(f"{files.shown(path)}: {problem}; add one")
    if "rule" not in top:
        return pins
    from pinguard.pins import rulebook  # late: a load imports the rules only if pins.toml has any

    return pins._replace(rules=rulebook.read(top["rule"], pins))
