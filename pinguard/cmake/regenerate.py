"""Has a CMake build make its generated files again.

A plain custom command does not say what it reads. So whatever it wrote is out of date once a pin moves, a listed file
changes, or the configure writes a file differently. That matters only if a step reads it. The output is then moved
aside, since any build tool makes again what is missing, even by a rule that names no inputs. It is removed once the new
one is there, and a copy is kept if someone has edited it.
"""

from __future__ import annotations

import os
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping

from pinguard.base import files
from pinguard.base.disk import UNSETTLED, Disk, Stat, is_newer, lstat
from pinguard.base.folders import WAITING
from pinguard.binaries import reader
from pinguard.binaries.stamp import ARCHIVE, LOADABLE, OBJECT
from pinguard.cmake.build_folder import WRITTEN_LAST, Folder
from pinguard.cmake.cmake_outputs import CMakeOutputs
from pinguard.cmake.configure_record import ConfigureCheck
from pinguard.cmake.custom_commands import rules_and_inputs
from pinguard.cmake.origins import Origins
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.freshness.snapshot import CODE, Snapshot, tracked_by_git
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


def _ask_for_readers(known: Origins, generated: Collection[str], folder: Folder, outputs: CMakeOutputs) -> None:
    """Has the build ask for the steps that read these files, and for the unguarded sub-builds that make them."""
    if not generated:
        return
    from pinguard.cmake import declared, sub_builds  # late, because these import the judge

    readers = read_by_steps(known, folder)
    for output in {output for path in generated for output in readers.get(path, ())}:
        outputs.ask_for(output)  # the build tool need not know that a custom target writes what it reads
    last = declared.Declared.load_if_any(folder)
    own = [one for one in last.sub_builds.values() if not one.is_downloaded(folder.build_dir)] if last else []
    for one in (one for path in generated for one in sub_builds.makers(own, path) if not one.is_guarded):
        sub_builds.build_again(one)


def expire(known: Origins, why: str, folder: Folder, outputs: CMakeOutputs, paths: Iterable[str]) -> Origins:
    """Marks every generated file as out of date, and has the build ask for the steps that read one of `paths`."""
    _ask_for_readers(known, set(filter(known.is_generated, paths)), folder, outputs)
    return known._replace(since=time.time_ns(), why=why)


def _follow_named_inputs(
    known: Origins, sources: Sources, disk: Disk, folder: Folder, outputs: CMakeOutputs
) -> Origins:
    """Notes which of the files that the rules name have changed.

    The build is made to ask for each step that read a file which is generated from one of them.
    """
    named = {path for paths in known.inputs.values() for path in paths if "/.git/" not in path}
    compiled = (OBJECT, ARCHIVE, *LOADABLE)  # this build may be about to make such a file again
    own = (path for path in sources.select(named) if reader.role_of(path) not in compiled)
    digests = {path: digest for path in own if (digest := disk.digest(path))}
    if changed := {path for path, digest in digests.items() if known.input_digests.get(path, digest) != digest}:
        _ask_for_readers(
            known, {path for path, _ in known.read if changed & known.made_from(path).keys()}, folder, outputs
        )
        edited_at = {**known.edited_at, **dict.fromkeys(changed, time.time_ns())}
        known = known._replace(edited_at=edited_at, why=f"{min(changed)} changed")
    return known._replace(input_digests=digests)


def _written_by_configures(known: Origins) -> dict[str, str]:
    """The digest of each file that a configure wrote, if there is a command that could read it."""
    if not any(known.rules.values()):
        return {}
    disk, found = Disk(), (*known.files_in_the_build(), *known.watched_by_cmake)
    paths = (path for path in found if not path.endswith(_WRITTEN_BY_CMAKE_ITSELF) and "/CMakeFiles/" not in path)
    visible = (path for path in paths if not os.path.basename(path).startswith(".") and path not in known.rules)
    return {path: disk.digest(path) or "" for path in visible if known.was_written_by_a_configure(path)}


