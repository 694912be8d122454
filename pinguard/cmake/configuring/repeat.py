"""Letting a configure take the last one's answers, when nothing has changed.

Many projects configure before every build, and each full answer costs an interpreter that imports the judge. So CMake
first runs `run unchanged`. If that says yes, CMake includes the last answer to `init`; and the last answer to `finish`
too, if its request is again the same.
"""

from __future__ import annotations

import os

from pinguard.cmake.cache import steadiness
from pinguard.cmake.configuring import files_read
from pinguard.cmake.folder import Folder
from pinguard.system import sealed
from pinguard.system.digest import of_file


def allow(folder: Folder) -> None:
    """After a configure that went well: notes the requests, the answers, and the files that were written with them."""
    survey = folder.load_survey()
    if survey:
        paths = [path for verb in ("init", "finish") for path in (folder.request(verb), folder.answer(verb))]
        paths += (folder.run, folder.declared, folder.trigger, *survey.keys.values(), *survey.sub_builds)
        sealed.save(folder.answers, {path: of_file(path) for path in paths})


def can_repeat(folder: Folder, build_dir: str) -> bool:
    """CMake has just written its request for `init`. A copy of a build folder has the original's `run`."""
    digests, survey = sealed.load(folder.answers, dict), folder.load_survey()
    start = steadiness.load(folder)
    if not (digests and survey and start) or os.path.realpath(build_dir) != folder.build_dir:
        return False
    if folder.store.id() != survey.store_id or any(of_file(path) != content for path, content in digests.items()):
        return False
    if survey.watch.changed() or any(one.watch.changed() for one in (*survey.baselines, *start.baselines)):
        return False
    if survey.sources:
        files_read.begin(folder)
    return True
