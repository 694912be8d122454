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
import re
import threading
from collections.abc import Callable, Container, Mapping
from contextlib import suppress

from pinguard.base import files, process
from pinguard.base.errors import Unreadable
from pinguard.base.folders import hooks_folder
from pinguard.command.line import CommandLine, is_assignment, is_ccache
from pinguard.pins.baseline import Baseline, has_moved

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
_QUESTION, _END = b"\n", b"."


def _ignores_what_counts(pattern: str) -> bool:
    """For one item of ignore_options, which is an option, or the start of one and a star."""
    is_a_start = pattern.endswith("*") and any(option.startswith(pattern[:-1]) for option in _OPTIONS_THAT_COUNT)
    return is_a_start or pattern.startswith(_OPTIONS_THAT_COUNT)


class Ccache:
    def __init__(self, line: CommandLine, base: Mapping[str, str]) -> None:
        environment = line.environment(base)
        programs = (line.find_program(word, base) for word in (*line.launchers, line.program))
        named = next((os.path.realpath(path) for path in programs if path and is_ccache(path)), "")
        self.is_named = bool(named)  # by the command, or by a compiler that is a link to it
        self.path = named or line.find_program("ccache", base)  # a script would take the one on PATH
        # From ccache 4.8 on, `ccache KEY=VALUE compiler` outranks any variable.
        pairs = (word.split("=", 1) for word in line.launchers if is_assignment(word))
        self._on_the_command_line = {key: value for key, value in pairs if key in _VARIABLES}
        # The user's settings, from wherever they come. A variable of ours would hide them.
        self.settings = {key: environment.get(variable, "") for key, variable in _VARIABLES.items()}
        with suppress(Unreadable):  # running the command itself will say so
            _, said = process.ask([self.path, "-p"], environment) if self.path else (0, b"")
            self.settings.update(
                re.findall(r"(?m)^\(.*?\) (\w+) = *(.*)", os.fsdecode(said))
            )  # "(origin) name = value"
        self.settings.update(self._on_the_command_line)

    def variables(self, key_file: str, stats_log: str) -> dict[str, str]:
        """They add the file to its key, and have it compare every header. If a script hides it, it writes the log."""
        settings = self.settings
        key = {"CCACHE_EXTRAFILES": os.pathsep.join(filter(None, (settings["extra_files_to_hash"], key_file)))}
        if not self.is_named:
            return {**key, "CCACHE_NODIRECT": "1", "CCACHE_STATSLOG": settings["stats_log"] or stats_log}
        sloppiness, ignored = settings["sloppiness"].replace(",", " ").split(), settings["ignore_options"].split()
        return {
            **key,
            "CCACHE_SLOPPINESS": ",".join(word for word in sloppiness if word not in _UNSAFE_SLOPPINESS),
            "CCACHE_IGNOREOPTIONS": " ".join(pattern for pattern in ignored if not _ignores_what_counts(pattern)),
            "CCACHE_IGNOREHEADERS": "",
        }

    def words_that_outrank(self, variables: Container[str]) -> list[str]:
        return [f"{key}={value}" for key, value in self._on_the_command_line.items() if _VARIABLES[key] in variables]


class Veto:
    """For one run of the command. Where there are no FIFOs, ccache may store nothing."""

    def __init__(self, baselines: list[Baseline], was_edited: Callable[[], bool], users_prefix: str) -> None:
        # A build folder may have no FIFOs. And ccache splits its prefix at spaces, so it gets a link to the script.
        folder = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
        self._path = path = files.temporary_in("/tmp" if " " in folder else folder)
        self.was_asked = False  # which shows that the compiler really ran
        self.variables, self._questions = {"CCACHE_READONLY": "1"}, 0
        with suppress(OSError):
            os.symlink(os.path.join(hooks_folder(), "ccache-prefix.sh"), path + ".sh")
            for ending in _FIFOS:
                os.mkfifo(path + ending, 0o600)
            self._questions, self._answers = (os.open(path + ending, os.O_RDWR) for ending in _FIFOS)
            threading.Thread(target=self._serve, args=(baselines, was_edited), daemon=True).start()
            prefix = f"/bin/sh {path}.sh"
            self.variables = {"CCACHE_PREFIX": prefix, "PINGUARD_USERS_PREFIX": users_prefix, "PINGUARD_VETO": path}

    def _serve(self, baselines: list[Baseline], was_edited: Callable[[], bool]) -> None:
        try:
            while (question := os.read(self._questions, 1)) == _QUESTION:
                self.was_asked = True
                if any(map(has_moved, baselines)) or was_edited():
                    break
                os.write(self._answers, b"\n")
        finally:
            os.close(self._answers)
        while question == _QUESTION:
            question = os.read(self._questions, 1)
        os.close(self._questions)

    def has_taken_the_output(self) -> bool:
        """Whether an object was taken away and not made again."""
        return os.path.exists(self._path + ".taken")

    def close(self) -> None:
        if self._questions:
            os.write(self._questions, _END)
        for ending in (*_FIFOS, ".sh", ".taken"):
            with suppress(OSError):
                os.unlink(self._path + ending)
