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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import synced_folder
from pinguard.base.git import Git, GitError, complaint
from pinguard.base.lock import locked
from pinguard.pins.kinds.kind import Pin

_TIME_LIMIT = 600.0
_ATTEMPTS = 3
_NO_ANSWER = "unable to (access|connect|look up)|Could not read from|not appear to be|not found"
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def _object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


class Mirror(Git):
    def __init__(self, folder: str, pin: Pin, commit: str, time_limit: float) -> None:
        """Repositories that this object creates use the hash (SHA-1 or SHA-256) of `commit`, not the user's default."""
        super().__init__(folder)
        self._env.update(GIT_DEFAULT_HASH=_object_format(commit), GIT_TERMINAL_PROMPT="0")
        self._pin, self._time_limit = pin, time_limit
        self._deadline = time.monotonic() + time_limit

    def _start(self, args: tuple[str, ...]) -> Any:
        try:
            from git import Git as Runner  # slow, and fails where there is no git
        except ImportError as error:
            raise GitError(f"git cannot be run: {str(error).splitlines()[0]}", "install git") from None
        # GitPython can add to the environment, but not take from it.
        unset = [word for name in os.environ.keys() - self._env.keys() for word in ("-u", name)]
        git = ["/usr/bin/env", *unset, Runner.GIT_PYTHON_GIT_EXECUTABLE]
        command = [*git, *self._place, "-c", "gc.auto=0", "-c", "maintenance.auto=false", *args]
        runner: Any = Runner("/")
        streams = {"istream": subprocess.DEVNULL, "with_stdout": False}
        return runner.execute(command, as_process=True, env=self._env, start_new_session=True, **streams)

    def transfer(self, *args: str, share: int = 1) -> None:
        """Runs a git command that may hang.

        Once it has taken the time that is left divided by `share`, it is killed with all that it started.
        """
        seconds = max(self._deadline - time.monotonic(), 0) / share
        process = self._start(args)
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        said = b""
        try:
            while chunk := process.stderr.read1():
                said += chunk
                if "--progress" in args:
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

    def _fetch(self, source: str, commit: str | None, share: int) -> None:
        options = ("--progress" if sys.stderr.isatty() else "--quiet", "--no-tags", "--prune", "--update-shallow")
        if commit:
            with suppress(GitError):  # not every server hands out a commit by its id
                return self.transfer("fetch", *options, "--", source, f"+{commit}:refs/pins/{commit}", share=share)
        return self.transfer("fetch", *options, "--", source, *_EVERYTHING, share=share)

    def _has(self, commit: str) -> bool:
        """Whether a ref leads to the commit. A killed fetch can leave a commit without its files, but not a ref."""
        return bool(self.run("for-each-ref", "--count=1", f"--contains={commit}").stdout)

    def _from_remotes(self, commit: str | None) -> None:
        problems: dict[str, str] = {}
        pending = list(self._pin.remotes)
        for attempt in range(_ATTEMPTS):
            time.sleep(0.5 * attempt if pending else 0)
            for remote in pending[:]:
                try:
                    self._fetch(remote, commit, len(pending) - pending.index(remote))  # leaves time for the others
                    if commit is None or self._has(commit):
                        return
                    problems[remote] = f"has no commit {commit[:12]}"
                except TimeoutError as error:
                    problems[remote] = str(error)
                except GitError as error:  # only this is worth another attempt
                    problems[remote] = f"{'unreachable' if re.search(_NO_ANSWER, str(error)) else 'failed'}: {error}"
                    continue
                pending.remove(remote)
        said = "; ".join(f"{remote} {problem}" for remote, problem in problems.items())
        raise GitError(
            re.sub(r"(?<=://)[^/@\s]+@", "", said),  # a URL may hold a token
            "check the network and the pin, or add a remote that has it to `remotes` in pins.toml",
        )

    def obtain(self, commit: str | None, nearby: str = "") -> None:
        """Fetches `commit`, or all branches and tags if it is None, from the first remote that can give it.

        The checkout `nearby` is tried before the remotes, if it has the commit with its whole history.
        """
        with suppress(GitError, TimeoutError):
            local = Git(nearby)
            if commit and nearby and not self._has(commit) and local.resolve(commit) and not local.is_shallow():
                self._fetch(nearby, commit, 1)
        if commit and self._has(commit):
            return
        if not self._pin.remotes:
            raise GitError("it has no remotes", f'add remotes = ["URL"] under [pins.{self._pin.name}] in pins.toml')
        self._from_remotes(commit)


def _clear_leftovers(folder: str, repository: str) -> None:
    for name in files.list_folder(folder):
        if name.startswith(".pinguard-"):
            shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
    for name in Disk().files_below(repository):
        if name.endswith(".lock"):
            files.remove(os.path.join(repository, name))


@contextmanager
def opened(pin: Pin, commit: str, time_limit: float | None = None) -> Iterator[Mirror]:
    """The mirror of the pin, locked against other processes. It uses the hash (SHA-1 or SHA-256) of `commit`."""
    repository = synced_folder(pin.name, "mirror.git")
    folder = os.path.dirname(repository)
    os.makedirs(folder, exist_ok=True)
    with locked(os.path.join(folder, "lock")):
        _clear_leftovers(folder, repository)
        mirror = Mirror(repository, pin, commit, _TIME_LIMIT if time_limit is None else time_limit)
        said = mirror.run("config", "--file", "config", "extensions.objectFormat").stdout.strip()
        if (said or b"sha1") != _object_format(commit).encode():
            shutil.rmtree(repository, ignore_errors=True)
        # This also completes a repository that a killed process has left half made.
        Mirror(folder, pin, commit, _TIME_LIMIT).output("init", "--quiet", "--bare", repository)
        yield mirror
