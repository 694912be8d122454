"""Changes that no compiler or linker lists, in a CMake build."""

import os
import sys
from pathlib import Path

import pytest

import standin
from support import Tools, exhaustive, in_child_process, rejection, run, write

SOURCES = 'sources = ["src", "cmake", "tests", "CMakeLists.txt"]'
LIBRARY = "add_library(host_runtime SHARED src/k.cpp)\npinguard_target(host_runtime)\n"
DEFINE = "target_compile_definitions(host_runtime PRIVATE TILE=${TILE})\n"
FROM_THE_BUILD = "target_include_directories(host_runtime PRIVATE ${CMAKE_BINARY_DIR})\n"
RETURNS_TILE = 'extern "C" int value() { return TILE; }\n'


@pytest.fixture
def project(site):
    site.pin(head=SOURCES)
    write("src/k.cpp", RETURNS_TILE)
    return site


def value(folder):
    return standin.call(folder.runtime, "value")[0]


def complaints(site, path):
    return "".join(finding.detail() + finding.fix for finding in site.guard().verify(path, deep=True).findings)


def explained(folder):
    return folder.build(env={**os.environ, "PINGUARD_EXPLAIN": "1"}).text


def assert_heals(site, edit, name, tools=None, options=()):
    """`edit` takes the value from 1 to 2, which a build without pinguard misses."""
    plain = site.built(*options, name="plain", guarded=False, tools=tools)
    folder = site.built(*options, tools=tools)
    assert value(folder) == 1 and not complaints(site, folder.runtime)
    edit()
    plain.build()
    assert value(plain) == 1 and name in complaints(site, folder.runtime)
    text = explained(folder)
    assert value(folder) == 2 and not complaints(site, folder.runtime) and "starts over" not in folder.build().text
    return folder, text


def test_a_cached_default_follows_its_edit_and_what_the_user_set_stays(project, both_generators, monkeypatch):
    def cmake(tile):
        cached = f'set(TILE {tile} CACHE STRING "")\nset(MINE {tile} CACHE STRING "")\n'
        cached += 'set(DATA "$ENV{DATA_HOME}" CACHE PATH "")\nadd_library(other SHARED src/other.cpp)\n'
        project.cmake(cached + LIBRARY + DEFINE + "pinguard_target(other)")

    def edit():
        cmake(2)
        monkeypatch.delenv("CXXFLAGS")
        monkeypatch.delenv("DATA_HOME")

    write("src/other.cpp", "int other;\n")
    cmake(1)
    monkeypatch.setenv("CXXFLAGS", "-DFROM_THE_SHELL")
    monkeypatch.setenv("DATA_HOME", "/data")
    options = ("-DMINE=1", "-DCMAKE_BUILD_TYPE=Debug")
    folder, text = assert_heals(project, edit, "CMakeLists.txt changed", both_generators, options)
    kept = {name: folder.cache(name) for name in ("MINE", "CMAKE_BUILD_TYPE", "CMAKE_CXX_FLAGS", "DATA")}
    assert kept == {"MINE": "1", "CMAKE_BUILD_TYPE": "Debug", "CMAKE_CXX_FLAGS": "-DFROM_THE_SHELL", "DATA": "/data"}
    assert "k.cpp.o: compiling" in text and "other.cpp.o: compiling" not in text


def test_a_default_that_is_edited_before_the_first_build_or_past_a_failed_configure(project, both_generators):
    project.cmake('set(TILE 1 CACHE STRING "")\n' + LIBRARY + DEFINE)
    folder = project.configure(tools=both_generators)
    project.cmake('set(TILE 2 CACHE STRING "")\n' + LIBRARY + DEFINE)
    assert value(project.built(tools=both_generators)) == 2
    project.cmake('set(TILE 3 CACHE STRING "")\nmessage(FATAL_ERROR no)')
    folder.build(status="fail")
    project.cmake('set(TILE 2 CACHE STRING "")\n' + LIBRARY + DEFINE)
    folder.build()
    assert value(folder) == 2


def test_flags_from_a_toolchain_file_follow_its_edit(project):
    def flags(tile):
        write("cmake/toolchain.cmake", f'set(CMAKE_CXX_FLAGS_INIT "-DTILE={tile}")')

    flags(1)
    project.cmake(LIBRARY)
    assert_heals(project, lambda: flags(2), "toolchain.cmake", options=["-DCMAKE_TOOLCHAIN_FILE=cmake/toolchain.cmake"])


