"""What the last survey left for the probe and for the steps, which read it without importing the judge."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pinguard.base import state
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.origins import Layout
from pinguard.freshness.check import Conditions
from pinguard.freshness.sources import Sources
from pinguard.pins.baseline import Baseline

if TYPE_CHECKING:  # the probe needs only the first of these, and a step only the second
    from pinguard.cmake.unchanged import Chores
    from pinguard.steps.job import CompilePlan


class SurveyForProbe(NamedTuple):
    setup_digest: str
    policy_digest: str
    baselines: list[Baseline]
    conditions: dict[str, Conditions]  # what the records of each target set are compared with
    store_id: str
    key_files: dict[str, str]  # the key file of each pinguard_command, by its output
    sources: Sources | None
    preloads: list[str]  # the file that guards each sub-build
    layout: Layout
    chores: Chores


class SurveyForSteps(NamedTuple):
    by_target_set: dict[str, CompilePlan]
    baselines: list[Baseline]  # the toolchain as this build's probe saw it, so that no step asks a program again
    roots: dict[str, str]  # the value of each PINGUARD_<NAME>_ROOT
    roles: dict[str, str]  # the role of each of the pins' programs, such as compiler or generator


def load_plans(folder: Folder, target_set: str) -> SurveyForSteps:
    plans = state.load(folder.plans, SurveyForSteps)
    if plans is None or target_set not in plans.by_target_set:
        raise folder.unconfigured()
    return plans
