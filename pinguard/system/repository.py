"""Git through GitPython, for the verbs that work with history and remotes.

Everything is asked of `Repo.git`'s command runner: GitPython's own readers fail on SHA-256 and on a version 4 index.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from typing import Any

from pinguard.system.git import Git, GitError, complaint


def object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


class Repository(Git):
    def hashing_like(self, commit: str) -> Repository:
        """Repositories that this one makes will take ids of that length, whatever the user's default is."""
        self._env["GIT_DEFAULT_HASH"] = object_format(commit)
        return self

    def _start(self, args: tuple[str, ...], **options: Any) -> Any:
        try:
            from git import Git as Runner  # slow, and fails where there is no git
        except ImportError as error:
            raise GitError(f"git cannot be run: {str(error).splitlines()[0]}", "install git") from None
        # GitPython can add to the environment, but not take from it.
        unset = [word for name in os.environ.keys() - self._env.keys() for word in ("-u", name)]
        command = [
            *(["/usr/bin/env", *unset] if unset else []),
            Runner.GIT_PYTHON_GIT_EXECUTABLE,
            *self._place,
            *args,
        ]
        runner: Any = Runner("/")
        return runner.execute(command, as_process=True, env={**self._env, "GIT_TERMINAL_PROMPT": "0"}, **options)

    def _execute(self, args: tuple[str, ...], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        process = self._start(args, istream=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def transfer(self, args: tuple[str, ...], seconds: float, progress: bool = False) -> None:
        """Runs a command that may hang on a remote. After `seconds` it is killed, with all that it started."""
        process = self._start(args, istream=subprocess.DEVNULL, with_stdout=False, start_new_session=True)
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
        if status:
            raise TimeoutError if status == -signal.SIGKILL else GitError(complaint(said))
