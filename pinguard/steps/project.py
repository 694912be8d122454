"""What a step can know of the build around it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pinguard.pins.model import Pins
from pinguard.system import files

if TYPE_CHECKING:
    from pinguard.steps.receipt import Receipts
    from pinguard.steps.record import Sources


class Project:
    """A build of which only the folders are known. A build system that knows more has a subclass."""

    receipts: Receipts | None = None  # where a build tool's steps are noted

    def __init__(self, *folders: str | None) -> None:
        """Built files are looked for in the first."""
        self.folders = tuple(dict.fromkeys(os.path.realpath(folder) for folder in folders if folder))

    def sources(self, pins: Pins) -> Sources | None:
        return (
            {"root": pins.folder, "globs": pins.sources, "project": pins.project, "built": self._built()}
            if pins.sources
            else None
        )

    def _built(self) -> tuple[str, ...]:
        return ()

    def configured(self, sources: Sources) -> dict[str, str]:
        """The record of what the configure read."""
        return {}

    def claim(self, archive: str) -> str:
        """The fix, if this archive with no stamp is the project's own. Empty if it is a third party's."""
        is_inside = any(files.is_under(os.path.realpath(archive), folder) for folder in self.folders)
        return "build its members through pinguard, or keep a third party's archive outside the project" * is_inside

    def advice(self, path: str, is_archive: bool = False) -> str:
        """The fix for a file with no stamp, if it is known which part of the build made it."""
        return ""

    def renewal(self, path: str) -> str:
        """The fix for a stale file, if building again would not help."""
        return ""

    def compiles(self, path: str) -> bool:
        """Whether the build makes this object, and would make it again if it were gone."""
        return False

    def products(self) -> Iterable[str]:
        """Files that guarded steps of this build write."""
        return ()

    def embeds(self, holder: str, origins: list[str], listing: str | None) -> None:
        """`holder` has device images from the files `origins`. `listing` is the dependency file of its command."""

    def drop_holders(self) -> None:
        """Makes the next build embed every device image anew."""
