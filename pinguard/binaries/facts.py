"""The facts that a stamp holds about files that no tool listed. docs/stamp-format.md is the specification."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

# A fact is its kind, where it applies and what it says. A binary has the facts of all the stamps of its parts.
Fact = tuple[str, str, str]
Facts = frozenset[Fact]
Grouped = Mapping[str, Mapping[str, Sequence[str]]]  # by kind, and then by where

READ = "read"  # a file that the step is known to depend on though no tool listed it, and its digest
CONTENT = "content"  # a file that counts only because `sources` lists it, and its digest
COPY = "copy"  # a listed file of which the step read a copy, and its digest
NAMES = "names"  # digests that identify a listing of the files of `sources`, and a path in that listing
NAMES_IN = "names-in"  # the same for a listing of a folder that was given as an input
IGNORED = "ignored"  # a folder, and a file or folder in it that the listings leave out
ALL = "everything"  # ".", and the input or script that made all listed files count by their content
BUILD_FILES = "build-files"  # a digest of the `sources` globs, and a digest of the files that may decide commands
OUTDATED = "outdated"  # a linked object, and a listed file that had changed since that object was compiled
REWRITTEN = "rewritten"  # a folder, and a file in it that was written with its own content while a script ran
ABSENT = "absent"  # folders, one on each line, and a header that the compiler found in none of them
PRESENT = "present"  # a folder, and a header in it that was tested with __has_include
UNACCOUNTED = "unaccounted"  # an input that is a copy or was generated, and its digest

# Earlier releases wrote these in place of NAMES and NAMES_IN. Each has a folder, and a digest of the names below it.
FOLDER, ALL_BELOW, ALL_IN = "folder", "all", "all-in"
LISTED = "listed"  # a folder, and a name in it that went into a FOLDER

ABOUT_HEADERS = (ABSENT, PRESENT)
WITH_A_DIGEST = (READ, CONTENT, COPY)

CHANGED, GONE, APPEARED = "changed", "went missing", "appeared"


def of_kinds(facts: Iterable[Fact], kinds: Container[str]) -> Facts:
    return frozenset((kind, where, what) for kind, where, what in facts if kind in kinds)


def grouped(facts: Iterable[Fact]) -> dict[str, dict[str, list[str]]]:
    """The form that facts have in JSON."""
    result: dict[str, dict[str, list[str]]] = {}
    for kind, where, what in facts:
        result.setdefault(kind, {}).setdefault(where, []).append(what)
    return result


def pairs(facts: Grouped, *kinds: str) -> list[tuple[str, str]]:
    """Where each fact of those kinds applies, and what it says."""
    return [(where, what) for kind in kinds for where, said in facts.get(kind, {}).items() for what in said]


def flat(facts: Grouped) -> Facts:
    return frozenset((kind, *pair) for kind in facts for pair in pairs(facts, kind))
