"""Turning the lists of what a command read into its record.

Files are hashed after the command has run, so the recorder makes sure that those are the contents that it read: a file
whose ctime is later than the start of the run gets no digest. If that file is a source, whose digest must go into the
stamp, the command runs again.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.disk import UNSETTLED, Disk, Memory, is_newer
from pinguard.base.errors import PinguardError, refusal
from pinguard.base.folders import SIDECAR, SYSTEM_FOLDERS
from pinguard.binaries import facts, reader
from pinguard.binaries.facts import ABSENT, PRESENT, Fact
from pinguard.binaries.stamp import ARCHIVE, StampedSources
from pinguard.freshness import rivals
from pinguard.freshness.check import Conditions
from pinguard.freshness.record import (
    EMBEDDED,
    GONE_DIGEST,
    INCLUDED,
    LINKED,
    NAMED,
    OTHER,
    SEARCHED,
    SOURCE,
    STAMPS,
    STEP,
    SYSTEM,
    WRITTEN,
    File,
    Install,
    Record,
    Search,
    describe,
)
from pinguard.freshness.sources import Namer, Sources, split
from pinguard.freshness.store import Store
from pinguard.steps.output import RunAgain
from pinguard.steps.runner import Ran

_MAX_SOURCES = 50_000
_ATTEMPTS = 3
_SEARCH_AGAIN = "search again"  # stands in for a folder's digest, and never matches, so that `check` searches again
_CLOCK_REALTIME_COARSE = 5  # Linux dates files by this one
_SIDE_FILES = (".dwo", ".gcno", ".su")


def describe_output(path: str) -> tuple[File, tuple[File, ...]]:
    """The output, and what a compiler or pinguard has written beside it."""
    disk, stem = Disk(), os.path.splitext(path)[0]
    beside = filter(disk.is_file, (path + SIDECAR, *(stem + suffix for suffix in _SIDE_FILES)))
    return describe(path, WRITTEN, STEP, disk), tuple(describe(one, WRITTEN, STEP, disk) for one in beside)


def _is_prebuilt_or_data(path: str) -> bool:
    return reader.may_be_source(path) or (reader.role_of(path) == ARCHIVE and not reader.has_stamps(path))


def _facts_about_headers(found: rivals.Found, sources: Sources, late: Iterable[str]) -> set[Fact]:
    """The part of a compile's search that a load can test: where, among the sources, it looked in vain.

    `late` are the rivals that appeared while the compiler ran. It may have missed them.
    """
    name_of = cache(Namer(sources).folder)
    absent = {(ABSENT, *split(name)) for name in sources.select(late).values()}
    for lookup in (*found.included, *found.tested):
        folders = dict.fromkeys(filter(None, map(name_of, lookup.misses)))
        if folders and not lookup.name.startswith("/"):
            absent.add((ABSENT, "\n".join(folders), lookup.name))
    present = sources.select(path for lookup in found.tested for path in lookup.hits.values())
    return absent | {(PRESENT, *split(name)) for name in present.values()}


class Searched(NamedTuple):
    """A compile's search for headers, done again."""

    search: Search = Search()  # with the rivals that were there when the compile began
    found: rivals.Found | None = None  # None if there was no need to search again
    # The rivals that appeared during the compile; `search` lacks them, so the next check finds them new.
    late: frozenset[str] = frozenset()

    @property
    def has_rivals(self) -> bool:
        return bool(self.search.rivals or self.late)


