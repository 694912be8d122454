"""An observation together with its watch, to tell later and in another process whether the pin has moved."""

from __future__ import annotations

from typing import Any, NamedTuple

from pinguard.base.disk import Watch
from pinguard.base.identity import Observation


class Baseline(NamedTuple):
    kind: str
    place: dict[str, Any]  # `Pin.place`
    seen: Observation
    watch: Watch
