"""Finding a pins.toml, and reading it into `Pins`. An installed package's is found without running any of its code."""

from __future__ import annotations

import os
import sys

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.folders import is_installed, nearest
from pinguard.base.tree import Tree
from pinguard.pins import document, entries
from pinguard.pins.model import Pins

NAME = "pins.toml"


def find() -> str:
    folder = nearest(os.getcwd(), NAME)
    if folder is None:
        raise PinsError(f"no {NAME} in {os.getcwd()} or above; give the path of one, or run `pinguard init`")
    return os.path.join(folder, NAME)


def package_places(name: str) -> list[str]:
    """The package's folders, of which an editable install can have several; or the file of a single module."""
    from importlib.machinery import PathFinder  # late: few loads ask for a package
    from importlib.util import find_spec

    top, *inner = name.replace("-", "_").split(".")  # as most distributions are spelled in an import
    try:
        spec = find_spec(top) if top.isidentifier() else None
        for part in inner:  # `find_spec` would import the parents of a dotted name
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) if spec else None
    except (ValueError, KeyError):
        spec = None
    found = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    if not (paths := [os.path.abspath(path) for path in found if os.path.exists(path)]):
        raise PinsError(f"{sys.executable} finds no package {name}; give the name that it is imported by")
    return paths


def _nearest_pins(path: str) -> str | None:
    """The nearest pins.toml at or above `path`.

    The search ends at site-packages, since a project that happens to hold the environment is not the package's project.
    """
    home = nearest(path if os.path.isdir(path) else os.path.dirname(path), NAME)
    return os.path.join(home, NAME) if home and is_installed(home) == is_installed(path) else None


def pins_in(paths: list[str]) -> str | None:
    """The pins.toml that was shipped in the package; else the nearest above it, as in a checkout.

    An editable install can have both. The checkout's comes first, since the shipped one is as old as the last build.
    """
    return next(filter(None, map(_nearest_pins, sorted(paths, key=is_installed))), None)


def pins_of_package(name: str) -> str:
    paths = package_places(name)
    if (found := pins_in(paths)) is None:
        raise PinsError(f"no {NAME} in {paths[0]} or above; ship the output of `pinguard export --format toml` there")
    return found


def load(path: str, tree: Tree | None = None, unread: dict[str, str] | None = None) -> Pins:
    """Reads the pins file at `path`.

    `unread` is for the verbs that judge no binary, and so can do without a submodule that is not initialised. Each pin
    and each entry of `rules-from` that lies in such a submodule is added to `unread`, with the reason. Such a pin has
    no value, and the rules that name it are left out.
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
