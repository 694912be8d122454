"""The CANN toolkit, in its layouts before and after 8.5, and the two installs that go with it: NNAL and the driver."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from pinguard.base import files, text, versions
from pinguard.base.disk import Disk
from pinguard.base.identity import Identity, Observation
from pinguard.base.targets import Target, is_simulator
from pinguard.command import COMPILER
from pinguard.pins.kinds.kind import DEFAULT, Kind, Pin

ASCEND_FOLDERS = ("/usr/local/Ascend", "~/Ascend")
# nnrt and nnae are the packages of hosts that only run models. The file of nnae lies in the home itself.
_INSTALL_INFO = tuple(f"ascend_{package}_install.info" for package in ("toolkit", "all_cann", "nnrt", "nnae"))
_MAX_SIZE = 256 << 10
_PROGRAM_FOLDERS = (
    "bin",
    f"{os.uname().machine}-linux/ccec_compiler/bin",
    "compiler/ccec_compiler/bin",
    "tools/ccec_compiler/bin",
    "tools/bisheng_compiler/bin",
)
_COMPONENTS = ("runtime", "compiler", "toolkit", "opp")
_NEIGHBOURS = ("driver", "firmware")  # they have a version.info too, and are no part of CANN
_DRIVER_VARIABLE = "ASCEND_DRIVER_PATH"
_ABIS = ("cxx_abi_0", "cxx_abi_1")  # NNAL has a build for each of libstdc++'s two
_NNAL_RELEASE, _NNAL_BUILD = "ascend-cann-atb", "ascend-cann-atb version"  # keys of its version.info


def _read_info(path: str, disk: Disk) -> dict[str, str]:
    """The KEY=value lines of one of CANN's files. Empty if it cannot be read."""
    disk.note(path)
    return text.assignments(text.read_or_empty(path, _MAX_SIZE))


def _version_in(value: str | None) -> str:
    return versions.normalize(value) if value and versions.parse(value) else ""


def _infos(folders: Iterable[str], disk: Disk) -> Iterator[tuple[str, dict[str, str]]]:
    paths = (os.path.join(folder, "version.info") for folder in folders)
    return ((path, values) for path in paths if (values := _read_info(path, disk)))


def _components(home: str, disk: Disk) -> Iterator[tuple[str, dict[str, str]]]:
    """The path and the values of the version.info of each main component, or else of any folder with a version."""
    info = os.path.join(home, "share", "info")
    names = sorted(disk.entries(info), key=lambda name: name not in _COMPONENTS)
    main = _infos((*(os.path.join(info, name) for name in names), *(os.path.join(home, n) for n in _COMPONENTS)), disk)
    if first := next(main, None):
        yield first
        yield from main
    else:
        others = (os.path.join(home, name) for name in disk.entries(home) if name not in _NEIGHBOURS)
        yield from ((path, values) for path, values in _infos(others, disk) if "." in _component_release(values))


def _component_release(values: dict[str, str]) -> str:
    """The release of CANN that a component's version.info names.

    Up to 8.3 the release is version_dir, and Version numbers the component. Later it is the reverse.
    """
    release = _version_in(values.get("version_dir")) or _version_in(values.get("Version"))
    return release if release.count(".") < 4 else ""


def components(home: str) -> dict[str, str]:
    """The release of each component, by its name. One component can be older than the rest."""
    return {
        os.path.basename(os.path.dirname(path)): _component_release(values)
        for path, values in _components(home, Disk())
    }


def component_versions(home: str) -> list[str]:
    """The compiler's own versions, which an operator package names. Up to 8.3 they differ from the release."""
    return [
        values["Version"] for path, values in _components(home, Disk()) if "compiler" in path and "Version" in values
    ]


def _release(home: str, arches: list[str], disk: Disk) -> tuple[str, Identity] | None:
    for path in (os.path.join(home, arch, name) for arch in (*arches, "") for name in _INSTALL_INFO):
        values = _read_info(path, disk)
        if release := _version_in(values.get("version")):
            return path, Identity(release, innerversion=values.get("innerversion", ""))
    path = os.path.join(home, "version.cfg")
    running = _read_info(path, disk).get("toolkit_running_version", "")
    if release := _version_in(running.strip("[]").partition(":")[2]):
        return path, Identity(release)
    newest = None
    for path, values in _components(home, disk):  # a component can be older, so the newest gives the release
        release = _component_release(values)
        if release and (newest is None or versions.precedence(release, newest[1].value) == 1):
            newest = path, Identity(release)
    return newest


