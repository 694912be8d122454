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

from pinguard.records import search
from pinguard.records.check import Conditions
from pinguard.records.describe import GONE, describe
from pinguard.records.directives import directives_of
from pinguard.records.record import (
    EMBEDDED,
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
)
from pinguard.records.store import Store
from pinguard.sources.coverage import split
from pinguard.sources.selection import Namer, Sources
from pinguard.stamps import binary, facts, reader
from pinguard.stamps.facts import ABSENT, PRESENT, Fact
from pinguard.stamps.recorded import Recorded
from pinguard.system import files
from pinguard.system.disk import UNSETTLED, Disk, is_newer
from pinguard.system.folders import SIDECAR, SYSTEM_FOLDERS
from pinguard.values.errors import PinguardError, refusal

MAX_SOURCES = 50_000
_ATTEMPTS = 3
_SEARCH_AGAIN = "search again"  # as a folder's digest, which it then never has
_CLOCK_REALTIME_COARSE = 5  # Linux dates files by this one
_SIDE_FILES = (".dwo", ".gcno", ".su")


def describe_output(path: str) -> tuple[File, tuple[File, ...]]:
    """The output, and what a compiler or pinguard has written beside it."""
    disk, stem = Disk(), os.path.splitext(path)[0]
    beside = filter(disk.is_file, (path + SIDECAR, *(stem + suffix for suffix in _SIDE_FILES)))
    return describe(path, WRITTEN, STEP, disk), tuple(describe(one, WRITTEN, STEP, disk) for one in beside)


def _is_prebuilt_or_data(path: str) -> bool:
    return reader.may_be_source(path) or (reader.role_of(path) == binary.ARCHIVE and not reader.has_stamps(path))


def _facts_about_headers(found: search.Found, sources: Sources, late: Iterable[str]) -> set[Fact]:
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


