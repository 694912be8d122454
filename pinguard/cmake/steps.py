"""The steps of a CMake build that need the judge."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pinguard.checking.scope import print_warnings
from pinguard.cmake import config as configs
from pinguard.cmake.folder import Folder
from pinguard.cmake.project import CMakeProject
from pinguard.steps.audit import Context
from pinguard.steps.wrap import Job, Wrap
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
