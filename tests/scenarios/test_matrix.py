"""Compilers, linkers and options: each combination verifies, or fails the build with the cause."""

from itertools import product

import pytest

from pinguard.binaries import reader
from pinguard.binaries.stamp import by_project
from pinguard.command import depfile

import standin
from support import KERNEL, Tools, cli, codes, exhaustive, in_child_process, need, run, variants, write

COMPILERS = {"gcc": ("gcc", "g++"), "clang": ("clang", "clang++")}
PROJECT = """
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Werror>" -O2 -ffunction-sections)
    include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
    add_subdirectory(sub)
    add_library(host_runtime SHARED k.cpp more.cpp plain.c preprocessed.S raw.s)
    target_link_libraries(host_runtime PRIVATE archive objects)
    set_source_files_properties(raw.s PROPERTIES COMPILE_OPTIONS -Wno-unused-command-line-argument)
    pinguard_target(host_runtime)
    install(TARGETS host_runtime DESTINATION lib)
"""
STACK = '#ifndef __APPLE__\n.section .note.GNU-stack,"",%progbits\n#endif\n'


def project(site, more=""):
    write("k.cpp", KERNEL)
    write("more.cpp", 'int archived(), object();\nextern "C" int others() { return archived() + object(); }\n')
    write("plain.c", "#include <pto/pto-inst.hpp>\nint from_c(void) { return PTO_VALUE; }\n")
    write("preprocessed.S", f"#include <pto/pto-inst.hpp>\n.data\n.long PTO_VALUE\n{STACK}")
    write("raw.s", '.data\n.long 1\n.section .note.GNU-stack,"",%progbits\n')
    write("sub/a.cpp", "#include <pto/pto-inst.hpp>\nint archived() { return PTO_VALUE; }\n")
    write("sub/o.cpp", "#include <pto/pto-inst.hpp>\nint object() { return PTO_VALUE; }\n")
    write("sub/CMakeLists.txt", "add_library(archive STATIC a.cpp)\nadd_library(objects OBJECT o.cpp)\n")
    site.cmake(PROJECT + more, languages="C CXX ASM")


def using(compiler):
    c, cxx = COMPILERS[compiler]
    need(c, cxx)
    return f"-DCMAKE_C_COMPILER={c}", f"-DCMAKE_ASM_COMPILER={c}", f"-DCMAKE_CXX_COMPILER={cxx}"


def follows_a_move(site, folder, runtime=None, *args, runs=True):
    runtime = runtime or folder.runtime
    site.guard().require(runtime, deep=True)
    site.move_isa()
    assert codes(site.guard().verify(runtime)) == {("stale", "pto-isa")}
    assert "warning" not in folder.build(*args).text.lower()
    site.guard().require(runtime, deep=True)
    assert not runs or standin.call(runtime, "pto_isa", "from_c", "others") == [48, 48, 96]
    assert folder.rebuilt(*args) == set()


@variants(
    ("compiler", "linker", "lto"),
    quick=[("gcc", "bfd", True), ("gcc", "lld", True)],
    every=product(COMPILERS, ["bfd", "gold", "lld", "mold"], [False, True]),
)
def test_linkers_with_gc_sections(site, compiler, linker, lto):
    need(f"ld.{linker}", *(["llvm-ar"] if lto and compiler == "clang" else []))
    project(site)
    options = [*using(compiler), f"-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld={linker} -Wl,--gc-sections"]
    if lto:
        options += ["-DCMAKE_C_FLAGS=-flto", "-DCMAKE_CXX_FLAGS=-flto"]
    folder = site.configure(*options)
    if (compiler, linker, lto) == ("gcc", "lld", True):  # lld cannot read gcc's IR, and links an empty library
        assert "unstamped" in folder.build(status="fail").text and not folder.runtime.exists()
        return
    folder.build()
    follows_a_move(site, folder)


@pytest.mark.parametrize("compiler", ["gcc", exhaustive("clang")])
def test_a_precompiled_header_is_still_used_and_follows_the_pin(site, every_cmake, compiler):
    project(
        site, 'target_precompile_headers(host_runtime PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_SOURCE_DIR}/pch.h>")'
    )
    write("pch.h", "#include <pto/pto-inst.hpp>\n")
    write("k.cpp", 'extern "C" int pto_isa() { return PTO_VALUE; }\n')
    folder = site.configure(*using(compiler), "-DCMAKE_CXX_FLAGS=-H", tools=every_cmake)
    listed = [line for line in folder.build().text.splitlines() if line.endswith("/pch.h")]
    assert len(listed) <= 1  # -H lists it when the header is precompiled, and for any unit that parses it anew
    follows_a_move(site, folder)


@in_child_process
def test_a_precompiled_header_reused_from_an_unguarded_target_follows_the_pin(site, every_cmake):
    site.one_library("""
        add_library(donor MODULE tiles.cpp)
        target_include_directories(donor PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
        target_precompile_headers(donor PRIVATE <pto/pto-inst.hpp>)
        set_target_properties(donor host_runtime PROPERTIES DEFINE_SYMBOL "")
        target_precompile_headers(host_runtime REUSE_FROM donor)
    """)
    write("k.cpp", 'extern "C" int pto_isa() { return PTO_VALUE; }')
    folder = site.built(tools=every_cmake)
    site.move_isa()
    folder.build()
    assert site.guard().load(folder.runtime).pto_isa() == 48


def test_a_unity_build(site, both_generators):
    project(site)
    follows_a_move(site, site.built("-DCMAKE_UNITY_BUILD=ON", tools=both_generators))


