"""The receipts of a build folder's steps, and the probe's sweep of outputs whose sources have changed."""

from __future__ import annotations

import marshal
import os

from pinguard.cmake.folder import Folder, read_marshalled
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.steps.receipt import Receipt


class Receipts:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def load(self, output: str) -> Receipt | None:
        saved = read_marshalled(os.path.join(self._folder.receipts, digest(self._folder.name_of(output))))
        return saved[1] if saved else None

    def save(self, output: str, receipt: Receipt) -> None:
        name = self._folder.name_of(output)
        files.write_atomic(os.path.join(self._folder.receipts, digest(name)), marshal.dumps((name, dict(receipt))))


def differs(root: str, record: dict[str, str], watch: Watch, now: dict[str, str | None]) -> bool:
    """`now` keeps the digests between calls."""
    for name in record.keys() - now.keys():
        watch.add(f"{root}/{name}")
        now[name] = of_file(f"{root}/{name}")
    return any(now[name] != content for name, content in record.items())


def sweep(folder: Folder, root: str) -> None:
    """Outdates each output that read a file whose content has changed, whatever the dates say."""
    quiet = read_marshalled(folder.swept)
    if quiet and quiet[0] == root and not Watch(quiet[1]).changed():
        return
    watch = Watch()
    now: dict[str, str | None] = {}
    outdated, spent = [], []
    for entry in files.list_folder(folder.receipts):
        path = os.path.join(folder.receipts, entry)
        saved = read_marshalled(path)
        if saved and differs(root, saved[1]["record"], watch, now):
            outdated.append(os.path.join(folder.build_dir, saved[0]))
            spent.append(path)
    if outdated:
        from pinguard.cmake.removal import Removal

        Removal(folder).outdate(*outdated)
    for path in spent:
        files.remove(path)
    watch.add(folder.receipts)
    files.write_atomic(folder.swept, marshal.dumps((root, watch.dump())))
