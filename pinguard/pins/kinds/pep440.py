"""Versions in the order of PEP 440. Plain exact pins are compared without packaging, which is slow to import."""

from __future__ import annotations

from pinguard.base import versions


def precedence(left: str, right: str) -> int | None:
    from packaging.version import InvalidVersion, Version

    try:
        one, other = Version(left), Version(right)
    except InvalidVersion:
        return None
    return (one > other) - (one < other)


def same(left: str, right: str) -> bool:
    if versions.same(left, right):
        return True
    are_plain = (left + right).replace(".", "").isdigit()
    return not are_plain and precedence(left, right) == 0


def satisfies(text: str, spec: str) -> bool | None:
    """Whether the version `text` meets `spec`. None if PEP 440 cannot read one of them."""
    if not versions.is_range(spec):
        return same(text, spec)
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    try:
        wanted = SpecifierSet(",".join(map("".join, versions.clauses(spec))))
        return wanted.contains(Version(text), prereleases=True)  # the default differs between releases of packaging
    except ValueError:
        return None
