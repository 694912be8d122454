"""The launcher, which CMake puts before the commands of a guarded target.

It turns a compile or a link into a step. The members of a static library carry their own stamps, so `ar` mostly
needs only a record.

A plain compile needs no judge, so everything that imports one is imported late here.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from pinguard.base import files, process
from pinguard.base.digest import digest
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SIDECAR, is_cmakes_own
from pinguard.binaries import archive, elf, reader, writer
from pinguard.binaries.stamp import OBJECT
from pinguard.cmake import origins
from pinguard.cmake.build_folder import Folder, flags_files
from pinguard.cmake.saved_survey import SurveyForSteps, load_plans
from pinguard.command import response
from pinguard.command.line import CommandLine, is_assignment
from pinguard.freshness.reasons import Reason, Why, because, explain
from pinguard.freshness.record import Record
from pinguard.steps.job import UNDER_A_BUILD_TOOL, Build, CompilePlan, Job, Outcome
from pinguard.steps.recorder import describe_output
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


def _toolkits_members(name: str, plan: CompilePlan) -> Iterator[bytes]:
    """The contents of the members with this name in the toolkits' archives, as far as those can be read."""
    folders = (f"{one.root}/lib64" for one in plan.now.toolchain.values() if one.is_found and not one.is_checkout)
    for path in (f"{folder}/{one}" for folder in folders for one in files.list_folder(folder) if one.endswith(".a")):
        with suppress(Unreadable), reader.Opened(path) as opened:
            yield from (b"".join(part.chunks()) for one, part in archive.members(opened.view) if part and one == name)


def _stamped_copies(words: list[str], plan: CompilePlan, scratch: str) -> dict[str, str]:
    """Maps each object in `words` that was taken out of a toolkit's archive to a stamped copy of it.

    ascendc_library(STATIC) adds such objects from CANN's own archives. The copies are archived in their place.
    """
    copies, stamp = {}, plan.stamp.encode()
    for path in (word for word in words if word.endswith(".o") and not is_cmakes_own(word)):
        if reader.role_of(path) == OBJECT and not reader.has_stamps(path, if_unreadable=True):
            data, name = files.read_bytes(path, 1 << 30), os.path.basename(path)
            if data in _toolkits_members(name, plan):
                copies[path] = os.path.join(scratch, digest(stamp + path), name)
                files.write_if_changed(copies[path], writer.append_note(data, [stamp], elf.OBJECT_SECTION))
    return copies


def _archive(folder: Folder, plan: CompilePlan, target_set: str, line: CommandLine) -> int:
    """Runs one command of an archive's rule, records the archive, and returns the exit status.

    If a command fails, the record stays at "running": half an archive must not be trusted.
    """
    output = next((os.path.abspath(word) for word in line.args[1:] if word.endswith(".a")), None)
    if output is None:
        return process.run(line.args)
    if line.is_archiver:
        explain(output, "archiving", Reason(Why.ASKED_BY_THE_TOOL, obstacle=because(Why.ARCHIVE)))
    folder.store.begin(output, target_set)
    copies = _stamped_copies(line.words, plan, folder.scratch)
    # Members that have no room for their sources keep them in sidecars, which `ar` would leave behind. One archive can
    # take several commands, so its own sidecar counts as well.
    paths = (path for path in dict.fromkeys((*line.words, output)) if plan.sources and os.path.exists(path + SIDECAR))
    stamps = [stamp for path in paths if reader.has_stamps(path) for stamp in reader.read_file(path).stamps]
    if status := process.run([copies.get(word, word) for word in line.words] if copies else line.args):
        return status
    if stamps and os.path.exists(output):
        writer.write(output, writer.merged(stamps))
    written, side_files = describe_output(output)
    record = Record(written, target_set=target_set, toolchain=plan.now.toolchain, settings=plan.now.settings)
    folder.store.save(record._replace(side_files=side_files, why_no_skip=because(Why.ARCHIVE)))
    return 0


def launch(folder: Folder, verb: str, target_set: str, args: list[str]) -> int:
    plans = load_plans(folder, target_set)
    if is_assignment(args[0]):  # the project's own launcher was written for a shell
        args = ["env", *args]
    line = CommandLine(_without_the_state_macro(args), os.getcwd(), plans.roles)
    if verb == "archive":
        return _archive(folder, plans.by_target_set[target_set], target_set, line)
    if not line.output or (verb == "compile" and line.only_scans):  # a rule may have further commands
        return process.run(line.args)
    outcome = _perform(folder, plans, verb, target_set, line)
    if outcome.record:
        origins.refuse_old_inputs(folder, line.output_path, outcome.record.inputs)
    return outcome.status
