"""Knowing that a command wrote its output, and cleaning up when the step fails."""

from __future__ import annotations

import os

from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.system.watch import Watch
from pinguard.values.errors import PinguardError
from pinguard.values.findings import refusal


class Output:
    """Keeps the earlier output aside while a command runs, so that merely touching it cannot pass for writing it.

    Unless `keep` is called, what the command wrote is removed. If it wrote nothing, the earlier output returns.
    """

    def __init__(self, path: str, in_place: bool = False) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            raise PinguardError(f"the output {files.shown(path)} is not a regular file, so it cannot be stamped")
        self._path = path
        self._in_place = in_place
        # A fixed name, so that what a killed step leaves behind goes with the next one.
        self._aside = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.pinguard-old")
        self._watch = Watch()
        self._kept = False

    def __enter__(self) -> Output:
        if self._in_place:
            self._watch.add(self._path)
        elif os.path.lexists(self._path):
            os.replace(self._path, self._aside)
        return self

    def _written(self) -> bool:
        return os.path.isfile(self._path) and (not self._in_place or bool(self._watch.changed()))

    def require_written(self) -> None:
        if not self._written():
            reason, fix = ("the command succeeded but did not write it", "name the file that it writes with --output")
            raise refusal("unreadable", "unreadable", reason, fix, files.shown(self._path))

    def keep(self) -> None:
        self._kept = True

    def __exit__(self, *_: object) -> None:
        if self._kept or self._written():
            files.remove(self._aside)
            if not self._kept and not self._in_place:
                files.remove(self._path)
                files.remove(self._path + SIDECAR)
        elif os.path.lexists(self._aside):
            os.replace(self._aside, self._path)