class Recorder:
    def __init__(self, output: str, sources: Sources | None, store: Store | None) -> None:
        self._output, self._sources, self._store = output, sources, store
        self.started = time.time_ns()
        self._attempts = 0
        self._disk = Disk()
        self._restamped: Record | None = None
        self._has_late_rivals = False
        self._known: dict[str, File] = {}
        self._names: dict[str, str] = {}  # of the inputs that are sources, by path
        # The digests of files that were written during this run, and during the one before
        self._written: dict[str, str] = {}
        self._written_before: dict[str, str] = {}
        self.inputs: dict[str, File] = {}
        self.search = Search()
        self._header_facts: set[Fact] = set()
        self.untraced: set[Fact] = set()  # the other facts, which the step sets
        self.spellings: dict[str, str] = {}

    def start(self) -> None:
        """Call before each run. From here on, a write dates a file later than `started`."""
        if self._attempts:  # the first run counts from the step's start, since the step has read stamps by now
            self.started = time.time_ns()
        self._attempts += 1
        self._known, self.search, self._restamped = {}, Search(), None
        self._written_before, self._written = self._written, {}
        while os.uname().sysname == "Linux" and time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= self.started:
            time.sleep(0.0005)

    def start_from(self, record: Record) -> None:
        """For a restamp, in place of `start`. The code was made from the record's contents, whatever happens now."""
        self.start()
        self._restamped, self.search, self.spellings = record, record.search, dict(record.spellings)
        self.know(file for file in record.inputs if file.role != STAMPS)

    def saw_before(self, contents: Mapping[str, str]) -> None:
        """Call before `start`. A file that is written during the run, and has this digest afterwards, is steady."""
        self._written = dict(contents)

    def know(self, described: Iterable[File]) -> None:
        """These were read earlier than by this run, as a precompiled header's inputs were."""
        self._known.update((file.path, file) for file in described)

    def _owner(self, path: str, role: str, toolchain: Mapping[str, Install], tops: Mapping[str, str]) -> str:
        """`tops` has the pin that each of these folders belongs to."""
        if path in self._names:
            return SOURCE
        pin = next((pin for top, pin in tops.items() if (path + "/").startswith(top)), None)
        if path.startswith(SYSTEM_FOLDERS) and not (pin and toolchain[pin].is_checkout):
            return SYSTEM
        if pin:
            return pin
        if role == SEARCHED:
            return OTHER
        has_a_record = role != INCLUDED and self._store is not None and os.path.exists(self._store.path(path))
        return STEP if has_a_record or os.access(path + SIDECAR, os.F_OK) else OTHER

    def _select_sources(self, roles: Mapping[str, str]) -> dict[str, str]:
        chosen = self._sources.select(roles) if self._sources else {}
        if len(chosen) > MAX_SOURCES:
            name = files.shown(self._output)
            raise PinguardError(f"{name} read more than the limit of {MAX_SOURCES:,} files of `sources`")
        return {
            path: name
            for path, name in chosen.items()
            if (reader.sidecar_of(path) is None if roles[path] == INCLUDED else _is_prebuilt_or_data(path))
        }

    def _describe(self, path: str, role: str, owner: str) -> File:
        if path in self._known:
            return self._known[path]._replace(role=role, owner=owner)
        file = describe(path, role, owner, self._disk)
        if role == SEARCHED:
            return file._replace(stat=UNSETTLED, digest=_SEARCH_AGAIN) if self._has_late_rivals else file
        if file.digest == GONE or (owner != SYSTEM and is_newer(path, self.started)):
            # The same content before and after a whole run: the command rewrites that file, or the clocks disagree.
            is_steady = file.digest != GONE and self._written_before.get(path) == file.digest
            self._written[path] = file.digest
            return file._replace(stat=UNSETTLED, digest=file.digest if is_steady else "")
        return file

    def take(
        self,
        toolchain: Mapping[str, Install],
        *,
        included: Iterable[str] = (),
        embedded: Iterable[str] = (),
        linked: Iterable[str] = (),
        named: Iterable[str] = (),
        where: Search | None = None,
        can_repeat: bool = True,
    ) -> bool:
        """Describes the inputs. False if a source was written meanwhile, so that the command must run again.

        `where` is where a compile looked for the files that it `included`.
        """
        roles: dict[str, str] = {}
        for role, paths in ((INCLUDED, included), (EMBEDDED, embedded), (LINKED, linked), (NAMED, named)):
            for path in paths:
                roles.setdefault(path, role)
        roles.pop(self._output, None)
        self._disk = Disk()
        if self._restamped:
            roles.update((file.path, file.role) for file in self._restamped.inputs if file.role != STAMPS)
            self._keep_header_facts(self._restamped)
        elif where:
            self._add_search(where, roles)

        self._names = self._select_sources({path: role for path, role in roles.items() if role != SEARCHED})
        pins = {
            top + "/": name for name, one in toolchain.items() for top in (one.location, one.root, *one.folders) if top
        }
        self.inputs = {
            path: self._describe(path, role, self._owner(path, role, toolchain, pins)) for path, role in roles.items()
        }
        sidecars = [reader.sidecar_of(path) for path, file in self.inputs.items() if file.owner == STEP]
        self.inputs.update((path, self._describe(path, STAMPS, STEP)) for path in sidecars if path)
        return self._are_sources_steady(can_repeat)

    def _add_search(self, where: Search, roles: dict[str, str]) -> None:
        found = search.find(where, [path for path, role in roles.items() if role == INCLUDED], self._disk)
        # A rival that appeared during the run may have come too late for it. Left out, it counts as new next time.
        self.search = where._replace(rivals=tuple(path for path in found.rivals if not is_newer(path, self.started)))
        self._has_late_rivals = self.search.rivals != found.rivals
        if self._sources:
            late = set(found.rivals).difference(self.search.rivals)
            self._header_facts = _facts_about_headers(found, self._sources, late)
        for role, paths in ((NAMED, found.twins), (SEARCHED, found.searched)):
            for path in paths:
                roles.setdefault(path, role)

    def _keep_header_facts(self, record: Record) -> None:
        """They are worked out anew if `sources` has changed, and are dropped with it."""
        if self._sources is None:
            return
        self._header_facts = set(facts.of_kinds(facts.flat(record.untraced), facts.ABOUT_HEADERS))
        if not (self._header_facts and record.sources == self._sources.setting):
            found = search.find(record.search, record.paths(INCLUDED), self._disk)
            self._header_facts = _facts_about_headers(found, self._sources, ())

    def _are_sources_steady(self, can_repeat: bool) -> bool:
        unsteady = [name for path, name in self._names.items() if not self.inputs[path].digest]
        if unsteady and (self._attempts >= _ATTEMPTS or not can_repeat):
            reason = f"{unsteady[0]} kept changing while it was being read"
            fix = "build again, or leave it out of `sources`"
            raise refusal("drift", "sources", reason, fix, files.shown(self._output))
        return not unsteady

    def source_names(self) -> Iterable[str]:
        return self._names.values()

    def plain_inputs(self) -> dict[File, str]:
        """The inputs that a person or a generator has written, each with its name if it is a source."""
        files_read = (file for file in self.inputs.values() if file.owner in (SOURCE, OTHER) and file.role != SEARCHED)
        return {
            file: self._names.get(file.path, "")
            for file in files_read
            if file.role == INCLUDED or (not files.is_program(file.path) and _is_prebuilt_or_data(file.path))
        }

    def sources(self) -> Recorded | None:
        """For the stamp. None if the project lists no sources."""
        if self._sources is None:
            return None
        named = (*self._names.items(), *self._sources.detours(self._names))
        entries = frozenset((name, self.inputs[path].digest) for path, name in named)
        return Recorded(entries, frozenset(self._header_facts | self.untraced))

    def _own_code(self, toolchain: Mapping[str, Install]) -> list[str]:
        """What was compiled or assembled, less the system's and the toolkits' headers."""
        toolkits = {SYSTEM, *(name for name, install in toolchain.items() if not install.is_checkout)}
        code = (file for file in self.inputs.values() if file.role == INCLUDED or file.path.endswith(".s"))
        return [file.path for file in code if file.owner not in toolkits]

    def unlisted_input(self, toolchain: Mapping[str, Install], with_clock: bool) -> str:
        """Why the code may depend on more than the inputs, going by their text. Empty if it does not."""
        if self._restamped:
            return ""  # the texts are the same as before, when there was no such reason
        for path in self._own_code(toolchain):
            found, name = directives_of(path, self._disk), os.path.basename(path)
            if found.has_assembler_read:
                return f"{name} has the assembler read a file"
            if found.tests_by_macro:
                return f"{name} hands __has_include a macro"
            if found.reads_the_clock and with_clock:
                return f"{name} uses the date or the time"
        return ""

    def may_have_other_headers(self, toolchain: Mapping[str, Install]) -> bool:
        """Whether an earlier compile of the same files can have found other headers, or missed one that is here now."""
        if self.search.rivals or self._has_late_rivals:
            return True
        return any(
            one.tested or one.tests_by_macro
            for one in (directives_of(path, self._disk) for path in self._own_code(toolchain))
        )

    def reads_through_the_assembler(self, toolchain: Mapping[str, Install]) -> bool:
        return any(directives_of(path, self._disk).has_assembler_read for path in self._own_code(toolchain))

    def record(self, now: Conditions, unused_pins: Iterable[str] = ()) -> Record:
        output, side_files = describe_output(self._output)
        return Record(
            output,
            command=now.command or "",
            toolchain={**dict.fromkeys(unused_pins), **now.toolchain},
            settings=now.settings,
            inputs=tuple(self.inputs.values()),
            spellings=self.spellings,
            search=self.search,
            sources=self._sources.setting if self._sources else None,
            untraced=facts.grouped(sorted(self._header_facts | self.untraced)),
            side_files=side_files,
        )
