"""Where the build tool enters: CMakeFiles/pinguard/run calls `main`.

The probe runs in every build and the launcher for every compile, so both import the judge only when
something has changed.
"""

import gc
import sys

from pinguard.cmake.folder import Folder
from pinguard.system import process
from pinguard.values.errors import PinguardError


def _dispatch(folder: Folder, verb: str, args: list[str]) -> int:
    if verb == "probe":
        from pinguard.cmake.probe import probe

        return probe(folder)
    state = folder.load_state()
    if state is None or args[0] not in (state["commands"] if verb == "command" else state["units"]):
        folder.request_configure()
        raise PinguardError("this build folder was not configured to the end; build again")
    if verb == "command":
        from pinguard.cmake.command import run_command

        return run_command(folder, state, args[0], args[1:])
    from pinguard.cmake.launcher import launch

    return launch(folder, state, verb, args[0], args[1:])


def main(build_dir: str) -> None:
    gc.disable()  # the process is short-lived
    process.conclude(lambda: _dispatch(Folder(build_dir), sys.argv[1], sys.argv[2:]))
