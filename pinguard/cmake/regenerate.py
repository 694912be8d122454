"""Decides when a plain custom command runs again.

A plain custom command does not say what it reads. So whatever it wrote is out of date once a pin moves, a listed file
changes, or the configure writes a file differently. That matters only if a step reads it. The output is then moved
aside, since any build tool makes again what is missing, even by a rule that names no inputs. It is removed once the new
one is there, and a copy is kept if someone has edited it.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Collection, Iterable, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk, is_newer, lstat
from pinguard.cmake import custom_commands
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import tracked_by_git
from pinguard.freshness.sources import Sources
from pinguard.freshness.walk import CODE

_WRITTEN_BY_CMAKE_ITSELF = (
    "CMakeLists.txt",
    "CMakeCache.txt",
    "Makefile",
    ".ninja",
    "compile_commands.json",
    "cmake_install.cmake",
    "CTestTestfile.cmake",
)


def read_by_steps(known: Origins, folder: Folder) -> dict[str, list[str]]:
    """Each file that the configure or a command may have made, and the outputs of the steps that have read it."""
    readers: dict[str, list[str]] = {path: [] for path, _ in known.read}
    for record in folder.store.records():
        for path in known.may_be_made(record.inputs).values():
            readers.setdefault(path, []).append(record.output.path)
    return readers


def expire(known: Origins, why: str, folder: Folder, outputs: CMakeOutputs, paths: Iterable[str]) -> Origins:
    """Marks every generated file as out of date, and has the build ask for the steps that read one of `paths`."""
    generated = set(filter(known.is_generated, paths))
    if generated:
        from pinguard.cmake import declared, sub_builds  # late, because these import the judge

        readers = read_by_steps(known, folder)
        for output in {output for path in generated for output in readers.get(path, ())}:
            outputs.ask_for(output)  # the build tool need not know that a custom target writes what it reads
        last = declared.load_if_any(folder)
        own = [one for one in last.sub_builds.values() if not one.is_downloaded(folder.build_dir)] if last else []
        for one in (one for path in generated for one in sub_builds.makers(own, path) if not one.is_guarded):
            sub_builds.build_again(one)
    return known._replace(since=time.time_ns(), why=why)


def follow_named_inputs(known: Origins, sources: Sources, disk: Disk, folder: Folder, outputs: CMakeOutputs) -> Origins:
    """Notes which files that the rules name have changed, and has the build ask for the steps that this may concern."""
    from pinguard.binaries import reader, stamp  # late, because most projects have no such rules

    named = {path for paths in known.inputs.values() for path in paths if "/.git/" not in path}
    compiled = (stamp.OBJECT, stamp.ARCHIVE, *stamp.LOADABLE)  # this build may be about to make such a file again
    own = (path for path in sources.select(named) if reader.role_of(path) not in compiled)
    digests = {path: digest for path in own if (digest := disk.digest(path))}
    changed = {path for path, digest in digests.items() if known.input_digests.get(path, digest) != digest}
    for path, readers in read_by_steps(known, folder).items() if changed else ():
        if any(changed.intersection(known.inputs.get(one, ())) for one in known.outputs_behind([path], known.rules)):
            for output in readers:
                outputs.ask_for(output)
    edited_at = {**known.edited_at, **dict.fromkeys(changed, time.time_ns())}
    why = f"{min(changed)} changed" if changed else known.why
    return known._replace(input_digests=digests, edited_at=edited_at, why=why)


def files_in_the_build(known: Origins) -> list[str]:
    """Those that a configure or a plain command may have written."""
    top = known.layout.build_folder

    def enters(name: str) -> bool:
        is_another = name.startswith(".") or f"{top}/{name}" in known.layout.own_sub_builds
        return known.is_in_the_build(f"{top}/{name}/") and not is_another

    return [f"{top}/{name}" for name in Disk().files_below(top, enters)] if top else []


def written_by_configures(known: Origins) -> dict[str, str]:
    """The digest of each file that a configure wrote, if there is a command that could read it."""
    if not any(known.rules.values()):
        return {}
    disk, found = Disk(), (*files_in_the_build(known), *known.listed)
    paths = (path for path in found if not path.endswith(_WRITTEN_BY_CMAKE_ITSELF) and "/CMakeFiles/" not in path)
    visible = (path for path in paths if not os.path.basename(path).startswith(".") and path not in known.rules)
    return {path: disk.digest(path) or "" for path in visible if known.was_written_by_a_configure(path)}


def reason_to_renew(
    known: Origins, contents: Mapping[str, str], written: Mapping[str, str], read_by_cmake: Collection[str]
) -> str:
    """Why the generated files are out of date, if they are.

    A file that the configure read is no reason, since the build tool notices a changed command by itself.
    """
    if known.contents is None:
        return ""
    names = {name for name, _ in known.contents.items() ^ contents.items()}.difference(read_by_cmake)
    names.update(path for path, digest in written.items() if known.written.get(path, digest) != digest)
    return f"{min(names)} changed" if names else ""


def with_edits(known: Origins, last_step: int) -> Origins:
    """Notes which outputs someone has edited: those that have changed since the steps read them, or since they ran."""
    read, seen, disk = {path for path, _ in known.read}, {}, Disk()
    for path in {*known.rules, *filter(known.is_generated, read)}:
        found = lstat(path)
        if path in known.seen and known.seen[path][0] == found:
            seen[path] = known.seen[path]
        elif found and path in read and known.contents is not None:
            seen[path] = found, (path, disk.digest(path)) not in known.read
        elif found:
            seen[path] = found, known.contents is None or is_newer(path, last_step)
    return known._replace(seen=seen)


def with_code_taken_as_read(known: Origins) -> Origins:
    """For a folder with no records, as after `cmake --fresh`. A step may read any generated code in it."""
    paths = (*known.rules, *files_in_the_build(known)) if known.rules else ()
    code = (path for path in paths if path.endswith(CODE) and os.path.isfile(path) and known.is_generated(path))
    return known._replace(read=known.read | {(path, "") for path in code})


def with_leftovers_aside(known: Origins) -> Origins:
    """Moves aside the generated code that is there before the first build, since it may come from other pins.

    Among the sources, a file is known to be a leftover only if git tracks the CMake files and not that one.
    """
    present = {path for path in known.rules if os.path.isfile(path) and not known.was_written_by_a_configure(path)}
    if not any(path.endswith(CODE) for path in present):
        return known
    tracked = tracked_by_git([*present, *(path for path in known.listed if not known.is_in_the_build(path))])
    leftovers = present - tracked if tracked else set(filter(known.is_in_the_build, present))
    due = leftovers & known.outputs_behind((path for path in leftovers if path.endswith(CODE)), known.rules)
    for path in sorted(due):
        custom_commands.keep_a_copy(path)
        custom_commands.move_aside(path)
    read = known.read | {(path, "") for path in due if path.endswith(CODE)}
    return known._replace(read=read, aside=known.aside | due, why="it is older than this folder's first build")


def _needed_outputs(known: Origins) -> set[str]:
    """Each output that a step reads, or from which a file is made that a step reads."""
    paths, needed = {path for path, _ in known.read}, set[str]()
    for build_dir in known.layout.own_sub_builds:
        if inside := {path for path in paths if files.is_under(path, build_dir)}:
            needed |= known.outputs_behind(inside, custom_commands.rules_and_inputs(build_dir, ())[0])
            paths -= inside
    return needed | known.outputs_behind(paths, known.rules)


def move_outdated_aside(known: Origins) -> Origins:
    """Moves aside each needed output that is out of date, so that the build makes it again."""
    if not (known.may_have_outdated_files or known.aside):
        return known
    repeatable = known.repeatable | set(filter(os.path.lexists, known.aside))
    needed = _needed_outputs(known)
    due = sorted(filter(known.is_out_of_date, needed))
    edited = [path for path, (_, is_an_edit) in known.seen.items() if is_an_edit and not os.path.isdir(path)]
    for path in edited if due else ():
        if path not in known.rules and not any(files.is_under(path, one) for one in due):
            custom_commands.keep_a_copy(path)  # any of the commands may write it
    for path in filter(os.path.lexists, due):
        is_a_folder_of_the_users = os.path.isdir(path) and not known.is_in_the_build(path)
        if is_a_folder_of_the_users or any(files.is_under(one, path) for one in edited):
            custom_commands.keep_a_copy(path)
        custom_commands.move_aside(path)
    return known._replace(aside=custom_commands.settle({*known.aside, *due}, needed), repeatable=repeatable)


def announce(known: Origins, was_aside: Collection[str]) -> None:
    """Says which commands pinguard repeats for the first time. It cannot speak later, when one of them fails."""
    for path in sorted(known.aside - known.repeatable):
        if path in was_aside or known.edited_at.keys().isdisjoint(known.inputs.get(path, ())):
            advice = "if that fails because its command works only once, add it to `third-party` in pins.toml"
            print(f"pinguard: making {path} again, since {known.why}\n  {advice}", file=sys.stderr)
