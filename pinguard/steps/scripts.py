"""What a script has read. It gives no list of that, so three kinds of evidence stand in for one.

- The *symbol table* of its output has the name of each source, and the symbols of each object that was linked. A name
  comes with no folder, so it is looked for in the whole project.
- A *report* from clang, and so from bisheng, names each header as its compiler spelled it, and does not say in which
  folder that compiler ran. So a relative name is tried from every folder in which the script may have worked. If that
  gives no file or several, and one reading of the name would be refused, nothing says what was read. If none would,
  every reading counts as read.
- *Leftovers* are what was there before it ran: an object, a library, a precompiled header or another ptoas. A script
  builds only what it takes for outdated, and no report names what it kept. So such files are watched while it runs, and
  those that it opens and leaves as they were are judged.
"""

from __future__ import annotations

import os
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SYSTEM_FOLDERS, is_cmakes_own, nearest
from pinguard.binaries import archive, elf, manifest, reader
from pinguard.binaries.view import View
from pinguard.command import GENERATOR
from pinguard.command.flags import SOURCES
from pinguard.command.mentions import Mention
from pinguard.freshness.directives import directives_of
from pinguard.freshness.record import INCLUDED
from pinguard.steps import inputs, linked, precompiled, shadows
from pinguard.steps.audit import Audit
from pinguard.steps.job import Job, Judged

_STT_FILE, _STB_GLOBAL = 4, 1
_UPWARD = re.compile(r"(\.\./)*")
_FIRST_STEP = re.compile(r"(?:\.\./)*[^/]*/")
_PRECOMPILED = (".gch", ".pch")
_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("=i12x")  # an inotify event about a file has the watch's number first, and no name
_OVERFLOW = -1


def _folders_in(tops: Iterable[str], disk: Disk, left_out: Container[str] = ()) -> dict[str, list[str]]:
    """Maps each folder below `tops`, spelled as "/a/b/", to the names of its files.

    Git's own folders, installed Python packages, stamped folders and the folders `left_out` are not entered.
    """

    def below(top: str) -> Iterator[tuple[str, list[str]]]:
        def enters(name: str) -> bool:
            path = f"{top}/{name}"
            return not (name.endswith((".git", "-packages")) or path in left_out or manifest.is_stamped(path))

        return disk.walk(top, enters)

    return {f"{top}/{prefix}": names for top in tops for prefix, names in below(top)}


def files_in(tops: Iterable[str], disk: Disk) -> list[str]:
    return [folder + name for folder, names in _folders_in(tops, disk).items() for name in names]


# The symbol table


class _Names(NamedTuple):
    sources: frozenset[str]
    defined: frozenset[str]  # the linker makes a hidden symbol a local one, so a linked file's locals count too
    exported: frozenset[str]  # the global symbols, without the weak ones, which any number of objects may define


def _names_in(view: View) -> _Names:
    symbols = list(elf.Elf(view).symbols())
    return _Names(
        frozenset(os.path.basename(name) for name, info in symbols if info & 15 == _STT_FILE),
        frozenset(name for name, _ in symbols),
        frozenset(name for name, info in symbols if info >> 4 == _STB_GLOBAL),
    )


def _parts(paths: Iterable[str]) -> list[_Names]:
    """The names in each ELF file, and in each member of an archive. Any other file shows nothing."""
    found: list[_Names] = []
    for path in paths:
        with suppress(Unreadable), reader.Opened(path) as opened:
            is_archive = opened.view.head().startswith(archive.MAGICS)
            views = [view for _, view in archive.members(opened.view) if view] if is_archive else [opened.view]
            found.extend(map(_names_in, views))
    return found


def _needed_by(paths: Iterable[str]) -> set[str]:
    needed: set[str] = set()
    for path in paths:
        with suppress(Unreadable), reader.Opened(path) as opened:
            needed.update(map(os.path.basename, reader.describe(opened.view).links.needed))
    return needed


def sources_of(outputs: Sequence[str], folders: Iterable[str], disk: Disk) -> list[str]:
    """The files in `folders` that the outputs' symbol tables name as sources. A name that several have is skipped."""
    names = {name for part in _parts(outputs) for name in part.sources if name.endswith(SOURCES)}
    namesakes = [path for path in files_in(folders if names else (), disk) if os.path.basename(path) in names]
    counts = Counter(map(os.path.basename, namesakes))
    return [path for path in namesakes if counts[os.path.basename(path)] == 1]


