"""The first step of every build: has anything moved since the last configure?"""

from __future__ import annotations

import os
import sys

from pinguard.cmake import configured, marks, outdated, receipts
from pinguard.cmake.folder import Folder
from pinguard.system import files, process
from pinguard.system.watch import Watch
from pinguard.values.errors import PinguardError, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.cmake.folder import State
    from pinguard.toolchain.baseline import Baseline

_CONFIGURES = 3  # one during which the toolchain or a CMake file changed does not count


def _build_tool() -> bytes:
    """Names this run of Ninja, which is the parent of each command's process group. Empty where that is unknown."""
    try:
        parent = process.origin(os.getpgrp())[0]
        return b"%d %d" % (parent, process.origin(parent)[1])  # with its start, since process ids are reused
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


def _configure(folder: Folder) -> int:
    from pinguard.cmake import config as configs

    command = configs.load(folder).reconfigure
    folder.request_configure()
    if not command:  # Ninja configures by itself
        files.write_atomic(folder.asked, _build_tool())
        return 0
    # Make has already decided not to, and would be one build late.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }
    for _ in range(_CONFIGURES):
        status, state = process.run(command, environment), folder.load_state()
        if status or (state and _read_the_same(folder, state)):
            break
    if status == 0 and state:
        _drop_outdated(folder, state)
    return status


def _survey_again(folder: Folder, fresh: bool) -> State | None:
    """None if the folder must be configured again."""
    from pinguard.cmake import config as configs
    from pinguard.cmake import survey

    config = configs.load(folder)
    try:
        now = survey.take(config, fresh)
    except PinguardError:
        return None  # the configure reports it; failing here would keep Ninja from seeing a mended CMakeLists.txt
    if now.summary != config.summary:
        return None
    survey.save(now, config, folder)
    return folder.load_state()


def _current_state(folder: Folder) -> State | None:
    state = folder.load_state()
    if state is None:
        return _survey_again(folder, fresh=True)
    changed = [one for one in state["baselines"] if Watch(one["watch"]).changed()]
    scripts = [] if _has_asked(folder) else [one for one in state["scripts"] if one not in changed]
    swapped = any(map(_answers_differently, scripts))  # the survey asks those whose files have changed
    return _survey_again(folder, swapped) if swapped or changed or Watch(state["watch"]).changed() else state


def _read_the_same(folder: Folder, state: State) -> bool:
    return not state["sources"] or configured.record(folder, state["sources"], state["is_ninja"]) is not None


def _review(folder: Folder, paths: set[str]) -> None:
    """Another build folder may have written them, or a command such as strip."""
    from pinguard.cmake import config, outputs, survey
    from pinguard.cmake.removal import Removal

    removal = Removal(folder)
    touched = [mark for path, mark in removal.made.items() if path in paths]
    replaced = set(outputs.replaced(touched, survey.take(config.load(folder)))) if touched else set()
    removal.outdate(*replaced)
    for mark in (one for one in touched if one.output not in replaced):
        marks.accept(folder, mark)


def _drop_outdated(folder: Folder, state: State) -> None:
    if files.list_folder(folder.running) or os.path.exists(folder.unswept):
        from pinguard.cmake.removal import Removal

        removal = Removal(folder)
        removal.drop_unchecked(state)
        removal.after_configure(state)
    if touched := marks.touched(folder):
        _review(folder, touched)
    if state["sources"]:
        receipts.sweep(folder, state["sources"]["root"])
    outdated.drop(folder, state)
    for done in state["sub_builds"].values():  # only a sub-build's own build tool knows what it lacks
        for path in done:
            files.remove(path)


def probe(folder: Folder) -> int:
    state = _current_state(folder)
    if state is None or not _read_the_same(folder, state) or not all(map(os.path.exists, state["sub_builds"])):
        return _configure(folder)
    _drop_outdated(folder, state)
    sys.stderr.write(state["warnings"])
    return 0
