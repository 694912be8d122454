"""Keeping ccache and sccache from storing or replaying a compile that did not pass its checks.

Such a result may be made from moving headers, and yet lie under the key of the toolchain that was observed.

- ccache runs a prefix command before it stores anything. Ours prevents that if the toolchain has moved,
  or if a step that records its sources read a file that was being edited.
- sccache has no such hook. A mark makes the next compile on this machine replace the entry.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

import os

from pinguard.command import depfile
from pinguard.command.line import CommandLine, apply_launchers, is_cache, is_ccache
from pinguard.steps.veto import Veto
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder, hooks_folder
from pinguard.system.watch import is_newer
from pinguard.toolchain.baseline import has_moved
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
        path = next(filter(files.is_program, paths), "/")
        if is_ccache(path):
            return os.path.realpath(path)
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
        self._settings: dict[str, str] | None = None
        self._veto: Veto | None = None
        self._expected: tuple[str | None, int] = None, 0
        self._stores = True
        self.saw_no_move = False  # when the compiler had ended, in the last run
        self._held: int | None = None
        sources = ascii([os.path.realpath(line.path(name)) for name in line.sources] or output)
        self._unfinished = os.path.join(scratch, digest(state + output) + ".suspect")  # stays if we are killed
        self._refused = os.path.join(cache_folder(), "refused", digest(state + sources))  # outlives a build folder
        self._was_marked = os.path.exists(self._unfinished) or os.path.exists(self._refused)

    def _setting(self, variable: str, key: str) -> str:
        """The user's value, which our variable would hide even if it is in ccache.conf."""
        if variable in self._effective or not self._ccache:
            return self._effective.get(variable, "")
        if self._settings is None:
            try:
                said = process.ask([self._ccache, "-p"], self._effective)[1]
            except Unreadable:
                said = b""  # running the command itself will say so
            pairs = (line.partition(" = ") for line in os.fsdecode(said).splitlines())
            self._settings = {name.rpartition(" ")[2]: value.strip() for name, _, value in pairs}
        return self._settings.get(key, "")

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
        self._expected = listing if self._stores else None, started

    def _may_store(self) -> bool:
        self.saw_no_move = not any(map(has_moved, self._baselines))
        if not self.saw_no_move:
            return False
        listing, started = self._expected
        checkouts = tuple(
            path + "/" for one in self._baselines if one["seen"]["files"] for path in one["seen"]["folders"]
        )
        names = (name for name in (listing and depfile.read(listing)) or () if not name.startswith(checkouts))
        newer = (path for path in (os.path.join(self._line.cwd, name) for name in names) if is_newer(path, started))
        scratch = os.path.realpath(self._scratch)  # there lies the stamp's header
        return all(os.path.realpath(os.path.dirname(path)) == scratch for path in newer)

    def _renew_veto(self) -> None:
        if self._veto and self._veto.has_refused:
            self._veto.close()
            self._veto = None
        if self._veto is None and "CCACHE_PREFIX" in self._variables:
            try:
                self._veto = Veto(self._may_store)
                self._variables["PINGUARD_VETO"] = self._veto.path
            except OSError:
                del self._variables["CCACHE_PREFIX"]
                self._variables["CCACHE_READONLY"] = "1"

    def lost_the_output(self) -> bool:
        """ccache does not run a compile again that it would not have cached anyway. Then the step must."""
        if not (self._veto and self._veto.has_taken):
            return False
        self._veto.close()
        self._veto = None
        self._variables["CCACHE_READONLY"] = "1"
        self._stores = False
        self.expect(None, 0)
        return True

    def open(self, baselines: list[Baseline]) -> None:
        self._baselines = baselines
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
        if "CCACHE_PREFIX" in self._effective or self._settings is not None:  # else the script asks, on a miss alone
            self._variables["PINGUARD_USERS_PREFIX"] = self._setting("CCACHE_PREFIX", "prefix_command")
        self._variables.update(CCACHE_PREFIX=f"/bin/sh {script}", PINGUARD_CCACHE=self._ccache)

    def command(self, args: list[str]) -> tuple[list[str], dict[str, str]]:
        """`args` and an environment, such that our variables reach the cache even past an `env` in the command."""
        self._renew_veto()
        self.saw_no_move = False
        names = [os.path.basename(word) for word in self._line.launchers]
        if "env" in names and not any(word.startswith(("-S", "--split")) for word in self._line.launchers):
            at = next((index for index, name in enumerate(names) if is_cache(name)), len(names))
            args = [
                *args[:at],
                "/usr/bin/env",
                *(f"{key}={value}" for key, value in self._variables.items()),
                *args[at:],
            ]
        return args, {**self._base, **self._variables}

    def distrust(self) -> bool:
        """A cache's key can leave out what `.incbin` reads. True if the compile must now be run again, past it."""
        may_be_cached = self._ccache or any(map(is_cache, self._line.launchers))
        if "SCCACHE_RECACHE" in self._variables or not may_be_cached:
            return False
        self._variables.update(_RECACHE)
        return True

    def close(self, status: int | None) -> None:
        """`status` is None if the step was refused."""
        if self._veto:
            self._veto.close()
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
