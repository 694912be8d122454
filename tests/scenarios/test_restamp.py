"""A bump compiles what read a changed header, and gives the rest a new stamp."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import CCACHE, KERNEL, ccache_counts, cli, codes, exhaustive, need, rejection, run, write

PROJECT = """
    include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
    add_library(host_runtime SHARED k.cpp other.cpp)
    pinguard_target(host_runtime)
"""
COMMAND = """
    pinguard_command(OUTPUT quiet.o COMMAND ${CMAKE_SOURCE_DIR}/../count ${PINGUARD_CANN_ROOT}/bin/ccec -c
      --cce-aicore-only -I${PINGUARD_PTO_ISA_ROOT}/include ${CMAKE_SOURCE_DIR}/quiet.cpp -o quiet.o)
    add_custom_target(kernels ALL DEPENDS quiet.o)
"""
OTHER = '#include <stdint.h>\n#include "own.h"\nextern "C" int other() { return OWN; }\n'
VALUE = "include/pto/common/value.hpp"


@pytest.fixture
def site(site):
    """k.cpp reads pto-isa's value. other.cpp has pto-isa on its path, and quiet.cpp reads a header that stays."""
    log = site.top / "compiled"
    script = f'#!/bin/sh\ncase " $* " in *" -E "*) ;; *) echo "$*" >> {log};; esac\nexec'
    site.count = write(site.top / "count", script + ' "$@"\n', executable=True)
    site.compiler = write(site.top / "bin/c++", f'{script} {standin.CXX} "$@"\n', executable=True)
    for name, text in (("k.cpp", KERNEL), ("other.cpp", OTHER), ("own.h", "#define OWN 1\n")):
        standin.write(site.project / name, text)
    standin.write(site.project / "quiet.cpp", "#include <pto/quiet.hpp>\n")
    site.cmake(PROJECT)
    site.is_synced = False

    def bump(files):
        """Commits these files to pto-isa, and moves the pin there."""
        for name, text in files.items():
            if text is None:
                (site.isa / name).unlink()
            else:
                standin.write(site.isa / name, text)
        commit = standin.commit(site.isa)
        if site.is_synced:
            site.pin(f'[pins.pto-isa]\ncommit = "{commit}"\nremotes = ["{site.isa}"]\n', pto_isa=None)
            cli("sync")
        else:
            site.pin(pto_isa=commit)

    def use_sync():
        site.env.delenv("PTO_ISA_ROOT")
        site.is_synced = True
        bump({})

    def compiled(work, *args, **options):
        log.write_text("")
        site.result = work(*args, **options)
        return sorted(Path(word).name for word in log.read_text().split() if word.endswith((".cpp", ".cxx")))

    site.bump, site.use_sync, site.compiled = bump, use_sync, compiled
    site.counted = lambda *args, **options: site.built(f"-DCMAKE_CXX_COMPILER={site.compiler}", *args, **options)
    bump({"include/pto/quiet.hpp": "int quiet;\n"})
    return site


def value(number):
    return {VALUE: f"#pragma once\n#define PTO_VALUE {number}\n"}


def other(folder):
    return standin.call(folder.runtime, "other")[0]


@pytest.mark.parametrize(
    ("is_synced", "cached"), [(True, False), (False, True), exhaustive(True, True), exhaustive(False, False)]
)
def test_a_bump_compiles_only_what_read_a_changed_header(site, every_cmake, is_synced, cached):
    need("ccache")
    if is_synced:
        site.use_sync()
    site.cmake(PROJECT + COMMAND)
    folder = site.counted(*(CCACHE if cached else ()), tools=every_cmake)
    outputs = (folder.runtime, folder.path / "quiet.o")
    site.bump({**value(48), "include/pto/unrelated.hpp": "", "include/pto/stdint.h": ""})
    assert codes(site.guard().verify(*outputs)) == {("stale", "pto-isa")}
    assert site.compiled(folder.build) == ["k.cpp"] and folder.value() == 48
    site.guard().require(*outputs, *folder.path.rglob("*.cpp.o"))
    assert folder.rebuilt() == set()
    write("own.h", "#define OWN 2\n")  # the build tool still knows what a restamped object read
    assert site.compiled(folder.build) == ["other.cpp"] and other(folder) == 2


