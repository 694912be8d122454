"""The load path on aarch64, with pages of 4K and of 64K, as on Kunpeng.

This machine cross-builds the libraries through pinguard. An arm64 Python then loads them under qemu, with the real
arm64 loader. `.ci/aarch64-root` makes the folder that holds both.
"""

import functools
import os
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from support import KERNEL, ROOT, TELL, named_by, need, run, write

CXX = "aarch64-linux-gnu-g++"
CROSS = ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", f"-DCMAKE_CXX_COMPILER={CXX}")
PRELUDE = f"""{TELL}
import ctypes, os, shutil, subprocess, sys
import pinguard
guard = pinguard.Guard("pins.toml", platform="a2a3")
def unguarded(name):
    return ctypes.CDLL(os.path.abspath(name))
def is_mapped(name):
    return name in open("/proc/self/maps").read()
"""
# The root has no Python.h, so this declares the little that it needs of the stable ABI.
EXTENSION = """#include <pto/pto-inst.hpp>
extern "C" {
void *PyModule_Create2(void *definition, int abi);
int PyModule_AddIntConstant(void *module, const char *name, long value);
void PySys_WriteStdout(const char *format, ...);
static struct { long references, head[4]; const char *name; long rest[7]; } definition = {1, {}, "core"};
void *PyInit_core() {
    PySys_WriteStdout("initialised\\n");
    void *made = PyModule_Create2(&definition, 3);
    PyModule_AddIntConstant(made, "value", PTO_VALUE);
    return made;
}
}
"""


@functools.cache
def emulated_python(root, page_size):
    """The command that starts the root's Python with pages of this size, or None if this qemu cannot give them."""
    question = "import os; print(os.uname().machine, os.sysconf('SC_PAGE_SIZE'))"
    for options in ((), ("-p", page_size)):  # qemu ignores -p from 9.0 on
        command = ("qemu-aarch64", *options, "-L", root, f"{root}/usr/bin/python3")
        answer = run(*command, "-ISc", question, status=None if options else 0)
        if answer.stdout == f"aarch64 {page_size}\n":
            return command
    return None


