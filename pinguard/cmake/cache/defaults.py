"""What a build that starts over drops from CMake's cache: all that the project gave, and nothing of the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from pinguard.cmake.cache import entries
from pinguard.cmake.cache.entries import History, OldToolkit
from pinguard.cmake.cache.text import Entry
from pinguard.cmake.protocol import call
from pinguard.records.reasons import Reason
from pinguard.system import files

_FLAGS = re.compile(r"(?!M(AKE)?FLAGS)[A-Z_]*FLAGS")  # as CXXFLAGS; CMake reads these only while it has no entry


def variables() -> dict[str, str]:
    """Those that CMake turns into entries. A later build may run without them."""
    return {name: value for name, value in os.environ.items() if name.startswith("CMAKE_") or _FLAGS.fullmatch(name)}


def read_by_the_project(cmake_files: Iterable[str], cached: list[Entry]) -> dict[str, str]:
    """The variables that have become entries, as in set(TILE $ENV{MY_TILE} CACHE ...)."""
    texts = (files.read_listing(path, missing_ok=True) for path in cmake_files)
    names = {name for text in texts for name in re.findall(r"\$ENV\{(\w+)\}", text)}
    values = {entry.value for entry in cached}
    return {name: os.environ[name] for name in sorted(names) if os.environ.get(name) and os.environ[name] in values}


def _restoring(first: dict[str, str], old: OldToolkit) -> str:
    """The script that gives this configure the variables of the first one."""
    now = os.environ
    flags = {name: first.get(name, "") for name in (*first, *now) if _FLAGS.fullmatch(name)}
    missing = {name: value for name, value in first.items() if name not in now}
    wanted = ((name, value) for name, value in {**missing, **flags}.items() if not old.holds(value))
    return "".join(call("set", f"ENV{{{name}}}", value) for name, value in wanted if now.get(name, "") != value)


def _is_a_plain_value(entry: Entry) -> bool:
    """Such as flags, and not a path or a compiler, which CMake itself rewrites."""
    return entry.type in ("STRING", "BOOL") and "_COMPILER" not in entry.name


def dropping(cached: list[Entry], history: History, old: OldToolkit, is_late: bool, reason: Reason) -> str:
    """After project(), CMake has used its own settings and would not make them again, so those stay."""
    kept = [*history.users, *history.from_variables]
    names = [name for name in entries.stale(cached, kept, old) if not name.startswith(("CMAKE_", "_CMAKE_"))]
    script = call("message", "STATUS", f"pinguard: the build starts over, since {reason}")
    for entry in filter(_is_a_plain_value, cached):
        if (value := history.given.get(entry.name, entry.value)) != entry.value:
            script += call("set_property", "CACHE", entry.name, "PROPERTY", "VALUE", value)
    if history.variables is not None:
        script += _restoring(history.variables, old)
        if not is_late:
            settings = (entry.name for entry in cached if entry.name.startswith("CMAKE_") and _is_a_plain_value(entry))
            names += (name for name in settings if name not in kept)
    return script + "".join(call("unset", name, "CACHE") for name in names)
