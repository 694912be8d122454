"""forbid-rpath and forbid-needed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pinguard.base.fields import Field
from pinguard.binaries.library import Linkage
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


def _matches(globs: Iterable[str], *spellings: str) -> bool:
    return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in globs)


def _has_folder(globs: Iterable[str], entry: str) -> bool:
    return _matches(globs, entry, os.path.normpath(entry), os.path.normpath(entry) + "/")


class ForbidRpath(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        is_a_table = isinstance(field.value, dict)
        self.globs = (field.table(("paths", "unless"))["paths"] if is_a_table else field).strings()
        self.unless = field.optional_strings("unless") if is_a_table else ()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        entries = (*linkage.rpath, *(linkage.runpath or ()))
        if any(_has_folder(self.unless, entry) for entry in entries):
            return
        for entry in entries:
            if _has_folder(self.globs, entry):
                yield Breach(
                    f"its RPATH or RUNPATH has {entry}",
                    "keep that folder out of it (name it with -L or -rpath-link instead), and relink",
                )


class ForbidNeeded(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.globs = field.strings()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        for name in linkage.needed:
            if _matches(self.globs, name, os.path.basename(name)):
                yield Breach(f"it needs {name}", f"link it without {name}")
