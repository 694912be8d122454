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
_OPERATORS = (">=", "<=", "==", "!=", ">", "<")
# Places within one major.minor series: 0.57.dev1 < the series' start < 8.0.RC3 < 8.0.0.
_EARLY, _START, _RC, _NUMBERED = range(4)


class Version(NamedTuple):
    series: tuple[int, int]
    rank: tuple[Any, ...]
    t_build: bool = False  # has no place within its series


def normalize(text: str) -> str:
    """The spelling without the spaces around it and a leading v."""
    text = text.strip()
    return text[1:] if text[:1] in ("v", "V") and text[1:2].isdigit() else text


def _take_numbers(tokens: list[Any]) -> list[int]:
    numbers = []
    while tokens and isinstance(tokens[0], int):
        numbers.append(tokens.pop(0))
    return numbers


def _trimmed(numbers: list[int]) -> tuple[int, ...]:
    while numbers and not numbers[-1]:
        numbers = numbers[:-1]
    return tuple(numbers)


def _take_stage(tokens: list[Any], text: str) -> tuple[int, ...]:
    if tokens[:1] in (["-"], ["_"]) and len(tokens) > 1 and tokens[1] in _STAGES:
        del tokens[0]
    # A dotted b is a build number (25.6.rc1.b108), not a beta.
    if tokens and tokens[0] in _STAGES and not (tokens[0] == "b" and ".b" in text):
        return (_STAGES[tokens.pop(0)], *_take_numbers(tokens))
    return (_FINAL,)


@lru_cache(maxsize=256)
def parse(text: str) -> Version | None:
    """The version that `text` spells, or None."""
    text = normalize(text).lower()
    words = re.findall(r"[0-9]+|[a-z]+|[-_+]", text) if len(text) <= 64 and re.fullmatch(_SPELLING, text) else []
    tokens: list[Any] = [int(word) if word.isdigit() else word for word in words]
    numbers = _take_numbers(tokens)
    if not numbers:
        return None
    series = (numbers[0], numbers[1] if len(numbers) > 1 else 0)
    short = len(numbers) <= 2
    if short and tokens[:1] == ["t"] and len(tokens) > 1 and isinstance(tokens[1], int):
        return Version(series, tuple(map(str, tokens)), t_build=True)

    tier, place = _NUMBERED, numbers[2:]
    if short and tokens[:1] == ["rc"]:
        del tokens[0]
        tier, place = _RC, _take_numbers(tokens)
    stage = _take_stage(tokens, text)
    if short and tier == _NUMBERED and stage != (_FINAL,):
        tier = _EARLY
    if tokens and tokens[0] not in ("b", "_", "+", "post", "spc"):
        return None
    build = tuple(f"{token:>20}" for token in tokens)
    return Version(series, (tier, _trimmed(place), stage, build))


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
    """The lowest version, each bound of the ranges, and versions just above it."""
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
