"""A path leads through a link, and that link is retargeted. No file is edited, and no date is new."""

import os

import pytest

from pinguard import build

import standin
from support import codes, need, run, write

STALE = {("stale", "sources")}


def value(path="./k.so"):
    return standin.call(path, "value")[0]


def two_versions(site, top):
    """In each, an object and a header beside the folder `sub`. `current` leads to the first, and `deep` into it."""
    for number in (1, 2):
        source = write(f"{top}/v{number}/sub/k.cpp", f'extern "C" int value() {{ return {number}; }}\n')
        write(f"{top}/v{number}/t.h", f"#define VALUE {number}\n")
        build.wrap(site.guard(), ["g++", "-fPIC", "-c", source, "-o", f"{top}/v{number}/k.o"], check=True)
    point_at(top, 1)


def point_at(top, number):
    for name, target in (("current", f"v{number}"), ("deep", f"v{number}/sub"), ("cur.h", f"v{number}/t.h")):
        standin.relink(top / name, target)


@pytest.mark.parametrize(
    ("cwd", "words"),
    [
        ("work", "../objs/current/k.o"),
        ("work", "../objs/deep/../k.o"),
        ("work", "@objects.rsp"),
        ("work", "script.ld"),
        ("work", "-Wl,--whole-archive thin.a -Wl,--no-whole-archive"),
        ("work", "-fuse-ld=lld ../objs/deep/../k.o"),
        ("objs/deep", "../k.o"),
        ("objs/deep/..", "k.o"),
    ],
)
def test_a_reused_link_follows(site, cwd, words):
    need(*(["ld.lld"] if "lld" in words else []))
    objects, output = site.project / "objs", site.project / "k.so"
    two_versions(site, objects)
    write("work/objects.rsp", "../objs/current/k.o")
    write("work/script.ld", "INPUT(../objs/current/k.o)")
    run("ar", "rcT", "thin.a", objects / "current/k.o", cwd="work")
    for number in (1, 2):
        point_at(objects, number)
        build.wrap(site.guard(), ["g++", "-shared", *words.split(), "-o", output], reuse=True, check=True, cwd=cwd)
        assert value() == number


@pytest.mark.parametrize(
    ("link", "target", "header"),
    [
        ("project/build/inc", "../src/current", "build/inc/t.h"),
        ("project/build/inc", "../src", "build/inc/current/t.h"),
        ("project/build/t.h", "../src/current/t.h", "build/t.h"),
        ("project/build/t.h", "../src/cur.h", "build/t.h"),
        ("project/build/inc", "../src/deep", "build/inc/../t.h"),
        ("project/build/inc", "../src/deep/..", "build/inc/t.h"),
        ("outside", "project/src/current", "../outside/t.h"),
    ],
)
def test_a_load_notices_a_link_among_the_sources_behind_another(site, link, target, header):
    site.pin(head='sources = ["src"]')
    two_versions(site, site.project / "src")
    os.mkdir("build")
    os.symlink(target, site.top / link)
    write("src/main.cpp", 'extern "C" int value() { return VALUE; }\n')
    command = ["g++", "-shared", "-include", header, "src/main.cpp", "-o", "k.so"]
    build.wrap(site.guard(), command, reuse=True, check=True)
    site.guard().require("k.so")
    point_at(site.project / "src", 2)
    assert value() == 1 and codes(site.guard().verify("k.so")) == STALE
    build.wrap(site.guard(), command, reuse=True, check=True)
    assert value() == 2 and site.guard().verify("k.so").ok


def test_so_does_a_load_from_a_cmake_folder(site, both_generators):
    site.pin(head='sources = ["src"]')
    two_versions(site, site.project / "src")
    write("src/main.cpp", '#include <t.h>\nextern "C" int value() { return VALUE; }\n')
    site.cmake("""
        file(CREATE_LINK ${CMAKE_SOURCE_DIR}/src/current ${CMAKE_BINARY_DIR}/inc SYMBOLIC)
        add_library(host_runtime SHARED src/main.cpp)
        target_include_directories(host_runtime PRIVATE ${CMAKE_BINARY_DIR}/inc)
        pinguard_target(host_runtime)
    """)
    folder = site.built(tools=both_generators)
    point_at(site.project / "src", 2)
    assert value(folder.runtime) == 1 and codes(site.guard().verify(folder.runtime)) == STALE
    folder.build()
    assert value(folder.runtime) == 2 and site.guard().verify(folder.runtime).ok


def test_a_command_follows_a_link_to_another_steps_older_output(site, both_generators):
    for number in (1, 2):
        write(f"k{number}.cpp", f'extern "C" int value() {{ return {number}; }}\n')
    site.cmake("""
        foreach(name k1 k2)
          file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/${name})
          pinguard_command(OUTPUT ${name}/k.o COMMAND g++ -fPIC -c ${CMAKE_SOURCE_DIR}/${name}.cpp -o ${name}/k.o)
        endforeach()
        pinguard_command(OUTPUT k.so COMMAND g++ -shared current/k.o -o k.so DEPENDS k1/k.o k2/k.o)
        add_custom_target(kernels ALL DEPENDS k.so)
    """)
    folder = site.configure(tools=both_generators)
    for number in (1, 2):
        standin.relink(folder.path / "current", f"k{number}")
        folder.build()
        assert value(folder.path / "k.so") == number
