"""Headers from elsewhere that have the include name of one of a toolkit's, as torch_npu's old copies of ACL's have."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from pinguard.system.digest import of_file
from pinguard.system.globs import match_a_part
from pinguard.system.resolver import Resolver

_INCLUDE_FOLDERS = ("include", "pkg_inc")
_SEARCHED_ANYWAY = "/usr/local/include"


def _is_allowed(path: str, globs: Sequence[str]) -> bool:
    return match_a_part(path, globs) or match_a_part(os.path.realpath(path), globs)


def find(paths: Iterable[str], search: Sequence[str], root: str, allowed: Sequence[str]) -> list[str]:
    """Those of `paths` that differ from the toolkit's header. `search` has the command's include folders."""
    resolver, tops = Resolver(), tuple(f"{root}/{name}" for name in _INCLUDE_FOLDERS)
    prefixes, found = [folder + "/" for folder in (*search, _SEARCHED_ANYWAY)], []
    for path in paths:
        names = (path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix))
        differs = any(of_file(theirs) != of_file(path) for theirs in resolver.paths(names, tops))
        if differs and not _is_allowed(path, allowed):
            found.append(path)
    return found
