"""The project's own sources: recorded by each step, compared at load, and rebuilt by content."""

import json
import os
import shutil
from itertools import product
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import (
    CCACHE,
    Tools,
    cli,
    cli_json,
    codes,
    exhaustive,
    in_child_process,
    need,
    rejection,
    run,
    variants,
    write,
)

STALE, MIXED = {("stale", "sources")}, {("mixed", "sources")}
LIBRARY = """
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    add_library(archive STATIC src/archived.cpp src/unpulled.cpp)
    add_library(objects OBJECT src/object.cpp)
    add_library(host_runtime SHARED src/main.cpp src/other.cpp)
    target_link_libraries(host_runtime PRIVATE archive objects)
    pinguard_target(host_runtime)
"""
READERS = ["archived.cpp", "main.cpp", "object.cpp"]


def edit(name, value):
    """Keeps the size and the date."""
    standin.write(Path("src", name).absolute(), f"#pragma once\n#define {name[:-2].upper()} {value}\n")


@pytest.fixture
def site(site):
    site.pin(head='sources = ["src", "CMakeLists.txt"]')
    for name in ("value.h", "unread.h", "spare.h"):
        edit(name, 1)
    for name in ("archived", "object"):
        standin.write(site.project / f"src/{name}.cpp", f'#include "value.h"\nint {name}() {{ return VALUE; }}\n')
    main = 'int archived(), object();\nextern "C" int pto_isa() { return VALUE + 10 * archived() + 100 * object(); }\n'
    standin.write(site.project / "src/main.cpp", '#include "value.h"\n' + main)
    standin.write(site.project / "src/other.cpp", "int other;\n")
    standin.write(site.project / "src/unpulled.cpp", '#include "spare.h"\nint unpulled = SPARE;\n')
    site.cmake(LIBRARY)
    log = site.top / "compiled"
    site.counter = write(site.top / "count", f'#!/bin/sh\necho "$*" >> {log}\nexec "$@"\n', executable=True)

    def compiled(folder, *args):
        log.write_text("")
        folder.build(*args)
        return sorted(Path(line.split(" -c ")[1].split()[0]).name for line in log.read_text().splitlines())

    site.compiled = compiled
    site.counted = lambda *args, **options: site.built(
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={site.counter}", *args, **options
    )
    return site


def test_an_edit_that_keeps_size_and_date_is_rejected_by_name_and_rebuilds_its_readers_alone(site, every_cmake):
    folder, plain = site.counted(tools=every_cmake), site.built(tools=every_cmake, name="plain", guarded=False)
    run("strip", folder.runtime)
    guard = site.guard()
    guard.require(folder.runtime)
    edit("value.h", 2)
    [finding] = guard.verify(folder.runtime).findings
    assert (finding.code, finding.subject) == ("stale", "sources") and "src/value.h changed" in finding.reason
    assert site.guard(installed=False).verify(folder.runtime).ok
    assert site.compiled(folder) == READERS and plain.rebuilt() == set()
    assert (folder.value(), plain.value()) == (222, 111)
    guard.require(folder.runtime)
    cli("verify", folder.path)
    assert folder.rebuilt() == set()


def test_what_changes_no_recorded_content_rejects_and_compiles_nothing(site, every_cmake):
    standin.commit(site.project)
    folder = site.counted(tools=every_cmake)
    lists = site.project / "CMakeLists.txt"
    changes = [
        lambda: (write("docs/page.md", "text"), standin.commit(site.project)),
        lambda: [os.utime(path) for path in (*site.project.glob("src/*"), lists)],
        lambda: edit("unread.h", 2),
        lambda: write("src/value.h", Path("src/value.h").read_text()),
    ]
    deletes_by_date = every_cmake.cmake != "cmake" and every_cmake.generator == "make"  # before CMake 3.20
    for number, change in enumerate(changes):
        change()
        site.guard().require(folder.runtime)
        assert (site.compiled(folder) == []) != (deletes_by_date and number % 2) and folder.rebuilt() == set()
    edit("spare.h", 2)  # read by a member that the linker left out
    site.guard().require(folder.runtime)
    edit("value.h", 2)
    assert site.compiled(folder) == [*READERS, "unpulled.cpp"] and folder.value() == 222