def _timestamp(home: str, identity: Identity, disk: Disk) -> str:
    for _, values in _components(home, disk):
        if values.get("timestamp") and any(versions.same(_component_release(values), n) for n in identity.names):
            return values["timestamp"]
    return ""


def _alias(folder: str, release: str) -> str:
    """The version in the folder's name, if that is a T-build (such as 9.1.T500) of `release`. Otherwise empty.

    The files of a 9.x T-build may give only the plain release.
    """
    name = os.path.basename(folder).removeprefix("cann-")
    named, version = versions.parse(name), versions.parse(release)
    if named and version and named.t_build and not version.t_build and named.series == version.series:
        return name
    return ""


def _is_the_drivers(library: str) -> bool:
    """Whether the library belongs to the driver, some of whose libraries have the same names as CANN's.

    A container may mount the driver's lib64 anywhere, or copy its files. They are then recognised by the
    libascend_hal.so that lies with them, of which CANN has only stubs.
    """
    real, home = os.path.realpath(library), os.environ.get(_DRIVER_VARIABLE)
    folder = os.path.dirname(real)
    hals = (f"{one}/libascend_hal.so" for one in (folder, folder.removesuffix("/common") + "/driver"))
    if any(map(os.path.exists, hals)) and {"devlib", "stub"}.isdisjoint(folder.split("/")):
        return True
    places = (os.path.abspath(library), real)
    return any("/driver/lib64/" in one for one in places) or bool(home and files.is_under(real, os.path.realpath(home)))


class _Ascend(Kind):
    """The base of the kinds that Huawei's installers put on a machine that has an NPU."""

    is_observed_at_load = True
    homes: tuple[str, ...] = ()  # under each of ASCEND_FOLDERS
    lesser_homes: tuple[str, ...] = ()  # tried only after all of `homes`

    def is_used_by(self, target: Target) -> bool:
        return not is_simulator(target.platform)

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        for homes in (self.homes, self.lesser_homes):
            yield from (
                (os.path.join(os.path.expanduser(top), one), DEFAULT) for top in ASCEND_FOLDERS for one in homes
            )

    def library_folders(self, seen: Observation) -> list[str]:
        return []

    def namesakes(self, seen: Observation, name: str, found: str, by_rpath: bool) -> list[str]:
        if by_rpath and "/devlib/device/" in found and files.is_under(os.path.realpath(found), seen.root):
            return []  # this install's build for the AICPU, which a library for that processor needs
        paths = [f"{folder}/{name}" for folder in self.library_folders(seen)] if seen.root else []
        return [] if any(os.access(path, os.F_OK) for path in paths) and _is_the_drivers(found) else paths

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        problem = f"{self.title} was not found: {unset}, and it is not under {' or '.join(ASCEND_FOLDERS)}"
        return problem, f"install {self.title}, or set {self.variables(pin.name)[0]} to where it is"


