"""Sub-builds, which CMake calls ExternalProjects: which one made a file, and guarding those that CMake builds.

Their commands are fixed by the time that we are asked. But CMake reads a PreLoad.cmake in the folder that it
configures, and ours makes the sub-build put the outer build's launcher on all its targets.
"""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import hooks_folder
from pinguard.binaries import reader
from pinguard.cmake import cmake_cache
from pinguard.cmake.protocol import Group, call

# The sub-builds of CANN's ascendc_library(NAME) are NAME with these endings.
DEVICE = ("_device", "_aic_device", "_aiv_device")
# These two compile only to learn the kernels' signatures: with other flags, and into objects that nothing links.
SIGNATURE_PASSES = ("_precompile", "_preprocess")
HOST = ("_host",)
ENDINGS = (*DEVICE, *SIGNATURE_PASSES, *HOST)
_COMMANDS = ("CONFIGURE_COMMAND", "BUILD_COMMAND", "INSTALL_COMMAND")
_DESTINATION = r"(?:PREFIX|DESTDIR|LIBDIR|OUTPUT_DIRECTORY\w*)(?::\w+)?[=;](/[^;]*)"
_FIRST_LINE = "# Written by pinguard, which guards this sub-build.\n"


class SubBuild(NamedTuple):
    name: str
    source: str
    binary: str
    stamps: list[str]  # with "-configure" or "-build" after it, each names the file that says that the step is done
    installed: list[str]  # the folders and files where it puts its products
    can_be_guarded: bool
    is_third_party: bool
    is_guarded: bool = False
    own_variables: list[str] = []  # those that its configure command sets, as with `cmake -E env`

    @property
    def preload(self) -> str:
        return os.path.join(self.binary, "PreLoad.cmake")

    def done(self, step: str) -> list[str]:
        return [f"{stamp}-{step}" for stamp in self.stamps]

    def is_downloaded(self, build_dir: str) -> bool:
        """Whether the sub-build is a third party's, so that no edit of the project's sources can matter to it."""
        return self.is_third_party or (not self.is_guarded and files.is_under(os.path.realpath(self.source), build_dir))


def _text(path: str) -> str:
    return files.read_listing(path, missing_ok=True)


def _installed(group: Group, build_dir: str) -> list[str]:
    """The folders and files into which a sub-build puts its products.

    A prefix outside the build folder is shared with others, and is left out. If the prefix is the build folder itself,
    only its lib and lib64 count.
    """
    words = ";".join(map(group.one, ("CMAKE_ARGS", "CMAKE_CACHE_ARGS", *_COMMANDS)))
    prefixes = [group.one("INSTALL_DIR"), *re.findall(_DESTINATION, words, re.IGNORECASE)]
    places = [
        os.path.join(prefix, name)
        for prefix in map(os.path.realpath, prefixes)
        if files.is_under(prefix, build_dir)
        for name in (("lib", "lib64") if prefix == build_dir else ("",))
    ]
    places += filter(os.path.isabs, f"{group.one('BUILD_BYPRODUCTS')};{group.one('INSTALL_BYPRODUCTS')}".split(";"))
    return list(map(os.path.realpath, places))


def read(groups: Iterable[Group], build_dir: str, configurations: str) -> dict[str, SubBuild]:
    """The sub-builds in CMake's request that have a build step, by name. `build_dir` is a real path."""
    found = {}
    for group in groups:
        if group.kind != "external" or group.all("BUILD_COMMAND") == [""]:
            continue
        name, source, binary = group.one("name"), group.one("SOURCE_DIR"), os.path.realpath(group.one("BINARY_DIR"))
        words = group.one("CONFIGURE_COMMAND").split(";")
        runs_cmake = not group.all("CONFIGURE_COMMAND") or "cmake" in map(os.path.basename, words)
        is_own_folder = files.is_under(binary, build_dir) and binary not in (build_dir, os.path.realpath(source))
        stamps = [os.path.join(group.one("STAMP_DIR"), one, name) for one in {"", *configurations.split(";")}]
        one = SubBuild(
            name=name,
            source=source,
            binary=binary,
            stamps=stamps,
            installed=_installed(group, build_dir),
            can_be_guarded=False,
            is_third_party=bool(group.one("third-party")),
            own_variables=[word.removeprefix("--unset=").partition("=")[0] for word in words if "=" in word],
        )
        is_free = (_text(one.preload) or _FIRST_LINE).startswith(_FIRST_LINE)
        found[name] = one._replace(can_be_guarded=runs_cmake and is_own_folder and is_free)
    return found