def test_a_copy_of_the_tree_accepts_the_same_binaries_and_records_hold_no_path(site):
    folder = site.built()
    copy = shutil.copytree(site.project, site.top / "elsewhere/copy")
    os.symlink(copy, site.top / "linked")
    for top in (copy, site.top / "linked"):
        pinguard.Guard(top / "pins.toml").require(folder.runtime)
    stamps = pinguard.read_stamps(folder.runtime)
    names = {name for stamp in stamps for name in stamp.get("sources", ())}
    assert names == {"CMakeLists.txt", "src/value.h", "src/other.cpp", *(f"src/{name}" for name in READERS)}
    assert str(site.top) not in json.dumps(stamps)
    (copy / "src/other.cpp").unlink()
    assert "src/other.cpp went missing" in str(pinguard.Guard(copy / "pins.toml").verify(folder.runtime))
    assert "sources: 6 recorded" in cli("show", folder.runtime).stdout
    [shown] = cli_json("show", "--sources", folder.runtime, cwd=copy)["files"]
    assert [row["path"] for row in shown["sources"] if row["state"] != "same"] == ["src/other.cpp"]
    assert "gone     src/other.cpp" in cli("show", "--sources", folder.runtime, cwd=copy).stdout


@pytest.mark.parametrize("generator", [exhaustive("Ninja"), "make", exhaustive("Ninja Multi-Config")])
def test_a_cmake_file_configures_again_by_content_and_compiles_only_what_it_changes(site, generator):
    site.pin(head='sources = ["src", "**/*.cmake", "CMakeLists.txt"]\nrebuild = "pip install -e ."')
    flags = standin.write(site.project / "my cmake/flags.cmake", "# one\n")
    site.cmake(LIBRARY + '    include("my cmake/flags.cmake")')
    folder = site.counted(tools=Tools("cmake", generator))
    folder.runtime = next(folder.path.rglob("libhost_runtime.so"))
    for text, compiled in (
        ("# two\n", []),
        ("set_property(SOURCE src/other.cpp PROPERTY COMPILE_DEFINITIONS X)", ["other.cpp"]),
    ):
        standin.write(flags, text)
        [finding] = site.guard().verify(folder.runtime).findings
        assert "my cmake/flags.cmake changed" in finding.reason and finding.fix == "rebuild it (pip install -e .)"
        assert site.compiled(folder) == compiled
        site.guard().require(folder.runtime)


@in_child_process
def test_a_cmake_file_that_is_edited_during_the_configure_is_read_again(site, both_generators):
    edits = f"sed -i s/=[1]/=2/ {site.project}/CMakeLists.txt"
    write("once.sh", f"[ -e {site.top}/done ] || {edits}; touch {site.top}/done")
    write("src/other.cpp", 'extern "C" int option() { return OPTION; }')
    more = "add_compile_definitions(OPTION=1)\nexecute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/once.sh)\n"
    own = 'file(WRITE ${CMAKE_SOURCE_DIR}/src/made.cmake "# ${RANDOM}")\ninclude(src/made.cmake)\n'
    site.cmake(more + "string(RANDOM RANDOM)\n" + own + LIBRARY)
    folder = site.built(tools=both_generators)
    assert site.guard().load(folder.runtime).option() == 2


@pytest.mark.parametrize(
    ("compiler", "option"),
    [
        exhaustive("g++", "lto"),
        exhaustive("clang++", "lto"),
        ("g++", "pch"),
        exhaustive("clang++", "pch"),
        ("g++", "unity"),
    ],
)
def test_lto_precompiled_headers_and_unity_builds(site, both_generators, compiler, option):
    need(compiler, "llvm-ar", "ld.lld")
    options = {"lto": ["-DCMAKE_CXX_FLAGS=-flto"], "unity": ["-DCMAKE_UNITY_BUILD=ON"], "pch": []}[option]
    if option == "pch":
        edit("inner.h", 0)
        write("src/other.cpp", 'extern "C" int inner() { return INNER; }')
        site.cmake(LIBRARY + "    target_precompile_headers(host_runtime PRIVATE src/inner.h)")
    linker = ["-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld"] if compiler == "clang++" else []
    folder = site.counted(f"-DCMAKE_CXX_COMPILER={compiler}", *options, *linker, tools=both_generators)
    run("strip", folder.runtime)
    headers = [("value.h", "pto_isa", 222)]
    if option == "pch":
        headers.append(("inner.h", "inner", 2))
    for name, function, expected in headers:
        os.utime(f"src/{name}")
        assert site.compiled(folder) == []
        edit(name, 2)
        assert codes(site.guard().verify(folder.runtime)) == STALE
        folder.build()
        assert standin.call(folder.runtime, function) == [expected]
        site.guard().require(folder.runtime)
    standin.write(site.project / "src/archived.cpp", "int archived() { return 0; }")
    assert "src/archived.cpp" in str(site.guard().verify(folder.runtime))


