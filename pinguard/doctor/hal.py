"""Which libascend_hal.so the dynamic loader would give this interpreter, and whether it is CANN's stub."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pinguard.loader import linkage, search
from pinguard.stamps.reader import Opened
from pinguard.values.errors import Unreadable

NAME = "libascend_hal.so"


class Hal(NamedTuple):
    path: str
    source: str
    stub: bool


def _interpreter_rpath() -> list[str]:
    """DT_RPATH comes before LD_LIBRARY_PATH, and unlike DT_RUNPATH holds for what a library needs too."""
    try:
        with Opened(sys.executable) as opened:
            links = linkage.read(opened.source)
    except Unreadable:
        return []
    return search.own_folders(sys.executable, links.rpaths) if links.inherited else []


def _candidates() -> Iterator[tuple[str, str]]:
    for path in os.environ.get("LD_PRELOAD", "").replace(":", " ").split():
        if "/" in path and os.path.basename(path) == NAME:
            yield os.path.abspath(path), "LD_PRELOAD"
    for folder in _interpreter_rpath():
        yield os.path.join(folder, NAME), "the interpreter's RPATH"
    for folder in search.search_path(os.environ.get("LD_LIBRARY_PATH")):
        yield os.path.join(folder, NAME), "LD_LIBRARY_PATH"
    yield from search.system_copies(NAME)


def observe() -> Hal | None:
    ours = search.abi(sys.executable)
    for path, source in _candidates():
        # The loader passes over another architecture's library, but stops at a file that is no library.
        if os.path.isfile(path) and search.abi(path) in (ours, None):
            return Hal(path, source, not {"devlib", "stub"}.isdisjoint(os.path.realpath(path).split("/")[-5:]))
    return None
