"""An output that is a folder, or may turn out to be one: clearing out the last run's files, and listing the new."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from pinguard.sources.tree import parents
from pinguard.stamps import folder, manifest
from pinguard.stamps.manifest import Manifest
from pinguard.stamps.stamp import Stamp
from pinguard.steps.evidence.inputs import is_code
from pinguard.steps.folders.access import writable
from pinguard.steps.output import Output
from pinguard.system import files
from pinguard.system.folders import MANIFEST
from pinguard.system.progress import Progress
from pinguard.values.errors import PinguardError, Unreadable


def _links(top: str) -> dict[str, str]:
    paths = (os.path.join(parent, name) for parent, folders, names in os.walk(top) for name in (*folders, *names))
    return {os.path.relpath(path, top): os.readlink(path) for path in paths if os.path.islink(path)}


def _hashes(top: str, names: Iterable[str]) -> dict[str, str]:
    names = sorted(names)
    found: dict[str, str] = {}
    with Progress() as progress:
        for name in names:
            progress.show(len(found), len(names))
            found[name] = folder.sha256(f"{top}/{name}")
    return found


def _unchanged(top: str, listed: Manifest) -> list[str]:
    """What a step wrote and nobody has changed since. Nothing that lies behind a link is the folder's to remove."""
    links, real = _links(top), os.path.realpath(top)
    own = (name for name in listed.files if name not in listed.kept and name not in links)
    here = (name for name in own if os.path.realpath(f"{top}/{name}") == f"{real}/{name}")
    hashes = _hashes(top, (name for name in here if os.path.isfile(f"{top}/{name}")))
    same = [name for name, content in hashes.items() if content == listed.files[name]]
    return same + [name for name, target in listed.links.items() if links.get(name) == target]


def _remove(top: str, names: list[str]) -> None:
    for name in names:
        with writable(os.path.dirname(f"{top}/{name}")):
            os.unlink(f"{top}/{name}")
    emptied = {parent for name in names for parent in parents(name)} - {"."}
    for parent in sorted(emptied, reverse=True):  # the deepest first
        with suppress(OSError), writable(os.path.dirname(f"{top}/{parent}")):
            os.rmdir(f"{top}/{parent}")


def _identity(status: os.stat_result) -> tuple[int, int]:
    """Neither ctime nor inode: an installer's `chmod -R` writes nothing, and nor does its restoring of a backup."""
    return status.st_size, status.st_mtime_ns


class FileOrFolder(Output):
    def __init__(self, path: str, protection: str) -> None:
        self._was_a_folder = os.path.isdir(path)
        super().__init__(os.path.join(path, MANIFEST) if self._was_a_folder else path, protection)
        self._top = path
        # What a failed run wrote, in the form of a manifest. It lies beside the folder, which is to stay unstamped.
        self._left = files.hidden_beside(path, ".pinguard-left")
        self._before_the_run: dict[str, tuple[int, int]] = {}
        self._links_before: dict[str, str] = {}
        self._has_run = False

    def _clear_out(self, path: str) -> None:
        """The list goes last, so that a step which is killed meanwhile leaves a folder that does not pass."""
        if os.path.lexists(path):
            try:
                listed = manifest.parse(files.read_bytes(path, manifest.MAX_SIZE))
            except Unreadable as error:
                raise PinguardError(f"{files.shown(self._top)}: {error}; remove the folder, and build again") from None
            _remove(self._top, _unchanged(self._top, listed))
            with writable(os.path.dirname(path)):
                files.remove(path)

    def protect(self, keeps_content: bool) -> None:
        self._has_run = True
        if not os.path.isdir(self._top):  # also if it lay in the scratch folder, which has just been emptied
            files.remove(self._left)
            if not self._was_a_folder:
                super().protect(keeps_content)
            return
        for path in (self._left, os.path.join(self._top, MANIFEST)):
            self._clear_out(path)
        self._before_the_run = {name: _identity(one) for name, one in folder.list_all(self._top).files.items()}
        self._links_before = _links(self._top)

    def written_and_kept(self) -> tuple[list[str], list[str]]:
        """The folder's files: those that the command wrote, and those that were there before it."""
        present = folder.list_all(self._top).files
        kept = {name for name, status in present.items() if self._before_the_run.get(name) == _identity(status)}
        return sorted(present.keys() - kept), sorted(kept)

    def manifest(self, stamps: Iterable[Stamp], written: list[str], kept: list[str]) -> Manifest:
        links = {name: target for name, target in _links(self._top).items() if self._links_before.get(name) != target}
        # A file that was there and is no compiled code may be the user's, though the command has touched it.
        touched = (name for name in written if name in self._before_the_run and not is_code(f"{self._top}/{name}"))
        return Manifest(tuple(stamps), _hashes(self._top, (*written, *kept)), [*kept, *touched], links)

    def is_written(self) -> bool:
        if os.path.isdir(self._top):
            return self._has_run and bool(self.written_and_kept()[0])
        return super().is_written()

    def __exit__(self, *arguments: object) -> None:
        if not (self._was_a_folder or os.path.isdir(self._top)):
            super().__exit__(*arguments)
        elif self._has_run and not self._kept:
            with suppress(OSError, Unreadable):
                with writable(self._top):
                    files.remove(os.path.join(self._top, MANIFEST))  # a command may have copied one there
                files.write_atomic(self._left, self.manifest((), self.written_and_kept()[0], []).render())
