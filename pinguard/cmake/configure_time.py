"""When the last configure began. A file that was written after that may not be as CMake read it."""

from __future__ import annotations

import os
import time

from pinguard.base import process, state
from pinguard.cmake.build_folder import Folder


def _parent_started() -> int:
    """CMake read the top CMakeLists.txt before it ran us. Without /proc, that first moment goes unwatched."""
    try:
        ticks = process.origin(os.getppid()).started + 1
        return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    except OSError:
        return time.time_ns()


def save(folder: Folder) -> None:
    state.save(folder.configure_time, _parent_started())
    if of_the_first_since_a_build(folder) is None:
        count_as_the_first(folder)


def count_as_the_first(folder: Folder) -> None:
    state.save(folder.first_configure_time, load(folder))


def of_the_first_since_a_build(folder: Folder) -> int | None:
    return state.load(folder.first_configure_time, int)


def load(folder: Folder) -> int | None:
    return state.load(folder.configure_time, int)
