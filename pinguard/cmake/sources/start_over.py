"""The configure's part: it decides whether the build starts over, and then has its commands run again.

What a start drops from CMake's cache is decided in cache/moves.py.
"""

from __future__ import annotations

import os
from contextlib import suppress

from pinguard.cmake import sub_builds
from pinguard.cmake.building.outputs import CMakeOutputs
from pinguard.cmake.configuring import start_time
from pinguard.cmake.declared import Declared
from pinguard.cmake.folder import Folder
from pinguard.cmake.sources import custom_commands, start
from pinguard.cmake.sources.counted import Counted
from pinguard.cmake.sources.start import Now, Start
from pinguard.cmake.survey import key_files
from pinguard.records.reasons import Reason, Why, because, of_the_first
from pinguard.records.record import INCLUDED
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import UNKNOWN
from pinguard.stamps.facts import UNACCOUNTED
from pinguard.system import files, state


def _reason(folder: Folder, now: Now, last: Start | None, token: str, commands: list[str]) -> Reason | None:
    if last is None or last.sources != now.snapshot.sources.setting:
        return because(Why.OTHER_SOURCES)
    if last.token != token:
        return because(Why.UNFINISHED_CONFIGURE)
    return of_the_first(now.changes(last, folder, commands))


def _have_copies_made_again(folder: Folder, now: Now, commands: list[str]) -> None:
    """file(COPY) and make both go by the copy's date, and an original may have been edited under its old one."""
    counted = Counted(folder, commands)
    for path in counted.copies({digest for name, digest in counted.originals() if now.contents.get(name) != digest}):
        with suppress(OSError):
            files.backdate(path)


def _ask_for_compiles(folder: Folder, before: Declared) -> None:
    """Those that may read what is about to be made again. The build tool need not know that they do."""
    outputs = CMakeOutputs(folder, key_files(before, folder))
    for record in folder.store.records():
        if UNACCOUNTED in record.untraced or (record.why_no_skip and record.paths(INCLUDED)):
            outputs.ask_for(record.output.path)


def _run_again(folder: Folder, now: Now, before: Declared, commands: list[str]) -> None:
    _have_copies_made_again(folder, now, commands)
    _ask_for_compiles(folder, before)
    custom_commands.run_again(folder.build_dir, commands)
    for one in before.sub_builds.values():
        if not one.is_downloaded(folder.build_dir):
            custom_commands.run_again(one.binary, ())
            sub_builds.run_again(one)


def decide(folder: Folder, sources: Sources | None, before: Declared | None, token: str) -> Reason | None:
    """Returns why the build starts over, if it does.

    `before` is what the last configure declared, and `token` is the one that it left in CMake's cache.
    """
    if sources is None:
        files.remove(folder.start)
        return None
    commands = [files.with_real_folder(one.output) for one in before.commands.values()] if before else []
    last = start.load(folder)
    if last is None:  # no probe has been keeping track, so there may have been builds since that time
        start_time.count_as_the_first(folder)
    now = Now(folder, sources, last.products if last else ())
    reason = _reason(folder, now, last, token, commands)
    if not reason:
        return None
    if before:
        _run_again(folder, now, before, commands)
    began = start_time.load(folder) or now.snapshot.taken  # CMake has read some files already
    contents = {name: UNKNOWN if now.was_written_since(name, began) else one for name, one in now.contents.items()}
    new = Start(os.urandom(8).hex(), began, sources.setting, contents)
    state.save(folder.start, new._replace(written_once=last.written_once, products=last.products) if last else new)
    return reason
