"""The record of one output: each file that its step read or wrote, with a stat and a digest, and what it ran with."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from stat import S_ISDIR
from typing import NamedTuple

from pinguard.base import files, program_version
from pinguard.base.digest import digest
from pinguard.base.disk import UNSETTLED, Disk, Stat
from pinguard.base.folders import MANIFEST
from pinguard.binaries.facts import Grouped
from pinguard.freshness.reasons import Reason
from pinguard.freshness.sources import SourceGlobs

# The state of a step. One that is killed stays at RUNNING.
RUNNING, FAILED, DONE = "running", "failed", "done"

# The role of a file: how the step came to depend on it
INCLUDED = "included"  # the compiler listed it: a source or a header
LINKED = "linked"  # the linker listed it
NAMED = "named"  # the command names it, or it is the program
EMBEDDED = "embedded"  # a device image in the output was taken from it
STAMPS = "stamps"  # the sidecar of another input, which goes into the stamp and not into the code
SEARCHED = "searched"  # a folder in which headers were looked for, whose digest is of its names; or a missing file
WRITTEN = "written"  # the output, or a file that was written beside it

# The owner of a file, if that is not the name of a pin. No pin's name has a space.
SOURCE = "a source"  # the project's own, so its digest is in the stamp
SYSTEM = "the system"
STEP = "another step"
OTHER = "someone else"

GONE_DIGEST = "gone"  # in place of the digest of a file that is not there


class File(NamedTuple):
    """An input or an output, as the step saw it."""

    path: str  # absolute, with links left as they were named
    role: str
    owner: str
    stat: Stat | None  # while this is the same, so is the content
    digest: str  # empty if the file was written during the step, so that what the step read is unknown


class Install(NamedTuple):
    """What a record keeps of the `Observation` of one pin."""

    label: str  # for messages: the version, or the short commit
    fingerprint: str  # differs between any two commits, versions or builds. Empty if the pin was not found
    is_checkout: bool  # true for a git pin, which has only headers, so a compiler lists all that it reads of it
    location: str  # as it was given
    root: str  # the real path
    folders: tuple[str, ...] = ()  # the files and folders that belong to the install, from `Kind.paths`

    @property
    def is_found(self) -> bool:
        return bool(self.fingerprint)

    @property
    def paths(self) -> tuple[str, ...]:
        """The files and folders that belong to the install.

        The root of a lone program is left out, since it may be /usr or the user's home.
        """
        root = "" if self.location in self.folders else self.root
        return tuple(filter(None, (self.location, root, *self.folders)))


class Search(NamedTuple):
    """Where a step looked for headers and libraries, and the rivals that it did not read. See rivals.py."""

    quote_folders: tuple[str, ...] = ()  # for #include "name" alone
    folders: tuple[str, ...] = ()  # for every #include, in the compiler's order
    rivals: tuple[str, ...] = ()
    maybe_later: tuple[str, ...] = ()  # the folders that the compiler may have searched later than they stand here
    missing_libraries: tuple[str, ...] = ()  # the files that the linker looked for in vain


class Record(NamedTuple):
    output: File
    state: str = DONE
    target_set: str = ""  # in a CMake build: which of the folder's sets of targets the output is built for
    command: str = ""  # a digest
    # The install of each pin of the output's targets. None for a pin that the step does not depend on, as source code
    # that ptoas generates does not depend on CANN.
    toolchain: Mapping[str, Install | None] = {}
    settings: str = ""  # a digest of the targets, the names of their pins, `sources`, `project` and `allow-headers`
    inputs: tuple[File, ...] = ()
    spellings: Mapping[str, str] = {}  # how the build tool knows an input, where that is not by its path
    search: Search = Search()
    sources: SourceGlobs | None = None
    untraced: Grouped = {}  # the facts in the step's own stamp
    side_files: tuple[File, ...] = ()  # the output's sidecar, split debug information and the like
    scratch_files: tuple[str, ...] = ()  # files that pinguard added to the command, which the build tool sees as inputs
    # Set if the command may read more than `inputs`. It then runs whenever it is asked for, and at every move.
    why_no_skip: Reason | None = None
    # Set if the command may be skipped while nothing moves, but has to run for the output to get a new stamp.
    why_no_restamp: Reason | None = None

    @classmethod
    def unfinished(cls, output: str, state: str, target_set: str = "") -> Record:
        return cls(File(output, WRITTEN, STEP, UNSETTLED, ""), state, target_set)

    @property
    def obstacle_to_a_restamp(self) -> Reason | None:
        return self.why_no_skip or self.why_no_restamp

    @property
    def may_embed_files(self) -> bool:
        """Whether this is a compile that may have read more than it listed, as the assembler does for `.incbin`."""
        return bool(self.why_no_skip and self.paths(INCLUDED))

    def paths(self, role: str) -> list[str]:
        return [file.path for file in self.inputs if file.role == role]

    def with_inputs_at(self, new_path: Callable[[str], str]) -> Record:
        """The record with `new_path` applied to each input, and to each path in its search for headers."""
        return self._replace(
            inputs=tuple(File(new_path(file.path), *file[1:]) for file in self.inputs),
            search=Search(*(tuple(map(new_path, paths)) for paths in self.search)),
        )


def name_in_messages(path: str, toolchain: Mapping[str, Install]) -> str:
    """How a message names the file: "pto-isa's include/pto/isa.hpp" for a pin's file, and otherwise by its path."""
    tops = {top: name for name, one in toolchain.items() for top in (one.root, one.location) if top in one.paths}
    top = max((top for top in tops if path.startswith(top + "/")), key=len, default="")
    return f"{tops[top]}'s {os.path.relpath(path, top)}" if top else files.shown(path)


def _visible_names(disk: Disk, folder: str) -> frozenset[str]:
    return frozenset(name for name in disk.entries(folder) if name[0] != "." and name[-1] != "~")


def names_in(folder: str, disk: Disk) -> frozenset[str]:
    """The names in a folder, without the hidden files and backups that editors and pinguard leave there."""
    return disk.about(folder, _visible_names)


def _is_part_of_a_tool(path: str, role: str, owner: str) -> bool:
    """Whether the file is a program or the system's.

    Many steps read such a file and it seldom changes, so its digest is worth remembering.
    """
    return owner == SYSTEM or (role == NAMED and owner not in (SOURCE, STEP) and files.is_program(path))


def _digest(path: str, role: str, owner: str, disk: Disk) -> str | None:
    found = disk.stat(path)
    if found is None:
        return None
    if role == SEARCHED:
        return digest("/".join(sorted(names_in(path, disk))))
    if role == WRITTEN and S_ISDIR(found.mode):  # a folder's files are compared with its manifest before a skip
        return disk.digest(os.path.join(path, MANIFEST))
    if found.size > program_version.LARGE and _is_part_of_a_tool(path, role, owner):
        try:
            return program_version.code_digest(path)
        except OSError:
            return None
    return disk.digest(path)


def describe(path: str, role: str, owner: str, disk: Disk) -> File:
    return File(path, role, owner, disk.settled_stat(path), _digest(path, role, owner, disk) or GONE_DIGEST)


def again(file: File, disk: Disk) -> File:
    """The same file as it is now. It is read only if its stat has changed."""
    return file if disk.stat(file.path) == file.stat else describe(file.path, file.role, file.owner, disk)
