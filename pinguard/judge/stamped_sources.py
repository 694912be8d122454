"""Judging stamps' sources: against each other, and against what the files are now.

A stamp's sources are the project's own files that its step read, each with a digest of its content. A binary is `stale`
if one of them has changed since, or a file that counts though no tool listed it. It is `mixed` if two of its parts, or
it and another binary, read different contents of one file.
"""

from __future__ import annotations

from collections.abc import Mapping

from pinguard.base.findings import BUILD_COMMAND, REBUILD, Finding, first_few
from pinguard.binaries.facts import APPEARED, CHANGED, GONE, Changes
from pinguard.binaries.stamp import Entries

_SUBJECT = "sources"


def _mixed(reason: str) -> Finding:
    return Finding("mixed", _SUBJECT, reason, f"rebuild the older part {BUILD_COMMAND}")


def mixed_within(entries: Entries) -> list[Finding]:
    contents = dict(entries)
    if len(contents) == len(entries):
        return []
    clashing = {name for name, content in entries if contents[name] != content}
    return [_mixed(f"its parts read different contents of {first_few(sorted(clashing))}")]


def mixed_between(entries: Entries, earlier: Mapping[str, tuple[str, str]]) -> list[Finding]:
    """`earlier` has the digest of each file, and the first binary that read it."""
    clashes: dict[str, list[str]] = {}
    for name, content in entries:
        earlier_content, binary = earlier.get(name, (content, ""))
        if earlier_content != content:
            clashes.setdefault(binary, []).append(name)
    return [
        _mixed(f"it read other contents of {first_few(sorted(names))} than {other} did")
        for other, names in clashes.items()
    ]


def unknown() -> Finding:
    return Finding("stale", _SUBJECT, "built with no record of the project's sources", REBUILD)


def stale(changes: Changes) -> list[Finding]:
    if not any(changes):
        return []
    found = {**changes.untraced, **changes.read}
    groups = {how: sorted(name for name in found if found[name] == how) for how in (CHANGED, GONE, APPEARED)}
    reason = ", and ".join(f"{first_few(names)} {how}" for how, names in groups.items() if names)
    reason += " since it was built"
    first, fix = min(changes.read or changes.untraced), REBUILD
    if not changes.read and not first.endswith("/"):
        fix += f'; if no build can depend on {first}, add "!{first}" to `sources`'
    return [Finding("stale", _SUBJECT, reason, fix, found=first)]