def makers(sub_builds: Iterable[SubBuild], path: str) -> list[SubBuild]:
    """The sub-builds that may have made the file. There can be several, since they can share a prefix."""
    path, candidates = os.path.realpath(path), list(sub_builds)
    return (
        [one for one in candidates if files.is_under(path, one.binary) and one.binary != os.path.realpath(one.source)]
        or [one for one in candidates if path in one.installed]
        or [one for one in candidates if any(files.is_under(path, place) for place in (one.binary, *one.installed))]
    )


def originals(sub_builds: Iterable[SubBuild], path: str) -> list[SubBuild]:
    """The sub-builds whose build folder has a file with the same name and content as `path`."""
    name = os.path.basename(path)

    def has_it(top: str) -> bool:
        namesakes = (f"{top}/{prefix}{name}" for prefix, names in Disk().walk(top) if name in names)
        return any(filecmp.cmp(path, one, shallow=False) for one in namesakes)

    return [one for one in sub_builds if has_it(one.binary)]


def fix_for_unstamped(one: SubBuild, is_archive: bool) -> str:
    """The fix for a file of `one` that has no stamp."""
    ours = f"call pinguard_target({one.name})"
    if one.is_guarded or not one.can_be_guarded:
        ours = "give it the output of `pinguard shim` as its compiler, and as a prerequisite of its objects"
    fix = f"the ExternalProject {one.name} makes it: {ours}"
    if is_archive:
        setting = f"set_property(TARGET {one.name} PROPERTY PINGUARD_THIRD_PARTY ON)"
        fix += f"; or, if it reads nothing that is pinned, {setting}"
    return fix


def _start_afresh(one: SubBuild) -> None:
    """Has the sub-build configured again with an empty cache.

    No setting is lost: the cache holds only what the configure command says, and what was found in the old toolchain.
    """
    for path in (*one.done("configure"), os.path.join(one.binary, cmake_cache.FILE_NAME)):
        files.remove(path)
    cmake_cache.drop_compiler_checks(one.binary)
    for path in _objects_installed(one):
        files.backdate(path)  # `cmake --install` takes two files for the same if their dates are within a second


def build_again(one: SubBuild) -> None:
    for path in one.done("build"):
        files.remove(path)


def start_over(one: SubBuild) -> None:
    if one.can_be_guarded:
        _start_afresh(one)
    build_again(one)


def _objects_installed(one: SubBuild) -> list[str]:
    paths = _text(os.path.join(one.binary, "install_manifest.txt")).splitlines()
    return [path for path in paths if path.endswith((".o", ".a")) and os.path.isfile(path) and makers([one], path)]


def uninstall(one: SubBuild) -> None:
    """Removes the stamped objects and archives that the sub-build has installed.

    ascendc_library() links all that its host part ever installed, even the object of a source that is gone.
    """
    for path in filter(reader.has_stamps, _objects_installed(one)):
        files.remove(path)


def _script_that_sets(variables: Mapping[str, str], one: SubBuild) -> str:
    """The script that gives a sub-build the remembered variables, except those that it sets itself.

    A sub-build is configured during a build, which may run in another shell than the user's configure did.
    """
    script = ""
    for name in sorted(variables.keys() - set(one.own_variables)):
        rest = ":$ENV{PATH}" if name == "PATH" else ""
        script += call("set", "_pinguard_value", variables[name]) + f'set(ENV{{{name}}} "${{_pinguard_value}}{rest}")\n'
    return script


def guard(
    one: SubBuild, build_dir: str, target_set: str, state: str, places: str, variables: Mapping[str, str]
) -> None:
    """Writes the PreLoad.cmake that guards the sub-build.

    `places` is a digest of where the toolchain is, and `variables` are those of the user's configure. The sub-build is
    configured from nothing whenever any argument but `variables` changes.
    """
    values = {"BUILD": build_dir, "TARGET_SET": target_set, "STATE": state, "PLACES": f"{places} {one.source}"}
    script = _FIRST_LINE + "".join(
        call("set", f"_PINGUARD_OUTER_{key}", value, "CACHE", "INTERNAL", "") for key, value in values.items()
    )
    script += call("set", "_PINGUARD_PRELOADING", "TRUE")
    script += call("include", os.path.join(hooks_folder(), "PinguardSubBuild.cmake"))
    if not _text(one.preload).startswith(script):
        _start_afresh(one)
    files.write_if_changed(one.preload, os.fsencode(script + _script_that_sets(variables, one)))


def release(one: SubBuild) -> None:
    if _text(one.preload).startswith(_FIRST_LINE):
        _start_afresh(one)
        files.remove(one.preload)