def test_a_restamped_output_is_the_one_that_a_fresh_build_gives(site):
    site.pin(head='sources = ["*.cpp", "*.h"]')
    site.cmake(PROJECT + COMMAND)
    folder = site.counted()
    site.bump({"README.md": "news"})
    assert site.compiled(folder.build) == []
    paths = [folder.runtime, folder.path / "quiet.o", *folder.path.rglob("*.cpp.o")]
    restamped = [path.read_bytes() for path in paths]
    shutil.rmtree(folder.path)
    site.counted()
    assert [path.read_bytes() for path in paths] == restamped


@pytest.mark.parametrize("cached", [False, exhaustive(True)], ids=["plain", "ccache"])
def test_a_header_that_a_bump_adds_or_removes_counts_where_it_would_be_found(site, cached):
    need("ccache")
    write("late/t.h", "#define T 1\n")
    tests = "#if __has_include(<pto/feature.hpp>)\n#define F 10\n#else\n#define F 0\n#endif\n"
    write("other.cpp", f'#include <t.h>\n{tests}extern "C" int other() {{ return T + F; }}\n')
    site.cmake(PROJECT + "target_include_directories(host_runtime PRIVATE late)")
    options = CCACHE if cached else ()
    folder, plain = site.counted(*options), site.built(*options, name="plain", guarded=False)
    for files, expected in (
        ({"include/t.h": "#define T 2\n"}, 2),
        ({"include/pto/feature.hpp": ""}, 12),
        ({"include/pto/feature.hpp": None}, 2),
    ):
        site.bump(files)
        assert "k.cpp" not in site.compiled(folder.build) and other(folder) == expected
    plain.build("--clean-first" if cached else "--verbose")
    assert other(plain) == 1


def test_after_a_bump_of_the_readme_a_fresh_folder_gets_every_object_from_ccache(site):
    need("ccache")
    shutil.rmtree(site.built(*CCACHE).path)
    site.bump({"README.md": "news"})
    folder = site.configure(*CCACHE)
    ccache_counts()
    folder.build()
    assert ccache_counts() == (2, 0)
    site.guard().require(folder.runtime)


def test_in_a_fresh_folder_ccache_does_not_hide_a_new_header(site):
    need("ccache")
    shutil.rmtree(site.built(*CCACHE).path)
    site.bump({"include/stdint.h": "#define other() other() { return 7; } int unused()\n"})
    assert other(site.built(*CCACHE)) == 7


def test_nor_that_a_tested_header_has_vanished(site):
    need("ccache")
    tests = (
        "#if __has_include(<pto/x.hpp>)\n#define X 1\n#ifdef NEVER\n#include <pto/x.hpp>\n#endif\n#else\n#define X 0\n"
    )
    write("other.cpp", tests + '#endif\nextern "C" int other() { return X; }\n')
    for text, expected in (("", 1), (None, 0)):
        site.bump({"include/pto/x.hpp": text})
        folder = site.built(*CCACHE)
        assert other(folder) == expected
        shutil.rmtree(folder.path)


def test_a_header_that_gcc_skipped_as_a_copy_of_another_counts_once_they_differ(site):
    need("ccache", "g++")
    once = "#pragma once\n#undef CHIP\n#define CHIP {}\n"
    site.bump({"include/pto/a3.hpp": once.format(3), "include/pto/a5.hpp": once.format(3)})
    write("other.cpp", '#include <pto/a3.hpp>\n#include <pto/a5.hpp>\nextern "C" int other() { return CHIP; }\n')
    folder = site.built(*CCACHE, "-DCMAKE_CXX_COMPILER=g++")
    site.bump({"include/pto/a5.hpp": once.format(5)})
    folder.build()
    assert other(folder) == 5


