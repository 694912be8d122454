"""What a step gives no evidence of is refused, and each refusal's fix works."""

import os
import shutil
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, codes, exhaustive, need, rejection, run, variants, write

UNVERIFIED, SHADOWED = {("unverified", "unverified")}, {("shadowed", "pto-isa")}
HELPER = "static inline void ptoas_auto_sync_tail() {}\n"
GENERATED = HELPER + 'extern "C" int ptoas() { return PTOAS_VALUE; }\n'


def script(site, text, guard=None, **options):
    write("k.cpp", KERNEL)
    write("build.sh", text)
    return build.wrap(guard or site.guard(), ["sh", "build.sh"], output="k.so", check=True, **options)


def compiles(compiler, include):
    return f"{compiler} -shared -fPIC -I{include} k.cpp -o k.so"


@pytest.fixture
def old_checkout(site):
    old = shutil.copytree(site.isa, site.top / "old")
    site.move_isa()
    return old


@pytest.mark.parametrize("compiler", ["clang++", "$ASCEND_HOME_PATH/bin/ccec", exhaustive("ccache clang++")])
def test_a_scripts_compiler_reports_the_old_checkout(site, old_checkout, compiler):
    need(*(word for word in compiler.split() if "$" not in word))
    for _ in range(2):  # the second is a hit
        for include in (old_checkout / "include", site.cann / "include"):
            text = f"{compiler} -c -fPIC -I{include} k.cpp -o k.o && c++ -shared k.o -o k.so"
            assert codes(rejection(script, site, text)) == SHADOWED and not Path("k.so").exists()
    run("sh", "-c", compiles(compiler, old_checkout / "include"))
    assert standin.call("./k.so", "pto_isa") == [40]
    script(site, compiles(compiler, site.isa / "include"), site.guard(strict=True))
    assert standin.call("./k.so", "pto_isa") == [48] and site.guard().require("k.so").ok


@pytest.mark.parametrize(
    ("folder", "include", "found"),
    [
        (".", "../pto-isa/include", None),
        ("a/b", "../../../pto-isa/include", None),
        ("a/b", "../../../old/include", SHADOWED),
        ("../old", "include", UNVERIFIED),
    ],
)
def test_a_relative_name_in_a_report(site, old_checkout, folder, include, found):
    os.makedirs("a/b")
    text = f"cd {folder}; {site.cann}/bin/ccec -shared -I{include} {site.project}/k.cpp -o {site.project}/k.so"
    if found:
        assert codes(rejection(script, site, text)) == found
        text = text.replace(f"-I{include}", f"-I{site.isa}/include")
    script(site, text)
    assert standin.call("./k.so", "pto_isa") == [48]


def test_a_script_with_gcc_is_refused_until_its_compiler_is_a_shim(site, old_checkout):
    text = compiles("${CXX:-g++}", "$ISA/include")
    site.env.setenv("ISA", str(old_checkout))
    report = rejection(script, site, text)
    assert codes(report) == UNVERIFIED and "pinguard shim" in report.findings[0].fix
    site.env.setenv("CXX", build.shim(site.guard(), "g++"))
    assert "shadowed" in cli("wrap", "--platform", "a2a3", "--output", "k.so", "--", "sh", "build.sh", status=1).stderr
    site.env.setenv("ISA", str(site.isa))
    script(site, text, site.guard(strict=True))
    assert standin.call("./k.so", "pto_isa") == [48] and site.guard().require("k.so").ok


@pytest.mark.parametrize(("compiler", "found"), [("g++", UNVERIFIED), ("../cann/bin/ccec", SHADOWED)])
def test_a_script_that_is_told_its_compiler_is_still_a_script(site, old_checkout, compiler, found):
    write("k.cpp", KERNEL)
    command = ["sh", write("build.sh", compiles("$1", "$2/include")), compiler, old_checkout]
    assert run(*command) and standin.call("./k.so", "pto_isa") == [40]
    assert codes(rejection(build.wrap, site.guard(), command, output="k.so")) == found


def test_a_waiver_is_needed_at_the_build_only_and_each_time(site):
    text = compiles("g++", site.isa / "include")
    with pytest.warns(UserWarning, match="no compiler reported"):
        script(site, text, site.guard(waive=["unverified"]), reuse=True)
    assert site.guard(strict=True).require("k.so").ok
    assert codes(rejection(script, site, text, reuse=True)) == UNVERIFIED


