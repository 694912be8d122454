"""The NPU's driver. Nothing is built from it, so it is checked on the machine that loads."""

import os

from pinguard.kinds.cann import Ascend, read_info, version_in
from pinguard.kinds.kind import Pin
from pinguard.system.disk import Disk
from pinguard.values.identity import Identity, Observation


class Driver(Ascend):
    name, title = "driver", "the driver"
    pins = homes = (name,)
    other_keys = ()
    is_stamped = False

    def variables(self, name: str) -> tuple[str, ...]:
        return ("ASCEND_DRIVER_PATH",)

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        source = os.path.join(place.location, "version.info")
        version = version_in(read_info(source, disk).get("Version"))
        if not version:
            return self.failed(place, "has no version.info with a readable Version= line")
        return place._replace(identity=Identity(version), root=os.path.realpath(place.location), source=source)
