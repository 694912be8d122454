"""The sources that the configure read: CMakeLists.txt and what it included. Each link has them among its inputs.

CMake lists them only once it has generated the build rules. So the configure notes when it began, and the first probe
after it takes the digests.
"""

from __future__ import annotations

from typing import NamedTuple

from pinguard.base import state
from pinguard.base.disk import Disk, is_newer
from pinguard.cmake import configure_time
from pinguard.cmake.build_folder import Folder, listed_by_cmake
from pinguard.freshness.record import NAMED, SOURCE, File, again, describe
from pinguard.freshness.sources import Sources


class FilesRead(NamedTuple):
    started: int  # which configure this is about
    written: frozenset[str]  # the files that changed during it
    files: tuple[File, ...] | None  # None if that configure does not count, because of those


def _describe(folder: Folder, started: int, last: FilesRead | None, sources: Sources, disk: Disk) -> FilesRead:
    listed = listed_by_cmake(folder.build_dir)
    found = [describe(path, NAMED, SOURCE, disk) for path in sources.select(listed)]
    written = frozenset(file.path for file in found if is_newer(file.path, started))
    # A file that is written during two configures in a row is the configure's own product.
    if not written <= (last.written if last else frozenset()):
        return FilesRead(started, written, None)
    return FilesRead(started, written, tuple(file for file in found if file.path not in written))


def current(folder: Folder, sources: Sources, disk: Disk) -> tuple[File, ...] | None:
    """None if one of the files has changed since the configure read it, so that it must be done again."""
    started, saved = configure_time.load(folder), state.load(folder.files_read, FilesRead)
    if started is None:
        return None
    if saved is None or saved.started != started:
        now = _describe(folder, started, saved, sources, disk)
    elif saved.files is None:
        return None
    else:
        found = tuple(again(file, disk) for file in saved.files)
        if [file.digest for file in found] != [file.digest for file in saved.files]:
            return None
        now = saved._replace(files=found)
    if now != saved:
        state.save(folder.files_read, now)
    return now.files