class Read(NamedTuple):
    """All that one run of a command read."""

    inputs: dict[str, File]  # by path
    sources: Sources | None
    source_names: dict[str, str]  # of the inputs that are sources, by path
    search: Search
    facts: frozenset[Fact]

    def with_facts(self, more: Iterable[Fact]) -> Read:
        return self._replace(facts=self.facts.union(more))

    def code(self) -> list[str]:
        """The paths of the files that were compiled or assembled."""
        return [path for path, file in self.inputs.items() if file.role == INCLUDED or path.endswith(".s")]

    def plain_inputs(self) -> dict[File, str]:
        """The inputs that a person or a generator has written, each with its name if it is a source."""
        files_read = (file for file in self.inputs.values() if file.owner in (SOURCE, OTHER) and file.role != SEARCHED)
        return {
            file: self.source_names.get(file.path, "")
            for file in files_read
            if file.role == INCLUDED or (not files.is_program(file.path) and _is_prebuilt_or_data(file.path))
        }

    def for_the_stamp(self) -> StampedSources | None:
        """The sources and the facts that go into the stamp. None if no sources count."""
        if self.sources is None:
            return None
        named = (*self.source_names.items(), *self.sources.detours(self.source_names))
        return StampedSources(frozenset((name, self.inputs[path].digest) for path, name in named), self.facts)

    def record(self, path: str, now: Conditions, pins_of_the_targets: Iterable[str] = ()) -> Record:
        """The record of this run. Call it once the output at `path` is in place."""
        output, side_files = describe_output(path)
        return Record(
            output,
            command=now.command or "",
            toolchain={**dict.fromkeys(pins_of_the_targets), **now.toolchain},
            settings=now.settings,
            inputs=tuple(self.inputs.values()),
            search=self.search,
            sources=self.sources.source_globs if self.sources else None,
            untraced=facts.grouped(sorted(self.facts)),
            side_files=side_files,
        )


