"""Has the configure write again, after a move, a header that it writes only `if(NOT EXISTS ...)`.

Such a header may have been made from the old pin. It is *hidden* while the configure runs, which is to say moved into
`Folder.hidden`, and is put back afterwards unless the configure has written another content. The configure's other
files stay, since it may count on what it once unpacked.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from pinguard.base.disk import Disk
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.configure_record import arguments_after, own_cmake_files
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import CODE


def _names_tested_for(cmake_file: str) -> set[str]:
    """Patterns for the file names that the CMake file tests with EXISTS.

    A name that is all in a variable stands for any word of the CMake file.
    """
    arguments, words = arguments_after(r"\bEXISTS", cmake_file)
    names = {re.sub(r"\$\w*\{.*\}", "*", os.path.basename(one)) for one in arguments}
    return (names - {"*"}).union(words if "*" in names else ())


def hide(read: Iterable[str], known: Origins, folder: Folder, is_third_party: Callable[[str], bool]) -> None:
    """Hides each file of the configure's that the project tests for, if it is code or a step has read it."""
    # A failed configure may have written the hidden files again, from a pin that has moved since.
    put_back(folder, os.path.exists)
    patterns = {name for path in own_cmake_files(known, folder.build_dir) for name in _names_tested_for(path)}
    paths = {*read, *(path for path in known.files_in_the_build() if path.endswith(CODE))}
    for path in sorted(path for path in paths if known.is_in_the_build(path) and not is_third_party(path)):
        is_tested_for = any(fnmatchcase(os.path.basename(path), pattern) for pattern in patterns)
        if is_tested_for and os.path.isfile(path) and not (os.path.islink(path) or known.is_generated(path)):
            hidden = os.path.join(folder.hidden, os.path.relpath(path, folder.build_dir))
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            os.rename(path, hidden)
            advice = "if the configure then fails, add it to `third-party` in pins.toml"
            print(f"pinguard: having {path} written again, since {known.why}\n  {advice}", file=sys.stderr)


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
