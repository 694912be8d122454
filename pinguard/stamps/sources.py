"""Putting the names and digests of a project's own files into stamps, each of which has a size limit."""

from __future__ import annotations

import json
from collections.abc import Iterable

from pinguard.stamps.notes import MAX_STAMP
from pinguard.stamps.stamp import Stamp


def with_sources(stamp: Stamp, project: str, entries: Iterable[tuple[str, str]]) -> list[Stamp]:
    """As many copies of `stamp` as it takes to hold `entries`, which are names and digests."""
    empty = stamp._replace(project=project, sources=frozenset())
    room = MAX_STAMP - len(empty.encode())
    parts: list[dict[str, str]] = [{}]
    used = 0
    for name, content in sorted(entries):
        size = len(json.dumps(name)) + len(content) + len(':"",')
        # Two contents of one file must both show, and a JSON object holds a name once.
        if parts[-1] and (used + size > room or name in parts[-1]):
            parts.append({})
            used = 0
        parts[-1][name] = content
        used += size
    return [empty._replace(sources=frozenset(part.items())) for part in parts]


def merged(stamps: Iterable[Stamp]) -> list[Stamp]:
    """Stamps that say the same, but name each source once. Hundreds of objects may have read the same headers."""
    steps: dict[Stamp, None] = {}
    entries: dict[str, set[tuple[str, str]]] = {}  # by project
    for stamp in stamps:
        if stamp.sources is None:
            steps[stamp] = None
        else:
            steps[stamp._replace(sources=frozenset())] = None
            entries.setdefault(stamp.project, set()).update(stamp.sources)
    result = []
    for stamp in steps:
        is_first_of_its_project = stamp.sources is not None and stamp.project in entries
        result += with_sources(stamp, stamp.project, entries.pop(stamp.project)) if is_first_of_its_project else [stamp]
    return result
