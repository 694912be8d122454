"""An output that is a folder, or may turn out to be one: moving the last run's files aside, and listing the new."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.base import files
from pinguard.base.disk import Disk, Stat
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.folders import MANIFEST
from pinguard.base.progress import Progress
from pinguard.binaries import manifest
from pinguard.binaries.manifest import Manifest
from pinguard.steps.aside import Aside, entries
from pinguard.steps.inputs import is_code
from pinguard.steps.output import Output


def _links(top: str) -> dict[str, str]:
    return {name: os.readlink(f"{top}/{name}") for name in entries(top) if os.path.islink(f"{top}/{name}")}


def _hashes(top: str, names: Iterable[str]) -> dict[str, str]:
    names = sorted(names)
    found: dict[str, str] = {}
    with Progress() as progress:
        for name in names:
            progress.show(len(found), len(names))
            found[name] = manifest.sha256(f"{top}/{name}")
    return found


def _of_the_last_run(top: str) -> set[str]:
    """The last run's manifest, and the files that appeared during that run and are unchanged."""
    if not manifest.is_stamped(top):
        return set()
    try:
        listed = manifest.read_manifest(top)
    except Unreadable as error:
        raise PinguardError(f"{files.shown(top)}: {error}; remove the folder, and build again") from None
    links = _links(top)
    own = entries(top).intersection(listed.files).difference(listed.kept, links)
    hashes = _hashes(top, (name for name in own if os.path.isfile(f"{top}/{name}")))
    same = (name for name, content in hashes.items() if content == listed.files[name])
    return {MANIFEST, *same, *(name for name, target in listed.links.items() if links.get(name) == target)}


class FileOrFolder(Output):
    """Unless `keep` is called, a folder is put back as it was."""

    def __init__(self, path: str, protection: str, aside: Aside) -> None:
        aside.restore()  # after a step that was killed
        self._was_a_folder = os.path.isdir(path)
        super().__init__(os.path.join(path, MANIFEST) if self._was_a_folder else path, protection)
        self._top, self._earlier_files = path, aside
        self._other_code: set[str] = set()
        self._before_the_run: dict[str, Stat] = {}
        self._links_before: dict[str, str] = {}

    def protect(self, keeps_content: bool) -> None:
        if not self._was_a_folder:
            super().protect(keeps_content)
            return
        own = _of_the_last_run(self._top)
        # Compiled code of unknown origin goes too, so that an installer's chmod cannot pass for writing it.
        others = entries(self._top).difference(own, _links(self._top))
        self._other_code = {name for name in others if is_code(f"{self._top}/{name}")}
        self._earlier_files.take(own | self._other_code)
        self._before_the_run, self._links_before = manifest.list_all(self._top, Disk()), _links(self._top)

    def _written(self) -> list[str]:
        present = manifest.list_all(self._top, Disk())
        return sorted(name for name, now in present.items() if self._before_the_run.get(name) != now)

    def is_written(self) -> bool:
        return bool(self._written()) if os.path.isdir(self._top) else super().is_written()

    def complete(self) -> tuple[list[str], Manifest]:
        """Brings the other code back. Returns the files that the command wrote, and a manifest with no stamps yet."""
        written = self._written()
        self._earlier_files.give_back(self._other_code)
        present = manifest.list_all(self._top, Disk())
        links = {name: target for name, target in _links(self._top).items() if self._links_before.get(name) != target}
        # A file that was there may be the user's, though the command has touched it.
        new = set(written).difference(self._before_the_run)
        return written, Manifest((), _hashes(self._top, present), present.keys() - new, links)

    def __exit__(self, *arguments: object) -> None:
        if not (self._was_a_folder or os.path.isdir(self._top)):
            super().__exit__(*arguments)
        elif self._kept:
            self._earlier_files.discard()
        elif self._was_a_folder:
            self._earlier_files.restore()
        elif self._started:
            self._earlier_files.undo_a_first_run()
