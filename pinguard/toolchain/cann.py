"""Which CANN release and build a folder holds, in the layouts before and after 8.5; and the driver's version."""

from __future__ import annotations

import os
from collections.abc import Iterator

from pinguard.system import files, text
from pinguard.system.folders import INSTALL_INFO
from pinguard.system.watch import Watch
from pinguard.toolchain.locate import failed
from pinguard.values import versions
from pinguard.values.errors import Unreadable
from pinguard.values.pin import Identity, Observation

_MAX_SIZE = 256 << 10
_COMPONENTS = ("runtime", "compiler", "toolkit", "opp")


def _read(path: str, watch: Watch) -> dict[str, str]:
    watch.add(path)
    try:
        return text.assignments(text.read(path, _MAX_SIZE))
    except Unreadable:
        return {}


def _version(value: str | None) -> str:
    return versions.normalize(value) if value and versions.parse(value) else ""


def _components(home: str, watch: Watch) -> Iterator[tuple[str, dict[str, str]]]:
    info = os.path.join(home, "share", "info")
    watch.add(info)
    names = sorted(files.list_folder(info), key=lambda name: name not in _COMPONENTS)
    for folder in (*(os.path.join(info, name) for name in names), *(os.path.join(home, n) for n in _COMPONENTS)):
        path = os.path.join(folder, "version.info")
        if values := _read(path, watch):
            yield path, values


def component_release(values: dict[str, str]) -> str:
    """Up to 8.3 the release is version_dir, and Version numbers the component. Later it is the reverse."""
    release = _version(values.get("version_dir")) or _version(values.get("Version"))
    return release if release.count(".") < 4 else ""


def _release(home: str, arches: list[str], watch: Watch) -> tuple[str, Identity] | None:
    for path in (os.path.join(home, arch, name) for arch in arches for name in INSTALL_INFO):
        values = _read(path, watch)
        if release := _version(values.get("version")):
            return path, Identity(release, innerversion=values.get("innerversion", ""))
    path = os.path.join(home, "version.cfg")
    running = _read(path, watch).get("toolkit_running_version", "")
    if release := _version(running.strip("[]").partition(":")[2]):
        return path, Identity(release)
    best = None
    for path, values in _components(home, watch):  # a component can lag, so the newest speaks for the toolkit
        version = versions.parse(component_release(values))
        if version and (best is None or versions.compare(version, best[0]) == 1):
            best = version, path, Identity(component_release(values))
    return best[1:] if best else None


def _timestamp(home: str, identity: Identity, watch: Watch) -> str:
    for _, values in _components(home, watch):
        if values.get("timestamp") and any(versions.same(component_release(values), n) for n in identity.names):
            return values["timestamp"]
    return ""


def _alias(folder: str, release: str) -> str:
    """The files of a 9.x T-build may give the plain release; then only the folder's name tells."""
    name = os.path.basename(folder).removeprefix("cann-")
    named, version = versions.parse(name), versions.parse(release)
    return name if named and version and named.t_build and not version.t_build and named[0] == version[0] else ""


def observe(place: Observation, watch: Watch) -> Observation:
    watch.add(place.location)
    if not os.path.isdir(place.location):
        return failed(place, "is not a folder")
    home = place.location.rstrip("/") or "/"
    preferred = os.uname().machine + "-linux"
    if home.endswith("-linux") and any(os.path.lexists(os.path.join(home, name)) for name in INSTALL_INFO):
        home, preferred = os.path.split(home)
    watch.add(home)
    home = os.path.realpath(home)
    watch.add(home)
    arches = sorted((name for name in files.list_folder(home) if name.endswith("-linux")), key=preferred.__ne__)
    found = _release(home, arches, watch)
    if found is None:
        tried = [f"{arch}/{name}" for arch in arches or ["<arch>-linux"] for name in INSTALL_INFO]
        tried += ["version.cfg", "share/info/*/version.info", *(f"{name}/version.info" for name in _COMPONENTS)]
        return failed(place, f"has no readable CANN version; tried {', '.join(tried)}")

    source, identity = found
    # The old layout's `latest` is a real folder of links into the release's own folder.
    release_folder = os.path.join(os.path.dirname(home), identity.value)
    if source.endswith(INSTALL_INFO):
        release_folder = os.path.dirname(os.path.dirname(os.path.realpath(source)))
    elif os.path.basename(home) != "latest":
        release_folder = home
    identity = identity._replace(alias=_alias(home, identity.value) or _alias(release_folder, identity.value))
    identity = identity._replace(timestamp=_timestamp(home, identity, watch))
    return place._replace(identity=identity, root=home, source=source, folders=tuple({home: 0, release_folder: 0}))


def observe_driver(place: Observation, watch: Watch) -> Observation:
    source = os.path.join(place.location, "version.info")
    version = _version(_read(source, watch).get("Version"))
    if not version:
        return failed(place, "has no version.info with a readable Version= line")
    return place._replace(identity=Identity(version), root=os.path.realpath(place.location), source=source)