@pytest.mark.filterwarnings("error")
def test_with_no_git_pin_only_strict_refuses_a_script_with_gcc(site):
    site.pin(pto_isa=None)
    text = compiles("g++", site.cann / "include")
    script(site, text)
    assert codes(rejection(script, site, text, site.guard(strict=True))) == UNVERIFIED


def make(site, compiler="$ASCEND_HOME_PATH/bin/ccec", goal="k.so", **options):
    """The Makefile's rules do not name the headers."""
    site.env.setenv("CXX", os.path.expandvars(compiler))
    output = "out" if goal == "install" else "k.so"
    build.wrap(site.guard(), ["make", goal], output=output, check=True, **options)
    return standin.call("out/k.so" if goal == "install" else "./k.so", "pto_isa")


@pytest.fixture
def makefile(site):
    write("k.cpp", KERNEL)
    write("other.cpp", "int other() { return 1; }")
    rules = (
        "k.so: obj/other.o $(PART); $(CXX) -shared -Wl,--whole-archive $^ -Wl,--no-whole-archive $(STRIP) -o $@",
        f"obj/%.o: %.cpp; mkdir -p obj && $(CXX) -c -fPIC -I{site.isa}/include $< -o $@",
        "obj/libk.a: obj/k.o; ar rcs $@ $< && rm $<",
        "obj/libk.so: obj/k.o; $(CXX) -shared $< -o $@ && rm $<",
        "install: k.so; mkdir -p out && cp k.so out",
    )
    write("Makefile", "PART ?= obj/k.o\n.SECONDARY:\n" + "\n".join(rules) + "\n")


@pytest.mark.filterwarnings("ignore:.*held files that may be yours")
@variants(
    ("part", "strip", "goal"),
    quick=[("obj/k.o", "", "k.so"), ("obj/libk.a", "-s", "install")],
    every=[("obj/k.o", "", "k.so"), ("obj/libk.a", "-s", "install"), ("obj/libk.so", "-Wl,--no-as-needed", "k.so")],
)
def test_a_script_that_keeps_its_objects_across_a_move(site, makefile, part, strip, goal):
    site.env.setenv("PART", part)
    compiler = "$ASCEND_HOME_PATH/bin/ccec"
    site.env.setenv("STRIP", f"{strip} {part}" if part.endswith(".so") else strip)
    assert make(site, compiler, goal) == [40]
    site.move_isa()
    write("other.cpp", "int other() { return 2; }")
    report = rejection(make, site, compiler, goal)
    assert codes(report) == UNVERIFIED and f"has code of {part}" in report.findings[0].reason
    assert run("make", "-W", "other.cpp") and standin.call("./k.so", "pto_isa") == [40]
    run("rm", "-r", "obj", "k.so")
    assert make(site, compiler, goal, scratch="obj") == [48]


def test_a_scripts_first_run_finds_objects_from_before_pinguard(site, makefile):
    site.env.setenv("CXX", f"{site.cann}/bin/ccec")
    run("make")
    site.move_isa()
    write("other.cpp", "int other() { return 2; }")
    assert run("make") and standin.call("./k.so", "pto_isa") == [40]
    write("other.cpp", "int other() { return 3; }")
    assert "has code of obj/k.o" in rejection(make, site).findings[0].reason
    shutil.rmtree("obj")
    assert make(site, build.shim(site.guard(), "c++")) == [48]


def test_a_script_in_a_pinguard_command_that_keeps_its_objects(site, makefile):
    site.env.setenv("CXX", f"{site.cann}/bin/ccec")
    steps = f'make -C {site.project} -W other.cpp && cp {site.project}/k.so "$1"'
    write("build.sh", steps)
    site.cmake(f"""
        pinguard_command(OUTPUT k.elf COMMAND sh {site.project}/build.sh ${{CMAKE_BINARY_DIR}}/k.elf)
        add_custom_target(k ALL DEPENDS k.elf)
    """)
    folder = site.built()
    site.move_isa()
    assert "obj/k.o, which is from before this run" in folder.build(status="fail").text
    assert standin.call("./k.so", "pto_isa") == [40]
    write("build.sh", f"rm -rf {site.project}/obj; {steps}")
    assert folder.build() and standin.call(folder.path / "k.elf", "pto_isa") == [48]


