"""One look at the machine, shared by everything that one check or build step asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pinguard.system.watch import Watch
from pinguard.toolchain import cann, locate
from pinguard.values.pin import CANN, DRIVER, PTOAS, Observation, Pin


class Toolchain:
    """Looks at each dependency once. `watch` gathers what the answers rested on."""

    def __init__(
        self,
        roots: Mapping[str, str],
        watch: Watch | None = None,
        memory: locate.Memory | None = None,
        known: Iterable[Observation] = (),
        ask_ptoas: bool = False,
    ) -> None:
        self.roots = roots
        self.watch = watch or Watch()
        self.memory = memory or {}
        self._ask_ptoas = ask_ptoas
        self._seen = {(seen.name, seen.location): seen for seen in known}

    @property
    def observations(self) -> list[Observation]:
        return list(self._seen.values())

    def locate(self, pin: Pin) -> Observation:
        return locate.locate(pin, self.roots, self.memory, self.watch)

    def observe(self, pin: Pin) -> Observation:
        place = self.locate(pin)
        key = pin.name, place.location
        if key not in self._seen:
            self._seen[key] = self._look(place, pin) if place.location else place
        return self._seen[key]

    def _look(self, place: Observation, pin: Pin) -> Observation:
        if pin.name == CANN:
            return cann.observe(place, self.watch)
        if pin.name == DRIVER:
            return cann.observe_driver(place, self.watch)
        # These two run programs, and the load path must not even import them.
        from pinguard.toolchain import checkout, ptoas

        if pin.name == PTOAS:
            return ptoas.observe(place, self.watch, self._ask_ptoas)
        return checkout.observe(place, pin, self.watch)
