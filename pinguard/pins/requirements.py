"""A pin whose value is a requirement of PEP 508, in a requirements file or a pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from pinguard.pins import document
from pinguard.system.text import with_plain_newlines
from pinguard.values import versions
from pinguard.values.errors import Unreadable
from pinguard.values.fields import suggestion

_CLAUSE = r"(?:===?|[<>!~]=|[<>])[ \t]*[\w.*+!-]+"


def _lines(content: str) -> Iterator[str]:
    """As pip reads them, less its options."""
    for line in re.sub(r"\\\n", "", re.sub(r"(?m)(^|[ \t])#.*", "", content)).split("\n"):
        yield re.split(r"(?:^|\s)--?[A-Za-z]", line, maxsplit=1)[0].strip()


def _strings_at(value: Any, *keys: str) -> list[str]:
    """Every string under those keys, at any depth."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, (dict, list)):
        return [one for item in (value.values() if isinstance(value, dict) else value) for one in _strings_at(item)]
    return [value.strip()] if isinstance(value, str) else []


def _groups(content: str, file: str) -> list[list[str]]:
    """What is always required; and then what is required only with an extra."""
    if not file.endswith(".toml"):
        return [list(_lines(content))]
    data = document.parse(content, file).value
    always = _strings_at(data, "project", "dependencies") + _strings_at(data, "build-system", "requires")
    return [always, _strings_at(data, "project", "optional-dependencies") + _strings_at(data, "dependency-groups")]


def _name_in(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def _lines_for(content: str, name: str, file: str) -> list[list[str]]:
    return [[line for line in group if _name_in(line) == canonicalize_name(name)] for group in _groups(content, file)]


def is_required(content: str, name: str, file: str) -> bool:
    return any(_lines_for(content, name, file))


def _all_requirements(content: str, name: str, file: str) -> list[tuple[Requirement, bool]]:
    """Each line for one package, and whether its marker holds on this machine."""
    lines = next(filter(None, _lines_for(content, name, file)), [])
    if not lines:
        known = list(
            dict.fromkeys(filter(None, (_name_in(line) for group in _groups(content, file) for line in group)))
        )
        hint = "-r is not followed, so name the other file" if re.search(r"(?m)^\s*-r", content) else ""
        raise Unreadable(f"{file} does not require {name}; {hint or suggestion(name, known)}")
    try:
        return [(one, not one.marker or one.marker.evaluate({"extra": ""})) for one in map(Requirement, lines)]
    except (InvalidRequirement, ValueError) as error:
        raise Unreadable(f"{file} has no valid requirement of {name}: {str(error).splitlines()[0]}") from None


def _requirements(content: str, name: str, file: str) -> list[Requirement]:
    """Those for this machine; or all, if none is."""
    found = _all_requirements(content, name, file)
    return [one for one, holds in found if holds] or [one for one, _ in found]


def for_other_machines(text: str, name: str, file: str) -> list[str]:
    """The lines for the package that `with_value` leaves alone."""
    content = with_plain_newlines(text)
    read = [one.specifier for one in _requirements(content, name, file)]
    return [str(one) for one, _ in _all_requirements(content, name, file) if one.specifier not in read]


def value(content: str, name: str, file: str) -> str:
    """A version, or a range. Raises `Unreadable` with the whole message."""
    clauses = sorted({str(clause) for one in _requirements(content, name, file) for clause in one.specifier})
    exact = {clause.lstrip("=") for clause in clauses if clause.startswith("==") and "*" not in clause}
    if not clauses:
        raise Unreadable(f"{file} gives {name} no version; write {name}==VERSION there")
    # 2.10.0+cpu meets ==2.10.0, so the most exact of them must meet all the clauses.
    if exact and not SpecifierSet(",".join(clauses)).contains(max(exact, key=len), prereleases=True):
        fix = "make those lines agree, or give a `version` in place of `from`"
        raise Unreadable(f"{file} requires {' and '.join(clauses)} of {name}, which no version meets; {fix}")
    return max(exact, key=len) if exact else ",".join(clauses)


def with_value(text: str, name: str, file: str, new: str) -> str | None:
    """Replaces the versions that `value` reads, in the extras too, and keeps all else. None if it cannot.

    The pattern only proposes places. One counts if, once the file is parsed again, a requirement has changed.
    """
    content = with_plain_newlines(text)
    read = [one.specifier for one in _requirements(content, name, file)]
    wanted = new if versions.is_range(new) else f"=={new}"
    spelled = "[-_.]+".join(map(re.escape, canonicalize_name(name).split("-")))
    pattern = rf"{spelled}[ \t]*(?:\[[^]]*\])?[ \t(]*({_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)"
    for found in reversed(list(re.finditer(pattern, text, re.IGNORECASE))):
        edited = text[: found.start(1)] + wanted + text[found.end(1) :]
        before, after = (_lines_for(with_plain_newlines(one), name, file) for one in (text, edited))
        with suppress(InvalidSpecifier):
            if before != after and SpecifierSet(found[1]) in read:
                text = edited
    left = {one.specifier for one in _requirements(with_plain_newlines(text), name, file)}
    return text if left <= {SpecifierSet(wanted), SpecifierSet()} else None
