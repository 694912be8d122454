"""Running a command so that it says what it read: a compiler its headers, a linker its files.

The command gets the options that ask for those lists. A tool that refuses one is run again without it.
"""

from __future__ import annotations

import os
import re
import stat
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError, ProgramMissing
from pinguard.base.folders import cache_folder
from pinguard.command import depfile, flags, include_path, response
from pinguard.command.line import CommandLine
from pinguard.freshness.record import Record
from pinguard.steps.compiler_cache import CompilerCache

_DEPENDENCY_FILE = "--dependency-file"

_REFUSALS = (b"unknown option", b"unknown argument", b"unrecognized", b"unsupported option", b"invalid option")
_ROOM = 256 << 10  # the free space that a scratch folder must have, for a compiler's list of headers
_STREAMS = {"stdout": 1, "stderr": 2}


def _own_link_listing(line: CommandLine) -> str:
    """The dependency file that the command asks the linker for itself, if any. A second would suppress it."""
    words = (word.replace(",", "\0") if word.startswith("-Wl,") else word for word in flags.words_of(line.options))
    names = re.findall(f"{_DEPENDENCY_FILE}[=\0]([^\0]+)", "\0".join(word for word in words if word != "-Xlinker"))
    return line.path(names[-1]) if names and not files.is_special(line.path(names[-1])) else ""


def _in_link_listing(listing: str, cwd: str) -> list[str]:
    """The existing files that a linker's dependency file names.

    They are taken from the empty rule that each file has. Only lld escapes spaces, so the main rule cannot be split.
    """
    text, spellings = files.read_listing(listing, missing_ok=True), []
    for name in (line[:-1] for line in text.split("\n")[1:] if line.endswith(":")):
        # A backslash or a $ is an escape if lld wrote it, and else part of the name.
        spellings += [name, *depfile.parse(f"x: {name}")[:1]] if "\\" in name or "$" in name else [name]
    return _existing(spellings or depfile.parse(text), cwd)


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
    """The paths of the named files that exist. The temporary objects of the compiler and of LTO are gone by now."""
    paths = (os.path.join(cwd, name) for name in dict.fromkeys(names))
    return [files.folded(path) for path in paths if os.path.isfile(path)]


class Ran(NamedTuple):
    """One run of a command."""

    result: subprocess.CompletedProcess[Any]
    began: int
    headers: list[str] | None = None  # absolute paths, the source first; None if the compiler did not list them
    spellings: Mapping[str, str] = {}  # by path, the relative names that the compiler used and a build tool knows
    linked: Sequence[str] = ()
    lacks_linked: bool = False  # the linker has refused each option that asks for its list
    lacks_device_headers: bool = False  # it has a device pass, and did not say what that read
    report: list[str] | None = None  # the headers that the compilers in a script read, as they spelled them
    stamp_file: str = ""  # the header or the object through which the command itself took the stamps in
    restamped: Record | None = None  # in a restamp, where nothing ran: the record that says what would be read


def scratch_folder() -> str:
    folder = os.path.join(cache_folder(), "states")
    with suppress(OSError):
        trial = files.temporary_in(folder)
        files.write_if_changed(trial, bytes(_ROOM))  # a disk that is full, or a quota, shows in no other way
        os.unlink(trial)
        return folder
    import atexit  # late, because every compile imports this module, and few come here
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="pinguard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def plainly(command: list[str], options: Mapping[str, Any]) -> subprocess.CompletedProcess[Any]:
    try:
        return subprocess.run(command, **options)
    except OSError as error:
        failure = ProgramMissing if isinstance(error, FileNotFoundError) else PinguardError
        raise failure(f"cannot run {command[0]}: {files.cause(error)}") from None


def _spool(scratch: str) -> IO[bytes]:
    """A file with no name, to collect a stream in. A pipe would not do, since `text=` would decode it."""
    spool = open(files.temporary_in(scratch), "x+b")  # noqa: SIM115
    os.unlink(spool.name)
    return spool


class _HeldRun:
    """A run whose `streams` are held back, because the user need not see a tool refuse an option of ours."""

    def __init__(self, args: list[str], options: Mapping[str, Any], streams: Iterable[str], scratch: str) -> None:
        options = {**options}
        if options.pop("capture_output", False):
            options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if streams and options.get("stderr") == subprocess.STDOUT:
            streams = ["stdout"]
        self._targets = {name: options.get(name) for name in streams if options.get(name) != subprocess.PIPE}
        with ExitStack() as stack:
            spools = {name: stack.enter_context(_spool(scratch)) for name in self._targets}
            self.result = plainly(args, {**options, **spools})
            self.said = {name: os.fsencode(getattr(self.result, name) or "") for name in _STREAMS}
            for name, spool in spools.items():
                spool.seek(0)
                self.said[name] = spool.read()

    def complained(self, *words: bytes) -> bool:
        return self.result.returncode > 0 and any(word in said for word in words for said in self.said.values())

    def take_trace(self, cwd: str) -> list[str]:
        """Returns the files that the linker's --trace named, and removes those lines from the held output.

        gold up to 2.34 prints the trace on stderr. After a failure stderr is left alone, since it may hold the error.
        """
        for name in ("stdout",) if self.result.returncode else ("stdout", "stderr"):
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
            if self.said[name] and target != subprocess.DEVNULL:
                given = _STREAMS[name] if target is None else target
                with open(given if isinstance(given, int) else given.fileno(), "wb", closefd=False) as stream:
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


