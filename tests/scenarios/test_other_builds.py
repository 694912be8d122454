"""CANN's compiler as CMake's own, commands in sequence, CANN's pto headers, and unusual but valid inputs."""

import os
import shutil
from itertools import product
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, MARKED, Tools, cli, cli_json, codes, exhaustive, need, rejection, run, variants, write

CCEC = 'extern "C" int pto_isa() { return CCEC_VALUE; }'


@variants(
    ("how", "invalidate"),
    quick=[("CXX", False)],
    every=[("CXX", False), ("name", True), *product(["ccache", "toolchain file"], [False, True])],
)
def test_bisheng_as_the_compiler_follows_cann(site, how, invalidate):
    if how == "ccache":
        need("ccache")
    site.one_library()
    write("k.cpp", CCEC)
    write("chain.cmake", "set(CMAKE_CXX_COMPILER bisheng)")
    home, path = site.top / "cann-9.0.0", os.environ["PATH"]
    args = {
        "name": ["-DCMAKE_CXX_COMPILER=bisheng"],
        "toolchain file": [f"-DCMAKE_TOOLCHAIN_FILE={site.project}/chain.cmake"],
    }
    with site.env.context() as first:
        first.setenv("PATH", f"{home}/bin:{path}")
        first.setenv("CXX", {"CXX": "bisheng", "ccache": f"ccache {home}/bin/bisheng"}.get(how, ""))
        folder = site.built(*args.get(how, ()), "-DMINE=1")
    assert folder.value() == 900
    site.link_cann("9.1.0")
    if invalidate:
        build.invalidate(folder.path)
        site.env.setenv("PATH", f"{site.cann}/bin:{path}" if how == "toolchain file" else path)
    folder.build()
    assert folder.value() == 910 and folder.cache("MINE") == "1" and site.guard(strict=True).verify(folder.runtime).ok


def test_the_language_asc_and_its_fatbin(site, both_generators):
    write("k.asc", KERNEL + 'extern "C" int ccec() { return CCEC_VALUE; }')
    write("fat.cpp", MARKED)
    site.cmake("""
        find_package(ASC REQUIRED PATHS ${PINGUARD_CANN_ROOT}/compiler/tikcpp/ascendc_kernel_cmake)
        enable_language(ASC)
        include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
        add_library(host_runtime SHARED k.asc)
        ascendc_fatbin_library(fat fat.cpp)
        pinguard_target(host_runtime)
        pinguard_target(fat ARTIFACT kernel)
    """)
    site.env.setenv("PATH", f"{site.top}/cann-9.0.0/bin:{os.environ['PATH']}")
    folder = site.built(tools=both_generators)
    site.move_isa()
    site.link_cann("9.1.0")
    folder.build()
    assert standin.call(folder.runtime, "pto_isa", "ccec") == [48, 910]
    assert site.guard(strict=True).verify(folder.runtime, folder.path / "libfat.so").ok
    assert pinguard.read_stamps(folder.path / "libfat.so")[0]["artifact"] == "kernel"


SEQUENCE = """
    pinguard_command(OUTPUT add.elf DEPENDS add.pto
        COMMAND ${CMAKE_COMMAND} -E make_directory work
        COMMAND cd work
        COMMAND rm -f linked.elf
        COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/add.pto -o add.cpp
        COMMAND sed -i "1i #include \\"extra.h\\"" add.cpp
        COMMAND ${PINGUARD_CANN_ROOT}/bin/ccec -I${PINGUARD_PTO_ISA_ROOT}/include -I${CMAKE_SOURCE_DIR}
            -c add.cpp -o add.o
        COMMAND ${PINGUARD_CANN_ROOT}/bin/ld.lld add.o -o linked.elf
        COMMAND cp linked.elf ../add.elf
        COMMAND strip ../add.elf
        COMMAND cp ../add.elf ${CMAKE_SOURCE_DIR}/shipped.elf
        COMMAND rm add.cpp add.o
        COMMAND echo "done; at last")
    add_custom_target(kernels ALL DEPENDS add.elf)
"""