@pytest.fixture(params=[4096, 65536], ids=["4K", "64K"])
def python(request, tmp_path_factory):
    """Runs code in a new arm64 process, after PRELUDE."""
    need("qemu-aarch64", CXX)
    root = named_by("PINGUARD_TEST_AARCH64_ROOT", "a folder that .ci/aarch64-root made")
    command = emulated_python(root, request.param)
    if not command:
        pytest.skip(f"needs a qemu-aarch64 that gives pages of {request.param} bytes")
    on_the_machine = f"assert (os.uname().machine, os.sysconf('SC_PAGE_SIZE')) == ('aarch64', {request.param})\n"
    own_variables = {
        # pinguard's dependencies are pure Python, so this machine's copies serve.
        "PYTHONPATH": os.pathsep.join((str(ROOT), sysconfig.get_path("purelib"))),
        # Compiling is slow under qemu, so all tests share their bytecode.
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.getbasetemp() / "aarch64-bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }

    def run_code(code, **variables):
        program = PRELUDE + on_the_machine + textwrap.dedent(code)
        result = run(*command, "-Sc", program, env={**os.environ, **own_variables, **variables})
        result.lines = result.stdout.splitlines()
        return result

    return run_code


def wrapped(site, output, source, *args, compiler=CXX):
    """The command that builds a library in one wrapped step, so that its note is appended and never mapped."""
    name = write(f"{Path(output).stem}.cpp", source).name
    Path(output).parent.mkdir(exist_ok=True)
    wrap = [sys.executable, "-m", "pinguard", "wrap", "--platform", "a2a3", "--artifact", "runtime", "--"]
    return [*wrap, compiler, "-shared", "-fPIC", f"-I{site.isa}/include", name, *args, "-o", output]


def under_cmake(site):
    """The command that builds libk.so from k.cpp under CMake, so that its note is linked in and mapped."""
    site.one_library(
        "set_target_properties(host_runtime PROPERTIES OUTPUT_NAME k LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})"
    )
    return ["cmake", "--build", str(site.configure(*CROSS).path)]


@pytest.fixture(params=["appended", "linked"])
def build_library(request, python, site):
    """A command that builds libk.so, from any process."""
    return wrapped(site, "libk.so", KERNEL) if request.param == "appended" else under_cmake(site)


def test_a_moved_pin_rejects_the_library_until_a_rebuild_and_a_restart(python, site, build_library):
    run(*build_library)
    fresh = python("""
        tell(guard.require, "libk.so", deep=True)
        tell(guard.require_loaded, "libk.so")
        print(tell(guard.load, "libk.so").pto_isa())
        tell(guard.require_loaded, "libk.so", deep=True)
    """)
    assert fresh.lines == ["ok", "unverified:unverified", "ok", "40", "ok"]

    site.move_isa()
    moved = python(f"""
        tell(guard.require, "libk.so", deep=True)
        tell(guard.load, "libk.so")
        print(is_mapped("libk.so"))
        print(unguarded("libk.so").pto_isa())

        subprocess.run({build_library!r}, check=True, capture_output=True)
        tell(guard.require, "libk.so", deep=True)
        tell(guard.require_loaded, "libk.so")
        tell(guard.load, "libk.so")
        print(unguarded("libk.so").pto_isa())
    """)
    before_the_rebuild, after_it = moved.lines[:4], moved.lines[4:]
    assert before_the_rebuild == ["stale:pto-isa", "stale:pto-isa", "False", "40"]
    assert [line.partition(":")[0] for line in after_it] == ["stale", "stale", "stale", "40"]
    assert moved.stderr.count("restart the process") == 3

    assert python("print(tell(guard.load, 'libk.so').pto_isa())").lines == ["ok", "48"]


def test_the_copy_in_memory_passes_for_a_new_file_only_if_that_has_the_same_code(python, site):
    site.pin(head="sources = false")  # so that only the code shows the edit
    build_library = under_cmake(site)
    run(*build_library)
    write("k.cpp", KERNEL.replace("PTO_VALUE", "PTO_VALUE + 1"))
    result = python(f"""
        tell(guard.load, "libk.so")
        os.replace(shutil.copy("libk.so", "copy"), "libk.so")
        print(is_mapped("libk.so (deleted)"))
        tell(guard.require_loaded, "libk.so")

        subprocess.run({build_library!r}, check=True, capture_output=True)
        tell(guard.require_loaded, "libk.so")
        print(unguarded("libk.so").pto_isa(), unguarded(shutil.copy("libk.so", "new.so")).pto_isa())
    """)
    assert result.lines == ["ok", "True", "ok", "stale:stale", "40 41"]


def test_a_needed_library_is_judged_where_the_loader_finds_it(python, site):
    run(*wrapped(site, "old/libk.so", KERNEL))
    site.move_isa()
    run(*wrapped(site, "new/libk.so", KERNEL))
    top = 'extern "C" int pto_isa();\nextern "C" int top() { return pto_isa(); }'
    run(*wrapped(site, "libtop.so", top, "-Lnew", "-lk", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"))
    code = """
        tell(guard.require, "libtop.so", deep=True)
        tell(guard.load, "libtop.so")
        print(is_mapped("libk.so"))
        print(unguarded("libtop.so").top())
        tell(guard.require_loaded, "libtop.so")
    """
    fresh = ["ok", "ok", "True", "48", "ok"]
    stale = ["stale:pto-isa", "stale:pto-isa", "False", "40", "stale:pto-isa"]

    os.symlink("new", "lib")
    assert python(code).lines == fresh
    result = python(code, LD_LIBRARY_PATH="old")
    assert result.lines == stale and "through LD_LIBRARY_PATH" in result.stderr

    os.remove("lib")
    os.symlink("old", "lib")
    result = python(code)
    assert result.lines == stale and "through a RUNPATH" in result.stderr
    assert python(code, LD_LIBRARY_PATH="new").lines == fresh


def test_a_stale_extension_is_rejected_before_it_initialises(python, site):
    run(*wrapped(site, "core.so", EXTENSION))
    assert python("print(tell(guard.import_module, 'core').value)").lines == ["initialised", "ok", "40"]
    site.move_isa()
    result = python("""
        tell(guard.import_module, "core")
        import core
        print(core.value)
    """)
    assert result.lines == ["stale:pto-isa", "initialised", "40"]


def test_a_library_for_x86_64_is_the_wrong_target(python, site):
    need("clang++", "ld.lld")  # they build for x86-64 on any machine
    run(*wrapped(site, "libk.so", KERNEL, "--target=x86_64-linux-gnu", "-fuse-ld=lld", "-nostdlib", compiler="clang++"))
    result = python("""
        tell(guard.load, "libk.so")
        try:
            unguarded("libk.so")
        except OSError:
            print("the loader refuses it too")
    """)
    assert result.lines == ["wrong-target:wrong-target", "the loader refuses it too"]
    assert "x86_64" in result.stderr and "aarch64" in result.stderr