def skipped(command: list[str], options: Mapping[str, Any]) -> subprocess.CompletedProcess[Any]:
    """The result of a command that succeeded in silence."""
    is_text = any(map(options.get, ("text", "universal_newlines", "encoding", "errors")))
    captured = [name for name in _STREAMS if options.get("capture_output") or options.get(name) == subprocess.PIPE]
    return subprocess.CompletedProcess(command, 0, **dict.fromkeys(captured, "" if is_text else b""))


class _Requests:
    """The options that make a command list what it read. One that it refuses is dropped."""

    def __init__(self, line: CommandLine, header_list: str, linker_list: str, report: str) -> None:
        """The last three arguments are the files for the lists, which are used unless the command names its own."""
        self._line, self._args, self.header_list, self.report = line, line.args, header_list, report
        self.device_report = report if line.sources and line.has_a_device_pass else ""
        self.variables = depfile.request_report(report) if self.device_report or not line.is_known_tool else {}
        if len(line.sources) == 1 and line.takes_compiler_options and not line.takes_ir:
            self._args, self.header_list = depfile.request(line, header_list)
        is_sure = line.is_host_compiler and all(word.endswith("ccache") for word in line.launchers)
        self._compiler_may_refuse = self._args != line.args and not is_sure
        self.linker_list = (_own_link_listing(line) if line.links else "") or linker_list
        self._asks_the_linker = line.links and self.linker_list == linker_list
        # The best comes first. binutils has had --dependency-file since 2.35.
        ways = ["-t"] if line.is_for_macos or line.name.startswith("ld64") else [_DEPENDENCY_FILE, "--trace"]
        self._ways = ways if self._asks_the_linker else []

    @property
    def linker_prints_its_list(self) -> bool:
        return bool(self._ways) and self._ways[0] != _DEPENDENCY_FILE

    @property
    def linker_refused_all(self) -> bool:
        return self._asks_the_linker and not self._ways

    def command(self) -> list[str]:
        if not self._ways:
            return self._args
        option = self._ways[0] if self.linker_prints_its_list else f"{_DEPENDENCY_FILE}={self.linker_list}"
        return [*self._args, *([option] if self._line.is_linker else response.for_the_linker(option))]

    def streams_to_hold_back(self) -> list[str]:
        if self.linker_prints_its_list:
            return list(_STREAMS)
        return ["stderr"] if self._ways or self._compiler_may_refuse else []

    def drop_refused(self, held: _HeldRun) -> bool:
        """True if the command failed over one of our options, and is to run again without it."""
        # In a link, a complaint that names no option is taken to be the linker's.
        if self._compiler_may_refuse and held.complained(b"-MD", b"-MF", *(() if self._ways else _REFUSALS)):
            self._args, self._compiler_may_refuse = self._line.args, False
            return True
        named = [option.encode() for option in self._ways[:1] if option != "-t"]  # "-t" is in any text
        if self._ways and held.complained(*named, *_REFUSALS):
            del self._ways[0]
            return True
        return False


def _with_the_devices(line: CommandLine, hosts: list[str], requests: _Requests) -> list[str]:
    """The headers of the host's pass and of the device's. The latter are also added to the dependency file."""
    known = set(hosts)
    devices = [name for name in depfile.read_report(requests.device_report) or () if hosts and name not in known]
    if devices and os.path.isfile(requests.header_list):
        depfile.extend(requests.header_list, devices, may_vanish=line.has("-MP"))
    return [*hosts, *devices]


def run(line: CommandLine, scratch: str, options: Mapping[str, Any], cache: CompilerCache) -> Ran:
    """Runs the command, and collects the lists of what it read. `options` are the keywords of subprocess.run."""
    temporary, began = [files.temporary_in(scratch) for _ in range(3)], time.time_ns()
    requests = _Requests(line, *temporary)
    if requests.device_report:
        cache.avoid_direct_mode()  # a hit in direct mode starts no compiler, so there would be no report
    try:
        while True:
            for path in (requests.header_list, requests.linker_list, requests.report):
                files.remove(path)
            with cache.running(requests.command(), requests.header_list, requests.device_report) as (args, variables):
                keywords = {**options, "env": {**variables, **requests.variables}}
                held = _HeldRun(args, keywords, requests.streams_to_hold_back(), scratch)
            if not requests.drop_refused(held):
                break
        is_traced = requests.linker_prints_its_list
        linked = held.take_trace(line.cwd) if is_traced else _in_link_listing(requests.linker_list, line.cwd)
        held.release()
        hosts, reported = depfile.read(requests.header_list) or [], depfile.read_report(requests.report)
        if len(line.sources) > 1 and line.takes_compiler_options and not held.result.returncode:
            # Each source's list has overwritten the last, so the preprocessor is asked for all.
            hosts = depfile.parse(os.fsdecode(preprocess(line, variables, "-M") or b""))
        headers = _with_the_devices(line, hosts, requests)
        depfile.pass_on(line, requests.header_list)
        paths = include_path.absolute(line, line.environment(environment_of(options)), headers)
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
        for path in temporary:
            files.remove(path)


def environment_of(options: Mapping[str, Any]) -> Mapping[str, str]:
    """The environment of a command that is run with these keywords of subprocess.run."""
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