def test_a_new_file_under_a_glob_is_taken_in(project, both_generators):
    write("src/k.cpp", 'int tile = 1;\nextern "C" int value() { return tile; }\n')
    project.cmake(LIBRARY + "file(GLOB_RECURSE more src/*.cpp)\ntarget_sources(host_runtime PRIVATE ${more})")

    def add():
        standin.write(Path("src/new/two.cpp").absolute(), "extern int tile;\nstatic int set = tile = 2;\n")

    _, text = assert_heals(project, add, "src/new/two.cpp appeared", both_generators)
    assert "k.cpp.o: compiling" not in text


@pytest.mark.parametrize(
    "maker",
    [
        "file(COPY cmake/tile.h DESTINATION .)",
        "add_custom_command(OUTPUT tile.h COMMAND cp ${CMAKE_SOURCE_DIR}/cmake/tile.h tile.h)",
        exhaustive("add_custom_command(OUTPUT tile.h COMMAND grep define ${CMAKE_SOURCE_DIR}/cmake/tile.h > tile.h)"),
    ],
)
def test_a_header_that_is_made_from_an_edited_one_is_made_again(project, both_generators, maker):
    def edit(tile=2):
        standin.write(Path("cmake/tile.h").absolute(), f"// the size\n#define TILE {tile}\n")

    edit(1)
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    project.cmake(
        f"{maker}\n{LIBRARY}{FROM_THE_BUILD}target_sources(host_runtime PRIVATE ${{CMAKE_BINARY_DIR}}/tile.h)"
    )
    assert_heals(project, edit, "cmake/tile.h changed", both_generators)


def test_a_header_that_a_custom_target_makes_unknown_to_the_build_tool_takes_one_build(project):
    write("cmake/tile.txt", "#define TILE 1 // the size\n")
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    maker = "add_custom_target(tile COMMAND cut -c1-14 ${CMAKE_SOURCE_DIR}/cmake/tile.txt > tile.h)\n"
    project.cmake(maker + LIBRARY + FROM_THE_BUILD + "add_dependencies(host_runtime tile)")
    assert_heals(project, lambda: write("cmake/tile.txt", "#define TILE 2\n"), "cmake/tile.txt changed")


def test_a_file_beside_the_code_that_the_assembler_reads_is_read_again(project):
    write("src/tile.bin", "1")
    data = f'asm(".section .rodata\\ntile: .incbin \\"{project.project}/src/tile.bin\\"\\n.text");\n'
    declared = 'extern "C" __attribute__((visibility("hidden"))) char tile[];\n#define TILE (tile[0] - 48)\n'
    write("src/k.cpp", data + declared + RETURNS_TILE)
    project.cmake(LIBRARY)
    assert_heals(project, lambda: write("src/tile.bin", "2"), "src/tile.bin changed")


def test_what_the_project_forced_into_an_entry_of_the_users_goes_and_a_variable_stays(project, monkeypatch):
    def edit():
        project.cmake(from_a_variable + LIBRARY)
        monkeypatch.delenv("MY_CHIP")

    monkeypatch.setenv("MY_CHIP", "910")
    from_a_variable = 'set(CHIP "$ENV{MY_CHIP}" CACHE STRING "")\n'
    forced = 'set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -UTILE -DTILE=1" CACHE STRING "" FORCE)\n'
    project.cmake(from_a_variable + forced + LIBRARY)
    folder, _ = assert_heals(project, edit, "CMakeLists.txt changed", options=["-DCMAKE_CXX_FLAGS=-DTILE=2"])
    assert folder.cache("CHIP") == "910"


def test_a_copy_that_the_build_never_renews_is_refused_by_name(project):
    write("cmake/tile.h", "#define TILE 1\n")
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    once = "if(NOT EXISTS ${CMAKE_BINARY_DIR}/tile.h)\nfile(COPY cmake/tile.h DESTINATION .)\nendif()\n"
    project.cmake(once + LIBRARY + FROM_THE_BUILD)
    folder = project.built()
    write("cmake/tile.h", "#define TILE 2\n")
    for _ in range(2):
        assert "tile.h is a copy of cmake/tile.h" in folder.build(status="fail").text
    (folder.path / "tile.h").unlink()
    assert value(project.built()) == 2 and not complaints(project, folder.runtime)


