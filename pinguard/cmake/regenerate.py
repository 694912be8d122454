"""Has a CMake build make its generated files again.

A plain custom command does not say what it reads. So whatever it wrote is out of date once a pin moves, a listed file
changes, or the configure writes a file differently. That matters only if a step reads it. The output is then moved
aside, since any build tool makes again what is missing, even by a rule that names no inputs. It is removed once the new
one is there, and a copy is kept if someone has edited it.

After a move, the same goes for a file that the configure writes only `if(NOT EXISTS ...)`. It is hidden while the
configure runs. The configure's other files stay, since it may count on what it once unpacked.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from pinguard.base import files
from pinguard.base.disk import Disk, is_newer, lstat
from pinguard.base.folders import WAITING
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.configure_record import is_a_cmake_module
from pinguard.cmake.custom_commands import rules_and_inputs
from pinguard.cmake.origins import Origins
from pinguard.freshness.snapshot import CODE, tracked_by_git
from pinguard.freshness.sources import Sources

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
        last = declared.Declared.load_if_any(folder)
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


def _waiting(path: str) -> str:
    return files.hidden_beside(path, WAITING)


def _keep_a_copy(path: str) -> None:
    import shutil  # late, because every build imports this module

    copy = files.edited_copy(path, Disk().digest(path) or os.urandom(4).hex())
    if os.path.isdir(path):
        shutil.copytree(path, copy, symlinks=True)
    else:
        shutil.copy2(path, copy)
    print(f"pinguard: {path} may have been edited, and is about to be made again; {copy} has a copy", file=sys.stderr)


def _move_aside(path: str) -> None:
    files.remove_tree(_waiting(path))
    os.rename(path, _waiting(path))


def _settle(aside: Iterable[str], needed: Collection[str]) -> frozenset[str]:
    """Goes through the outputs that were moved aside, and returns those that are still to be made again.

    The old file is removed once the new one exists. It is put back if its command no longer has to run.
    """
    missing = set()
    for path in sorted(aside):
        if os.path.lexists(path) or not os.path.lexists(_waiting(path)):
            files.remove_tree(_waiting(path))
            files.remove(
                files.edited_copy(path, Disk().digest(path) or "")
            )  # it has the new content, so it kept nothing
        elif path in needed:
            missing.add(path)
        else:
            os.rename(_waiting(path), path)
    return frozenset(missing)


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
        _keep_a_copy(path)
        _move_aside(path)
    read = known.read | {(path, "") for path in due if path.endswith(CODE)}
    return known._replace(read=read, aside=known.aside | due, why="it is older than this folder's first build")


def _needed_outputs(known: Origins) -> set[str]:
    """Each output that a step reads, or from which a file is made that a step reads."""
    paths, needed = {path for path, _ in known.read}, set[str]()
    for build_dir in known.layout.own_sub_builds:
        if inside := {path for path in paths if files.is_under(path, build_dir)}:
            needed |= known.outputs_behind(inside, rules_and_inputs(build_dir, ())[0])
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
            _keep_a_copy(path)  # any of the commands may write it
    for path in filter(os.path.lexists, due):
        is_a_folder_of_the_users = os.path.isdir(path) and not known.is_in_the_build(path)
        if is_a_folder_of_the_users or any(files.is_under(one, path) for one in edited):
            _keep_a_copy(path)
        _move_aside(path)
    return known._replace(aside=_settle({*known.aside, *due}, needed), repeatable=repeatable)


def announce(known: Origins, was_aside: Collection[str]) -> None:
    """Says which commands pinguard repeats for the first time. It cannot speak later, when one of them fails."""
    for path in sorted(known.aside - known.repeatable):
        if path in was_aside or known.edited_at.keys().isdisjoint(known.inputs.get(path, ())):
            advice = "if that fails because its command works only once, add it to `third-party` in pins.toml"
            print(f"pinguard: making {path} again, since {known.why}\n  {advice}", file=sys.stderr)


# Files that the configure writes only if they are missing


def _names_tested_for(cmake_file: str) -> set[str]:
    """As patterns. A name that is all in a variable stands for any word of the CMake file."""
    text = re.sub(r"(?m)^\s*#.*", "", files.read_listing(cmake_file, missing_ok=True))
    arguments = re.findall(r'\bEXISTS\s+("[^"]*"|[^\s)]+)', text)
    names = {re.sub(r"\$\w*\{.*\}", "*", os.path.basename(one.strip('"'))) for one in arguments}
    return (names - {"*"}).union(re.findall(r"[\w.+-]+", text) if "*" in names else ())


def hide(paths: Iterable[str], known: Origins, folder: Folder) -> None:
    """Hides those of `paths` that a configure wrote in the build folder, and that the project tests for."""
    put_back(folder, os.path.exists)  # a configure that failed may have written them, from a pin that has moved again
    own = (path for path in known.listed if not (is_a_cmake_module(path) or files.is_under(path, folder.build_dir)))
    patterns = {name for path in own for name in _names_tested_for(path)}
    for path in filter(known.is_in_the_build, paths):
        is_tested_for = any(fnmatchcase(os.path.basename(path), pattern) for pattern in patterns)
        if is_tested_for and os.path.isfile(path) and not (os.path.islink(path) or known.is_generated(path)):
            hidden = os.path.join(folder.hidden, os.path.relpath(path, folder.build_dir))
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            os.rename(path, hidden)
            advice = "if the configure then fails, add it to `third-party` in pins.toml"
            print(f"pinguard: having {path} written again, since {known.why}\n  {advice}", file=sys.stderr)


def put_back(folder: Folder, is_due: Callable[[str], bool] = lambda path: True) -> bool:
    """Puts back each hidden file, unless it has a successor with another content. True if one had no successor."""
    was_missing = False
    for name in Disk().files_below(folder.hidden):
        hidden, path = os.path.join(folder.hidden, name), os.path.join(folder.build_dir, name)
        if is_due(path):
            old, new = Disk().digest(hidden) or "", Disk().digest(path)
            was_missing |= new is None
            os.renames(hidden, path if new in (old, None) else f"{folder.replaced}/{name}.{old[:8]}")
    return was_missing
