"""The short ways through a build and a configure when nothing has changed, as is mostly so.

A probe that has seen to everything saves one watch on all the files and variables that it looked at. While that watch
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
from typing import NamedTuple

from pinguard.base import answers, files, process, state
from pinguard.base.disk import Watch, joined, watch_on
from pinguard.base.errors import Unreadable
from pinguard.cmake import invocation
from pinguard.cmake.build_folder import Folder


class Script(NamedTuple):
    """A pin's program that is a script. What it runs can change with no file that we know of."""

    path: str
    answer: bytes  # a line that its --version printed

    def answers_differently(self) -> bool:
        try:
            status, output = process.ask([self.path, "--version"])
        except Unreadable:
            return True
        return bool(status) or self.answer not in map(bytes.strip, output.splitlines())


class Chores(NamedTuple):
    """What the probe does in every build."""

    warnings: str
    sub_build_files: list[str]  # each says that a sub-build is built, which only its own build tool can know

    def do(self) -> None:
        sys.stderr.write(self.warnings)
        for path in self.sub_build_files:
            files.remove(path)


class Quiet(NamedTuple):
    scripts: list[Script]
    chores: Chores
    command_outputs: frozenset[str]


def note_a_configure(folder: Folder, began: int) -> None:
    if state.load(folder.began, int) is None:
        state.save(folder.began, began)


def _pass_over_repeated_configures(folder: Folder, quiet: Quiet) -> bool:
    """False if a configure since the last build has read other files or declared other outputs, which takes a probe.

    Otherwise what is known of the last probed configure still holds, and only the time of the later ones is noted.
    """
    began = state.load(folder.began, int)
    if began is None:
        return True
    from pinguard.cmake import origins  # late, because most builds follow no configure

    known = origins.load(folder)
    now = known.after_a_configure(folder.build_dir, began, quiet.command_outputs)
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
    quiet: Quiet = answer.value
    if any(script.answers_differently() for script in quiet.scripts):
        return False
    if not _pass_over_repeated_configures(folder, quiet):
        return False
    quiet.chores.do()
    return True


def allow_a_repeat(folder: Folder, watch: Watch, written: list[str], named: list[str]) -> None:
    """`watch` is the survey's, and `written` are the files that the configure wrote for its commands and sub-builds.

    `named` are the variables that the project names.
    """
    exchanged = (path for verb in ("init", "finish") for path in (folder.request(verb), folder.answer(verb)))
    shared = (folder.run, folder.trigger, folder.survey, folder.toolchain_at_init)
    of_the_configure = watch_on((*exchanged, *shared, folder.store.list_file, *written))
    key = invocation.current().key(named, folder.build_dir)
    answers.keep(folder.may_repeat, (named, key), joined(watch, of_the_configure))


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
