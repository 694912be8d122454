"""The steps of a CMake build that need the judge."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pinguard.checking.scope import print_warnings
from pinguard.cmake import config as configs
from pinguard.cmake.folder import BAKED, Folder
from pinguard.cmake.project import CMakeProject
from pinguard.command import depfile
from pinguard.command.response import expand
from pinguard.stamps import writer
from pinguard.steps import inputs
from pinguard.steps.audit import Context
from pinguard.steps.frame import perform
from pinguard.steps.wrap import Job, Wrap
from pinguard.system import files, process
from pinguard.system.digest import of_file
from pinguard.system.folders import SIDECAR, SYSTEM
from pinguard.toolchain.observe import Toolchain

if TYPE_CHECKING:
    from pinguard.cmake.folder import State


def context(folder: Folder, state: State, unit: str, config: configs.Config | None = None) -> Context:
    """With the toolchain as this build's probe saw it, so that no step asks a program again."""
    print_warnings()
    config = config or configs.load(folder)
    toolchain = Toolchain(config.roots, config.remembered, state["baselines"])
    return Context(config.scope(), config.units[unit].targets, toolchain, CMakeProject(config, folder), folder.stamps)


def wrap(context: Context, words: list[str], state: str, command: configs.Command | None = None) -> Wrap:
    job = Job(words, command.output, (), command.sidecar, command.depends) if command else Job(words)
    return Wrap(context, job._replace(state=state), {"close_fds": False})  # make's job server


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


def run_command(folder: Folder, state: State, name: str, words: list[str]) -> int:
    """A pinguard_command."""
    config = configs.load(folder)
    command, key = config.commands[name], os.path.join(folder.commands, name)
    # The probe watches the checkouts' headers, and listing hundreds for each kernel slows make.
    checkouts = (one["seen"] for one in state["baselines"] if one["seen"]["files"])
    ignored = (*SYSTEM, folder.path, *(path + "/" for seen in checkouts for path in seen["folders"]))

    def work() -> int:
        step = wrap(
            context(folder, state, command.unit, config), words, f"{of_file(key)} {of_file(key + BAKED)}", command
        )
        status = perform(step)
        if status == 0 and not step.was_current:
            paths = (os.path.realpath(path) if ".." in path else os.path.normpath(path) for path in step.read)
            read = [path for path in dict.fromkeys(paths) if not path.startswith(ignored) and path != command.output]
            keys = [key, *[key + BAKED] * (bool(config.units[command.unit].generator) and not step.audit.is_source)]
            files.write_atomic(key + ".d", depfile.render(command.depfile_target or command.output, [*keys, *read]))
        return status

    return folder.marked(command.output, command.unit, state["units"][command.unit]["stamp"], work)
