"""The ccache that a command may run, and the user's settings for it."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from functools import cached_property

from pinguard.command.line import CommandLine, is_assignment, is_ccache
from pinguard.system import process
from pinguard.values.errors import Unreadable

# The variable of each setting that pinguard may overrule
_VARIABLES = {
    "extra_files_to_hash": "CCACHE_EXTRAFILES",
    "sloppiness": "CCACHE_SLOPPINESS",
    "ignore_headers_in_manifest": "CCACHE_IGNOREHEADERS",
    "ignore_options": "CCACHE_IGNOREOPTIONS",
    "prefix_command": "CCACHE_PREFIX",
    "direct_mode": "CCACHE_NODIRECT",
    "read_only": "CCACHE_READONLY",
    "recache": "CCACHE_RECACHE",
    "stats_log": "CCACHE_STATSLOG",
}
_UNSAFE_SLOPPINESS = ("system_headers", "file_stat_matches_ctime")
_OPTIONS_THAT_COUNT = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-D", "-U")


def _ignores_what_counts(pattern: str) -> bool:
    """For one item of ignore_options, which is an option, or the start of one and a star."""
    if pattern.endswith("*") and any(option.startswith(pattern[:-1]) for option in _OPTIONS_THAT_COUNT):
        return True
    return pattern.startswith(_OPTIONS_THAT_COUNT)


class Ccache:
    def __init__(self, line: CommandLine, base: Mapping[str, str]) -> None:
        self._environment = line.environment(base)
        programs = (line.find_program(word, base) for word in (*line.launchers, line.program))
        named = next((os.path.realpath(path) for path in programs if path and is_ccache(path)), "")
        self.is_named = bool(named)  # by the command, or by a compiler that is a link to it
        self.path = named or line.find_program("ccache", base)  # a script would take the one on PATH
        # From ccache 4.8 on, `ccache KEY=VALUE compiler` outranks any variable.
        pairs = (word.split("=", 1) for word in line.launchers if is_assignment(word))
        self._on_the_command_line = {key: value for key, value in pairs if key in _VARIABLES}

    @cached_property
    def settings(self) -> dict[str, str]:
        """The user's, from wherever they come. A variable of ours would hide them."""
        settings = {key: self._environment.get(variable, "") for key, variable in _VARIABLES.items()}
        try:
            _, said = process.ask([self.path, "-p"], self._environment) if self.path else (0, b"")
        except Unreadable:
            said = b""  # running the command itself will say so
        for row in os.fsdecode(said).splitlines():
            name, _, value = row.partition(" = ")  # "(origin) name = value"
            settings[name.rpartition(" ")[2]] = value.strip()
        return {**settings, **self._on_the_command_line}

    def variables_to_compare_every_header(self) -> dict[str, str]:
        sloppiness = self.settings["sloppiness"].replace(",", " ").split()
        ignored = self.settings["ignore_options"].split()
        return {
            "CCACHE_SLOPPINESS": ",".join(word for word in sloppiness if word not in _UNSAFE_SLOPPINESS),
            "CCACHE_IGNOREOPTIONS": " ".join(pattern for pattern in ignored if not _ignores_what_counts(pattern)),
            "CCACHE_IGNOREHEADERS": "",
        }

    def words_that_outrank(self, variables: Container[str]) -> list[str]:
        return [f"{key}={value}" for key, value in self._on_the_command_line.items() if _VARIABLES[key] in variables]
