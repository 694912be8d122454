"""Runs each compile of a guarded target: adds the stamp, then checks what the compiler read."""

from __future__ import annotations

import os

from pinguard.cmake.folder import Folder
from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.stamps import header
from pinguard.steps.provenance import Tracer
from pinguard.steps.suspect import Suspect
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import SIDECAR
from pinguard.system.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pinguard.cmake.session import Session

# Only there so that make and Ninja rebuild when the state changes.
STATE_MACRO = "-DPINGUARD_STATE="


def _session(folder: Folder, state: dict[str, Any]) -> Session:
    from pinguard.cmake.session import Session

    return Session(folder, state)


def with_flags(stamp: str, flags: tuple[str, ...] | None) -> str:
    """What `Stamp.encode` gives once `flags` are set, without the cost of importing json."""
    if flags is None:
        return stamp
    from _json import encode_basestring_ascii

    before, _, after = stamp.partition('],"format":')
    return f'{before}],"flags":[{",".join(map(encode_basestring_ascii, flags))}],"format":{after}'


def _run(line: CommandLine, output: str, include: str, environment: dict[str, str]) -> tuple[int, list[str] | None]:
    scratch = output + ".pinguard.d"
    args, listing = depfile.request(line, scratch)
    files.remove(listing)
    # Last, because gcc uses a precompiled header only if it comes first. Relative, for shared caches.
    status = process.run([*args, "-include", os.path.relpath(include)], environment and {**os.environ, **environment})
    read = depfile.read(listing)
    files.remove(scratch)
    return status, read


def _compile(folder: Folder, state: dict[str, Any], name: str, line: CommandLine, output: str) -> int:
    unit = state["units"][name]
    stamps = [with_flags(unit["stamp"], line.flags)]
    # Units that share their flags ask the flag rules once.
    approval = os.path.join(folder.stamps, digest(state["policy"] + name + stamps[0]) + ".approved")
    is_generated = any(os.path.exists(line.path(source) + SIDECAR) for source in line.sources)
    step = None
    if is_generated or (unit["judges_flags"] and not os.path.exists(approval)):
        step = _session(folder, state).begin_compile(name, line, output)
        stamps = [stamp.encode() for stamp in step.stamps()]
        files.write_if_changed(approval, b"")

    suspect = Suspect(folder.stamps, stamps[0] + output)
    for _ in range(2):
        status, read = _run(line, output, header.write(folder.stamps, stamps), suspect.environment)
        if status:
            break
        steady = not any(Watch(state["seen"][key][1]).changed() for key in unit["uses"])
        if steady and read and line.is_host_compiler and Tracer(unit["chart"]).trace(read, line.cwd) == ([], []):
            break
        step = step or _session(folder, state).begin_compile(name, line, output)
        step.confirm_toolchain()
        step.trace(read, line.cwd)
        # A waived finding or an included generated file must be in the stamp, which takes a second compile.
        compiled_with, stamps = stamps, [stamp.encode() for stamp in step.stamps()]
        if stamps == compiled_with:
            break
    suspect.clear(compiled=status == 0)
    return status


def compile_unit(folder: Folder, state: dict[str, Any], name: str, args: list[str]) -> int:
    line = CommandLine([word for word in args if not word.startswith(STATE_MACRO)], os.getcwd())
    if not line.output or line.has("-E"):
        return process.run(line.args)
    output = os.path.normpath(line.path(line.output))
    folder.start(output, name, state["units"][name]["stamp"])
    if line.is_for_device or not line.sources:
        # A device pass may drop the header's asm, and plain assembly takes no header: append the note.
        status = _session(folder, state).wrap(name, line.args)
    else:
        try:
            status = _compile(folder, state, name, line, output)
        except BaseException:
            files.remove(output)
            raise
    if status == 0:
        folder.finish(output)
    return status


def archive(folder: Folder, state: dict[str, Any], name: str, args: list[str]) -> int:
    """Members carry their own stamps. This only keeps a half-written archive from being trusted."""
    path = next((os.path.abspath(word) for word in args[1:] if word.endswith(".a")), None)
    if path:
        folder.start(path, name, state["units"][name]["stamp"])
    status = process.run(args)
    if path and status == 0:
        folder.finish(path)
    return status
