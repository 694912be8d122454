"""Where the files that are no sources came from: the configure, or some command during a build.

What the configure wrote is accounted for by the files that it read. CMake does not list all that it writes, so that is
told by the time at which a file was written.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, NamedTuple

from pinguard.base import files, state
from pinguard.base.folders import is_cmakes_own
from pinguard.cmake import custom_commands
from pinguard.cmake.build_folder import Folder, listed_by_cmake

if TYPE_CHECKING:
    from pinguard.freshness.record import File

_TICK = 10_000_000  # a file that the build is about to write can be dated this much before now


class Origins(NamedTuple):
    """The probe keeps this up to date for the steps."""

    build_folder: str = ""  # empty if the build lies among the sources
    configures: tuple[tuple[int, int], ...] = ()  # when each began and ended
    listed: frozenset[str] = frozenset()  # by CMake, as the outputs of configure_file are
    custom_outputs: frozenset[str] = frozenset()
    downloaded: tuple[str, ...] = ()  # the folders of third parties' sub-builds, which the CMake files account for
    own_sub_builds: tuple[str, ...] = ()
    digests: frozenset[str] = frozenset()  # that a source has or had; a file with one of these may be a copy

    def after_a_configure(self, build_dir: str, began: int, guarded: Container[str]) -> Origins:
        """Call once CMake has generated the build rules. `guarded` has the outputs of the pinguard_commands."""
        return self._replace(
            configures=(*self.configures, (began, time.time_ns() - _TICK)),
            listed=frozenset(listed_by_cmake(build_dir)),
            custom_outputs=frozenset(custom_commands.outputs(build_dir, guarded)),
        )

    def listed_by_sub_builds(self) -> list[str]:
        """A sub-build is configured during the build, so this cannot be kept."""
        return [path for build_dir in self.own_sub_builds for path in listed_by_cmake(build_dir)]

    def _was_written_by_a_configure(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return False
        # A copy of the build folder has other ctimes, and what an archive held keeps its old mtimes.
        times = (status.st_ctime_ns, status.st_mtime_ns)
        if path in self.listed or any(began <= one <= ended for began, ended in self.configures for one in times):
            return True
        return any(files.is_under(path, one) and path in listed_by_cmake(one) for one in self.own_sub_builds)

    def is_generated(self, path: str) -> bool:
        real = files.with_real_folder(path)
        if real in self.custom_outputs:
            return True
        if not (self.build_folder and files.is_under(real, self.build_folder)):
            return False
        is_cmakes = is_cmakes_own(real.removeprefix(self.build_folder))
        is_downloaded = any(files.is_under(real, folder) for folder in self.downloaded)
        return not (is_cmakes or is_downloaded or self._was_written_by_a_configure(real))


def load(folder: Folder) -> Origins:
    return state.load(folder.origins, Origins) or Origins()


def unaccounted(folder: Folder, inputs: Iterable[File]) -> dict[File, str]:
    """Those that are generated or may be copies, each with its path from the build folder."""
    from pinguard.freshness.record import SOURCE  # late, because a build with nothing to do reads no record

    origins = load(folder)
    return {
        file: os.path.relpath(files.with_real_folder(file.path), folder.build_dir)
        for file in inputs
        if (file.owner != SOURCE and file.digest in origins.digests) or origins.is_generated(file.path)
    }
