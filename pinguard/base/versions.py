"""Huawei's version spellings: equality, order and ranges.

PEP 440 cannot serve: 8.3.RC1 is a production release that satisfies >=8.3, and neither T-builds
nor RC1.alpha002 parse under it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

_STAGES = {"dev": 0, "alpha": 1, "a": 1, "beta": 2, "b": 2, "rc": 3}
_FINAL = 4
_SPELLING = r"[0-9a-z]+([-._+][0-9a-z]+)*"
# What follows major.minor is a T-build's number; or an RC or more numbers, then a pre-release, then a build.
# A b after a dot or a pre-release begins a build (25.6.rc1.b108), and any other is a beta.
_PARTS = (
    r"\d+(?:\.\d+)?(?:\.?(?P<t_build>t\.?\d.*)"
    r"|(?:\.?rc(?![a-z])(?P<rc>[\d.]*)|(?P<patch>[\d.]*))"
    r"(?:[-_]?(?P<stage>dev|alpha|a|beta|rc|(?<!\.)b)(?![a-z])(?P<number>[\d.]*))?"
    r"(?P<build>(?:(?(stage)b|(?<=\.)b)|post|spc)(?![a-z]).*|[_+].*|))"
)
_OPERATORS = (">=", "<=", "==", "!=", ">", "<")
# Places within one major.minor series: 0.57.dev1 < the series' start < 8.0.RC3 < 8.0.0.
_EARLY, _START, _RC, _NUMBERED = range(4)


class Version(NamedTuple):
    series: tuple[int, ...]
    rank: tuple[Any, ...]
    t_build: bool = False  # a T-build cannot be ordered against other versions of its series


def normalize(text: str) -> str:
    """The spelling without the spaces around it and a leading v."""
    text = text.strip()
    return text[1:] if text[:1] in ("v", "V") and text[1:2].isdigit() else text


def _words(text: str) -> tuple[str, ...]:
    """The numbers, words and signs in `text`, padded so that numbers sort by their value."""
    return tuple(f"{int(word) if word.isdigit() else word:>64}" for word in re.findall(r"[0-9]+|[a-z]+|[-_+]", text))


@lru_cache(maxsize=256)
def parse(text: str) -> Version | None:
    """The version that `text` spells, or None."""
    text = normalize(text).lower()
    parts = re.fullmatch(_PARTS, text) if len(text) <= 64 and re.fullmatch(_SPELLING, text) else None
    if parts is None:
        return None
    if parts["t_build"]:
        return Version(series(text), _words(parts["t_build"]), t_build=True)
    place = _words(parts["rc"] or parts["patch"] or "")
    tier = _NUMBERED if parts["rc"] is None else _RC
    if tier == _NUMBERED and parts["stage"] and not place:
        tier = _EARLY
    while place and not int(place[-1]):
        place = place[:-1]
    stage = _STAGES.get(parts["stage"], _FINAL), _words(parts["number"] or "")
    return Version(series(text), (tier, place, stage, _words(parts["build"])))


def same(left: str, right: str) -> bool:
    if left.lower() == right.lower():
        return True
    version = parse(left)
    return version is not None and version == parse(right)


def compare(left: Version, right: Version) -> int | None:
    """-1, 0 or 1; None where a T-build meets another version of its series."""
    if left == right:
        return 0
    if left.series != right.series:
        return -1 if left.series < right.series else 1
    if left.t_build or right.t_build:
        return None
    return -1 if left.rank < right.rank else 1


def precedence(left: str, right: str) -> int | None:
    one, other = parse(left), parse(right)
    return compare(one, other) if one and other else None


def series(text: str) -> tuple[int, ...]:
    """major.minor, however the rest is spelled."""
    found = re.match(r"(\d+)(?:\.(\d+))?", normalize(text).rpartition("!")[2])
    return (int(found[1]), int(found[2] or 0)) if found else ()


def is_range(spec: str) -> bool:
    return spec.startswith((*_OPERATORS, "~="))


def around_bounds(specs: Iterable[str]) -> list[str]:
    """Sample versions for testing the ranges in `specs`: the lowest, each bound, and one just above each bound."""
    bounds = [part.strip("<>=!~vV .*") for spec in specs if is_range(spec) for part in spec.split(",")]
    bounds += [re.split(r"\.?[^0-9.]", bound)[0] for bound in bounds]
    return ["0", *(bound + more for bound in bounds for more in ("", ".0.0.1"))]


def clauses(spec: str) -> list[tuple[str, str]]:
    parts = (re.split(f"^({'|'.join(_OPERATORS)}|)", part.strip(), maxsplit=1) for part in spec.split(","))
    return [(operator, normalize(bound)) for _, operator, bound in parts]


def is_spec(spec: str) -> bool:
    """Whether `spec` is one version or a range."""
    if not is_range(spec):
        return parse(spec) is not None
    return all(operator and parse(bound) for operator, bound in clauses(spec))


def _meets(version: Version, operator: str, text: str) -> bool | None:
    bound = parse(text)
    assert bound is not None
    if operator in ("==", "!="):
        return (version == bound) == (operator == "==")
    if operator in (">=", "<") and text.count(".") <= 1 and text.replace(".", "").isdigit():
        # ">=8.3" and "<9.2" name the start of a series, which precedes its RCs, betas and T-builds.
        bound = Version(bound.series, (_START,))
        if version.t_build:
            version = Version(version.series, (_START,))
    order = compare(version, bound)
    if order is None:
        return None
    return {">=": order >= 0, "<=": order <= 0, ">": order > 0, "<": order < 0}[operator]


def satisfies(text: str, spec: str) -> bool | None:
    """Whether the version `text` meets `spec`; None if that cannot be decided."""
    if not is_range(spec):
        return same(text, spec)
    version = parse(text)
    if version is None:
        return None
    answers = [_meets(version, operator, bound) for operator, bound in clauses(spec)]
    if False in answers:
        return False
    return None if None in answers else True
