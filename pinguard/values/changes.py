"""How the project's files differ from what a stamp says of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

CHANGED, GONE, APPEARED = "changed", "went missing", "appeared"


class Changes(NamedTuple):
    """Each has the names of files, and which of the above happened to them."""

    read: Mapping[str, str]  # a tool listed them
    untraced: Mapping[str, str]