class Recorder:
    """Describes what a step read.

    One recorder serves all of the step's runs, since a file that is written in each run may be one that the command
    writes itself.
    """

    def __init__(
        self, output: str, sources: Sources | None, store: Store | None, memory: Memory, contents: Mapping[str, str]
    ) -> None:
        """`contents` has the digests that some inputs had before the first run."""
        self._output, self._sources, self._store = output, sources, store
        self.disk = Disk(memory)  # as it is after the last run
        self.started = time.time_ns()
        self._runs = 0
        # The digests of files that were written during this run, and during the one before
        self._written = dict(contents)
        self._written_before: dict[str, str] = {}

    def start(self) -> None:
        """Call before each run. From here on, a write dates a file later than `started`."""
        if self._runs:  # the first run counts from the step's start, since the step has read stamps by now
            self.started = time.time_ns()
        self._runs += 1
        self.disk = Disk(self.disk.memory)
        self._written_before, self._written = self._written, {}
        while os.uname().sysname == "Linux" and time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= self.started:
            time.sleep(0.0005)

    def search(self, ran: Ran, where: Search) -> Searched:
        if ran.restamped:
            return Searched(ran.restamped.search)
        found = rivals.find(where, ran.headers or (), self.disk)
        late = frozenset(path for path in found.rivals if is_newer(path, self.started))
        return Searched(where._replace(rivals=tuple(path for path in found.rivals if path not in late)), found, late)

    def _header_facts(self, sources: Sources | None, searched: Searched, restamped: Record | None) -> frozenset[Fact]:
        """The facts about the search for headers. A restamp keeps those of its record, unless `sources` has changed."""
        if sources is None:
            return frozenset()
        found = searched.found
        if restamped:
            kept = facts.of_kinds(facts.flat(restamped.untraced), facts.ABOUT_HEADERS)
            if kept and restamped.sources == sources.source_globs:
                return kept
            found = rivals.find(restamped.search, restamped.paths(INCLUDED), self.disk)
        return frozenset(_facts_about_headers(found, sources, searched.late) if found else ())

    def _source_names(self, sources: Sources | None, roles: Mapping[str, str]) -> dict[str, str]:
        chosen = sources.select(path for path in roles if roles[path] != SEARCHED) if sources else {}
        if len(chosen) > _MAX_SOURCES:
            name = files.shown(self._output)
            raise PinguardError(f"{name} read more than the limit of {_MAX_SOURCES:,} files of the project")
        return {
            path: name
            for path, name in chosen.items()
            if (reader.sidecar_of(path) is None if roles[path] == INCLUDED else _is_prebuilt_or_data(path))
        }

    def _owner(self, path: str, role: str, toolchain: Mapping[str, Install], tops: Mapping[str, str]) -> str:
        """The owner of a file that is not a source. `tops` maps each folder of a pin to that pin's name."""
        pin = next((pin for top, pin in tops.items() if (path + "/").startswith(top)), None)
        if path.startswith(SYSTEM_FOLDERS) and not (pin and toolchain[pin].is_checkout):
            return SYSTEM
        if pin:
            return pin
        if role == SEARCHED:
            return OTHER
        has_a_record = role != INCLUDED and self._store is not None and os.path.exists(self._store.path(path))
        return STEP if has_a_record or os.access(path + SIDECAR, os.F_OK) else OTHER

    def _describe(self, path: str, role: str, owner: str, has_late_rivals: bool = False) -> File:
        file = describe(path, role, owner, self.disk)
        if role == SEARCHED:
            return file._replace(stat=UNSETTLED, digest=_SEARCH_AGAIN) if has_late_rivals else file
        if file.digest == GONE_DIGEST or (owner != SYSTEM and is_newer(path, self.started)):
            # A file with a new date is steady if it has the same content before and after a whole run. Then the command
            # rewrites that file, or the clocks disagree.
            is_steady = file.digest != GONE_DIGEST and self._written_before.get(path) == file.digest
            self._written[path] = file.digest
            return file._replace(stat=UNSETTLED, digest=file.digest if is_steady else "")
        return file

    def take(
        self,
        toolchain: Mapping[str, Install],
        ran: Ran,
        searched: Searched,
        *,
        embedded: Iterable[str] = (),
        named: Iterable[str] = (),
        known: Iterable[File] = (),
        is_for_a_record: bool = True,
    ) -> Read:
        """Describes the inputs. Those that are `known` were read earlier, as a precompiled header's inputs were.

        Only a record needs the files of the pins and of the system. A stamp names none of them.
        """
        roles = _roles(ran, searched, embedded, named)
        roles.pop(self._output, None)
        # A restamp's code was made from its record's contents, whatever has happened since.
        kept = [file for file in ran.restamped.inputs if file.role != STAMPS] if ran.restamped else []
        roles.update((file.path, file.role) for file in kept)
        sources = self._sources and self._sources.beside(toolchain)
        described, names = {file.path: file for file in (*kept, *known)}, self._source_names(sources, roles)
        tops = {top + "/": name for name, one in toolchain.items() for top in one.paths}
        inputs = {}
        for path, role in roles.items():
            owner = SOURCE if path in names else self._owner(path, role, toolchain, tops)
            if path in described:
                inputs[path] = described[path]._replace(role=role, owner=owner)
            elif is_for_a_record or owner in (SOURCE, STEP, OTHER):
                inputs[path] = self._describe(path, role, owner, bool(searched.late))
        sidecars = [reader.sidecar_of(path) for path, file in inputs.items() if file.owner == STEP]
        inputs.update((path, self._describe(path, STAMPS, STEP)) for path in sidecars if path)
        return Read(inputs, sources, names, searched.search, self._header_facts(sources, searched, ran.restamped))

    def require_steady_sources(self, read: Read, can_repeat: bool = True) -> None:
        """A source that was written during the run has no digest for the stamp, so the command runs again."""
        unsteady = [name for path, name in read.source_names.items() if not read.inputs[path].digest]
        if unsteady and can_repeat and self._runs < _ATTEMPTS:
            raise RunAgain
        if unsteady:
            reason = f"{unsteady[0]} kept changing while it was being read"
            fix = f'build again, or add "!{unsteady[0]}" to `sources`'
            raise refusal("drift", "sources", reason, fix, files.shown(self._output))


def _roles(ran: Ran, searched: Searched, embedded: Iterable[str], named: Iterable[str]) -> dict[str, str]:
    """The role of each input. A file that came in several ways gets the first of its roles in `ways`."""
    twins, folders = (searched.found.twins, searched.found.searched) if searched.found else ((), ())
    ways = {
        INCLUDED: ran.headers or (),
        EMBEDDED: embedded,
        LINKED: ran.linked,
        NAMED: (*named, *twins),
        SEARCHED: folders,
    }
    roles: dict[str, str] = {}
    for role, paths in ways.items():
        for path in paths:
            roles.setdefault(path, role)
    return roles
