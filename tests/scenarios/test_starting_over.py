"""A CMake build that starts over gives what the user's own configure would give in a new folder, and does no harm."""

import json
import re
import shlex
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import Folder, Tools, exhaustive, run, write

LIBRARY = """
add_library(host_runtime SHARED src/k.cpp)
pinguard_target(host_runtime)
target_include_directories(host_runtime PRIVATE ${CMAKE_BINARY_DIR})
"""
DEFINE = "target_compile_definitions(host_runtime PRIVATE TILE=${TILE})\n"
SOURCES = 'sources = ["src", "tools"]'


def returns(expression, *headers):
    includes = "".join(f'#include "{name}"\n' for name in headers)
    write("src/k.cpp", f'{includes}extern "C" int value() {{ return {expression}; }}\n')


def value(site, folder):
    """What the library returns, which must pass."""
    site.guard().require(folder.runtime)
    return standin.call(folder.runtime, "value")[0]


def add_a_line():
    write("CMakeLists.txt", Path("CMakeLists.txt").read_text() + "\nset(UNRELATED 1)\n")


def replace(path, old, new):
    assert old in Path(path).read_text()
    write(path, Path(path).read_text().replace(old, new))


def rule(output, command, more=""):
    """A plain custom command, which the library waits for."""
    name = "make_" + re.sub(r"\W", "_", output)
    return f"""
        add_custom_command(OUTPUT {output} COMMAND {command} {more} VERBATIM)
        add_custom_target({name} DEPENDS {output})
        add_dependencies(host_runtime {name})
    """


# Variables


def test_a_build_in_another_shell_keeps_the_sdk_the_switch_the_tool_and_the_flags(site, every_cmake):
    for name, number in (("one", 1), ("two", 2)):
        write(site.top / name / "include/sdk.h", f"#define SDK {number}\n")
    write(site.top / "conda/bin/a-tool", "#!/bin/sh\n", executable=True)
    returns("SDK * 1000 + FAST * 100 + SLOW * 10 + FLAG", "sdk.h")
    write(
        "cmake/lookups.cmake",
        """
        find_path(SDK_INCLUDE sdk.h HINTS $ENV{SDK}/include)
        find_program(TOOL a-tool)
        if(NOT TOOL)
          message(FATAL_ERROR "no tool")
        endif()
        foreach(name FAST SLOW)
          set(${name} 0)
        endforeach()
        if(DEFINED ENV{USE_FAST})
          set(IS_FAST 1 CACHE STRING "")
        endif()
        if(IS_FAST AND DEFINED ENV{MY_TOKEN})
          set(FAST 1)
        endif()
        if(DEFINED ENV{USE_SLOW})
          set(SLOW 1)
        endif()
        include_directories(${SDK_INCLUDE})
        add_definitions(-DFAST=${FAST} -DSLOW=${SLOW})
        """,
    )
    site.cmake("include(cmake/lookups.cmake)" + LIBRARY)
    site.env.setenv("MY_TOKEN", "a-secret")
    with site.env.context() as shell:
        for name, text in {"SDK": site.top / "one", "USE_FAST": 1, "CXXFLAGS": "-DFLAG=1", "OTHER": "private"}.items():
            shell.setenv(name, str(text))
        shell.setenv("PATH", f"{site.top}/conda/bin", prepend=":")
        folder = site.configure(tools=every_cmake)
    for name, text in {"SDK": site.top / "two", "USE_SLOW": 1, "CXXFLAGS": "-DFLAG=2"}.items():
        site.env.setenv(name, str(text))
    for change in (add_a_line, site.move_isa):
        change()
        assert "starts over" in folder.build().text and value(site, folder) == 1101
    kept = b"".join(path.read_bytes() for path in folder.path.rglob("*") if path.is_file())
    assert b"a-secret" not in kept and b"private" not in kept.replace(b"private:", b"")

    site.env.setenv("USE_FAST", "")  # the user's own configure renews what it has, and forgets an empty one
    assert value(site, site.built(tools=every_cmake)) == 2012
    add_a_line()
    assert "starts over" in folder.build().text and value(site, folder) == 2012


