"""pinguard_init, pinguard_target and pinguard_command, as a CMakeLists.txt uses them."""

import json
import shutil

import pytest

import pinguard

import standin
from support import KERNEL, ccache_counts, cli, codes, need, run, write


def test_libraries_are_guarded_however_and_whenever_they_are_linked(site, every_cmake):
    names = ["aliased", "conditional", "deep", "objects", "listed", "late"]
    for name in names:
        write(f"sub/{name}.cpp", KERNEL.replace("pto_isa", name))
    write(
        "main.cpp",
        "".join(f'extern "C" int {n}();' for n in names)
        + f'extern "C" int pto_isa() {{ return {"() + ".join(names)}(); }}',
    )
    write(
        "sub/CMakeLists.txt",
        """
        foreach(name aliased conditional deep late)
          add_library(${name} STATIC ${name}.cpp)
        endforeach()
        add_library(objects OBJECT objects.cpp)
        add_library(listed OBJECT listed.cpp)
        add_library(ns::aliased ALIAS aliased)
        add_library(front INTERFACE)
        target_link_libraries(front INTERFACE ns::aliased)
        target_link_libraries(conditional PRIVATE deep)
        target_link_libraries(host_runtime PRIVATE late)
        """,
    )
    site.cmake("""
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
        add_library(host_runtime SHARED main.cpp $<TARGET_OBJECTS:listed>)
        pinguard_target(host_runtime)
        add_subdirectory(sub)
        target_link_libraries(host_runtime PRIVATE front $<$<BOOL:1>:conditional> objects)
    """)
    folder = site.built(tools=every_cmake)
    assert folder.value() == 40 * len(names)
    site.move_isa()
    folder.build()
    assert folder.value() == 48 * len(names)
    assert folder.rebuilt() == set()


def test_a_static_library_shared_by_several_targets_misleads_none(site):
    site.pin(head='features = ["sdma"]')
    write("main.cpp", 'int tile_size(); extern "C" int pto_isa() { return tile_size(); }')
    site.cmake("""
        add_library(tiles STATIC tiles.cpp)
        set_target_properties(tiles PROPERTIES POSITION_INDEPENDENT_CODE ON)
        target_include_directories(tiles PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
        foreach(name a2a3 a5 a5sim both)
          add_library(${name} SHARED main.cpp)
          target_link_libraries(${name} PRIVATE tiles)
        endforeach()
        pinguard_target(a2a3)
        pinguard_target(a5 PLATFORM a5 FEATURES sdma)
        pinguard_target(a5sim PLATFORM a5sim ARTIFACT kernel)
        pinguard_target(both PLATFORM a2a3 a5)
    """)
    top = site.built().path
    site.guard("a5", features=["sdma"]).require(top / "liba5.so")
    site.guard(["a2a3", "a5"]).require(top / "libboth.so")
    site.guard("a5sim").require(top / "liba5sim.so", artifact="kernel")
    site.guard(None).require(*top.glob("*.so"))
    wrong = {("wrong-target", "wrong-target")}
    assert codes(site.guard("a5").verify(top / "liba2a3.so")) == wrong
    assert codes(site.guard("a2a3", features=["sdma"]).verify(top / "liba2a3.so")) == wrong
    assert codes(site.guard(["a2a3", "a5"]).verify(top / "liba5.so")) == wrong
    site.pin('[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.1.0" }\n')
    assert cli("verify", top / "liba2a3.so").stdout == "a2a3 runtime: 1 ok, 0 rejected\n"


def test_editing_a_kernels_own_header_rebuilds_it(site, every_cmake):
    write("my headers/tile.h", "#define TILE 1\n")
    write("add.pto", f'#include "{site.project}/my headers/tile.h"\nextern "C" int tile() {{ return TILE; }}\n')
    guarded, plain = site.built(tools=every_cmake), site.built(tools=every_cmake, name="plain", guarded=False)
    write("my headers/tile.h", "#define TILE 2\n")
    assert guarded.rebuilt() == {"add.o", "add.elf"}
    plain.build()
    assert (standin.call(guarded.kernel, "tile"), standin.call(plain.kernel, "tile")) == ([2], [1])
    assert guarded.rebuilt() == set()


