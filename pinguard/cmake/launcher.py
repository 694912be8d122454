"""Turns the command of a build rule into a step."""

from __future__ import annotations

import os

from pinguard.cmake.folder import Folder
from pinguard.cmake.marks import Mark, marked
from pinguard.cmake.receipts import Receipts
from pinguard.command.line import CommandLine, is_assignment
from pinguard.command.response import expand
from pinguard.steps.compile import Compile
from pinguard.steps.frame import Step, perform
from pinguard.system import process
from pinguard.system.folders import SIDECAR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.cmake.folder import State
    from pinguard.steps.audit import Context

# Only there so that make and Ninja rebuild when the state changes.
STATE_MACRO = "-DPINGUARD_STATE="


def _step(folder: Folder, state: State, verb: str, unit: str, line: CommandLine) -> Step:
    def context() -> Context:
        from pinguard.cmake import steps

        return steps.context(folder, state, unit)

    if verb == "compile" and line.takes_a_header:  # any other gets an appended note
        return Compile(line, state["units"][unit], folder.stamps, Receipts(folder), context)
    from pinguard.cmake import steps
    from pinguard.steps.link import Link
    from pinguard.steps.wrap import Job

    if verb == "link":
        return Link(context(), line)
    return steps.wrap(context(), Job(line.args, state=state["units"][unit]["digest"]))


def _archive(folder: Folder, state: State, unit: str, path: str, args: list[str]) -> int:
    words = expand(args, os.getcwd())[0]
    has_strangers = any(word.endswith(".o") and "CMakeFiles/" not in word for word in words)
    has_sidecars = state["sources"] and any(os.path.exists(word + SIDECAR) for word in (*words, path))
    if not (has_strangers or has_sidecars):
        return process.run(args)
    from pinguard.cmake import archiving, steps

    args = archiving.with_toolkits_objects(steps.context(folder, state, unit), args) if has_strangers else args
    return archiving.with_sidecars(path, args) if has_sidecars else process.run(args)


def launch(folder: Folder, state: State, verb: str, unit: str, args: list[str]) -> int:
    plan = state["units"][unit]["stamp"], state["units"][unit]["digest"]
    args = ["env", *args] if is_assignment(args[0]) else args  # the project's own launcher was written for a shell
    if verb == "archive":  # its members carry the stamps; the mark only keeps half an archive from being trusted
        path = next((os.path.abspath(word) for word in args[1:] if word.endswith(".a")), None)
        if path is None:
            return process.run(args)
        return marked(folder, Mark(path, unit, *plan), lambda: _archive(folder, state, unit, path, args), False)
    line = CommandLine([word for word in args if not word.startswith(STATE_MACRO)], os.getcwd(), state["roles"])
    if not line.output or (verb == "compile" and line.has("-E")):  # a rule may have further commands
        return process.run(line.args)
    return marked(folder, Mark(line.output_path, unit, *plan), lambda: perform(_step(folder, state, verb, unit, line)))
