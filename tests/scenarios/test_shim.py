"""Builds that know nothing of pinguard: Makefiles, and whatever puts a cache in front of $CXX."""

import os
import shutil
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, VALUES, ccache_counts, cli, codes, exhaustive, need, rejection, run, write

MAKEFILE = """
CPPFLAGS = -I$(PTO_ISA_ROOT)/include -I$(ASCEND_HOME_PATH)/include
libk.so: k.o
\t$(CXX) -shared $^ -o $@
k.o: k.cpp $(wildcard $(CXX))
\t$(FRONT) $(CXX) $(CPPFLAGS) -fPIC -c k.cpp
"""


def shim(site, compiler="g++"):
    return build.shim(site.guard(), compiler, artifact="runtime")


def make(compiler, *args):
    run("make", f"CXX={compiler}", *args)
    return standin.call(Path("libk.so").absolute(), "pto_isa", "cann")


@pytest.fixture
def makefile(site):
    standin.write(Path("k.cpp").absolute(), VALUES)
    write("Makefile", MAKEFILE)
    return site


def test_make_follows_moves_there_and_back(makefile):
    site = makefile
    assert make("g++") == [40, 900]
    site.move_isa()
    assert make("g++") == [40, 900]
    first = cli("shim", "--platform", "a2a3", "--artifact", "runtime", "g++").stdout.strip()
    assert make(first) == [48, 900] and site.guard(strict=True).verify("libk.so").ok
    run("make", "-q", f"CXX={shim(site)}")
    site.link_cann("9.1.0")
    assert "run `pinguard shim` again" in run("make", "-B", f"CXX={first}", status="fail").text
    assert shim(site) != first and make(shim(site)) == [48, 910]
    site.link_cann("9.0.0")
    assert shim(site) == first and make(first) == [48, 900]


@pytest.mark.parametrize(
    "setting", ["CCACHE_COMPILERCHECK=mtime", exhaustive("CCACHE_COMPILERCHECK=none"), exhaustive("CCACHE_NODIRECT=1")]
)
def test_a_ccache_in_front_never_replays_an_old_stamp_or_record(site, setting):
    need("ccache")
    site.env.setenv(*setting.split("="))
    site.pin(head='sources = ["*.cpp"]')

    def rebuild(comment, *flags):
        standin.write(Path("k.cpp").absolute(), f"int f() {{ return 1; }} // {comment}\n")
        compiler = shim(site)
        for path in Path(compiler).parent.parent.glob("latest"):
            os.utime(path, (standin.LONG_AGO, standin.LONG_AGO))  # or ccache's direct mode is off for a second
        ccache_counts()
        run("ccache", compiler, *flags, "-c", "k.cpp", "-o", "k.o")
        assert site.guard().verify("k.o").ok and set(flags) <= set(pinguard.read_stamps("k.o")[0]["flags"])
        return ccache_counts()

    assert (rebuild("one"), rebuild("one"), rebuild("two")) == ((0, 1), (1, 0), (0, 1))
    site.link_cann("9.1.0")
    assert rebuild("two") == rebuild("two", "-DUNUSED") == (0, 1)


def test_sccache_in_front_follows_a_move(makefile, sccache):
    write("k.cpp", 'extern "C" int pto_isa() { return 1; }\nextern "C" int cann() { return 2; }')
    for version in ("9.0.0", "9.1.0"):
        makefile.link_cann(version)
        assert make(shim(makefile), "FRONT=sccache") == [1, 2] and makefile.guard().verify("libk.so").ok


def test_sccache_in_front_follows_an_edit_of_a_comment(makefile, sccache):
    makefile.pin(head='sources = ["*.cpp"]')
    for comment in ("one", "two"):
        write("k.cpp", f"{VALUES}// {comment}")
        assert make(shim(makefile), "FRONT=sccache") == [40, 900] and makefile.guard().verify("libk.so").ok


def test_a_ccache_behind_hits_after_a_move_back(makefile):
    need("ccache")
    site = makefile
    for commit, value in ((site.old, 40), (site.new, 48), (site.old, 40)):
        site.move_isa(commit)
        ccache_counts()
        assert make(shim(site, ["ccache", "g++"])) == [value, 900]
    assert ccache_counts() == (1, 0)


@pytest.mark.parametrize(
    "question",
    ["--version", "-dumpversion", "-dumpfullversion", "-v", "-E -x c++ k.cpp", "-M k.cpp", "-print-file-name=libc.so",
     "-Wl,--version", "-fsyntax-only k.cpp", "-c k.cpp -o /dev/null", "-S k.cpp -o -"],
)  # fmt: skip
def test_questions_pass_through(site, question):
    write("k.cpp", "int f() { return 1; }")
    plain, before = run("/usr/bin/env", shutil.which("g++"), *question.split()), set(os.listdir())
    assert run(shim(site), *question.split()).stdout == plain.stdout
    assert cli("wrap", "--platform", "a2a3", "--", "g++", *question.split()).stdout == plain.stdout
    assert set(os.listdir()) == before


def test_outputs_that_the_command_does_not_name_are_stamped(site):
    write("a.cpp", "int f(); int main() { return f(); }")
    write("b.cpp", "int f() { return 3; }")
    compiler = shim(site)
    run(compiler, "-O1", "-c", "a.cpp", "b.cpp")
    run(compiler, "a.o", "b.o")
    run("./a.out", status=3)
    assert site.guard(strict=True).verify("a.o", "b.o", "a.out").ok
    write("b.cpp", "wrong")
    assert "error" in run(compiler, "-c", "a.cpp", "b.cpp", status=1).stderr