def _originals_of_copies(
    known: Origins, sources: Sources, listed: Container[str], ended: int
) -> dict[str, tuple[str, ...]]:
    """The value for `Origins.originals`.

    CMake does not list what file(COPY) reads, so an original is known by its name and content. One that was edited
    since the configure `ended` is known by its name alone.
    """
    code = (path for path in known.files_in_the_build() if path.endswith(CODE) and path not in known.watched_by_cmake)
    copies = [path for path in code if not known.is_generated(path)]
    if not copies:
        return {}
    project, by_name = Snapshot.take(sources._replace(globs=(".", *sources.globs))), defaultdict(list)
    for name in project.listed:
        if name not in listed:
            by_name[os.path.basename(name)].append(project.coverage.path(name))
    digest_of = project.disk.digest

    def originals(copy: str) -> tuple[str, ...]:
        namesakes = by_name[os.path.basename(copy)]
        return tuple(path for path in namesakes if is_newer(path, ended) or digest_of(path) == digest_of(copy))

    return {copy: found for copy in copies if (found := originals(copy))}


def _edits(known: Origins, last_step: int) -> dict[str, tuple[Stat | None, bool]]:
    """Each generated file's stat, and whether someone may have edited it.

    A file counts as edited if it has changed since the steps read it or, if none read it, since the last step ran.
    """
    read, seen, disk = {path for path, _ in known.read}, {}, Disk()
    for path in {*known.rules, *filter(known.is_generated, read)}:
        found = lstat(path)
        if path in known.seen and known.seen[path][0] == found:
            seen[path] = known.seen[path]
        elif found and path in read and known.contents is not None:
            seen[path] = found, (path, disk.digest(path)) not in known.read
        elif found:
            seen[path] = found, known.contents is None or is_newer(path, last_step)
    return seen


def with_what_steps_read(
    known: Origins, read: set[tuple[str, str]], checked: ConfigureCheck, last_step: int
) -> Origins:
    """Returns `known` with new values for `read`, `once_had` and `seen`.

    A failed step names no inputs, so a file that was once read stays in `read` for as long as it exists.
    """
    paths = {path for path, _ in read}
    earlier = ((path, digest) for path, digest in known.read if path not in paths)
    read = read | {(path, digest) for path, digest in earlier if path in known.aside or os.path.exists(path)}
    digests = {digest for _, digest in read}
    copied = (pair for pair in known.once_had if pair[1] in digests)
    once_had = frozenset((*copied, *checked.last.listed.items(), *checked.contents.items()))
    known = known._replace(read=frozenset(read), once_had=once_had)
    return known._replace(seen=_edits(known, last_step))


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


def _settle(aside: Iterable[str], needed: Collection[str]) -> frozenset[str]:
    """Goes through the outputs that were moved aside, and returns those that are still to be made again.

    The old file is removed once the new one exists. It is put back if its command no longer has to run.
    """
    missing = set()
    for path in sorted(aside):
        if os.path.lexists(path) or not os.path.lexists(_waiting(path)):
            files.remove_tree(_waiting(path))
            # A copy that equals the new file holds no edit.
            files.remove(files.edited_copy(path, Disk().digest(path) or ""))
        elif path in needed:
            missing.add(path)
        else:
            os.rename(_waiting(path), path)
    return frozenset(missing)


def _leftovers(known: Origins) -> set[str]:
    """The generated code that is there before the first build, and what it is made from. It may come from other pins.

    Among the sources, a file is known to be a leftover only if git tracks the CMake files and not that one.
    """
    present = {path for path in known.rules if os.path.isfile(path) and not known.was_written_by_a_configure(path)}
    if not any(path.endswith(CODE) for path in present):
        return set()
    tracked = tracked_by_git([*present, *(path for path in known.watched_by_cmake if not known.is_in_the_build(path))])
    leftovers = present - tracked if tracked else set(filter(known.is_in_the_build, present))
    return leftovers & known.outputs_behind((path for path in leftovers if path.endswith(CODE)), known.rules)


def _needed_outputs(known: Origins) -> set[str]:
    """Each output that a step reads, or from which a file is made that a step reads."""
    paths, needed = {path for path, _ in known.read}, set[str]()
    for build_dir in known.layout.own_sub_builds:
        if inside := {path for path in paths if files.is_under(path, build_dir)}:
            needed |= known.outputs_behind(inside, rules_and_inputs(build_dir, ())[0])
            paths -= inside
    return needed | known.outputs_behind(paths, known.rules)


