"""What the tests share: a stand-in toolchain with a project beside it, and ways to drive the real tools."""

import contextlib
import functools
import json
import multiprocessing
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import sysconfig
import textwrap
import traceback
from pathlib import Path
from typing import NamedTuple

import coverage
import pytest

import pinguard
from pinguard import build

import programs
import standin

ROOT = Path(__file__).resolve().parent.parent
A, B = "a" * 40, "b" * 40
KERNEL = '#include <pto/pto-inst.hpp>\nextern "C" int pto_isa() { return PTO_VALUE; }\n'
VALUES = KERNEL + '#include <acl/acl.h>\nextern "C" int cann() { return ACL_VALUE; }\n'
CCACHE = ("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",)
# CMake's Makefiles start cmake once for each line of progress that they print.
_NO_PROGRESS = ("-DCMAKE_RULE_MESSAGES=OFF", "-DCMAKE_TARGET_MESSAGES=OFF")

# A kernel that says in its bytes what it was built from, and host code that embeds it and reads that back.
MARKED = """#include <pto/pto-inst.hpp>
#ifndef PTOAS_VALUE
#define PTOAS_VALUE 0
#endif
extern const int mark[] = {0x4d41524b, PTO_VALUE, CCEC_VALUE, PTOAS_VALUE};
"""
HOLDER = r"""#include <string.h>
#ifndef SECTION
#define SECTION ".rodata"
#endif
asm(".pushsection " SECTION ",\"a\"\n.balign 8\nimage: .incbin \"" IMAGE "\"\nimage_end:\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char image[], image_end[];
static int marked(int n) { return ((const int *)memmem(image, image_end - image, "KRAM", 4))[n]; }
extern "C" int image_isa() { return marked(1); }
extern "C" int image_ccec() { return marked(2); }
extern "C" int image_ptoas() { return marked(3); }
"""
# For the code that a test runs in a process of its own: prints how a call of a guard ended.
TELL = """
import sys
import pinguard
def tell(call, *args, **options):
    try:
        result = call(*args, **options)
        print("ok")
        return result
    except pinguard.Rejected as error:
        print(*sorted({f"{one.code}:{one.subject}" for one in error.report.findings}))
        print(error, file=sys.stderr)
"""


class Tools(NamedTuple):
    cmake: str = "cmake"
    generator: str = "Ninja"


def variants(names, quick, every):
    """Parametrizes a slow test with `every` case. A plain run takes only the `quick` ones among them."""
    every = list(every)
    assert all(case in every for case in quick), f"{quick} are not all among {every}"
    cases = []
    for case in every:
        values = (case,) if isinstance(names, str) else case
        cases.append(pytest.param(*values, marks=() if case in quick else pytest.mark.exhaustive))
    return pytest.mark.parametrize(names, cases)


def exhaustive(*values, **options):
    """One case of a parametrized test, which a plain run leaves out."""
    return pytest.param(*values, marks=pytest.mark.exhaustive, **options)


def need(*names):
    """Puts programs that are not basic on PATH until the test ends, or skips the test if the machine lacks one."""
    for name in names:
        programs.link(Path(os.environ["PINGUARD_TEST_DECLARED"]), programs.family(name))
        if not shutil.which(name):
            pytest.skip(f"needs {name}")


def python_headers():
    """The folder of Python.h, which distributions package apart from Python."""
    folder = sysconfig.get_path("include")
    if not Path(folder, "Python.h").exists():
        pytest.skip("needs Python.h")
    return folder


def named_by(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"needs {what}, named by {variable}")
    return os.environ[variable]


def old_cmake():
    return named_by("PINGUARD_TEST_OLD_CMAKE", "CMake 3.16")


