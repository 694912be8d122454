"""Which libascend_hal.so the dynamic loader would give this interpreter, and whether it is CANN's stub."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pinguard.loader import library, search

NAME = "libascend_hal.so"


class Hal(NamedTuple):
    path: str
    source: str
    stub: bool


def _candidates() -> Iterator[tuple[str, str]]:
    host = search.new_process()._replace(rpath=search.program_rpath(library.read(sys.executable)))
    yield from ((path, "LD_PRELOAD") for path in host.preload if "/" in path and os.path.basename(path) == NAME)
    for path, route in search.candidates(NAME, host):
        yield path, "the interpreter's RPATH" if route == search.RPATH else route


def observe() -> Hal | None:
    ours = library.read(sys.executable)
    for path, source in _candidates():
        # The loader passes over another architecture's library, but stops at a file that is no library.
        if (found := library.read(path)) and found.abi in (ours and ours.abi, b""):
            is_stub = not {"devlib", "stub"}.isdisjoint(os.path.realpath(path).split("/")[-5:])
            return Hal(os.path.abspath(path), source, is_stub)
    return None
