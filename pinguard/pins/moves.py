"""Whether a pin has moved since it was observed."""

from __future__ import annotations

import os

from pinguard.pins.baseline import Baseline


def has_moved(baseline: Baseline) -> bool:
    """True even if it has moved back. Other changes to what was watched, such as `git gc`, are no move."""
    changed = baseline.watch.changed()
    if not changed:
        return False
    # Late, because every compile asks, and the kinds are slow to import.
    from pinguard.pins.kinds import KINDS
    from pinguard.pins.kinds.kind import Pin
    from pinguard.pins.toolchain import Toolchain

    seen = baseline.seen
    now = Toolchain({seen.name: seen.location}).observe(Pin(seen.name, KINDS[baseline.kind], **baseline.place))
    read = {os.path.join(seen.root, file) for file in seen.files} | ({seen.source} - {seen.root})
    is_relinked = seen.location in changed and os.path.islink(seen.location)
    is_another = (now.identity, now.build, now.root) != (seen.identity, seen.build, seen.root)
    return is_another or is_relinked or not read.isdisjoint(changed)
