"""Where the build rules enter: the script CMakeFiles/pinguard/run calls `main`.

This runs in every build and for every compile, so each verb imports only what it needs.
"""

import gc
import sys

from pinguard.base import process
from pinguard.cmake.build_folder import Folder


def _dispatch(folder: Folder, verb: str, args: list[str]) -> int:
    if verb == "probe":
        from pinguard.cmake.unchanged import finish_if_quiet

        if finish_if_quiet(folder):
            return 0
        from pinguard.cmake.probe import probe

        return probe(folder)
    if verb == "unchanged":
        from pinguard.cmake.unchanged import begin_a_repeat

        return 0 if begin_a_repeat(folder, args[0]) else 1
    if verb == "command":
        from pinguard.cmake.pinguard_command import run_command

        return run_command(folder, args[0], args[1:])
    from pinguard.cmake.launcher import launch

    return launch(folder, verb, args[0], args[1:])


def main(build_dir: str) -> None:
    gc.disable()  # the process is short-lived
    process.conclude(lambda: _dispatch(Folder(build_dir), sys.argv[1], sys.argv[2:]))