@pytest.mark.parametrize("head", [exhaustive(""), 'sources = ["*.h", "*.pto"]'], ids=["", "sources"])
def test_several_commands_are_each_a_step(site, every_cmake, head):
    def extra(value):
        return f'extern "C" int extra() {{ return {value}; }}\n'

    site.pin(head=head)
    site.cmake(SEQUENCE)
    write("extra.h", extra(1))
    folder = site.configure(tools=every_cmake)
    assert "done; at last" in (text := folder.build().text) and "warning" not in text
    assert "at last" not in folder.build().text
    (standin.write if head else write)(Path("extra.h").absolute(), extra(2))
    folder.build()
    assert standin.call(folder.kernel, "extra") == [2]
    site.move_isa()
    folder.build()
    site.move_ptoas("0.58")
    folder.build()
    assert standin.call(folder.kernel, "pto_isa", "ccec", "ptoas") == [48, 900, 58]
    cli("verify", "--strict", folder.path)


def test_a_sequence_stops_at_a_refusal_and_must_write_its_output(site):
    write("k.cpp", KERNEL)
    command = "pinguard_command(OUTPUT k.bin COMMAND {} COMMAND {})\nadd_custom_target(all_of ALL DEPENDS k.bin)"
    ccec = "${PINGUARD_CANN_ROOT}/bin/ccec -I${PINGUARD_CANN_ROOT}/include -c ${CMAKE_SOURCE_DIR}/k.cpp -o k.o"
    site.cmake(command.format(ccec, "cp k.o k.bin"))
    folder = site.configure()
    assert "shadowed" in folder.build(status="fail").text and not (folder.path / "k.bin").exists()
    site.cmake(command.format("true", "true"))
    assert "none wrote it" in folder.build(status="fail").text


def test_canns_own_pto_headers_can_be_the_pin(site):
    write("k.cpp", KERNEL)

    def library(folder, platform="a2a3"):
        command = [standin.CXX, "-shared", f"-I{folder}/include", "k.cpp", "-o", "k.so"]
        build.wrap(site.guard(platform), command, artifact="runtime", check=True)
        return Path("k.so").absolute()

    old = library(site.isa)
    site.pin(pto_isa="cann")
    assert codes(site.guard().verify(old)) == {("stale", "pto-isa")}
    assert codes(rejection(library, site.isa)) == {("shadowed", "pto-isa")}
    site.env.delenv("PTO_ISA_ROOT")
    assert codes(rejection(library, site.isa)) == {("shadowed", "pto-isa")}
    assert codes(rejection(library, site.top / "cann-9.1.0")) == {("shadowed", "cann")}
    for platform in ("a2a3", "a2a3sim"):
        site.link_cann("9.0.0")
        built = library(site.cann, platform)
        assert standin.call(built, "pto_isa") == [7] and site.guard(platform, strict=True).verify(built).ok
        site.link_cann("9.1.0")
        assert codes(site.guard(platform).verify(built)) == {("drift", "cann")}
    cli("check")
    cli("sync")
    assert "pto-isa" not in {one["subject"] for one in cli_json("doctor", status=None)["findings"]}
    write("exported.toml", cli("export", "--format", "toml").stdout)
    assert cli("export", "--format", "toml", "--pins", "exported.toml").stdout.count('"cann"') == 1
    site.pin(cann=None)
    assert "needs a pin of cann" in cli("check", status=2).text


def test_the_root_of_canns_pto_headers_is_canns(site):
    site.pin(pto_isa="cann")
    site.one_library()
    assert site.built().value() == 7


def test_ccec_may_be_a_link_to_ccache(site):
    need("ccache")
    standin.relink(site.top / "masks/ccec", shutil.which("ccache"))
    command = ["ccec", *site.ccec()[1:]]
    for version, found in (("9.0.0", set()), ("9.1.0", {("shadowed", "cann")})):
        env = {**os.environ, "PATH": f"{site.top}/masks:{site.top}/cann-{version}/bin:{os.environ['PATH']}"}
        if found:
            assert codes(rejection(build.wrap, site.guard(), command, env=env)) == found
        else:
            build.wrap(site.guard(strict=True), command, env=env, check=True)