def run(*command, status=0, **options):
    """`status` None accepts any; "fail" any but 0. The result's `text` has both streams."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", **options)
    result.text = result.stdout + result.stderr
    assert "Traceback" not in result.text, result.text
    assert status is None or (result.returncode != 0 if status == "fail" else result.returncode == status), result.text
    return result


def in_child_process(test):
    """Decorates a test that loads a library, so that its body runs in a fork of pytest's process.

    Python never unloads a library, and pinguard judges what is in memory. A stand-in CANN that one test left in
    pytest's own process would change the findings of every later test.
    """

    def run_and_report(pipe, arguments):
        try:
            test(**arguments)
            pipe.send(("passed", ""))
        except pytest.skip.Exception as skip:
            pipe.send(("skipped", str(skip)))
        except BaseException:  # pytest's own failures are not Exceptions
            pipe.send(("failed", traceback.format_exc()))
        if tracer := coverage.Coverage.current():
            tracer.save()  # a fork ends without running exit handlers

    @functools.wraps(test)
    def forked(**arguments):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=run_and_report, args=(sender, arguments))
        child.start()
        sender.close()
        try:
            outcome, text = receiver.recv()
        except EOFError:
            outcome, text = "died", ""
        child.join()
        if outcome == "died":
            pytest.fail(f"the test's process died with status {child.exitcode}", pytrace=False)
        if outcome == "failed":
            pytest.fail(text, pytrace=False)
        if outcome == "skipped":
            pytest.skip(text)

    return forked


def cli(*args, **options):
    return run(sys.executable, "-m", "pinguard", *args, **options)


def cli_json(verb, *args, **options):
    return json.loads(cli(verb, "--json", *args, **options).stdout)


def write(path, text, executable=False):
    """Unlike standin.write, dates the file now."""
    path = standin.write(Path(path).absolute(), textwrap.dedent(text).lstrip("\n"), executable)
    os.utime(path)
    return path


def codes(report):
    return {(finding.code, finding.subject) for finding in report.findings}


def rejection(function, *args, **options):
    with pytest.raises(pinguard.Rejected) as caught:
        function(*args, **options)
    return caught.value.report


def ccache_counts():
    stats = dict(line.split("\t") for line in run("ccache", "--print-stats").stdout.splitlines())
    run("ccache", "--zero-stats")
    return int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"]), int(stats["cache_miss"])


def _process_ids():
    if sys.platform == "linux":  # where ps is a package of its own
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [int(word) for word in run("/bin/ps", "-Ao", "pid=").stdout.split()]


def kill_session(leader):
    """Ninja gives each command a process group of its own, so the whole session is looked up."""
    for _ in range(3):
        for pid in _process_ids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == leader:
                    os.kill(pid, signal.SIGKILL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def copy_checkout(destination):
    destination.mkdir(parents=True)
    for name in ("pinguard", "hooks"):
        shutil.copytree(ROOT / name, destination / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, destination)
    return destination


def without_programs(site, *names):
    """PATH gets every program but these."""
    (site.top / "bin").mkdir()
    for path in (path for folder in os.environ["PATH"].split(":") for path in Path(folder).glob("*")):
        if path.name not in names and not os.path.lexists(site.top / "bin" / path.name):
            (site.top / "bin" / path.name).symlink_to(path)
    site.env.setenv("PATH", str(site.top / "bin"))


def as_aicore(path, flags):
    data = bytearray(Path(path).read_bytes())
    struct.pack_into("<H", data, 18, 0x1029)
    struct.pack_into("<I", data, 48, flags)
    Path(path).write_bytes(data)


class Site:
    """pto-isa at its old commit, CANN 9.0.0 behind a link, ptoas 0.57, and a project that pins them."""

    def __init__(self, top, commits, monkeypatch):
        self.top, self.env = top, monkeypatch
        self.old, self.new = commits
        self.isa, self.cann, self.ptoas, self.project = (top / n for n in ("pto-isa", "cann", "ptoas", "project"))
        self.pins = self.project / "pins.toml"
        self.pinned = {"pto-isa": self.old, "cann": ["9.0.0", "9.1.0"], "ptoas": "0.57"}
        self.head = self.tail = ""
        shutil.copytree(ROOT / "examples/runtime", self.project)
        self.pin()
        self.activate()

    def activate(self):
        for name, path in (("PTO_ISA_ROOT", self.isa), ("ASCEND_HOME_PATH", self.cann), ("PTOAS_ROOT", self.ptoas)):
            self.env.setenv(name, str(path))
        self.env.chdir(self.project)

    def pin(self, tail=None, head=None, **values):
        """Rewrites pins.toml. A value of None unpins; `head` and `tail` are TOML before and after [pins]."""
        self.pinned.update({name.replace("_", "-"): value for name, value in values.items()})
        self.tail = self.tail if tail is None else textwrap.dedent(tail)
        self.head = self.head if head is None else head
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in self.pinned.items() if value)
        write(self.pins, f"schema = 1\n{self.head}\n[pins]\n{lines}{self.tail}")

    def rule(self, action, name="lesson", when=""):
        self.pin(f'{self.tail}\n[[rule]]\nid = "{name}"\nreason = "because"\nwhen = {{ {when} }}\n{action}\n')

    def move_isa(self, commit=None):
        standin.check_out(self.isa, commit or self.new)
        self.pin(pto_isa=commit or self.new)

    def edit_isa(self, value):
        standin.write(self.isa / "include/pto/common/value.hpp", f"#pragma once\n#define PTO_VALUE {value}\n")

    def link_cann(self, version):
        standin.relink(self.cann, f"cann-{version}")

    def move_ptoas(self, version):
        standin.make_ptoas(self.ptoas, version)
        self.pin(ptoas=version)

    def guard(self, platform="a2a3", **options):
        return pinguard.Guard(self.pins, platform=platform, **options)

    def ccec(self, *args, source="k.cpp", output="k.o"):
        if not Path(source).exists():
            write(source, KERNEL)
        return [str(self.cann / "bin/ccec"), "-c", *map(str, args), f"-I{self.isa}/include", source, "-o", output]

    def kernel(self, output="k.o", *args, platform="a2a3", features=(), artifact="kernel"):
        guard = self.guard(platform, features=features)
        build.wrap(guard, self.ccec(*args, output=output), artifact=artifact, check=True)
        return Path(output).absolute()

    def library(self, output="k.so", *args, platform="a2a3", **options):
        """A loadable library with an appended note."""
        command = [word for word in self.ccec("-shared", *args, output=output) if word != "-c"]
        guard = self.guard(platform, features=options.pop("features", ()))
        build.wrap(guard, command, check=True, **options)
        return Path(output).absolute()

    def cmake(self, body, languages="CXX", init="PLATFORM a2a3"):
        """Replaces the example project's CMakeLists.txt."""
        head = "cmake_minimum_required(VERSION 3.16)\nfind_package(Pinguard CONFIG REQUIRED)\n"
        write("CMakeLists.txt", f"{head}pinguard_init({init})\nproject(p {languages})\n{textwrap.dedent(body)}")

    def one_library(self, more="", **options):
        write("k.cpp", KERNEL)
        self.cmake(
            "add_library(host_runtime SHARED k.cpp)\npinguard_target(host_runtime)\n"
            "target_include_directories(host_runtime PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)\n"
            + textwrap.dedent(more),
            **options,
        )

    def configure(self, *args, tools=None, name="build", guarded=True, status=0):
        folder = Folder(self.top / name, tools or Tools())
        generator = {"make": "Unix Makefiles"}.get(folder.tools.generator, folder.tools.generator)
        hooks = build.cmake_dir() if guarded else ROOT / "examples/unguarded"
        command = [folder.tools.cmake, "-S", self.project, "-B", folder.path, "-G", generator]
        if generator == "Unix Makefiles":
            command += _NO_PROGRESS
        folder.configured = run(*command, f"-DPinguard_DIR={hooks}", *args, status=status)
        return folder

    def built(self, *args, **options):
        folder = self.configure(*args, **options)
        folder.build()
        return folder


