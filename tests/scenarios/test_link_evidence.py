"""What the linker read decides, however the command spelled it."""

import os
import shutil
import sys

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, codes, exhaustive, in_child_process, need, rejection, run, write

CORE = """
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    add_library(core STATIC k.cpp)
    target_include_directories(core PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
    add_library(host_runtime SHARED main.cpp)
    add_dependencies(host_runtime core)
    pinguard_target(host_runtime)
"""
WHOLE = "LINKER:--whole-archive,{},--no-whole-archive"
LINKERS = ["bfd", "gold", "lld", "mold"]


def with_core(site, more):
    write("k.cpp", KERNEL.replace("pto_isa", "inner"))
    write("main.cpp", 'extern "C" int inner(); extern "C" int pto_isa() { return inner(); }')
    write("sub/CMakeLists.txt", "")
    site.cmake(f"{CORE}\n{more}\nadd_subdirectory(sub)")


def follows_the_pin(site, tools, archives=1):
    folder, plain = site.built(tools=tools), site.built(tools=tools, name="plain", guarded=False)
    site.move_isa()
    folder.build()
    plain.build()
    assert (site.guard().load(folder.runtime).pto_isa(), plain.value()) == (48 * archives, 40 * archives)


@in_child_process
def test_the_projects_archives_are_guarded_however_they_are_named(site, every_cmake):
    names = ["option", "path", "searched", "imported", "renamed", "sub_item", "sub_option"]
    for name in names:
        write(f"{name}.cpp", KERNEL.replace("pto_isa", name))
    declared = "".join(f'extern "C" int {name}();\n' for name in names)
    write("main.cpp", f'{declared}extern "C" int pto_isa() {{ return {"() + ".join(names)}(); }}')
    only_a_subdirectory_sees = f"""
        add_library(ns::item INTERFACE IMPORTED)
        set_property(TARGET ns::item PROPERTY INTERFACE_LINK_LIBRARIES sub_item)
        add_library(ns::option INTERFACE IMPORTED)
        set_property(TARGET ns::option PROPERTY INTERFACE_LINK_OPTIONS "{WHOLE.format("$<TARGET_FILE:sub_option>")}")
        include(CheckCXXSourceCompiles)
        target_link_libraries(host_runtime PRIVATE ns::item ns::option)
    """
    write("sub/CMakeLists.txt", only_a_subdirectory_sees)
    site.cmake(f"""
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        set(here ${{CMAKE_BINARY_DIR}})
        add_library(host_runtime SHARED main.cpp)
        pinguard_target(host_runtime)
        foreach(name {" ".join(names)})
          add_library(${{name}} STATIC ${{name}}.cpp)
          target_include_directories(${{name}} PRIVATE ${{PINGUARD_PTO_ISA_ROOT}}/include)
          add_dependencies(host_runtime ${{name}})
        endforeach()
        add_library(i STATIC IMPORTED)
        set_property(TARGET i PROPERTY IMPORTED_LOCATION ${{here}}/libimported.a)
        set_property(TARGET renamed PROPERTY ARCHIVE_OUTPUT_NAME x)
        add_library(j STATIC IMPORTED)
        set_target_properties(j PROPERTIES IMPORTED_CONFIGURATIONS A IMPORTED_LOCATION_A ${{here}}/libx.a)
        target_link_options(host_runtime PRIVATE "{WHOLE.format("$<TARGET_FILE:option>")}")
        target_link_libraries(host_runtime PRIVATE ${{here}}/libpath.a -L${{here}} -lsearched i j)
        add_subdirectory(sub)
    """)
    follows_the_pin(site, every_cmake, archives=len(names))


@pytest.mark.parametrize("route", ["script", exhaustive("copy")])
@in_child_process
def test_the_projects_archive_that_gets_in_some_other_way_fails_by_name(site, both_generators, route):
    more = "add_custom_command(TARGET core POST_BUILD COMMAND cp libcore.a libcopy.a)\n"
    named = write("inputs.ld", "INPUT(libcore.a)") if route == "script" else "-L. -lcopy"
    with_core(site, more + f"target_link_libraries(host_runtime PRIVATE {named})")
    folder = site.configure(tools=both_generators)
    text = folder.build(status="fail").text
    assert ".a: unstamped" in text and "pinguard_target(core)" in text and not folder.runtime.exists()
    write("sub/CMakeLists.txt", "pinguard_target(core)")
    follows_the_pin(site, both_generators)


