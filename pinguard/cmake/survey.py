"""A survey: one look at the pins and the machine, for everything that a build folder builds.

A configure takes one and saves it, in one form for the probe and in another for the launcher. The probe takes a new one
whenever a file or a variable that the last one rested on has changed.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import pinguard
from pinguard.base import answers, state
from pinguard.base.digest import digest
from pinguard.base.disk import Disk, Watch, joined, watch_on
from pinguard.base.findings import Report
from pinguard.base.identity import Observation, variable_stem
from pinguard.base.targets import Target
from pinguard.base.tree import Tree
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_project import CMakeProject
from pinguard.cmake.declared import Declared, TargetSet
from pinguard.cmake.saved_survey import SurveyForProbe, SurveyForSteps
from pinguard.cmake.unchanged import Chores
from pinguard.judge.scope import WAIVE, Scope
from pinguard.pins import kinds
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.toolchain import Toolchain
from pinguard.steps import plan, shadows
from pinguard.steps.job import CompilePlan


def root_variable(pin: str) -> str:
    return f"PINGUARD_{variable_stem(pin)}_ROOT"


def _default_pins(scope: Scope) -> list[Pin]:
    """Each pin, with the value that it has for pinguard_init's platform."""
    pins = scope.pins
    found = {name: pins.declared(name) for name in pins.entries}
    for target in reversed([Target(name, artifact) for name in scope.platforms for artifact in pins.artifacts]):
        found.update(pins.resolve(target))
    return [pin for pin in found.values() if pin.is_stamped]


def _demands(scope: Scope, target: Target) -> object:
    """All that pins.toml asks of a binary for the target."""
    # This raises for an unknown platform, feature or artifact.
    scope._replace(platforms=(target.platform,), features=target.features).checked().targets(target.artifact)
    pins = [(pin.name, pin.describe(), pin.accepts, pin.match) for pin in scope.pins.resolve(target).values()]
    return pins, scope.pins.provided(target), scope.pins.demands_of_rules(target)


def _plan(scope: Scope, target_set: TargetSet, toolchain: Toolchain) -> plan.Plan:
    """The plan for a target set.

    A generator needs only its own pin, unless it turns out to write an object. So the conditions for its record hold
    all the pins.
    """
    whole = plan.for_targets(scope, target_set.targets, toolchain)
    if not target_set.generator:
        return whole
    own = plan.for_generator(scope, target_set.targets, toolchain, target_set.generator)
    return own._replace(now=whole.now._replace(toolchain={**whole.now.toolchain, **own.now.toolchain}))


def _compile_plan(survey: Survey, name: str, targets: list[Target], project: CMakeProject) -> CompilePlan:
    planned, pins = survey.plans[name], survey.scope.pins
    has_flag_rules = any(rule.action.handles("on_flags") for target in targets for rule in pins.rules_for(target))
    return CompilePlan(
        stamp=planned.stamp,
        now=planned.now,
        sources=project.sources_for(pins, targets),
        baselines=planned.baselines(survey.scope, survey.toolchain),
        pin_headers=shadows.pin_headers(pins, planned, survey.toolchain),
        project_folders=project.folders,
        flag_rules=survey.policy_digest + planned.digest + name if has_flag_rules else "",
    )


class Survey(NamedTuple):
    scope: Scope
    toolchain: Toolchain
    watch: Watch  # the pins' files, the waivers and pinguard's own code
    places: dict[str, Observation]  # the install that each PINGUARD_<NAME>_ROOT names
    plans: dict[str, plan.Plan]  # by target set
    report: Report
    policy_digest: str  # changes when an unchanged binary could be judged differently
    setup_digest: str  # changes when the build folder must be configured again

    @classmethod
    def take(cls, declared: Declared, ask_again: bool = False) -> Survey:
        """`ask_again` asks programs for their versions, even where an earlier answer is kept."""
        disk = Disk(waits=True)
        # Saved state reads as none once one of its types has changed. The probe must find that out before a step does.
        own_code = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "pinguard")
        disk.note(*(module.__file__ for module in own_code if module.__file__))
        scope = declared.scope(Tree(disk))
        toolchain = Toolchain(declared.roots, declared.remembered, ask_again=ask_again)
        places = {pin.name: toolchain.observe(pin) for pin in _default_pins(scope)}
        demands = [_demands(scope, target) for one in declared.target_sets.values() for target in one.targets]
        plans = {name: _plan(scope, target_set, toolchain) for name, target_set in declared.target_sets.items()}
        report = scope.report(finding for planned in plans.values() for finding in planned.findings)
        policy = digest(ascii((demands, disk.getenv(WAIVE) or "")))
        setup = (
            pinguard.__version__,
            policy,
            scope.pins.third_party,
            [(name, seen.location, seen.root, seen.identity) for name, seen in places.items()],
            [(name, planned.digest, planned.now) for name, planned in plans.items()],
            [(finding.code, finding.subject, finding.waived) for finding in report.findings],
        )
        return cls(scope, toolchain, disk.watch(), places, plans, report, policy, digest(ascii(setup)))

    @property
    def warnings(self) -> str:
        return f"{self.report}\n" if self.report.findings else ""

    def save(self, declared: Declared, folder: Folder) -> answers.Answer:
        """Saves the survey for the steps and for the probe. Returns the `SurveyForProbe` with its watch."""
        project, baselines = CMakeProject(declared, folder), list(self.toolchain.baselines.values())
        plans = {name: _compile_plan(self, name, one.targets, project) for name, one in declared.target_sets.items()}
        roots = {root_variable(name): seen.root for name, seen in self.places.items()}
        state.save(folder.plans, SurveyForSteps(plans, baselines, roots, kinds.ROLES))

        scripts = {seen.source: seen.answer for one in self.plans.values() for seen in one.used.values() if seen.answer}
        guarded = [one for one in declared.sub_builds.values() if one.is_guarded]
        saved = SurveyForProbe(
            setup_digest=self.setup_digest,
            policy_digest=self.policy_digest,
            baselines=baselines,
            conditions={name: planned.now for name, planned in self.plans.items()},
            store_id=folder.store.id(),
            key_files=declared.key_files(folder),
            sources=project.sources_of_all(self.scope.pins),
            preloads=[one.preload for one in guarded],
            layout=project.layout(self.scope.pins),
            chores=Chores(scripts, self.warnings, [path for one in guarded for path in one.done("build")]),
        )
        watch = joined(self.watch, self.toolchain.watch(), watch_on([folder.plans, folder.declared]))
        answers.keep(folder.survey, saved, watch)
        return answers.Answer(saved, watch)
