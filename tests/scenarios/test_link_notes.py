"""What pinguard adds to a link: it grows with files plus objects, and changes no property of the output."""

import os
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import pinguard
from pinguard import build

import standin
from support import codes, exhaustive, need, run, write

HEADERS = [f"src/a-header-with-quite-a-long-name-{number}.h" for number in range(200)]


def size_of_notes(path):
    with open(path, "rb") as stream:
        return sum(one["sh_size"] for one in ELFFile(stream).iter_sections() if "pinguard" in one.name)


@pytest.fixture
def units(site):
    site.pin(head='sources = ["src"]')
    for name in HEADERS:
        write(name, f"// {name}\n")
    includes = "".join(f'#include "../{name}"\n' for name in HEADERS)
    return [write(f"src/unit{number}.c", f"{includes}int unit{number};\n") for number in range(8)]


def test_a_librarys_notes_name_each_file_once(site, units):
    targets = {"few": units[:1], "many": units}
    body = (
        f"add_library({name} SHARED {' '.join(map(str, some))})\npinguard_target({name})\n"
        for name, some in targets.items()
    )
    site.cmake("".join(body), languages="C")
    folder = site.built()
    few, many = (folder.path / f"lib{name}.so" for name in targets)
    assert size_of_notes(many) < 1.1 * size_of_notes(few) and os.path.getsize(many) < 1.2 * os.path.getsize(few)
    run("strip", many)
    site.guard().require(many)
    write(HEADERS[-1], "// edited")
    assert codes(site.guard().verify(many)) == {("stale", "sources")}


def test_so_do_those_of_a_wrapped_link(site, units):
    objects = [unit.with_suffix(".o").name for unit in units]
    for unit, name in zip(units, objects):
        build.wrap(site.guard(), ["cc", "-fPIC", "-c", unit, "-o", name], check=True)
    for name, some in (("few.so", objects[:1]), ("many.so", objects)):
        build.wrap(site.guard(), ["cc", "-shared", *some, "-o", name], check=True)
    assert os.path.getsize("many.so") < 1.2 * os.path.getsize("few.so")
    assert run("readelf", "-aW", "many.so").stderr == ""
    write(units[-1], "// edited")
    assert codes(site.guard().verify("many.so")) == {("stale", "sources")}


def test_two_contents_of_one_file_both_stay_in_merged_stamps(site):
    site.pin(head='sources = ["*.h"]')
    for number in (1, 2):
        write("t.h", f"// {number}\n")
        build.wrap(
            site.guard(), ["cc", "-c", write(f"{number}.c", '#include "t.h"\n'), "-o", f"{number}.o"], check=True
        )
    with pytest.warns(UserWarning, match="mixed|t.h changed since 1.o"):
        build.wrap(site.guard(waive=["mixed"]), ["cc", "-shared", "1.o", "2.o", "-o", "k.so"], check=True)
    assert ("mixed", "sources") in codes(site.guard().verify("k.so"))


@pytest.mark.parametrize("linker", ["bfd", exhaustive("gold"), "lld", exhaustive("mold")])
def test_an_archives_unused_member_leaves_no_source_in_the_library(site, linker):
    need(f"ld.{linker}")
    site.pin(head='sources = ["*.c"]')
    for name, text in (("main", "int used(); int f() { return used(); }"), ("used", "int used() { return 1; }")):
        write(f"{name}.c", text)
    write("unused.c", "int unused;")
    body = "add_library(parts STATIC used.c unused.c)\nadd_library(k SHARED main.c)\ntarget_link_libraries(k parts)\n"
    site.cmake(body + f"target_link_options(k PRIVATE -fuse-ld={linker} -Wl,--gc-sections)\npinguard_target(k)", "C")
    library = site.built("-DCMAKE_POSITION_INDEPENDENT_CODE=ON").path / "libk.so"
    stamped = {name for stamp in pinguard.read_stamps(library) for name in stamp["sources"]}
    assert stamped == {"CMakeLists.txt", "main.c", "used.c"}
    assert standin.call(library, "f") == [1] and run("readelf", "-aW", library).stderr == ""


@pytest.mark.parametrize(
    ("compiler", "flag", "properties"),
    [
        ("x86_64-linux-gnu-gcc", "-fcf-protection=full", "IBT, SHSTK"),
        ("aarch64-linux-gnu-gcc", "-mbranch-protection=standard", "BTI, PAC"),
        ("x86_64-linux-gnu-gcc", "-fcf-protection=none", None),
        ("aarch64-linux-gnu-gcc", "-mbranch-protection=none", None),
    ],
)
def test_a_library_has_the_properties_that_its_objects_give_it(site, compiler, flag, properties):
    need(compiler)
    site.pin(head='sources = ["k.c"]')
    write("k.c", "int k(int (*f)(void)) { return f() + 1; }")
    site.cmake("add_library(k SHARED k.c)\ntarget_link_options(k PRIVATE -nostdlib)\npinguard_target(k)", "C")
    folder = site.built(f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_C_FLAGS={flag}", "-DCMAKE_SYSTEM_NAME=Linux")
    notes = run("readelf", "-nW", Path(folder.path, "libk.so")).stdout
    assert properties in notes if properties else "feature:" not in notes
