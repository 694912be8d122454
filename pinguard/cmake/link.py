"""Runs the link of a guarded target: checks its inputs before, and reads every stamp back after."""

from __future__ import annotations

import os

from pinguard.cmake.session import Session
from pinguard.command.line import CommandLine
from pinguard.stamps import binary, header
from pinguard.stamps.binary import Binary
from pinguard.stamps.stamp import Stamp
from pinguard.steps import inputs
from pinguard.steps.step import Step
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.values.errors import PinguardError, Rejected

_TARGET_OPTIONS = ("-m", "-target", "--target", "-arch", "--sysroot", "-isysroot", "-B", "--gcc-toolchain")


def _is_own_object(path: str, session: Session) -> bool:
    return "/CMakeFiles/" in path and files.is_under(os.path.realpath(path), session.folder.build_dir)


def _needs_no_stamp(path: str, found: Binary, session: Session) -> bool:
    # An archive with no stamp at all is a third party's. The note of an LTO object shows after the link.
    return not found.stamps and (
        found.role == binary.ARCHIVE or (found.role == binary.LTO and _is_own_object(path, session))
    )


def _to_carry(step: Step, taken: inputs.Inputs, has_lto: bool) -> list[Stamp]:
    """Stamps that the linker would not put where strip and the loader leave them alone."""
    mapped = {stamp for found in taken.binaries.values() for stamp in found.mapped}
    return [stamp for stamp in step.stamps() if stamp not in mapped and not (has_lto and stamp == step.plan.stamp)]


def _carrier(session: Session, line: CommandLine, stamps: list[Stamp]) -> str:
    """An object that holds `stamps` and nothing else. It stays, because the linker may list it as a dependency."""
    source = header.write(session.folder.stamps, [stamp.encode() for stamp in stamps], ".S")
    target = [word for option in line.options if option[0].startswith(_TARGET_OPTIONS) for word in option]
    command = [line.program, *target, "-w", "-Wno-unused-command-line-argument", "-DPINGUARD_CARRIER", "-c", source]
    path = os.path.join(session.folder.stamps, digest(ascii(command)) + ".carrier")
    if not os.path.exists(path):
        temporary = files.temporary_name(path)
        if process.run([*command, "-o", temporary]):
            raise PinguardError(f"{line.program} cannot assemble {source}, which holds stamps for the link")
        files.backdate(temporary)
        os.replace(temporary, path)
    return path


def _link(session: Session, unit: str, line: CommandLine, output: str) -> int:
    named = [path for path in inputs.named_on(line) if path != output]
    everything = inputs.without_references(inputs.read(named), has_sources=True)
    kept = {path: found for path, found in everything.binaries.items() if not _needs_no_stamp(path, found, session)}
    taken = everything._replace(binaries=kept)
    step = session.step(unit, output, taken)
    try:
        step.begin(step.check_command(line, named, os.environ.get("PATH", "")))
    except Rejected as error:
        for finding in error.report.findings:  # so that the next build compiles them again
            path = os.path.abspath(finding.file or "")
            if finding.code != "rule" and path in named and _is_own_object(path, session):
                files.remove(path)
        raise

    has_lto = any(found.role == binary.LTO and not found.stamps for found in everything.binaries.values())
    carried = _to_carry(step, taken, has_lto) if line.is_host_compiler else []
    status = process.run([*line.args, _carrier(session, line, carried)] if carried else line.args)
    if status == 0:
        step.confirm_toolchain()
        if line.is_host_compiler:
            loose = [stamp for found in kept.values() if found.role != binary.ARCHIVE for stamp in found.mapped]
            step.read_back([*loose, *carried], and_more=has_lto)
        else:
            step.finish()
    return status


def link(session: Session, unit: str, args: list[str]) -> int:
    line = CommandLine(args, os.getcwd())
    if not line.output:  # a link rule may have further commands
        return process.run(args)
    output = os.path.normpath(line.path(line.output))
    session.folder.start(output, unit, session.state["units"][unit]["stamp"])
    try:
        status = _link(session, unit, line, output)
    except BaseException:
        files.remove(output)
        raise
    if status == 0:
        session.folder.finish(output)
    return status
