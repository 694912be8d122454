"""What a configure declared, kept for the builds that follow."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from pinguard.cmake.folder import Folder
from pinguard.judge.scope import Scope
from pinguard.pins.load import load as load_pins
from pinguard.system import files
from pinguard.system.tree import Tree
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError, Unreadable
from pinguard.values.targets import Target


class Config(NamedTuple):
    build_dir: str
    source_dir: str
    pins: str
    roots: dict[str, str]
    platforms: list[str]  # pinguard_init's
    memory: dict[str, Any]  # pin: location and origin
    reconfigure: list[str] = []  # the command, where the probe must run it itself
    units: dict[str, Any] = {}  # name: the targets that some code is built for, and whether it runs ptoas
    commands: dict[str, Any] = {}  # name: what pinguard_command was given
    cache: dict[str, str] = {}  # the CMake cache as the configure left it
    summary: str = ""
    policy: str = ""

    def scope(self, tree: Tree | None = None) -> Scope:
        return Scope(load_pins(self.pins, tree), tuple(self.platforms), roots=self.roots).checked()

    def toolchain(self, ask_ptoas: bool = False) -> Toolchain:
        return Toolchain(self.roots, self.memory, ask_ptoas=ask_ptoas)

    def targets(self, unit: str) -> list[Target]:
        return [Target(platform, kind, frozenset(features)) for platform, kind, features in self.units[unit]["targets"]]

    @property
    def project(self) -> tuple[str, str]:
        return self.source_dir, self.build_dir


def save(config: Config, folder: Folder) -> None:
    files.write_atomic(folder.config, json.dumps(config._asdict(), indent=1).encode())


def load(folder: Folder) -> Config:
    shown = files.shown(folder.build_dir)
    try:
        config = Config(**json.loads(files.read_bytes(folder.config, 64 << 20)))
    except (Unreadable, ValueError, TypeError):
        raise PinguardError(f"{shown} is not a build folder that pinguard configured; run cmake on it first") from None
    if os.path.realpath(config.build_dir) != folder.build_dir:
        raise PinguardError(
            f"{shown} is a copy of the build folder {config.build_dir}, not one that pinguard configured"
        )
    return config
