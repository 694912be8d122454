"""Which install of a toolkit a folder belongs to, if not to the one in use."""

from __future__ import annotations

import os

from pinguard.kinds.kind import Pin
from pinguard.system import files
from pinguard.system.disk import Disk
from pinguard.system.folders import SYSTEM_FOLDERS
from pinguard.values.identity import Observation


def other_around(folder: str, pin: Pin, in_use: Observation, origin: str) -> Observation | None:
    """`folder` is a real path, and `origin` says what led there."""
    if (folder + "/").startswith(SYSTEM_FOLDERS) or any(files.is_under(folder, own) for own in in_use.folders):
        return None
    while not any(os.access(f"{folder}/{marker}", os.F_OK) for marker in pin.kind.markers):
        folder = folder.rpartition("/")[0]
        if not folder:
            return None
    return pin.kind.observe(Observation(pin.name, folder, origin), pin, Disk(), False)
