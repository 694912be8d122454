"""Finding where each pin is installed on this machine, and what is installed there.

One check or build step shares one `Toolchain` for all its questions. A place that the user has set for a pin is final,
even if it turns out to be wrong.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk, Watch, joined
from pinguard.base.folders import SYSTEM_FOLDERS
from pinguard.base.identity import Observation
from pinguard.pins.baseline import Baseline
from pinguard.pins.kinds.kind import EXPLICIT, INTERPRETER, ON_PATH, PATH_KEY, REMEMBERED, SYNCED, Pin

_Remembered = Mapping[str, tuple[str, str]]  # pin: the location and origin that a build folder last used


class Toolchain:
    """Looks at each dependency once, and keeps a watch on what each answer rested on."""

    def __init__(
        self,
        roots: Mapping[str, str],
        remembered: _Remembered | None = None,
        known: Iterable[Baseline] = (),
        *,
        waits: bool = True,
        ask_again: bool = False,
    ) -> None:
        """The `known` baselines are not observed again. `ask_again` runs programs even if their answer is cached.

        With `waits`, a file that has just been written is given time to settle, so that its watch can be trusted.
        """
        self._roots = roots
        self._remembered = remembered or {}
        self._waits = waits
        self._ask_again = ask_again
        self._search = Disk(waits=waits)  # watches what decided the locations
        self.baselines = {(one.seen.name, one.seen.location): one for one in known}

    def _locate(self, pin: Pin) -> Observation:
        """An observation that has a location and its origin, or else a problem."""
        name, variables = pin.name, pin.kind.variables(pin.name)
        if name in self._roots:
            return Observation(name, self._roots[name], EXPLICIT)
        if pin.path:
            return Observation(name, pin.path, PATH_KEY)
        location, origin = self._remembered.get(name, ("", ""))
        for variable in variables:
            value = self._search.getenv(variable)
            if value:
                return Observation(name, os.path.abspath(os.path.expanduser(value)), variable)
            if value == "" and variable == origin:
                location = ""  # an empty variable makes the build folder forget
        if location and origin not in (ON_PATH, SYNCED):
            return Observation(name, location, origin + REMEMBERED)
        candidates = list(pin.kind.defaults(pin, self._search))
        if location and origin == SYNCED:
            # Under sudo, the cache that the build folder was configured with is another user's.
            candidates += [(os.path.join(os.path.dirname(location), commit), origin) for commit in pin.accepts]
        elif location:
            candidates.append((location, origin))
        for candidate, source in candidates:
            self._search.note(candidate)
            is_there = files.is_program(candidate) if source == ON_PATH else os.path.lexists(candidate)
            if is_there:
                return Observation(name, candidate, source)
        unset = f"{' and '.join(variables)} {'are' if len(variables) > 1 else 'is'} not set"
        problem, fix = pin.kind.not_found(pin, unset)
        return Observation(name, problem=problem, fix=fix)

    def observe(self, pin: Pin) -> Observation:
        seen = self._locate(pin)
        key = pin.name, seen.location
        if key not in self.baselines:
            disk, place = Disk(waits=self._waits), seen
            seen = pin.kind.observe(place, pin, disk, self._ask_again) if place.location else place
            if seen.answer and seen.identity and pin.accepts and not (self._ask_again or pin.allows(seen.identity)):
                disk = Disk(waits=self._waits)  # a script's cached answer may be outdated, so ask again before refusing
                seen = pin.kind.observe(place, pin, disk, True)
            self.baselines[key] = Baseline(pin.kind.name, pin.place, seen, disk.watch())
        return self.baselines[key].seen

    def watch(self) -> Watch:
        """A watch on all that has been observed, and on what decided where each pin is."""
        return joined(self._search.watch(), *(baseline.watch for baseline in self.baselines.values()))

    def repository(self, pin: Pin) -> str | None:
        """The checkout of a git pin, at whatever commit, if there is one."""
        location = self._locate(pin).location
        return os.path.realpath(location) if location and os.path.lexists(os.path.join(location, ".git")) else None


def to_remember(places: Mapping[str, Observation]) -> dict[str, tuple[str, str]]:
    """The locations that came from the environment, which a later build may lack."""
    return {
        name: (seen.location, seen.origin.removesuffix(REMEMBERED))
        for name, seen in places.items()
        if seen.identity and seen.origin not in (EXPLICIT, PATH_KEY, INTERPRETER)
    }


def other_install_around(
    folder: str, pin: Pin, in_use: Observation, origin: str, disk: Disk | None = None
) -> Observation | None:
    """The install of `pin` that holds `folder`, unless it is the one in use.

    `folder` is a real path, and `origin` says what led there.
    """
    if (folder + "/").startswith(SYSTEM_FOLDERS) or any(files.is_under(folder, own) for own in in_use.folders):
        return None
    if not pin.kind.markers:  # then an install can only be the folder right above its libraries
        seen = pin.kind.observe(Observation(pin.name, os.path.dirname(folder), origin), pin, disk or Disk(), False)
        return seen if seen.identity else None
    while not any(os.access(f"{folder}/{marker}", os.F_OK) for marker in pin.kind.markers):
        folder = folder.rpartition("/")[0]
        if not folder:
            return None
    return pin.kind.observe(Observation(pin.name, folder, origin), pin, disk or Disk(), False)
