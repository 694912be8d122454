"""Comparing what stamps say of the project's files with those files as they are now."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from pinguard.base import globs
from pinguard.base.disk import Disk
from pinguard.base.resolver import Resolver
from pinguard.binaries.facts import (
    ABSENT,
    ALL_BELOW,
    ALL_IN,
    APPEARED,
    CHANGED,
    CONTENT,
    COPY,
    FOLDER,
    GONE,
    IGNORED,
    LISTED,
    NAMES,
    NAMES_IN,
    OUTDATED,
    PRESENT,
    READ,
    UNACCOUNTED,
    WITH_A_DIGEST,
    Grouped,
    grouped,
    pairs,
)
from pinguard.binaries.stamp import StampedSources
from pinguard.freshness.sources import Coverage, is_among, join, split


def names_of(facts: Grouped, kind: str) -> set[str]:
    """The full names in the facts of one kind, which must be a kind that holds a folder and a name in it."""
    return {join(folder, name) for folder, name in pairs(facts, kind)}


def _of_contents(coverage: Coverage, disk: Disk, entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The files that no longer have the digest in `entries`, each with `CHANGED` or `GONE`.

    A file that `sources` now leaves out is not reported.
    """
    differing = coverage.kept(name for name, digest in entries if disk.digest(coverage.path(name)) != digest)
    return {name: CHANGED if disk.digest(coverage.path(name)) else GONE for name in differing}


def of_headers(coverage: Coverage, disk: Disk, facts: Grouped) -> dict[str, str]:
    resolver = Resolver(lambda name: disk.entries(coverage.path(name)), lambda name: disk.is_file(coverage.path(name)))
    new: list[str] = []
    for folders, headers in facts.get(ABSENT, {}).items():
        new += map(os.path.normpath, resolver.paths(headers, tuple(folders.split("\n"))))
    gone = (name for name in names_of(facts, PRESENT) if not disk.stat(coverage.path(name)))
    return {**dict.fromkeys(coverage.kept(new), APPEARED), **dict.fromkeys(coverage.kept(gone), GONE)}


def _of_a_listing(
    coverage: Coverage, then: Iterable[str], disk: Disk, ignored: set[str], counts: Callable[[str], bool] = bool
) -> dict[str, str]:
    """The files that have appeared or gone since a step listed the names `then`.

    `counts` says whether that step would have listed a new name.
    """
    if not coverage.tops:
        return {}
    from pinguard.freshness import snapshot  # late: a project with no `sources` lists nothing

    then, now = set(then), set(snapshot.listed_names(coverage, disk, ignored.__contains__))
    # A file that is still there, but has since been left out of `sources` or is ignored, makes no difference.
    gone = [name for name in coverage.select(then - now) if not disk.stat(coverage.path(name))]
    new = [name for name in now - then if counts(name) and not snapshot.is_built(coverage.path(name), disk)]
    if new:
        by_git = snapshot.ignored_by_git(coverage) - coverage.spelled_out
        new = [name for name in new if name in coverage.spelled_out or not is_among(name, by_git)]
    return {**dict.fromkeys(new, APPEARED), **dict.fromkeys(gone, GONE)}


def _of_old_listings(own: Coverage, disk: Disk, facts: Grouped, ignored: set[str], kind: str) -> dict[str, str]:
    """Compares the listings that pinguard 0.3 wrote.

    They have no hidden file, and a `FOLDER` has only the files that can be compiled.
    """
    from pinguard.freshness.snapshot import COMPILED  # late, as above

    def counts(name: str) -> bool:
        return split(name)[1][0] != "." and (kind != FOLDER or name.endswith(COMPILED)) and bool(own.select([name]))

    found, known = {}, names_of(facts, LISTED) if kind == FOLDER else facts.get(CONTENT, ())
    for folder, digests in facts[kind].items():
        coverage = own if kind == ALL_BELOW else own.of_a_folder(folder)
        found.update(_of_a_listing(coverage, coverage.select(known), disk, ignored, counts))
        if len(digests) > 1 and own.tops:  # the binary's parts have seen different names
            found[f"the list of files in {folder}/"] = CHANGED
    return found


def of_untraced(coverage: Coverage, disk: Disk, facts: Grouped, lists: Sequence[Coverage] = ()) -> dict[str, str]:
    """The untraced files that have changed, appeared or gone. Facts about headers are left to `of_headers`.

    If a binary's parts have different values of `sources`, `lists` has each value and `coverage` has them combined. A
    listing that was made with globs which pins.toml no longer has is compared with what the first of `lists` covers.
    """
    found, ignored = {}, names_of(facts, IGNORED)
    own, by_id = lists[0] if lists else coverage, {one.id: one for one in lists}
    for place, names in facts.get(NAMES, {}).items():
        found.update(_of_a_listing(by_id.get(place.partition(" ")[2], own), names, disk, ignored))
    for place, names in facts.get(NAMES_IN, {}).items():
        found.update(_of_a_listing(own.of_a_folder(place.partition(" ")[2]), names, disk, ignored))
    for kind in facts.keys() & {FOLDER, ALL_BELOW, ALL_IN}:
        found.update(_of_old_listings(own, disk, facts, ignored, kind))
    listed = set(coverage.select(name for name, _ in pairs(facts, CONTENT, COPY)))
    contents = [*pairs(facts, READ), *(pair for pair in pairs(facts, CONTENT, COPY) if pair[0] in listed)]
    found.update(dict.fromkeys(coverage.kept(name for _, name in pairs(facts, OUTDATED) if coverage.tops), CHANGED))
    return {**found, **_of_contents(coverage, disk, contents)}


def paths(root: str, facts: Grouped) -> list[str]:
    """The files whose contents these facts are about."""
    return [os.path.normpath(os.path.join(root, name)) for kind in WITH_A_DIGEST for name in facts.get(kind, ())]


def of_a_binary(
    root: str, stamped: StampedSources, lists: tuple[tuple[str, ...], ...], disk: Disk
) -> tuple[dict[str, str], dict[str, str]]:
    """The files that differ from what a binary's stamps say: first those that a tool read, and then the others.

    Each file maps to `CHANGED`, `GONE` or `APPEARED`. `lists` has the value of `sources` for the binary's own target,
    and then the values for its parts.
    """
    coverage, facts = Coverage(root, globs.combined(lists) or ()), grouped(stamped.facts)
    read = _of_contents(coverage, disk, stamped.entries)
    each = [Coverage(root, one) for one in lists]
    untraced = {**of_untraced(coverage, disk, facts, each), **of_headers(coverage, disk, facts)}
    cleaned_up = {name for name in facts.get(UNACCOUNTED, ()) if read.get(name) == GONE}  # a build makes them again
    return (
        {name: how for name, how in read.items() if name not in cleaned_up},
        {name: how for name, how in untraced.items() if name not in read},
    )