def test_a_script_that_only_copies_an_old_library(site):
    site.pin(pto_isa=None)
    write("v.cpp", '#include <acl/acl.h>\nextern "C" int cann() { return ACL_VALUE; }')
    text = f"[ -e libv.so ] || g++ -shared -I{site.cann}/include v.cpp -o libv.so; strip libv.so -o k.so"
    run("sh", "-c", text)
    site.link_cann("9.1.0")
    assert run("sh", "-c", text) and standin.call("./k.so", "cann") == [900]
    assert "has code of libv.so" in rejection(script, site, text).findings[0].reason
    script(site, f"rm libv.so; {text}")
    assert standin.call("./k.so", "cann") == [910]


def test_an_equal_object_that_a_script_does_not_open_is_no_alarm(site):
    ccec = f"{site.cann}/bin/ccec"
    run(ccec, f"-I{site.isa}/include", "-c", write("k.cpp", KERNEL), "-o", "k.o")
    for _ in range(2):
        script(site, compiles(ccec, site.isa / "include"))
        site.move_isa()
    assert standin.call("./k.so", "pto_isa") == [48]


def test_a_scripts_precompiled_header(site):
    site.pin(pto_isa=None)
    write("own.h", "#define OWN 1\n")
    write("own.cpp", '#include "own.h"\nextern "C" int own() { return OWN; }')
    precompile, text = ["g++", "-fPIC", "own.h", "-o", "own.h.gch"], "g++ -shared -fPIC own.cpp -o k.so"
    run(*precompile)
    write("own.h", "#define OWN 2\n")
    assert run("sh", "-c", text) and standin.call("./k.so", "own") == [1]
    assert "remove it" in rejection(script, site, text).findings[0].fix
    build.wrap(site.guard(), precompile, check=True)
    script(site, text)
    assert standin.call("./k.so", "own") == [2]
    write("own.h", "#define OWN 3\n")
    assert codes(rejection(site.guard().require, "k.so")) == {("stale", "sources")}
    assert codes(rejection(script, site, text)) == {("stale", "sources")}


def test_a_script_that_finds_another_ptoas_on_path(site):
    other = standin.make_ptoas(site.top / "other", "0.50") / "ptoas/bin"
    site.env.setenv("PATH", f"{other}:{os.environ['PATH']}")
    write("in.pto", GENERATED)
    text = f"ptoas in.pto -o out.cpp && {site.cann}/bin/ccec -shared out.cpp -o k.so"
    assert run("sh", "-c", text) and standin.call("./k.so", "ptoas") == [50]
    report = rejection(script, site, text)
    assert codes(report) == {("shadowed", "ptoas")}
    script(site, text.replace("ptoas", report.findings[0].fix.removeprefix("run "), 1))
    assert standin.call("./k.so", "ptoas") == [57]


def test_a_script_that_reads_torch_npus_copy_of_canns_header(site):
    package = site.top / "site-packages/torch_npu/include"
    copies = write(package / "third_party/acl/inc/acl/acl.h", "#define ACL_VALUE 700\n").parent.parent
    write(package / "torch_npu/npu.h", '#include "third_party/acl/inc/acl/acl.h"\n#undef ACL_VALUE\n')
    write("v.cpp", '#include <torch_npu/npu.h>\n#include <acl/acl.h>\nextern "C" int cann() { return ACL_VALUE; }')
    text = f"{site.cann}/bin/ccec -shared -I{package} -I{{}} -I{{}} v.cpp -o k.so"
    wrong = text.format(copies, site.cann / "include")
    assert run("sh", "-c", wrong) and standin.call("./k.so", "cann") == [700]
    assert codes(rejection(script, site, wrong)) == {("shadowed", "cann")}
    script(site, text.format(site.cann / "include", copies))
    assert standin.call("./k.so", "cann") == [900]


