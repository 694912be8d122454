"""Finding an installed package's folders and its pins.toml, without running any of its code."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

from pinguard.pins.load import NAME
from pinguard.system.folders import nearest
from pinguard.values.errors import PinsError


def _spec(name: str) -> ModuleSpec | None:
    """`find_spec` would import the parents of a dotted name."""
    top, *inner = name.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for part in inner:
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) if spec else None
    return spec


def places(name: str) -> list[str]:
    """The package's folders, of which an editable install can have several; or the file of a single module."""
    try:
        spec = _spec(name.replace("-", "_"))  # as most distributions are spelled in an import
    except (ValueError, KeyError):
        spec = None
    found = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    if not (paths := [os.path.abspath(path) for path in found if os.path.exists(path)]):
        raise PinsError(f"{sys.executable} finds no package {name}; give the name that it is imported by")
    return paths


def pins_in(paths: list[str]) -> str | None:
    """The pins.toml that was shipped in the package; else the nearest above it, as in a checkout."""
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
    homes = (*(one for one in folders if os.path.lexists(f"{one}/{NAME}")), *(nearest(one, NAME) for one in folders))
    return next((os.path.join(home, NAME) for home in homes if home), None)


def pins_of(name: str) -> str:
    paths = places(name)
    if (found := pins_in(paths)) is None:
        raise PinsError(f"no {NAME} in {paths[0]} or above; ship the output of `pinguard export --format toml` there")
    return found
