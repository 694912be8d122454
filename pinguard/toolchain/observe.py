"""One look at the machine, shared by everything that one check or build step asks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from pinguard.kinds.kind import EXPLICIT, INTERPRETER, PATH_KEY, REMEMBERED, Pin
from pinguard.system.disk import Disk, Watch, joined
from pinguard.toolchain.baseline import Baseline
from pinguard.toolchain.locate import Remembered, locate
from pinguard.values.identity import Observation


def to_remember(places: Mapping[str, Observation]) -> dict[str, tuple[str, str]]:
    """The locations that came from the environment, which a later build may lack."""
    return {
        name: (seen.location, seen.origin.removesuffix(REMEMBERED))
        for name, seen in places.items()
        if seen.identity and seen.origin not in (EXPLICIT, PATH_KEY, INTERPRETER)
    }


class Toolchain:
    """Looks at each dependency once, and keeps a watch on what each answer rested on."""

    def __init__(
        self,
        roots: Mapping[str, str],
        remembered: Remembered | None = None,
        known: Iterable[Baseline] = (),
        *,
        watched: bool = True,
        ask_again: bool = False,
    ) -> None:
        """What is `known` is not looked at again. `ask_again` asks programs even if their answer is cached."""
        self._roots = roots
        self._remembered = remembered or {}
        self._waits = watched
        self._ask_again = ask_again
        self._search = Disk(waits=watched)  # what decided the locations
        self.baselines = {(one.seen.name, one.seen.location): one for one in known}

    def observe(self, pin: Pin) -> Observation:
        seen = locate(pin, self._roots, self._remembered, self._search)
        key = pin.name, seen.location
        if key not in self.baselines:
            disk, place = Disk(waits=self._waits), seen
            seen = pin.kind.observe(place, pin, disk, self._ask_again) if place.location else place
            if seen.answer and seen.identity and pin.accepts and not (self._ask_again or pin.allows(seen.identity)):
                disk = Disk(waits=self._waits)  # a script's kept answer is not reason enough to refuse a build
                seen = pin.kind.observe(place, pin, disk, True)
            self.baselines[key] = Baseline(pin.kind.name, pin.place, seen, disk.watch())
        return self.baselines[key].seen

    def watch(self) -> Watch:
        """On all that has been observed, and on what decided where each pin is."""
        return joined(self._search.watch(), *(baseline.watch for baseline in self.baselines.values()))

    def repository(self, pin: Pin) -> str | None:
        """The checkout of a git pin, at whatever commit, if there is one."""
        location = locate(pin, self._roots, self._remembered, self._search).location
        return os.path.realpath(location) if location and os.path.lexists(os.path.join(location, ".git")) else None
