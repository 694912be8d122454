"""NNAL, of which projects use the library ATB. It is installed apart from CANN, and has CANN's version numbers."""

import os
import re

from pinguard.kinds.cann import Ascend, version_in
from pinguard.kinds.kind import Pin
from pinguard.system import text
from pinguard.system.disk import Disk
from pinguard.values.errors import Unreadable
from pinguard.values.identity import Identity, Observation

_RELEASE, _BUILD = "ascend-cann-atb", "ascend-cann-atb version"


def _fields(path: str, disk: Disk) -> dict[str, str]:
    """Its lines are indented, and have a colon where CANN's have an equals sign."""
    try:
        pairs = (line.partition(":") for line in text.decode(disk.read(path)).split("\n"))
    except Unreadable:
        return {}
    return {" ".join(key.lower().split()): value.strip() for key, _, value in pairs}


class Nnal(Ascend):
    name, title = "nnal", "NNAL"
    pins = (name,)
    is_reserved = False
    homes = ("nnal/atb/latest",)

    def variables(self, name: str) -> tuple[str, ...]:
        return ("ATB_HOME_PATH",)

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        disk.note(place.location)
        real = os.path.realpath(place.location)
        for home in (real, os.path.dirname(os.path.dirname(real))):  # the variable names atb/cxx_abi_0 or _1 in it
            source = os.path.join(home, "version.info")
            fields = _fields(source, disk) if os.path.isdir(real) else {}
            build = fields.get(_BUILD, "")
            if release := version_in(fields.get(_RELEASE) or re.sub(r"(?i)\.B\d+$", "", build)):
                identity = Identity(release, innerversion=build)
                return place._replace(identity=identity, root=real, source=source, folders=(home,))
        return self.failed(place, "has no version.info with an `Ascend-cann-atb :` line, in it or two folders up")
