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
from pinguard.binaries.stamp import Stamp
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


def _code_among(top: str, names: Iterable[str]) -> set[str]:
    paths = {name: f"{top}/{name}" for name in names}
    return {name for name, path in paths.items() if os.path.isfile(path) and not os.path.islink(path) and is_code(path)}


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
        self._brought_back: set[str] = set()
        self._has_run = False

    def protect(self, keeps_content: bool) -> None:
        if not self._was_a_folder:
            super().protect(keeps_content)
        else:
            own = _of_the_last_run(self._top)
            # Compiled code of unknown origin goes too, so that an installer's chmod cannot pass for writing it.
            self._other_code = _code_among(self._top, entries(self._top) - own)
            self._earlier_files.take(own | self._other_code)
            self._before_the_run, self._links_before = manifest.list_all(self._top, Disk()), _links(self._top)
        self._has_run = True

    def _written_and_kept(self) -> tuple[list[str], list[str]]:
        """The folder's files: those that the command wrote, and those that were there before it."""
        present = manifest.list_all(self._top, Disk())
        kept = {name for name, now in present.items() if self._before_the_run.get(name) == now}
        kept |= self._brought_back
        return sorted(present.keys() - kept), sorted(kept)

    def bring_other_code_back(self) -> tuple[list[str], list[str]]:
        """Returns the files that the command wrote, and those that were there before it."""
        before = manifest.list_all(self._top, Disk())
        self._earlier_files.give_back(self._other_code)
        self._brought_back = manifest.list_all(self._top, Disk()).keys() - before.keys()
        return self._written_and_kept()

    def manifest(self, stamps: Iterable[Stamp]) -> Manifest:
        written, kept = self._written_and_kept()
        links = {name: target for name, target in _links(self._top).items() if self._links_before.get(name) != target}
        # A file that was there may be the user's, though the command has touched it.
        touched = (name for name in written if name in self._before_the_run)
        return Manifest(tuple(stamps), _hashes(self._top, (*written, *kept)), [*kept, *touched], links)

    def is_written(self) -> bool:
        if os.path.isdir(self._top):
            return self._has_run and bool(self._written_and_kept()[0])
        return super().is_written()

    def __exit__(self, *arguments: object) -> None:
        if not (self._was_a_folder or os.path.isdir(self._top)):
            super().__exit__(*arguments)
        elif self._kept:
            self._earlier_files.discard()
        elif self._was_a_folder:
            self._earlier_files.restore()
        elif self._has_run:
            self._earlier_files.undo_a_first_run()
