"""The facts that a stamp holds about files that no tool listed. docs/stamp-format.md is the specification."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

# A fact is its kind, where it applies and what it says. The stamps of a binary's parts are joined as sets of these.
Fact = tuple[str, str, str]
Facts = frozenset[Fact]
Grouped = Mapping[str, Mapping[str, Sequence[str]]]  # by kind, and then by where

CONTENT = "content"  # a file, and its digest
COPY = "copy"  # the same, for a file of which the step read a copy
FOLDER = "folder"  # a folder, and a digest of the names of the sources in and below it
ALL = "all"  # ".", and a digest of the names of all files
ALL_IN = "all-in"  # a folder, and a digest of the names of all files in and below it
LISTED = "listed"  # a folder, and a name in it that went into one of those digests
IGNORED = "ignored"  # a folder, and a file or folder in it that those digests leave out
REWRITTEN = "rewritten"  # a folder, and a file in it that was written with its own content while a script ran
ABSENT = "absent"  # folders, one in a line, and a header that the compiler looked for in each of them in vain
PRESENT = "present"  # a folder, and a header in it that was tested with __has_include
UNACCOUNTED = "unaccounted"  # an input that is no source, no pin's and no step's, and its digest

ABOUT_HEADERS = (ABSENT, PRESENT)

CHANGED, GONE, APPEARED = "changed", "went missing", "appeared"


def of_kinds(facts: Iterable[Fact], kinds: Container[str]) -> Facts:
    return frozenset((kind, where, what) for kind, where, what in facts if kind in kinds)


def grouped(facts: Iterable[Fact]) -> dict[str, dict[str, list[str]]]:
    """The form that facts have in JSON."""
    result: dict[str, dict[str, list[str]]] = {}
    for kind, where, what in facts:
        result.setdefault(kind, {}).setdefault(where, []).append(what)
    return result


def flat(facts: Grouped) -> Facts:
    return frozenset(
        (kind, where, what) for kind, places in facts.items() for where, said in places.items() for what in said
    )


class Changes(NamedTuple):
    """Each has the names of files, and whether they `CHANGED`, are `GONE` or `APPEARED`."""

    read: Mapping[str, str]  # a tool listed them
    untraced: Mapping[str, str]
