"""A pinguard_command: each of its commands is a step, and the build tool is told what they read."""

from __future__ import annotations

import os
import time
from itertools import groupby
from typing import TYPE_CHECKING

from pinguard import kinds
from pinguard.cmake import config as configs
from pinguard.cmake import marks, steps
from pinguard.cmake.folder import BAKED, Folder
from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.judge import sources
from pinguard.stamps import reader, writer
from pinguard.stamps.stamp import Stamp
from pinguard.steps import inputs, receipt
from pinguard.steps.audit import Context
from pinguard.steps.frame import perform
from pinguard.steps.wrap import Job, Wrap
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.system.folders import SIDECAR, SYSTEM
from pinguard.system.watch import is_newer
from pinguard.values.findings import refusal

if TYPE_CHECKING:
    from pinguard.cmake.folder import State


class _Sequence:
    """Several commands for one output. A known tool's own -o is stamped too; any other command may write the output."""

    def __init__(self, context: Context, whole: Job) -> None:
        self._context, self._whole = context, whole
        self.steps: list[Wrap] = []
        self.made: dict[str, list[Stamp]] = {}

    def _job(self, line: CommandLine) -> Job:
        whole = self._whole
        output = line.output_path if line.output and (line.role or line.is_known_tool) else whole.output
        if output != whole.output:
            return Job(line.args, output, depends=whole.depends, is_part=True)
        # All that came before may have reached the output, through files that carry no stamp.
        earlier = [path for path in self.made if os.path.isfile(path)]
        read = [path for step in self.steps for path in step.read if path not in self.made and not step.made_it]
        depends = [*whole.depends, *filter(inputs.may_be_source, read)]
        return whole._replace(command=line.args, inputs=earlier, depends=depends, is_part=True)

    def _follow_sidecars(self, step: Wrap) -> None:
        """A later command may edit or remove generated source, and knows nothing of its sidecar."""
        for path, stamps in self.made.items():
            if os.path.exists(path + SIDECAR) and not os.path.isfile(path):
                files.remove(path + SIDECAR)
            elif os.path.exists(path + SIDECAR) and path in step.read and path != step.output:
                writer.write(path, stamps, force_sidecar=True)

    def run(self, commands: list[list[str]]) -> int:
        cwd, output = os.getcwd(), self._whole.output
        for words in commands:
            if words[0] == "cd":
                cwd = os.path.join(cwd, words[-1])
                continue
            step = steps.wrap(self._context, self._job(CommandLine(words, cwd, kinds.ROLES)), cwd)
            if status := perform(step):
                return status
            self._follow_sidecars(step)
            self.steps.append(step)
            if step.made_it:
                self.made[step.output] = list(reader.read_file(step.output).stamps)
        if output not in self.made:
            reason = "the commands succeeded but none wrote it"
            raise refusal(
                "unreadable", "unreadable", reason, "name the file that they write as OUTPUT", files.shown(output)
            )
        pins, receipts = self._context.scope.pins, self._context.project.receipts
        if pins.sources and receipts:
            receipts.save(output, receipt.of_record(dict(sources.by_project(self.made[output]).get(pins.project, ()))))
        return 0


def _list(folder: Folder, state: State, key: str, command: configs.Command, read: list[str], is_baked: bool) -> None:
    # The probe watches the checkouts' headers, and listing hundreds for each kernel slows make.
    checkouts = (one["seen"] for one in state["baselines"] if one["seen"]["files"])
    ignored = (*SYSTEM, folder.path, *(path + "/" for seen in checkouts for path in seen["folders"]))
    paths = (os.path.realpath(path) if ".." in path else os.path.normpath(path) for path in read)
    kept = [path for path in dict.fromkeys(paths) if not path.startswith(ignored) and path != command.output]
    listing = depfile.render(command.depfile_target or command.output, [key, *[key + BAKED] * is_baked, *kept])
    files.write_atomic(key + ".d", listing)


def run_command(folder: Folder, state: State, name: str, words: list[str]) -> int:
    config = configs.load(folder)
    command, key = config.commands[name], os.path.join(folder.commands, name)
    commands = [list(group) for is_between, group in groupby(words, "--pinguard-next".__eq__) if not is_between]
    job = Job(
        words, command.output, (), command.sidecar, command.depends, state=f"{of_file(key)} {of_file(key + BAKED)}"
    )

    unit, before = state["units"][command.unit], marks.last_state(folder, command.output)
    mark = marks.Mark(command.output, command.unit, unit["stamp"], before or unit["digest"])

    def work() -> int:
        context, started = steps.context(folder, state, command.unit, config), time.time_ns()
        if len(commands) == 1:
            done = [steps.wrap(context, job)]
            status = perform(done[0])
            if status or done[0].was_current:
                return status
            read = done[0].read
        else:
            sequence = _Sequence(context, job)
            if status := sequence.run(commands):
                return status
            done = [step for step in sequence.steps if step.made_it]
            read = [
                path
                for step in sequence.steps
                for path in step.read
                if path not in sequence.made
                and os.path.isfile(path)
                and not (files.is_under(os.path.realpath(path), folder.build_dir) and is_newer(path, started))
            ]
        is_baked = bool(config.units[command.unit].generator) and not all(step.audit.is_source for step in done)
        _list(folder, state, key, command, read, is_baked)
        mark.state = files.read_bytes(key + BAKED).decode() if is_baked else unit["digest"]
        return 0

    return marks.marked(folder, mark, work, cleans_up=len(commands) == 1)
