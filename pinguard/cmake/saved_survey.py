"""What the last survey left for the probe, which reads it without importing the judge."""

from __future__ import annotations

from typing import NamedTuple

from pinguard.cmake.origins import Layout
from pinguard.cmake.unchanged import Chores
from pinguard.freshness.check import Conditions
from pinguard.freshness.sources import Sources
from pinguard.pins.baseline import Baseline


class SurveyForProbe(NamedTuple):
    setup_digest: str
    baselines: list[Baseline]
    scripts: list[Baseline]  # those whose program is a script, which each build asks again
    conditions: dict[str, Conditions]  # what the records of each target set are compared with
    store_id: str
    key_files: dict[str, str]  # the key file of each pinguard_command, by its output
    sources: Sources | None
    preloads: list[str]  # the file that guards each sub-build
    layout: Layout
    chores: Chores
