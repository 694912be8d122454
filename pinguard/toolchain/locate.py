"""Where a pin is installed. A place that is set is final, even if it turns out to be wrong."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from pinguard.system.folders import cache_folder
from pinguard.system.watch import Watch
from pinguard.values.pin import CANN, DRIVER, PTOAS, Observation, Pin, variable_stem

EXPLICIT, PATH_KEY, SYNCED, DEFAULT, ON_PATH = ("the given root", "pins.toml", "pinguard sync", "the default", "PATH")
REMEMBERED = " (remembered by the build folder)"
CANN_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
ASCEND_FOLDERS = ("/usr/local/Ascend", "~/Ascend")

Memory = Mapping[str, tuple[str, str]]  # pin: location and origin


def variables(name: str) -> tuple[str, ...]:
    return {CANN: CANN_VARIABLES, DRIVER: ("ASCEND_DRIVER_PATH",)}.get(name, (f"{variable_stem(name)}_ROOT",))


def synced_folder(name: str, commit: str) -> str:
    return os.path.join(cache_folder(), "checkouts", name, commit)


def _defaults(pin: Pin, watch: Watch) -> Iterator[tuple[str, str]]:
    if pin.name == PTOAS:
        for folder in filter(None, (watch.getenv("PATH") or "").split(os.pathsep)):
            yield os.path.abspath(os.path.join(folder, PTOAS)), ON_PATH
    elif pin.is_git:
        watch.getenv("XDG_CACHE_HOME")
        for commit in pin.accepts:
            yield synced_folder(pin.name, commit), SYNCED
    else:
        for folder in ASCEND_FOLDERS:
            for child in ("cann", "ascend-toolkit/latest") if pin.name == CANN else (DRIVER,):
                yield os.path.join(os.path.expanduser(folder), child), DEFAULT


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def locate(pin: Pin, roots: Mapping[str, str], memory: Memory, watch: Watch) -> Observation:
    """An observation that has a location and its origin, or else a problem."""
    name = pin.name
    if name in roots:
        return Observation(name, roots[name], EXPLICIT)
    if pin.path:
        return Observation(name, pin.path, PATH_KEY)
    location, origin = memory.get(name, ("", ""))
    for variable in variables(name):
        value = watch.getenv(variable)
        if value:
            return Observation(name, os.path.abspath(os.path.expanduser(value)), variable)
        if value == "" and variable == origin:
            location = ""  # an empty variable makes the build folder forget
    if location and origin != ON_PATH:
        return Observation(name, location, origin + REMEMBERED)
    for candidate, source in (*_defaults(pin, watch), *([(location, origin)] if location else [])):
        watch.add(candidate)
        if is_program(candidate) if source == ON_PATH else os.path.lexists(candidate):
            return Observation(name, candidate, source)
    return _not_found(pin)


def _not_found(pin: Pin) -> Observation:
    names = variables(pin.name)
    unset = f"{' and '.join(names)} {'are' if len(names) > 1 else 'is'} not set"
    if pin.is_git:
        problem = f"no checkout: pins.toml gives no path, {unset}, and `pinguard sync` has made none"
        fix = f"run `pinguard sync`, or set {names[0]} to a checkout"
    elif pin.name == PTOAS:
        problem, fix = f"not found: {unset}, and there is none on PATH", f"install ptoas and set {names[0]}"
    else:
        title = "CANN" if pin.name == CANN else "the driver"
        problem = f"{title} was not found: {unset}, and it is not under {' or '.join(ASCEND_FOLDERS)}"
        fix = f"install {title}, or set {names[0]} to where it is"
    return Observation(pin.name, problem=problem, fix=fix)


def failed(place: Observation, problem: str, fix: str = "") -> Observation:
    if not fix:
        setting = {EXPLICIT: "the root", PATH_KEY: "`path` in pins.toml"}.get(place.origin)
        origin = place.origin.removesuffix(REMEMBERED)
        setting = setting or (origin if origin in variables(place.name) else variables(place.name)[0])
        fix = f"point {setting} at a working {place.name}"
    return place._replace(problem=f"{place.location} (from {place.origin}) {problem}", fix=fix)
