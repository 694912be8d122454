"""From a path to `Pins`."""

from __future__ import annotations

import os
from itertools import chain

from pinguard.base import files
from pinguard.base.errors import PinsError
from pinguard.base.folders import nearest
from pinguard.base.tree import Tree
from pinguard.pins import document, entries, kinds
from pinguard.pins.model import Entry, Pins

NAME = "pins.toml"


def find() -> str:
    folder = nearest(os.getcwd(), NAME)
    if folder is None:
        raise PinsError(f"no {NAME} in {os.getcwd()} or above; name one with --pins, or run `pinguard init`")
    return os.path.join(folder, NAME)


def load(path: str, tree: Tree | None = None, unread: dict[str, str] | None = None) -> Pins:
    """`unread` is for the verbs that judge no binary, and so can do without a submodule that is not initialised.

    It gains each pin and each entry of `rules-from` that lies in one, and the reason. Such a pin has no value, and the
    rules that name it are left out.
    """
    tree = tree or Tree()
    path = os.path.abspath(path)
    top, pins = document.read(path, tree)
    found = {}
    for name, places in entries.mentions(top, pins).items():
        try:
            found[name] = entries.PinReader(name, path, tree, unread=unread).entries(places)
        except document.NotCheckedOut as error:
            if unread is None:
                raise
            unread[name], found[name] = str(error), (Entry(kinds.default_pin(name)),)
    pins = pins._replace(entries=found)
    for pin, _ in chain.from_iterable(found.values()):
        if pin.provider and pin.provider not in found:
            problem = f'{pin.name} = "{pin.provider}" needs a pin of {pin.provider}'
            raise PinsError(f"{files.shown(path)}: {problem}; add one")
    if not any(key in top for key in document.RULE_KEYS):
        return pins
    from pinguard.pins import rulebook  # late: a load imports the rules only if pins.toml has any

    return pins._replace(rules=rulebook.read(top, pins, tree, unread))
