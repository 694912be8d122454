"""The outputs of a CMake build folder."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Mapping
from functools import cached_property

from pinguard.base import files
from pinguard.base.disk import Disk, watch_on
from pinguard.base.findings import printable
from pinguard.base.folders import is_cmakes_own
from pinguard.cmake.build_folder import Folder, cmake_target_files, flags_files
from pinguard.freshness.outputs import Outputs


class CMakeOutputs(Outputs):
    def __init__(self, folder: Folder, keys: Mapping[str, str], disk: Disk | None = None) -> None:
        """`keys` has the key file of each pinguard_command, by its output."""
        super().__init__(disk or Disk())
        self._folder, self._keys = folder, keys

    @cached_property
    def _declared(self) -> set[str]:
        """The outputs of today's guarded targets and commands."""
        return {*self._keys, *map(files.with_real_folder, cmake_target_files(self._folder.guarded_files))}

    def is_the_build_tools(self, path: str) -> bool:
        real, build_dir = files.with_real_folder(path), self._folder.build_dir
        return files.is_under(real, build_dir) and is_cmakes_own(real.removeprefix(build_dir))

    def remove(self, path: str) -> None:
        is_outside = not files.is_under(files.with_real_folder(path), self._folder.build_dir)
        if is_outside and os.path.lexists(path):
            print(printable(f"pinguard: removed {path}, which this build had made"), file=sys.stderr)
        super().remove(path)

    def ask_for(self, path: str) -> None:
        if not os.path.isfile(path) or files.is_backdated(path):
            return
        if any(os.path.exists(one) and os.path.getmtime(one) > os.path.getmtime(path) for one in flags_files(path)):
            # make will ask for the object anyway. Backdating it would do harm: before 3.20, CMake deletes an object
            # that is older than a header.
            return
        key = self._keys.get(files.with_real_folder(path), "")
        if os.path.exists(key):  # for a command, Ninja goes by its log and not by the output
            os.utime(key)
        super().ask_for(path)

    def drop_unfinished(self, path: str) -> None:
        """Removes or backdates the output of a step that was killed.

        The content is unknown, so the file is removed only if it is stamped or cut short, or lies in CMake's own
        folders.
        """
        from pinguard.binaries import reader  # late, because every build imports this module

        is_declared = files.with_real_folder(path) in self._declared
        is_a_steps = is_declared and reader.has_stamps(path, if_unreadable=not reader.sidecar_of(path))
        if is_a_steps or self.is_the_build_tools(path):
            self.remove(path)
        elif is_declared or path.endswith((".a", ".so")):
            self.ask_for(path)

    def correct_dates(self, recorded: Iterable[str]) -> None:
        """Gives an earlier date to each output whose date is in the future.

        The build tool would take such an output for newer than all that is built now.
        """
        recorded = set(map(files.with_real_folder, recorded))
        present = list(filter(os.path.isfile, recorded | self._declared))
        for path in present:
            if os.stat(path).st_mtime_ns <= time.time_ns():
                continue
            if path in recorded:
                os.utime(path)
            else:
                self.ask_for(path)
        if present:
            watch_on(present)  # waits until what is built next gets a later date