@pytest.mark.exhaustive
def test_a_variable_loses_what_points_into_a_cann_that_has_moved(site):
    old, new = site.top / "cann-9.0.0", site.top / "cann-9.1.0"
    returns("ACL_VALUE + FLAG", "acl/acl.h")
    site.cmake(LIBRARY + "include_directories(${PINGUARD_CANN_ROOT}/include)")
    site.env.setenv("ASCEND_HOME_PATH", str(old))
    with site.env.context() as shell:
        shell.setenv("CXXFLAGS", f"-I {old}/include -DFLAG=1")
        folder = site.built()
    site.env.setenv("ASCEND_HOME_PATH", str(new))
    folder.build()
    assert value(site, folder) == 911


@pytest.mark.exhaustive
def test_a_relative_search_path_is_kept_and_a_password_of_the_building_shell_is_not_saved(site):
    write(site.top / "sdk/include/sdk.h", "#define SDK 1\n")
    returns("SDK", "sdk.h")
    site.cmake("find_path(SDK sdk.h)\ninclude_directories(${SDK})\nset(URL $ENV{MIRROR})" + LIBRARY)
    site.env.setenv("CMAKE_PREFIX_PATH", "../sdk")
    folder = site.configure(name="far/away/build")
    site.env.setenv("MIRROR", "file://me:a-secret@mirror")
    add_a_line()
    folder.build()
    assert value(site, folder) == 1
    assert not any(b"a-secret" in path.read_bytes() for path in folder.path.rglob("*") if path.is_file())


