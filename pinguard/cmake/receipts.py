"""The receipts of a build folder's steps, and the probe's sweep of outputs whose sources have changed."""

from __future__ import annotations

import marshal
import os

from pinguard.cmake.folder import Folder, read_marshalled
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.folders import SIDECAR
from pinguard.system.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.steps.receipt import Receipt


class Receipts:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def _name(self, output: str) -> str:
        """Relative, so that a copy of the build folder speaks of its own files."""
        path, home = (
            os.path.join(os.path.realpath(os.path.dirname(output)), os.path.basename(output)),
            self._folder.build_dir,
        )
        return os.path.relpath(path, home) if files.is_under(path, home) else path

    def load(self, output: str) -> Receipt | None:
        saved = read_marshalled(os.path.join(self._folder.receipts, digest(self._name(output))))
        return saved[1] if saved else None

    def save(self, output: str, receipt: Receipt) -> None:
        name = self._name(output)
        files.write_atomic(os.path.join(self._folder.receipts, digest(name)), marshal.dumps((name, dict(receipt))))


def differs(root: str, record: dict[str, str], watch: Watch, now: dict[str, str | None]) -> bool:
    """`now` keeps the digests between calls."""
    for name in record.keys() - now.keys():
        watch.add(f"{root}/{name}")
        now[name] = of_file(f"{root}/{name}")
    return any(now[name] != content for name, content in record.items())


def _is_ours(output: str) -> bool:
    from pinguard.cmake.outputs import is_still_ours

    return is_still_ours(output)


def sweep(folder: Folder, root: str) -> None:
    """Removes each output that read a file whose content has changed, whatever the dates say."""
    quiet = read_marshalled(folder.swept)
    if quiet and quiet[0] == root and not Watch(quiet[1]).changed():
        return
    watch = Watch()
    now: dict[str, str | None] = {}
    for entry in files.list_folder(folder.receipts):
        path = os.path.join(folder.receipts, entry)
        saved = read_marshalled(path)
        if saved and differs(root, saved[1]["record"], watch, now):
            output = os.path.join(folder.build_dir, saved[0])
            if "/CMakeFiles/" in "/" + saved[0] or _is_ours(output):
                files.remove(output)
                files.remove(output + SIDECAR)
            files.remove(path)
    watch.add(folder.receipts)
    files.write_atomic(folder.swept, marshal.dumps((root, watch.dump())))
