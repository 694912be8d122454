"""The part of a compile's search for headers that a load can test: where, among the sources, it looked in vain."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from pinguard.records.record import Search
from pinguard.records.search import Found, Request
from pinguard.sources.selection import Namer, Sources
from pinguard.sources.tree import split
from pinguard.stamps.facts import ABSENT, PRESENT, Fact


def _tried_in_vain(search: Search, request: Request) -> list[str]:
    own = (request.includer_folder, *search.quote_folders) if request.header.is_quoted else ()
    order = [*own, *search.folders]
    if not request.goes_everywhere:
        tried = request.holders[: len(request.candidates)]
        del order[order.index(tried[-1]) if tried else 0 :]
    return [folder for folder in order if folder and folder not in request.holders]


def of(search: Search, found: Found, sources: Sources, late: Iterable[str]) -> set[Fact]:
    """`late` are the rivals that appeared while the compiler ran. It may have missed them."""
    name_of = cache(Namer(sources).folder)
    facts = {(ABSENT, *split(name)) for name in sources.select(late).values()}
    for request in found.requests:
        if request.header.name.startswith("/"):
            continue
        if folders := dict.fromkeys(filter(None, map(name_of, _tried_in_vain(search, request)))):
            facts.add((ABSENT, "\n".join(folders), request.header.name))
    tested = (path for request in found.requests if request.is_test for path in request.candidates)
    return facts | {(PRESENT, *split(name)) for name in sources.select(tested).values()}
