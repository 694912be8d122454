"""The first step of every build: has anything moved since the last configure?"""

from __future__ import annotations

import os
import sys

from pinguard.cmake.folder import Folder
from pinguard.system import files
from pinguard.system.watch import Watch
from pinguard.values.errors import PinguardError, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _drop_outdated(output: str, listing: str) -> None:
    """DEPFILE, for the Makefiles of CMake before 3.20."""
    from pinguard.command import depfile

    try:
        built = os.stat(output).st_mtime_ns
        if all(os.stat(path).st_mtime_ns <= built for path in depfile.read(listing) or ()):
            return
    except OSError:
        pass
    files.remove(output)


def _ptoas_answers_differently(folder: Folder, program: str, answer: bytes) -> bool:
    from pinguard.system import process

    if os.path.exists(folder.asked):
        files.remove(folder.asked)
        return False
    try:
        return process.ask([program, "--version"]) != (0, answer)
    except Unreadable:
        return True


def _survey_again(folder: Folder, ask_ptoas: bool) -> int:
    from pinguard.cmake import config as configs
    from pinguard.cmake import survey

    config = configs.load(folder)
    try:
        now = survey.take(config, ask_ptoas)
        if now.summary == config.summary:
            survey.save(now, config, folder)
            sys.stderr.write(now.warnings)
            return 0
    except PinguardError:
        pass  # the configure reports it; failing here would keep Ninja from seeing a mended CMakeLists.txt
    folder.request_configure()
    if not config.reconfigure:  # Ninja configures by itself, then probes once more
        files.write_atomic(folder.asked, b"")
        return 0
    # Make has already decided not to, and would be one build late.
    from pinguard.system import process

    outer_make = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    return process.run(config.reconfigure, {k: v for k, v in os.environ.items() if k not in outer_make})


def probe(folder: Folder) -> int:
    folder.drop_unchecked()
    state: dict[str, Any] | None = folder.load_state()
    if state is None:
        return _survey_again(folder, False)
    for output, listing in state["listings"]:
        _drop_outdated(output, listing)
    changed = {key[0] for key, (_, dump) in state["seen"].items() if Watch(dump).changed()}
    swapped = state["ptoas"] and "ptoas" not in changed and _ptoas_answers_differently(folder, *state["ptoas"])
    if swapped or changed or Watch(state["watch"]).changed():
        return _survey_again(folder, bool(swapped))
    sys.stderr.write(state["warnings"])
    return 0