def test_what_standard_input_includes_is_checked_and_preprocessed_text_is_doubted(site):
    compiler = shim(site)
    words = ["-x", "c++", "-c", "-", "-o", "k.o"]
    assert "shadowed" in run(compiler, f"-I{site.cann}/include", *words, input=KERNEL, status=1).text
    run(compiler, f"-I{site.isa}/include", *words, input=KERNEL)
    run(compiler, f"-I{site.cann}/include", "-E", write("k.cpp", KERNEL), "-o", "k.ii")
    assert "which headers it read is unknown" in run(compiler, "-c", "k.ii", status="fail").text


def test_a_shim_needs_no_environment_and_may_be_on_path(site):
    compiler = shim(site, "bisheng")
    site.env.setenv("PATH", f"{os.path.dirname(shim(site))}:{os.environ['PATH']}")
    again = shim(site)
    site.env.delenv("ASCEND_HOME_PATH")
    site.env.delenv("PTO_ISA_ROOT")
    write("k.cpp", 'extern "C" int ccec() { return CCEC_VALUE; }')
    run(compiler, "-c", "k.cpp")
    run("g++", "-shared", "k.o", "-o", "k.so")
    assert standin.call(Path("k.so").absolute(), "ccec") == [900] and again == shutil.which("g++")


def test_no_shim_for_a_toolchain_off_its_pins_or_a_compiler_that_is_not_there(site):
    assert "cannot run nope: it is not on PATH" in cli("shim", "--platform", "a5", "nope", status=2).text
    site.pin(pto_isa=site.new)
    assert codes(rejection(shim, site)) == {("off-pin", "pto-isa")}


@pytest.mark.parametrize("words", ["p.h -o p.h.gch", "-c p.h", "-x c++-header p.h"])
def test_a_precompiled_header_gets_its_usual_name(site, words):
    write("p.h", KERNEL)
    assert run(shim(site), f"-I{site.isa}/include", *words.split()).text == "" and site.guard().verify("p.h.gch").ok
    assert "shadowed" in run(shim(site), f"-I{site.cann}/include", *words.split(), status=1).text


@pytest.mark.parametrize("change", ["a rename", "a rename and an edit", "a rename and a move"])
@pytest.mark.parametrize(("archiver", "library"), [("rcs", "libparts.a"), exhaustive("rcsT", "-L. -lparts")])
def test_the_link_names_the_member_that_ar_has_kept(site, change, archiver, library):
    site.pin(head="" if "move" in change else 'sources = ["*.cpp", "*.h"]')
    write("v.h", "#define VALUE 1")
    write("k.cpp", 'int part();\nextern "C" int value() { return part(); }')

    def built(name, number, status=0):
        compiler = shim(site)
        write(f"{name}.cpp", f'#include "v.h"\nint part() {{ return {number}; }}')
        run(compiler, "-fPIC", "-c", f"{name}.cpp", "k.cpp")
        run("ar", archiver, "libparts.a", f"{name}.o")
        return run(compiler, "-shared", "k.o", *library.split(), "-o", "k.so", status=status).text

    built("old", 1)
    os.remove("old.cpp")
    if "edit" in change:
        write("v.h", "#define VALUE 2")
    if "move" in change:
        site.move_isa()
    said = built("new", 2, status=1)
    assert "its member old.o" in said and "new.o" not in said and "remove libparts.a and build again" in said
    run("g++", "-shared", "k.o", "libparts.a", "-o", "plain.so")
    assert standin.call("./plain.so", "value") == [1]
    os.remove("libparts.a")
    built("new", 2)
    assert standin.call("./k.so", "value") == [2] and site.guard().verify("k.so").ok


def test_the_fix_for_a_checkout_of_pto_isa_that_is_not_pinned_is_to_pin_it(site):
    site.pin(pto_isa=None)
    [finding] = rejection(site.kernel).findings
    assert finding.code == "shadowed" and finding.fix.startswith("pin it") and finding.fix.endswith(str(site.isa))
    site.pin(pto_isa=site.old)
    assert site.guard().verify(site.kernel()).ok


@pytest.mark.parametrize("is_a_clone", [True, False])
def test_so_is_that_for_a_clone_in_the_project_and_for_an_unpacked_archive(site, is_a_clone):
    site.pin(pto_isa=None)
    copy = site.project / "third_party/isa" if is_a_clone else site.top / "isa-main"
    run("git", "clone", "-q", site.isa, copy)
    if not is_a_clone:
        run("rm", "-rf", copy / ".git")
    command = [str(word).replace(str(site.isa), str(copy)) for word in site.ccec()]
    [finding] = rejection(build.wrap, site.guard(), command).findings
    assert finding.fix.startswith("pin it" if is_a_clone else f"replace {copy} with a git clone")


def test_make_goes_on_when_a_file_that_was_embedded_is_gone(site):
    shim = cli("shim", "--platform", "a2a3", "--", "c++").stdout.strip()
    write("Makefile", f"h.o: h.cpp\n\t{shim} -MD -c h.cpp -o h.o\n-include h.d\n")
    for name in ("first.bin", "second.bin"):
        write("h.cpp", f'asm(".data\\n.incbin \\"{name}\\"\\n.text");')
        data = write(name, f"the bytes of {name}")
        run("make")
        assert data.read_bytes() in (site.project / "h.o").read_bytes()
        data.unlink()
