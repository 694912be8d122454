"""Running a command so that it says what it read: a compiler its headers, a linker its files.

The command gets the options that ask for those lists. A tool that refuses one is run again without it.
"""

from __future__ import annotations

import os
import re
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import IO, Any, NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError, ProgramMissing, Unreadable
from pinguard.base.folders import cache_folder
from pinguard.command import depfile, flags, include_path, response
from pinguard.command.line import CommandLine
from pinguard.freshness.record import INCLUDED, LINKED, Record
from pinguard.steps.compiler_cache import CompilerCache

_DEPENDENCY_FILE = "--dependency-file"

_REFUSALS = (b"unknown option", b"unknown argument", b"unrecognized", b"unsupported option", b"invalid option")
_ROOM = 256 << 10  # for a compiler's list of headers
_STREAMS = {"stdout": 1, "stderr": 2}


def _ways_to_ask_the_linker(line: CommandLine) -> list[str]:
    """The options to try, best first. binutils has had --dependency-file since 2.35."""
    return ["-t"] if line.is_for_macos or line.name.startswith("ld64") else [_DEPENDENCY_FILE, "--trace"]


def _passed_to_the_linker(line: CommandLine, option: str) -> list[str]:
    """The words that get `option` to the linker."""
    return [option] if line.is_linker else response.for_the_linker(option)


def _own_link_listing(line: CommandLine) -> str | None:
    """The dependency file that the command asks for itself. A second would suppress it."""
    words = []
    for word in flags.words_of(line.options):
        words += word.split(",")[1:] if word.startswith("-Wl,") else [word]
    words = [word for word in words if word != "-Xlinker"]
    for word, following in reversed(list(zip(words, [*words[1:], ""]))):
        name, _, value = word.partition("=")
        if name == _DEPENDENCY_FILE:
            return line.path(value or following)
    return None


def _in_link_listing(listing: bytes, cwd: str) -> list[str]:
    """From the rule of its own that each file has: only lld escapes spaces, so the main rule cannot be split."""
    names = [name[:-1] for name in os.fsdecode(listing).split("\n")[1:] if name.endswith(":")]
    spellings = []
    for name in names:
        spellings.append(name)
        if "\\" in name or "$" in name:  # an escape if lld wrote it, and else part of the name
            spellings += depfile.parse(f"x: {name}")[:1]
    return _existing(spellings or depfile.parse(os.fsdecode(listing)), cwd)


def _in_link_trace(output: bytes, cwd: str) -> tuple[list[str], bytes]:
    """The files that --trace named, and the rest of the output. Each linker has its way to name an archive."""
    found, rest = [], []
    for raw in output.splitlines(keepends=True):
        line = os.fsdecode(raw).rstrip("\n").removeprefix("trace: ")
        paths = _existing([line, line.rpartition("(")[0], *re.findall(r"\((.*)\)", line)], cwd)
        if paths:
            found.append(paths[0])
        elif not line.endswith(".o") and ": mode " not in line:
            rest.append(raw)
    return list(dict.fromkeys(found)), b"".join(rest)


def _existing(names: list[str], cwd: str) -> list[str]:
    """The temporary objects of the compiler and of LTO are gone by now."""
    paths = (os.path.join(cwd, name) for name in dict.fromkeys(names))
    return [files.folded(path) for path in paths if os.path.isfile(path)]


class Ran(NamedTuple):
    """One run of a command."""

    result: subprocess.CompletedProcess[Any]
    began: int
    headers: list[str] | None = None  # their absolute paths, the source first. None: it did not say
    spellings: Mapping[str, str] = {}  # how the compiler named those that a build tool knows by a relative name
    linked: Sequence[str] = ()
    lacks_linked: bool = False  # the linker has refused each option that asks for its list
    lacks_device_headers: bool = False  # it has a device pass, and did not say what that read
    report: list[str] | None = None  # the headers that the compilers in a script read, as they spelled them
    stamp_header: str = ""  # through which the stamps were compiled in
    restamped: Record | None = None  # if it has not run, because this says what it would read

    @classmethod
    def instead_of_running(cls, record: Record, result: subprocess.CompletedProcess[Any]) -> Ran:
        headers, linked = record.paths(INCLUDED), record.paths(LINKED)
        return cls(result, time.time_ns(), headers, record.spellings, linked, restamped=record)


