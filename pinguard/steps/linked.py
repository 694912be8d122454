"""The evidence of a link: what the command names and what the linker says that it read, judged by one rule.

An object needs a stamp. So does an archive or a shared library that the project's own build has made, which is told by
where it lies. Any other is the toolchain's or a third party's. Stamps are judged wherever they are found: an archive's
go into the output, and a shared library's are judged as a load would judge them.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Sequence

from pinguard.base import files
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.base.folders import is_installed, nearest
from pinguard.binaries import reader
from pinguard.binaries.stamp import ARCHIVE, DATA, LOADABLE, LTO, Binary
from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.freshness.sources import Coverage
from pinguard.judge.stamped import unstamped
from pinguard.steps import inputs
from pinguard.steps.audit import Audit
from pinguard.steps.project import Project
from pinguard.steps.runner import Ran

_TARGET_OPTIONS = ("-m", "-target", "--target", "-arch", "--sysroot", "-isysroot", "-B", "--gcc-toolchain")


def target_options(line: CommandLine) -> list[str]:
    """The options that decide which machine, and whose start-up files, a compiler driver builds for."""
    return flags.words_of(option for option in line.starting_with(*_TARGET_OPTIONS) if option.word != "-mllvm")


def _is_drivers_own(path: str, line: CommandLine) -> bool:
    """Whether the file is one that the compiler itself adds to a link, such as a start-up file.

    A compiler outside the system's folders, as in conda or a cross toolchain, has such files of its own.
    """
    if line.is_linker or not line.links:
        return False
    command = [line.program, *target_options(line), f"-print-file-name={os.path.basename(path)}"]
    environment = {name: value for name, value in os.environ.items() if name != "LIBRARY_PATH"}
    try:
        answer = subprocess.run(command, capture_output=True, env=environment, cwd=line.cwd).stdout
    except OSError:
        return False
    return b"/" in answer and os.path.realpath(line.path(os.fsdecode(answer).strip())) == os.path.realpath(path)


def _is_needed(library: str, found: Binary, output: str) -> bool:
    """Whether the output needs this shared library at load time.

    GNU ld also lists the libraries that other libraries need, and a command may name a program that it only runs.
    """
    try:
        needed = inputs.without_its_sidecar(output).links.needed
    except Unreadable:
        return True
    return os.path.basename(found.links.soname or library) in map(os.path.basename, needed)


def _build_folder(beside: str, cwd: str, project: Project) -> list[str]:
    """CMake's build folder around the output, or else the folder in which the command runs."""
    if around := nearest(beside, "CMakeCache.txt"):
        return [around]
    return [cwd] if files.is_under(beside, cwd) and not project.holds_much_else(cwd) else []


def _is_checked_in(path: str, audit: Audit) -> bool:
    if (tracked := audit.tracked([path])) is not None:
        return bool(tracked)
    root = os.path.realpath(audit.pins.folder)
    return bool(audit.sources and Coverage(root, audit.sources.globs).select([os.path.relpath(path, root)]))


def needs_a_stamp(path: str, audit: Audit, line: CommandLine) -> bool:
    """Whether the project's own build has made this library."""
    real = os.path.realpath(path)
    if audit.pins.is_third_party(path) or audit.project.is_downloaded(real):
        return False
    has_a_maker = audit.project.fix_for_unstamped(path, reader.role_of(path) == ARCHIVE)
    beside = os.path.realpath(os.path.dirname(audit.final))
    is_beside = os.path.dirname(real) == beside and not is_installed(real)
    within = _build_folder(beside, os.path.realpath(line.cwd), audit.project)
    is_the_builds = bool(has_a_maker) or is_beside or audit.project.is_the_builds(real, within=within)
    return is_the_builds and not (_is_checked_in(real, audit) or _is_drivers_own(path, line))


def _of_a_library(path: str, found: Binary, audit: Audit, line: CommandLine) -> list[Finding]:
    """The findings about a library that hands no stamps on: a shared library, or an archive that has none."""
    if found.role in LOADABLE and not _is_needed(path, found, audit.output):
        return []
    if shadows := audit.other_installs([path]):
        return shadows
    if found.stamps:
        return audit.of_a_needed_library(path, found)
    if not needs_a_stamp(path, audit, line):
        return []
    finding = unstamped("this library lies with the project's build and has no stamp")
    fix = audit.project.fix_for_unstamped(path, found.role == ARCHIVE) or finding.fix
    theirs = f'if it is a third party\'s, add "**/{os.path.basename(path)}" to `third-party` in pins.toml'
    return [finding._replace(file=files.shown(path), fix=f"{fix}; or, {theirs}")]


def drop_own_lto(binaries: dict[str, Binary], project: Project) -> None:
    """Removes from `binaries` the unstamped LTO objects that the build compiled. Their notes show after the link."""
    for path in [path for path, one in binaries.items() if one.role == LTO and not one.stamps]:
        if project.compiles(path):
            del binaries[path]


def _unnamed(listed: Sequence[str], named: Collection[str], started: int) -> list[str]:
    known = set(map(os.path.realpath, (*named, *reader.thin_members_among({*listed, *named}))))
    # What was written during the step is the command's own intermediate file, as under -save-temps.
    return [path for path in listed if os.path.realpath(path) not in known and os.stat(path).st_ctime_ns < started]


def gather(audit: Audit, line: CommandLine, ran: Ran, named: Collection[str]) -> list[str]:
    """Judges the libraries among the files `named`, and all else that the linker has listed.

    Returns the binaries that may have put code in.
    """
    if ran.lacks_linked:
        problem = "the linker takes neither --dependency-file nor --trace, so which files it read is unknown"
        audit.lacks_evidence(problem, "link with GNU ld, gold, lld or mold, and let those options reach it")
    libraries = [path for path in named if path not in audit.binaries and reader.role_of(path) in (ARCHIVE, *LOADABLE)]
    new = [*libraries, *_unnamed(ran.linked, named, ran.began)]
    exempt = [path for path in new if inputs.is_toolchains_own(path, audit.plan.used)]
    found = inputs.read(path for path in new if path not in exempt)
    drop_own_lto(found.binaries, audit.project)
    for path, one in list(found.binaries.items()):
        if one.role in LOADABLE or (one.role == ARCHIVE and not one.stamps):
            found.findings.extend(_of_a_library(path, one, audit, line))
        else:
            found.findings.extend(shadows := audit.other_installs([path]))
            if one.stamps or not (shadows or one.role == DATA or _is_drivers_own(path, line)):
                continue
        del found.binaries[path]
        exempt += [] if one.role in LOADABLE else [path]
    audit.take(found)
    return [*audit.binaries, *(path for path in exempt if ".so" not in os.path.basename(path))]