class Cann(_Ascend):
    name, title = "cann", "CANN"
    homes, lesser_homes = ("cann", "ascend-toolkit/latest"), ("nnae/latest", "nnrt/latest")
    matches = ("build", "release", "at-least", "series", "any")
    value_settings = ("match", "build")
    settings = ("allow-headers",)
    has_headers = True
    programs, role = ("ccec", "bisheng"), COMPILER
    markers = (
        *(f"{arch}-linux/{file}" for arch in ("aarch64", "x86_64", "arm64") for file in _INSTALL_INFO[:3]),
        *_INSTALL_INFO[2:],
        *(f"{component}/version.info" for component in ("share/info/runtime", "opp", "opp_kernel", "toolkit")),
    )

    def variables(self, name: str) -> tuple[str, ...]:
        return "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"

    def library_folders(self, seen: Observation) -> list[str]:
        return [f"{seen.root}/lib64"]

    def program(self, seen: Observation, name: str) -> str:
        paths = [os.path.join(seen.root, folder, name) for folder in _PROGRAM_FOLDERS]
        return next(filter(files.is_program, paths), paths[0])

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        if not disk.is_folder(place.location):
            return self.failed(place, "is not a folder")
        home = place.location.rstrip("/") or "/"
        preferred = os.uname().machine + "-linux"
        if home.endswith("-linux") and any(disk.stat(os.path.join(home, name)) for name in _INSTALL_INFO):
            home, preferred = os.path.split(home)
        disk.note(home)
        home = os.path.realpath(home)
        arches = [name for name in disk.entries(home) if name.endswith("-linux")]
        arches.sort(key=lambda name: name != preferred)
        found = _release(home, arches, disk)
        if found is None:
            tried = [f"{arch}/{_INSTALL_INFO[0]} and its like" for arch in arches or ["<arch>-linux"]]
            tried += ["version.cfg", "share/info/*/version.info", "*/version.info"]
            return self.failed(place, f"has no readable CANN version; tried {', '.join(tried)}")

        source, identity = found
        # The old layout's `latest` is a real folder of links into the release's own folder.
        release_folder = os.path.join(os.path.dirname(home), identity.value)
        if source.endswith(_INSTALL_INFO):
            release_folder = os.path.dirname(os.path.realpath(source))
            if release_folder.endswith("-linux") or os.path.dirname(source) != home:
                release_folder = os.path.dirname(release_folder)
        elif os.path.basename(home) != "latest":
            release_folder = home
        identity = identity._replace(alias=_alias(home, identity.value) or _alias(release_folder, identity.value))
        identity = identity._replace(timestamp=_timestamp(home, identity, disk))
        folders = (home,) if release_folder == home else (home, release_folder)
        return place._replace(identity=identity, root=home, source=source, folders=folders)


def _read_nnal_info(path: str, disk: Disk) -> dict[str, str]:
    """The fields of NNAL's version.info, whose lines are indented and have a colon in place of an equals sign."""
    disk.note(path)
    pairs = (line.partition(":") for line in text.read_or_empty(path).split("\n"))
    return {" ".join(key.lower().split()): value.strip() for key, _, value in pairs}


class Nnal(_Ascend):
    name, title = "nnal", "NNAL"
    settings = ("stamp",)
    is_reserved = False
    homes = ("nnal/atb/latest",)

    def variables(self, name: str) -> tuple[str, ...]:
        return ("ATB_HOME_PATH",)

    def library_folders(self, seen: Observation) -> list[str]:
        is_chosen = os.path.basename(seen.root) in _ABIS
        return [f"{seen.root}/lib"] if is_chosen else [f"{seen.root}/atb/{abi}/lib" for abi in _ABIS]

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        disk.note(place.location)
        real = os.path.realpath(place.location)
        for home in (real, os.path.dirname(os.path.dirname(real))):  # the variable names atb/cxx_abi_0 or _1 in it
            source = os.path.join(home, "version.info")
            fields = _read_nnal_info(source, disk) if disk.is_folder(real) else {}
            build = fields.get(_NNAL_BUILD, "")
            if release := _version_in(fields.get(_NNAL_RELEASE) or re.sub(r"(?i)\.B\d+$", "", build)):
                abi = os.path.basename(real)
                identity = Identity(release, innerversion=build, abi=abi if abi in _ABIS else "")
                return place._replace(identity=identity, root=real, source=source, folders=(home,))
        return self.failed(place, "has no version.info with an `Ascend-cann-atb :` line, in it or two folders up")


class Driver(_Ascend):
    name, title = "driver", "the driver"
    homes = (name,)
    is_stamped = False

    def variables(self, name: str) -> tuple[str, ...]:
        return (_DRIVER_VARIABLE,)

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        source = os.path.join(place.location, "version.info")
        version = _version_in(_read_info(source, disk).get("Version"))
        if not version:
            return self.failed(place, "has no version.info with a readable Version= line")
        return place._replace(identity=Identity(version), root=os.path.realpath(place.location), source=source)