def test_a_ccache_hit_is_recorded_with_todays_content_and_no_sloppiness_replays_other_code(site):
    need("ccache")
    site.env.setenv("CCACHE_SLOPPINESS", "system_headers,file_stat_matches,file_stat_matches_ctime,include_file_ctime")
    folder = site.built(*CCACHE)
    for value in (2, 1, "1 // a comment"):
        edit("value.h", value)
        assert codes(site.guard().verify(folder.runtime)) == STALE
        folder.build()
        assert site.guard().verify(folder.runtime).ok and folder.value() == 111 * int(str(value)[0])


@variants(
    ("when", "cached"), quick=[("before", True), ("after", False)], every=product(["before", "after"], [False, True])
)
def test_a_file_that_is_edited_while_it_is_compiled(site, when, cached):
    need("ccache")
    action = f"rm {site.top}/armed 2>/dev/null && sed -i s/1/2/ {site.project}/src/value.h"
    hook = f'case " $* " in *" -E "*) ;; *main.cpp*) {action};; esac'
    compile_it = f'{standin.CXX} "$@" || exit'
    lines = (hook, compile_it) if when == "before" else (compile_it, hook)
    compiler = write(site.top / "bin/c++", "\n".join(("#!/bin/sh", *lines, "true")), executable=True)
    write("src/main.cpp", '#include "value.h"\nextern "C" int pto_isa() { return VALUE; }')
    site.cmake("add_library(host_runtime SHARED src/main.cpp)\npinguard_target(host_runtime)")
    folder = site.configure(f"-DCMAKE_CXX_COMPILER={compiler}", *(CCACHE if cached else ()))
    (site.top / "armed").touch()
    for value in (2, 1):
        folder.build()
        assert site.guard().verify(folder.runtime).ok and folder.value() == value
        edit("value.h", 1)


def test_commands_record_what_they_read_and_hand_it_on(site, every_cmake):
    site.pin(head='sources = ["src", "*.pto"]')
    shutil.copy(Path(standin.__file__).parent / "runtime/CMakeLists.txt", "CMakeLists.txt")
    source = f'#include "{site.project}/src/value.h"\nextern "C" int value() {{ return VALUE + 10; }}\n'
    standin.write(site.project / "add.pto", source)
    folder = site.counted(tools=every_cmake)
    for path in ("add.pto", "src/value.h"):
        os.utime(path)
    assert site.compiled(folder) == [] and folder.rebuilt() == set()
    for change, value, rebuilt in (
        (lambda: edit("value.h", 2), 12, {"add.o", "add.elf"}),
        (
            lambda: standin.write(site.project / "add.pto", source.replace("10;", "20;")),
            22,
            {"add.cpp", "add.o", "add.elf", "libhost_runtime.so"},  # whose link has all that is listed
        ),
    ):
        change()
        assert codes(site.guard().verify(folder.kernel.read_bytes(), folder.runtime)) == STALE
        assert folder.rebuilt() == rebuilt and standin.call(folder.kernel, "value") == [value]
        site.guard().require(folder.kernel)


@pytest.mark.parametrize("directive", [".incbin", exhaustive(".include")])
def test_a_touch_does_not_hide_a_change_that_only_the_build_tool_knows_of(site, both_generators, directive):
    write("data.txt", ".long 1\n")
    write("src/other.cpp", f'asm(".data\\n.globl data\\ndata: {directive} \\"{site.project}/data.txt\\"\\n.text");')
    site.cmake(LIBRARY + "    set_property(SOURCE src/other.cpp PROPERTY OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/data.txt)")
    folder = site.counted(tools=both_generators)
    write("data.txt", ".long 2\n")
    os.utime("src/other.cpp")
    assert site.compiled(folder) == ["other.cpp"]


