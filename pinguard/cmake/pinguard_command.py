"""A pinguard_command: each of its commands is a step, and the build tool is told what they read.

The build rule depends on a key file, whose content changes with the words of the command. The probe touches it to make
the build tool ask for the command.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping
from itertools import groupby

from pinguard.base import files
from pinguard.base.disk import Disk, is_newer
from pinguard.base.errors import refusal
from pinguard.base.folders import SIDECAR
from pinguard.binaries import facts, reader, writer
from pinguard.binaries.stamp import Stamp
from pinguard.cmake import cmake_project, origins
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.declared import Command, Declared
from pinguard.cmake.saved_survey import load_plans
from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.freshness.check import Conditions, check
from pinguard.freshness.reasons import Why, because, explain
from pinguard.freshness.record import INCLUDED, NAMED, OTHER, SEARCHED, STAMPS, SYSTEM, Record, describe
from pinguard.steps import wrap
from pinguard.steps.audit import Context
from pinguard.steps.job import UNDER_A_BUILD_TOOL, Job, Outcome
from pinguard.steps.recorder import describe_output

_NEXT = "--pinguard-next"  # stands between two commands


def _part(whole: Job, line: CommandLine, outcomes: list[Outcome], made: Collection[str]) -> Job:
    """The job for one of several commands.

    If a known tool has its own -o, that file is stamped too. Any other command is taken to write the whole job's
    output.
    """
    options = {**UNDER_A_BUILD_TOOL, "cwd": line.cwd}
    output = line.output_path if line.output and (line.role or line.is_known_tool) else whole.output
    if output != whole.output:
        return Job(line, options, output, depends=whole.depends, is_part=True)
    # Whatever the earlier commands read or made may have reached the output, through files that carry no stamp.
    earlier = [path for path in made if os.path.isfile(path)]
    read = (path for outcome in outcomes if not outcome.record for path in outcome.named)
    depends = [*whole.depends, *(path for path in read if path not in made and reader.may_be_source(path))]
    return whole._replace(line=line, options=options, inputs=earlier, depends=depends, is_part=True)


def _follow_sidecars(made: Mapping[str, list[Stamp]], job: Job, outcome: Outcome) -> None:
    """Removes or rewrites the sidecar of each earlier output that this command has removed or may have edited.

    A command that changes generated source knows nothing of its sidecar.
    """
    for path, stamps in made.items():
        if os.path.exists(path + SIDECAR) and not os.path.isfile(path):
            files.remove(path + SIDECAR)
        elif os.path.exists(path + SIDECAR) and path in outcome.named and path != job.output:
            writer.write(path, stamps, force_sidecar=True)


def _joined_record(whole: Job, outcomes: list[Outcome], is_intermediate: Callable[[str], bool]) -> Record:
    """One record for all the commands. A record can hold only one search for headers, so it gets the last compile's."""
    records, disk = [outcome.record for outcome in outcomes if outcome.record], Disk()
    main = next((one for one in reversed(records) if one.paths(INCLUDED)), records[-1])
    inputs = {path: describe(path, NAMED, OTHER, disk) for outcome in outcomes for path in outcome.named}
    for file in (file for record in records for file in record.inputs if file.role != SEARCHED):
        inputs[file.path] = file._replace(role=NAMED) if file.role == INCLUDED else file
    inputs.update((file.path, file) for file in main.inputs)
    used = {name: install for record in records for name, install in record.toolchain.items() if install}
    output, side_files = describe_output(whole.output)
    return main._replace(
        output=output,
        target_set=whole.target_set,
        side_files=side_files,
        toolchain={**main.toolchain, **used},
        inputs=tuple(file for file in inputs.values() if file.role == SEARCHED or not is_intermediate(file.path)),
        untraced=facts.grouped(frozenset().union(*(facts.flat(record.untraced) for record in records))),
        why_no_skip=because(Why.SEVERAL_COMMANDS),
    )


