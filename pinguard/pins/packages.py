"""Finding an installed package's folders and its pins.toml, without running any of its code."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

from pinguard.base.errors import PinsError
from pinguard.base.folders import is_installed, nearest
from pinguard.pins.load import NAME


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


def _nearest_pins(path: str) -> str | None:
    """The search ends at site-packages, since a project that happens to hold the environment is another one."""
    home = nearest(path if os.path.isdir(path) else os.path.dirname(path), NAME)
    return os.path.join(home, NAME) if home and is_installed(home) == is_installed(path) else None


def pins_in(paths: list[str]) -> str | None:
    """The pins.toml that was shipped in the package; else the nearest above it, as in a checkout.

    An editable install can have both. The checkout's comes first, since the shipped one is as old as the last build.
    """
    return next(filter(None, map(_nearest_pins, sorted(paths, key=is_installed))), None)


def pins_of(name: str) -> str:
    paths = places(name)
    if (found := pins_in(paths)) is None:
        raise PinsError(f"no {NAME} in {paths[0]} or above; ship the output of `pinguard export --format toml` there")
    return found
