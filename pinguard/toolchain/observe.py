"""One look at the machine, shared by everything that one check or build step asks."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pinguard.system.watch import Unwatched, Watch
from pinguard.toolchain import cann, locate
from pinguard.values.pin import CANN, DRIVER, PTOAS, Observation, Pin


class Toolchain:
    """Looks at each dependency once, and keeps a watch on what each answer rested on."""

    def __init__(
        self,
        roots: Mapping[str, str],
        memory: locate.Memory | None = None,
        *,
        watched: bool = True,
        ask_ptoas: bool = False,
    ) -> None:
        self.roots = roots
        self.memory = memory or {}
        self._new_watch = Watch if watched else Unwatched
        self._ask_ptoas = ask_ptoas
        self.search = self._new_watch()  # what decided the locations
        self.seen: dict[tuple[str, str], tuple[Observation, Watch]] = {}  # by name and location

    def locate(self, pin: Pin) -> Observation:
        return locate.locate(pin, self.roots, self.memory, self.search)

    def observe(self, pin: Pin) -> Observation:
        place = self.locate(pin)
        key = pin.name, place.location
        if key not in self.seen:
            watch = self._new_watch()
            self.seen[key] = self._look(place, pin, watch) if place.location else place, watch
        return self.seen[key][0]

    def repository(self, pin: Pin) -> str | None:
        """The checkout of a git pin, at whatever commit, if there is one."""
        location = self.locate(pin).location
        return os.path.realpath(location) if location and os.path.lexists(os.path.join(location, ".git")) else None

    def watch_on(self, seen: Observation) -> Watch:
        return self.seen[seen.name, seen.location][1]

    def _look(self, place: Observation, pin: Pin, watch: Watch) -> Observation:
        if pin.name == CANN:
            return cann.observe(place, watch)
        if pin.name == DRIVER:
            return cann.observe_driver(place, watch)
        # These two run programs, and the load path must not even import them.
        if pin.name == PTOAS:
            from pinguard.toolchain import ptoas

            return ptoas.observe(place, watch, self._ask_ptoas)
        from pinguard.toolchain import checkout

        return checkout.observe(place, pin, watch)