def test_a_launcher_of_the_project_may_begin_with_a_variable(site, both_generators):
    need("ccache")
    site.one_library('set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "CCACHE_CPP2=yes ccache")')
    assert site.built(tools=both_generators).value() == 40


def test_a_module_unit_builds(site):
    write("k.cpp", "module;\n#include <pto/pto-inst.hpp>\nexport module k;\nexport int value() { return PTO_VALUE; }")
    write("use.cpp", 'import k;\nextern "C" int pto_isa() { return value(); }')
    site.cmake("""
        add_compile_options(-std=c++20 -fmodules-ts -fPIC -I${PINGUARD_PTO_ISA_ROOT}/include)
        add_library(unit OBJECT k.cpp)
        add_library(host_runtime SHARED use.cpp $<TARGET_OBJECTS:unit>)
        add_dependencies(host_runtime unit)
        pinguard_target(host_runtime)
    """)
    folder = site.built("-DCMAKE_CXX_COMPILER=g++", "-DCMAKE_DEPENDS_USE_COMPILER=OFF", tools=Tools("cmake", "make"))
    site.move_isa()
    folder.build()
    assert folder.value() == 48 and site.guard(strict=True).verify(folder.runtime).ok


def test_llvm_ir_reads_no_headers(site):
    need("clang")
    write("k.ll", "define i32 @f() {\n  ret i32 1\n}\n")
    result = cli(
        "wrap",
        "--strict",
        "--platform",
        "a5",
        "--",
        "clang",
        "-Werror",
        "-Wno-override-module",
        "-c",
        "-x",
        "ir",
        "k.ll",
        "-o",
        "k.o",
    )
    assert result.text == "" and "ir" in pinguard.read_stamps("k.o")[0]["flags"]


def test_a_thin_archive_may_hold_a_regular_one_and_debug_files_are_passed_over(site):
    os.mkdir("out")
    site.kernel("out/a.o", "-g", "-gsplit-dwarf")
    site.kernel("out/b.o")
    standin.shared_library(Path("out/k.so.dSYM/Contents/Resources/DWARF/k.so").absolute(), "")
    assert Path("out/a.dwo").exists()
    cli("verify", "out")
    run("ar", "rcs", "inner.a", "out/a.o", "out/b.o")
    run("ar", "rcsT", "outer.a", "inner.a")
    assert site.guard().verify("outer.a").ok
    site.move_isa()
    assert codes(site.guard().verify("outer.a")) == {("stale", "pto-isa")}


def test_a_cross_compiler_inside_cann_follows_it(site):
    for version, value in (("9.0.0", 900), ("9.1.0", 910)):
        script = f'#!/bin/sh\nexec {standin.CXX} -DCCEC_VALUE={value} "$@"\n'
        write(site.top / f"cann-{version}/tools/hcc/bin/aarch64-target-linux-gnu-g++", script, executable=True)
    site.one_library()
    write("k.cpp", CCEC)
    with site.env.context() as first:
        first.setenv("CXX", f"{site.top}/cann-9.0.0/tools/hcc/bin/aarch64-target-linux-gnu-g++")
        folder = site.built()
    site.link_cann("9.1.0")
    assert folder.build() and folder.value() == 910


def test_cmakes_short_folders_for_objects(site, both_generators):
    """A CMake before 4.2 ignores the setting."""
    site.pin(head='sources = ["."]')
    site.one_library("target_precompile_headers(host_runtime PRIVATE <cstddef>)")
    folder = site.built("-DCMAKE_INTERMEDIATE_DIR_STRATEGY=SHORT", "-DCMAKE_CXX_FLAGS=-flto", tools=both_generators)
    assert site.guard(strict=True).verify(folder.runtime).ok and folder.rebuilt() == set()
    site.move_isa()
    assert folder.build() and folder.value() == 48 and site.guard(strict=True).verify(folder.runtime).ok
