"""From a path to `Pins`."""

from __future__ import annotations

import os

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.folders import nearest
from pinguard.base.tree import Tree
from pinguard.pins import document, entries
from pinguard.pins.model import Pins

NAME = "pins.toml"


def find() -> str:
    folder = nearest(os.getcwd(), NAME)
    if folder is None:
        raise PinsError(f"no {NAME} in {os.getcwd()} or above; give the path of one, or run `pinguard init`")
    return os.path.join(folder, NAME)


def load(path: str, tree: Tree | None = None, unread: dict[str, str] | None = None) -> Pins:
    """`unread` is for the verbs that judge no binary, and so can do without a submodule that is not initialised.

    It gains each pin and each entry of `rules-from` that lies in one, and the reason. Such a pin has no value, and the
    rules that name it are left out.
    """
    tree = tree or Tree()
    path = os.path.abspath(path)
    try:
        top = document.top_table(text.decode(tree.read(path)), path)
    except Unreadable as error:
        raise PinsError(f"cannot read {files.shown(path)}: {error}") from None
    pins = document.settings(top, path)
    pins = pins._replace(entries=entries.read(top, pins, tree, unread))
    if top.value.keys().isdisjoint(("rule", "rules-from", "skip-rules")):
        return pins
    from pinguard.pins import rulebook  # late: a load imports the rules only if pins.toml has any

    return pins._replace(rules=rulebook.read(top, pins, tree, unread))
