"""Judging stamps' sources: against each other, and against what the files are now.

A stamp's sources are the project's own files that its step read, each with a digest of its content. A binary is `stale`
if one of them has changed since. It is `mixed` if two of its parts, or it and another binary, read different contents
of one file.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pinguard.stamps.stamp import Stamp
from pinguard.values.findings import BUILD_COMMAND, REBUILD, Finding

SUBJECT = "sources"
Entries = frozenset[tuple[str, str]]  # relative path and digest
_NAMED = 3


def by_project(stamps: Iterable[Stamp]) -> dict[str, Entries]:
    """The sources of all the stamps, joined for each project."""
    sources: dict[str, list[Entries]] = {}
    for stamp in stamps:
        if stamp.sources is not None:
            sources.setdefault(stamp.project, []).append(stamp.sources)
    return {project: frozenset().union(*parts) for project, parts in sources.items()}


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    text = ", ".join(listed[:_NAMED])
    if len(listed) > _NAMED:
        text += f" and {len(listed) - _NAMED} more"
    return text


def _mixed(reason: str) -> Finding:
    return Finding("mixed", SUBJECT, reason, f"rebuild the older part {BUILD_COMMAND}")


def mixed_within(entries: Entries) -> list[Finding]:
    contents = dict(entries)
    if len(contents) == len(entries):
        return []
    clashing = {name for name, content in entries if contents[name] != content}
    return [_mixed(f"its parts read different contents of {_some(clashing)}")]


def mixed_between(entries: Entries, earlier: Mapping[str, tuple[str, str]]) -> list[Finding]:
    """`earlier` has the digest of each file, and the first binary that read it."""
    clashes: dict[str, list[str]] = {}
    for name, content in entries:
        if name in earlier:
            earlier_content, binary = earlier[name]
            if earlier_content != content:
                clashes.setdefault(binary, []).append(name)
    return [_mixed(f"it read other contents of {_some(names)} than {other} did") for other, names in clashes.items()]


def unknown() -> Finding:
    return Finding("stale", SUBJECT, "built with no record of the project's sources", REBUILD)


def stale(now: Mapping[str, str | None]) -> list[Finding]:
    """`now` has each of a stamp's sources that differs: its digest, or None if it is gone."""
    if not now:
        return []
    changed = [name for name, content in now.items() if content is not None]
    gone = [name for name, content in now.items() if content is None]
    parts = []
    if changed:
        parts.append(f"{_some(changed)} changed")
    if gone:
        parts.append(f"{_some(gone)} went missing")
    return [Finding("stale", SUBJECT, f"{', and '.join(parts)} since it was built", REBUILD, found=min(now))]