def scratch_folder() -> str:
    folder = os.path.join(cache_folder(), "states")
    try:
        os.makedirs(folder, exist_ok=True)
        trial = files.temporary_in(folder)
        files.write_new(trial, bytes(_ROOM))  # a disk that is full, or a quota, shows in no other way
        os.unlink(trial)
        return folder
    except OSError:
        pass
    import atexit  # late, because every compile imports this module, and few come here
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="pinguard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class _HeldRun:
    """A run whose `streams` are held back, because the user need not see a tool refuse an option of ours."""

    def __init__(self, args: list[str], options: Mapping[str, Any], streams: set[str], scratch: str) -> None:
        options = {**options}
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
        path = files.temporary_in(scratch)
        spool = open(path, "x+b")  # noqa: SIM115
        os.unlink(path)
        return spool

    def complained(self, *words: bytes) -> bool:
        said = self.said["stderr"] + self.said["stdout"]
        return self.result.returncode > 0 and any(word in said for word in words)

    def take_trace(self, cwd: str) -> list[str]:
        """gold up to 2.34 prints it on stderr. After a failure, what is there may be the error."""
        streams = ("stdout", "stderr") if self.result.returncode == 0 else ("stdout",)
        for name in streams:
            listed, rest = _in_link_trace(self.said[name], cwd)
            if listed or name == "stdout":
                self.said[name], captured = rest, getattr(self.result, name)
                if captured is not None:
                    setattr(self.result, name, rest if isinstance(captured, bytes) else os.fsdecode(rest))
            if listed:
                return listed
        return []

    def release(self) -> None:
        """Passes on what was held back."""
        for name, target in self._targets.items():
            if target == subprocess.DEVNULL or not self.said[name]:
                continue
            given = _STREAMS[name] if target is None else target
            descriptor = given if isinstance(given, int) else given.fileno()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(self.said[name])


def preprocess(line: CommandLine, environment: Mapping[str, str] | None, *options: str) -> bytes | None:
    """What the compiler prints with `options` in place of those that write files. None if it fails."""
    dropped = ("-MF", "-MT", "-MQ", "-Wp,-M", *flags.DEPENDENCY_SWITCHES)
    kept = (one for one in line.options if not (one.output or one.word == "-c" or one.word.startswith(dropped)))
    command = [*line.with_options(kept), *options, "-w"]
    result = plainly(
        command, {"capture_output": True, "cwd": line.cwd, "env": environment, "stdin": subprocess.DEVNULL}
    )
    return None if result.returncode else result.stdout


def _listed_separately(line: CommandLine, environment: dict[str, str]) -> list[str] | None:
    """With several sources each one's list overwrites the last, so the preprocessor is asked for all."""
    return depfile.parse(os.fsdecode(preprocess(line, environment, "-M") or b"")) or None


def plainly(command: list[str], options: Mapping[str, Any]) -> subprocess.CompletedProcess[Any]:
    return _HeldRun(command, options, set(), "").result


def skipped(command: list[str], options: Mapping[str, Any]) -> subprocess.CompletedProcess[Any]:
    """The result of a command that succeeded in silence."""
    is_text = any(map(options.get, ("text", "universal_newlines", "encoding", "errors")))
    captured = [name for name in _STREAMS if options.get("capture_output") or options.get(name) == subprocess.PIPE]
    return subprocess.CompletedProcess(command, 0, **dict.fromkeys(captured, "" if is_text else b""))


def _linked(listing: str, cwd: str) -> list[str]:
    try:
        return _in_link_listing(files.read_bytes(listing, 64 << 20), cwd)
    except Unreadable:
        return []


