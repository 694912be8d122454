"""The sources that the configure read: CMakeLists.txt and what it included. Each link has them among its inputs.

CMake lists them only once it has generated the build rules. So the configure notes when it began, and the first probe
after it takes the digests.
"""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

from pinguard.cmake.folder import Folder
from pinguard.records.disk import Disk
from pinguard.records.record import NAMED, SOURCE, File
from pinguard.steps.sources import Sources
from pinguard.system import files, process, sealed
from pinguard.system.watch import is_newer


class FilesRead(NamedTuple):
    started: int | None  # None: a file changed during the configure, which therefore does not count
    written: frozenset[str]  # the files that changed during this configure, or the last one until that is known
    files: tuple[File, ...] | None = None


def _parent_started() -> int:
    """CMake read the top CMakeLists.txt before it ran us. Without /proc, that first moment goes unwatched."""
    try:
        ticks = process.origin(os.getppid()).started + 1
        return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    except OSError:
        return time.time_ns()


def begin(folder: Folder) -> None:
    last = sealed.load(folder.files_read, FilesRead)
    sealed.save(folder.files_read, FilesRead(_parent_started(), last.written if last else frozenset()))


def _listed_by_cmake(build_dir: str, is_ninja: bool) -> list[str]:
    def text(name: str) -> str:
        return files.read_listing(os.path.join(build_dir, name), missing_ok=True)

    if is_ninja:
        rules = re.findall(r"(?m)^build .*: RERUN_CMAKE(.*)$", text("build.ninja") + text("CMakeFiles/common.ninja"))
        names = [re.sub(r"\$(.)", r"\1", word) for rule in rules for word in re.findall(r"(?:\$.|[^ $])+", rule)]
    else:
        block = text("CMakeFiles/Makefile.cmake").partition("set(CMAKE_MAKEFILE_DEPENDS")[2].partition("\n  )")[0]
        names = re.findall(r'(?m)^  "(.*)"$', block)
    return [path for path in (os.path.join(build_dir, name) for name in names) if os.path.isfile(path)]


def _describe(folder: Folder, saved: FilesRead, sources: Sources, is_ninja: bool) -> FilesRead:
    disk = Disk()
    found = [
        disk.describe(path, NAMED, SOURCE) for path in sources.select(_listed_by_cmake(folder.build_dir, is_ninja))
    ]
    written = frozenset(file.path for file in found if is_newer(file.path, saved.started or 0))
    # A file that is written during two configures in a row is the configure's own product.
    if not written <= saved.written:
        return FilesRead(None, written)
    return FilesRead(saved.started, written, tuple(file for file in found if file.path not in written))


def current(folder: Folder, sources: Sources, is_ninja: bool) -> tuple[File, ...] | None:
    """None if one of the files has changed since the configure read it, so that it must be done again."""
    saved = sealed.load(folder.files_read, FilesRead)
    if saved is None or saved.started is None:
        return None
    if saved.files is None:
        now = _describe(folder, saved, sources, is_ninja)
    else:
        now = saved._replace(files=tuple(map(Disk().again, saved.files)))
        if [file.digest for file in now.files or ()] != [file.digest for file in saved.files]:
            return None
    if now != saved:
        sealed.save(folder.files_read, now)
    return now.files
