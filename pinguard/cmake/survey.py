"""One look at the pins and the machine, for everything that a build folder builds."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import pinguard
from pinguard.cmake.config import Config
from pinguard.cmake.folder import Folder
from pinguard.judge.scope import WAIVE, Scope
from pinguard.steps import plan, shadows
from pinguard.system.digest import digest
from pinguard.system.tree import Tree
from pinguard.system.watch import Watch
from pinguard.toolchain import locate
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Report
from pinguard.values.pin import DRIVER, PTOAS, Identity, Observation, Pin
from pinguard.values.targets import Target


class Survey(NamedTuple):
    scope: Scope
    toolchain: Toolchain
    watch: Watch  # the pins' files and the waivers
    places: dict[str, Observation]  # behind each PINGUARD_<NAME>_ROOT
    plans: dict[str, plan.Plan]  # by unit
    report: Report
    policy: str  # changes when an unchanged binary could be judged differently
    summary: str  # changes when the build folder must be configured again

    @property
    def warnings(self) -> str:
        return f"{self.report}\n" if self.report.findings else ""

    @property
    def memory(self) -> dict[str, tuple[str, str]]:
        """The locations that came from the environment, which a later build may lack."""
        return {
            name: (seen.location, seen.origin.removesuffix(locate.REMEMBERED))
            for name, seen in self.places.items()
            if seen.identity and seen.origin not in (locate.EXPLICIT, locate.PATH_KEY, locate.SYNCED)
        }


def default_pins(scope: Scope) -> list[Pin]:
    """Each pin, with the value that it has for pinguard_init's platform."""
    pins = scope.pins
    found = {name: pins.declared(name) for name in pins.entries if name != DRIVER}
    for target in reversed([Target(name, artifact) for name in scope.platforms for artifact in pins.artifacts]):
        found.update(pins.resolve(target))
    return [pin for pin in found.values() if pin.name != DRIVER]


def take(config: Config, ask_ptoas: bool = False) -> Survey:
    watch = Watch()
    watch.add(pinguard.__file__)
    scope = config.scope(Tree(watch))
    toolchain = config.toolchain(ask_ptoas)
    places = {pin.name: toolchain.observe(pin) for pin in default_pins(scope)}
    plans = {}
    demands: list[object] = []
    for name, unit in config.units.items():
        targets = config.targets(name)
        for target in targets:
            scope._replace(platforms=(target.platform,), features=target.features).checked().targets(target.artifact)
            demands.append([(pin.name, pin.accepts, pin.match) for pin in scope.pins.resolve(target).values()])
            demands.append([(rule.id, rule.key, repr(rule.value)) for rule in scope.pins.rules_for(target)])
        plans[name] = (plan.for_ptoas if unit["runs_ptoas"] else plan.for_targets)(scope, targets, toolchain)
    report = scope.report(finding for planned in plans.values() for finding in planned.findings)
    policy = digest(ascii((demands, watch.getenv(WAIVE) or "")))
    summary = (
        pinguard.__version__,
        policy,
        [(name, seen.location, seen.root, seen.identity) for name, seen in places.items()],
        [planned.digest for planned in plans.values()],
        [(finding.code, finding.subject, finding.waived) for finding in report.findings],
    )
    return Survey(scope, toolchain, watch, places, plans, report, policy, digest(ascii(summary)))


def _unit(survey: Survey, config: Config, name: str) -> dict[str, Any]:
    planned, pins = survey.plans[name], survey.scope.pins
    rules = [rule for target in config.targets(name) for rule in pins.rules_for(target)]
    return {
        "stamp": planned.stamp.encode(),
        "uses": [(seen.name, seen.location) for seen in planned.used.values() if seen.name != PTOAS],
        "chart": shadows.chart(pins, planned.used, survey.toolchain, config.project),
        "judges_flags": any(rule.action.handles("on_flags") for rule in rules),
    }


def save(survey: Survey, config: Config, folder: Folder) -> None:
    """Writes the survey as plain data, which the probe and the launcher read without importing the judge."""
    units = {name: _unit(survey, config, name) for name in survey.plans}
    watch = Watch()
    for part in (survey.watch, survey.toolchain.search):
        watch.merge(part)
    ptoas = next((planned.used[PTOAS] for planned in survey.plans.values() if PTOAS in planned.used), None)
    folder.save_state(
        {
            "units": units,
            "commands": set(config.commands),
            "listings": [
                (command["output"], os.path.join(folder.commands, name + ".d"))
                for name, command in config.commands.items()
                if not command["depfile-target"]
            ],
            "seen": {
                key: (tuple(seen._replace(identity=seen.identity and tuple(seen.identity))), one.dump())  # type: ignore[arg-type]
                for key, (seen, one) in survey.toolchain.seen.items()
            },
            "watch": watch.dump(),
            "ptoas": (ptoas.source, ptoas.answer) if ptoas and ptoas.answer else None,
            "policy": survey.policy,
            "warnings": survey.warnings,
        }
    )


def saved_toolchain(config: Config, state: dict[str, Any]) -> Toolchain:
    """The toolchain as this build's probe saw it, so that no step asks git or ptoas again."""
    toolchain = config.toolchain()
    for key, (fields, dump) in state["seen"].items():
        seen = Observation(*fields)
        toolchain.seen[key] = seen._replace(identity=seen.identity and Identity(*seen.identity)), Watch(dump)
    return toolchain
