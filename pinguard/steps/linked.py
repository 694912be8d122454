"""The evidence of a link: each file on the linker's own list is judged, or is the toolchain's or a third party's."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Sequence

from pinguard.base import files
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import reader
from pinguard.binaries.library import read_linkage
from pinguard.binaries.stamp import ARCHIVE, DATA, LOADABLE, LTO, Binary
from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.judge.stamped import unstamped
from pinguard.steps import inputs
from pinguard.steps.audit import Audit
from pinguard.steps.project import Project

_TARGET_OPTIONS = ("-m", "-target", "--target", "-arch", "--sysroot", "-isysroot", "-B", "--gcc-toolchain")


def target_options(line: CommandLine) -> list[str]:
    """The options that decide which machine, and whose start-up files, a compiler driver builds for."""
    return flags.words_of(option for option in line.starting_with(*_TARGET_OPTIONS) if option.word != "-mllvm")


def _is_drivers_own(path: str, line: CommandLine) -> bool:
    """A compiler outside the system's folders, as in conda or a cross toolchain, adds start-up files of its own."""
    if line.is_linker:
        return False
    command = [line.program, *target_options(line), f"-print-file-name={os.path.basename(path)}"]
    environment = {name: value for name, value in os.environ.items() if name != "LIBRARY_PATH"}
    try:
        answer = subprocess.run(command, capture_output=True, env=environment, cwd=line.cwd).stdout
    except OSError:
        return False
    return b"/" in answer and os.path.realpath(line.path(os.fsdecode(answer).strip())) == os.path.realpath(path)


def _is_needed(library: str, output: str) -> bool:
    """bfd also lists the libraries that others need, which leave nothing in the output."""
    try:
        with reader.Opened(output) as opened:
            needed = read_linkage(opened.view).needed
    except Unreadable:
        return True
    return os.path.basename(library).partition(".")[0] in (os.path.basename(name).partition(".")[0] for name in needed)


def own_archive(path: str, fix: str) -> Finding:
    return unstamped("this archive is the project's own and has no stamp")._replace(file=files.shown(path), fix=fix)


def needing_stamps(taken: inputs.Inputs, project: Project) -> tuple[inputs.Inputs, list[str]]:
    """Also returns the archives that have none."""
    unstamped = {path: found.role for path, found in taken.binaries.items() if not found.stamps}
    archives = [path for path, role in unstamped.items() if role == ARCHIVE]
    for path in archives:
        if fix := project.claim(path):
            taken.findings.append(own_archive(path, fix))
    for path, role in unstamped.items():
        # The other archives with no stamp are third parties'. The note of an LTO object shows after the link.
        if role == ARCHIVE or (role == LTO and project.compiles(path)):
            del taken.binaries[path]
    return taken, archives


def _unnamed(listed: Sequence[str], named: Collection[str], started: int) -> list[str]:
    known = set(map(os.path.realpath, (*named, *reader.thin_members_among({*listed, *named}))))
    # What was written during the step is the command's own intermediate file, as under -save-temps.
    return [path for path in listed if os.path.realpath(path) not in known and os.stat(path).st_ctime_ns < started]


def _needs_no_stamp(path: str, found: Binary, audit: Audit, line: CommandLine) -> bool:
    is_lto = found.role == LTO and audit.project.compiles(path)  # its note shows after the link
    return found.role in (ARCHIVE, DATA) or is_lto or _is_drivers_own(path, line)


def _findings(path: str, found: Binary, shadows: list[Finding], audit: Audit, line: CommandLine) -> list[Finding]:
    """About where a file came from. `shadows` says so if it is another install's."""
    if shadows and (found.role not in LOADABLE or _is_needed(path, audit.output)):
        return shadows
    fix = audit.project.claim(path) if found.role == ARCHIVE and not found.stamps else ""
    return [own_archive(path, fix)] if fix and not _is_drivers_own(path, line) else []


def gather(audit: Audit, line: CommandLine, listed: Sequence[str], named: Collection[str], started: int) -> list[str]:
    """Judges what the linker read beyond the files `named`. Returns the binaries that may have put code in."""
    new = _unnamed(listed, named, started) if listed else []
    exempt = [path for path in new if inputs.is_toolchains_own(path, audit.plan.used)]
    found = inputs.read(path for path in new if path not in exempt)
    for path, one in list(found.binaries.items()):
        is_reference = one.role in LOADABLE
        shadows = audit.other_installs([path])
        found.findings.extend(_findings(path, one, shadows, audit, line))
        if is_reference or (not one.stamps and (shadows or _needs_no_stamp(path, one, audit, line))):
            del found.binaries[path]
            if not is_reference:
                exempt.append(path)
    audit.take(found)
    return [*audit.binaries, *(path for path in exempt if ".so" not in os.path.basename(path))]