def test_a_project_with_no_project_call_and_commands_in_a_subdirectory(site, every_cmake):
    write("sub/k.cpp", KERNEL)
    write(
        "sub/CMakeLists.txt",
        """
        pinguard_command(OUTPUT k.o ARTIFACT runtime SIDECAR PLATFORM a5 COMMAND ${PINGUARD_CANN_ROOT}/bin/ccec -c
          "-DLIST=a;b" -I${PINGUARD_PTO_ISA_ROOT}/include ${CMAKE_CURRENT_SOURCE_DIR}/k.cpp -o k.o)
        add_custom_target(kernels ALL DEPENDS k.o)
        """,
    )
    write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nfind_package(Pinguard CONFIG REQUIRED)\n"
        "pinguard_init()\nadd_subdirectory(sub)\n",
    )
    folder = site.built(tools=every_cmake)
    site.move_isa()
    assert folder.rebuilt() == {"k.o"}
    site.guard("a5").require(folder.path / "sub/k.o", artifact="runtime")
    assert "-DLIST=a;b" in pinguard.read_stamps(folder.path / "sub/k.o")[0]["flags"]
    assert pinguard.read_stamps((folder.path / "sub/k.o").read_bytes()) == []
    assert folder.rebuilt() == set()


def test_a_generated_source_brings_its_ptoas_into_a_library(site, both_generators):
    site.cmake("""
        pinguard_command(OUTPUT add.cpp PLATFORM a5
          COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/add.pto -o add.cpp)
        add_library(add SHARED ${CMAKE_CURRENT_BINARY_DIR}/add.cpp)
        target_compile_definitions(add PRIVATE CCEC_VALUE=0)
        target_include_directories(add PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
        pinguard_target(add PLATFORM a5sim ARTIFACT kernel)
    """)
    folder = site.built(tools=both_generators)
    assert {"version": "0.57", "ran": True} in [
        s["pins"].get("ptoas") for s in pinguard.read_stamps(folder.path / "libadd.so")
    ]
    site.move_ptoas("0.58")
    assert codes(site.guard("a5sim").verify(folder.path / "libadd.so")) == {("stale", "ptoas")}
    folder.build()
    assert standin.call(folder.path / "libadd.so", "ptoas") == [58]


def test_a_runtime_can_embed_one_kernel_for_each_of_its_platforms(site):
    write("k5.cpp", KERNEL.replace("pto_isa", "five"))
    site.one_library(
        """
        pinguard_command(OUTPUT k5.o PLATFORM a5 COMMAND ${PINGUARD_CANN_ROOT}/bin/ccec -c
          -I${PINGUARD_PTO_ISA_ROOT}/include ${CMAKE_CURRENT_SOURCE_DIR}/k5.cpp -o k5.o)
        target_sources(host_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/k5.o)
        """,
        init="PLATFORM a2a3 a5",
    )
    folder = site.built()
    run("strip", folder.runtime)
    for platform in ("a2a3", "a5"):
        site.guard(platform).require(folder.runtime, artifact="runtime")
    site.move_ptoas("0.58")
    assert site.guard("a2a3").verify(folder.runtime).ok
    assert codes(site.guard("a5").verify(folder.runtime)) == {("stale", "ptoas")}


def test_ccec_as_the_projects_compiler_gets_an_appended_note(site):
    site.one_library("target_compile_options(host_runtime PRIVATE --cce-aicore-only)")
    text = (site.project / "CMakeLists.txt").read_text()
    write(
        "CMakeLists.txt", text.replace("project(", "set(CMAKE_CXX_COMPILER ${PINGUARD_CANN_ROOT}/bin/ccec)\nproject(")
    )
    write("k.cpp", 'extern "C" int pto_isa() { return CCEC_VALUE; }')
    folder = site.built()
    site.link_cann("9.1.0")
    folder.build()
    assert folder.value() == 910
    site.guard().require(folder.runtime)


def test_the_users_own_launcher_still_runs_and_compile_commands_stay_plain(site, both_generators):
    need("ccache")
    site.one_library("set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)")
    folder = site.configure("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", tools=both_generators)
    ccache_counts()
    folder.build()
    assert ccache_counts() == (0, 1)
    assert "pinguard/run" not in json.loads((folder.path / "compile_commands.json").read_text())[0]["command"]