def archive(folder, value, *flags):
    folder.mkdir(parents=True, exist_ok=True)
    run("cc", "-c", "-fPIC", write(folder / "x.c", f"int x(void) {{ return {value}; }}"), "-o", folder / "x.o")
    run("ar", "rcs" + "".join(flags), "libx.a", "x.o", cwd=folder)
    write("k.cpp", 'extern "C" int x(); extern "C" int pto_isa() { return x(); }')
    return folder


def link(*args, output="k.so"):
    return ["c++", "-shared", "-fPIC", "k.cpp", *map(str, args), "-o", output]


@pytest.mark.parametrize("linker", LINKERS)
@in_child_process
def test_another_canns_archive_is_found_on_each_linkers_list(site, linker):
    need(f"ld.{linker}")
    other = site.top / "other cann"
    shutil.copytree(site.top / "cann-9.1.0", other)
    site.env.setenv("LIBRARY_PATH", str(archive(other / "lib64", 910)))
    run(*link("-lx"))
    assert standin.call("./k.so", "pto_isa") == [910]
    [finding] = rejection(build.wrap, site.guard(), link(f"-fuse-ld={linker}", "-lx")).findings
    assert (finding.code, finding.found) == ("shadowed", f"{other}/lib64/libx.a")
    site.env.setenv("LIBRARY_PATH", str(archive(site.cann / "lib64", 900)))
    build.wrap(site.guard(strict=True), link(f"-fuse-ld={linker}", "-lx"), check=True)
    assert site.guard().load("k.so").pto_isa() == 900


@pytest.mark.parametrize("own_list", ["", "-Wl,--dependency-file,mine.d"])
def test_a_library_target_too(site, both_generators, own_list):
    site.one_library(f"target_link_libraries(host_runtime PRIVATE -Wl,-L,{site.top}/cann-9.1.0/lib64 -lx {own_list})")
    archive(site.top / "cann-9.1.0/lib64", 910)
    assert "libx.a, of another CANN" in site.configure(tools=both_generators).build(status="fail").text


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("flags", ["", "T"], ids=["regular", "thin"])
@in_child_process
def test_a_third_partys_archive_still_links(site, linker, flags):
    need(f"ld.{linker}")
    site.env.setenv("LIBRARY_PATH", str(archive(site.top / "third", 3, flags)))
    option = "-g" if linker == "lld" else "-flto"  # lld cannot read gcc's IR
    build.wrap(site.guard(strict=True), link(f"-fuse-ld={linker}", "-lx", option, "-save-temps"), check=True)
    assert site.guard().load("k.so").pto_isa() == 3


def test_a_stale_archive_that_only_the_linker_finds(site):
    run("ar", "rcs", "libx.a", site.kernel("x.o"))
    write("k.cpp", "int k;")
    site.env.setenv("LIBRARY_PATH", str(site.project))
    site.move_isa()
    assert ("stale", "pto-isa") in codes(rejection(build.wrap, site.guard(), link("-lx")))
    archive(site.project, 1)
    assert ("unstamped", "unstamped") in codes(rejection(build.wrap, site.guard(), link("-lx")))


def test_stamps_that_only_the_linker_found_survive_strip(site):
    build.wrap(site.guard(), site.ccec(source="x.cpp", output="x.o"), check=True)
    run("ar", "rcs", "libx.a", "x.o")
    site.one_library("target_link_libraries(host_runtime PRIVATE -lx)")
    write("k.cpp", 'extern "C" int pto_isa(); int use() { return pto_isa(); }')
    site.env.setenv("LIBRARY_PATH", str(site.project))
    folder = site.built()
    run("strip", "-R", ".comment", folder.runtime)
    assert {stamp["artifact"] for stamp in pinguard.read_stamps(folder.runtime)} == {"runtime", "kernel"}


@pytest.mark.parametrize("option", ["-Wl,-Map=k.map", "-Wl,-Map,k.map", "-Xlinker -Map -Xlinker k.map"])
def test_a_linkers_map_is_no_source(site, option):
    write("k.cpp", "int k;")
    for _ in range(2):
        build.wrap(site.guard(), link(*option.split()), check=True)
    os.remove("k.map")
    assert site.guard().require("k.so").ok


