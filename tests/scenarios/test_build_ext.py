"""Extensions that setup.py builds."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import KERNEL, VALUES, codes, exhaustive, need, run, without_programs, write

STALE = {("stale", "sources")}
SETUP = """
import os, shlex, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
import pinguard

class LikeTorch(build_ext):
    "Compiles through Ninja with $CXX, behind a ccache of its own choice."
    def build_extensions(self):
        def compile(sources, output_dir, include_dirs, **_):
            flags = " ".join("-I" + one for one in include_dirs)
            with open("build.ninja", "w") as rules:
                print("rule cxx", file=rules)
                print(" command = ccache", shlex.quote(os.environ["CXX"]), flags, "-fPIC -c $in -o $out", file=rules)
                print("build", output_dir + "/k.o: cxx", *sources, file=rules)
            subprocess.check_call(["ninja"])
            return [output_dir + "/k.o"]
        self.compiler.compile = compile
        super().build_extensions()

folders = [os.environ[name] + "/include" for name in ("PTO_ISA_ROOT", "ASCEND_HOME_PATH")]
guard = pinguard.Guard(platform="a2a3")
setup(name="k", py_modules=[], ext_modules=[Extension("k", ["k.cpp"], folders)], cmdclass={{"build_ext": {}}})
"""


def extension(status=0):
    result = run(sys.executable, "setup.py", "build_ext", "--inplace", status=status)
    return result.text if status else next(Path().absolute().glob("k.*.so"))


def test_a_machine_that_has_clang_and_no_gcc(site):
    need("clang", "clang++")
    without_programs(site, "gcc", "g++", "cc", "c++")
    site.env.setenv("CC", "clang")
    site.env.setenv("LDSHARED", "clang -shared")
    write("k.c", "int pto_isa(void) { return 1; }")
    write("setup.py", SETUP.format("pinguard.build.build_ext(guard)").replace("k.cpp", "k.c"))
    assert site.guard().verify(extension()).ok


@pytest.mark.parametrize("base", ["", exhaustive(", LikeTorch")], ids=["setuptools", "like-torch"])
def test_build_ext_rebuilds_after_a_move_or_a_hidden_edit_and_only_then(site, base):
    if "LikeTorch" in base:
        need("ccache")
    site.pin(head='sources = ["*.cpp"]')
    source = standin.write(Path("k.cpp").absolute(), VALUES)
    write("setup.py", SETUP.format("build_ext"))
    extension()
    site.move_isa()
    assert standin.call(extension(), "pto_isa") == [40]
    write("setup.py", SETUP.format(f"pinguard.build.build_ext(guard{base})"))
    built = extension()
    assert standin.call(built, "pto_isa", "cann") == [48, 900] and site.guard(strict=True).verify(built).ok
    date = next(Path("build").rglob("*.so")).stat().st_mtime_ns
    assert extension() and next(Path("build").rglob("*.so")).stat().st_mtime_ns == date
    site.link_cann("9.1.0")
    assert standin.call(extension(), "cann") == [910]
    standin.write(source, VALUES.replace("ACL_VALUE", "       11"))
    assert standin.call(extension(), "cann") == [11] and site.guard(strict=True).verify(built).ok
    site.pin(pto_isa=site.old)
    assert "off-pin" in extension(status=1)


GUARDED = SETUP.format("pinguard.build.build_ext(guard)")


def test_an_extension_whose_record_is_gone_follows_a_move_however_old_its_source_is(site):
    os.utime(write("k.cpp", VALUES), (1, 1))
    write("setup.py", GUARDED)
    extension()
    shutil.rmtree(next(Path("build").glob("temp*")))
    site.move_isa()
    assert standin.call(extension(), "pto_isa") == [48]


def test_a_kernel_among_the_objects_does_not_make_each_build_link_again(site):
    os.makedirs("objects")
    build.wrap(site.guard(), site.ccec(source="dev.cpp", output="objects/dev.o"), artifact="kernel", check=True)
    write("k.cpp", "int host() { return 1; }")
    write("setup.cfg", "[build_ext]\nbuild_temp = objects\n")
    write("setup.py", GUARDED.replace("folders)]", 'folders, extra_objects=["objects/dev.o"])]'))
    extension()
    date = next(Path("build").rglob("*.so")).stat().st_mtime_ns
    assert extension() and next(Path("build").rglob("*.so")).stat().st_mtime_ns == date


def test_with_no_sources_an_extension_is_linked_again_when_one_of_its_objects_is_stale(site):
    source = standin.write(Path("k.cpp").absolute(), VALUES)
    write("setup.py", GUARDED)
    extension()
    standin.write(source, VALUES.replace("ACL_VALUE", "       11"))
    assert standin.call(extension(), "cann") == [11]


@pytest.fixture
def own(site):
    """Edits own.h, keeping its size and date."""

    def edit(value):
        standin.write(Path("own.h").absolute(), f"#define OWN {value}\n")

    edit(1)
    standin.write(Path("k.cpp").absolute(), '#include "own.h"\nextern "C" int value() { return OWN; }\n')
    write("setup.py", GUARDED)
    site.pin(head='sources = ["k.cpp", "own.h", "setup.py"]')
    return edit


def test_a_glob_that_is_added_counts_after_one_build(site, own):
    site.pin(head='sources = ["k.cpp"]')
    extension()
    site.pin(head='sources = ["k.cpp", "own.h"]')
    built = extension()
    own(2)
    assert standin.call(built, "value") == [1] and codes(site.guard().verify(built)) == STALE
    assert standin.call(extension(), "value") == [2]


@pytest.mark.exhaustive
def test_a_new_rule_refuses_an_extension_that_is_built_already(site, own):
    extension()
    site.rule('forbid-flag = "-fPIC"')
    assert "-fPIC" in extension(status=1)


def test_setup_py_is_one_of_the_sources(site, own):
    write("own.h", "#ifndef OWN\n#define OWN 1\n#endif\n")
    built = extension()
    write("setup.py", GUARDED.replace("folders)", "folders, [('OWN', '5')])"))
    assert standin.call(built, "value") == [1] and codes(site.guard().verify(built)) == STALE
    assert standin.call(extension(), "value") == [5] and site.guard().verify(built).ok


def test_an_edit_of_setup_py_while_it_runs_is_not_taken_for_built(site, own):
    write("setup.py", GUARDED.replace("setup(name", "(lambda **o: (open(__file__, 'a').write('#'), setup(**o)))(name"))
    assert codes(site.guard().verify(extension())) == STALE


def test_the_copy_in_place_is_replaced_when_it_differs_and_only_then(site, own):
    built = extension()
    before = built.stat()
    run(sys.executable, "setup.py", "build_ext", "--inplace", "--force")
    own("x")
    extension(status=1)
    own(1)
    assert built.stat().st_ctime_ns == before.st_ctime_ns and site.guard().verify(built).ok
    extension()
    built.write_bytes(b"")
    assert standin.call(extension(), "value") == [1] and site.guard().verify(built).ok


def test_an_old_module_that_hides_the_new_one_is_named(site, own):
    old = extension()
    write("setup.py", GUARDED.replace("folders)", "folders, py_limited_api=True)"))
    assert f"{old.name} in place of the new k.abi3.so" in run(sys.executable, "setup.py", "build_ext", "-i").text


def test_the_libraries_of_setup_py_follow_a_move_in_one_build(site):
    standin.write(Path("l.cpp").absolute(), KERNEL)
    standin.write(Path("k.cpp").absolute(), 'extern "C" int pto_isa();\nextern "C" int value() { return pto_isa(); }')
    libraries = "libraries=[('l', dict(sources=['l.cpp'], include_dirs=folders))], py_modules"
    for script, commit, value in (
        (SETUP.format("build_ext"), site.old, 40),
        (SETUP.format("build_ext"), site.new, 40),
        (GUARDED, site.new, 48),
        (GUARDED, site.old, 40),
    ):
        write("setup.py", script.replace("py_modules", libraries))
        site.move_isa(commit)
        run(sys.executable, "setup.py", "build")
        built = next(Path("build").absolute().rglob("k.*.so"))
        assert standin.call(built, "value") == [value] and site.guard().verify(built).ok == (script == GUARDED)


def test_a_cache_folder_with_a_space_serves_a_base_that_quotes_cxx(site, own):
    need("ccache")
    site.env.setenv("XDG_CACHE_HOME", os.path.abspath("my cache"))
    write("setup.py", SETUP.format("pinguard.build.build_ext(guard, LikeTorch)"))
    assert standin.call(extension(), "value") == [1]
