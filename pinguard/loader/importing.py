"""Importing an extension module with a check between finding its file and loading it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import ModuleType

from pinguard.values.errors import PinguardError


def file_of(name: str, spec: ModuleSpec | None) -> str:
    origin = spec and spec.origin
    if not origin or not origin.endswith(tuple(EXTENSION_SUFFIXES)):
        where = f" ({origin})" if origin else ""
        raise PinguardError(f"{name}{where} is not an extension module; name the compiled module, as in 'tiles._core'")
    return origin


class _Finder:
    """To ask for the file beforehand would run the parent package, which may import the extension by itself."""

    def __init__(self, name: str, check: Callable[[str], object]) -> None:
        self._name, self._check = name, check

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = sys.meta_path
        later = finders[finders.index(self) + 1 :] if name == self._name and self in finders else ()
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec:
            self._check(file_of(name, spec))
        return spec


def checked_import(name: str, check: Callable[[str], object]) -> ModuleType:
    """`check` gets the file's path, unless the module has been imported already."""
    finder = _Finder(name, check)
    # A new list each time: another thread may be going through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        return import_module(name)
    finally:
        sys.meta_path = [one for one in sys.meta_path if one is not finder]