def test_the_pins_are_searched_for_upward(site, every_cmake):
    site.one_library()
    (site.project / "inner").mkdir()
    for path in [site.project / "CMakeLists.txt", *site.project.glob("*.cpp")]:
        path.rename(site.project / "inner" / path.name)
    folder = site.built("-S", site.project / "inner", tools=every_cmake)
    site.guard().require(folder.runtime)
    (site.project / "pins.toml").unlink()
    text = site.configure("-S", site.project / "inner", tools=every_cmake, status="fail").configured.text
    assert "or above; name one with PINS" in " ".join(text.split())


def test_roots_outrank_the_environment(site):
    site.one_library(init=f"PLATFORM a2a3 ROOTS cann={site.top}/cann-9.1.0")
    assert pinguard.read_stamps(site.built().runtime)[0]["pins"]["cann"]["version"] == "9.1.0"


def test_a_whole_build_folder_verifies_and_builds_again_after_a_clean(site, every_cmake):
    folder = site.built(tools=every_cmake)
    assert cli("verify", folder.path).stdout == "a2a3 kernel: 3 ok, 0 rejected\na2a3 runtime: 3 ok, 0 rejected\n"
    folder.build("--clean-first")
    assert folder.values() == (40, 900, 900, 40, 900, 57)
    assert folder.rebuilt() == set()


def test_hostile_text_stays_text(make_site, both_generators):
    site = make_site("a b é中 (x) it's @A@")
    feature = 'x") message(FATAL_ERROR ]=] ${X} */ ??/ \\ %n @C@ é'
    site.pin(head=f"features = [{json.dumps(feature)}]")
    info = site.cann / "aarch64-linux/ascend_toolkit_install.info"
    write(info, 'version=9.0.0\ninnerversion=B"); message(FATAL_ERROR ${X} ]==] \\\n')
    site.one_library(init="PLATFORM a2a3")
    text = (site.project / "CMakeLists.txt").read_text()
    write(
        "CMakeLists.txt",
        text.replace("pinguard_target(host_runtime)", f"pinguard_target(host_runtime FEATURES [====[{feature}]====])"),
    )
    folder = site.built("-DCMAKE_CXX_FLAGS=-std=c++11 -Wall -Werror", tools=both_generators)
    site.link_cann("9.1.0")
    folder.build()
    site.link_cann("9.0.0")
    folder.build()
    stamps = pinguard.read_stamps(folder.runtime)
    assert {name for stamp in stamps for name in stamp["features"]} == {feature}
    assert {stamp["pins"]["cann"]["innerversion"] for stamp in stamps} == {'B"); message(FATAL_ERROR ${X} ]==] \\'}
    assert folder.value() == 40


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("pinguard_target(nothing)", "there is no target nothing"),
        ("add_library(i INTERFACE)\npinguard_target(i)", "not compiled by this project"),
        ("add_library(l tiles.cpp)\npinguard_target(l PLATFORM a6)", "unknown platform 'a6'"),
        ("add_library(l tiles.cpp)\npinguard_target(l FEATURES sdma)", "unknown feature 'sdma'"),
        ("add_library(l tiles.cpp)\npinguard_target(l sdma)", "unknown arguments"),
        ("pinguard_command(OUTPUT o)", "one OUTPUT and at least one COMMAND"),
        ("pinguard_command(OUTPUT o COMMAND a > o)", "cannot hold the shell's >"),
        ("pinguard_init(PINS other.toml)", "one PINS"),
    ],
)
def test_misuse_gets_one_message(site, body, cause):
    site.cmake(body)
    text = site.configure(status="fail").configured.text
    assert cause in " ".join(text.split()) and text.count("CMake Error") == 1


def test_a_cann_with_no_version_file_fails_with_the_files_tried(site, every_cmake):
    shutil.rmtree(site.cann / "share")
    shutil.rmtree(site.cann / "aarch64-linux")
    site.one_library()
    text = site.configure(tools=every_cmake, status="fail").configured.text
    assert "unverified" in text and "ascend_toolkit_install.info" in text and "version.cfg" in text


def test_flags_that_have_passed_a_rule_do_not_let_other_flags_pass(site):
    site.rule('forbid-flag = "-DBAD"')
    site.one_library("""
        add_library(more OBJECT runtime.cpp)
        pinguard_target(more)
        target_compile_definitions(more PRIVATE SIMULATOR BAD)
    """)
    folder = site.configure()
    folder.build("--target", "host_runtime")
    assert "compiled with -DBAD" in folder.build("--target", "more", status="fail").text
