"""The parts that test_random_projects.py puts projects together from.

Each part adds numbers to the library's total in its own way, and knows the edits that a developer would make to it.
Every edit writes a number that no other has, so a total shows whether the edit has reached the code.
"""

import os
import sys
import textwrap
from pathlib import Path

import standin


def adding(expression, *headers):
    includes = "".join(f"#include {header}\n" for header in headers)
    return f"{includes}extern int total;\nstatic int added = (total += {expression});\n"


class Part:
    cmake = ""
    make = None  # for a part that a Makefile can have too
    makes_all_count = False
    needs_a_list = True  # False if it is right with no `sources`, since a tool reads all that its edits change

    def __init__(self, files):
        self.files = files
        self.create()
        self.edit()

    def create(self):
        pass

    def edit(self):
        raise NotImplementedError

    def use(self, expression, *headers):
        self.files.write(f"src/uses/{type(self).__name__}.cpp", adding(expression, *headers))


class Glob(Part):
    cmake = "file(GLOB_RECURSE globbed src/glob/*.cpp)\ntarget_sources(host_runtime PRIVATE ${globbed})"
    make = "SOURCES += $(shell find src/glob -name '*.cpp')"

    def create(self):
        self.files.write("src/glob/always.cpp", adding(1))

    def edit(self):
        files, choose = self.files, self.files.random.choice
        present = sorted(str(path) for path in Path("src/glob").rglob("g*.cpp"))
        new = f"src/glob/{choose(['', 'deeper/'])}g{files.number()}.cpp"
        action = choose(["add", "add", "edit", "rename", "remove"]) if present else "add"
        if action == "rename":
            os.renames(choose(present), new)
        elif action == "remove":
            os.remove(choose(present))
        else:
            files.write(new if action == "add" else choose(present), adding(files.number()))


class Operators(Part):
    """Each has a folder of its own, so a new one lies where nothing was read before."""

    cmake = "file(GLOB_RECURSE operators ops/*.cpp)\ntarget_sources(host_runtime PRIVATE ${operators})"
    make = "SOURCES += $(wildcard ops/*/*.cpp)"

    def edit(self):
        self.files.write(f"ops/op{self.files.number()}/op.cpp", adding(self.files.number()))


class Setting(Part):
    """A file beside the code that the build reads by itself."""

    path, macro = "src/setting.txt", "SETTING"

    @property
    def cmake(self):
        return f"file(READ {self.path} text)\ntarget_compile_definitions(host_runtime PRIVATE {self.macro}=${{text}})"

    @property
    def make(self):
        return f"FLAGS += -D{self.macro}=$(shell cat {self.path})"

    def create(self):
        self.use(self.macro)

    def edit(self):
        self.files.write(self.path, str(self.files.number()))


class NamedSetting(Setting):
    """One that lies far from the code, and stands in `sources` by its own path."""

    path, macro = "tools/named.cfg", "NAMED"


class SiblingSetting(Setting):
    """A hidden one, in a folder that no tool reads from."""

    path, macro = "cfg/.config", "SIBLING"


class VersionHeader(Part):
    """CMake reads it, and no compiler does."""

    cmake = """
        file(STRINGS include/version.h line REGEX VERSION)
        string(REGEX MATCH "[0-9]+" version "${line}")
        target_compile_definitions(host_runtime PRIVATE FROM_VERSION=${version})
    """

    def create(self):
        self.use("FROM_VERSION")

    def edit(self):
        self.files.write("include/version.h", f"#define VERSION {self.files.number()}\n")


class Shadow(Part):
    """A header that comes first on the include path, and one that is tested, appear and vanish."""

    needs_a_list = False
    cmake = "target_include_directories(host_runtime PRIVATE src/first src/second)"
    make = "FLAGS += -Isrc/first -Isrc/second"

    def create(self):
        tested = '#if __has_include("optional.h")\n#define OPTIONAL 7\n#else\n#define OPTIONAL 0\n#endif\n'
        self.files.write("src/second/tests_it.h", tested)
        self.files.write("src/second/shadowed.h", "#define SHADOWED 1\n")
        self.use("SHADOWED + OPTIONAL", "<shadowed.h>", "<tests_it.h>")

    def edit(self):
        path = self.files.random.choice(["src/first/shadowed.h", "src/first/optional.h"])
        if os.path.exists(path):
            os.remove(path)
        else:
            self.files.write(path, f"#define SHADOWED {self.files.number()}\n")


class Copy(Part):
    cmake = "file(COPY include/copied.h DESTINATION stage)"
    make = "HEADERS += $(B)/stage/copied.h\n$(B)/stage/copied.h: include/copied.h\n\tmkdir -p $(@D) && cp $< $@"

    def create(self):
        self.use("COPIED", "<stage/copied.h>")

    def edit(self):
        self.files.write("include/copied.h", f"#define COPIED {self.files.number()}\n")