def test_a_shim_knows_what_went_into_a_precompiled_header(site):
    need("g++")
    write("pch.h", "#include <pto/pto-inst.hpp>\n")
    write("k.cpp", '// #include <cstdio>\n#include "pch.h"\nextern "C" int pto_isa() { return PTO_VALUE; }\n')
    for number in (40, 48):
        site.bump(value(number))
        compiler = (build.shim(site.guard(), "g++"), "-fPIC", f"-I{site.isa}/include")
        run(*compiler, "-x", "c++-header", "pch.h", "-o", "pch.h.gch")
        run(*compiler, "-c", "k.cpp", "-o", "k.o")
        run(*compiler, "-shared", "k.o", "-o", "k.so")
        assert standin.call("./k.so", "pto_isa") == [number]


SETTINGS = {
    "system headers": ("sloppiness = system_headers", ["ccache"]),
    "ignored headers": ("ignore_headers_in_manifest = {isa}/include", ["ccache"]),
    "dates": ("sloppiness = file_stat_matches,file_stat_matches_ctime", ["ccache"]),
    "depend mode": ("depend_mode = true\nsloppiness = system_headers", ["ccache"]),
    "a script before it": ("", ["./sloppy", "ccache"]),
    "a script around it": ("", ["./hiding"]),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_no_setting_of_ccache_hands_out_the_old_pins_code(site, tmp_path, name):
    need("ccache")
    setting, launcher = SETTINGS[name]
    write(tmp_path / "ccache/ccache.conf", setting.format(isa=site.isa) + "\n")
    site.env.setenv("CCACHE_NOHASHDIR", "1")
    for script, rest in (("sloppy", ""), ("hiding", "ccache")):
        write(script, f'#!/bin/sh\nexport CCACHE_SLOPPINESS=system_headers\nexec {rest} "$@"\n', executable=True)
    command = [*launcher, "c++", "-fPIC", "-isystem", f"{site.isa}/include", "-MD", "-c", "k.cpp", "-o", "k.o"]

    def built(compile_it):
        compile_it()
        run("c++", "-shared", "k.o", "-o", "k.so")
        return standin.call("./k.so", "pto_isa")[0]

    ways = (lambda: run(*command), lambda: build.wrap(site.guard(), command, check=True))
    assert [built(way) for way in ways] == [40, 40]
    site.bump(value(48))
    unguarded, guarded = map(built, ways)
    assert guarded == 48 and (unguarded == 40 or name == "depend mode")


def test_a_setting_on_ccaches_own_command_line_is_overruled_too(site):
    """ccache takes one there from 4.8 on. Since pinguard takes the word away, this runs with any."""
    need("ccache")
    command = ["ccache", "sloppiness=system_headers", "c++", "-fPIC", "-isystem", f"{site.isa}/include", "-c", "k.cpp"]
    for number in (40, 48):
        site.bump(value(number))
        build.wrap(site.guard(), [*command, "-o", "k.o"], check=True)
        run("c++", "-shared", "k.o", "-o", "k.so")
        assert standin.call("./k.so", "pto_isa") == [number]


def test_ccache_does_not_replay_a_precompiled_header_in_which_a_macro_changed(site):
    need("ccache")
    site.env.setenv("CCACHE_SLOPPINESS", "pch_defines,time_macros")
    site.pin(head='sources = ["*.cpp", "*.h"]')
    write("other.cpp", 'extern "C" int other() { return OWN; }\n')
    site.cmake(PROJECT + "target_precompile_headers(host_runtime PRIVATE own.h)")
    folder = site.built(*CCACHE)
    standin.write(site.project / "own.h", "#define OWN 2\n")
    folder.build()
    assert other(folder) == 2
    site.guard().require(folder.runtime)


@pytest.mark.parametrize("compiler", ["g++", exhaustive("clang++")])
def test_a_precompiled_headers_inputs_are_its_users_too(site, compiler):
    need(compiler)
    site.use_sync()
    write("k.cpp", '#include <pto/pto-inst.hpp>\nextern "C" int pto_isa() { return PTO_VALUE; }\n')
    site.cmake(PROJECT + "target_precompile_headers(host_runtime PRIVATE <pto/pto-inst.hpp>)")
    folder = site.built(f"-DCMAKE_CXX_COMPILER={compiler}")
    for files, expected in (({"README.md": "news"}, 40), (value(48), 48)):
        site.bump(files)
        folder.build()
        assert folder.value() == expected
        site.guard().require(folder.runtime)


NOT_RESTAMPED = {
    "a path in a -D": (["c++", "-c", "-DROOT={isa}/include"], "int a;"),
    "the assembler reads a file": (["c++", "-c"], 'asm(".incbin \\"own.h\\"");'),
    "a device pass": (["{cann}/bin/bisheng", "-c", "--cce-aicore-arch=dav-c220"], "int a;"),
    "a script": (["./script", "-c"], "int a;"),
    "Mach-O": (["clang++", "-target", "arm64-apple-macos11", "-c"], "int a;"),
}


@pytest.mark.parametrize("name", [None, *NOT_RESTAMPED])
def test_only_a_step_that_lists_all_it_reads_is_restamped(site, name, capfd):
    need("clang++")
    words, source = NOT_RESTAMPED.get(name, (["c++", "-c", "-I{isa}/include"], KERNEL))
    site.use_sync()
    site.env.setenv("PINGUARD_EXPLAIN", "1")
    write("a.cpp", source)
    write("script", '#!/bin/sh\nexec c++ "$@"\n', executable=True)
    for _ in range(2):
        site.bump({})
        places = {"isa": build.sync(site.guard())["pto-isa"], "cann": site.cann}
        capfd.readouterr()
        build.wrap(site.guard(), [*(word.format(**places) for word in words), "a.cpp", "-o", "a.o"], reuse=True)
    assert capfd.readouterr().err.startswith(f"pinguard: a.o: {'compiling' if name else 'restamping'}, since ")
    site.guard().require("a.o")


def test_a_restamp_is_judged_again(site):
    command = ["c++", "-c", f"-I{site.isa}/include", "k.cpp", "-o", "k.o"]
    build.wrap(site.guard(), command, reuse=True, check=True)
    site.pin('[[override]]\nwhen = { artifact = "kernel" }\npins = { pto-isa = false }\n')
    assert codes(rejection(build.wrap, site.guard(), command, reuse=True)) == {("shadowed", "pto-isa")}


def test_a_shim_restamps_under_a_makefile(site):
    rules = "libk.so: k.o other.o ; $(CXX) -shared $^ -o $@\nk.o other.o: $(CXX)\n"
    shim = f"CXX := $(shell pinguard shim --platform a2a3 {site.compiler})\n"
    write("Makefile", f"{shim}CXXFLAGS = -fPIC -I{site.isa}/include\n{rules}")
    run("make")
    site.bump(value(48))
    assert site.compiled(run, "make") == ["k.cpp"] and standin.call("./libk.so", "pto_isa") == [48]
    site.guard().require("libk.so")
    assert site.compiled(run, "make", "-B") == ["k.cpp", "other.cpp"]


def test_build_ext_restamps(site):
    extension = f'Extension("ops", ["k.cpp", "other.cpp"], include_dirs=["{site.isa}/include"])'
    command = 'pinguard.build.build_ext(pinguard.Guard("pins.toml", platform="a2a3"))'
    imports = "import pinguard\nfrom setuptools import Extension, setup\n"
    write("setup.py", f'{imports}setup(name="ops", ext_modules=[{extension}], cmdclass={{"build_ext": {command}}})')
    for name in ("CC", "CXX"):
        site.env.setenv(name, str(site.compiler))
    build_it = (sys.executable, "setup.py", "build_ext", "--inplace")
    run(*build_it)
    site.bump(value(48))
    assert site.compiled(run, *build_it) == ["k.cpp"]
    [module] = site.project.glob("ops.*so")
    assert standin.call(module, "pto_isa") == [48] and site.guard().verify(module).ok


def test_explain_says_in_one_line_why_each_step_runs(site):
    folder = site.built()
    before = site.pinned["pto-isa"][:12]
    site.bump(value(48))
    text = folder.build(env={**os.environ, "PINGUARD_EXPLAIN": "1"}).text
    move = f"pto-isa moved from {before} to {site.pinned['pto-isa'][:12]}"
    assert sorted(line for line in text.splitlines() if line.startswith("pinguard: ")) == [
        f"pinguard: k.cpp.o: compiling, since pto-isa's {VALUE} changed",
        "pinguard: libhost_runtime.so: linking, since CMakeFiles/host_runtime.dir/k.cpp.o changed",
        f"pinguard: other.cpp.o: restamping, since {move}",
    ]
    write("own.h", "#define OWN 2\n")
    assert "since" not in folder.build().text


def test_a_comment_in_a_pto_file_restamps_what_was_compiled_from_it(site):
    site.pin(head='sources = ["*.pto"]')
    ptoas = site.ptoas / "ptoas/bin/ptoas"
    write(ptoas, ptoas.read_text().replace('cat "$1"', 'grep -v ^// "$1"'), executable=True)

    def chain():
        build.wrap(site.guard(), [site.ptoas / "ptoas.sh", "add.pto", "-o", "add.cpp"], reuse=True, check=True)
        build.wrap(site.guard(), [site.count, *site.ccec(source="add.cpp", output="add.o")], reuse=True, check=True)

    chain()
    write("add.pto", Path("add.pto").read_text() + "// a comment\n")
    assert codes(site.guard().verify("add.o")) == {("stale", "sources")}
    assert site.compiled(chain) == []
    site.guard().require("add.o")


def test_a_touch_and_a_configure_do_not_compile_a_unit_with_a_configured_header(site, both_generators):
    write("made.h.in", "#define MADE 1\n")
    write("other.cpp", '#include "made.h"\n' + OTHER)
    site.cmake("configure_file(made.h.in made.h)\ninclude_directories(${CMAKE_BINARY_DIR})" + PROJECT)
    folder = site.counted(tools=both_generators)
    os.utime("own.h")
    run("cmake", folder.path)
    assert site.compiled(folder.build) == []
    assert next(folder.path.rglob("other.cpp.o")).stat().st_mtime_ns > os.stat("own.h").st_mtime_ns


def test_a_compile_that_writes_nothing_does_not_give_the_old_object_its_stamp(site):
    site.one_library("target_compile_options(host_runtime PRIVATE ${MORE})")
    folder = site.built()
    run("cmake", "-DMORE=-fsyntax-only", folder.path)
    assert folder.build(status=None).returncode and not list(folder.path.rglob("k.cpp.o"))


def test_a_file_that_names_the_date_is_compiled_at_each_touch(site):
    write("other.cpp", "const char *built = __DATE__ __TIME__;\n")
    folder = site.counted()
    os.utime("other.cpp")
    assert site.compiled(folder.build) == ["other.cpp"]


def test_the_objects_of_a_guarded_archive_keep_their_stamps_in_a_link_that_is_not_guarded(site):
    site.cmake(PROJECT.replace("SHARED", "STATIC") + "set_property(TARGET host_runtime PROPERTY COMPILE_OPTIONS -fPIC)")
    folder = site.built()
    run("c++", "-shared", "-Wl,--whole-archive", folder.path / "libhost_runtime.a", "-Wl,--no-whole-archive", "-ok.so")
    run("strip", "k.so")
    assert pinguard.read_stamps("k.so") and site.guard().verify("k.so").ok
    site.bump(value(48))
    assert codes(site.guard().verify("k.so")) == {("stale", "pto-isa")}
