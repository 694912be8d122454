"""Where a compiler looks for headers. Every compile comes here, so nothing slow is imported."""

from __future__ import annotations

import os

from pinguard.command.line import CommandLine
from pinguard.system.folders import HEADERS, SYSTEM

_SYSTEM_OPTIONS = ("-isystem", "-idirafter")


def _folders(line: CommandLine, names: tuple[str, ...]) -> list[str]:
    return [
        line.path(option[-1] if len(option) == 2 else option[0][len(name) :])
        for option in line.options
        for name in names
        if option[0].startswith(name)
    ]


def as_spelled(line: CommandLine, read: list[str]) -> list[str]:
    """gcc lists a system header by its real path, which would hide that a link on the way has been retargeted."""
    for folder in _folders(line, _SYSTEM_OPTIONS):
        real = os.path.realpath(folder) + "/"
        if real != os.path.normpath(folder) + "/":
            read = [os.path.join(folder, path[len(real) :]) if path.startswith(real) else path for path in read]
    return read


def places(line: CommandLine, read: list[str]) -> set[str]:
    """The folders in which a new header could take the place of one that was `read`."""
    parents = {os.path.normpath(folder) for folder in {path.rpartition("/")[0] for path in read}}
    roots = {os.path.normpath(folder) for folder in _folders(line, ("-I", "-iquote", *_SYSTEM_OPTIONS))}
    tails = {parent[len(root) :] for root in roots for parent in parents if parent.startswith(root + "/")}
    found = parents | {root + tail for root in roots for tail in ("", *tails)}
    return {folder for folder in found if not (folder + "/").startswith(SYSTEM)}


def headers_in(folder: str) -> str:
    try:
        return "/".join(sorted(name for name in os.listdir(folder) if name.endswith(HEADERS)))
    except OSError:
        return ""
