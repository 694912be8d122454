"""Dependencies that the build tool cannot be told of, so that the probe must find what is out of date.

Those are the headers of a command under the Makefiles of CMake before 3.20, which have no DEPFILE; and embedded
device images, where the holder's own command has no dependency file to add them to.
"""

from __future__ import annotations

import os

from pinguard.cmake.folder import Folder
from pinguard.command import depfile
from pinguard.system import files
from pinguard.system.digest import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.cmake.folder import State


def note_holder(folder: Folder, holder: str, origins: list[str]) -> None:
    files.write_if_changed(os.path.join(folder.holders, digest(holder)), os.fsencode("\0".join((holder, *origins))))


def holders(folder: Folder) -> dict[str, list[str]]:
    paths = (os.path.join(folder.holders, name) for name in files.list_folder(folder.holders) if name[0] != ".")
    records = (files.read_listing(path).split("\0") for path in paths)
    return {holder: origins for holder, *origins in records}


def drop(folder: Folder, state: State) -> None:
    held = holders(folder)
    known: dict[str, bool] = {}

    def is_outdated(output: str) -> bool:
        """Also if a file that it was made from is about to be made again."""
        if output not in known:
            known[output] = False
            listing = state["listings"].get(output)
            sources = [*held.get(output, ()), *((depfile.read(listing) or ()) if listing else ())]
            try:
                built = os.stat(output).st_mtime_ns
                known[output] = any(os.stat(path).st_mtime_ns > built or is_outdated(path) for path in sources)
            except OSError:
                known[output] = True
        return known[output]

    for output in [path for path in state["unlisted"] if is_outdated(path) and os.path.exists(path)]:
        files.backdate(output)  # make then runs its step, which can still find that only a date has changed
    if stale := [path for path, origins in held.items() if origins and is_outdated(path)]:
        from pinguard.cmake.removal import Removal

        Removal(folder).outdate(*stale)
        for holder in stale:
            files.remove(os.path.join(folder.holders, digest(holder)))
