"""A bare repository in the user's cache for each git pin, which `sync` and `bump` fetch into.

A command that may wait for a remote runs through GitPython's command runner, within a time limit. GitPython's own
readers fail on SHA-256 and on a version 4 index, and are not used.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import synced_folder
from pinguard.base.git import Git, GitError, complaint
from pinguard.base.lock import locked

_TIME_LIMIT = 600.0
_ATTEMPTS = 3
_NO_ANSWER = "unable to (access|connect|look up)|Could not read from|not appear to be|not found"
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def _object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def _redacted(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)  # a URL may hold a token


class Mirror(Git):
    def __init__(self, folder: str, commit: str, time_limit: float) -> None:
        """Repositories that it makes take ids of the length of `commit`, whatever the user's default is."""
        super().__init__(folder)
        self._env.update(GIT_DEFAULT_HASH=_object_format(commit), GIT_TERMINAL_PROMPT="0")
        self._time_limit = time_limit
        self._deadline = time.monotonic() + time_limit

    def _start(self, args: tuple[str, ...]) -> Any:
        try:
            from git import Git as Runner  # slow, and fails where there is no git
        except ImportError as error:
            raise GitError(f"git cannot be run: {str(error).splitlines()[0]}", "install git") from None
        # GitPython can add to the environment, but not take from it.
        unset = [word for name in os.environ.keys() - self._env.keys() for word in ("-u", name)]
        command: list[Any] = ["/usr/bin/env", *unset] if unset else []
        command += [Runner.GIT_PYTHON_GIT_EXECUTABLE, *self._place, "-c", "gc.auto=0", "-c", "maintenance.auto=false"]
        runner: Any = Runner("/")
        streams = {"istream": subprocess.DEVNULL, "with_stdout": False}
        return runner.execute([*command, *args], as_process=True, env=self._env, start_new_session=True, **streams)

    def transfer(self, *args: str, share: int = 1, progress: bool = False) -> None:
        """Runs a command that may hang. After one `share`th of the time left, it is killed with all that it started."""
        seconds = max(self._deadline - time.monotonic(), 0) / share
        process = self._start(args)
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        said = b""
        try:
            while chunk := process.stderr.read1():
                said += chunk
                if progress:
                    os.write(sys.stderr.fileno(), chunk)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        status = process.proc.wait()
        if status == -signal.SIGKILL:
            raise TimeoutError(f"timed out (the limit is {self._time_limit:g} seconds in all)")
        if status:
            raise GitError(complaint(said))

    def _fetch(self, source: str, refspecs: Sequence[str], share: int) -> None:
        terminal = sys.stderr.isatty()
        options = ("--progress" if terminal else "--quiet", "--no-tags", "--prune", "--update-shallow")
        self.transfer("fetch", *options, "--", source, *refspecs, share=share, progress=terminal)

    def _fetch_commit(self, source: str, commit: str, share: int) -> None:
        try:
            self._fetch(source, [f"+{commit}:refs/pins/{commit}"], share)
        except GitError:  # not every server hands out a commit by its id
            self._fetch(source, _EVERYTHING, share)

    def has(self, commit: str) -> bool:
        """Whether a ref leads to the commit. A killed fetch can leave a commit without its files, but not a ref."""
        return bool(self.run("for-each-ref", "--count=1", f"--contains={commit}").stdout)

    def borrow(self, checkout: str, commit: str) -> None:
        """Takes the commit from a checkout on this machine, if that has it with its whole history."""
        with suppress(GitError, TimeoutError):
            local = Git(checkout)
            if not self.has(commit) and local.resolve(commit) and not local.is_shallow():
                self._fetch_commit(checkout, commit, 1)

    def give(self, commit: str, checkout: str) -> None:
        self.transfer("-C", checkout, "fetch", "--quiet", "--update-shallow", "--", self.folder, commit)

    def fetch(self, remotes: Sequence[str], commit: str | None = None) -> None:
        """Gets `commit`, or else all branches and tags, from the first remote that can give it."""
        problems: dict[str, str] = {}
        pending = list(remotes)
        for attempt in range(_ATTEMPTS):
            time.sleep(0.5 * attempt if pending else 0)
            for remote in pending[:]:
                share = len(pending) - pending.index(remote)  # a remote that hangs leaves time for the next
                try:
                    if commit is None:
                        return self._fetch(remote, _EVERYTHING, share)
                    self._fetch_commit(remote, commit, share)
                    if self.has(commit):
                        return None
                    problems[remote] = f"has no commit {commit[:12]}"
                    pending.remove(remote)
                except TimeoutError as error:
                    problems[remote] = str(error)
                    pending.remove(remote)
                except GitError as error:
                    problems[remote] = f"{'unreachable' if re.search(_NO_ANSWER, str(error)) else 'failed'}: {error}"
        raise GitError(
            _redacted("; ".join(f"{remote} {problem}" for remote, problem in problems.items())),
            "check the network and the pin, or add a remote that has it to `remotes` in pins.toml",
        )


def _clear_leftovers(folder: str, repository: str) -> None:
    for name in files.list_folder(folder):
        if name.startswith(".pinguard-"):
            shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
    for name in Disk().files_below(repository):
        if name.endswith(".lock"):
            files.remove(os.path.join(repository, name))


@contextmanager
def opened(name: str, commit: str, time_limit: float | None = None) -> Iterator[Mirror]:
    """The mirror of the pin `name`, locked against other processes. It holds ids of the kind of `commit`."""
    repository = synced_folder(name, "mirror.git")
    folder = os.path.dirname(repository)
    os.makedirs(folder, exist_ok=True)
    with locked(os.path.join(folder, "lock")):
        _clear_leftovers(folder, repository)
        mirror = Mirror(repository, commit, _TIME_LIMIT if time_limit is None else time_limit)
        said = mirror.run("config", "--file", "config", "extensions.objectFormat").stdout.strip()
        if (said or b"sha1") != _object_format(commit).encode():
            shutil.rmtree(repository, ignore_errors=True)
        if not os.path.isdir(repository):
            temporary = files.temporary_beside(repository)
            Mirror(folder, commit, _TIME_LIMIT).output("init", "--quiet", "--bare", temporary)
            os.rename(temporary, repository)
        yield mirror
