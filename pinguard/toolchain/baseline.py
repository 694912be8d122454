"""An observation as plain data, to tell later and in another process whether its dependency has moved.

Every compile asks, so nothing slow is imported while the watch is quiet.
"""

from __future__ import annotations

import os

from pinguard.system.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    from pinguard.system.watch import Dump

    class Baseline(TypedDict):
        kind: str
        place: dict[str, Any]  # `Pin.place`
        seen: dict[str, Any]  # the fields of an Observation
        watch: Dump


def has_moved(baseline: Baseline) -> bool:
    """True even if it has moved back. Other changes to what was watched, such as `git gc`, are no move."""
    changed = Watch(baseline["watch"]).changed()
    if not changed:
        return False
    from pinguard.kinds import KINDS
    from pinguard.kinds.kind import Pin
    from pinguard.toolchain.observe import Toolchain, observation_in

    seen = observation_in(baseline)
    now = Toolchain({seen.name: seen.location}).observe(Pin(seen.name, KINDS[baseline["kind"]], **baseline["place"]))
    read = {os.path.join(seen.root, file) for file in seen.files} | ({seen.source} - {seen.root})
    relinked = seen.location in changed and os.path.islink(seen.location)
    return (
        (now.identity, now.build, now.root) != (seen.identity, seen.build, seen.root)
        or relinked
        or not read.isdisjoint(changed)
    )
