"""The ccache that a command may run: the user's settings for it, and our veto on what it stores.

After the compiler, hooks/ccache-prefix.sh asks whether ccache may store the result. It writes to one FIFO and
reads another. A line means yes, and the end of the file no; so a step that has died says no. The script then takes the
object away. ccache stores nothing and runs the compiler once more by itself, so that the command ends as it would have
without us, and the step gives the verdict.

ccache's depend mode would make this unnecessary. But it has no hits by preprocessed text, and only those survive a
bump that moves the checkout to another folder.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from functools import cached_property

from pinguard.base import files, process
from pinguard.base.errors import Unreadable
from pinguard.command.line import CommandLine, is_assignment, is_ccache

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

_FIFOS = (".questions", ".answers")
_TAKEN = ".taken"
_QUESTION, _END = b"\n", b"."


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


class Veto:
    def __init__(self, allows: Callable[[], bool]) -> None:
        """Raises OSError where there are no FIFOs. A build folder may have none, so they lie elsewhere."""
        self.path = files.temporary_in(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"))
        self.was_asked = False  # which shows that the compiler really ran
        for ending in _FIFOS:
            os.mkfifo(self.path + ending, 0o600)
        self._questions, self._answers = (os.open(self.path + ending, os.O_RDWR) for ending in _FIFOS)
        threading.Thread(target=self._serve, args=(allows,), daemon=True).start()

    def _serve(self, allows: Callable[[], bool]) -> None:
        try:
            while (question := os.read(self._questions, 1)) == _QUESTION:
                self.was_asked = True
                if not allows():
                    break
                os.write(self._answers, b"\n")
        finally:
            os.close(self._answers)
        while question == _QUESTION:
            question = os.read(self._questions, 1)
        os.close(self._questions)

    @property
    def has_taken_the_output(self) -> bool:
        """Whether an object was taken away and not made again."""
        return os.path.exists(self.path + _TAKEN)

    def close(self) -> None:
        os.write(self._questions, _END)
        for ending in (*_FIFOS, _TAKEN):
            with suppress(FileNotFoundError):
                os.unlink(self.path + ending)
