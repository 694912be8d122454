"""Changes that no compiler or linker lists, for `wrap`, shims and `build_ext`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pinguard import build
from pinguard.shims.shim_project import Family

import standin
from support import cli, codes, exhaustive, need, rejection, run, write

RETURNS_TILE = 'extern "C" int value() { return TILE; }\n'
COMPILE = ["g++", "-shared", "-fPIC", "-o", "k.so"]


@pytest.fixture
def project(site):
    site.pin(head='sources = ["src", "Makefile", "*.py"]')
    write("src/k.cpp", RETURNS_TILE)
    return site


def value(path="k.so"):
    return standin.call(Path(path).absolute(), "value")[0]


def complaints(site, path="k.so"):
    return "".join(finding.detail() for finding in site.guard().verify(path).findings)


def reuse(site, command, **options):
    """Returns whether the output was written."""
    before = os.stat("k.so").st_ino if os.path.exists("k.so") else None
    build.wrap(site.guard(), command, reuse=True, check=True, **options)
    return os.stat("k.so").st_ino != before


def shim():
    return cli("shim", "--platform", "a2a3", "g++").stdout.strip()


def makefile(tile, compiler="$(shell pinguard shim --platform a2a3 g++)"):
    rules = "k.so: k.o ; $(CXX) -shared $^ -o $@\nk.o: src/k.cpp ; $(CXX) $(FLAGS) -c $< -o $@\n"
    write("Makefile", f"CXX := {compiler}\nFLAGS = -fPIC -MD -DTILE={tile}\n{rules}-include k.d\n")


@pytest.mark.parametrize("compiler", ["{now}", "{once}", exhaustive("ccache {now}")])
def test_an_edit_of_the_makefile_reaches_the_objects(project, compiler):
    if "ccache" in compiler:
        need("ccache")
    makefile(1, "g++")
    run("make")
    makefile(2, "g++")
    run("make")
    assert value() == 1
    for name in ("k.o", "k.so"):
        os.remove(name)
    compiler = compiler.format(now=f"$(shell {sys.executable} -m pinguard shim --platform a2a3 g++)", once=shim())
    makefile(1, compiler)
    run("make")
    for edit in (lambda: makefile(2, compiler), lambda: makefile("2 # a comment", compiler)):
        edit()
        assert "Makefile changed" in complaints(project)
        run("make")
        assert value() == 2 and not complaints(project)
    run("make", "--question")


@pytest.mark.parametrize("loss", ["damaged", exhaustive("killed")])
def test_an_object_whose_record_is_lost_is_compiled_again_after_an_edit_that_keeps_its_date(project, loss):
    makefile(1)
    run("make")
    store = Family(shim()).store
    if loss == "killed":
        store.begin(os.path.abspath("k.o"), "")
    for record in store.record_files() if loss == "damaged" else ():
        write(record, "damaged")
    standin.write(Path("src/k.cpp").absolute(), RETURNS_TILE.replace("TILE", "2"))
    run("make")
    assert value() == 2 and not complaints(project)


def test_a_link_alone_does_not_bless_old_objects(project):
    compiler = shim()
    makefile(1)
    run(compiler, "-fPIC", "-DTILE=1", "-c", "src/k.cpp", "-o", "k.o")
    makefile(2)
    write("src/new.cpp", "")
    run(compiler, "-shared", "k.o", "-o", "k.so")
    assert value() == 1 and "Makefile changed" in complaints(project) and "src/new.cpp appeared" in complaints(project)


def test_a_shim_refuses_the_sources_of_another_checkout(project):
    compiler, other = shim(), shutil.copytree(project.project, project.top / "other")
    refused = run(compiler, "-DTILE=1", "-c", "src/k.cpp", "-o", "k.o", cwd=other, status=1)
    assert f"run `pinguard shim` in {other}" in refused.text


def test_code_from_outside_the_project_warns_and_under_strict_fails(project):
    command = ["--platform", "a2a3", "--", *COMPILE, "-DTILE=1", write(project.top / "far/k.cpp", "// far\n")]
    assert "outside the project" in cli("wrap", *command).text
    assert "outside the project" in cli("wrap", "--strict", *command, status="fail").text


def test_a_header_that_comes_first_now_is_noticed_at_load_and_by_reuse(project):
    write("src/k.cpp", '#include "t.h"\n#include <features.h>\n' + RETURNS_TILE)
    write("src/common/t.h", "#define TILE 1\n")
    command = [*COMPILE, "-Isrc/a5", "-Isrc/common", "-Isrc/last", "src/k.cpp"]
    reuse(project, command)
    for name in ("src/last/t.h", "src/a5/other.h", "src/new.cpp", "src/config.json"):
        write(name, "#define TILE 3\n")
    assert not complaints(project) and not reuse(project, command)
    write("src/a5/t.h", "#define TILE 2\n")
    assert value() == 1 and "src/a5/t.h appeared" in complaints(project)
    assert reuse(project, command) and value() == 2 and not complaints(project)
    write("src/last/features.h", "")
    assert "src/last/features.h appeared" in complaints(project)


@pytest.mark.parametrize("options", [{}, {"reuse": True}], ids=["plain", "reuse"])
def test_a_copy_stands_for_its_original_and_an_old_one_is_refused(project, options):
    def compile():
        build.wrap(project.guard(), [*COMPILE, project.top / "stage/k.cpp"], check=True, **options)

    write("src/k.cpp", RETURNS_TILE.replace("TILE", "1"))
    shutil.copytree("src", project.top / "stage")
    compile()
    write("src/k.cpp", RETURNS_TILE.replace("TILE", "2"))
    assert value() == 1 and "src/k.cpp changed" in complaints(project)
    for _ in range(2):
        assert "stage/k.cpp is a copy of src/k.cpp" in rejection(compile).findings[0].reason
    shutil.copy2("src/k.cpp", project.top / "stage")
    compile()
    assert value() == 2 and not complaints(project)


def test_a_generated_source_under_reuse_counts_by_its_own_content(project):
    source = write("jit/k.cpp", RETURNS_TILE.replace("TILE", "1"))
    reuse(project, [*COMPILE, source])
    write("src/k.cpp", "// edited")
    assert not complaints(project) and not reuse(project, [*COMPILE, source])


def test_a_header_that_git_has_is_not_taken_for_a_copy_or_a_generated_one(project):
    write("vendor/tile.h", "#define TILE 1\n")
    run("git", "init", "-q")
    for is_tracked in (False, True):
        write("src/unread.h", "#define TILE 1\n")
        build.wrap(project.guard(), [*COMPILE, "-include", "vendor/tile.h", "src/k.cpp"], check=True)
        write("src/unread.h", f"// {is_tracked}")
        assert bool(complaints(project)) != is_tracked
        run("git", "add", "vendor")


def test_text_on_the_standard_input_is_never_reused(project):
    for tile in (1, 2):
        text = RETURNS_TILE.replace("TILE", str(tile))
        cli("wrap", "--platform", "a2a3", "--reuse", "--", *COMPILE, "-x", "c++", "-", input=text)
        assert value() == tile


def test_a_script_is_reused_only_while_its_variables_and_all_sources_are_the_same(project, monkeypatch):
    def runs(**options):
        Path("ran").unlink(missing_ok=True)
        command = [sys.executable, "-B", "-m", "src.gen"]
        options.setdefault("stdin", subprocess.DEVNULL)
        build.wrap(project.guard(), command, output="out.h", reuse=True, check=True, **options)
        return Path("ran").exists()

    script = "open('out.h', 'w').write('{}'); open('ran', 'w'); open('src/side.json', 'a').write('x')"
    write("src/gen.py", script.format(1))
    assert runs() and not runs() and not complaints(project, "out.h")
    write("src/gen.py", script.format(2))
    assert "src/gen.py changed" in complaints(project, "out.h")
    assert runs() and Path("out.h").read_text() == "2" and not runs()
    monkeypatch.setenv("TILE", "3")
    assert runs() and not runs()
    assert runs(stdin=None, input=b"text") and runs(stdin=None, input=b"text")
    project.pin(head="")
    assert runs() and runs()


def test_a_library_that_would_now_be_found_first_is_linked(project):
    for tile in (1, 2):
        archive = write(project.top / f"deps/{tile}/v.cpp", f"int tile() {{ return {tile}; }}").with_name("libv.a")
        build.wrap(project.guard(), ["g++", "-fPIC", "-c", "v.cpp", "-o", "v.o"], cwd=archive.parent, check=True)
        run("ar", "rcs", archive, "v.o", cwd=archive.parent)
    write("src/k.cpp", 'int tile();\nextern "C" int value() { return tile(); }\n')
    command = [*COMPILE, "src/k.cpp", "-L../deps/first", "-L../deps/current", "-lv"]
    for tile in (1, 2):
        standin.relink(project.top / "deps/current", str(tile))
        assert reuse(project, command) and value() == tile and not reuse(project, command)
    shutil.copytree(project.top / "deps/1", project.top / "deps/first")
    assert reuse(project, command) and value() == 1


def test_a_header_that_only_the_device_pass_reads_counts(project):
    need("clang++", "clang-check")  # the latter comes with the tool that bundles device code
    device = '#ifdef __HIP_DEVICE_COMPILE__\n#include "device.h"\n#else\n#define TILE 0\n#endif\n'
    write("src/k.cpp", device + "__attribute__((device)) int tile = TILE;\n")
    command = ["clang++", "-x", "hip", "--offload-arch=gfx900", "-nogpuinc", "-nogpulib"]
    command += [f"-I{project.cann}/include", f"-I{project.isa}/include", "-c", "src/k.cpp", "-o", "k.so"]
    write("src/device.h", "#define TILE 1\n")
    reuse(project, command)
    assert not reuse(project, command)
    write("src/device.h", f"#define TILE {int.from_bytes(b'MARK', 'little')}\n")
    assert b"MARK" not in Path("k.so").read_bytes() and "src/device.h changed" in complaints(project)
    assert reuse(project, command) and b"MARK" in Path("k.so").read_bytes()
    write("src/device.h", "#include <pto/pto-inst.hpp>\n#define TILE PTO_VALUE\n")
    assert ("shadowed", "pto-isa") in codes(rejection(reuse, project, command))


SETUP = """
from setuptools import Extension, setup
import pinguard, sys
sys.dont_write_bytecode = True
from src.settings.flags import OWN, LIBRARY
command = {{"build_ext": pinguard.build.build_ext(pinguard.Guard(platform="a2a3"))}}
setup(name="k", py_modules=[], cmdclass={}, ext_modules=[Extension("k", ["src/k.cpp"], define_macros=[("TILE", OWN)])],
      libraries=[("part", {{"sources": ["src/part.c"], "macros": [("PART", LIBRARY)]}})])
"""


@pytest.mark.parametrize("verb", ["build", "build_ext"])
def test_the_modules_that_setup_py_imports_count_for_extensions_and_libraries(project, verb):
    def built(own, library, verb=verb):
        write("src/settings/flags.py", f"OWN, LIBRARY = '{own}', '{library}'")
        before = [complaints(project, path) for path in Path().glob("build/lib*/k.*.so")]
        run(sys.executable, "setup.py", verb)
        return before, next(Path().glob("build/lib*/k.*.so"))

    write("src/k.cpp", 'extern "C" int part();\nextern "C" int value() { return TILE + part(); }\n')
    write("src/part.c", "int part(void) { return PART; }\n")
    write("setup.py", SETUP.format("{}"))
    assert [value(built(*numbers, "build")[1]) for numbers in ((1, 10), (2, 20))] == [11, 11]
    shutil.rmtree("build")
    write("setup.py", SETUP.format("command"))
    built(1, 10)
    for numbers in ((2, 10), (2, 20)):
        (before,), path = built(*numbers)
        assert "src/settings/flags.py changed" in before
        assert value(path) == sum(numbers) and not complaints(project, path)
