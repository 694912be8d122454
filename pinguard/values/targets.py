"""Targets, and the conditions that select them."""

from collections.abc import Iterable
from typing import NamedTuple

PLATFORMS = ("a2a3", "a2a3sim", "a5", "a5sim")
RUNTIME = "runtime"
KERNEL = "kernel"


class Target(NamedTuple):
    platform: str
    artifact: str
    features: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.platform} {self.artifact}" + "".join(f" +{name}" for name in sorted(self.features))


class When(NamedTuple):
    """All keys must match, by any of their items. An empty key matches everything."""

    platform: tuple[str, ...] = ()
    artifact: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()

    def matches(self, target: Target) -> bool:
        return (
            (not self.platform or target.platform in self.platform)
            and (not self.artifact or target.artifact in self.artifact)
            and (not self.feature or not target.features.isdisjoint(self.feature))
        )


def is_simulator(platform: str) -> bool:
    return platform.endswith("sim")


def onboard(platforms: Iterable[str]) -> list[str]:
    """Those that run on a real chip."""
    return [platform for platform in platforms if not is_simulator(platform)]


def chip_of(platform: str) -> str:
    """a5 for both a5 and a5sim."""
    return platform.removesuffix("sim")