@pytest.mark.exhaustive
def test_multi_config_ninja(site):
    project(site)
    folder = site.configure(tools=Tools("cmake", "Ninja Multi-Config"))
    for config in ("Debug", "Release"):
        folder.build("--config", config)
    follows_a_move(site, folder, folder.path / "Release/libhost_runtime.so", "--config", "Release")
    assert not site.guard().verify(folder.path / "Debug/libhost_runtime.so").ok
    folder.build("--config", "Debug")
    assert standin.call(folder.path / "Debug/libhost_runtime.so", "pto_isa") == [48]


@pytest.mark.exhaustive
def test_an_aarch64_cross_build(site):
    need("aarch64-linux-gnu-g++")
    project(site)
    cross = [f"-DCMAKE_{lang}_COMPILER=aarch64-linux-gnu-{cc}" for lang, cc in (("C", "gcc"), ("CXX", "g++"))]
    folder = site.built("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", *cross)
    assert "AArch64" in run("readelf", "-h", folder.runtime).stdout
    follows_a_move(site, folder, runs=False)


def test_paths_with_spaces_and_other_letters(make_site, every_cmake):
    site = make_site("über uns 中文")
    folder = site.built(tools=every_cmake)
    site.move_isa()
    site.link_cann("9.1.0")
    folder.build()
    assert folder.values() == (48, 910, 910, 48, 910, 57)
    assert folder.rebuilt() == set()


def what_is_said(path):
    """By all its stamps together. A stamp in a section that strip removes may repeat a part of that."""
    stamps = reader.read_file(str(path)).stamps
    return {stamp.without_sources() for stamp in stamps}, by_project(stamps)


@pytest.mark.parametrize(
    "commands",
    [
        exhaustive([["strip"]]),
        exhaustive([["llvm-strip"]]),
        exhaustive([["llvm-strip", "--strip-sections"]]),
        exhaustive([["patchelf", "--set-rpath", "/a/much/longer/path" * 20], ["strip"]]),
        [],
    ],
    ids=["strip", "llvm-strip", "no-sections", "patchelf", "install"],
)
@in_child_process
def test_the_stamp_survives_what_packagers_do(site, commands):
    need(*(command[0] for command in commands))
    project(site)
    folder = site.built()
    run("cmake", "--install", folder.path, "--prefix", site.top / "out", *([] if commands else ["--strip"]))
    library = site.top / "out/lib/libhost_runtime.so"
    for command in commands:
        run(*command, library)
    assert what_is_said(library) == what_is_said(folder.runtime)
    assert site.guard().load(library, deep=True).pto_isa() == 40
    assert "RWE" not in run("readelf", "-lW", library).stdout


def test_a_linker_script_that_discards_notes_fails_the_build(site, both_generators):
    script = write("drop.ld", "SECTIONS { /DISCARD/ : { *(.note.pinguard) } } INSERT BEFORE .text;")
    site.one_library(f"target_link_options(host_runtime PRIVATE -Wl,-T,{script})")
    folder = site.configure(tools=both_generators)
    for _ in range(2):
        assert "the link discarded" in folder.build(status="fail").text and not folder.runtime.exists()


def test_every_file_that_the_linker_lists_as_a_dependency_outlives_the_link(site):
    project(site, "target_link_options(host_runtime PRIVATE -Wl,--dependency-file=mine.d)")
    folder = site.built()
    listed = depfile.read(str(folder.path / "mine.d"))
    assert [name for name in listed if not (folder.path / name).exists()] == [] and len(listed) > 5


def test_flags_and_objects_in_response_files(site):
    site.rule('forbid-flag = "-DBAD"')
    project(site)
    follows_a_move(site, site.built("-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON"))
    assert "compiled with -DBAD" in site.configure("-DCMAKE_CXX_FLAGS=-DBAD").build(status="fail").text


MACOS = ("-target", "arm64-apple-macos11", "-nostdlib")
LD64 = ("-fuse-ld=lld", "-Wl,-dead_strip,-rpath,/x/devlib")


@pytest.mark.parametrize("lto", [(), ("-flto",)], ids=["", "lto"])
def test_macho_through_wrap(site, lto):
    need("clang++", "ld.lld")
    write("k.cpp", KERNEL)
    wrap = ("wrap", "--platform", "a5sim", "--", "clang++", *MACOS, *lto)
    cli(*wrap, "-c", f"-I{site.isa}/include", "k.cpp", "-o", "k.o")
    cli(*wrap, "-shared", *LD64, "k.o", "-o", "k.dylib")
    data = (site.project / "k.dylib").read_bytes()
    site.guard("a5sim").require(data)
    assert codes(site.guard("a5sim").verify(data[:-200])) == {("unreadable", "unreadable")}
    site.rule('forbid-rpath = "*/devlib"')
    site.move_isa()
    assert codes(site.guard("a5sim").verify(data, deep=True)) == {("stale", "pto-isa"), ("rule", "lesson")}


@pytest.mark.exhaustive
def test_macho_through_cmake(site):
    need("clang++", "ld.lld", "llvm-ar")
    folder = site.built(
        "-DPLATFORM=a5sim",
        "-DCMAKE_SYSTEM_NAME=Darwin",
        "-DCMAKE_CXX_COMPILER=clang++",
        "-DCMAKE_CXX_COMPILER_TARGET=arm64-apple-macos11",
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        "-DCMAKE_INSTALL_NAME_TOOL=true",
        f"-DCMAKE_SHARED_LINKER_FLAGS=-nostdlib {' '.join(LD64)}",
    )
    assert folder.runtime.read_bytes()[:4] == b"\xcf\xfa\xed\xfe"
    site.move_isa()
    assert codes(site.guard("a5sim").verify(folder.runtime)) == {("stale", "pto-isa")}
    folder.build()
    site.guard("a5sim").require(folder.runtime)
