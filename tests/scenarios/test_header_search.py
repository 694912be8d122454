"""Whole steps whose headers only the compiler's own search, or its device pass, leads to."""

import os
import warnings
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import ccache_counts, codes, need, rejection, run, variants, write


@pytest.fixture
def project(site):
    site.pin(head='sources = ["src"]')
    return site


def reuse(site, command):
    """Returns whether the output was written."""
    before = os.stat("k.so").st_mtime_ns if os.path.exists("k.so") else None
    build.wrap(site.guard(), command, reuse=True, check=True)
    return os.stat("k.so").st_mtime_ns != before


def value():
    return standin.call(Path("k.so").absolute(), "value")[0]


def test_the_variable_of_another_language_does_not_move_an_include_folder(project):
    write("src/k.cpp", '#include <t.h>\nextern "C" int value() { return TILE; }\n')
    write("src/a/other.h", "")
    write("src/b/t.h", "#define TILE 1\n")
    project.env.setenv("C_INCLUDE_PATH", os.path.abspath("src/a"))
    command = ["g++", "-shared", "-fPIC", "-Isrc/a", "-Isrc/b", "src/k.cpp", "-o", "k.so"]
    assert reuse(project, command) and not reuse(project, command)
    write("src/a/t.h", "#define TILE 2\n")
    assert value() == 1 and codes(project.guard().verify("k.so")) == {("stale", "sources")}
    assert reuse(project, command) and value() == 2


FOR_THE_DEVICE = """
#if defined(__CCE_AICORE__) || defined(__HIP_DEVICE_COMPILE__)
#include <t.h>
#else
#define TILE 0
#endif
#ifdef __HIP__
__attribute__((device))
#endif
int tile = TILE;
"""


def mixed_compile(site, compiler="bisheng", *more):
    """Of src/k.cpp, for the host and a device."""
    words = [f"{site.cann}/bin/bisheng", "--cce-aicore-arch=dav-c220"]
    if compiler == "clang":
        need("clang++", "clang-check")  # the latter comes with the tool that bundles device code
        words = ["clang++", "-x", "hip", "--offload-arch=gfx900", "-nogpuinc", "-nogpulib"]
    return [*words, "-Isrc/a", "-Isrc/b", *more, "-c", "src/k.cpp", "-o", "k.so"]


@pytest.mark.parametrize("compiler", ["bisheng", "clang"])
def test_a_header_that_the_device_pass_reaches_by_include_next_counts(project, compiler):
    write("src/k.cpp", FOR_THE_DEVICE)
    write("src/a/t.h", "#include_next <t.h>\n")
    write("src/b/t.h", "#define TILE 1\n")
    command = mixed_compile(project, compiler, "-MD", "-MF", "k.d")
    run(*command)
    assert "t.h" not in Path("k.d").read_text()
    assert reuse(project, command) and "src/b/t.h" in Path("k.d").read_text() and not reuse(project, command)
    write("src/b/t.h", f"#define TILE {int.from_bytes(b'MARK', 'little')}\n")
    assert codes(project.guard().verify("k.so")) == {("stale", "sources")}
    assert reuse(project, command)
    assert compiler != "clang" or b"MARK" in Path("k.so").read_bytes()  # the stand-in writes no device code


def test_only_a_header_that_a_pass_reads_can_be_shadowed(project):
    write(project.isa / "include/pto/pto-inst.hpp", "#ifdef WITH_SDMA\n#include <pto/sdma.h>\n#endif\n#define TILE 1\n")
    for top in (project.isa, project.cann):
        write(top / "pkg_inc/pto/sdma.h", "\n")
    project.pin(pto_isa=standin.commit(project.isa))
    write("src/k.cpp", FOR_THE_DEVICE.replace("t.h", "pto/pto-inst.hpp"))
    folders = f"-I{project.isa}/include", f"-I{project.cann}/pkg_inc"
    assert reuse(project, mixed_compile(project, "bisheng", *folders))
    refused = rejection(reuse, project, mixed_compile(project, "bisheng", *folders, "-DWITH_SDMA"))
    assert codes(refused) == {("shadowed", "pto-isa")}


def test_a_hit_of_ccache_has_the_devices_headers_too(project):
    need("ccache")
    write("src/k.cpp", FOR_THE_DEVICE)
    write('src/c"\\ d/t.h', "#define TILE 1\n")
    command = ["ccache", *mixed_compile(project, "clang", '-Isrc/c"\\ d')]
    for _ in range(2):
        build.wrap(project.guard(strict=True), command, check=True)
    assert ccache_counts() == (1, 1) and project.guard().verify("k.so").ok
    write('src/c"\\ d/t.h', "#define TILE 2\n")
    assert codes(project.guard().verify("k.so")) == {("stale", "sources")}


def test_a_compile_that_does_not_report_its_device_pass_has_unknown_inputs(project, capfd):
    write("src/k.cpp", FOR_THE_DEVICE)
    write("src/b/t.h", "#define TILE 1\n")
    command = ["env", "-u", "CC_PRINT_HEADERS", *mixed_compile(project)]
    assert "device pass" in str(rejection(build.wrap, project.guard(), command).findings)
    build.wrap(project.guard(), mixed_compile(project), check=True)
    project.env.setenv("PINGUARD_WAIVE", "unverified")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert reuse(project, command) and reuse(project, command)
        project.env.setenv("PINGUARD_EXPLAIN", "1")
        for _ in range(2):
            build.cached(project.guard(), command, cache="kernels")
    assert capfd.readouterr().err.count("k.so: compiling") == 2
    write("src/b/t.h", "#define TILE 2\n")
    assert codes(project.guard().verify("k.so")) == {("stale", "sources")}


@variants("launcher", [""], ["", "env -u CC_PRINT_HEADERS"])
def test_cmake_compiles_again_for_a_header_of_the_device_pass(project, both_generators, launcher):
    write("src/k.cpp", FOR_THE_DEVICE)
    write("src/b/t.h", "#define TILE 1\n")
    project.cmake(
        f"""
        set(CMAKE_CXX_COMPILER_LAUNCHER {launcher})
        add_library(host_runtime SHARED src/k.cpp)
        target_compile_options(host_runtime PRIVATE --cce-aicore-arch=dav-c220 -I${{CMAKE_SOURCE_DIR}}/src/b)
        pinguard_target(host_runtime)
        """
    )
    folder = project.configure(f"-DCMAKE_CXX_COMPILER={project.cann}/bin/bisheng", tools=both_generators)
    if launcher:
        assert "did not report the headers of its device pass" in folder.build(status="fail").text
        project.env.setenv("PINGUARD_WAIVE", "unverified")
    folder.build()
    assert not folder.rebuilt()
    write("src/b/t.h", "#define TILE 2\n")
    assert codes(project.guard().verify(folder.runtime)) == {("stale", "sources")}
    assert "k.cpp.o" in folder.rebuilt() and project.guard().verify(folder.runtime).ok
