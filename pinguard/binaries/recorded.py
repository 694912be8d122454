"""What stamps say of a project's own files, joined over all the parts of a binary."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pinguard.binaries.facts import Facts
from pinguard.binaries.stamp import Stamp

Entries = frozenset[tuple[str, str]]  # the name and the digest of each file that was read


class Recorded(NamedTuple):
    """What one or several stamps say of one project's files."""

    entries: Entries = frozenset()
    facts: Facts = frozenset()


def by_project(stamps: Iterable[Stamp]) -> dict[str, Recorded]:
    groups: dict[str, list[Stamp]] = {}
    for stamp in stamps:
        if stamp.sources is not None:
            groups.setdefault(stamp.project, []).append(stamp)
    return {
        project: Recorded(
            frozenset().union(*(stamp.sources or () for stamp in group)),
            frozenset().union(*(stamp.untraced for stamp in group)),
        )
        for project, group in groups.items()
    }
