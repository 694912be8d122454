"""The probe's way out when nothing has changed, as in most builds.

A probe that has seen to everything saves one watch on all the files and variables that it looked at. While that watch
is unchanged, another probe would find nothing to do, and the build need not wait for one to be imported.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

from pinguard.cmake.folder import Folder
from pinguard.system import answers, files, process
from pinguard.values.errors import Unreadable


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


def is_quiet(folder: Folder) -> bool:
    """If so, the chores have been done, and the probe is over."""
    answer = answers.recall(folder.quiet)
    if answer is None or any(script.answers_differently() for script in answer.value.scripts):
        return False
    answer.value.chores.do()
    return True