def test_a_build_folder_inside_the_sources_is_not_recorded(site):
    site.pin(head='sources = ["."]')
    write("src/other.cpp", '#include "made.h"')
    write("src/made.h.in", "")
    site.cmake("configure_file(src/made.h.in made.h)\ninclude_directories(${CMAKE_BINARY_DIR})" + LIBRARY)
    library = shutil.copy(site.built(name="project/build").runtime, site.top)
    shutil.rmtree("build")
    site.guard().require(library)
    write("src/made.h.in", "// changed")
    assert codes(site.guard().verify(library)) == STALE


def wrapped(site, name, **options):
    build.wrap(site.guard(), site.ccec(source=f"src/{name}.cpp", output=f"{name}.o"), check=True, **options)
    return f"{name}.o"


def test_binaries_that_read_different_contents_are_mixed_even_without_the_tree(site):
    site.pin(head=site.head + '\nproject = "one"\nrebuild = "make"')
    old = wrapped(site, "archived")
    edit("value.h", 2)
    new, link = wrapped(site, "object"), ["c++", "-shared", "archived.o", "object.o", "-o", "k.so"]
    shipped = write(site.top / "wheel/pins.toml", cli("export", "--format", "toml").stdout)
    assert "sources = false" in shipped.read_text() and 'project = "one"' in shipped.read_text()
    guard = pinguard.Guard(shipped)
    assert guard.verify(old).ok and codes(guard.verify(old, new)) == MIXED
    assert "src/value.h" in str(guard.verify(old, new)) and "(make)" in str(guard.verify(old, new))
    assert codes(rejection(build.wrap, site.guard(), link)) == MIXED
    site.pin(head=site.head.replace('"one"', '"two"'))
    assert guard.verify(old, wrapped(site, "object")).ok
    build.wrap(site.guard(), link, check=True)
    site.guard().require("k.so")


def test_a_binary_with_no_record_is_stale_and_cannot_be_laundered(site, both_generators):
    head = site.head
    site.pin(head="sources = false")
    folder, kernel = site.built(tools=both_generators), wrapped(site, "object")
    assert not any("sources" in stamp for stamp in pinguard.read_stamps(folder.runtime))
    site.pin(head=head)
    assert codes(site.guard().verify(folder.runtime, kernel)) == STALE
    assert codes(rejection(build.derive, site.guard(), "k.bin", b"text", [kernel])) == STALE
    folder.build()
    build.derive(site.guard(), "k.bin", b"text", [wrapped(site, "object"), "src/unread.h"])
    site.guard().require(folder.runtime, "k.bin")
    edit("unread.h", 2)
    assert codes(site.guard().verify("k.bin")) == STALE


def test_sources_can_be_taken_out_of_the_pins_and_put_back_with_no_compile(site):
    write("src/main.cpp", "#include <stddef.h>\n" + Path("src/main.cpp").read_text())
    site.cmake(LIBRARY + "target_include_directories(host_runtime PRIVATE src)")
    folder, with_sources = site.counted(), site.head
    site.pin(head="sources = false")
    assert site.compiled(folder) == [] and folder.rebuilt() == set()
    assert not any("sources" in stamp for stamp in pinguard.read_stamps(folder.runtime))
    site.pin(head=with_sources)
    assert site.compiled(folder) == [] and site.guard().verify(folder.runtime).ok
    write("src/stddef.h", "")
    assert codes(site.guard().verify(folder.runtime)) == STALE


def test_a_move_of_the_pins_file_gives_the_sources_their_new_names(site, both_generators):
    site.pin(head='sources = ["**/*.cpp", "**/*.h"]')
    folder = site.counted(tools=both_generators)
    command = [standin.CXX, "-shared", "src/other.cpp", "-o", "other.so"]
    build.wrap(site.guard(), command, reuse=True, check=True)
    site.pins = site.pins.rename(site.project / "src/pins.toml")
    site.cmake(LIBRARY, init="PINS src/pins.toml PLATFORM a2a3")
    assert codes(site.guard().verify(folder.runtime)) == codes(site.guard().verify("other.so")) == STALE
    assert site.compiled(folder) == [] and folder.rebuilt() == set()
    build.wrap(site.guard(), command, reuse=True, check=True)
    assert site.guard().verify(folder.runtime, "other.so").ok
    edit("value.h", 2)
    assert codes(site.guard().verify(folder.runtime)) == STALE


