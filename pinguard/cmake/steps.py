"""The steps of a CMake build that need the judge."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pinguard.checking.scope import print_warnings
from pinguard.cmake import config as configs
from pinguard.cmake.folder import BAKED, Folder
from pinguard.cmake.project import CMakeProject
from pinguard.command import depfile
from pinguard.steps.audit import Context
from pinguard.steps.frame import perform
from pinguard.steps.wrap import Job, Wrap
from pinguard.system import files
from pinguard.system.folders import SYSTEM
from pinguard.toolchain.observe import Toolchain

if TYPE_CHECKING:
    from pinguard.cmake.folder import State


def context(folder: Folder, state: State, unit: str, config: configs.Config | None = None) -> Context:
    """With the toolchain as this build's probe saw it, so that no step asks a program again."""
    print_warnings()
    config = config or configs.load(folder)
    toolchain = Toolchain(config.roots, config.remembered, state["baselines"])
    return Context(config.scope(), config.units[unit].targets, toolchain, CMakeProject(config, folder), folder.stamps)


def wrap(context: Context, words: list[str], command: configs.Command | None = None) -> Wrap:
    job = Job(words, command.output, (), command.sidecar, command.depends) if command else Job(words)
    return Wrap(context, job, {"close_fds": False})  # make's job server


def run_command(folder: Folder, state: State, name: str, words: list[str]) -> int:
    """A pinguard_command."""
    config = configs.load(folder)
    command, key = config.commands[name], os.path.join(folder.commands, name)
    # The probe watches the checkouts' headers, and listing hundreds for each kernel slows make.
    checkouts = (one["seen"] for one in state["baselines"] if one["seen"]["files"])
    ignored = (*SYSTEM, folder.path, *(path + "/" for seen in checkouts for path in seen["folders"]))

    def work() -> int:
        step = wrap(context(folder, state, command.unit, config), words, command)
        status = perform(step)
        if status == 0:
            paths = (os.path.realpath(path) if ".." in path else os.path.normpath(path) for path in step.read)
            read = [path for path in dict.fromkeys(paths) if not path.startswith(ignored) and path != command.output]
            keys = [key, *[key + BAKED] * (bool(config.units[command.unit].generator) and not step.audit.is_source)]
            files.write_atomic(key + ".d", depfile.render(command.depfile_target or command.output, [*keys, *read]))
        return status

    return folder.marked(command.output, command.unit, state["units"][command.unit]["stamp"], work)
