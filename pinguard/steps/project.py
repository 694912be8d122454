"""What a step can know of the build around it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.pins.model import Pins
from pinguard.records.record import File
from pinguard.records.store import Store
from pinguard.steps.sources import Sources
from pinguard.system import files


class Project:
    """A build of which only the folders are known. A build system that knows more has a subclass."""

    orders_its_steps = False  # whether a build tool sees to it that one step at a time writes an output

    def __init__(self, *folders: str | None, store: Store | None = None) -> None:
        """Built files are looked for in the first folder. `store` keeps the records of the build's steps."""
        self.folders = tuple(dict.fromkeys(os.path.realpath(folder) for folder in folders if folder))
        self.store = store

    def sources(self, pins: Pins) -> Sources | None:
        return Sources(pins.folder, pins.sources, pins.project) if pins.sources else None

    def files_that_configured(self, sources: Sources) -> list[File]:
        """The sources that the build read to decide on its commands, as it saw them."""
        return []

    def claim(self, archive: str) -> str:
        """The fix, if this archive with no stamp is the project's own. Empty if it is a third party's."""
        if any(files.is_under(os.path.realpath(archive), folder) for folder in self.folders):
            return "build its members through pinguard, or keep a third party's archive outside the project"
        return ""

    def fix_for_unstamped(self, path: str, is_archive: bool = False) -> str:
        """Empty unless it is known which part of the build made the file."""
        return ""

    def fix_for_stale(self, path: str) -> str:
        """Empty unless building again would not help."""
        return ""

    def compiles(self, path: str) -> bool:
        """Whether the build makes this object, and would make it again if it were gone."""
        return False

    def command_outputs(self) -> Iterable[str]:
        """What the build's `pinguard_command`s write, among which are its kernels."""
        return ()

    def drop_objects_with_images(self) -> None:
        """Makes the next build embed every device image anew."""