class CopyByARule(Part):
    """The rule names no input."""

    cmake = """
        add_custom_command(OUTPUT staged.cpp COMMAND cp ${CMAKE_SOURCE_DIR}/kernels/staged.cpp staged.cpp)
        target_sources(host_runtime PRIVATE ${CMAKE_BINARY_DIR}/staged.cpp)
    """

    def edit(self):
        self.files.write("kernels/staged.cpp", adding(self.files.number()))


class Generator(Part):
    """Its rule names the script, and not what the script imports."""

    makes_all_count = True
    cmake = f"""
        add_custom_command(OUTPUT made.h COMMAND {sys.executable} -B ${{CMAKE_SOURCE_DIR}}/gen/make.py > made.h
          DEPENDS gen/make.py)
        target_sources(host_runtime PRIVATE ${{CMAKE_BINARY_DIR}}/made.h)
    """
    make = f"HEADERS += $(B)/made.h\n$(B)/made.h: gen/make.py\n\tmkdir -p $(@D) && {sys.executable} -B $< > $@"

    def create(self):
        self.files.write("gen/make.py", "from sizes import SIZE\nprint('#define MADE', SIZE)\n")
        self.use("MADE", "<made.h>")

    def edit(self):
        self.files.write("gen/sizes.py", f"SIZE = {self.files.number()}\n")


class FromThePin(Part):
    """A rule copies a header of pto-isa, and the pin moves."""

    needs_a_list, makes_all_count = False, True
    _original = "include/pto/common/value.hpp"
    cmake = f"""
        add_custom_command(OUTPUT pinned.h COMMAND grep define ${{PINGUARD_PTO_ISA_ROOT}}/{_original} > pinned.h)
        target_sources(host_runtime PRIVATE ${{CMAKE_BINARY_DIR}}/pinned.h)
    """
    make = f"HEADERS += $(B)/pinned.h\n$(B)/pinned.h: $(PTO_ISA_ROOT)/{_original}\n\tmkdir -p $(@D) && cp $< $@"

    def create(self):
        self.use("PTO_VALUE", "<pinned.h>")

    def edit(self):
        site = self.files.site
        site.edit_isa(self.files.number())
        site.pin(pto_isa=standin.commit(site.isa))


class Unaffected(Part):
    """Its edit is an unrelated line in a CMake file, after which the total must be what it was."""

    needs_a_list = False
    lines = ""

    @property
    def cmake(self):
        return f"include(cmake/{type(self).__name__}.cmake)"

    def edit(self):
        text = f"{textwrap.dedent(self.lines)}\nset(unrelated {self.files.number()})\n"
        self.files.write(f"cmake/{type(self).__name__}.cmake", text)


class Sdk(Unaffected):
    """The shell of the configure names one SDK, and the shell of a build may name another."""

    lines = """
        find_path(SDK_HEADERS sdk.h HINTS $ENV{SDK}/include REQUIRED)
        target_include_directories(host_runtime PRIVATE ${SDK_HEADERS})
    """

    def create(self):
        sdks = [self.files.site.top / name for name in ("sdk-1", "sdk-2")]
        for sdk in sdks:
            self.files.write(sdk / "include/sdk.h", f"#define FROM_THE_SDK {self.files.number()}\n")
        self.files.vary("SDK", *sdks, None)
        self.use("FROM_THE_SDK", "<sdk.h>")


class Switch(Unaffected):
    lines = """
        if(DEFINED ENV{USE_FAST})
          set(FAST ON CACHE BOOL "")
        endif()
        target_compile_definitions(host_runtime PRIVATE FAST=$<IF:$<BOOL:${FAST}>,11,0>)
    """

    def create(self):
        self.files.vary("USE_FAST", *self.files.random.sample(["1", None], 2))
        self.use("FAST")


class FlagsFromTheShell(Unaffected):
    def create(self):
        self.files.vary("CXXFLAGS", *(f"-DFROM_THE_SHELL={self.files.number()}" for _ in range(2)), None)
        self.use("FROM_THE_SHELL")


class ToolOnThePath(Unaffected):
    """As one in a conda environment, which only the shell of the configure has."""

    lines = """
        find_program(TILER tiler)
        execute_process(COMMAND ${TILER} OUTPUT_VARIABLE tiles OUTPUT_STRIP_TRAILING_WHITESPACE)
        target_compile_definitions(host_runtime PRIVATE TILES=${tiles})
    """

    def create(self):
        folder = self.files.site.top / "conda/bin"
        standin.write(folder / "tiler", f"#!/bin/sh\necho {self.files.number()}\n", executable=True)
        self.files.vary("PATH", f"{folder}:{os.environ['PATH']}", os.environ["PATH"])
        self.use("TILES")


class OnlyOnce(Unaffected):
    """A command that fails the second time, as `git clone` does. No step reads what it writes."""

    lines = """
        add_custom_command(OUTPUT cloned/done COMMAND mkdir cloned/.git COMMAND touch cloned/done)
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/cloned)
        add_custom_target(clone ALL DEPENDS cloned/done)
    """