class Folder:
    def __init__(self, path, tools):
        self.path, self.tools = path, tools
        self.runtime, self.kernel = path / "libhost_runtime.so", path / "add.elf"

    def build(self, *args, **options):
        return run(self.tools.cmake, "--build", self.path, *args, **options)

    def _dates(self):
        made = (path for path in self.path.rglob("*") if path.suffix in (".o", ".so", ".elf", ".a", ".cpp"))
        return {path: path.stat().st_mtime_ns for path in made if "CompilerId" not in str(path)}

    def rebuilt(self, *args):
        """Builds, and returns the names of the files that were made again."""
        before = self._dates()
        self.build(*args)
        return {path.name for path, date in self._dates().items() if before.get(path) != date}

    def value(self):
        return standin.call(self.runtime, "pto_isa")[0]

    def values(self):
        """The runtime's pto-isa, CANN headers and CANN library; the kernel's pto-isa, ccec and ptoas."""
        runtime = standin.call(self.runtime, "pto_isa", "cann_headers", "cann_library")
        return (*runtime, *standin.call(self.kernel, "pto_isa", "ccec", "ptoas"))

    def cache(self, name):
        lines = (self.path / "CMakeCache.txt").read_text().splitlines()
        return next((line.partition("=")[2] for line in lines if line.startswith(f"{name}:")), None)
