"""From what a project declares to the target sets that its libraries, sub-builds and commands are built for."""

from __future__ import annotations

import json

from pinguard import kinds
from pinguard.cmake import sub_builds
from pinguard.cmake.declared import Command, TargetSet
from pinguard.cmake.graph import Graph
from pinguard.cmake.protocol import Group
from pinguard.command import GENERATOR
from pinguard.command.programs import mentions
from pinguard.system.digest import digest
from pinguard.values.targets import KERNEL, RUNTIME, Target


def _add(sets: dict[str, TargetSet], declarations: list[Group], generator: str = "", is_device: bool = False) -> str:
    """The device code of a runtime is a kernel."""
    found: set[tuple[str, str, tuple[str, ...]]] = set()
    for group in declarations:
        artifact = KERNEL if is_device and group.one("artifact") == RUNTIME else group.one("artifact")
        features = tuple(sorted(set(group.all("feature"))))
        found.update((platform, artifact, features) for platform in group.all("platform"))
    name = digest(json.dumps([sorted(found), generator]))[:12]
    targets = [Target(platform, artifact, frozenset(features)) for platform, artifact, features in sorted(found)]
    sets[name] = TargetSet(targets, generator)
    return name


def of_libraries(groups: list[Group], graph: Graph, sets: dict[str, TargetSet]) -> dict[str, str]:
    """A linked library that has no declaration of its own is built for every target that links it."""
    declared = {group.one("name"): [group] for group in groups if group.kind == "library"}
    linked: dict[str, list[Group]] = {}
    for target, declaration in declared.items():
        for name in sorted(graph.reach(target)):
            linked.setdefault(name, []).extend(declaration)
    device_parts = (*sub_builds.DEVICE, *sub_builds.SIGNATURE_PASSES)
    return {
        name: _add(sets, declarations, is_device=graph.is_part(name, device_parts))
        for name, declarations in {**linked, **declared}.items()
    }


def command(group: Group, sets: dict[str, TargetSet]) -> Command:
    started = (kinds.OWNERS.get(one.name) for one in mentions(group.all("word"), group.one("here"), {}))
    name = _add(sets, [group], next((kind.name for kind in started if kind and kind.role == GENERATOR), ""))
    return Command(
        name, group.one("output"), group.all("depends"), bool(group.one("sidecar")), group.one("depfile-target")
    )