@pytest.mark.parametrize("builder", ["wrap", "cmake"])
def test_the_file_of_an_incbin_counts_with_no_sources_key(site, builder):
    directive = '".incbin \\"table.bin\\""' if builder == "wrap" else '".incbin \\"" NAME "\\""'
    source = f"""
        asm(".pushsection .rodata\\ntable: " {directive} "\\n.popsection");
        extern "C" __attribute__((visibility("hidden"))) const char table[];
        extern "C" int first() {{ return table[0] - '0'; }}
        // "notes.txt" is not embedded
    """
    write("t.cpp", source)
    write("table.bin", "1 and more")
    write("notes.txt", "some notes")
    definition = f'target_compile_definitions(t PRIVATE NAME="{site.project}/table.bin")'
    site.cmake(f"add_library(t SHARED t.cpp)\npinguard_target(t)\n{definition}")
    folder = site.configure() if builder == "cmake" else None
    library = folder.path / "libt.so" if folder else site.project / "libt.so"
    command = ["c++", "-shared", "-fPIC", "t.cpp", "-o", library]
    rebuild = folder.build if folder else lambda: build.wrap(site.guard(), command, check=True)
    rebuild()
    write("notes.txt", "other notes")
    assert site.guard().require(library).ok
    write("table.bin", "2 and more")
    assert standin.call(library, "first") == [1]
    assert codes(rejection(site.guard().require, library)) == {("stale", "sources")}
    rebuild()
    assert standin.call(library, "first") == [2] and site.guard().require(library).ok


def test_a_shim_mends_a_script_that_keeps_its_objects(site, makefile):
    make(site)
    site.move_isa()
    write("other.cpp", "int other() { return 2; }")
    assert "pinguard shim" in rejection(make, site).findings[0].fix
    shutil.rmtree("obj")
    assert make(site, build.shim(site.guard(), "c++")) == [48]


@pytest.mark.parametrize(("head", "stateless"), [('third-party = ["obj"]', False), ("", True)])
def test_an_old_object_that_the_user_answers_for(site, makefile, head, stateless):
    make(site)
    site.pin(head=head)
    write("other.cpp", "int other() { return 2; }")
    assert make(site, stateless=stateless) == [40]


def test_a_kept_scratch_folder_needs_no_new_report(site, makefile):
    site.pin(head='sources = ["*.cpp", "Makefile"]')
    make(site, scratch="obj")
    compiled = os.stat("obj/k.o").st_mtime_ns
    assert make(site, scratch="obj") == [40] and os.stat("obj/k.o").st_mtime_ns == compiled


def test_old_objects_that_a_script_does_not_take_are_no_alarm(site):
    ccec = f"{site.cann}/bin/ccec -I{site.isa}/include"
    run("sh", "-c", f"{ccec} -c {write('k.cpp', KERNEL)} -o a5.o && {ccec} -c {write('j.cpp', KERNEL)} -o j.o")
    for _ in range(2):
        script(site, f"{ccec} -c k.cpp -o a3.o && c++ -shared a3.o -o k.so")
        site.move_isa()
    assert standin.call("./k.so", "pto_isa") == [48]


@pytest.mark.filterwarnings("ignore:.*held files that may be yours")
def test_a_folder_of_host_code_needs_a_report_too(site, makefile):
    assert codes(rejection(make, site, "g++", "install")) == UNVERIFIED
    run("rm", "-r", "obj", "k.so")
    assert make(site, build.shim(site.guard(), "g++"), "install") == [40]


@pytest.mark.parametrize("edited", ["k.cpp", "a/inc/own.h"])
def test_a_scripts_own_code_counts_with_no_sources_key(site, edited):
    write("a/inc/own.h", "")
    write("b/inc/own.h", "")
    write("a/top.cpp", "#include <own.h>\n")
    script(site, f"cd a; {site.cann}/bin/ccec -shared -Iinc -I{site.isa}/include top.cpp ../k.cpp -o ../k.so")
    write(edited, "int more;")
    assert codes(rejection(site.guard().require, "k.so")) == {("stale", "sources")}


def test_a_splice_that_only_a_script_names(site):
    standin.commit(site.project)
    write("spliced.cpp", generate(site))
    text = " ".join(map(str, kernel(site, "spliced.cpp")))
    assert "spliced.cpp has code from ptoas" in rejection(script, site, text).findings[0].reason
    build.derive(site.guard(), "spliced.cpp", generate(site), ["out.cpp"])
    script(site, text)
    site.move_ptoas("0.58")
    assert codes(rejection(script, site, text)) == {("stale", "ptoas")}


