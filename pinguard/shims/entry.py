"""Where a shim enters. A compile or link becomes a step, and a query such as --version goes to the compiler."""

from __future__ import annotations

import json
import os
import sys

from pinguard.base import files, process, state
from pinguard.base.errors import print_warnings, refusal
from pinguard.base.folders import nearest
from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.freshness.record import INCLUDED
from pinguard.freshness.sources import Coverage, Sources
from pinguard.pins import kinds
from pinguard.shims import generated, preprocess
from pinguard.shims.shim import BUILD_EXT, Shim, Told
from pinguard.shims.shim_project import Family, ShimProject
from pinguard.steps import plan, wrap
from pinguard.steps.audit import Context
from pinguard.steps.job import UNDER_A_BUILD_TOOL, Job


def _require_its_toolchain(shim: Shim, context: Context) -> None:
    planned = plan.for_targets(context.scope, context.targets, context.toolchain)
    # No waiver lifts this, since the build tool and any cache in front identify the toolchain by the shim.
    if planned.digest != shim.plan_digest:
        context.scope.enforce(planned.findings)
        reason = "the toolchain or the pins' `sources` have changed since this shim was made"
        fix = "run `pinguard shim` again and use the new path, or remove the build folder that has kept this one"
        raise refusal("drift", "shim", reason, fix, shim.path)


def _with_outputs(line: CommandLine) -> list[list[str]]:
    """One command for each file that `line` writes. A missing -o is filled in with the compiler's default name."""
    if line.output:
        return [line.args]
    if not (line.has("-c", "-S") or line.precompiles):
        return [[*line.args, "-o", "a.out"]]

    def output(name: str) -> str:
        stem = os.path.splitext(os.path.basename(name))[0]
        return name + ".gch" if line.precompiles else stem + (".s" if line.has("-S") else ".o")

    names = line.operands or ["-"]
    words = line.with_options(option for option in line.options if option.word not in names)
    return [[*words, name, "-o", output(name)] for name in names]


def _is_listed(sources: Sources, path: str) -> bool:
    return bool(Coverage(*sources.source_globs).select(sources.select([path]).values()))


def _refuse_another_checkout(line: CommandLine, context: Context, shim: Shim) -> None:
    """Refuses to compile a source from another checkout of the project than the one that the shim was made in.

    That happens when a shim is left in $CXX. A shim knows the sources of its own checkout only.
    """
    sources = context.project.sources_for(context.scope.pins, context.targets)
    for path in map(line.path, line.sources):
        home = nearest(os.path.dirname(path), os.path.basename(shim.pins))
        if sources and home and not files.is_under(os.path.realpath(sources.root), os.path.realpath(home)):
            ours = os.path.join(sources.root, os.path.relpath(path, home))
            if os.path.isfile(ours) and sources.select([ours]) and not _is_listed(sources, path):
                reason = f"this shim was made for {sources.root}, and {files.shown(path)} belongs to {home}"
                raise refusal("drift", "shim", reason, f"run `pinguard shim` in {home} and use that path", shim.path)


def _perform(job: Job, context: Context, project: ShimProject) -> int:
    line, family, sources = job.line, project.family, project.sources_for(context.scope.pins, context.targets)
    if earlier := family.store.load(line.output_path):
        generated.settle(earlier, family.made)
    outcome = wrap.step(job._replace(dated_by=(family.shim, *project.watched(sources, earlier))), context).perform()
    if outcome.record:
        generated.settle(outcome.record, family.made)
        path, watched = depfile.own(line), project.watched(sources, outcome.record)
        if path and watched and os.path.isfile(path):
            depfile.extend(path, watched, may_vanish=True)
        if preprocess.is_for_a_cache():
            preprocess.check_the_key(line, outcome.record.paths(INCLUDED), context, family)
    return outcome.status


def _run(shim: Shim, words: list[str]) -> int:
    line = CommandLine([*shim.command, *words], os.getcwd(), kinds.ROLES)
    is_for_a_key = line.has("-E") and preprocess.is_for_a_cache()
    if line.is_question and not is_for_a_key:
        return process.run(line.args)
    print_warnings()
    told = state.decode(os.environ.get(BUILD_EXT, "").encode(), Told) or Told("", {})
    context, family = shim.context(), Family(shim.path, told.records)
    project = ShimProject(context.project.folders, family, line)
    context = context._replace(project=project)
    _require_its_toolchain(shim, context)
    family.become_latest()
    if is_for_a_key:
        return preprocess.run(line, context, shim)
    _refuse_another_checkout(line, context, shim)
    job = Job(line, UNDER_A_BUILD_TOOL, decided_by=told.decided_by.get(line.output_path, []))
    statuses = [_perform(job._replace(line=line.with_args(args)), context, project) for args in _with_outputs(line)]
    return next(filter(None, statuses), 0)


def main(written: str) -> None:
    process.conclude(lambda: _run(Shim(*json.loads(written)), sys.argv[1:]))
