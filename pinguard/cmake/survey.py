"""One look at the pins and the machine, for everything that a build folder builds."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

import pinguard
from pinguard import kinds
from pinguard.checking.scope import WAIVE, Scope
from pinguard.cmake.config import Config
from pinguard.cmake.folder import Folder
from pinguard.cmake.project import CMakeProject
from pinguard.kinds.kind import Pin
from pinguard.steps import plan, shadows
from pinguard.system.digest import digest
from pinguard.system.tree import Tree
from pinguard.system.watch import Watch
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Report
from pinguard.values.identity import Observation
from pinguard.values.targets import Target

if TYPE_CHECKING:
    from pinguard.steps.compile import Shortcut


class Survey(NamedTuple):
    scope: Scope
    toolchain: Toolchain
    watch: Watch  # the pins' files and the waivers
    places: dict[str, Observation]  # behind each PINGUARD_<NAME>_ROOT
    plans: dict[str, plan.Plan]  # by unit
    baked: dict[str, str]  # for a unit that runs a generator: the digest that counts if it writes an object
    report: Report
    policy: str  # changes when an unchanged binary could be judged differently
    summary: str  # changes when the build folder must be configured again

    @property
    def warnings(self) -> str:
        return f"{self.report}\n" if self.report.findings else ""


def default_pins(scope: Scope) -> list[Pin]:
    """Each pin, with the value that it has for pinguard_init's platform."""
    pins = scope.pins
    found = {name: pins.declared(name) for name in pins.entries}
    for target in reversed([Target(name, artifact) for name in scope.platforms for artifact in pins.artifacts]):
        found.update(pins.resolve(target))
    return [pin for pin in found.values() if pin.kind.is_stamped]


def take(config: Config, fresh: bool = False) -> Survey:
    watch = Watch()
    watch.add(pinguard.__file__)
    scope = config.scope(Tree(watch))
    toolchain = Toolchain(config.roots, config.remembered, fresh=fresh)
    places = {pin.name: toolchain.observe(pin) for pin in default_pins(scope)}
    plans, baked = {}, {}
    demands: list[object] = []
    for name, unit in config.units.items():
        targets = unit.targets
        for target in targets:
            scope._replace(platforms=(target.platform,), features=target.features).checked().targets(target.artifact)
            demands.append(
                [(pin.name, pin.describe(), pin.accepts, pin.match) for pin in scope.pins.resolve(target).values()]
            )
            demands += scope.pins.provided(target).items()
            demands.append(
                [
                    (rule.id, rule.key, repr(rule.value), rule.program, rule.needs)
                    for rule in scope.pins.rules_for(target)
                ]
            )
        plans[name] = plan.for_targets(scope, targets, toolchain)
        if unit.generator:
            baked[name], plans[name] = plans[name].digest, plan.for_generator(scope, targets, toolchain, unit.generator)
    report = scope.report(finding for planned in plans.values() for finding in planned.findings)
    policy = digest(ascii((demands, watch.getenv(WAIVE) or "")))
    summary = (
        pinguard.__version__,
        policy,
        [(name, seen.location, seen.root, seen.identity) for name, seen in places.items()],
        [*(planned.digest for planned in plans.values()), *baked.values()],
        [(finding.code, finding.subject, finding.waived) for finding in report.findings],
    )
    return Survey(scope, toolchain, watch, places, plans, baked, report, policy, digest(ascii(summary)))


def _shortcut(survey: Survey, config: Config, project: CMakeProject, name: str) -> Shortcut:
    planned, pins = survey.plans[name], survey.scope.pins
    rules = [rule for target in config.units[name].targets for rule in pins.rules_for(target)]
    return {
        "stamp": planned.stamp.encode(),
        "digest": planned.digest,
        "sources": project.sources(pins),
        "baselines": planned.baselines(survey.scope, survey.toolchain),
        "territories": shadows.territories(pins, planned, survey.toolchain),
        "project": project.folders,
        "flag_rules": survey.policy + planned.digest + name
        if any(rule.action.handles("on_flags") for rule in rules)
        else "",
    }


def save(survey: Survey, config: Config, folder: Folder) -> None:
    project = CMakeProject(config, folder)
    units = {name: _shortcut(survey, config, project, name) for name in survey.plans}
    survey.watch.merge(survey.toolchain.search)
    scripts = {(name, seen.location) for one in survey.plans.values() for name, seen in one.used.items() if seen.answer}
    folder.save_state(
        {
            "version": pinguard.__version__,
            "units": units,
            "commands": set(config.commands),
            "listings": {
                one.output: os.path.join(folder.commands, name + ".d") for name, one in config.commands.items()
            },
            "unlisted": {one.output for one in config.commands.values() if not one.depfile_target},
            "baselines": list(survey.toolchain.baselines.values()),
            "scripts": [survey.toolchain.baselines[key] for key in scripts],
            "watch": survey.watch.dump(),
            "sources": project.sources(survey.scope.pins),
            "sub_builds": {one.preload: one.done("build") for one in config.externals.values() if one.is_guarded},
            "is_ninja": not config.reconfigure,
            "roles": kinds.ROLES,
            "warnings": survey.warnings,
        }
    )
