"""The launcher, which CMake puts before the commands of a guarded target.

It turns a compile or a link into a step. `ar` needs no stamp of its own, and goes to static_library.py.

A plain compile needs no judge, so everything that imports one is imported late here.
"""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING

from pinguard.base import files, process
from pinguard.base.folders import is_cmakes_own
from pinguard.cmake import origins
from pinguard.cmake.build_folder import Folder, flags_files
from pinguard.cmake.saved_survey import SurveyForSteps, load_plans
from pinguard.command import response
from pinguard.command.line import CommandLine, is_assignment
from pinguard.steps.job import UNDER_A_BUILD_TOOL, Build, Job
from pinguard.steps.sequence import Outcome
from pinguard.steps.target_compile import TargetCompile

if TYPE_CHECKING:
    from pinguard.steps.audit import Context

# The value of this macro changes with each move, which makes Ninja and make ask for the target's compiles again.
# The compiler never sees it.
_STATE_MACRO = "-DPINGUARD_STATE="


def _without_the_state_macro(args: list[str]) -> list[str]:
    words = []
    for word in args:
        is_cmakes_response_file = word.startswith("@") and is_cmakes_own(word[1:])
        text = files.read_listing(word[1:], missing_ok=True) if is_cmakes_response_file else ""
        words += response.split(text) if _STATE_MACRO in text else [word]
    return [word for word in words if not word.startswith(_STATE_MACRO)]


def _context(folder: Folder, plans: SurveyForSteps, target_set: str) -> Context:
    from pinguard.cmake import cmake_project

    return cmake_project.context(folder, plans.baselines, target_set)


def _perform(folder: Folder, plans: SurveyForSteps, verb: str, target_set: str, line: CommandLine) -> Outcome:
    context = partial(_context, folder, plans, target_set)
    job = Job(line, UNDER_A_BUILD_TOOL, line.output_path, target_set=target_set, dated_by=flags_files(line.output_path))
    if verb == "link":
        from pinguard.steps.link import Link

        return Link(job, context()).perform()
    if not line.is_host_only_compile:  # it is audited and stamped as under `pinguard wrap`
        from pinguard.steps import wrap

        return wrap.step(job, context()).perform()
    plan = plans.by_target_set[target_set]
    build = Build(folder.store, plan.sources, folder.scratch, context)
    return TargetCompile(job, build, plan, partial(origins.unaccounted, folder)).perform()


def launch(folder: Folder, verb: str, target_set: str, args: list[str]) -> int:
    plans = load_plans(folder, target_set)
    if is_assignment(args[0]):  # the project's own launcher was written for a shell
        args = ["env", *args]
    line = CommandLine(_without_the_state_macro(args), os.getcwd(), plans.roles)
    if verb == "archive":
        from pinguard.cmake import static_library

        return static_library.run(line, plans.by_target_set[target_set], folder.store, target_set, folder.scratch)
    if not line.output or (verb == "compile" and line.only_scans):  # a rule may have further commands
        return process.run(line.args)
    outcome = _perform(folder, plans, verb, target_set, line)
    if outcome.record:
        origins.refuse_old_inputs(folder, line.output_path, outcome.record.inputs)
    return outcome.status
