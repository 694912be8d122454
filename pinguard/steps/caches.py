"""Keeping ccache and sccache from storing or replaying a compile that did not pass its checks.

Such a result may be made from moving headers, and yet lie under the key of the toolchain that was observed.

- ccache runs a prefix command before it stores anything. Ours prevents that if the toolchain has moved,
  or if a step that records its sources read a file that was being edited.
- sccache has no such hook. A mark makes the next compile on this machine replace the entry.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

import marshal
import os
import sys

from pinguard.command.line import CommandLine, apply_launchers
from pinguard.steps.veto import TAKEN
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
        self._stores = True
        self._held: int | None = None
        sources = ascii([os.path.realpath(line.path(name)) for name in line.sources] or output)
        self._unfinished = os.path.join(scratch, digest(state + output) + ".suspect")  # stays if we are killed
        self._refused = os.path.join(cache_folder(), "refused", digest(state + sources))  # outlives a build folder
        self._was_marked = os.path.exists(self._unfinished) or os.path.exists(self._refused)

    def _setting(self, variable: str, key: str) -> str:
        """The user's value, which our variable would hide even if it is in ccache.conf."""
        if variable in self._effective or not self._ccache:
            return self._effective.get(variable, "")
        try:
            status, said = process.ask([self._ccache, "-k", key], self._effective)
        except Unreadable:
            return ""  # running the command itself will say so
        return "" if status else os.fsdecode(said).strip()

    def key_by_state(self) -> None:
        """For a compile that gets no stamp header, which would put the state into the key by itself."""
        path = os.path.join(self._scratch, digest(self._state))
        files.write_if_changed(path, self._state.encode())
        extra = self._setting("CCACHE_EXTRAFILES", "extra_files_to_hash")
        buster = self._effective.get("SCCACHE_C_CUSTOM_CACHE_BUSTER", "") + digest(self._state)
        self._variables["CCACHE_EXTRAFILES"] = os.pathsep.join(filter(None, (extra, path)))
        self._variables["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = buster

    def heed_contents(self) -> None:
        """For a step that records what it read. Some of ccache's sloppiness would replay the code of other contents."""
        sloppiness = self._setting("CCACHE_SLOPPINESS", "sloppiness").replace(",", " ").split()
        kept = [word for word in sloppiness if word not in ("system_headers", "file_stat_matches_ctime")]
        if kept != sloppiness:
            self._variables["CCACHE_SLOPPINESS"] = ",".join(kept)

    def expect(self, listing: str | None, started: int) -> None:
        """Call before each run. With a `listing`, nothing is stored if a file in it was written after `started`."""
        listing = listing if self._stores else None
        if self._temporary:
            files.write_atomic(self._temporary, marshal.dumps((self._baselines, self._line.cwd, listing, started)))

    def lost_the_output(self) -> bool:
        """ccache does not run a compile again that it would not have cached anyway. Then the step must."""
        if not (self._temporary and os.path.exists(self._temporary + TAKEN)):
            return False
        files.remove(self._temporary + TAKEN)
        self._variables["CCACHE_READONLY"] = "1"
        self._stores = False
        self.expect(None, 0)
        return True

    def open(self, baselines: list[Baseline]) -> None:
        self._baselines = list(map(dict, baselines))
        _touch(self._unfinished)
        self._variables.update(_RECACHE if self._was_marked else {})
        if not self._ccache:
            return
        script = os.path.join(hooks_folder(), "ccache-prefix.sh")
        if len(script.split()) > 1:  # ccache splits the prefix at spaces
            self._held = os.open(script, os.O_RDONLY)
            script = f"/proc/{os.getpid()}/fd/{self._held}"
        if not os.path.exists(script):
            self._variables["CCACHE_READONLY"] = "1"
            return
        self._temporary = files.temporary_name(os.path.join(self._scratch, ""))
        self.expect(None, 0)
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
        if "env" in names and not any(word.startswith(("-S", "--split")) for word in self._line.launchers):
            at = next((index for index, name in enumerate(names) if name.endswith("ccache")), len(names))
            args = [
                *args[:at],
                "/usr/bin/env",
                *(f"{key}={value}" for key, value in self._variables.items()),
                *args[at:],
            ]
        return args, {**self._base, **self._variables}

    def distrust(self) -> bool:
        """A cache's key can leave out what `.incbin` reads. True if the compile must now be run again, past it."""
        may_be_cached = self._ccache or "sccache" in map(os.path.basename, self._line.launchers)
        if "SCCACHE_RECACHE" in self._variables or not may_be_cached:
            return False
        self._variables.update(_RECACHE)
        return True

    def close(self, status: int | None) -> None:
        """`status` is None if the step was refused."""
        if self._temporary:
            files.remove(self._temporary)
            files.remove(self._temporary + TAKEN)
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
