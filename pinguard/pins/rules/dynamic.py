"""forbid-rpath and forbid-needed."""

import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from pinguard.base.fields import Field
from pinguard.binaries.library import Linkage
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class _GlobAction(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.globs = field.strings()

    def forbids(self, *spellings: str) -> bool:
        return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in self.globs)


class ForbidRpath(_GlobAction):
    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        for entry in (*linkage.rpath, *(linkage.runpath or ())):
            if self.forbids(entry, os.path.normpath(entry), os.path.normpath(entry) + "/"):
                yield Breach(
                    f"its RPATH or RUNPATH has {entry}",
                    "keep that folder out of it (name it with -L or -rpath-link instead), and relink",
                )


class ForbidNeeded(_GlobAction):
    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        for name in linkage.needed:
            if self.forbids(name, os.path.basename(name)):
                yield Breach(f"it needs {name}", f"link it without {name}")
