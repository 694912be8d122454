"""Code that is compiled outside the guarded target: by ascendc_library(), and by any other ExternalProject."""

import os
import shutil

import pytest

import pinguard

import standin
import support
from support import CCACHE, KERNEL, MARKED, Tools, ccache_counts, codes, exhaustive, need, run, write

MAKE = Tools("cmake", "make")
PINNED = "ascendc_include_directories(ops PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)\n"
ONLY = "-DASCEND_KERNEL_LAUNCH_ONLY=ON"


def ascendc(site, more=PINNED + "pinguard_target(ops)", kind="SHARED"):
    write("k.cpp", MARKED + KERNEL)
    site.cmake(
        "set(ASCEND_CANN_PACKAGE_PATH ${PINGUARD_CANN_ROOT})\n"
        "include(${ASCEND_CANN_PACKAGE_PATH}/compiler/tikcpp/ascendc_kernel_cmake/ascendc.cmake)\n"
        f"ascendc_library(ops {kind} k.cpp)\n{more}\n"
    )


def image(folder, name="libops.so"):
    return standin.call(folder.path / name, "image_isa", "image_ccec")


def compiled(folder):
    return {name for name in folder.rebuilt() if name == "k.cpp.o"}


def test_without_pinguard_the_old_kernel_survives_both_moves(site):
    ascendc(site)
    folder = site.built(tools=MAKE, guarded=False)
    site.move_isa()
    site.link_cann("9.1.0")
    folder.build()
    assert image(folder) == [40, 900]


@pytest.mark.parametrize(
    ("cmake", "generator", "args"), [("cmake", "make", ()), ("3.16", "make", ()), exhaustive("cmake", "Ninja", (ONLY,))]
)
def test_one_build_after_a_move_runs_new_kernels(site, cmake, generator, args):
    ascendc(site)
    folder = site.built(*args, tools=Tools(support.old_cmake() if cmake == "3.16" else cmake, generator))
    library = folder.path / "libops.so"
    assert image(folder) == [40, 900] and site.guard(strict=True).verify(library).ok
    assert {stamp["artifact"] for stamp in pinguard.read_stamps(library)} == {"runtime", "kernel"}
    assert compiled(folder) == set()
    site.move_isa()
    assert codes(site.guard().verify(library)) == {("stale", "pto-isa")}
    folder.build()
    assert image(folder) == [48, 900] and (args or standin.call(library, "pto_isa") == [48])
    site.link_cann("9.1.0")
    folder.build()
    assert image(folder) == [48, 910] and site.guard(strict=True).verify(library).ok


def test_canns_own_pto_headers_are_shadowed_unless_the_pin_asks_for_them(site):
    ascendc(site, "pinguard_target(ops)")
    folder = site.configure(ONLY, tools=MAKE)
    assert "shadowed" in folder.build(status="fail").text
    site.pin(pto_isa="cann")
    folder.build()
    assert image(folder) == [7, 900] and site.guard(strict=True).verify(folder.path / "libops.so").ok


def test_a_flag_rule_for_kernels_is_about_the_device_compile_alone(site):
    site.rule('require-flag = "-O2"', when='artifact = "kernel"')
    ascendc(site)
    folder = site.configure(tools=MAKE)
    assert "lesson" in folder.build(status="fail").text
    ascendc(site, PINNED + "ascendc_compile_options(ops PRIVATE -O2)\npinguard_target(ops)")
    folder.build()
    assert site.guard(strict=True).verify(folder.path / "libops.so").ok


def test_a_static_one_is_guarded_through_what_links_it_and_ccache_still_hits(site):
    need("ccache")
    run("cc", "-fPIC", "-c", write("runtime.c", "int runtime() { return 1; }"))
    run("ar", "rcs", site.cann / "lib64/libascendc_runtime.a", "runtime.o")
    write("top.cpp", 'extern "C" int image_isa();\nextern "C" int top() { return image_isa(); }')
    ascendc(
        site, PINNED + "add_library(top SHARED top.cpp)\ntarget_link_libraries(top ops)\npinguard_target(top)", "STATIC"
    )
    folder = site.built(*CCACHE, tools=MAKE)
    site.move_isa()
    folder.build()
    assert image(folder, "libtop.so") == [48, 900]
    site.move_isa(site.old)
    ccache_counts()
    folder.build()
    assert image(folder, "libtop.so") == [40, 900] and ccache_counts()[1] == 0
    assert site.guard(strict=True).verify(folder.path / "libops.a").ok
    run("cc", "-fPIC", "-c", write("runtime.c", "int runtime() { return 2; }"), "-o", folder.path / "runtime.o")
    assert "its member runtime.o has no stamp" in folder.build(status="fail").text


def test_an_object_library_has_no_target_and_its_merged_kernel_is_stamped(site):
    ascendc(site, kind="OBJECT")
    kernel = site.built().path / "ops_aiv_device_dir/device.o"
    assert site.guard(strict=True).verify(kernel, artifact="kernel").ok


