"""The short cuts that a build and a configure take when nothing has changed.

A probe that has left no work undone saves one watch on all the files and variables that it looked at. While that watch
is unchanged, another probe would find nothing to do, so the build skips the probe and the time that its imports take.

Many projects configure before every build, and each full answer costs an interpreter that imports the judge. So a
configure that went well saves one watch on the toolchain, the requests, the answers and the files that came with them.
If CMake's request for `init` is the same as last time, it runs `run unchanged`, which tests that watch. If the watch is
unchanged, CMake includes the last answer to `init`. It includes the last answer to `finish` too, if that request is
also the same. Such a configure leaves the probe's watch unchanged.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Container
from typing import NamedTuple

from pinguard.base import answers, files, process, state
from pinguard.base.errors import Unreadable
from pinguard.cmake import invocation
from pinguard.cmake.build_folder import Folder


def _answers_differently(script: str, line: bytes) -> bool:
    try:
        status, output = process.ask([script, "--version"])
    except Unreadable:
        return True
    return bool(status) or line not in map(bytes.strip, output.splitlines())


class Chores(NamedTuple):
    """What the probe does in every build."""

    # The pins' programs that are scripts, each with a line that its --version printed. What a script runs can change
    # without a change in any file that we know of.
    scripts: dict[str, bytes]
    warnings: str
    # CMake's marks that a sub-build is built. They are removed, since only its own build tool can know that.
    sub_build_files: list[str]

    def finds_a_swap(self, without: Container[str] = ()) -> bool:
        """Whether any of the scripts, except those in `without`, now reports another version."""
        return any(_answers_differently(path, line) for path, line in self.scripts.items() if path not in without)

    def do(self) -> None:
        sys.stderr.write(self.warnings)
        for path in self.sub_build_files:
            files.remove(path)


def note_a_configure(folder: Folder, began: int) -> None:
    if state.load(folder.began, int) is None:
        state.save(folder.began, began)


def _pass_over_repeated_configures(folder: Folder, command_outputs: Container[str]) -> bool:
    """Notes the time of the configures since the last build, if they changed nothing that the probe knows.

    Returns False if they have read other files or declared other outputs. The full probe must then run.
    """
    began = state.load(folder.began, int)
    if began is None:
        return True
    from pinguard.cmake import origins  # late, because most builds follow no configure

    known = origins.load(folder)
    now = known.after_a_configure(folder.build_dir, began, command_outputs)
    if (now.watched_by_cmake, now.rules, now.inputs) != (known.watched_by_cmake, known.rules, known.inputs):
        return False
    state.save(folder.origins, now)
    files.remove(folder.began)
    return True


def finish_if_quiet(folder: Folder) -> bool:
    """If nothing has changed, does the chores and returns True. The probe is then over."""
    answer = answers.recall(folder.quiet)
    if answer is None:
        return False
    chores, command_outputs = answer.value
    if chores.finds_a_swap() or not _pass_over_repeated_configures(folder, command_outputs):
        return False
    chores.do()
    return True


def begin_a_repeat(folder: Folder, build_dir: str) -> bool:
    """Returns whether this configure can repeat the last answers, and if so notes that it has begun.

    `build_dir` is the folder that CMake configures. It differs from `folder` in a copy of a build folder, which has the
    original's `run`.
    """
    answer = answers.recall(folder.may_repeat)
    if answer is None or os.path.realpath(build_dir) != folder.build_dir:
        return False
    named, key = answer.value
    if key != invocation.current().key(named, folder.build_dir):
        return False
    note_a_configure(folder, invocation.began())
    return True
