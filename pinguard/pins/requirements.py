"""A pin whose value is a requirement of PEP 508, in a requirements file or a pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from pinguard.base import versions
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.fields import suggestion
from pinguard.base.identity import is_commit
from pinguard.base.text import with_plain_newlines
from pinguard.pins import document

_CLAUSE = r"(?:===?|[<>!~]=|[<>])[ \t]*[\w.*+!-]+"


def _lines(content: str) -> Iterator[str]:
    """The lines of a requirements file as pip reads them, less its options."""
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
        return [list(_lines(content)), []]
    data = document.parse(content, file).value
    always = _strings_at(data, "project", "dependencies") + _strings_at(data, "build-system", "requires")
    return [always, _strings_at(data, "project", "optional-dependencies") + _strings_at(data, "dependency-groups")]


def _name_in(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def _lines_for(content: str, name: str, file: str) -> list[list[str]]:
    return [[line for line in group if _name_in(line) == canonicalize_name(name)] for group in _groups(content, file)]


def is_required(content: str, name: str, file: str, with_extras: bool = True) -> bool:
    always, extras = _lines_for(content, name, file)
    return bool(always or (with_extras and extras))


class _Line(NamedTuple):
    requirement: Requirement
    is_always_required: bool

    @property
    def holds(self) -> bool:
        return not self.requirement.marker or self.requirement.marker.evaluate({"extra": ""})


def _all_lines(content: str, name: str, file: str) -> list[_Line]:
    always, extras = _lines_for(content, name, file)
    return [_Line(Requirement(line), line in always) for line in always + extras]


def _exact(specifier: SpecifierSet) -> list[str]:
    return [one.version for one in specifier if one.operator.startswith("==") and "*" not in one.version]


def _specifiers(content: str, name: str, file: str) -> list[SpecifierSet]:
    """The ranges in the lines for this machine, or in all if none is. Extras count only if no other line has one."""
    try:
        lines = _all_lines(content, name, file)
        lines = [line for line in lines if line.holds] or lines
    except (InvalidRequirement, ValueError) as error:
        raise Unreadable(f"{file} has no valid requirement of {name}: {str(error).splitlines()[0]}") from None
    if not lines:
        known = list(
            dict.fromkeys(filter(None, (_name_in(line) for group in _groups(content, file) for line in group)))
        )
        hint = "-r is not followed, so name the other file" if re.search(r"(?m)^\s*-r", content) else ""
        raise Unreadable(f"{file} does not require {name}; {hint or suggestion(name, known)}")
    lines = [line for line in lines if line.requirement.specifier]
    always = [line.requirement.specifier for line in lines if line.is_always_required]
    extras = list(dict.fromkeys(line.requirement.specifier for line in lines))
    if not always and len(extras) > 1 and not any(map(_exact, extras)):  # nobody need install them together
        problem = f"{file} gives {name} the ranges {' and '.join(map(str, extras))} in its extras and groups"
        raise Unreadable(f"{problem}; make one of them exact, or give a `version` in place of `from`")
    return always or extras


def for_other_machines(text: str, name: str, file: str) -> list[str]:
    """The lines for the package that `with_value` leaves alone."""
    content = with_plain_newlines(text)
    read, lines = _specifiers(content, name, file), _all_lines(content, name, file)
    return [str(line.requirement) for line in lines if not line.holds and line.requirement.specifier not in read]


def value(content: str, name: str, file: str) -> str:
    """The commit or the exact version if a line has one, and else a range. Raises `Unreadable` with the message."""
    specifiers = _specifiers(content, name, file)
    urls = (line.requirement.url or "" for line in _all_lines(content, name, file) if line.holds)
    if commits := {found[1] for url in urls if (found := re.search(r"^git\+.*@([^/#]+)(#|$)", url))}:
        if len(commits) > 1:
            raise Unreadable(f"{file} requires {' and '.join(sorted(commits))} of {name}; make those lines agree")
        if is_commit(commit := commits.pop().lower()):
            return commit
    clauses = sorted({str(clause) for one in specifiers for clause in one})
    exact = [version for one in specifiers for version in _exact(one)]
    if not clauses:
        raise Unreadable(f"{file} gives {name} no version; write {name}==VERSION there")
    # 2.10.0+cpu meets ==2.10.0, so the most exact of them must meet all the clauses.
    if exact and not SpecifierSet(",".join(clauses)).contains(max(exact, key=len), prereleases=True):
        fix = "make those lines agree, or give a `version` in place of `from`"
        raise Unreadable(f"{file} requires {' and '.join(clauses)} of {name}, which no version meets; {fix}")
    return max(exact, key=len) if exact else ",".join(clauses)


def with_value(text: str, name: str, file: str, new: str) -> str | None:
    """Replaces the versions that state the value, in the extras too, and keeps all else. None if it cannot.

    The pattern only proposes places. One counts if, once the file is parsed again, a requirement has changed.
    """
    if is_commit(new):
        return re.sub("@" + value(with_plain_newlines(text), name, file), "@" + new, text, flags=re.IGNORECASE)
    specifiers = _specifiers(with_plain_newlines(text), name, file)
    stated = list(filter(_exact, specifiers)) or specifiers
    for bound in specifiers:
        if bound not in stated and (versions.is_range(new) or not bound.contains(new, prereleases=True)):
            problem = f"{file} also requires {name}{bound}, which bump leaves alone"
            raise PinguardError(f"{problem}, so the pin would not be {new}; edit that file by hand")
    wanted = new if versions.is_range(new) else f"=={new}"
    spelled = "[-_.]+".join(map(re.escape, canonicalize_name(name).split("-")))
    pattern = rf"{spelled}[ \t]*(?:\[[^]]*\])?[ \t(]*({_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)"
    for found in reversed(list(re.finditer(pattern, text, re.IGNORECASE))):
        edited = text[: found.start(1)] + wanted + text[found.end(1) :]
        before, after = (_lines_for(with_plain_newlines(one), name, file) for one in (text, edited))
        with suppress(InvalidSpecifier):
            if before != after and SpecifierSet(found[1]) in stated:
                text = edited
    left = set(_specifiers(with_plain_newlines(text), name, file)) - {SpecifierSet(wanted)}
    return text if left.isdisjoint(stated) else None
