"""Running tools, and being run by one.

`ask` runs a tool and collects what it prints. `run` runs a command of the build, and lets it print by itself. A process
of ours that a build tool has started ends in `conclude`. Every probe imports this module and most start no tool, so
subprocess is imported late.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError, Rejected, Unreadable
from pinguard.base.findings import printable

TIME_LIMIT = 20.0
_MAX_OUTPUT = 1 << 20


def ask(command: list[str], environment: dict[str, str] | None = None) -> tuple[int, bytes]:
    """The exit status of `command`, and its output and errors together, within limits of time and size."""
    import signal
    from subprocess import DEVNULL, PIPE, STDOUT, Popen

    try:
        tool = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment, start_new_session=True)
    except OSError as error:
        raise Unreadable(f"it cannot be run: {error.strerror}") from None
    with tool:
        try:
            return _collect(tool)
        except BaseException:
            os.killpg(tool.pid, signal.SIGKILL)
            raise


def _collect(tool: Any) -> tuple[int, bytes]:
    """Returns the exit status and the output of the process.

    This waits for the process, and not for the pipe to close: a daemon that the tool started may hold the pipe open.
    """
    os.set_blocking(tool.stdout.fileno(), False)
    deadline, output = time.monotonic() + TIME_LIMIT, b""
    while time.monotonic() < deadline:
        time.sleep(0.001)
        status = tool.poll()
        output += tool.stdout.read(_MAX_OUTPUT) or b""
        if status is not None:
            return status, output
        if len(output) > _MAX_OUTPUT:
            raise Unreadable("it printed more than 1 MiB")
    raise Unreadable(f"it did not answer within {TIME_LIMIT:g} seconds")


def run(command: list[str], environment: dict[str, str] | None = None) -> int:
    """Runs `command` as the build tool would have, with its descriptors (make's job server) passed on."""
    import subprocess

    try:
        return subprocess.call(command, env=environment, close_fds=False)
    except OSError as error:
        raise PinguardError(f"cannot run {command[0]}: {error.strerror}") from None


class Origin(NamedTuple):
    parent: int
    started: int  # in clock ticks since boot

    def start_time(self, ticks_later: int) -> int:
        """The time, in nanoseconds, at so many clock ticks after the one in which the process started."""
        boot = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        return boot + (self.started + ticks_later) * 10**9 // os.sysconf("SC_CLK_TCK")


def origin(pid: int) -> Origin:
    """A process's parent and start time. Raises OSError without /proc."""
    with open(f"/proc/{pid}/stat", "rb") as stream:
        fields = stream.read().rpartition(b")")[2].split()
    return Origin(parent=int(fields[1]), started=int(fields[19]))


def error_message(error: Exception) -> str:
    return str(error) if isinstance(error, Rejected) else printable(f"pinguard: {files.told(error)}")


def as_a_shell_gives(status: int) -> int:
    """An exit status as a shell reports it. Python gives a negative one for a process that a signal has ended."""
    return status if status >= 0 else 128 - status


def conclude(work: Callable[[], int]) -> None:
    """Ends a build tool's step with the status of `work`, or with one message."""
    try:
        status = work()
    except (PinguardError, OSError) as error:
        print(error_message(error), file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(as_a_shell_gives(status))  # an orderly shutdown costs milliseconds for each compile
