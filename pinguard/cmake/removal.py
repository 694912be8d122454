"""Making the build tool run a step again, without removing anything that is not provably that step's."""

from __future__ import annotations

import os
import sys
import time

from pinguard.cmake import marks
from pinguard.cmake.folder import BAKED, Folder, target_files
from pinguard.stamps import reader
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.system.folders import SIDECAR
from pinguard.system.watch import Watch
from pinguard.values.findings import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.cmake.folder import State


class Removal:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.made = {**marks.read(folder, folder.made), **marks.read(folder, folder.delivered)}
        state = folder.load_state()
        listings = state["listings"] if state else {}
        self._keys = {self._real(output): listing.removesuffix(".d") for output, listing in listings.items()}

    def _real(self, path: str) -> str:
        return os.path.join(self._folder.build_dir, self._folder.name_of(path))

    def is_ours(self, path: str) -> bool:
        """Whether a step of this folder wrote it, and left it as it is."""
        path = self._real(path)
        mark = self.made.get(path)
        if not os.path.isfile(path) or marks.is_build_tools(self._folder, path):
            return os.path.isfile(path)
        return mark is not None and (of_file(path) == mark.content if mark.content else reader.has_stamps(path))

    def remove(self, path: str, says: bool = True) -> None:
        if says and os.path.lexists(path) and not files.is_under(self._real(path), self._folder.build_dir):
            print(printable(f"pinguard: removed {path}, which this build had made"), file=sys.stderr)
        files.remove(path)
        files.remove(path + SIDECAR)

    def outdate(self, *paths: str) -> None:
        """What is ours goes. Anything else that a step of this folder is to write is made to look old."""
        for path in map(self._real, paths):
            is_due = path in self.made or path in self._keys or files.is_under(path, self._folder.build_dir)
            if self.is_ours(path):
                self.remove(path)
            elif is_due and os.path.isfile(path):
                self._age(path)

    def _age(self, path: str) -> None:
        files.backdate(path)
        if os.path.exists(self._keys.get(path, "")):  # for a command, Ninja goes by its log and not by the output
            os.utime(self._keys[path])

    def drop_unchecked(self, state: State) -> None:
        """What a killed step left has no known content. It goes only if it is stamped or cut short."""
        products = self._products()
        for path, mark in marks.read(self._folder, self._folder.running).items():
            is_declared = path in self._keys or path in products
            is_proven = is_declared and reader.has_stamps(path, if_unreadable=not reader.sidecar_of(path))
            if is_proven or marks.is_build_tools(self._folder, path):
                self.remove(path)
            elif os.path.isfile(path) and (
                is_declared or (mark.unit in state["units"] and path.endswith((".a", ".so")))
            ):
                self._age(path)
        for name in files.list_folder(self._folder.running):
            files.remove(os.path.join(self._folder.running, name))

    def _products(self) -> set[str]:
        return set(map(self._real, target_files(self._folder.products)))

    def _has_moved(self, mark: marks.Mark, state: State) -> bool:
        unit, key = state["units"].get(mark.unit), self._keys.get(mark.output)
        if unit is None or not mark.state:
            return unit is not None and unit["stamp"] != mark.stamp
        baked = files.read_bytes(key + BAKED).decode() if key and os.path.exists(key + BAKED) else ""
        return mark.state not in (unit["digest"], baked)

    def after_configure(self, state: State) -> None:
        """Acts on a move by what each output was made from. Make and Ninja go by dates, which may be anything."""
        self.outdate(*(path for path, mark in self.made.items() if self._has_moved(mark, state)))
        latest = ""
        for path in filter(os.path.isfile, {*self.made, *self._keys, *self._products()}):
            if os.stat(path).st_mtime_ns > time.time_ns():  # it would outrank all that is built now
                (os.utime if path in self.made else self._age)(path)
            latest = max(latest or path, path, key=os.path.getctime)
        Watch().add(latest)  # waits until what is built next gets a later date
        files.remove(self._folder.unswept)
