"""The first step of every build: has anything moved since the last configure?"""

from __future__ import annotations

import os
import sys

from pinguard.cmake.folder import Folder
from pinguard.command import depfile
from pinguard.system import files, process
from pinguard.system.watch import Watch
from pinguard.values.errors import PinguardError, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


def _drop_outdated(output: str, listing: str) -> None:
    """DEPFILE, for the Makefiles of CMake before 3.20."""
    try:
        built = os.stat(output).st_mtime_ns
        if all(os.stat(path).st_mtime_ns <= built for path in depfile.read(listing) or ()):
            return
    except OSError:
        pass
    files.remove(output)


def _answers_differently(folder: Folder, scripts: list[Baseline]) -> bool:
    if os.path.exists(folder.asked):
        files.remove(folder.asked)
        return False
    try:
        return any(process.ask([one["seen"]["source"], "--version"]) != (0, one["seen"]["answer"]) for one in scripts)
    except Unreadable:
        return True


def _survey_again(folder: Folder, fresh: bool) -> int:
    from pinguard.cmake import config as configs
    from pinguard.cmake import survey

    config = configs.load(folder)
    try:
        now = survey.take(config, fresh)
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
    outer_make = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    return process.run(config.reconfigure, {k: v for k, v in os.environ.items() if k not in outer_make})


def probe(folder: Folder) -> int:
    folder.drop_unchecked()
    state = folder.load_state()
    if state is None:
        return _survey_again(folder, False)
    for output, listing in state["listings"].items():
        _drop_outdated(output, listing)
    changed = [one for one in state["baselines"] if Watch(one["watch"]).changed()]
    scripts = [one for one in state["scripts"] if one not in changed]  # the survey asks the others
    swapped = bool(scripts) and _answers_differently(folder, scripts)
    if swapped or changed or Watch(state["watch"]).changed():
        return _survey_again(folder, swapped)
    sys.stderr.write(state["warnings"])
    return 0