def _move_outdated_aside(known: Origins, leftovers: set[str]) -> Origins:
    """Moves aside each needed output that is out of date, so that the build makes it again."""
    if not (known.may_have_outdated_files or known.aside or leftovers):
        return known
    repeatable = known.repeatable | set(filter(os.path.lexists, known.aside))
    needed = _needed_outputs(known)
    due = sorted(leftovers.union(filter(known.is_out_of_date, needed)))
    edited = [path for path, (_, is_an_edit) in known.seen.items() if is_an_edit and not os.path.isdir(path)]
    for path in edited if due else ():
        if path not in known.rules and not any(files.is_under(path, one) for one in due):
            _keep_a_copy(path)  # no rule declares this file, so any of the commands may overwrite it
    for path in filter(os.path.lexists, due):
        is_a_folder_of_the_users = os.path.isdir(path) and not known.is_in_the_build(path)
        if is_a_folder_of_the_users or any(files.is_under(one, path) for one in edited):
            _keep_a_copy(path)
        files.remove_tree(_waiting(path))
        os.rename(path, _waiting(path))
    return known._replace(aside=_settle({*known.aside, *due}, needed), repeatable=repeatable)


def _announce(known: Origins, was_aside: Collection[str]) -> None:
    """Prints which outputs are made again for the first time, with advice in case their commands fail.

    pinguard does not run those commands, so it cannot give the advice when one of them fails.
    """
    for path in sorted(known.aside - known.repeatable):
        if path in was_aside or known.edited_at.keys().isdisjoint(known.inputs.get(path, ())):
            advice = "if that fails because its command works only once, add it to `third-party` in pins.toml"
            print(f"pinguard: making {path} again, since {known.why}\n  {advice}", file=sys.stderr)


def _changed_files(known: Origins, checked: ConfigureCheck, written: Mapping[str, str]) -> set[str]:
    """The listed files, and the files written by a configure, that have changed since the last probe.

    A listed file that the configure read is left out, since the build tool notices a changed command by itself.
    """
    listed = {name for name, _ in (known.contents or {}).items() ^ checked.contents.items()} - checked.names_read()
    return listed | {path for path, digest in written.items() if known.written.get(path, digest) != digest}


def _perhaps_read(known: Origins, folder: Folder, leftovers: set[str]) -> set[tuple[str, str]]:
    """The generated code that counts as read though no record names it, each path with an empty digest.

    With no records, as after `cmake --fresh`, a step may be about to read any generated code that is there.
    """
    paths = leftovers
    if known.rules and known.may_have_outdated_files and not folder.store.record_files():
        paths = {*known.rules, *known.files_in_the_build()}
    return {(path, "") for path in paths if path.endswith(CODE) and os.path.isfile(path) and known.is_generated(path)}


def before_a_build(
    known: Origins, folder: Folder, survey: SurveyForProbe, checked: ConfigureCheck, is_configured: bool
) -> Origins:
    """Moves aside the outputs that are out of date. `is_configured`: a configure has run since the last probe."""
    outputs, leftovers = CMakeOutputs(folder, survey.key_files), set[str]()
    written = _written_by_configures(known) if is_configured else known.written
    if survey.sources and is_configured:
        ended = (lstat(f"{folder.build_dir}/{WRITTEN_LAST}") or UNSETTLED).ctime
        known = known._replace(originals=_originals_of_copies(known, survey.sources, checked.contents, ended))
    if survey.sources and known.inputs:
        known = _follow_named_inputs(known, survey.sources, checked.disk, folder, outputs)
    if known.contents is None:
        leftovers = _leftovers(known)
    elif changed := _changed_files(known, checked, written):
        known = expire(known, f"{min(changed)} changed", folder, outputs, (path for path, _ in known.read))
    known = known._replace(
        contents=checked.contents, written=written, read=known.read | _perhaps_read(known, folder, leftovers)
    )
    if leftovers:
        known = known._replace(why="it is older than this folder's first build")
    now = _move_outdated_aside(known, leftovers)
    _announce(now, was_aside=known.aside)
    return now
