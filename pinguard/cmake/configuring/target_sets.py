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
    artifacts = {RUNTIME: KERNEL} if is_device else {}
    targets = sorted(
        {
            (
                platform,
                artifacts.get(group.one("artifact"), group.one("artifact")),
                tuple(sorted(set(group.all("feature")))),
            )
            for group in declarations
            for platform in group.all("platform")
        }
    )
    name = digest(json.dumps([targets, generator]))[:12]
    sets[name] = TargetSet(
        [Target(platform, artifact, frozenset(more)) for platform, artifact, more in targets], generator
    )
    return name


def of_libraries(groups: list[Group], graph: Graph, sets: dict[str, TargetSet]) -> dict[str, str]:
    """A linked library that has no declaration of its own is built for every target that links it."""
    declared = {group.one("name"): [group] for group in groups if group.kind == "library"}
    linked: dict[str, list[Group]] = {}
    for target, declaration in declared.items():
        for name in sorted(graph.reach(target)):
            linked.setdefault(name, []).extend(declaration)
    return {
        name: _add(
            sets, declarations, is_device=graph.is_part(name, (*sub_builds.DEVICE, *sub_builds.SIGNATURE_PASSES))
        )
        for name, declarations in {**linked, **declared}.items()
    }


def command(group: Group, sets: dict[str, TargetSet]) -> Command:
    started = (kinds.OWNERS.get(one.name) for one in mentions(group.all("word"), group.one("here"), {}))
    name = _add(sets, [group], next((kind.name for kind in started if kind and kind.role == GENERATOR), ""))
    return Command(
        name, group.one("output"), group.all("depends"), bool(group.one("sidecar")), group.one("depfile-target")
    )
