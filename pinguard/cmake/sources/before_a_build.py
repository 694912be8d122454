"""The probe's part: it looks at the sources once for all steps, and says whether the build has to start over."""

from __future__ import annotations

import time

from pinguard.cmake.building.saved_survey import SavedSurvey
from pinguard.cmake.configuring import start_time
from pinguard.cmake.configuring.files_read import listed_by_cmake
from pinguard.cmake.folder import Folder
from pinguard.cmake.sources import counted, custom_commands, origins, start
from pinguard.cmake.sources.origins import Origins
from pinguard.cmake.sources.start import Now, Start
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import Snapshot
from pinguard.system import files, state
from pinguard.system.disk import is_newer

_TICK = 10_000_000  # a file that the build is about to write can be dated this much before now


def _take_in_the_configure(folder: Folder, survey: SavedSurvey, sources: Sources, began: int) -> None:
    """CMake has generated the build rules by now, which it had not when the configure last asked us."""
    earlier = origins.load(folder)
    now = Origins(
        build_folder=sources.build_folder,
        configures=(*earlier.configures, (began, time.time_ns() - _TICK)),
        listed=frozenset(listed_by_cmake(folder.build_dir)),
        custom_outputs=frozenset(custom_commands.outputs(folder.build_dir, survey.keys)),
        downloaded=survey.downloaded,
        own_sub_builds=survey.own_sub_builds,
    )
    state.save(folder.origins, now)
    counted.forget_what_is_gone(folder, survey.keys)


def _with_products(folder: Folder, sources: Sources, last: Start) -> Start:
    began = start_time.load(folder) or 0
    again = (name for name in last.written_once | last.products if is_newer(f"{sources.root}/{name}", began))
    return last._replace(written_once=frozenset(), products=frozenset(again))


def _save_digests(folder: Folder, survey: SavedSurvey, now: Now, last: Start) -> None:
    known = origins.load(folder)
    copied = (digest for _, digest in counted.Counted(folder, survey.keys).originals())
    digests = frozenset((*now.contents.values(), *last.contents.values(), *copied)) - {""}
    if digests != known.digests:
        state.save(folder.origins, known._replace(digests=digests))


def look(folder: Folder, survey: SavedSurvey, sources: Sources) -> Snapshot | None:
    """None if the build has to start over."""
    last, began = start.load(folder), start_time.of_the_first_since_a_build(folder)
    if last is None or (began is None and not origins.load(folder).configures):
        return None
    if began is not None:
        _take_in_the_configure(folder, survey, sources, began)
        last = _with_products(folder, sources, last)
    now = Now(folder, sources, last.products)
    changes = now.changes(last, folder, survey.keys)
    if began is not None:
        written = frozenset(name for name in changes if now.was_written_since(name, began))
        state.save(folder.start, last._replace(written_once=written))
        files.remove(folder.first_start_time)
    if changes:
        return None
    _save_digests(folder, survey, now, last)
    return now.snapshot
