"""What the last survey left for the steps of a build."""

from __future__ import annotations

from typing import NamedTuple

from pinguard.base import state
from pinguard.base.errors import PinguardError
from pinguard.cmake.build_folder import Folder
from pinguard.pins.baseline import Baseline
from pinguard.steps.job import CompilePlan


class SurveyForSteps(NamedTuple):
    by_target_set: dict[str, CompilePlan]
    baselines: list[Baseline]  # the toolchain as this build's probe saw it, so that no step asks a program again
    roots: dict[str, str]  # the value of each PINGUARD_<NAME>_ROOT
    roles: dict[str, str]  # of the pins' programs


def unconfigured(folder: Folder) -> PinguardError:
    folder.request_configure()
    return PinguardError("this build folder was not configured to the end; build again")


def load_plans(folder: Folder) -> SurveyForSteps:
    plans = state.load(folder.plans, SurveyForSteps)
    if plans is None:
        raise unconfigured(folder)
    return plans
