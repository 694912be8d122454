"""Clearing what pinguard no longer needs from its own cache folder. All of it is made again when it is wanted.

Checkouts stay, since a build folder or a variable may name one, and so do the shims of a project that is still there.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinguard.kernels.prune import HOUR, is_older, remove
from pinguard.system import files
from pinguard.system.folders import cache_folder

AGE = 30 * 24 * HOUR
_OWN_NAME = re.compile(r"[0-9a-f]{32}(\.lock|\.lock-held|\.h)?|\.pinguard-[0-9a-f]{12}\.tmp")


def _named_by_us(name: str, pattern: re.Pattern[str] = _OWN_NAME) -> Iterator[str]:
    folder = os.path.join(cache_folder(), name)
    return (os.path.join(folder, one) for one in filter(pattern.fullmatch, files.list_folder(folder)))


def _has_lost_its_project(family: str) -> bool:
    pins = files.read_listing(os.path.join(family, "pins"), missing_ok=True)
    return bool(pins) and not os.path.exists(pins)


def clear(older_than: float) -> int:
    """Returns the bytes that were freed. `older_than` is in seconds."""
    age = max(older_than, HOUR)  # a younger file may belong to a step that is running
    small = (path for name in ("observed", "states") for path in _named_by_us(name) if os.path.isfile(path))
    links = (path for path in _named_by_us("folders") if os.path.islink(path) and not os.path.exists(path))
    shims = filter(_has_lost_its_project, _named_by_us("shims", re.compile(r"[0-9a-f]{16}")))
    return sum(remove(path) for path in (*small, *links, *shims) if is_older(path, age))
