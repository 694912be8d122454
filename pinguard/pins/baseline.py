"""An observation together with its watch, to tell later and in another process whether the pin has moved."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk, Watch
from pinguard.base.errors import refusal
from pinguard.base.identity import Observation


class Baseline(NamedTuple):
    kind: str
    place: dict[str, Any]  # `Pin.place`
    seen: Observation
    watch: Watch


def has_moved(baseline: Baseline) -> bool:
    """Whether the install has changed, even if it has changed back. Other changes, as by `git gc`, are no move."""
    changed = baseline.watch.changed()
    if not changed:
        return False
    # Late, because every compile asks, and the kinds are slow to import.
    from pinguard.pins.kinds import KINDS
    from pinguard.pins.kinds.kind import EXPLICIT, Pin

    seen, kind = baseline.seen, KINDS[baseline.kind]
    now = Observation(seen.name, seen.location, EXPLICIT)
    if seen.location:
        now = kind.observe(now, Pin(seen.name, kind, **baseline.place), Disk(waits=True), False)
    read = {os.path.join(seen.root, file) for file in seen.files} | ({seen.source} - {seen.root})
    is_relinked = seen.location in changed and os.path.islink(seen.location)
    is_another = (now.identity, now.build, now.root) != (seen.identity, seen.build, seen.root)
    return is_another or is_relinked or not read.isdisjoint(changed)


def require_no_move(baselines: Iterable[Baseline], output: str) -> None:
    for baseline in filter(has_moved, baselines):
        # This finding cannot be waived: nothing says which of the two states the output was built from.
        reason = "it changed while the build was running"
        raise refusal("drift", baseline.seen.name, reason, "build again", files.shown(output))