def _linked_into(outputs: Sequence[str], paths: Sequence[str]) -> Iterator[str]:
    """The libraries among `paths` that the outputs need or are copies of, and the objects whose symbols they have."""
    made, needed = _parts(outputs if paths else ()), _needed_by(outputs)
    sources = {name for part in made for name in part.sources}
    defined = {name for part in made for name in part.defined}

    def is_taken(part: _Names) -> bool:
        is_named = not sources or part.sources <= sources  # strip removes the names of the sources
        return is_named and bool(part.exported & defined)

    def is_copied(part: _Names) -> bool:
        return bool(part.exported) and any(part.exported == one.exported for one in made)

    for path in paths:
        shows = is_taken if path.endswith((".o", ".a")) else is_copied
        if os.path.basename(path) in needed or any(map(shows, _parts([path]))):
            yield path


# The report


def _readings(audit: Audit, names: Sequence[str], known: Sequence[str], disk: Disk) -> dict[str, list[str]]:
    """The files that each relative name can mean. A pin's folders are not tried: `-Iinclude` fits any checkout."""
    of_pins = {path for install in audit.now().toolchain.values() for path in install.paths}
    folders = [*known, *_folders_in(audit.project.folders if any("/" in name for name in names) else (), disk, of_pins)]

    @cache
    def leading_to(first_step: str) -> list[str]:
        return [folder for folder in folders if os.path.isdir(os.path.join(folder, first_step))]

    found = {}
    for name in names:
        first_step = _FIRST_STEP.match(name)
        starts = leading_to(first_step[0]) if first_step else known
        paths = filter(os.path.isfile, (os.path.join(folder, name) for folder in starts))
        found[name] = list({os.path.realpath(path): files.folded(path) for path in paths}.values())
    return found


def _include_folders(headers: Sequence[str], sources: Sequence[str], disk: Disk) -> list[str]:
    """The include folders that can be worked out from a report.

    If a file includes acl/acl.h and exactly one of the headers has a path that ends so, the rest of that path is one.
    """
    by_name = defaultdict(list)
    for path in headers:
        by_name[os.path.basename(path)].append(path)
    code = (path for path in (*sources, *headers) if not path.startswith(SYSTEM_FOLDERS))
    folders = set()
    for name in {one.name for path in code for one in directives_of(path, disk).included if "/" in one.name}:
        hits = [path for path in by_name[os.path.basename(name)] if path.endswith("/" + name)]
        if len(hits) == 1:
            folders.add(hits[0].removesuffix("/" + name))
    return sorted(folders)


def judge_the_report(
    audit: Audit, report: Sequence[str], known: Sequence[str], sources: Sequence[str], disk: Disk
) -> list[str]:
    """Judges the headers in a report, and returns their paths. The command is known to work in the folders `known`."""
    paths = [files.folded(name) for name in report if name.startswith("/")]
    for name, readings in _readings(audit, [name for name in report if name[:1] != "/"], known, disk).items():
        nowhere = _UPWARD.sub("/nonexistent/", name, count=1)
        if len(readings) == 1 or not audit.is_misplaced(readings or [nowhere]):
            paths += readings
        else:
            problem = f"a compiler in the script read {name}, and from which folder is unknown"
            audit.lacks_evidence(problem, "have the script name its include folders by their full paths")
    audit.check_headers(paths, _include_folders(list(dict.fromkeys(paths)), sources, disk))
    return paths


# Leftovers


@contextmanager
def _opened_among(paths: Iterable[str]) -> Iterator[list[str]]:
    """Yields a list, which gets those of `paths` that were opened during the block once the block ends.

    A file that inotify cannot watch counts as opened.
    """
    import ctypes  # late, because `wrap` imports this module for each compile

    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if hasattr(libc, "inotify_init1") else -1
    if queue < 0:
        yield list(paths)
        return
    with open(queue, "rb", buffering=0) as events:
        mask = ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        watches = {path: libc.inotify_add_watch(queue, os.fsencode(path), mask) for path in paths}
        opened: list[str] = []
        yield opened
        fired: set[int] = set()
        while data := events.read(1 << 16):
            fired.update(watch for (watch,) in _EVENT.iter_unpack(data))
        opened += (path for path, watch in watches.items() if watch < 0 or watch in fired or _OVERFLOW in fired)


