"""Finding the GNU make that has started this process, and asking a make for its rules.

Under another build tool, or with no /proc, no make is found.
"""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pinguard.base import files, process

ONLY_READING = "PINGUARD_MAKE_ONLY_READS"  # set while make reads its files for us, and so calls `pinguard shim` again

_DEFAULT_NAMES = ("GNUmakefile", "makefile", "Makefile")
_NAMES_A_MAKEFILE = re.compile(r"\0(?:-[a-zA-Z]*f\0|-f|--(?:make)?file[=\0])([^\0]+)")
_RULE = re.compile(r"^([^#\s:]+)::?([^=|\n]*)(?:\|(.*))?\n(?:#.*\n)+((?:\t.*\n)*)", re.MULTILINE)
_FILLS_NO_FOLDER = re.compile(r"(?i)[\s@-]*(|(\$\(\w+\)\s*)?(\$[({])?(mkdir|echo|test|install\W* -d|\[)[^>]*)")
# This is given as the last makefile. make then prints its rules and runs none, not even an included file's.
_STOP = b"$(error stop)"


class Make(NamedTuple):
    """One call of make, less its goals and other options."""

    program: str
    cwd: str
    makefiles: tuple[str, ...]
    variables: tuple[str, ...]


class Rule(NamedTuple):
    prerequisites: list[str]
    order_only: list[str]
    has_a_recipe: bool
    writes_files: bool = False  # False for a recipe that only makes a folder


def program_of(pid: int) -> str:
    """The path of the program that a process runs. Empty if that is unknown."""
    try:
        return os.readlink(f"/proc/{pid}/exe")
    except OSError:
        return ""


def _make() -> int | None:
    """The process id of the make that started this process. A shell or a compiler cache may stand between the two."""
    with suppress(OSError):
        for pid in (os.getppid(), process.origin(os.getppid()).parent):
            if os.path.basename(program_of(pid)) in ("make", "gmake"):
                return pid
    return None


@cache
def began() -> float | None:
    """When the calling make started, in seconds. None if there is no such make.

    The time is rounded up, so that a file with a later date was certainly written while make ran.
    """
    return process.origin(pid).start_time(ticks_later=2) / 1e9 if (pid := _make()) else None


def caller() -> Make | None:
    if not (pid := _make()):
        return None
    cwd, line = os.readlink(f"/proc/{pid}/cwd"), os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes())
    names = _NAMES_A_MAKEFILE.findall(line) or [name for name in _DEFAULT_NAMES if os.path.exists(f"{cwd}/{name}")][:1]
    variables = (word for word in line.split("\0") if re.match(r"\w+[:+?]?=", word))
    return Make(program_of(pid), cwd, tuple(names), tuple(variables))


def _writes(recipe: str) -> bool:
    return not all(map(_FILLS_NO_FOLDER.fullmatch, re.split(r"[\n;&|]", recipe)))


def rules_of(make: Make) -> dict[str, Rule]:
    """Asks make for its rules, and returns them by target, with absolute paths. Pattern rules are not expanded.

    A phony target is left out if a folder has its name.
    """
    command = [make.program, "-pq", *(f"-f{name}" for name in (*make.makefiles, "-")), *make.variables]
    environment = {**os.environ, ONLY_READING: "1"}
    try:
        printed = subprocess.run(command, input=_STOP, capture_output=True, cwd=make.cwd, env=environment).stdout
    except OSError:  # its folder is gone
        return {}

    path = cache(lambda name: files.with_real_folder(os.path.join(make.cwd, name.rstrip("/"))))
    rules = {
        path(target): Rule(
            list(map(path, needed.split())), list(map(path, order_only.split())), bool(recipe.strip()), _writes(recipe)
        )
        for target, needed, order_only, recipe in _RULE.findall(os.fsdecode(printed))
    }
    phony = rules[path(".PHONY")].prerequisites if path(".PHONY") in rules else []
    return {target: rule for target, rule in rules.items() if not (target in phony and os.path.isdir(target))}
