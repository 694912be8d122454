"""Decides when a plain custom command runs again.

A plain custom command does not say what it reads. So whatever it wrote is out of date once a pin moves, a listed file
changes, or the configure writes a file differently. That matters only if a step reads it. The output is then moved
aside, since any build tool makes again what is missing, even by a rule that names no inputs. It is removed once the new
one is there, and a copy is kept if someone has edited it.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk, is_newer, lstat
from pinguard.cmake import custom_commands
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.origins import Origins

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


def written_by_configures(known: Origins) -> dict[str, str]:
    """The digest of each file that a configure wrote, if there is a command that could read it."""
    disk, top = Disk(), known.layout.build_folder
    if not any(known.rules.values()):
        return {}

    def enters(name: str) -> bool:
        return known.is_in_the_build(f"{top}/{name}/") and f"{top}/{name}" not in known.layout.own_sub_builds

    inside = (f"{top}/{name}" for name in disk.files_below(top, enters)) if top else ()
    paths = (
        path
        for path in (*inside, *known.listed)
        if not path.endswith(_WRITTEN_BY_CMAKE_ITSELF) and "/CMakeFiles/" not in path
    )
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


def make_again(known: Origins) -> Origins:
    """Moves aside each outdated output that a step reads, or from which a file is made that a step reads."""
    if not known.since:
        return known
    paths = {path for path, _ in known.read}
    wanted = set()
    for build_dir in known.layout.own_sub_builds:
        if inside := {path for path in paths if files.is_under(path, build_dir)}:
            wanted |= known.outputs_behind(inside, custom_commands.rules(build_dir, ()))
            paths -= inside
    wanted |= known.outputs_behind(paths, known.rules)
    due = sorted(filter(known.is_out_of_date, wanted))
    edited = [path for path, (_, is_an_edit) in known.seen.items() if is_an_edit and not os.path.isdir(path)]
    for path in edited if due else ():
        if path not in known.rules and not any(files.is_under(path, one) for one in due):
            custom_commands.keep_a_copy(path)  # any of the commands may write it
    for path in filter(os.path.lexists, due):
        is_a_folder_of_the_users = os.path.isdir(path) and not known.is_in_the_build(path)
        if is_a_folder_of_the_users or any(files.is_under(one, path) for one in edited):
            custom_commands.keep_a_copy(path)
        custom_commands.move_aside(path)
    return known._replace(aside=custom_commands.settle({*known.aside, *due}, wanted, known.why))
