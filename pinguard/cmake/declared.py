"""What a project declared while it was configured, kept for the builds that follow."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.targets import Target
from pinguard.base.tree import Tree
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.sub_builds import SubBuild
from pinguard.judge.scope import Scope
from pinguard.pins.load import load as load_pins


class TargetSet(NamedTuple):
    """The platforms, artifacts and features that some code is built for. A static library may serve several."""

    targets: list[Target]
    generator: str = ""  # the pin of the generator that the command runs, if it runs one


class Command(NamedTuple):
    """What pinguard_command was given."""

    target_set: str
    output: str
    depends: list[str]
    sidecar: bool
    depfile_target: str  # the output as the build tool names it; empty if the tool reads no dependency file


class Declared(NamedTuple):
    build_dir: str
    source_dir: str
    pins: str
    roots: dict[str, str]
    platforms: list[str]  # the platforms that pinguard_init was given
    remembered: dict[str, Any]  # for each pin, where it was found and which variable or setting said so
    target_sets: dict[str, TargetSet] = {}
    commands: dict[str, Command] = {}
    sub_builds: dict[str, SubBuild] = {}
    cache: dict[str, str] = {}  # the CMake cache as the configure left it
    presets: list[str] = []  # the files of the presets and the scripts of -C, where the user gave any
    setup_digest: str = ""  # that of the survey at the end of the configure

    def scope(self, tree: Tree | None = None) -> Scope:
        return Scope(load_pins(self.pins, tree), tuple(self.platforms), roots=self.roots).checked()

    @property
    def project(self) -> tuple[str, str]:
        return self.source_dir, self.build_dir

    def key_files(self, folder: Folder) -> dict[str, str]:
        """The key file of each pinguard_command, by its output."""
        return {files.with_real_folder(one.output): f"{folder.commands}/{name}" for name, one in self.commands.items()}

    def text(self) -> str:
        return json.dumps(self._asdict(), indent=1, default=sorted)

    @classmethod
    def parse(cls, text: str) -> Declared:
        data = json.loads(text)
        # The format before 0.3. The empty digest causes a configure, which declares the steps again.
        if "units" in data:
            data.update(target_sets={}, commands={}, sub_builds={}, setup_digest="")
            data.setdefault("remembered", data.get("memory"))
        target_sets = {
            name: TargetSet(
                [Target(platform, artifact, frozenset(more)) for platform, artifact, more in targets], generator
            )
            for name, (targets, generator) in data["target_sets"].items()
        }
        return cls(**{key: data[key] for key in cls._fields if key in data})._replace(
            target_sets=target_sets,
            commands={name: Command(*fields) for name, fields in data["commands"].items()},
            sub_builds={name: SubBuild(*fields) for name, fields in data["sub_builds"].items()},
        )

    @classmethod
    def load_if_any(cls, folder: Folder) -> Declared | None:
        """What the last configure declared. None if the file is missing or damaged, or the build folder is a copy."""
        try:
            declared = cls.parse(files.read_listing(folder.declared))
        except (Unreadable, ValueError, TypeError, KeyError):
            return None
        return declared if os.path.realpath(declared.build_dir) == folder.build_dir else None

    @classmethod
    def load(cls, folder: Folder) -> Declared:
        if declared := cls.load_if_any(folder):
            return declared
        problem = "is not a build folder that pinguard configured, or is only a copy of one"
        raise PinguardError(f"{files.shown(folder.build_dir)} {problem}; run cmake on it first")
