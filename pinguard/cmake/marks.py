"""The mark that each step leaves: first that it is running, then what it made.

A mark is the proof on which a file may be removed. It names its output relative to the build folder, so that a copy of
the folder speaks of its own files.
"""

from __future__ import annotations

import os

from pinguard.cmake.folder import Folder
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.folders import SIDECAR
from pinguard.system.watch import signature
from pinguard.values.errors import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Mark:
    def __init__(self, output: str, unit: str, stamp: str, state: str = "", content: str = "") -> None:
        self.output, self.unit = output, unit
        self.stamp, self.state = stamp, state  # of the plan that it was made by
        self.content = content  # its digest; none for a build tool's own file, or from release 0.1


def is_build_tools(folder: Folder, path: str) -> bool:
    """Nobody writes there by hand."""
    return files.is_under(path, folder.build_dir) and "/CMakeFiles/" in path[len(folder.build_dir) :]


def _signature(path: str) -> str:
    return ascii((signature(path), signature(path + SIDECAR)))


def _write(folder: Folder, place: str, mark: Mark) -> str:
    name = folder.name_of(mark.output)
    path = f"{place}/{digest(name)}"
    fields = (
        name,
        mark.unit,
        mark.stamp,
        mark.state,
        mark.content,
        folder.build_dir,
        _signature(mark.output) if mark.content else "",
    )
    files.write_atomic(path, os.fsencode("\0".join(fields)))
    return path


def marked(folder: Folder, mark: Mark, work: Callable[[], int], cleans_up: bool = True) -> int:
    """Make would trust a file whose step was killed, so it counts as unchecked until `work` has ended.

    `cleans_up`: a `work` that fails leaves nothing unchecked. `work` may correct the mark's state.
    """
    running = _write(folder, folder.running, mark)
    try:
        status = work()
    except Exception:
        if cleans_up:
            files.remove(running)
        raise
    if status == 0:
        is_disposable = is_build_tools(folder, os.path.join(folder.build_dir, folder.name_of(mark.output)))
        mark.content = "" if is_disposable else of_file(mark.output) or ""
        _write(folder, folder.made if is_disposable else folder.delivered, mark)
    if status == 0 or cleans_up:
        files.remove(running)
    return status


def last_state(folder: Folder, output: str) -> str:
    """For a step that turns out to have nothing to do."""
    text = files.read_listing(f"{folder.delivered}/{digest(folder.name_of(output))}", missing_ok=True)
    return "".join(text.split("\0")[3:4])


def _rows(place: str) -> list[list[str]]:
    rows = []
    for name in (name for name in files.list_folder(place) if name[0] != "."):
        try:
            rows.append(files.read_listing(f"{place}/{name}").split("\0"))
        except Unreadable:
            continue  # another build in this folder has just ended that step
    return rows


def touched(folder: Folder) -> set[str]:
    """The delivered files that something other than their step has written since."""
    rows = ((os.path.join(folder.build_dir, row[0]), row[-1]) for row in _rows(folder.delivered))
    return {path for path, then in rows if _signature(path) != then and os.path.isfile(path)}


def accept(folder: Folder, mark: Mark) -> None:
    """The file may stay as it is now. It is still ours to remove only with the content that its step left."""
    _write(folder, folder.delivered, mark)


def read(folder: Folder, place: str) -> dict[str, Mark]:
    """By output. What the original of a copied folder made elsewhere is left out."""
    found = {}
    # A mark of release 0.1 has three fields, and gives way to a newer one for the same output.
    for name, *fields in sorted((row for row in _rows(place) if len(row) in (3, 7)), key=len):
        output = os.path.join(folder.build_dir, folder.name_of(name) if os.path.isabs(name) else name)
        if files.is_under(output, folder.build_dir) or fields[4:5] == [folder.build_dir]:
            found[output] = Mark(output, *fields[:4])
    return found
