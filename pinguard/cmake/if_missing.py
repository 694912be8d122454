"""Has a configure write again, after a move, the files that it writes only `if(NOT EXISTS ...)`.

Such a file is hidden while the configure runs. The others stay, since the configure may count on what it once unpacked.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.disk import Disk
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.configure_record import is_a_cmake_module
from pinguard.cmake.origins import Origins


def _names_tested_for(cmake_file: str) -> set[str]:
    """As patterns. A name that is all in a variable stands for any word of the CMake file."""
    text = re.sub(r"(?m)^\s*#.*", "", files.read_listing(cmake_file, missing_ok=True))
    arguments = re.findall(r'\bEXISTS\s+("[^"]*"|[^\s)]+)', text)
    names = {re.sub(r"\$\w*\{.*\}", "*", os.path.basename(one.strip('"'))) for one in arguments}
    return (names - {"*"}).union(re.findall(r"[\w.+-]+", text) if "*" in names else ())


def hide(paths: Iterable[str], known: Origins, folder: Folder) -> None:
    """Hides those of `paths` that a configure wrote in the build folder, and that the project tests for."""
    put_back(folder, os.path.exists)  # a configure that failed may have written them, from a pin that has moved again
    own = (path for path in known.listed if not (is_a_cmake_module(path) or files.is_under(path, folder.build_dir)))
    patterns = {name for path in own for name in _names_tested_for(path)}
    for path in filter(known.is_in_the_build, paths):
        is_tested_for = any(fnmatchcase(os.path.basename(path), pattern) for pattern in patterns)
        if is_tested_for and os.path.isfile(path) and not (os.path.islink(path) or known.is_generated(path)):
            hidden = os.path.join(folder.hidden, os.path.relpath(path, folder.build_dir))
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            os.rename(path, hidden)
            advice = "if the configure then fails, add it to `third-party` in pins.toml"
            print(f"pinguard: having {path} written again, since {known.why}\n  {advice}", file=sys.stderr)


def put_back(folder: Folder, is_due: Callable[[str], bool] = lambda path: True) -> bool:
    """Puts back each hidden file, unless it has a successor with another content. True if one had no successor."""
    was_missing = False
    for name in Disk().files_below(folder.hidden):
        hidden, path = os.path.join(folder.hidden, name), os.path.join(folder.build_dir, name)
        if is_due(path):
            old, new = of_file(hidden) or "", of_file(path)
            was_missing |= new is None
            os.renames(hidden, path if new in (old, None) else f"{folder.replaced}/{name}.{old[:8]}")
    return was_missing