class Leftovers:
    def __init__(self, audit: Audit, job: Job, is_trusted: Callable[[str], bool]) -> None:
        """`is_trusted` says whether the script may keep a file from one run to the next."""
        self._audit, self._job, self._is_trusted = audit, job, is_trusted
        self._opened: list[str] = []

    def _built_files(self) -> list[str]:
        """The objects, libraries and precompiled headers in the project, and in the folder where the command builds.

        Those of the CMake build around the step are left out, since other steps may open them at the same time.
        """
        project, cwd, beside = self._audit.project, self._job.line.cwd, os.path.dirname(self._job.output)
        builds_here = files.is_under(beside, cwd) and not project.holds_much_else(cwd)
        around = nearest(project.folders[0], "CMakeCache.txt") if project.orders_its_steps else None
        return [
            path
            for path in files_in([*project.folders, *([os.path.realpath(cwd)] if builds_here else [])], Disk())
            if path.endswith((".o", ".a", *_PRECOMPILED)) or ".so" in os.path.basename(path)
            if not (around and is_cmakes_own(path) and nearest(path, "CMakeCache.txt") == around)
        ]

    def _generators(self) -> list[tuple[Mention, str]]:
        """For each pinned generator: its bare name, as the script would find it on PATH, and the pinned program."""
        line, audit = self._job.line, self._audit
        environment = line.environment(self._job.environment)
        pinned = ((audit.pins.kind(name), seen) for name, seen in audit.plan.used.items() if seen.identity)
        return [
            (Mention([kind.name], 0, line.cwd, environment), kind.program(seen, kind.name))
            for kind, seen in pinned
            if kind.role == GENERATOR
        ]

    @contextmanager
    def watching(self) -> Iterator[None]:
        programs = [path for bare, own in self._generators() for path in (bare.program(), own) if path]
        paths, disk = [*self._built_files(), *programs], Disk()
        before = {path: disk.stat(path) for path in paths}
        with _opened_among(paths) as opened:
            yield
        disk = Disk()
        self._opened = [path for path in opened if before[path] and disk.stat(path) == before[path]]

    def judge(self, judged: Judged, outputs: Sequence[str], other_fixes: str) -> Judged:
        """Judges the leftovers that the script opened, and returns `judged` with what they add.

        `outputs` are the files that the script wrote. The headers in a precompiled header count as read.
        """
        audit, line, outputs = self._audit, self._job.line, list(filter(inputs.is_code, outputs))
        # The generator on PATH is judged only if the pinned one was not opened too, since the pinned one may be a
        # script that starts it.
        ran = [bare for bare, own in self._generators() if bare.program() in self._opened and own not in self._opened]
        audit.enforce(shadows.tool_findings(ran, audit.plan.used, audit.name))

        known = set(map(os.path.realpath, audit.binaries))
        for path in _linked_into(outputs, [path for path in self._opened if path not in known]):
            audit.note_a_need(path)
            is_known = reader.has_stamps(path) or inputs.is_toolchains_own(path, audit.plan.used)
            if not (is_known or self._is_trusted(path)) and linked.needs_a_stamp(path, audit, line):
                problem = f"it has code of {files.shown(path)}, which is from before this run and has no stamp"
                shim = "remove what the script has built, and give it the output of `pinguard shim` as its compiler"
                audit.lacks_evidence(problem, f"{shim}; or {other_fixes}; or add that file to `third-party`")

        has_compiled = not all(map(reader.has_stamps, outputs))  # a compile that was a step has judged its own
        headers = [path for path in self._opened if has_compiled and path.endswith(_PRECOMPILED)]
        untrusted = [path for path in headers if not self._is_trusted(path)]
        taken = precompiled.read(untrusted, audit.project.store, audit.now().toolchain)
        audit.enforce(taken.unstamped)
        within = [file.path for file in taken.inputs if file.role == INCLUDED]
        return judged._replace(inputs=[*judged.inputs, *within], has_unknowns=judged.has_unknowns or audit.has_unknowns)