def test_what_cannot_reach_the_code_rejects_nothing_and_starts_nothing(project, both_generators):
    write("cmake/tile.h.in", "#define TILE 1 // @PROJECT_NAME@\n")
    write("src/k.cpp", "#include <tile.h>\n#include <written.h>\n" + RETURNS_TILE)
    write(".gitignore", "*.local\nscratch/\n")
    project.pin(head=SOURCES.replace("]", ', "!src/*.csv"]'))
    names = ["src/unread.h", "tests/test.cpp", "src/README.md", "src/plot.png", "src/run.log"]
    names += ["src/.k.cpp.swp", "src/k.cpp~", "src/__pycache__/x.py", "src/my.local", "src/scratch/a.cpp", "src/t.csv"]
    for name in names:
        write(name, "before")
    configured = 'configure_file(cmake/tile.h.in tile.h)\nfile(WRITE ${CMAKE_BINARY_DIR}/written.h "// nothing")\n'
    project.cmake("set(CMAKE_UNITY_BUILD ON)\n" + configured + LIBRARY + FROM_THE_BUILD)
    run("git", "init", "-q")
    folder = project.built(tools=both_generators)
    for name in (*names, "src/scratch/b.cpp"):
        write(name, "after")
    assert not complaints(project, folder.runtime) and folder.rebuilt() == set()


def test_the_message_for_an_untraced_file_says_how_to_leave_it_out(project):
    write("src/results.csv", "1")
    project.cmake("set(TILE 1)\n" + LIBRARY + DEFINE)
    folder = project.built()
    write("src/results.csv", "2")
    assert '"!src/results.csv"' in complaints(project, folder.runtime)
    project.pin(head=SOURCES.replace("]", ', "!src/results.csv"]'))
    assert not complaints(project, folder.runtime)


@pytest.mark.parametrize("tools", [Tools("cmake", "Ninja"), exhaustive(Tools("cmake", "make"))], ids=lambda one: one[1])
def test_a_file_that_every_configure_rewrites_among_the_sources_ends_no_build(project, tools):
    stamp = 'string(RANDOM text)\nfile(WRITE ${CMAKE_SOURCE_DIR}/src/stamp.txt "${text}")\nset(TILE 1)\n'
    project.cmake(stamp + LIBRARY + DEFINE)
    for _ in range(2):
        assert not complaints(project, project.built(tools=tools).runtime)


def test_a_build_among_the_sources_does_not_count_what_cmake_wrote(project, both_generators):
    project.pin(head='sources = ["."]')
    project.cmake("set(TILE 1)\n" + LIBRARY + DEFINE)
    folder = project.built(name="project", tools=both_generators)
    assert not complaints(project, project.built(name="project", tools=both_generators).runtime)
    assert "starts over" not in folder.build().text


def test_another_build_folder_among_the_sources_rejects_nothing(project):
    project.pin(head='sources = ["."]')
    write("main.cpp", "int main_part;\n")
    project.cmake("set(TILE 1)\n" + LIBRARY + DEFINE + "target_sources(host_runtime PRIVATE main.cpp)")
    first, second = project.built(name="project/one"), project.built(name="project/two")
    assert not complaints(project, first.runtime) and not complaints(project, second.runtime)


def test_a_command_is_stale_once_the_cmake_file_with_its_flags_changes(project, both_generators):
    def cmake(tile):
        compile = f"${{PINGUARD_CANN_ROOT}}/bin/ccec -shared -DTILE={tile} ${{CMAKE_SOURCE_DIR}}/src/k.cpp -o add.elf"
        project.cmake(f"pinguard_command(OUTPUT add.elf COMMAND {compile})\nadd_custom_target(k ALL DEPENDS add.elf)")

    cmake(1)
    folder = project.built(tools=both_generators)
    cmake(2)
    assert standin.call(folder.kernel, "value") == [1] and "CMakeLists.txt changed" in complaints(
        project, folder.kernel
    )
    folder.build()
    assert standin.call(folder.kernel, "value") == [2] and not complaints(project, folder.kernel)
    write("CMakeLists.txt", Path("CMakeLists.txt").read_text() + "\n# a comment\n")
    assert "add.elf: restamping" in explained(folder) and not complaints(project, folder.kernel)


