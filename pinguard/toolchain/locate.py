"""Where a pin is installed. A place that is set is final, even if it turns out to be wrong."""

import os
from collections.abc import Mapping

from pinguard.kinds.kind import EXPLICIT, ON_PATH, PATH_KEY, REMEMBERED, SYNCED, Pin
from pinguard.system import files
from pinguard.system.disk import Disk
from pinguard.values.identity import Observation

Remembered = Mapping[str, tuple[str, str]]  # pin: the location and origin that a build folder last used


def locate(pin: Pin, roots: Mapping[str, str], remembered: Remembered, disk: Disk) -> Observation:
    """An observation that has a location and its origin, or else a problem."""
    name, variables = pin.name, pin.kind.variables(pin.name)
    if name in roots:
        return Observation(name, roots[name], EXPLICIT)
    if pin.path:
        return Observation(name, pin.path, PATH_KEY)
    location, origin = remembered.get(name, ("", ""))
    for variable in variables:
        value = disk.getenv(variable)
        if value:
            return Observation(name, os.path.abspath(os.path.expanduser(value)), variable)
        if value == "" and variable == origin:
            location = ""  # an empty variable makes the build folder forget
    if location and origin not in (ON_PATH, SYNCED):
        return Observation(name, location, origin + REMEMBERED)
    candidates = list(pin.kind.defaults(pin, disk))
    if location and origin == SYNCED:
        # Under sudo, the cache that the build folder was configured with is another user's.
        candidates += [(os.path.join(os.path.dirname(location), commit), origin) for commit in pin.accepts]
    elif location:
        candidates.append((location, origin))
    for candidate, source in candidates:
        disk.note(candidate)
        is_there = files.is_program(candidate) if source == ON_PATH else os.path.lexists(candidate)
        if is_there:
            return Observation(name, candidate, source)
    problem, fix = pin.kind.not_found(pin, f"{' and '.join(variables)} {'are' if len(variables) > 1 else 'is'} not set")
    return Observation(name, problem=problem, fix=fix)
