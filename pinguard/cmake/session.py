"""The steps of a CMake build that need the judge."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from pinguard.cmake import config as configs
from pinguard.cmake import survey
from pinguard.cmake.folder import Folder
from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.judge.scope import print_warnings
from pinguard.steps import inputs
from pinguard.steps.step import Step
from pinguard.system import files
from pinguard.system.folders import SYSTEM

if TYPE_CHECKING:
    from pinguard.steps.wrap import Outcome


class Session:
    def __init__(self, folder: Folder, state: dict[str, Any]) -> None:
        print_warnings()
        self.folder = folder
        self.state = state
        self._config = configs.load(folder)
        self._scope = self._config.scope()
        self._toolchain = survey.saved_toolchain(self._config, state)

    def step(self, unit: str, output: str, taken: inputs.Inputs, flags: tuple[str, ...] | None = None) -> Step:
        targets = self._config.targets(unit)
        return Step(self._scope, targets, self._toolchain, output, taken, flags=flags, project=self._config.project)

    def begin_compile(self, unit: str, line: CommandLine, output: str) -> Step:
        sources = inputs.read(os.path.normpath(line.path(name)) for name in line.sources)
        step = self.step(unit, output, sources, line.flags)
        step.begin(step.check_command(line, (), os.environ.get("PATH", "")))
        return step

    def _wrap(self, unit: str, command: list[str], **details: Any) -> Outcome:
        from pinguard.steps import wrap

        job = wrap.Job(command, project=self._config.project, scratch=self.folder.stamps, **details)
        return wrap.run(self._scope, self._config.targets(unit), self._toolchain, job, {"close_fds": False})

    def wrap(self, unit: str, command: list[str]) -> int:
        return self._wrap(unit, command).result.returncode

    def run_command(self, name: str, args: list[str]) -> int:
        """A pinguard_command."""
        command = self._config.commands[name]
        output, unit = command["output"], command["unit"]
        self.folder.start(output, unit, self.state["units"][unit]["stamp"])
        outcome = self._wrap(unit, args, output=output, depends=command["depends"], sidecar=command["sidecar"])
        if outcome.result.returncode == 0:
            # The probe watches the git pins' headers, and listing hundreds for each kernel slows make.
            watched = tuple(f + "/" for seen, _ in self._toolchain.seen.values() if seen.files for f in seen.folders)
            ignored = (*SYSTEM, *watched, self.folder.path)
            key = os.path.join(self.folder.commands, name)
            paths = (os.path.realpath(path) if ".." in path else os.path.normpath(path) for path in outcome.read)
            read = [path for path in dict.fromkeys(paths) if not path.startswith(ignored) and path != output]
            files.write_atomic(key + ".d", depfile.render(command["depfile-target"] or output, [key, *read]))
            self.folder.finish(output)
        return outcome.result.returncode
