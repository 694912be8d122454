"""A pin whose value is a requirement of PEP 508, in a requirements file or a pyproject.toml."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from pinguard.base import versions
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.fields import suggestion
from pinguard.base.identity import is_commit
from pinguard.base.text import with_plain_newlines
from pinguard.pins import document

_CLAUSE = r"(?:===?|[<>!~]=|[<>])[ \t]*[\w.*+!-]+"


def _strings_at(value: Any, *keys: str) -> list[str]:
    """Every string under those keys, at any depth."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, (dict, list)):
        return [one for item in (value.values() if isinstance(value, dict) else value) for one in _strings_at(item)]
    return [value.strip()] if isinstance(value, str) else []


def _groups(content: str, file: str) -> tuple[list[str], list[str]]:
    """The file's requirements in two lists: those that always apply, and those of extras and dependency groups."""
    content = with_plain_newlines(content)
    if not file.endswith(".toml"):  # pip's comments, continued lines and options
        lines = re.sub(r"\\\n", "", re.sub(r"(?m)(^|[ \t])#.*", "", content)).split("\n")
        return [re.split(r"(?:^|\s)--?[A-Za-z]", line, maxsplit=1)[0].strip() for line in lines], []
    data = document.parse(content, file).value
    always = _strings_at(data, "project", "dependencies") + _strings_at(data, "build-system", "requires")
    return always, _strings_at(data, "project", "optional-dependencies") + _strings_at(data, "dependency-groups")


def _name_in(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def lines_for(content: str, name: str, file: str) -> list[list[str]]:
    """The lines of the two `_groups` that name the package."""
    return [[line for line in group if _name_in(line) == canonicalize_name(name)] for group in _groups(content, file)]


def _holds(line: Requirement) -> bool:
    return not line.marker or line.marker.evaluate({"extra": ""})


def _exact(specifier: SpecifierSet) -> list[str]:
    return [one.version for one in specifier if one.operator.startswith("==") and "*" not in one.version]


def _read(content: str, name: str, file: str) -> tuple[list[Requirement], list[SpecifierSet]]:
    """All requirements of the package, and the ranges that count.

    Those are the ranges of the requirements for this machine, or of all requirements if none is for this machine. The
    ranges of extras count only if no other requirement has one.
    """
    try:
        always, extras = (list(map(Requirement, group)) for group in lines_for(content, name, file))
        counted = list(filter(_holds, always + extras)) or always + extras
    except ValueError as error:
        raise Unreadable(f"{file} has no valid requirement of {name}: {str(error).splitlines()[0]}") from None
    if not counted:
        known = dict.fromkeys(filter(None, (_name_in(line) for group in _groups(content, file) for line in group)))
        hint = "-r is not followed, so name the other file" if re.search(r"(?m)^\s*-r", content) else ""
        raise Unreadable(f"{file} does not require {name}; {hint or suggestion(name, known)}")
    required = [line.specifier for line in counted if line.specifier and line in always]
    optional = list(dict.fromkeys(line.specifier for line in counted if line.specifier))
    if not required and len(optional) > 1 and not any(map(_exact, optional)):  # extras need not be installed together
        problem = f"{file} gives {name} the ranges {' and '.join(map(str, optional))} in its extras and groups"
        raise Unreadable(f"{problem}; make one of them exact, or give a `version` in place of `from`")
    return always + extras, required or optional


def for_other_machines(text: str, name: str, file: str) -> list[str]:
    """The lines for the package that `with_value` leaves alone."""
    lines, specifiers = _read(text, name, file)
    return [str(line) for line in lines if not _holds(line) and line.specifier not in specifiers]


def value(content: str, name: str, file: str) -> str:
    """The commit or the exact version if a requirement has one, and else a range. Raises `Unreadable`."""
    lines, specifiers = _read(content, name, file)
    urls = (line.url or "" for line in lines if _holds(line))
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
    """`text` with `new` in place of the versions that state the pin's value, in the extras too. None if that fails.

    The pattern only finds candidates. A candidate is replaced only if parsing the result shows that a requirement of
    the package has changed.
    """
    if is_commit(new):
        return re.sub("@" + value(text, name, file), "@" + new, text, flags=re.IGNORECASE)
    _, specifiers = _read(text, name, file)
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
        with suppress(InvalidSpecifier):
            if lines_for(text, name, file) != lines_for(edited, name, file) and SpecifierSet(found[1]) in stated:
                text = edited
    left = set(_read(text, name, file)[1]) - {SpecifierSet(wanted)}
    return text if left.isdisjoint(stated) else None
