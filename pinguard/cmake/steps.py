"""The steps of a CMake build that need the judge."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pinguard.checking.scope import print_warnings
from pinguard.cmake import config as configs
from pinguard.cmake.folder import Folder
from pinguard.cmake.project import CMakeProject
from pinguard.command.response import expand
from pinguard.stamps import writer
from pinguard.steps import inputs
from pinguard.steps.audit import Context
from pinguard.steps.wrap import Job, Wrap
from pinguard.system import process
from pinguard.system.folders import SIDECAR
from pinguard.toolchain.observe import Toolchain

if TYPE_CHECKING:
    from pinguard.cmake.folder import State


def context(folder: Folder, state: State, unit: str, config: configs.Config | None = None) -> Context:
    """With the toolchain as this build's probe saw it, so that no step asks a program again."""
    print_warnings()
    config = config or configs.load(folder)
    toolchain = Toolchain(config.roots, config.remembered, state["baselines"])
    return Context(config.scope(), config.units[unit].targets, toolchain, CMakeProject(config, folder), folder.stamps)


def wrap(context: Context, job: Job, cwd: str | None = None) -> Wrap:
    return Wrap(context, job, {"close_fds": False, "cwd": cwd})  # make's job server


def archive_with_sidecars(path: str, args: list[str]) -> int:
    """Members that have no room for their records keep them in sidecars, which `ar` would leave behind.

    One archive can take several commands, so its own sidecar counts as well.
    """
    words = dict.fromkeys((*expand(args, os.getcwd())[0], path))
    taken = inputs.read(word for word in words if os.path.exists(word + SIDECAR) and os.path.exists(word))
    status = process.run(args)
    if status == 0 and os.path.exists(path):
        stamps = dict.fromkeys(stamp for found in taken.binaries.values() for stamp in found.stamps)
        writer.write(path, list(stamps))
    return status
