"""Which libraries and sub-builds can end up in a target, and so which target set each of them is built for.

That goes by what CMake's properties name. Of generator expressions only a constant condition is evaluated, so a library
may be guarded that no configuration links. The link itself catches one that got in some other way.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.cmake import sub_builds
from pinguard.cmake.declared import Command, TargetSet
from pinguard.cmake.protocol import Group
from pinguard.command import GENERATOR
from pinguard.command.mentions import mentions
from pinguard.pins import kinds

_NAME = r"[A-Za-z0-9_.+-]+(?:::[A-Za-z0-9_.+-]+)*"
_ARCHIVE = r"""(?:(?<![^\s;,:="'>])(/[^;,]*?/))?\blib([\w.+-]+)\.a\b|(?<![\w-])-l([\w.+-]+)"""
_FALSE = r"\$<(0|\$<BOOL:(0|OFF|NO|FALSE|N|IGNORE|[\w-]*NOTFOUND|)>|\$<NOT:(1|\$<BOOL:(1|ON|YES|TRUE|Y)>)>):"
# Prefixes of the properties that say what a target contains, what it is linked with, and what it passes on.
_PROPERTIES = {"CONTENT": ("LINK_LIBRARIES", "SOURCES"), "LINK": ("LINK_",), "INTERFACE": ("INTERFACE_", "IMPORTED_")}
_WITH_A_FILE = ("STATIC_LIBRARY", "SHARED_LIBRARY")
_LIBRARIES = (*_WITH_A_FILE, "OBJECT_LIBRARY")


def _without_false_conditions(value: str) -> str:
    """Drops $<$<BOOL:OFF>:...>, which is what an option that is off leaves."""
    while match := re.search(_FALSE, value, re.IGNORECASE):
        depth, end = 1, match.end()
        while depth and end < len(value):
            depth += value.startswith("$<", end) - (value[end] == ">")
            end += 1
        value = value[: match.start()] + value[end:]
    return value


class Graph:
    def __init__(self, groups: list[Group], folders: tuple[str, ...], found: dict[str, sub_builds.SubBuild]) -> None:
        """`folders` are the project's source and build folders, and `found` has its sub-builds.

        An archive with the file name of a target counts as that target, unless its path lies outside `folders`.
        """
        self._folders, self._sub_builds = folders, found
        self._guardable = {name for name, one in found.items() if one.can_be_guarded and not one.is_third_party}
        self._targets: dict[str, list[Group]] = {}  # each directory can import its own target of one name
        self._aliases: dict[str, list[str]] = {}
        for group in groups:
            if group.kind == "target":
                self._targets.setdefault(group.one("name"), []).append(group)
            elif group.kind == "alias":
                self._aliases.setdefault(group.one("name"), []).append(group.one("of"))
        own = {name: same[-1] for name, same in self._targets.items() if not same[-1].one("imported")}
        self.libraries = [name for name, one in own.items() if one.one("type") in _WITH_A_FILE]
        self._compiled = {name for name, group in own.items() if group.one("type") in _LIBRARIES}
        archives = [name for name, group in own.items() if group.one("type") == "STATIC_LIBRARY"]
        self._by_file = {
            own[name].one("ARCHIVE_OUTPUT_NAME") or own[name].one("OUTPUT_NAME") or name: name for name in archives
        }
        self._known: dict[tuple[str, str], list[str]] = {}

    def _names_in(self, key: str, value: str) -> Iterator[str]:
        if "LIBRARIES" in key:
            yield from re.findall(_NAME, ";".join(item for item in value.split(";") if not item.startswith("/")))
        yield from re.findall(rf"TARGET_(?:OBJECTS|(?:LINKER_)?FILE(?:_NAME)?):({_NAME})", value)
        if self._sub_builds:
            for path in re.findall(r"/[^;,>]*\.[ao]\b", value):
                yield from (one.name for one in sub_builds.makers(self._sub_builds.values(), path))
        for folder, stem, library in re.findall(_ARCHIVE, value):
            if not folder or any(files.is_under(folder, home) for home in self._folders):
                yield self._by_file.get(stem or library, "")

    def _leads_to(self, name: str, part: str) -> list[str]:
        """The targets that `name` leads to by one part of `_PROPERTIES`."""
        if (name, part) not in self._known:
            fields = (item for group in self._targets.get(name, ()) for item in group.fields.items())
            words = {
                word
                for key, values in fields
                if key.startswith(_PROPERTIES[part])
                for word in self._names_in(key, _without_false_conditions(values[0]))
            }
            names = (real for word in words for real in self._aliases.get(word, [word]))
            self._known[name, part] = [real for real in names if real in self._targets or real in self._guardable]
        return self._known[name, part]

    def reach(self, target: str) -> set[str]:
        """The libraries and sub-builds whose code can end up in `target`.

        A target whose precompiled header is reused counts too: a stale header would put old code under a new stamp.
        """
        seen, pending = {target}, [*self._leads_to(target, "LINK"), *self._leads_to(target, "CONTENT")]
        while pending:
            name = pending.pop()
            if name not in seen:
                seen.add(name)
                pending += self._leads_to(name, "INTERFACE")
                if name in self._compiled:
                    pending += self._leads_to(name, "CONTENT")
        compiled = seen & self._compiled | {target}
        donors = {one.one("PRECOMPILE_HEADERS_REUSE_FROM") for name in compiled for one in self._targets.get(name, ())}
        of_ascendc = (name for name in compiled if f"{name}_interface" in self._targets)
        parts = seen | {name + ending for name in of_ascendc for ending in sub_builds.ENDINGS}
        return (compiled | donors | (parts & self._sub_builds.keys())) - {target, ""}

    def has(self, name: str) -> bool:
        return name in self._targets

    def has_a_file(self, name: str) -> bool:
        return self.has(name) and self._targets[name][-1].one("type") != "OBJECT_LIBRARY"

    def is_part(self, name: str, endings: tuple[str, ...]) -> bool:
        """Whether `name` is a sub-build of an ascendc_library(), with one of these endings."""
        stems = (name.removesuffix(ending) for ending in endings if name.endswith(ending))
        return name in self._sub_builds and any(f"{stem}_interface" in self._targets for stem in stems)


def _add_target_set(
    sets: dict[str, TargetSet], declarations: list[Group], generator: str = "", is_device: bool = False
) -> str:
    """Adds the target set of these declarations to `sets`, and returns its name.

    With `is_device`, the artifact `runtime` becomes `kernel`, since a runtime's device code is a kernel.
    """
    found: set[tuple[str, str, tuple[str, ...]]] = set()
    for group in declarations:
        artifact = KERNEL if is_device and group.one("artifact") == RUNTIME else group.one("artifact")
        features = tuple(sorted(set(group.all("feature"))))
        found.update((platform, artifact, features) for platform in group.all("platform"))
    name = digest(json.dumps([sorted(found), generator]))[:12]
    targets = [Target(platform, artifact, frozenset(features)) for platform, artifact, features in sorted(found)]
    sets[name] = TargetSet(targets, generator)
    return name


def target_sets_of_libraries(groups: list[Group], graph: Graph, sets: dict[str, TargetSet]) -> dict[str, str]:
    """The name of the target set of each guarded library and sub-build. The sets themselves are added to `sets`.

    A linked library that has no declaration of its own is built for every target that links it.
    """
    declared = {group.one("name"): [group] for group in groups if group.kind == "library"}
    linked: dict[str, list[Group]] = {}
    for target, declaration in declared.items():
        for name in sorted(graph.reach(target)):
            linked.setdefault(name, []).extend(declaration)
    device_parts = (*sub_builds.DEVICE, *sub_builds.SIGNATURE_PASSES)
    return {
        name: _add_target_set(sets, declarations, is_device=graph.is_part(name, device_parts))
        for name, declarations in {**linked, **declared}.items()
    }


def declared_command(group: Group, sets: dict[str, TargetSet]) -> Command:
    started = (kinds.OWNERS.get(one.name) for one in mentions(group.all("word"), group.one("here"), {}))
    name = _add_target_set(sets, [group], next((kind.name for kind in started if kind and kind.role == GENERATOR), ""))
    return Command(
        name, group.one("output"), group.all("depends"), bool(group.one("sidecar")), group.one("depfile-target")
    )
