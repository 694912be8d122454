"""A Python distribution that binaries are built against, as the interpreter that runs pinguard finds it."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pinguard.base import versions
from pinguard.base.disk import Disk
from pinguard.base.findings import Finding, first_few
from pinguard.base.identity import Identity, Observation, variable_stem
from pinguard.pins.kinds import pep440
from pinguard.pins.kinds.kind import ABSENT, INTERPRETER, Kind, Pin


def installed_in(package: str, folder: str) -> list[Any]:
    from importlib.metadata import distributions  # slow to import, so only a project that pins a package pays

    return list(distributions(name=package, path=[folder]))


def _specifier(spec: str) -> str:
    """As PEP 440 has it, ==2.5.1 also allows the local version 2.5.1+cpu."""
    return spec if versions.is_range(spec) else f"=={spec}"


def _pip(*words: str) -> str:
    import shlex  # late: every load imports this module, and only a message needs shlex

    return shlex.join([sys.executable, "-m", "pip", *words])


def _wanted(pin: Pin) -> str:
    return pin.package + "".join(map(_specifier, pin.accepts[-1:]))


def _install(pin: Pin) -> str:
    return _pip("uninstall", pin.package) if pin.is_absent else _pip("install", _wanted(pin))


def _reinstall(*releases: str) -> str:
    return _pip("install", "--force-reinstall", "--no-deps", *releases)


def _pins_of(package: str, pins: Iterable[Pin]) -> list[Pin]:
    return [pin for pin in pins if variable_stem(pin.package) == variable_stem(package)]


def _release(package: str, version: str, pins: Iterable[Pin]) -> str:
    """What to put back: the installed version, unless that would undo the fix for its own pin."""
    own = _pins_of(package, pins)
    return _wanted(own[0]) if own and not any(pin.allows(Identity(version)) for pin in own) else f"{package}=={version}"


def _is_wanted(package: str, pins: Iterable[Pin]) -> bool:
    return not any(pin.is_absent for pin in _pins_of(package, pins))


def _is_beyond_pip(folder: str) -> bool:
    on_path = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    return folder in on_path and folder not in (*site.getsitepackages(), site.getusersitepackages())


def damage(pin: Pin, seen: Observation, pins: Collection[Pin]) -> Finding | None:
    """Whether an install has lost files to another distribution, or in any other way. Too slow for a load."""
    from pinguard.pins.kinds import distributions  # late: it imports packaging

    if not seen.identity:
        return None
    sharers = distributions.sharers(pin.package, seen.location)
    problems = [f"has lost {first_few(names)}"] if (names := distributions.lost(seen.source)) else []
    for one in sharers:
        if not one.is_an_overlay and (names := distributions.overwritten(seen.source, one)):
            problems.append(f"has {first_few(names)} overwritten by {one.name}")
    if not problems:
        return None
    overlays = [(one.name, one.version) for one in sharers if one.is_an_overlay and _is_wanted(one.name, pins)]
    reason = f"{pin.package} {seen.identity.value} in {seen.location} {' and '.join(problems)}"
    fix = " && ".join(_reinstall(_release(*one, pins)) for one in ((pin.package, seen.identity.value), *overlays))
    return Finding("off-pin", pin.name, reason, fix)


class Package(Kind):
    name = title = key = "package"
    value_keys = ("version", "from", ABSENT)
    value_settings = ("match", "reason")
    place_keys, other_keys = (key,), ("stamp",)
    not_a_spec = 'neither a version ("2.5.1") nor a range (">=2.5,<2.8") of PEP 440'
    order = pep440
    is_observed_at_load = has_headers = True

    def is_spec(self, text: str) -> bool:
        return self.is_among(Identity("0"), [text]) is not None

    def is_among(self, identity: Identity, specs: Iterable[str]) -> bool | None:
        is_plain = identity.value.replace(".", "").isdigit()
        return super().is_among(
            identity, [spec if is_plain and spec.replace(".", "").isdigit() else _specifier(spec) for spec in specs]
        )

    def variables(self, name: str) -> tuple[str, ...]:
        return ()

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        disk.getenv("PYTHONPATH")
        for folder in map(os.path.abspath, sys.path):
            disk.note(folder)
            if installed_in(pin.package, folder):
                yield folder, INTERPRETER
                return

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        fix = f"{_install(pin)}, or run pinguard with the interpreter that has it"
        return f"the package {pin.package} is not installed for {sys.executable}", fix

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        disk.note(place.location)
        found: dict[str, str] = {}
        for one in installed_in(pin.package, place.location):
            source = str(one._path)  # no public attribute names the folder of the metadata
            for name in ("", "/METADATA", "/PKG-INFO"):
                disk.note(source + name)
            try:
                if one.read_text("METADATA") or one.read_text("PKG-INFO") or one.read_text(""):
                    found.setdefault(one.metadata.get("Version") or "", source)
            except UnicodeDecodeError:
                found.setdefault("", source)
        if len(found) != 1 or "" in found:
            problem = f"has the metadata of {len(found)} versions" if len(found) > 1 else "has no readable version"
            fix = "".join(f"remove {source}; " for source in found.values()) + _install(pin)
            return place._replace(problem=f"{place.location} {problem} of {pin.package}", fix=fix)
        [(version, source)] = found.items()
        root = os.path.realpath(place.location)
        namespace = f"/{variable_stem(pin.package).lower()}/include"  # where torch, torch-npu and pybind11 have theirs
        headers = os.path.realpath(root + namespace)
        folders = (headers,) if headers.endswith(namespace) and disk.is_folder(headers) else ()
        return place._replace(identity=Identity(version), root=root, source=source, folders=folders)

    def remedy(self, pin: Pin, seen: Observation, identity: Identity, pins: Collection[Pin]) -> str:
        """pip removes the installed files, even those that another distribution owns too."""
        from pinguard.pins.kinds import distributions  # late: it imports packaging

        if _is_beyond_pip(seen.location):
            fix = f"take {seen.location} off PYTHONPATH, or remove {pin.package} from that folder"
            return fix if pin.is_absent else f"{fix}; then {_install(pin)}"
        sharers = [one for one in distributions.sharers(pin.package, seen.location) if _is_wanted(one.name, pins)]
        overlays = [one for one in sharers if one.is_an_overlay]
        if pin.is_absent and overlays:
            name = overlays[0].name
            return (
                f"leave it installed, since {name} {overlays[0].version} requires it and shares its files:"
                f" take `absent` out of pins.toml, or change to a release of {name} that does without {pin.package}"
            )
        if not sharers:
            return _install(pin)
        again = _reinstall(*(_release(one.name, one.version, pins) for one in sharers))
        steps = [again, _install(pin), again]  # first as well, so that nothing is removed unless pip can put it back
        if not (pin.is_absent or overlays):
            steps.append(_reinstall(_wanted(pin)))  # the last to be installed has the shared files
        return " && ".join(steps)

    def namespaces(self, seen: Observation) -> tuple[str, ...]:
        return tuple("/{}/{}/".format(*folder.split("/")[-2:]) for folder in seen.folders)

    def paths(self, seen: Observation) -> list[str]:
        return [seen.source]  # the root is all of site-packages