def _run_several(context: Context, whole: Job, commands: list[list[str]], folder: Folder, now: Conditions) -> int:
    """Runs each command as a step, saves one record for all of them, and returns the exit status.

    If a command fails, the record stays at "running": an earlier command may have written half the output.
    """
    reason = check(folder.store.load(whole.output), now, Disk()).reason
    explain(whole.output, "running", reason or because(Why.ASKED_BY_THE_TOOL))
    folder.store.begin(whole.output, whole.target_set)
    cwd, started = os.getcwd(), time.time_ns()
    outcomes: list[Outcome] = []
    made: dict[str, list[Stamp]] = {}
    for words in commands:
        if words[0] == "cd":
            cwd = os.path.join(cwd, words[-1])
            continue
        job = _part(whole, wrap.line_of(words, {"cwd": cwd}), outcomes, made)
        outcome = wrap.step(job, context).perform()
        if outcome.status:
            return outcome.status
        _follow_sidecars(made, job, outcome)
        outcomes.append(outcome)
        if outcome.record:
            made[job.output] = list(reader.read_file(job.output).stamps)
    if whole.output not in made:
        problem, fix = "the commands succeeded but none wrote it", "name the file that they write as OUTPUT"
        raise refusal("unreadable", "unreadable", problem, fix, files.shown(whole.output))

    def is_intermediate(path: str) -> bool:
        is_new = files.is_under(os.path.realpath(path), folder.build_dir) and is_newer(path, started)
        return is_new or path in made or not os.path.isfile(path)

    folder.store.save(_joined_record(whole, outcomes, is_intermediate))
    return 0


def _as_the_build_tool_spells(path: str, command: Command, build_dir: str) -> str:
    """`path` as it has to stand in the dependency file. `build_dir` is as CMake spells it.

    Ninja takes two spellings for two files, and folds a ".." even after a link.
    """
    path, real = os.path.realpath(path) if ".." in path else path, os.path.realpath(build_dir)
    home = next((home for home in (build_dir, real) if files.is_under(path, home)), None)
    if home is None:
        return path
    is_read_by_cmake = os.path.isabs(command.depfile_target)  # CMake then makes the paths relative by itself
    return os.path.join(build_dir if is_read_by_cmake else "", os.path.relpath(path, home))


def _write_depfile(record: Record, command: Command, key: str, build_dir: str) -> None:
    """Writes the command's dependency file, without the files of the system and of the checkouts.

    The probe watches those files, and listing them would slow make.
    """
    checkouts = (name for name, install in record.toolchain.items() if install and install.is_checkout)
    left_out = {SYSTEM, *checkouts}
    read = (file for file in record.inputs if file.role not in (SEARCHED, STAMPS) and file.owner not in left_out)
    paths = (_as_the_build_tool_spells(file.path, command, build_dir) for file in read)
    target = command.depfile_target or command.output
    files.write_atomic(key + ".d", depfile.render(target, list(dict.fromkeys((key, *paths)))))


def run_command(folder: Folder, name: str, words: list[str]) -> int:
    declared = Declared.load(folder)
    if name not in declared.commands:
        raise folder.unconfigured()
    command, key = declared.commands[name], os.path.join(folder.commands, name)
    plans = load_plans(folder, command.target_set)
    for variable, root in plans.roots.items():  # see hooks/PinguardCommand.cmake
        words = [word.replace(f"@{variable}@/", root + "/") for word in words]
    commands = [list(group) for is_between, group in groupby(words, lambda word: word == _NEXT) if not is_between]
    context = cmake_project.context(folder, plans.baselines, command.target_set, declared)
    decided_by = [describe(key, NAMED, OTHER, Disk())]
    job = Job(
        wrap.line_of(commands[0], {}),
        UNDER_A_BUILD_TOOL,
        command.output,
        sidecar=command.sidecar,
        target_set=command.target_set,
        depends=command.depends,
        decided_by=decided_by,
    )
    if len(commands) == 1:
        status = wrap.step(job, context).perform().status
    else:
        status = _run_several(context, job, commands, folder, plans.by_target_set[command.target_set].now)
    if status == 0 and (record := folder.store.load(command.output)):
        _write_depfile(record, command, key, declared.build_dir)
        origins.refuse_old_inputs(folder, command.output, record.inputs)
    return status
