"""What a configure declared, kept for the builds that follow."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from pinguard.checking.scope import Scope
from pinguard.cmake.external import External
from pinguard.cmake.folder import Folder
from pinguard.pins.load import load as load_pins
from pinguard.system import files
from pinguard.system.tree import Tree
from pinguard.values.errors import PinguardError, Unreadable
from pinguard.values.targets import Target


class Unit(NamedTuple):
    """The targets that some code is built for. Steps of one unit share a plan."""

    targets: list[Target]
    generator: str = ""  # the pin whose generator they run


class Command(NamedTuple):
    """What pinguard_command was given."""

    unit: str
    output: str
    depends: list[str]
    sidecar: bool
    depfile_target: str  # the output as the build tool names it; empty if that reads no dependency file


class Config(NamedTuple):
    build_dir: str
    source_dir: str
    pins: str
    roots: dict[str, str]
    platforms: list[str]  # pinguard_init's
    remembered: dict[str, Any]  # pin: location and origin
    reconfigure: list[str] = []  # the command, where the probe must run it itself
    units: dict[str, Unit] = {}
    commands: dict[str, Command] = {}
    cache: dict[str, str] = {}  # the CMake cache as the configure left it
    summary: str = ""
    policy: str = ""
    externals: dict[str, External] = {}

    def scope(self, tree: Tree | None = None) -> Scope:
        return Scope(load_pins(self.pins, tree), tuple(self.platforms), roots=self.roots).checked()

    @property
    def project(self) -> tuple[str, str]:
        return self.source_dir, self.build_dir


def save(config: Config, folder: Folder) -> None:
    files.write_atomic(folder.config, json.dumps(config._asdict(), indent=1, default=sorted).encode())


def parse(written: str | bytes) -> Config:
    data = json.loads(written)
    if "memory" in data:  # release 0.1, whose steps are known again only after the next configure
        data.update(remembered=data.pop("memory"), summary="", commands={})
        data["units"] = {name: (unit["targets"], "ptoas" * unit["runs_ptoas"]) for name, unit in data["units"].items()}
    units = {
        name: Unit(
            [Target(platform, artifact, frozenset(features)) for platform, artifact, features in targets], generator
        )
        for name, (targets, generator) in data["units"].items()
    }
    return Config(**data)._replace(
        units=units,
        commands={name: Command(*one) for name, one in data["commands"].items()},
        externals={name: External(*one) for name, one in data.get("externals", {}).items()},
    )


def load(folder: Folder) -> Config:
    shown = files.shown(folder.build_dir)
    try:
        config = parse(files.read_bytes(folder.config, 64 << 20))
    except (Unreadable, ValueError, TypeError, KeyError):
        raise PinguardError(f"{shown} is not a build folder that pinguard configured; run cmake on it first") from None
    if os.path.realpath(config.build_dir) != folder.build_dir:
        raise PinguardError(
            f"{shown} is a copy of the build folder {config.build_dir}, not one that pinguard configured"
        )
    return config