def test_start_up_files_outside_the_systems_folders_are_the_compilers_own(site):
    (site.top / "cross").mkdir()
    shutil.copy(run("c++", "-print-file-name=crti.o").stdout.strip(), site.top / "cross")
    write("k.cpp", "int k;")
    build.wrap(site.guard(strict=True), link(f"-B{site.top}/cross", "-Wl,--dependency-file=k.d"), check=True)
    assert f"{site.top}/cross/crti.o" in (site.project / "k.d").read_text()


@pytest.mark.parametrize("refused", ["--dependency-file=*", "--dependency-file=*|--trace"], ids=["trace", "neither"])
def test_an_older_linker_is_asked_to_trace_or_is_refused(site, refused):
    script = f'#!/bin/sh\nfor w; do case $w in {refused}) echo "ld: unrecognized option $w" >&2; exit 1;; esac; done\n'
    write(site.top / "old/ld", script + 'echo said; exec ld.bfd "$@"\n', executable=True)
    archive(site.top / "cann-9.1.0/lib64", 910)
    wrap = ("wrap", "--platform", "a2a3", "--strict", "--", *link(f"-B{site.top}/old", "-lx"))
    env = {**os.environ, "LIBRARY_PATH": f"{site.top}/cann-9.1.0/lib64"}
    result = cli(*wrap, env=env, status=3 if "trace" in refused else 1)
    assert ("which files it read is unknown" if "trace" in refused else "another CANN") in result.stderr
    assert result.stdout == "said\n" and "unrecognized" not in result.stderr
    assert "another CANN" in cli(*wrap, f"-L{site.top}/cann-9.1.0/lib64", status=1).stderr
    assert run(*link(f"-B{site.top}/old", "-lx"), env=env) and standin.call("./k.so", "pto_isa") == [910]
    site.env.setenv("LIBRARY_PATH", str(archive(site.cann / "lib64", 900)))
    build.wrap(site.guard(strict=True), link("-lx"), check=True)
    assert standin.call("./k.so", "pto_isa") == [900]


def test_a_library_behind_a_false_condition_is_not_guarded(site):
    write("onboard.cpp", "#include <acl/acl.h>")
    more = """
        add_library(onboard STATIC onboard.cpp)
        target_include_directories(onboard PRIVATE ${PINGUARD_CANN_ROOT}/include)
        target_link_libraries(host_runtime PRIVATE $<$<BOOL:OFF>:$<LINK_ONLY:onboard>> m)
    """
    site.one_library(more, init="PLATFORM a5sim")
    assert pinguard.read_stamps(site.built().path / "libonboard.a") == []


def test_a_program_that_a_wrapper_such_as_mpicxx_links(site):
    wrapper = write(site.top / "mpi/mpicxx", '#!/bin/sh\nexec c++ "$@" -lx\n', executable=True)
    write("main.cpp", 'extern "C" int pto_isa();\nint main() { return pto_isa() - 900; }')
    site.env.setenv("LIBRARY_PATH", str(archive(site.top / "cann-9.1.0/lib64", 910)))
    build.wrap(site.guard(), ["c++", "-c", "main.cpp", "-o", "main.o"], check=True)
    build.wrap(site.guard(), ["c++", "-c", "k.cpp", "-o", "k.o"], check=True)
    command = [wrapper, "main.o", "k.o", "-omain"]
    assert run(*command) and run("./main", status=10)
    assert codes(rejection(build.wrap, site.guard(), command)) == {("shadowed", "cann")}
    site.env.setenv("LIBRARY_PATH", str(archive(site.cann / "lib64", 900)))
    build.wrap(site.guard(strict=True), command, check=True)
    assert run("./main") and cli("verify", "main")


def test_a_script_that_takes_a_linkers_options_gets_none_of_ours(site):
    script = write("pack.sh", '#!/bin/sh\necho "$@" >> log; cp k.o k.bin\n', executable=True)
    words = ["-L", ".", "-l9", "-o", "k.bin", site.kernel().name]
    build.wrap(site.guard(), [script, *words], check=True)
    assert (site.project / "log").read_text().split() == words


def test_a_linker_that_traces_on_stderr_as_gold_did_up_to_2_34(site):
    need("ld.gold")
    refusal = 'for w; do case $w in --dependency-file=*) echo "ld: unknown option $w" >&2; exit 1;; esac; done'
    write(site.top / "old/ld", f'#!/bin/sh\n{refusal}\necho said >&2; exec ld.gold "$@" >&2\n', executable=True)
    wrap = ("wrap", "--platform", "a2a3", "--strict", "--", *link(f"-B{site.top}/old", "-lx"))
    site.env.setenv("LIBRARY_PATH", str(archive(site.top / "cann-9.1.0/lib64", 910)))
    assert "another CANN" in cli(*wrap, status=1).stderr
    site.env.setenv("LIBRARY_PATH", str(archive(site.cann / "lib64", 900)))
    assert cli(*wrap).text == "said\n"