class _Requests:
    """The options that make a command list what it read. One that it refuses is dropped."""

    def __init__(self, line: CommandLine, scratch: str) -> None:
        self._line = line
        self.temporary = [files.temporary_in(scratch) for _ in range(3)]
        self._args = line.args
        self.header_list, self.linker_list, self.report = self.temporary
        has_a_device_pass = bool(line.sources) and line.has_a_device_pass
        self.variables = depfile.request_report(self.report) if has_a_device_pass or not line.is_known_tool else {}
        self.device_report = self.report if has_a_device_pass else ""
        if len(line.sources) == 1 and line.takes_compiler_options and not line.takes_ir:
            self._args, self.header_list = depfile.request(line, self.header_list)
        self._surely_takes_them = line.is_host_compiler and all(word.endswith("ccache") for word in line.launchers)
        own = _own_link_listing(line) if line.links else None
        if own and not files.is_special(own):
            self.linker_list = own
        self.linker_refused_all = False
        self._linker_options = _ways_to_ask_the_linker(line) if line.links and self.linker_list != own else []

    @property
    def linker_prints_its_list(self) -> bool:
        return bool(self._linker_options) and self._linker_options[0] != _DEPENDENCY_FILE

    @property
    def _compiler_may_refuse(self) -> bool:
        return self._args != self._line.args and not self._surely_takes_them

    def command(self) -> list[str]:
        if not self._linker_options:
            return self._args
        option = self._linker_options[0]
        option = option if self.linker_prints_its_list else f"{option}={self.linker_list}"
        return [*self._args, *_passed_to_the_linker(self._line, option)]

    def streams_to_hold_back(self) -> set[str]:
        if self.linker_prints_its_list:
            return set(_STREAMS)
        return {"stderr"} if self._linker_options or self._compiler_may_refuse else set()

    def drop_refused(self, held: _HeldRun) -> bool:
        """True if the command failed over one of our options, and is to run again without it."""
        # In a link, a complaint that names no option is taken to be the linker's.
        signs = (b"-MD", b"-MF") if self._linker_options else (b"-MD", b"-MF", *_REFUSALS)
        if self._compiler_may_refuse and held.complained(*signs):
            self._args = self._line.args
            return True
        named = [option.encode() for option in self._linker_options[:1] if option != "-t"]  # "-t" is in any text
        if self._linker_options and held.complained(*named, *_REFUSALS):
            del self._linker_options[0]
            self.linker_refused_all = not self._linker_options
            return True
        return False


def _with_the_devices(
    line: CommandLine, hosts: list[str] | None, reported: list[str] | None, header_list: str
) -> list[str]:
    """The headers of all passes. The list that the build tool will read gets them too."""
    if not (hosts and reported):
        return hosts or []
    known = set(hosts)
    devices = [name for name in reported if name not in known]
    if devices and os.path.isfile(header_list):
        depfile.extend(header_list, devices, may_vanish=line.has("-MP"))
    return [*hosts, *devices]


def run(
    line: CommandLine,
    scratch: str,
    options: Mapping[str, Any],
    cache: CompilerCache | None = None,
) -> Ran:
    """`options` are those of subprocess.run."""
    requests, began = _Requests(line, scratch), time.time_ns()
    if cache and requests.device_report:
        cache.avoid_direct_mode()  # such a hit starts no compiler
    try:
        while True:
            for path in (requests.header_list, requests.linker_list, requests.report):
                files.remove(path)
            args, base = requests.command(), dict(environment_of(options))
            lists = requests.header_list, requests.device_report
            running = cache.running(args, *lists) if cache else nullcontext((args, base))
            with running as (command, environment):
                keywords = {**options, "env": {**environment, **requests.variables}}
                held = _HeldRun(command, keywords, requests.streams_to_hold_back(), scratch)
            if not requests.drop_refused(held):
                break
        if requests.linker_prints_its_list:
            linked = held.take_trace(line.cwd)
        else:
            linked = _linked(requests.linker_list, line.cwd)
        held.release()
        reported = depfile.read_report(requests.report)
        has_several = len(line.sources) > 1 and line.takes_compiler_options and not held.result.returncode
        hosts = _listed_separately(line, environment) if has_several else depfile.read(requests.header_list)
        headers = _with_the_devices(line, hosts, depfile.read_report(requests.device_report), requests.header_list)
        depfile.pass_on(line, requests.header_list)
        paths = include_path.absolute(line, line.environment(base), headers)
        return Ran(
            held.result,
            began,
            headers=list(dict.fromkeys(paths)) or None,
            spellings={path: name for path, name in zip(paths, headers) if not name.startswith("/")},
            linked=linked,
            lacks_linked=requests.linker_refused_all,
            lacks_device_headers=bool(requests.device_report) and reported is None,
            report=None if headers else reported,
        )
    finally:
        for path in requests.temporary:
            files.remove(path)


def environment_of(options: Mapping[str, Any]) -> Mapping[str, str]:
    """That of a command which is run with these keywords of subprocess.run."""
    given: Mapping[str, str] | None = options.get("env")
    return os.environ if given is None else given


def has_input(options: Mapping[str, Any]) -> bool:
    """Whether a command that is run with these keywords of subprocess.run is handed data on its standard input."""
    if options.get("input") is not None or options.get("stdin") is not None:
        return options.get("stdin") != subprocess.DEVNULL
    try:
        return not stat.S_ISCHR(os.fstat(0).st_mode)  # a terminal and the null device hold no data
    except OSError:
        return False