@pytest.mark.exhaustive
def test_a_sub_build_has_the_users_variables_unless_its_command_sets_them(site, both_generators):
    write("sub/part.cpp", 'extern "C" int part() { return SUM; }\n')
    write(
        "sub/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        project(sub CXX)
        add_library(part STATIC part.cpp)
        target_compile_options(part PRIVATE -fPIC -DSUM=$ENV{TENS}+$ENV{ONES})
        """,
    )
    write("src/k.cpp", 'extern "C" int part();\nextern "C" int value() { return part(); }\n')
    sub_build = """
        include(ExternalProject)
        ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub BINARY_DIR sub BUILD_BYPRODUCTS sub/libpart.a
          CONFIGURE_COMMAND env ONES=1 ${CMAKE_COMMAND} <SOURCE_DIR> BUILD_COMMAND ${CMAKE_COMMAND} --build .
          INSTALL_COMMAND "")
        add_dependencies(host_runtime sub)
        target_link_libraries(host_runtime ${CMAKE_BINARY_DIR}/sub/libpart.a)
    """
    site.cmake(LIBRARY + sub_build)
    site.env.setenv("TENS", "10")
    site.env.setenv("ONES", "5")
    folder = site.built(tools=both_generators)
    site.env.setenv("TENS", "20")
    add_a_line()
    assert "starts over" in folder.build().text and value(site, folder) == 11


# Entries


@pytest.mark.exhaustive
def test_an_entry_that_is_mended_after_a_failed_configure_stays_and_a_default_still_follows(site, both_generators):
    returns("TILE")
    needs = 'set(TILE 1 CACHE STRING "")\nset(MODE bad CACHE STRING "")\n'
    needs += "if(MODE STREQUAL bad)\nmessage(FATAL_ERROR no)\nendif()"
    site.cmake(needs + LIBRARY + DEFINE)
    folder = site.configure(tools=both_generators, status="fail")
    replace(folder.path / "CMakeCache.txt", "MODE:STRING=bad", "MODE:STRING=good")
    assert value(site, site.built(tools=both_generators)) == 1
    replace("CMakeLists.txt", "TILE 1", "TILE 2")
    folder.build()
    assert (value(site, folder), folder.cache("MODE")) == (2, "good")


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_early", [False, True])
def test_the_projects_default_for_a_search_path_follows_its_edit(site, both_generators, is_early):
    for number in (1, 2):
        write(site.top / f"sdk{number}/include/sdk.h", f"#define SDK {number}\n")
    returns("SDK", "sdk.h")
    default = f'set(CMAKE_PREFIX_PATH {site.top}/sdk1 CACHE PATH "")\n'
    site.cmake("find_path(SDK sdk.h)\ninclude_directories(${SDK})" + LIBRARY)
    place = "find_package(Pinguard" if is_early else "project("
    replace("CMakeLists.txt", place, default + place)
    folder = site.built(tools=both_generators)
    replace("CMakeLists.txt", "sdk1", "sdk2")
    folder.build()
    assert value(site, folder) == 2


def compilers(site):
    for number in (1, 2):
        write(site.top / f"c++{number}", f'#!/bin/sh\nexec c++ -DTILE={number} "$@"\n', executable=True)
    returns("TILE")
    site.cmake(LIBRARY)
    return write(site.top / "toolchain.cmake", f"set(CMAKE_CXX_COMPILER {site.top}/c++1)\n")


@pytest.mark.exhaustive
def test_the_compiler_of_a_toolchain_file_follows_its_edit(site, every_cmake):
    toolchain = compilers(site)
    folder = site.built(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", "-DMINE=1", tools=every_cmake)
    replace(toolchain, "c++1", "c++2")
    folder.build()
    assert (value(site, folder), folder.cache("MINE")) == (2, "1")


@pytest.mark.exhaustive
def test_an_edited_toolchain_file_is_refused_where_pinguard_init_comes_late(site):
    toolchain = compilers(site)
    replace(
        "CMakeLists.txt", "pinguard_init(PLATFORM a2a3)\nproject(p CXX)", "project(p CXX)\npinguard_init(PLATFORM a2a3)"
    )
    folder = site.built(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")
    replace(toolchain, "c++1", "c++2")
    for _ in range(2):
        assert "CMakeCache.txt and configure again" in " ".join(folder.build(status="fail").text.split())
    (folder.path / "CMakeCache.txt").unlink()
    assert value(site, site.built(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")) == 2


def test_an_edited_preset_is_refused_with_the_command_that_applies_it(site):
    def presets(entries, *more):
        base = {"name": "base", "hidden": True, "generator": "Ninja", "cacheVariables": entries}
        own = {"name": "dev", "inherits": "base", "binaryDir": str(folder.path)}
        write("CMakePresets.json", json.dumps({"version": 2, "configurePresets": [base, own, *more]}))

    returns("TILE")
    site.cmake('set(TILE 2 CACHE STRING "")' + LIBRARY + DEFINE)
    site.env.setenv("Pinguard_DIR", str(build.cmake_dir()))
    folder = Folder(site.top / "build", Tools())
    presets({"TILE": "1"})
    run("cmake", "--preset", "dev")
    presets({"TILE": "1"}, {"name": "other", "inherits": "dev"})
    folder.build()
    assert value(site, folder) == 1
    presets({})
    assert not site.guard().verify(folder.runtime).ok
    run(*shlex.split(re.search("fix: (.*)", folder.build(status="fail").text)[1]))
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.exhaustive
def test_an_edited_initial_cache_is_refused_with_the_command_that_applies_it(site, both_generators):
    returns("TILE")
    site.cmake(LIBRARY + DEFINE)
    write("first.cmake", 'set(TILE 1 CACHE STRING "")')
    folder = site.built("-C", "first.cmake", tools=both_generators)
    replace("first.cmake", "1", "2")
    assert not site.guard().verify(folder.runtime).ok
    site.configure("-C", "first.cmake", tools=both_generators, status="fail")  # CMake has kept the 1
    run(*shlex.split(re.search("fix: (.*)", folder.build(status="fail").text)[1]))
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("options", [(), ("-C", "first.cmake")], ids=["a variable has its value", "-C"])
def test_a_default_before_pinguard_init_is_not_taken_for_the_users(site, options):
    returns("TILE + MINE")
    site.cmake(LIBRARY + DEFINE + "add_definitions(-DMINE=${MINE})")
    replace("CMakeLists.txt", "find_package", 'set(TILE 1 CACHE STRING "")\nset(MINE 10 CACHE STRING "")\nfind_package')
    write("first.cmake", 'set(MINE 20 CACHE STRING "")')
    site.env.setenv("SHLVL", "1")
    folder = site.built(*options)
    replace("CMakeLists.txt", "TILE 1", "TILE 2")
    folder.build()
    assert value(site, folder) == (22 if options else 12)


def test_an_exact_line_drops_what_an_earlier_one_gave(site, every_cmake):
    returns("TILE + FLAG")
    site.cmake('set(TILE 2 CACHE STRING "")' + LIBRARY + DEFINE)
    exact = ("-DPINGUARD_EXACT=ON", "-DCMAKE_CXX_FLAGS=-DFLAG=10")
    folder = site.configure("-DTILE=1", *exact, tools=every_cmake)
    assert "PINGUARD_EXACT" not in folder.configured.text
    site.configure(tools=every_cmake)  # not an exact line, and nor is the build tool's
    add_a_line()
    folder.build()
    assert value(site, folder) == 11
    assert value(site, site.built(*exact, tools=every_cmake)) == 12


# The project's own files


def test_with_no_sources_key_an_edited_header_is_stale_and_compiled_again(site, both_generators):
    returns("TILE", "tile.h")
    write("src/tile.h", "#define TILE 1\n")
    site.cmake(LIBRARY)
    plain, folder = (site.built(name=name, guarded=name == "build", tools=both_generators) for name in ("b", "build"))
    standin.write(Path("src/tile.h").absolute(), "#define TILE 2\n")
    assert "src/tile.h changed" in str(site.guard().verify(folder.runtime))
    plain.build()
    assert "starts over" not in folder.build().text
    assert (standin.call(plain.runtime, "value")[0], value(site, folder)) == (1, 2)


@pytest.mark.exhaustive
def test_with_no_sources_key_a_file_that_cmake_reads_by_name_counts(site, both_generators):
    returns("TILE")
    write("TILE", "1")
    write("NOTES", "1")
    site.cmake("# file(READ NOTES text)\nfile(READ ${CMAKE_SOURCE_DIR}/TILE TILE)" + LIBRARY + DEFINE)
    folder = site.built(tools=both_generators)
    write("NOTES", "2")
    assert value(site, folder) == 1
    write("TILE", "2")
    assert "TILE changed" in str(site.guard().verify(folder.runtime))
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.exhaustive
def test_a_new_operator_in_a_folder_of_its_own_is_taken_in(site, both_generators):
    site.pin(head='sources = ["src", "ops"]')
    write("src/k.cpp", 'int operators;\nextern "C" int value() { return operators; }\n')
    operator = "extern int operators;\nstatic int number = ++operators;\n"
    write("ops/add/host/op.cpp", operator)
    site.cmake(LIBRARY + "file(GLOB_RECURSE ops ops/*.cpp)\ntarget_sources(host_runtime PRIVATE ${ops})")
    folder = site.built(tools=both_generators)
    write("ops/mul/host/op.cpp", operator)
    assert "ops/mul/host/op.cpp appeared" in str(site.guard().verify(folder.runtime))
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.exhaustive
def test_a_run_or_an_install_into_an_ignored_folder_changes_nothing(site, both_generators):
    site.pin(head='sources = ["."]')
    write(".gitignore", "/outputs/\n/install/\n")
    returns("MADE", "made.h")
    installs = "install(TARGETS host_runtime)\ninstall(FILES ${CMAKE_BINARY_DIR}/made.h DESTINATION include)"
    site.cmake(LIBRARY + rule("made.h", 'echo "#define MADE 1" > made.h') + installs)
    standin.commit(site.project)
    folder = site.built(tools=both_generators)
    run("cmake", "--install", folder.path, "--prefix", site.project / "install")
    write("outputs/run1/kernel.cpp", "int dumped;\n")
    assert value(site, folder) == 1
    assert "starts over" not in folder.build().text and folder.rebuilt() == set()


@pytest.mark.parametrize(
    ("name", "text", "reader"),
    [
        (
            "src/version.h",
            "#define TILE {}",
            'file(STRINGS src/version.h line)\nstring(REGEX MATCH "[0-9]" TILE ${line})',
        ),
        exhaustive(
            "tools/tile.sh",
            "printf {}",
            "execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/tools/tile.sh OUTPUT_VARIABLE TILE)",
        ),
    ],
    ids=["file", "execute_process"],
)
def test_a_listed_file_that_only_the_configure_opens_counts(site, both_generators, name, text, reader):
    site.pin(head=SOURCES)
    returns("TILE")
    write(name, text.format(1))
    site.cmake(reader + LIBRARY + DEFINE)
    folder = site.built(tools=both_generators)
    write(name, text.format(2))
    assert f"{name} changed" in str(site.guard().verify(folder.runtime))
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.parametrize("edited", ["after a build", exhaustive("before the first build")])
def test_with_no_key_the_original_of_a_header_that_the_configure_copies_counts(site, both_generators, edited):
    returns("TILE", "inc/tile.h")
    for name in ("inc/tile.h", "inc/unread.h", "other/tile.h", "data/table.csv"):
        write(name, f"#define TILE 1 // {name}\n")
    site.cmake("file(COPY inc data DESTINATION .)" + LIBRARY)
    first = site.built if edited == "after a build" else site.configure
    folder, plain = first(tools=both_generators), first(name="plain", guarded=False)
    write("inc/tile.h", "#define TILE 2\n")
    assert edited != "after a build" or "inc/tile.h changed" in str(site.guard().verify(folder.runtime))
    folder.build()
    plain.build()
    assert (value(site, folder), standin.call(plain.runtime, "value")[0]) == (2, 1)
    for name in ("inc/unread.h", "other/tile.h", "data/table.csv"):
        write(name, "")
    assert value(site, folder) == 2 and folder.rebuilt() == set()


@pytest.mark.exhaustive
def test_a_namesake_that_the_configure_writes_among_the_sources_is_no_original(site, both_generators):
    returns("TILE", "tile.h")
    writes = """
        string(RANDOM text)
        file(WRITE ${CMAKE_BINARY_DIR}/tile.h "#define TILE 1")
        file(WRITE ${CMAKE_SOURCE_DIR}/one/tile.h "// ${text}")
        file(GENERATE OUTPUT ${CMAKE_SOURCE_DIR}/two/tile.h CONTENT "// ${text}")
    """
    site.cmake(LIBRARY + writes)
    folder = site.configure(tools=both_generators)
    assert "starts over" not in folder.build().text and value(site, folder) == 1


# Files that the configure writes only if they are missing

IF_MISSING = """
    set(made ${CMAKE_BINARY_DIR}/made.h)
    if(NOT EXISTS ${made})
      file(READ ${PINGUARD_PTO_ISA_ROOT}/include/pto/common/value.hpp text)
      file(WRITE ${made} "${text}")
    endif()
