"""Asking the GNU make that has started this process when it began, and what its rules are.

Under another build tool, or with no /proc, the answers are empty.
"""

from __future__ import annotations

import os
import re
import subprocess
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pinguard.base import files

ONLY_READING = "PINGUARD_MAKE_ONLY_READS"  # set while make reads its files for us, and so calls `pinguard shim` again

_DEFAULT_NAMES = ("GNUmakefile", "makefile", "Makefile")
_NAMES_A_MAKEFILE = re.compile(r"\0(?:-[a-zA-Z]*f\0|-f|--(?:make)?file[=\0])([^\0]+)")
_RULE = re.compile(r"^([^#\s:]+)::?([^=|\n]*)(?:\|.*)?\n(?:#.*\n)+(\t[ \t]*\S)?", re.MULTILINE)
_STOP = b"$(error stop)"  # as the last makefile. make then prints its rules and runs none, not even an included file's


class Rule(NamedTuple):
    prerequisites: list[str]  # without those that are order-only
    has_a_recipe: bool


def _read(path: str) -> str:
    with open(path, "rb") as stream:
        return os.fsdecode(stream.read())


def _status(process: str) -> list[str]:
    """The fields after the name. The second is the parent, and the twentieth the start in clock ticks."""
    return _read(f"{process}/stat").rpartition(")")[2].split()


def _make() -> str | None:
    """Its folder in /proc. A shell or a compiler cache may stand between it and this process."""
    with suppress(OSError):
        parent = f"/proc/{os.getppid()}"
        for process in (parent, f"/proc/{_status(parent)[1]}"):
            if os.path.basename(os.readlink(f"{process}/exe")) in ("make", "gmake"):
                return process
    return None


@cache
def began() -> float | None:
    """In seconds, and rounded up to be sure that a later file was written while make ran."""
    if not (process := _make()):
        return None
    since_boot = (int(_status(process)[19]) + 2) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot


def rules() -> dict[str, Rule]:
    """The rules that are no patterns, with absolute paths."""
    if not (process := _make()):
        return {}
    cwd, line = os.readlink(f"{process}/cwd"), _read(f"{process}/cmdline")
    names = _NAMES_A_MAKEFILE.findall(line) or [name for name in _DEFAULT_NAMES if os.path.exists(f"{cwd}/{name}")][:1]
    variables = [word for word in line.split("\0") if re.match(r"\w+[:+?]?=", word)]
    command = [os.readlink(f"{process}/exe"), "-pq", *(f"-f{name}" for name in (*names, "-")), *variables]
    environment = {**os.environ, ONLY_READING: "1"}
    printed = subprocess.run(command, input=_STOP, capture_output=True, cwd=cwd, env=environment).stdout

    def path(name: str) -> str:
        return files.with_real_folder(os.path.join(cwd, name))

    return {
        path(target): Rule(list(map(path, needed.split())), bool(recipe))
        for target, needed, recipe in _RULE.findall(os.fsdecode(printed))
    }