def test_a_command_that_is_a_script_depends_on_what_it_imports(project):
    write("cmake/make.py", "import sys, sizes\nopen(sys.argv[1], 'w').write(f'#define TILE {sizes.TILE}')\n")
    write("tests/sizes.py", "TILE = 1\n")
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    script = (
        f"env PYTHONPATH=${{CMAKE_SOURCE_DIR}}/tests {sys.executable} -B ${{CMAKE_SOURCE_DIR}}/cmake/make.py tile.h"
    )
    project.cmake(
        f"pinguard_command(OUTPUT tile.h COMMAND {script} ARTIFACT runtime)\n{LIBRARY}{FROM_THE_BUILD}"
        "target_sources(host_runtime PRIVATE ${CMAKE_BINARY_DIR}/tile.h)"
    )
    assert_heals(project, lambda: write("tests/sizes.py", "TILE = 2\n"), "tests/sizes.py changed")


def test_a_shared_library_that_a_guarded_target_links_is_guarded(project):
    write("src/k.cpp", 'int helper();\nextern "C" int value() { return helper(); }\n')
    write("src/helper.cpp", '#include "tile.h"\nint helper() { return TILE; }\n')
    standin.write(Path("src/tile.h").absolute(), "#define TILE 1\n")
    project.cmake(LIBRARY + "add_library(helper SHARED src/helper.cpp)\ntarget_link_libraries(host_runtime helper)")
    assert_heals(
        project, lambda: standin.write(Path("src/tile.h").absolute(), "#define TILE 2\n"), "src/tile.h changed"
    )


def test_a_prebuilt_archive_that_is_replaced_under_an_old_date_is_linked_again(project):
    def vendor(tile):
        run(
            "g++",
            "-fPIC",
            "-c",
            "-x",
            "c++",
            "-",
            "-o",
            project.top / "v.o",
            input=f"int vendor() {{ return {tile}; }}",
        )
        run("ar", "rcs", "src/libvendor.a", project.top / "v.o")
        os.utime("src/libvendor.a", (standin.LONG_AGO, standin.LONG_AGO))

    vendor(1)
    write("src/k.cpp", 'int vendor();\nextern "C" int value() { return vendor(); }\n')
    project.cmake(LIBRARY + "target_link_libraries(host_runtime ${CMAKE_SOURCE_DIR}/src/libvendor.a)")
    assert_heals(project, lambda: vendor(2), "src/libvendor.a changed")


def test_sources_behind_a_link_are_recorded_when_the_build_spells_their_real_path(project):
    outside = Path("src").rename(project.top / "outside")
    Path("src").symlink_to(outside)
    standin.write(outside / "k.cpp", RETURNS_TILE.replace("TILE", "1"))
    project.cmake(LIBRARY.replace("src/", f"{outside}/"))
    assert_heals(project, lambda: standin.write(outside / "k.cpp", RETURNS_TILE.replace("TILE", "2")), "src/k.cpp")


@in_child_process
def test_a_library_that_is_rebuilt_with_equal_stamps_is_not_the_copy_in_memory(project):
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    write("cmake/tile.h.in", "#define TILE @TILE@\n")
    project.cmake("configure_file(cmake/tile.h.in tile.h)\n" + LIBRARY + FROM_THE_BUILD)
    folder, guard = project.built("-DTILE=1"), project.guard()
    assert guard.load(folder.runtime).value() == 1
    folder.build("--clean-first")
    assert guard.load(folder.runtime).value() == 1  # another file, with the same code
    project.built("-DTILE=2")
    assert value(folder) == 2 and "restart" in rejection(guard.load, folder.runtime).findings[0].fix


def test_a_shim_as_cmakes_compiler_follows_a_precompiled_header_and_a_cmake_file(project):
    shim = run(sys.executable, "-m", "pinguard", "shim", "--platform", "a2a3", "g++").stdout.strip()
    write("src/tile.h", "#define TILE 1\n")
    lines = "cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nadd_library(host_runtime SHARED src/k.cpp)\n"
    lines += "target_precompile_headers(host_runtime PRIVATE src/tile.h)\n"
    write("CMakeLists.txt", lines)
    folder = project.built(f"-DCMAKE_CXX_COMPILER={shim}")
    for name, text in (("src/tile.h", "#define TILE 2\n"), ("CMakeLists.txt", lines + "# a comment\n")):
        write(name, text)
        assert f"{name} changed" in complaints(project, folder.runtime)
        folder.build()
        assert value(folder) == 2 and not complaints(project, folder.runtime)