"""


@pytest.mark.parametrize("before", ["a build", exhaustive("no build"), exhaustive("--fresh"), exhaustive("a failure")])
def test_a_header_that_the_configure_writes_if_it_is_missing_follows_a_move(site, both_generators, before):
    returns("PTO_VALUE", "made.h")
    site.cmake(LIBRARY + "if(EXISTS ${CMAKE_SOURCE_DIR}/broken)\nmessage(FATAL_ERROR no)\nendif()" + IF_MISSING)
    folder = (site.configure if before == "no build" else site.built)(tools=both_generators)
    old = (folder.path / "made.h").read_text()
    site.move_isa()
    if before == "--fresh":
        run("rm", "-r", folder.path / "CMakeCache.txt", folder.path / "CMakeFiles")
        site.configure(tools=both_generators)
    if before == "a failure":
        write("broken", "")
        folder.build(status="fail")
        Path("broken").unlink()
    folder.build()
    assert value(site, folder) == 48 and folder.rebuilt() == set()
    assert [path.read_text() for path in folder.path.glob(".pinguard/*/made.h*")] == [old]


@pytest.mark.parametrize("tested", ["gen", "done", exhaustive("gen/done"), exhaustive("CMakeFiles/gen.done")])
def test_a_folder_or_a_marker_that_keeps_work_on_a_pin_from_being_repeated_is_refused_after_a_move(
    site, both_generators, tested
):
    returns("PTO_VALUE + PATCHED", "gen/made.h", "unpacked/dep.h")
    marks = 'file(WRITE ${tested} "")' if tested.endswith("done") else ""
    site.cmake(f"""
        {LIBRARY}
        set(headers ${{PINGUARD_PTO_ISA_ROOT}}/include)
        file(READ ${{headers}}/pto/common/value.hpp text)
        string(LENGTH "${{text}}" result)
        set(tested "${{CMAKE_CURRENT_BINARY_DIR}}/{tested}")
        if(NOT EXISTS ${{tested}})
          if(text)
          endif()
          file(WRITE ${{CMAKE_BINARY_DIR}}/gen/made.h "${{text}}")
          {marks}
        endif()
        if(NOT EXISTS ${{CMAKE_BINARY_DIR}}/unpacked)
          file(WRITE ${{CMAKE_BINARY_DIR}}/unpacked/dep.h "#define PATCHED 0")
        endif()
        if(NOT EXISTS ${{CMAKE_BINARY_DIR}}/patched)
          set(result 100)
          file(APPEND ${{CMAKE_BINARY_DIR}}/unpacked/dep.h " + ${{result}}")
          file(TOUCH ${{CMAKE_BINARY_DIR}}/patched)
        endif()
    """)
    folder, plain = site.built(tools=both_generators), site.built(name="plain", guarded=False)
    site.move_isa()
    plain.build()
    for _ in range(2):
        assert f"remove {folder.path / tested} and" in folder.build(status="fail").text
    run("rm", "-r", folder.path / tested)
    folder.build()
    assert (value(site, folder), standin.call(plain.runtime, "value")[0]) == (148, 140) and folder.rebuilt() == set()
    site.move_isa(site.old)
    site.pin(head=f'third-party = ["**/{tested}"]')
    folder.build()
    assert value(site, folder) == 148


@pytest.mark.exhaustive
def test_a_hidden_header_that_is_the_same_or_is_not_written_again_costs_no_compile(site, both_generators):
    returns("SAME + ONCE + FOUND", "same.h", "once.h")
    writes = """
        if(NOT EXISTS ${CMAKE_BINARY_DIR}/same.h)
          file(WRITE ${CMAKE_BINARY_DIR}/same.h "#define SAME 1")
        endif()
        if(NOT EXISTS ${CMAKE_BINARY_DIR}/done)
          file(WRITE ${CMAKE_BINARY_DIR}/once.h "#define ONCE 10")
          file(TOUCH ${CMAKE_BINARY_DIR}/done)
        endif()
        if(EXISTS ${CMAKE_BINARY_DIR}/once.h)
          add_definitions(-DFOUND=100)
        endif()
    """
    site.cmake(LIBRARY + writes)
    folder = site.built(tools=both_generators)
    site.move_isa()
    site.env.setenv("PINGUARD_EXPLAIN", "1")
    text = folder.build().text
    assert "restamping" in text and "compiling" not in text and value(site, folder) == 111


@pytest.mark.exhaustive
def test_a_configure_that_fails_without_a_hidden_header_says_how_to_exempt_it(site):
    returns("ONCE", "dep/once.h")
    once = """
        if(NOT EXISTS ${CMAKE_BINARY_DIR}/dep/once.h)
          if(IS_DIRECTORY ${CMAKE_BINARY_DIR}/dep)
            message(FATAL_ERROR "cannot clone into dep")
          endif()
          file(WRITE ${CMAKE_BINARY_DIR}/dep/once.h "#define ONCE 1")
        endif()
    """
    site.cmake(LIBRARY + once)
    folder = site.built()
    site.move_isa()
    assert "add it to `third-party`" in folder.build(status="fail").text
    site.pin(head='third-party = ["**/dep"]')
    folder.build()
    assert value(site, folder) == 1


# Plain custom commands

FROM_THE_PIN = "grep define ${PINGUARD_PTO_ISA_ROOT}/include/pto/common/value.hpp > "


@pytest.mark.parametrize(
    "maker",
    [
        rule("made.h", FROM_THE_PIN + "made.h"),
        exhaustive(
            "add_custom_command(OUTPUT first COMMAND "
            + FROM_THE_PIN
            + "first)"
            + rule("made.h", "cp first made.h", "DEPENDS first")
        ),
        exhaustive(rule("done", FROM_THE_PIN + "made.h COMMAND touch done")),
        exhaustive("configure_file(${PINGUARD_PTO_ISA_ROOT}/include/pto/common/value.hpp made.h COPYONLY)"),
        exhaustive(
            "file(COPY ${PINGUARD_PTO_ISA_ROOT}/include/pto/common/value.hpp DESTINATION .)\n"
            "file(WRITE ${CMAKE_BINARY_DIR}/made.h [[#include <value.hpp>]])"
        ),
    ],
    ids=["direct", "in two commands", "undeclared", "configure_file", "copy"],
)
def test_a_header_that_is_made_from_a_pin_follows_its_move(site, every_cmake, maker):
    returns("PTO_VALUE", "made.h")
    site.cmake(LIBRARY + maker)
    folder = site.built(tools=every_cmake)
    site.move_isa()
    folder.build()
    assert value(site, folder) == 48 and folder.rebuilt() == set()
    assert not list(folder.path.glob(".*.pinguard-old")) and not list(folder.path.glob(".*.edited-*"))


@pytest.mark.exhaustive
def test_a_move_reaches_the_command_whose_output_a_custom_target_reads(site, both_generators):
    returns("PTO_VALUE", "made.h")
    makers = f"""
        add_custom_command(OUTPUT first COMMAND {FROM_THE_PIN} first)
        add_custom_target(copy COMMAND cp first made.h DEPENDS first BYPRODUCTS made.h)
        add_dependencies(host_runtime copy)
    """
    site.cmake(LIBRARY + makers)
    folder = site.built(tools=both_generators)
    site.move_isa()
    folder.build()
    assert value(site, folder) == 48


@pytest.mark.parametrize(
    ("maker", "removed"),
    [
        (rule("done", FROM_THE_PIN + "made.h COMMAND touch done"), "CMakeCache.txt CMakeFiles"),
        exhaustive(rule("made.h", FROM_THE_PIN + "made.h"), "CMakeCache.txt"),
        exhaustive(rule("${CMAKE_SOURCE_DIR}/src/made.h", FROM_THE_PIN + "${CMAKE_SOURCE_DIR}/src/made.h"), "../build"),
    ],
    ids=["as --fresh does", "the cache", "the whole folder"],
)
def test_a_header_follows_the_move_though_the_user_has_removed(site, both_generators, maker, removed):
    returns("PTO_VALUE", "made.h")
    site.cmake(LIBRARY + maker)
    standin.commit(site.project)
    folder = site.built(tools=both_generators)
    site.move_isa()
    run("rm", "-rf", *((folder.path / name).resolve() for name in removed.split()))
    assert value(site, site.built(tools=both_generators)) == 48


@pytest.mark.exhaustive
def test_a_new_folder_leaves_a_generated_header_that_is_checked_in(site):
    returns("MADE", "made.h")
    write("src/made.h", "#define MADE 1\n")
    site.cmake(LIBRARY + rule("${CMAKE_SOURCE_DIR}/src/made.h", "false"))
    standin.commit(site.project)
    assert value(site, site.built(tools=Tools(generator="make"))) == 1


@pytest.mark.exhaustive
def test_a_pinguard_command_takes_a_header_that_is_made_from_the_moved_pin(site, both_generators):
    returns("PTO_VALUE", "made.h")
    site.cmake(f"""
        add_custom_command(OUTPUT made.h COMMAND {FROM_THE_PIN} made.h)
        pinguard_command(OUTPUT libhost_runtime.so ARTIFACT runtime DEPENDS ${{CMAKE_BINARY_DIR}}/made.h
          COMMAND c++ -shared -fPIC -I. ${{CMAKE_SOURCE_DIR}}/src/k.cpp -o libhost_runtime.so)
        add_custom_target(all_of_it ALL DEPENDS libhost_runtime.so)
    """)
    folder = site.built(tools=both_generators)
    site.move_isa()
    folder.build()
    assert value(site, folder) == 48 and folder.rebuilt() == set()


@pytest.mark.exhaustive
def test_a_clone_whose_header_is_read_is_not_repeated_for_an_unrelated_line(site, both_generators):
    site.pin(head='sources = ["src", "CMakeLists.txt"]')
    write(site.top / "upstream/once.h", "#define ONCE 1\n")
    standin.commit(site.top / "upstream")
    returns("ONCE", "clone/once.h")
    site.cmake(LIBRARY + rule("cloned", f"git clone -q {site.top}/upstream clone COMMAND touch cloned"))
    folder = site.built(tools=both_generators)
    add_a_line()
    assert "starts over" in folder.build().text and value(site, folder) == 1


def test_a_command_runs_again_only_for_a_step_and_an_edited_output_is_kept(site, both_generators):
    site.pin(head='sources = ["src", "tools", "CMakeLists.txt"]')
    returns("LOCAL", "local.h")
    write("tools/local.txt", "#define LOCAL 1\n")
    local = rule(
        "${CMAKE_SOURCE_DIR}/src/local.h", "cp ${CMAKE_SOURCE_DIR}/tools/local.txt ${CMAKE_SOURCE_DIR}/src/local.h"
    )
    site.cmake(LIBRARY + local + rule("cloned", "mkdir clone COMMAND touch cloned"))
    folder = site.built(tools=both_generators)
    write("src/local.h", "#define LOCAL 7\n")
    add_a_line()
    folder.build()
    assert value(site, folder) == 7
    write("tools/local.txt", "#define LOCAL 2\n")
    text = folder.build().text
    [copy] = Path("src").glob(".local.h.edited-*")
    assert (value(site, folder), copy.read_text()) == (2, "#define LOCAL 7\n") and copy.name in text


@pytest.mark.exhaustive
def test_a_command_that_works_only_once_says_how_to_exempt_it(site, both_generators):
    returns("ONCE", "clone/once.h")
    write("once.h", "#define ONCE 1\n")
    site.cmake(LIBRARY + rule("clone/once.h", "mkdir once COMMAND cp ${CMAKE_SOURCE_DIR}/once.h clone/once.h"))
    (site.top / "build/clone").mkdir(parents=True)
    folder = site.built(tools=both_generators)
    site.move_isa()
    for _ in range(2):
        assert "add it to `third-party`" in folder.build(status="fail").text
    site.pin(head='third-party = ["**/clone"]')
    folder.build()
    assert value(site, folder) == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "old", "new"), [("CMakeLists.txt", "TILE 1", "TILE 2"), ("tools/add.cmake", "+ 0", "+ 1")]
)
def test_an_edit_of_a_commands_script_or_of_a_value_in_it_is_followed(site, both_generators, name, old, new):
    site.pin(head=SOURCES)
    returns("MADE", "made.h")
    write("tools/add.cmake", 'file(APPEND made.h " + 0")')
    write("tools/make.cmake.in", 'file(WRITE made.h "#define MADE @TILE@")')
    commands = "${CMAKE_COMMAND} -P make.cmake COMMAND ${CMAKE_COMMAND} -P ${CMAKE_SOURCE_DIR}/tools/add.cmake"
    site.cmake("set(TILE 1)\nconfigure_file(tools/make.cmake.in make.cmake @ONLY)" + LIBRARY + rule("made.h", commands))
    folder = site.built(tools=both_generators)
    replace(name, old, new)
    folder.build()
    assert value(site, folder) == 2


@pytest.mark.parametrize("head", ["", exhaustive('sources = ["src"]')], ids=["no key", "not listed"])
def test_the_files_that_a_rule_names_count_for_what_reads_its_output(site, both_generators, head):
    site.pin(head=head)
    returns("MADE", "made.h")
    write("made.in", "1")
    write("tools/make.sh", 'echo "#define MADE 10 + $(cat $1)" > made.h')
    write("once.in", "1")
    write("src/other.cpp", "int other;")
    command = "sh ${CMAKE_SOURCE_DIR}/tools/make.sh ${CMAKE_SOURCE_DIR}/made.in"
    site.cmake(
        LIBRARY
        + rule("made.h", command, "DEPENDS ${CMAKE_SOURCE_DIR}/made.in")
        + rule("unread", "mkdir once COMMAND cp ${CMAKE_SOURCE_DIR}/once.in unread")
        + "add_library(other SHARED src/other.cpp)\npinguard_target(other)"
    )
    standin.commit(site.project)
    folder = site.built(tools=both_generators)
    write("once.in", "2")
    assert value(site, folder) == 11
    for name, old, new, result in (
        ("made.in", "1", "2", 12),
        ("tools/make.sh", "10", "20", 22),
        ("made.in", "2", "2\n", 22),
    ):
        standin.write(Path(name).absolute(), Path(name).read_text().replace(old, new))  # under an old date
        assert f"{name} changed" in str(site.guard().verify(folder.runtime))
        site.guard().require(folder.path / "libother.so")
        assert "third-party" not in folder.build().text and value(site, folder) == result
    assert folder.rebuilt() == set()


@pytest.mark.exhaustive
def test_an_old_output_is_not_taken_by_a_step_that_reads_it_for_the_first_time(site, both_generators):
    returns("0")
    site.cmake(LIBRARY + rule("made.h", FROM_THE_PIN + "made.h"))
    folder = site.built(tools=both_generators)
    site.move_isa()
    returns("PTO_VALUE", "made.h")
    assert "made.h was not made again" in folder.build(status="fail").text
    folder.build()
    assert value(site, folder) == 48
