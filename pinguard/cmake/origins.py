"""Tells the files that a configure wrote from those that a plain command (custom_commands.py) wrote during a build.

A file that the configure wrote follows from the configure's inputs. CMake does not list all such files, so they are
known by the time at which they were written. Any other file in the build folder, and any output of a plain custom
command, is *generated*. Its inputs are unknown, and regenerate.py decides when it is made again.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pinguard.base import files, globs, state
from pinguard.base.disk import Disk, Stat, is_newer
from pinguard.base.errors import refusal
from pinguard.base.folders import SYSTEM_FOLDERS, is_cmakes_own
from pinguard.cmake import custom_commands
from pinguard.cmake.build_folder import Folder, listed_by_cmake
from pinguard.cmake.custom_commands import Rules

if TYPE_CHECKING:
    from pinguard.freshness.record import File

_TICK = 10_000_000  # a file that the build is about to write can be dated this much before now


class Layout(NamedTuple):
    """What the configure knows of the places in which files are made."""

    build_folder: str = ""  # empty if the sources lie in the build folder
    downloaded: tuple[str, ...] = ()  # the folders of third parties' sub-builds, which the CMake files account for
    own_sub_builds: tuple[str, ...] = ()
    presets: tuple[str, ...] = ()  # as in `Declared`
    pins_folder: str = ""
    third_party: tuple[str, ...] = ()

    def is_exempt(self, path: str) -> bool:
        return bool(self.third_party) and globs.match_from(self.pins_folder, path, self.third_party)


class Origins(NamedTuple):
    """What is known of the files that the build writes. The probe saves it, and the steps read it."""

    layout: Layout = Layout()
    configures: tuple[tuple[int, int], ...] = ()  # when each began and ended
    watched_by_cmake: frozenset[str] = frozenset()  # the files after whose change CMake configures again
    rules: Rules = {}
    inputs: Mapping[str, tuple[str, ...]] = {}  # for each output of a plain command, the files that its rule names
    once_had: frozenset[tuple[str, str]] = frozenset()  # each source, with each digest that a copy of it may have
    read: frozenset[tuple[str, str]] = frozenset()  # the steps' inputs that `may_be_made` chose, with digests

    # For each copy of code that a configure has made, its originals that `sources` does not list.
    originals: Mapping[str, tuple[str, ...]] = {}
    # About the outputs of plain custom commands
    since: int = 0  # an output that is older than this time is out of date
    why: str = ""  # what changed at that time
    # The digest of each of the project's own files in `inputs`, at the last probe.
    input_digests: Mapping[str, str] = {}
    edited_at: Mapping[str, int] = {}  # when a probe last found each of those changed
    repeatable: frozenset[str] = frozenset()  # the outputs whose commands are known to work a second time
    pins: Mapping[str, str] = {}  # a digest of each pin at the last configure
    contents: Mapping[str, str] | None = None  # the digest of each file that `sources` lists, at the last probe
    written: Mapping[str, str] = {}  # the digest of each file that a configure wrote
    seen: Mapping[str, tuple[Stat | None, bool]] = {}  # each output's stat, and whether someone edited it
    aside: frozenset[str] = frozenset()  # the outputs that were moved aside and have not been made again yet

    def after_a_configure(self, build_dir: str, began: int, guarded: Container[str]) -> Origins:
        """Returns these origins with a configure added, and with the build rules that it generated.

        Call this once CMake has written the rules. `guarded` has the outputs of the pinguard_commands.
        """
        rules, inputs = custom_commands.rules_and_inputs(build_dir, guarded)
        return self._replace(
            configures=(*self.configures, (began, time.time_ns() - _TICK)),
            watched_by_cmake=frozenset(listed_by_cmake(build_dir)),
            rules=rules,
            inputs=inputs,
        )

    def listed_by_sub_builds(self) -> list[str]:
        """The files after whose change one of the project's own sub-builds configures again.

        They are looked up each time, because a sub-build is configured during the build.
        """
        return [path for build_dir in self.layout.own_sub_builds for path in listed_by_cmake(build_dir)]

    def cmake_files(self) -> list[str]:
        return [*self.watched_by_cmake, *self.layout.presets, *self.listed_by_sub_builds()]

    def was_written_by_a_configure(self, path: str) -> bool:
        found = Disk().stat(path)
        # A copy of the build folder has other ctimes, and what an archive held keeps its old mtimes.
        times = (found.ctime, found.mtime) if found else ()
        return any(began <= one <= ended for began, ended in self.configures for one in times)

    def is_in_the_build(self, real: str) -> bool:
        """Whether the file lies in the build folder, and is neither CMake's own nor downloaded."""
        top = self.layout.build_folder
        if not (top and files.is_under(real, top)) or is_cmakes_own(real.removeprefix(top)):
            return False
        return not any(files.is_under(real, folder) for folder in self.layout.downloaded)

    def files_in_the_build(self) -> list[str]:
        """The files in the build folder that a configure or a plain command may have written."""
        top = self.layout.build_folder

        def enters(name: str) -> bool:
            is_another = name.startswith(".") or f"{top}/{name}" in self.layout.own_sub_builds
            return self.is_in_the_build(f"{top}/{name}/") and not is_another

        return [f"{top}/{name}" for name in Disk().files_below(top, enters)] if top else []

    def is_generated(self, path: str) -> bool:
        real = files.with_real_folder(path)
        if real in self.rules:
            return True
        if not self.is_in_the_build(real) or real in self.watched_by_cmake or self.was_written_by_a_configure(real):
            return False
        return not any(files.is_under(real, one) and real in listed_by_cmake(one) for one in self.layout.own_sub_builds)

    def may_be_made(self, inputs: Iterable[File]) -> dict[File, str]:
        """The inputs that the configure or a plain command may have written, each with its real path."""
        from pinguard.freshness.record import SEARCHED, SOURCE, STEP  # late: a build with nothing to do reads no record

        digests, real_folders, found = {digest for _, digest in self.once_had}, {}, {}
        for file in inputs:
            if file.owner != STEP and file.role != SEARCHED and not file.path.startswith(SYSTEM_FOLDERS):
                folder, name = os.path.split(file.path)
                if folder not in real_folders:
                    real_folders[folder] = os.path.realpath(folder)
                real = os.path.join(real_folders[folder], name)
                if (
                    real in self.rules
                    or self.is_in_the_build(real)
                    or (file.owner != SOURCE and file.digest in digests)
                ):
                    found[file] = real
        return found

    def outputs_behind(self, paths: Iterable[str], rules: Rules) -> set[str]:
        """The outputs of plain commands from which these files come, as far as `third-party` does not exempt them."""
        found: set[str] = set()
        for path in paths:
            if not self.layout.is_exempt(path) and self.is_generated(path):
                behind = self._behind(path, rules)
                found.update(one for one in behind if files.is_under(path, one) or not os.path.isdir(one))
        return found

    def _behind(self, path: str, rules: Rules) -> set[str]:
        """The outputs that have to be made again to renew the file at `path`.

        If no rule declares that file, any command may have written it, so all outputs count.
        """
        pending, found = [path] if path in rules else list(rules), set[str]()
        while pending:
            together = rules[pending.pop()]
            if not (found.issuperset(together) or any(map(self.layout.is_exempt, together))):
                pending += set(together) - found
                found.update(together)
        return found

    def made_from(self, path: str) -> dict[str, str]:
        """The project's files, with digests, from which the build's rules say that this file is generated."""
        outputs = self.outputs_behind([path], self.rules) if self.input_digests else ()
        named = (one for output in outputs for one in self.inputs.get(output, ()))
        return {one: self.input_digests[one] for one in named if one in self.input_digests}

    def is_out_of_date(self, output: str) -> bool:
        edits = (self.edited_at.get(path, 0) for path in self.inputs.get(output, ()))
        return not is_newer(output, max((self.since, *edits)))

    @property
    def may_have_outdated_files(self) -> bool:
        return bool(self.since or self.edited_at)


def load(folder: Folder) -> Origins:
    return state.load(folder.origins, Origins) or Origins()


def unaccounted(folder: Folder, inputs: Iterable[File]) -> dict[File, str]:
    """The inputs that are generated or may be copies, each with its path from the build folder."""
    known = load(folder)
    digests = {digest for _, digest in known.once_had}
    made = known.may_be_made(inputs).items()
    return {
        file: os.path.relpath(real, folder.build_dir)
        for file, real in made
        if file.digest in digests or real in known.originals or known.is_generated(real)
    }


def refuse_old_inputs(folder: Folder, output: str, inputs: Iterable[File]) -> None:
    """Refuses a step that is the first to read an outdated generated file. The next build makes that file again."""
    known = load(folder)
    if known.may_have_outdated_files and known.rules:
        outputs = known.outputs_behind(known.may_be_made(inputs).values(), known.rules)
        if path := min(filter(known.is_out_of_date, outputs), default=""):
            files.remove_with_sidecar(output)
            reason = f"{files.shown(path)} was not made again when {known.why}, as no step had read it until now"
            raise refusal("stale", "sources", reason, "build again", files.shown(output))
