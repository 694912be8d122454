"""Targets, the conditions that select them, and the chips that their platforms stand for.

A *SoC* is one model, such as Ascend910B3. Its *short name*, such as ascend910b, is that of the folder in which an
operator package keeps kernels for it. A *family* is all that runs the same device code: an ELF header and a compiler's
options tell no more than that, and so cannot tell an A2 from an A3.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, Optional

PLATFORMS = ("a2a3", "a2a3sim", "a5", "a5sim")
RUNTIME = "runtime"
KERNEL = "kernel"

DEFAULT_SOCS = {"a2a3": ("Ascend910B[1-4]*", "Ascend910_93*"), "a5": ("Ascend950*", "Ascend910_95*")}
SOME_A3 = "Ascend910"  # all that npu-smi says of any A3


class Target(NamedTuple):
    platform: str
    artifact: str
    features: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.platform} {self.artifact}" + "".join(f" +{name}" for name in sorted(self.features))


class When(NamedTuple):
    """A condition on targets. Each field must match by one of its items, and an empty field matches every target."""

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
    """The platforms that run on a real chip."""
    return [platform for platform in platforms if not is_simulator(platform)]


def chip_of(platform: str) -> str:
    """a5 for both a5 and a5sim."""
    return platform.removesuffix("sim")


class Series(NamedTuple):
    """The SoCs whose names begin alike."""

    short_names: tuple[str, ...]
    family: str
    socs: str  # a glob for its SoCs, which also matches those that are newer than `known`
    known: str  # the endings that follow `stem` in the names of the known SoCs
    stem: str


_SERIES = (
    Series(("ascend910b",), "a2a3", "Ascend910B[1-4]*", "1 2 2C 3 4 4-1", "Ascend910B"),
    Series(("ascend910_93",), "a2a3", "Ascend910_93*", "62 63 72 81 82 91 92", "Ascend910_93"),
    Series(("ascend950", "ascend910_95"), "a5", "Ascend950*", "DT_9571 DT_9581 PR_9579 PR_9589 PR_9599", "Ascend950"),
    Series(("ascend950", "ascend910_95"), "a5", "Ascend910_95*", "79 89 99", "Ascend910_95"),  # its earlier name
    Series(("ascend350",), "a5", "Ascend350*", "354f 355e", "Ascend350_"),
    Series(("ascend960dt",), "960DT", "Ascend960DT*", "DT DT_", "Ascend960"),
    Series(("ascend960pr",), "960PR", "Ascend960PR*", "PR PR_", "Ascend960"),
    Series(("ascend310p",), "310P", "Ascend310P*", "1 3 5 7", "Ascend310P"),
    Series(("ascend310b",), "310B", "Ascend310B*", "1 2 3 4", "Ascend310B"),
    Series(("ascend910",), "910", "Ascend910[ABP]*", "A B PremiumA ProA ProB", "Ascend910"),
)
FAMILIES = {name: series.family for series in _SERIES for name in series.short_names}  # by short name


def soc_matches(soc: str, globs: Iterable[str]) -> bool:
    """Whether a glob matches the SoC. Build scripts spell a SoC in lower case, and npu-smi without its first word.

    Under one edition of the driver, npu-smi says A2G3 for a 910B3, and I2 for a 310P.
    """
    model = soc.strip().lower().removeprefix("ascend")
    name = "ascend" + ("310p" if model == "i2" else model.replace("a2g", "910b"))
    return any(fnmatchcase(name, glob.lower()) for glob in globs)


def series_of(soc: str) -> Optional[Series]:
    return next((series for series in _SERIES if soc_matches(soc, [series.socs])), None)


def series_matching(globs: Iterable[str]) -> list[Series]:
    """The series with a SoC that one of the globs can match. Empty for chips that pinguard does not know."""
    globs = list(globs)
    named = {series_of(glob.partition("*")[0].partition("[")[0]) for glob in globs}
    # "Ascend910B" is a 910, but a glob that begins so means a later series.
    named = {series for series in named if series and series.family != "910"}
    return [
        series
        for series in _SERIES
        if series in named or any(soc_matches(series.stem + ending, globs) for ending in series.known.split())
    ]


class Chip(NamedTuple):
    """What is known of the chip that a binary is to run on: its model, or only its series."""

    name: str
    series: Optional[Series]
    is_a_model: bool = True

    @classmethod
    def named(cls, soc: str) -> "Chip":
        """The chip with this name.

        npu-smi lists an A3 as Ascend910. It lists the first 910 without the prefix, as 910A or 910B.
        """
        name = "Ascend910_93" if soc == SOME_A3 else soc
        return cls(name, series_of(name))

    def is_among(self, globs: Iterable[str]) -> bool:
        """Whether one of the globs matches this model, or some model of this series."""
        if self.is_a_model or self.series is None:
            return soc_matches(self.name, globs)
        return any(one.short_names == self.series.short_names for one in series_matching(globs))
