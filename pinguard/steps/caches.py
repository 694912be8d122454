"""Keeping ccache and sccache from storing or replaying a compile that did not pass its checks.

Such a result may be made from moving headers, and yet lie under the key of the toolchain that was observed.

- ccache runs a prefix command before it stores anything. Ours fails if the toolchain has moved.
- sccache has no such hook. A mark makes the next compile on this machine replace the entry.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

import marshal
import os
import sys

from pinguard.command.line import CommandLine, apply_launchers
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder, hooks_folder, import_path
from pinguard.values.errors import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from pinguard.toolchain.baseline import Baseline

_RECACHE = {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1"}


def _find_ccache(line: CommandLine, search: str) -> str:
    """The ccache that the command may run: one that it names or that a word links to, else the one on PATH."""
    for word in (*line.launchers, line.program, "ccache"):
        paths = (
            [line.path(word)] if "/" in word else (os.path.join(folder, word) for folder in search.split(os.pathsep))
        )
        real = os.path.realpath(next(filter(files.is_program, paths), "/"))
        if os.path.basename(real).startswith("ccache"):
            return real
    return ""


def _touch(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))


class Caches:
    """`state` is what the result must be keyed by. Between `open` and `close`, `command` gives what to run."""

    def __init__(self, line: CommandLine, base: Mapping[str, str], scratch: str, state: str, output: str) -> None:
        self._line, self._base, self._scratch, self._state = line, dict(base), scratch, state
        self._effective = dict(base)  # as the command's own launchers leave it
        apply_launchers(line.launchers, self._effective)
        self._ccache = _find_ccache(line, self._effective.get("PATH", os.defpath))
        self._variables: dict[str, str] = {}
        self._temporary = ""
        self._held: int | None = None
        sources = ascii([os.path.realpath(line.path(name)) for name in line.sources] or output)
        self._unfinished = os.path.join(scratch, digest(state + output) + ".suspect")  # stays if we are killed
        self._refused = os.path.join(cache_folder(), "refused", digest(state + sources))  # outlives a build folder
        self._was_marked = os.path.exists(self._unfinished) or os.path.exists(self._refused)

    def key_by_state(self) -> None:
        """For a compile that gets no stamp header, which would put the state into the key by itself."""
        path = os.path.join(self._scratch, digest(self._state))
        files.write_if_changed(path, self._state.encode())
        extra = self._effective.get("CCACHE_EXTRAFILES")
        if extra is None and self._ccache:  # the variable would hide the same setting in ccache.conf
            try:
                status, said = process.ask([self._ccache, "-k", "extra_files_to_hash"], self._effective)
                extra = "" if status else os.fsdecode(said).strip()
            except Unreadable:
                pass  # running the command itself will say so
        buster = self._effective.get("SCCACHE_C_CUSTOM_CACHE_BUSTER", "") + digest(self._state)
        self._variables["CCACHE_EXTRAFILES"] = os.pathsep.join(filter(None, (extra, path)))
        self._variables["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = buster

    def open(self, baselines: list[Baseline]) -> None:
        _touch(self._unfinished)
        self._variables.update(_RECACHE if self._was_marked else {})
        if not (self._ccache and baselines):
            return
        script = os.path.join(hooks_folder(), "ccache-prefix.sh")
        if len(script.split()) > 1:  # ccache splits the prefix at spaces
            self._held = os.open(script, os.O_RDONLY)
            script = f"/proc/{os.getpid()}/fd/{self._held}"
        if not os.path.exists(script):
            self._variables["CCACHE_READONLY"] = "1"
            return
        self._temporary = files.temporary_name(os.path.join(self._scratch, ""))
        files.write_new(self._temporary, marshal.dumps(list(map(dict, baselines))))
        if "CCACHE_PREFIX" in self._effective:
            self._variables["PINGUARD_USERS_PREFIX"] = self._effective["CCACHE_PREFIX"]
        self._variables.update(
            CCACHE_PREFIX=f"/bin/sh {script}",
            PINGUARD_CCACHE=self._ccache,
            PINGUARD_INTERPRETER=sys.executable,
            PINGUARD_IMPORT_PATH=import_path(),
            PINGUARD_BASELINES=self._temporary,
        )

    def command(self, args: list[str]) -> tuple[list[str], dict[str, str]]:
        """`args` and an environment, such that our variables reach the cache even past an `env` in the command."""
        names = [os.path.basename(word) for word in self._line.launchers]
        if "env" in names:
            at = next((index for index, name in enumerate(names) if name.endswith("ccache")), len(names))
            args = [
                *args[:at],
                "/usr/bin/env",
                *(f"{key}={value}" for key, value in self._variables.items()),
                *args[at:],
            ]
        return args, {**self._base, **self._variables}

    def distrust(self) -> bool:
        """sccache's key leaves out what `.incbin` reads. True if the compile must now be run again, past it."""
        if "SCCACHE_RECACHE" in self._variables or "sccache" not in map(os.path.basename, self._line.launchers):
            return False
        self._variables.update(_RECACHE)
        return True

    def close(self, status: int | None) -> None:
        """`status` is None if the step was refused."""
        if self._temporary:
            files.remove(self._temporary)
        if self._held is not None:
            os.close(self._held)
        try:
            if status is None:
                os.makedirs(os.path.dirname(self._refused), exist_ok=True)
                _touch(self._refused)
            elif status == 0 or not self._was_marked:
                files.remove(self._unfinished)
                if self._was_marked:
                    files.remove(self._refused)
        except OSError:
            pass  # the user's cache folder need not be writable