def test_a_folder_that_was_built_unguarded_is_adopted_and_an_edit_that_keeps_its_date_is_seen(site):
    site.pin(head='sources = ["k.cpp"]')
    ascendc(site)
    site.built(tools=MAKE, guarded=False)
    folder = site.built(tools=MAKE)
    before = os.stat("k.cpp")
    write("k.cpp", MARKED.replace("CCEC_VALUE", "       111") + KERNEL)
    os.utime("k.cpp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert codes(site.guard().verify(folder.path / "libops.so")) == {("stale", "sources")}
    folder.build()
    assert image(folder) == [40, 111] and site.guard(strict=True).verify(folder.path / "libops.so").ok


def external(site, link="${CMAKE_BINARY_DIR}/inner/lib/libinner.a", more="", how="", inner=""):
    write("inner/k.cpp", KERNEL)
    write(
        "inner/CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.16)
        project(inner CXX)
        add_library(inner STATIC k.cpp)
        target_include_directories(inner PRIVATE ${{ISA}}/include)
        install(TARGETS inner DESTINATION lib)
        {inner}
        """,
    )
    write("top.cpp", 'extern "C" int pto_isa();\nextern "C" int top() { return pto_isa(); }')
    how = how or "CMAKE_ARGS -DISA=${PINGUARD_PTO_ISA_ROOT} -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>"
    site.cmake(f"""
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/inner PREFIX inner {how}
            BUILD_BYPRODUCTS ${{CMAKE_BINARY_DIR}}/inner/lib/libinner.a)
        add_library(host_runtime SHARED top.cpp)
        add_dependencies(host_runtime inner)
        target_link_libraries(host_runtime {link})
        pinguard_target(host_runtime)
        {more}
    """)


def test_an_external_project_whose_archive_is_linked_follows_a_move(site, every_cmake):
    external(site, inner='set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "env")')
    plain, folder = site.built(tools=every_cmake, name="plain", guarded=False), site.built(tools=every_cmake)
    assert folder.rebuilt() == set()
    site.move_isa()
    plain.build()
    folder.build()
    assert (plain.value(), folder.value()) == (40, 48) and site.guard(strict=True).verify(folder.runtime).ok


def test_one_that_got_in_unseen_is_named_and_each_fix_works(site):
    link = "-Wl,@${CMAKE_SOURCE_DIR}/more.rsp"
    write("more.rsp", f"{site.top}/build/inner/lib/libinner.a")
    external(site, link)
    folder = site.configure()
    assert "call pinguard_target(inner)" in folder.build(status="fail").text
    external(site, link, "pinguard_target(inner)")
    folder.build()
    assert pinguard.read_stamps(folder.path / "inner/lib/libinner.a")
    shutil.rmtree(folder.path / "inner/src/inner-build")
    site.move_isa()
    folder.build()
    assert folder.value() == 48
    external(site, link, "set_property(TARGET inner PROPERTY PINGUARD_THIRD_PARTY ON)")
    folder.build()
    assert not pinguard.read_stamps(folder.path / "inner/lib/libinner.a")


def test_one_that_cmake_does_not_build_takes_a_shim(site):
    def commands(compiler):
        return f"""CONFIGURE_COMMAND ""
            BUILD_COMMAND {compiler} -c -I${{PINGUARD_PTO_ISA_ROOT}}/include <SOURCE_DIR>/k.cpp
            INSTALL_COMMAND mkdir -p <INSTALL_DIR>/lib COMMAND ar rcs <INSTALL_DIR>/lib/libinner.a k.o"""

    external(site, how=commands("c++"))
    folder = site.configure()
    assert (
        "the ExternalProject inner makes it: give it the output of `pinguard shim`" in folder.build(status="fail").text
    )
    external(site, how=commands("c++"), more="pinguard_target(inner)")
    assert "pinguard shim" in folder.build(status="fail").text
    external(site, how=commands(pinguard.build.shim(site.guard(), "c++", artifact="runtime")))
    folder.build()
    assert folder.value() == 40


def test_a_sub_build_keeps_its_own_project_include(site):
    write("first.cmake", "add_compile_definitions(FIRST)")
    args = "CMAKE_ARGS -DISA=${PINGUARD_PTO_ISA_ROOT} -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>"
    external(site, how=args + " -DCMAKE_PROJECT_INCLUDE_BEFORE=${CMAKE_SOURCE_DIR}/first.cmake")
    stamps = pinguard.read_stamps(site.built().path / "inner/lib/libinner.a")
    assert "-DFIRST" in stamps[0]["flags"]


@pytest.mark.parametrize(
    "how",
    [
        exhaustive('INSTALL_COMMAND "" CMAKE_ARGS -DCMAKE_ARCHIVE_OUTPUT_DIRECTORY=${CMAKE_BINARY_DIR}/deps/lib'),
        "INSTALL_COMMAND ${CMAKE_COMMAND} --install . --prefix ${CMAKE_BINARY_DIR}/deps",
        "INSTALL_COMMAND install -D libinner.a ${CMAKE_BINARY_DIR}/deps/lib/libinner.a",
    ],
)
def test_an_archive_is_guarded_or_named_wherever_it_is_put(site, how):
    external(site, "${CMAKE_BINARY_DIR}/deps/lib/libinner.a", how=how + " CMAKE_ARGS -DISA=${PINGUARD_PTO_ISA_ROOT}")
    folder = site.configure(tools=MAKE)
    if "install -D" in how:
        assert "call pinguard_target(inner)" in folder.build(status="fail").text
    else:
        folder.build()
        assert pinguard.read_stamps(folder.path / "deps/lib/libinner.a")


def test_the_host_object_of_a_source_that_is_gone_leaves_the_link(site):
    write("more.cpp", 'extern "C" int dropped() { return 1; }')
    ascendc(site, kind="SHARED more.cpp")
    folder = site.built(tools=MAKE)
    assert "T dropped" in run("nm", "-D", folder.path / "libops.so").stdout
    ascendc(site)
    folder.build()
    assert "T dropped" not in run("nm", "-D", folder.path / "libops.so").stdout
