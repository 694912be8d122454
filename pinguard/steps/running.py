"""Running a command so that it says what it read: a compiler its headers, a linker its files."""

from __future__ import annotations

import os
import subprocess
from typing import IO, Any, NamedTuple

from pinguard.command import depfile, flags, linker
from pinguard.command.line import CommandLine
from pinguard.steps.caches import Caches
from pinguard.system import files
from pinguard.system.folders import cache_folder
from pinguard.values.errors import PinguardError, ProgramMissing, Unreadable

_REFUSALS = (b"unknown option", b"unknown argument", b"unrecognized", b"unsupported option", b"invalid option")
_STREAMS = {"stdout": 1, "stderr": 2}


class Ran(NamedTuple):
    result: subprocess.CompletedProcess[Any]
    headers: list[str] | None = None  # None: it did not say
    linked: list[str] | None = None


def scratch_folder() -> str:
    folder = os.path.join(cache_folder(), "states")
    try:
        os.makedirs(folder, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="pinguard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class _Attempt:
    """A run whose `streams` are held back, because the user need not see a tool refuse an option of ours."""

    def __init__(self, args: list[str], options: dict[str, Any], streams: set[str], scratch: str) -> None:
        options = dict(options)
        if options.pop("capture_output", False):
            options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if streams and options.get("stderr") == subprocess.STDOUT:
            streams = {"stdout"}
        self._targets = {name: options.get(name) for name in streams if options.get(name) != subprocess.PIPE}
        spools = {name: self._spool(scratch) for name in self._targets}  # not pipes, which `text=` would decode
        try:
            self.result = subprocess.run(args, **{**options, **spools})
            self.said = {name: os.fsencode(getattr(self.result, name) or "") for name in _STREAMS}
            for name, spool in spools.items():
                spool.seek(0)
                self.said[name] = spool.read()
        except OSError as error:
            failure = ProgramMissing if isinstance(error, FileNotFoundError) else PinguardError
            raise failure(f"cannot run {args[0]}: {files.cause(error)}") from None
        finally:
            for spool in spools.values():
                spool.close()

    @staticmethod
    def _spool(scratch: str) -> IO[bytes]:
        path = files.temporary_name(os.path.join(scratch, ""))
        spool = open(path, "x+b")  # noqa: SIM115
        os.unlink(path)
        return spool

    def complained(self, *words: bytes) -> bool:
        said = self.said["stderr"] + self.said["stdout"]
        return self.result.returncode > 0 and any(word in said for word in words)

    def take_trace(self, cwd: str) -> list[str]:
        listed, self.said["stdout"] = linker.in_trace(self.said["stdout"], cwd)
        if self.result.stdout is not None:
            self.result.stdout = (
                self.said["stdout"] if isinstance(self.result.stdout, bytes) else os.fsdecode(self.said["stdout"])
            )
        return listed

    def release(self) -> None:
        for name, target in self._targets.items():
            if target != subprocess.DEVNULL and self.said[name]:
                descriptor = (
                    _STREAMS[name] if target is None else target if isinstance(target, int) else target.fileno()
                )
                with open(descriptor, "wb", closefd=False) as stream:
                    stream.write(self.said[name])


def _listed_separately(line: CommandLine, environment: dict[str, str] | None) -> list[str] | None:
    """With several sources each one's list overwrites the last, so the preprocessor is asked for all."""
    dropped = ("-MF", "-MT", "-MQ", "-Wp,-M", *flags.DEPENDENCY_SWITCHES)
    kept = [
        word
        for option in line.options
        if not flags.output_of(option) and option[0] != "-c" and not option[0].startswith(dropped)
        for word in option
    ]
    command = [*line.launchers, line.program, *kept, "-M", "-w"]
    result = subprocess.run(command, capture_output=True, cwd=line.cwd, env=environment, stdin=subprocess.DEVNULL)
    return None if result.returncode else depfile.parse(os.fsdecode(result.stdout)) or None


def plainly(command: list[str], options: dict[str, Any]) -> subprocess.CompletedProcess[Any]:
    return _Attempt(command, options, set(), "").result


def skipped(command: list[str], options: dict[str, Any]) -> subprocess.CompletedProcess[Any]:
    """The result of a command that succeeded in silence."""
    nothing = "" if any(map(options.get, ("text", "universal_newlines", "encoding", "errors"))) else b""
    stdout, stderr = (
        nothing if options.get("capture_output") or options.get(name) == subprocess.PIPE else None for name in _STREAMS
    )
    return subprocess.CompletedProcess(command, 0, stdout, stderr)


def _linked(listing: str, cwd: str) -> list[str]:
    try:
        return linker.in_listing(files.read_bytes(listing, 64 << 20), cwd)
    except Unreadable:
        return []


class _Questions:
    """The options that make a command list what it read. One that it refuses is dropped."""

    def __init__(self, line: CommandLine, scratch: str) -> None:
        self._line = line
        self.temporary = [files.temporary_name(os.path.join(scratch, "")) for _ in range(2)]
        self._args, self.headers = line.args, self.temporary[0]
        if len(line.sources) == 1 and line.takes_compiler_options and not line.takes_ir:
            self._args, self.headers = depfile.request(line, self.headers)
        self._is_sure = line.is_host_compiler and all(word.endswith("ccache") for word in line.launchers)
        own = linker.own_listing(line) if line.links else None
        self.linked = own or self.temporary[1]
        self._ways = linker.ways_to_ask(line) if line.links and not own else []

    @property
    def traces(self) -> bool:
        return bool(self._ways) and self._ways[0] != linker.DEPENDENCY_FILE

    @property
    def _doubts_compiler(self) -> bool:
        return self._args != self._line.args and not self._is_sure

    def command(self) -> list[str]:
        asked = [way if self.traces else f"{way}={self.linked}" for way in self._ways[:1]]
        return [*self._args, *(word for option in asked for word in linker.passed(self._line, option))]

    def streams(self) -> set[str]:
        return set(_STREAMS) if self.traces else {"stderr"} if self._ways or self._doubts_compiler else set()

    def drop_refused(self, attempt: _Attempt) -> bool:
        if self._doubts_compiler and attempt.complained(b"-MD", b"-MF", *_REFUSALS * (not self._ways)):
            self._args = self._line.args
        elif self._ways and attempt.complained(*[self._ways[0].encode()] * (self._ways[0] != "-t"), *_REFUSALS):
            del self._ways[0]
        else:
            return False
        return True


def run(
    line: CommandLine, scratch: str, options: dict[str, Any], caches: Caches | None = None, started: int = 0
) -> Ran:
    """`options` are those of subprocess.run. With `started`, ccache stores nothing that read a file written since."""
    questions = _Questions(line, scratch)
    try:
        while True:
            files.remove(questions.headers)
            files.remove(questions.linked)
            if caches and started:
                caches.expect(questions.headers, started)
            command, environment = caches.command(questions.command()) if caches else (questions.command(), None)
            attempt = _Attempt(command, {**options, "env": environment}, questions.streams(), scratch)
            if not questions.drop_refused(attempt):
                break
        linked = attempt.take_trace(line.cwd) if questions.traces else _linked(questions.linked, line.cwd)
        attempt.release()
        has_several = len(line.sources) > 1 and line.takes_compiler_options and not attempt.result.returncode
        headers = _listed_separately(line, environment) if has_several else depfile.read(questions.headers)
        return Ran(attempt.result, headers, linked or None)
    finally:
        for path in questions.temporary:
            files.remove(path)
