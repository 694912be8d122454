"""Putting what is known of a project's own files into stamps, each of which has a size limit."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from pinguard.stamps.facts import Fact, Facts
from pinguard.stamps.notes import MAX_STAMP
from pinguard.stamps.recorded import Entries, Recorded, by_project
from pinguard.stamps.stamp import Stamp


def _parts_of_entries(entries: Entries, room: int) -> Iterator[Entries]:
    part: dict[str, str] = {}
    used = 0
    for name, content in sorted(entries):
        size = len(json.dumps(name)) + len(content) + len(':"",')
        # Two contents of one file must both show, and a JSON object holds a name once.
        if part and (used + size > room or name in part):
            yield frozenset(part.items())
            part, used = {}, 0
        part[name] = content
        used += size
    yield frozenset(part.items())


def _parts_of_facts(facts: Facts, room: int) -> Iterator[Facts]:
    part: list[Fact] = []
    used = 0
    last_heading = None
    for kind, where, what in sorted(facts):
        size = len(json.dumps(what)) + len(",")
        heading_size = len(json.dumps((kind, where))) + len('"untraced":{:{:[]},},')
        if part and used + size + heading_size > room:
            yield frozenset(part)
            part, used, last_heading = [], 0, None
        used += size if (kind, where) == last_heading else size + heading_size
        part.append((kind, where, what))
        last_heading = kind, where
    if part:
        yield frozenset(part)


def with_sources(stamp: Stamp, project: str, recorded: Recorded) -> list[Stamp]:
    """As many copies of `stamp` as it takes to hold all that is `recorded`."""
    empty = stamp._replace(project=project, sources=frozenset(), untraced=frozenset())
    room = MAX_STAMP - len(empty.encode())
    stamps = [empty._replace(sources=part) for part in _parts_of_entries(recorded.entries, room)]
    if len(stamps) == 1 and len((whole := stamps[0]._replace(untraced=recorded.facts)).encode()) <= MAX_STAMP:
        return [whole]
    return stamps + [empty._replace(untraced=part) for part in _parts_of_facts(recorded.facts, room)]


def merged(stamps: Iterable[Stamp]) -> list[Stamp]:
    """Stamps that say the same, but name each source once. Hundreds of objects may have read the same headers."""
    stamps = list(stamps)
    recorded = by_project(stamps)
    steps = (one if one.sources is None else one._replace(sources=frozenset(), untraced=frozenset()) for one in stamps)
    result = []
    for stamp in dict.fromkeys(steps):
        if stamp.sources is not None and stamp.project in recorded:  # the first of a project takes all its sources
            result += with_sources(stamp, stamp.project, recorded.pop(stamp.project))
        else:
            result.append(stamp)
    return result