@pytest.mark.exhaustive
def test_a_record_of_more_than_ten_thousand_files(site):
    names = [f"src/a-folder-with-a-long-name/header-{number}.h" for number in range(10_500)]
    os.mkdir(os.path.dirname(names[0]))
    for name in names:
        Path(name).write_text(f"// {name}\n")
    write("src/other.cpp", "".join(f'#include "../{name}"\n' for name in names))
    folder = site.built()
    site.guard().require(folder.runtime, wrapped(site, "other"))
    write(names[-1], "// edited")
    assert [one.found for one in site.guard().verify(folder.runtime, "other.o").findings] == [names[-1]] * 2


@pytest.mark.parametrize("glob", ["..", "../project/src", "../*/src/*.h", "../../**/*.h"])
def test_a_glob_may_lead_back_into_the_project(site, glob):
    site.pin(head=f'sources = ["{glob}"]')
    built = wrapped(site, "archived")
    assert site.guard().verify(built).ok
    edit("value.h", 2)
    assert codes(site.guard().verify(built)) == STALE


def test_check_finds_sources_behind_a_link(site):
    os.symlink(shutil.move("src", site.top / "elsewhere"), "src")
    site.pin(head='sources = ["src/*.h"]')
    assert cli("check", "--strict").stderr == ""


def test_check_warns_of_a_pattern_that_matches_nothing_and_init_suggests_some(site):
    assert cli("check").stderr == ""
    site.pin(head='sources = ["src", "scr"]')
    assert "no file matches scr" in cli("check").stderr and cli("check", "--strict", status=3)
    site.pin(head="", sources=["src"])
    assert "move it to the top" in cli("check", status=2).stderr
    site.pins.unlink()
    cli("init")
    assert '"src"' in site.pins.read_text() and cli("check", "--strict").stderr == ""


def one_file(site, source, settings):
    write("src/main.cpp", source + '\nextern "C" int pto_isa() { return VALUE; }\n')
    site.cmake(f"add_library(host_runtime SHARED src/main.cpp)\npinguard_target(host_runtime)\n{settings}")


def test_a_touch_makes_a_compile_see_a_new_header(site, both_generators):
    write("src/late/sub/v.h", "#define VALUE 1")
    one_file(site, "#include <sub/v.h>", "target_include_directories(host_runtime PRIVATE src/early src/late)")
    folder = site.built(tools=both_generators)
    write("src/early/sub/v.h", "#define VALUE 2")
    os.utime("src/main.cpp")
    folder.build()
    assert folder.value() == 2


@pytest.mark.parametrize("route", ["system link", "response file"])
def test_what_a_compiler_does_not_list_as_it_was_named_is_recorded(site, route):
    for value in (1, 2):
        standin.write(site.project / f"src/v{value}/v.h", f"#define VALUE {value}\n")
    os.symlink("v1", "src/current")
    standin.write(site.project / "src/flags.rsp", f"-I{site.project}/src/v1")
    option = (
        "-isystem${CMAKE_SOURCE_DIR}/src/current" if route == "system link" else "@${CMAKE_SOURCE_DIR}/src/flags.rsp"
    )
    one_file(site, "#include <v.h>", f"target_compile_options(host_runtime PRIVATE {option})")
    folder, plain = site.built(), site.built(name="plain", guarded=False)
    run("ln", "-sfn", "v2", "src/current")
    standin.write(site.project / "src/flags.rsp", f"-I{site.project}/src/v2")
    assert codes(site.guard().verify(folder.runtime)) == STALE
    folder.build()
    plain.build()
    assert (folder.value(), plain.value()) == (2, 1)


def test_the_first_compile_of_a_folder_is_cached_too(site):
    need("ccache")
    one_file(site, '#include "value.h"', "")
    for _ in range(2):
        shutil.rmtree(site.built(*CCACHE).path)
    statistics = dict(line.split() for line in run("ccache", "--print-stats").stdout.splitlines())
    assert int(statistics["direct_cache_hit"]) + int(statistics["preprocessed_cache_hit"]) >= 1
    assert statistics["compiler_produced_no_output"] == "0"
