"""Letting a configure take the last one's answers, when nothing has changed.

Many projects configure before every build, and each full answer costs an interpreter that imports the judge. So a
configure that went well saves one watch on the toolchain, the requests, the answers and the files that came with them.
If CMake's request for `init` is the same as last time, it runs `run unchanged`, which tests that watch. It then
includes the last answer to `init`; and that to `finish` too, if that request is the same as well.
"""

from __future__ import annotations

import os

from pinguard.cmake.configuring import start_time
from pinguard.cmake.folder import Folder
from pinguard.system import answers
from pinguard.system.disk import Watch, joined, watch_on


def allow(folder: Folder, watch: Watch, written: list[str]) -> None:
    """`watch` is the survey's, and `written` are the files that the configure wrote for its commands and sub-builds."""
    exchanged = (path for verb in ("init", "finish") for path in (folder.request(verb), folder.answer(verb)))
    shared = (folder.run, folder.trigger, folder.survey, folder.toolchain_at_start)
    of_the_configure = watch_on((*exchanged, *shared, folder.store.list_file, *written))
    answers.keep(folder.answers, folder.build_dir, joined(watch, of_the_configure))


def can_repeat(folder: Folder, build_dir: str) -> bool:
    """`build_dir` is the one that CMake configures. A copy of a build folder has the original's `run`."""
    if not answers.recall(folder.answers) or os.path.realpath(build_dir) != folder.build_dir:
        return False
    start_time.save(folder)
    return True
