"""The short cuts that a build and a configure take when nothing has changed.

A probe that has left no work undone saves one watch on all the files and variables that it looked at. While that watch
is unchanged, another probe would find nothing to do, and the build need not wait for one to be imported.

Many projects configure before every build, and each full answer costs an interpreter that imports the judge. So a
configure that went well saves one watch on the toolchain, the requests, the answers and the files that came with them.
If CMake's request for `init` is the same as last time, it runs `run unchanged`, which tests that watch. It then
includes the last answer to `init`; and that to `finish` too, if that request is the same as well. Such a
configure leaves the probe's watch unchanged.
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
    # with no file that we know of.
    scripts: dict[str, bytes]
    warnings: str
    sub_build_files: list[str]  # each says that a sub-build is built, which only its own build tool can know

    def finds_a_swap(self, without: Container[str] = ()) -> bool:
        """Asks the scripts for their versions."""
        return any(_answers_differently(path, line) for path, line in self.scripts.items() if path not in without)

    def do(self) -> None:
        sys.stderr.write(self.warnings)
        for path in self.sub_build_files:
            files.remove(path)


def note_a_configure(folder: Folder, began: int) -> None:
    if state.load(folder.began, int) is None:
        state.save(folder.began, began)


def _pass_over_repeated_configures(folder: Folder, command_outputs: Container[str]) -> bool:
    """False if a configure since the last build has read other files or declared other outputs, which takes a probe.

    Otherwise what is known of the last probed configure still holds, and only the time of the later ones is noted.
    """
    began = state.load(folder.began, int)
    if began is None:
        return True
    from pinguard.cmake import origins  # late, because most builds follow no configure

    known = origins.load(folder)
    now = known.after_a_configure(folder.build_dir, began, command_outputs)
    if (now.listed, now.rules, now.inputs) != (known.listed, known.rules, known.inputs):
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
    """False if the last answers cannot be repeated.

    `build_dir` is the one that CMake configures. A copy of a build folder has the original's `run`.
    """
    answer = answers.recall(folder.may_repeat)
    if answer is None or os.path.realpath(build_dir) != folder.build_dir:
        return False
    named, key = answer.value
    if key != invocation.current().key(named, folder.build_dir):
        return False
    note_a_configure(folder, invocation.began())
    return True