class CachedOption(Part):
    needs_a_list = False
    cmake = "include(cmake/options.cmake)\ntarget_compile_definitions(host_runtime PRIVATE TILE=${TILE})"

    def create(self):
        self.use("TILE")

    def edit(self):
        self.files.write("cmake/options.cmake", f'set(TILE {self.files.number()} CACHE STRING "")\n')


class ToolchainFile(Part):
    needs_a_list = False

    def create(self):
        self.use("FROM_THE_TOOLCHAIN")

    def edit(self):
        flags = f"-DFROM_THE_TOOLCHAIN={self.files.number()}"
        self.files.write("cmake/toolchain.cmake", f'set(CMAKE_CXX_FLAGS_INIT "{flags}")\n')


class Template(Part):
    needs_a_list = False
    cmake = "configure_file(templates/filled.h.in filled.h)"

    def create(self):
        self.use("FILLED", "<filled.h>")

    def edit(self):
        self.files.write("templates/filled.h.in", f"// @PROJECT_NAME@\n#define FILLED {self.files.number()}\n")


class PrecompiledHeader(Part):
    needs_a_list = False
    cmake = "target_precompile_headers(host_runtime PRIVATE include/common.h)"

    def create(self):
        self.use("COMMON")

    def edit(self):
        self.files.write("include/common.h", f"#define COMMON {self.files.number()}\n")


class StaticLibrary(Part):
    kind = "static"

    @property
    def cmake(self):
        name = f"{self.kind}_part"
        return f"""
            file(GLOB found libs/{self.kind}/*.cpp)
            add_library({name} {self.kind.upper()} ${{found}})
            file(READ libs/{self.kind}/factor.txt factor)
            target_compile_definitions({name} PRIVATE FACTOR=${{factor}})
            target_link_libraries(host_runtime PRIVATE {name})
        """

    def create(self):
        folder = f"libs/{self.kind}"
        self.files.write(f"{folder}/part.cpp", f'#include "own.h"\nint {self.kind}_part() {{ return OWN + FACTOR; }}\n')
        self.files.write(f"{folder}/own.h", f"#define OWN {self.files.number()}\n")
        self.files.write(f"{folder}/factor.txt", "1")
        self.files.write(f"include/{self.kind}.h", f"int {self.kind}_part();\n")
        self.use(f"{self.kind}_part()", f'"../../include/{self.kind}.h"')

    def edit(self):
        name, text = self.files.random.choice([("own.h", "#define OWN {}\n"), ("factor.txt", "{}")])
        self.files.write(f"libs/{self.kind}/{name}", text.format(self.files.number()))


class SharedLibrary(StaticLibrary):
    kind = "shared"


class SubBuild(Part):
    needs_a_list = False
    cmake = """
        include(ExternalProject)
        ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/libs/sub BINARY_DIR sub INSTALL_COMMAND ""
          BUILD_BYPRODUCTS ${CMAKE_BINARY_DIR}/sub/libsub.a)
        add_dependencies(host_runtime sub)
        target_link_libraries(host_runtime PRIVATE ${CMAKE_BINARY_DIR}/sub/libsub.a)
    """

    def create(self):
        lines = "cmake_minimum_required(VERSION 3.16)\nproject(sub CXX)\ninclude(../../cmake/sub.cmake)\n"
        lines += "add_library(sub STATIC sub.cpp)\ntarget_compile_options(sub PRIVATE -fPIC -DDEFAULT=${DEFAULT})\n"
        self.files.write("libs/sub/CMakeLists.txt", lines)
        self.files.write("libs/sub/sub.cpp", "int sub() { return DEFAULT; }\n")
        self.files.write("cmake/sub.cmake", 'set(DEFAULT 1 CACHE STRING "")\n')
        self.files.write("include/sub.h", "int sub();\n")
        self.use("sub()", '"../../include/sub.h"')

    def edit(self):
        code = ("libs/sub/sub.cpp", "int sub() {{ return DEFAULT + {}; }}\n")
        name, text = self.files.random.choice([code, ("cmake/sub.cmake", 'set(DEFAULT {} CACHE STRING "")\n')])
        self.files.write(name, text.format(self.files.number()))


class Link(Part):
    needs_a_list = False
    cmake = "target_include_directories(host_runtime PRIVATE include/current)"
    make = "FLAGS += -Iinclude/current"

    def create(self):
        self.use("LINKED", "<linked.h>")

    def edit(self):
        version = self.files.random.choice(["one", "two"])
        if not os.path.exists(f"include/{version}") or self.files.random.random() < 0.5:
            self.files.write(f"include/{version}/linked.h", f"#define LINKED {self.files.number()}\n")
        standin.relink(Path("include/current").absolute(), version)


PARTS = [
    *(Glob, Setting, NamedSetting, Shadow, Copy, CopyByARule, Generator, CachedOption, ToolchainFile, Template),
    *(PrecompiledHeader, StaticLibrary, SharedLibrary, SubBuild, Link, Operators, SiblingSetting, VersionHeader),
    *(FromThePin, Sdk, Switch, FlagsFromTheShell, ToolOnThePath, OnlyOnce),
]
