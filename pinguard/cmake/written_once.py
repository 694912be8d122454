"""Has the configure write again, after a move, what it writes only `if(NOT EXISTS ...)`.

Such a file may have been made from the old pin. So it is *hidden* while the configure runs, which is to say moved into
`Folder.hidden`, and is put back afterwards unless the configure has written another content. The test need not name the
file itself. It may name its folder, or a *marker*: a small file that only says that some work is done.

The configure's other files stay, since it would cost time, or need the network, to make them again.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Container, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.cmake.build_folder import WRITTEN_BY_CMAKE_ITSELF, Folder
from pinguard.cmake.configure_record import arguments_after, is_a_cmake_module
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import CODE

_MAX_MARKER = 1024  # in bytes. A larger file has a content of its own, as a downloaded archive does


def _names_tested_for(cmake_file: str) -> set[str]:
    """Patterns for the names that the CMake file tests with EXISTS or IS_DIRECTORY.

    A name that is all in a variable stands for any word of the CMake file.
    """
    arguments, words = arguments_after(r"\b(?:EXISTS|IS_DIRECTORY)", cmake_file)
    names = {re.sub(r"\$\w*\{.*\}", "*", os.path.basename(one.rstrip("/"))) for one in arguments}
    return (names - {"*"}).union(words if "*" in names else ())


def _folders_above(paths: Iterable[str]) -> set[str]:
    return {str(folder) for inner in set(map(os.path.dirname, paths)) for folder in (inner, *Path(inner).parents)}


def _tested_for(paths: Iterable[str], known: Origins, build_dir: str) -> set[str]:
    """Those of the paths that have a name which the project's CMake files test for."""
    own = (path for path in known.watched_by_cmake if not (is_a_cmake_module(path) or files.is_under(path, build_dir)))
    patterns = {name for path in own for name in _names_tested_for(path)}
    return {path for path in paths if any(fnmatchcase(os.path.basename(path), one) for one in patterns)}


def _shared_folders(written: set[str], others: set[str], known: Origins, build_dir: str) -> set[str]:
    """The folders that must stay, since they hold more than the files that a configure has `written`."""
    of_cmake = filter(os.path.isdir, (f"{folder}/CMakeFiles" for folder in (build_dir, *_folders_above(written))))
    return _folders_above((*others, *of_cmake, *known.rules, *known.layout.downloaded, *known.layout.own_sub_builds))


def _with_their_folders(paths: Iterable[str], shared: Container[str]) -> set[str]:
    """For each path, the outermost folder around it that is not `shared`; or the path itself if there is none."""
    found = set()
    for path in paths:
        while os.path.dirname(path) not in shared:
            path = os.path.dirname(path)
        found.add(path)
    return found


def _may_be_a_marker(path: str) -> bool:
    is_small = os.path.isfile(path) and os.path.getsize(path) <= _MAX_MARKER
    return is_small and not path.endswith((*CODE, *WRITTEN_BY_CMAKE_ITSELF))


def _to_hide(read: set[str], written: set[str], others: set[str], known: Origins, build_dir: str) -> set[str]:
    """The files and folders to hide. `written` are a configure's files, and `others` are all the rest."""
    shared = _shared_folders(written, others, known, build_dir)
    tested = _tested_for(written | (_folders_above(written) - shared), known, build_dir)
    code = {path for path in written if path.endswith(CODE)}
    used = code if known.contents is None else written & read  # before the first build, any code may be read
    of_the_used = _with_their_folders(used, shared)
    markers = _with_their_folders(filter(_may_be_a_marker, tested), shared) - of_the_used
    if markers and used:  # nothing says which files a marker stands for
        return markers | of_the_used | (tested & code)
    return (of_the_used & _with_their_folders(tested, shared)) | (tested & code)


def hide(read: Collection[str], known: Origins, folder: Folder, is_third_party: Callable[[str], bool]) -> None:
    """Hides what the project tests for. `read` are the files that steps have read."""
    # A failed configure may have written the hidden files again, from a pin that has moved since.
    put_back(folder, os.path.exists)
    present = {path for path in (*read, *known.files_in_the_build()) if known.is_in_the_build(path)}
    others = {path for path in present if os.path.lexists(path) and (known.is_generated(path) or is_third_party(path))}
    written = set(filter(os.path.isfile, present - others))
    for top in sorted(_to_hide(set(read), written, others, known, folder.build_dir)):
        if os.path.islink(top) or not os.path.exists(top):  # it may have gone with its folder
            continue
        for path in (path for path in written if files.is_under(path, top)):
            hidden = os.path.join(folder.hidden, os.path.relpath(path, folder.build_dir))
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            os.rename(path, hidden)
        if os.path.isdir(top) and not Disk().files_below(top):
            files.remove_tree(top)
        advice = "if the configure then fails, add it to `third-party` in pins.toml"
        print(f"pinguard: having {top} written again, since {known.why}\n  {advice}", file=sys.stderr)


def put_back(folder: Folder, is_due: Callable[[str], bool] = lambda path: True) -> bool:
    """Puts back each hidden file for which `is_due` holds. Returns whether any of them had not been written again.

    If the configure has written another content, that stays, and the hidden file goes to `Folder.replaced`.
    """
    was_missing = False
    for name in Disk().files_below(folder.hidden):
        hidden, path = os.path.join(folder.hidden, name), os.path.join(folder.build_dir, name)
        if is_due(path):
            old, new = Disk().digest(hidden) or "", Disk().digest(path)
            was_missing |= new is None
            os.renames(hidden, path if new in (old, None) else f"{folder.replaced}/{name}.{old[:8]}")
    return was_missing