def test_the_words_of_the_linkers_response_file_stay_the_linkers(site):
    archive(site.cann / "lib64", 900)
    write("compile.rsp", "-MMD")
    write("link.rsp", f"-z now --as-needed -soname a,b.so -L {site.cann}/lib64 -lx")
    build.wrap(site.guard(strict=True), link("@compile.rsp", "-Wl,@link.rsp"), check=True)
    assert standin.call("./k.so", "pto_isa") == [900] and "[a,b.so]" in run("readelf", "-d", "k.so").stdout


@pytest.mark.parametrize("how", ["cmake", "shim", "reuse", "cached"])
def test_a_library_that_the_linker_would_now_find_first_is_linked(site, how):
    def install(folder, number):
        source = write(site.top / folder / "dep.cpp", f'extern "C" int dep() {{ return {number}; }}')
        run("g++", "-fPIC", "-c", source, "-o", source.with_suffix(".o"))
        run("ar", "rcs", source.with_name("libdep.a"), source.with_suffix(".o"))

    def link():
        """Builds, and returns the library."""
        if how == "cmake":
            folder.build()
            return folder.runtime
        if how == "cached":
            return build.cached(site.guard(), ["g++", *words])
        if how == "reuse":
            build.wrap(site.guard(), ["g++", *words], reuse=True, check=True)
        else:
            run("make")
        return site.project / "k.so"

    install("second", 1)
    search = [f"-L{site.top}/first", f"-L{site.top}/second", "-ldep"]
    words = ["-shared", "-fPIC", "main.cpp", *search, "-o", "k.so"]
    write("main.cpp", 'extern "C" int dep(); extern "C" int value() { return dep(); }')
    shim = f"CXX := $(shell {sys.executable} -m pinguard shim --platform a2a3 g++)"
    write("Makefile", f"{shim}\nk.so: main.cpp $(CXX) ; $(CXX) {' '.join(words)}\n")
    if how == "cmake":
        site.cmake(f"""
            add_library(host_runtime SHARED main.cpp)
            target_link_libraries(host_runtime PRIVATE {" ".join(search)})
            pinguard_target(host_runtime)
        """)
        folder, plain = site.configure(), site.built(name="plain", guarded=False)
    first = link()
    linked_at = first.stat().st_mtime_ns
    assert standin.call(first, "value") == [1]
    write(site.top / "first/libother.a", "")
    assert link().stat().st_mtime_ns == linked_at
    install("first", 2)
    assert standin.call(link(), "value") == [2]
    if how == "cmake":
        plain.build()
        assert standin.call(plain.runtime, "value") == [1]


def test_an_archive_that_cmake_knows_only_by_a_flag_is_linked_again_by_the_build_that_the_rejection_names(site):
    with_core(site, "target_link_libraries(host_runtime PRIVATE -L${CMAKE_BINARY_DIR} -lcore)")
    folder, plain = site.built(), site.built(name="plain", guarded=False)
    write("k.cpp", 'extern "C" int inner() { return 2; }')
    folder.build()
    assert "k.cpp changed" in str(site.guard().verify(folder.runtime))
    folder.build()
    plain.build()
    assert site.guard().verify(folder.runtime) and folder.rebuilt() == set()
    assert [standin.call(one.runtime, "pto_isa") for one in (folder, plain)] == [[2], [40]]


@pytest.mark.exhaustive
def test_a_library_that_the_build_copies_beside_its_output_causes_no_second_link(site):
    standin.shared_library(site.top / "vendor/libdep.so", "int dep(void) { return 1; }")
    write("main.cpp", 'extern "C" int dep(); extern "C" int value() { return dep(); }')
    site.cmake(f"""
        add_library(host_runtime SHARED main.cpp)
        target_link_libraries(host_runtime PRIVATE -L${{CMAKE_BINARY_DIR}} -L{site.top}/vendor -ldep)
        add_custom_command(TARGET host_runtime POST_BUILD COMMAND cp {site.top}/vendor/libdep.so .)
        pinguard_target(host_runtime)
    """)
    assert site.built().rebuilt() == set()
