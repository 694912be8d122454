"""The first step of every build: has anything moved since the last configure?"""

from __future__ import annotations

import os
import sys

from pinguard.cmake import outdated
from pinguard.cmake.folder import Folder
from pinguard.system import files, process
from pinguard.system.watch import Watch
from pinguard.values.errors import PinguardError, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.toolchain.baseline import Baseline


def _build_tool() -> bytes:
    """Names this run of Ninja, which is the parent of each command's process group. Empty where that is unknown."""

    def status(pid: int) -> list[bytes]:
        with open(f"/proc/{pid}/stat", "rb") as stream:
            return stream.read().rpartition(b")")[2].split()

    try:
        parent = status(os.getpgrp())[1]
        return parent + b" " + status(int(parent))[19]  # its start time, since process ids are reused
    except OSError:
        return b""


def _has_asked(folder: Folder) -> bool:
    """Ninja probes again after it has configured, and a script can be slow to answer."""
    try:
        asker = files.read_bytes(folder.asked)
    except Unreadable:
        return False
    files.remove(folder.asked)
    return bool(asker) and asker == _build_tool()


def _answers_differently(script: Baseline) -> bool:
    try:
        status, output = process.ask([script["seen"]["source"], "--version"])
    except Unreadable:
        return True
    return bool(status) or script["seen"]["answer"] not in map(bytes.strip, output.splitlines())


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
    if not config.reconfigure:  # Ninja configures by itself
        files.write_atomic(folder.asked, _build_tool())
        return 0
    # Make has already decided not to, and would be one build late.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }
    status = process.run(config.reconfigure, environment)
    return status if status or folder.load_state() else process.run(config.reconfigure, environment)  # see `settling`


def probe(folder: Folder) -> int:
    folder.drop_unchecked()
    state = folder.load_state()
    if state is None:
        status = _survey_again(folder, fresh=True)
    else:
        changed = [one for one in state["baselines"] if Watch(one["watch"]).changed()]
        scripts = [] if _has_asked(folder) else [one for one in state["scripts"] if one not in changed]
        swapped = any(map(_answers_differently, scripts))  # the survey asks those whose files have changed
        if not (swapped or changed or Watch(state["watch"]).changed()):
            outdated.drop(folder, state)
            sys.stderr.write(state["warnings"])
            return 0
        status = _survey_again(folder, swapped)
    if state := folder.load_state():
        outdated.drop(folder, state)
    return status