def test_ptoas_own_compiler_takes_canns_pto_headers(site):
    text = '#!/bin/sh\n[ "$1" = --version ] && echo "ptoas 0.57" && exit\n'
    text += 'exec "$ASCEND_HOME_PATH/bin/ccec" -shared -I"$ASCEND_HOME_PATH/include" -x c++ "$1" -o "$3"\n'
    write(site.ptoas / "ptoas/bin/ptoas", text, executable=True)
    command = [site.ptoas / "ptoas.sh", write("k.pto", KERNEL), "-o", "k.so"]
    assert run(*command) and standin.call("./k.so", "pto_isa") == [7]
    assert codes(rejection(build.wrap, site.guard(), command)) == SHADOWED


def generate(site):
    build.wrap(site.guard(), [site.ptoas / "ptoas.sh", write("in.pto", GENERATED), "-o", "out.cpp"], check=True)
    return "// spliced\n" + Path("out.cpp").read_text()


def kernel(site, source):
    return [site.cann / "bin/ccec", "-shared", source, "-o", "k.so"]


def test_a_plain_splice_of_ptoas_text_is_refused_and_a_derived_one_follows_the_pin(site):
    standin.commit(site.project)
    write("spliced.cpp", generate(site))
    site.move_ptoas("0.58")
    assert run(*kernel(site, "spliced.cpp")) and standin.call("./k.so", "ptoas") == [57]
    for source in ("spliced.cpp", write("outer.cpp", '#include "spliced.cpp"\n')):
        report = rejection(build.wrap, site.guard(), kernel(site, source))
        assert codes(report) == UNVERIFIED and "build.derive" in report.findings[0].fix
    old = Path("spliced.cpp").read_text()
    for taken in ([], ["spliced.cpp"]):
        assert codes(rejection(build.derive, site.guard(), "laundered.cpp", old, taken)) == UNVERIFIED

    build.derive(site.guard(), "spliced.cpp", generate(site), ["out.cpp"])
    build.wrap(site.guard(strict=True), kernel(site, "outer.cpp"), check=True)
    assert standin.call("./k.so", "ptoas") == [58]
    site.move_ptoas("0.59")
    assert codes(rejection(build.wrap, site.guard(), kernel(site, "spliced.cpp"))) == {("stale", "ptoas")}


@pytest.mark.parametrize(
    ("git", "place", "pinned", "passes"),
    [
        ("tracked", "k.cpp", "0.57", True),
        ("untracked", "k.cpp", None, True),
        ("untracked", ".venv/lib/site-packages/p/k.cpp", "0.57", True),
        ("none", "k.cpp", "0.57", True),
        ("none", "../k.cpp", "0.57", False),
    ],
)
def test_whose_source_with_ptoas_helper_it_is(site, git, place, pinned, passes):
    site.pin(ptoas=pinned)
    if git == "untracked":
        standin.commit(site.project)
    write(place, HELPER)
    if git == "tracked":
        standin.commit(site.project)
    cli("wrap", "--platform", "a2a3", "--", *kernel(site, place), status=0 if passes else 3)


def test_a_splice_in_a_cmake_target(site):
    site.cmake(f"""
        file(WRITE ${{CMAKE_BINARY_DIR}}/spliced.cpp "{HELPER}")
        add_library(k SHARED ${{CMAKE_BINARY_DIR}}/spliced.cpp)
        pinguard_target(k ARTIFACT kernel)
    """)
    assert "spliced.cpp has code from ptoas" in site.configure().build(status="fail").text


@pytest.mark.parametrize(
    ("attributes", "options", "passes"),
    [
        ("", [], {"a2a3"}),
        ('attributes {pto.target_arch = "a2a3"}', [], {"a2a3"}),
        ('attributes {pto.target_arch = "a5"}', [], {"a5"}),
        ("", ["--pto-arch", "a5"], {"a5"}),
    ],
)
def test_the_chip_of_a_module_with_no_option(site, attributes, options, passes):
    module = write("k.pto", f"module {attributes} {{\n  func.func @k() {{ return }}\n}}\n")
    command = [site.ptoas / "ptoas.sh", module, "-o", "k.cpp", *options]
    for platform in {"a2a3", "a5"} - passes:
        assert codes(rejection(build.wrap, site.guard(platform), command)) == {("wrong-target", "wrong-target")}
    for platform in passes:
        build.wrap(site.guard(platform), command, check=True)
        assert pinguard.read_stamps("k.cpp")[0]["platforms"] == [platform]
