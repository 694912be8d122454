"""Headers from elsewhere that have the include name of one of a toolkit's, as torch_npu's old copies of ACL's have."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.system.globs import match_a_part

_INCLUDE_FOLDERS = ("include", "pkg_inc")
_SEARCHED_ANYWAY = "/usr/local/include"


def _is_allowed(path: str, globs: Sequence[str]) -> bool:
    return match_a_part(path, globs) or match_a_part(os.path.realpath(path), globs)


def find(paths: Iterable[str], search: Sequence[str], root: str, allowed: Sequence[str]) -> list[str]:
    """Those of `paths` that differ from the toolkit's header. `search` has the command's include folders."""
    tops = {f"{root}/{name}": set(files.list_folder(f"{root}/{name}")) for name in _INCLUDE_FOLDERS}
    prefixes, found = [folder + "/" for folder in (*search, _SEARCHED_ANYWAY)], []
    for path in paths:
        names = (path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix))
        theirs = (f"{top}/{name}" for name in names for top, first in tops.items() if name.partition("/")[0] in first)
        if any(of_file(one) not in (None, of_file(path)) for one in theirs) and not _is_allowed(path, allowed):
            found.append(path)
    return found
