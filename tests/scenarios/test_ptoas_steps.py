"""What a step that runs ptoas bakes in, and which ptoas that was."""

import os
import sys

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, codes, rejection, variants, write

COMPILING = """
    #!/bin/sh
    [ "$1" = --version ] && echo "ptoas 0.57" && exit
    exec "$ASCEND_HOME_PATH/bin/ccec" -shared -DPTOAS_VALUE=57 -I"$PTO_ISA_ROOT/include" -x c++ "$1" -o "$3"
"""


def ptoas(site, *args, output="gen.cpp"):
    return [site.ptoas / "ptoas.sh", "add.pto", "-o", output, *args]


def test_an_object_from_ptoas_follows_every_pin_and_source_follows_ptoas_alone(site, every_cmake):
    write(
        site.ptoas / "ptoas/bin/ptoas",
        COMPILING.replace("    exec", '    case $3 in *.cpp) exec cp "$1" "$3";; esac\n    exec'),
        True,
    )
    site.cmake("""
        foreach(name add.elf add.cpp)
          pinguard_command(OUTPUT ${name} COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/add.pto -o ${name})
        endforeach()
        add_custom_target(kernels ALL DEPENDS add.elf add.cpp)
    """)
    folder, plain = site.built(tools=every_cmake), site.built(tools=every_cmake, name="plain", guarded=False)
    assert site.configure(tools=every_cmake).rebuilt() == set()
    site.move_isa()
    site.link_cann("9.1.0")
    assert codes(site.guard().verify(folder.kernel, folder.path / "add.cpp")) == {
        ("stale", "pto-isa"),
        ("drift", "cann"),
    }
    assert folder.rebuilt() == {"add.elf"} and plain.rebuilt() == set()
    assert [standin.call(one.kernel, "pto_isa", "ccec") for one in (folder, plain)] == [[48, 910], [40, 900]]
    site.guard().require(folder.kernel)


def test_an_object_from_ptoas_needs_the_whole_toolchain_on_its_pins(site):
    write(site.ptoas / "ptoas/bin/ptoas", COMPILING, executable=True)
    command = ptoas(site, output="named-like-source.cpp")
    build.wrap(site.guard(strict=True), command, check=True)
    write(site.ptoas / "ptoas/bin/ptoas", COMPILING.replace("$PTO_ISA_ROOT", str(site.isa)), executable=True)
    unset = ["env", "-u", "CC_PRINT_HEADERS", "-u", "PTO_ISA_ROOT"]
    assert "which PTO_ISA_ROOT it had" in rejection(build.wrap, site.guard(), [*unset, *command]).findings[0].reason
    build.wrap(site.guard(), [*unset, f"PTO_ISA_ROOT={site.isa}", *command], check=True)
    elsewhere = {**os.environ, "PTO_ISA_PATH": str(site.cann)}
    assert codes(rejection(build.wrap, site.guard(), command, env=elsewhere)) == {("shadowed", "pto-isa")}
    site.pin(pto_isa=site.new)
    assert codes(rejection(build.wrap, site.guard(), command)) == {("off-pin", "pto-isa")}


def python_ptoas(site, layout, version):
    """The real one's shape: a launcher that never changes, and a package that it imports."""
    top = site.top / "release"
    package = top / {"archive": "ptoas", "wheel": "lib/python/site-packages/ptoas"}[layout]
    standin.write(package / "__init__.py", f"VERSION = '0.{version % 100}'\n")
    standin.write(package / "_core.py", f"VALUE = {version}\n")
    launcher = f"""#!{sys.executable} -B
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1].joinpath(*{package.parent.relative_to(top).parts})))
import ptoas
if "--version" in sys.argv:
    pathlib.Path(sys.argv[0] + ".log").open("a").write("asked ")
    sys.exit(print("ptoas", ptoas.VERSION))
from ptoas import _core
pathlib.Path(sys.argv[3]).write_text(f"#define PTOAS_VALUE {{_core.VALUE}}")
"""
    if not (top / "bin/ptoas").exists():
        standin.write(top / "bin/ptoas", launcher, executable=True)
        (top / "bin/ptoas.log").touch()
        site.env.delenv("PTOAS_ROOT")
        site.env.setenv("PATH", f"{top}/bin:{os.environ['PATH']}")
    return top


@pytest.mark.parametrize("layout", ["archive", "wheel"])
def test_a_package_swapped_under_an_unchanged_launcher(site, layout):
    top = python_ptoas(site, layout, 57)
    command = ["ptoas", "add.pto", "-o", "gen.cpp"]
    build.wrap(site.guard(), command, check=True)
    first = build.key(site.guard())
    assert (top / "bin/ptoas.log").read_text() == "asked "
    write(top / "bin/unrelated-tool", "#!/bin/sh\n", executable=True)
    assert build.key(site.guard()) == first
    python_ptoas(site, layout, 157)
    assert build.key(site.guard()) != first
    python_ptoas(site, layout, 60)
    assert codes(rejection(build.wrap, site.guard(), command)) == {("off-pin", "ptoas")}


def test_a_script_that_finds_the_real_one_on_path(site):
    hidden = write(site.top / "hidden/assemble", (site.ptoas / "ptoas/bin/ptoas").read_text(), executable=True)
    write(site.ptoas / "ptoas.sh", '#!/bin/sh\nexec assemble "$@"\n', executable=True)
    site.env.setenv("PATH", f"{hidden.parent}:{os.environ['PATH']}")
    build.wrap(site.guard(), ptoas(site), check=True)
    write(hidden, hidden.read_text().replace("57", "60"), executable=True)
    assert codes(rejection(build.wrap, site.guard(), ptoas(site))) == {("off-pin", "ptoas")}


@variants("is_refused", quick=[False], every=[False, True])
def test_a_swap_behind_a_script_is_asked_about_after_a_quiet_or_a_refused_build(site, both_generators, is_refused):
    choice = write(site.top / "choice", "real")
    for name, version in (("real", "0.57"), ("other", "0.60")):
        standin.make_ptoas(site.top / name, version)
    script = '#!/bin/sh\ntop=$(dirname "$(dirname "$0")")\nexec "$top"/"$(cd "$top"; cat choice)"/"ptoas.sh" "$@"\n'
    write(site.ptoas / "ptoas.sh", script, executable=True)
    folder = site.built(tools=both_generators)
    if is_refused:
        site.pin(pto_isa=site.new)
        folder.build(status="fail")
        site.pin(pto_isa=site.old)
    else:
        folder.build()
        folder.build()
        assert (folder.path / "CMakeFiles/pinguard/quiet").exists()
    write(choice, "other")
    assert "is 0.60, pins.toml requires 0.57" in folder.build(status="fail").text


def test_another_build_of_the_same_version_rebuilds_and_changes_the_key(site, both_generators):
    folder, key = site.built(tools=both_generators), build.key(site.guard())
    plain = site.built(tools=both_generators, name="plain", guarded=False)
    standin.make_ptoas(site.ptoas, "0.57")
    write(site.ptoas / "README.md", "no code")
    assert folder.rebuilt() == set() and build.key(site.guard()) == key
    standin.make_ptoas(site.ptoas, "0.57", 157)
    site.guard().require(folder.kernel)
    assert folder.rebuilt() == {"add.cpp", "add.o", "add.elf"} and plain.rebuilt() == set()
    assert (folder.values()[5], plain.values()[5]) == (157, 57) and build.key(site.guard()) != key


@pytest.mark.parametrize("option", [("--pto-arch=a3",), ("--pto-arch", "a3")])
def test_its_option_for_another_chip(site, option):
    build.wrap(site.guard("a2a3sim"), ptoas(site, *option), check=True)
    assert codes(rejection(build.wrap, site.guard("a5"), ptoas(site, *option))) == {("wrong-target", "wrong-target")}


def test_a_rule_about_its_options_judges_those_and_not_the_compilers(site):
    lesson = {("rule", "lesson")}
    build.wrap(site.guard(), ptoas(site, output="old.cpp"), check=True)
    site.rule('program = "ptoas"\nrequire-flag = "--enable-insert-sync"')
    site.rule('forbid-flag = "--enable-insert-sync"', name="compiler")
    assert codes(site.guard().verify("old.cpp")) == codes(rejection(build.wrap, site.guard(), ptoas(site))) == lesson
    script = " ".join(map(str, ptoas(site, "--enable-insert-sync", "--pto-level", "3")))
    for command in (script.split(), ["timeout", "9s", *script.split()], ["sh", "-c", f"{script} 2>/dev/null"]):
        build.wrap(site.guard(), command, output="gen.cpp", check=True)
        assert pinguard.read_stamps("gen.cpp")[0]["flags"] == ["--enable-insert-sync", "--pto-level", "3"]
    build.wrap(site.guard(), site.ccec(source="gen.cpp"), check=True)
    write("k.cpp", KERNEL)
    site.guard().require("k.o", site.kernel("by-hand.o"))
    shipped = write("shipped.toml", cli("export", "--format", "toml").stdout)
    assert codes(pinguard.Guard(shipped).verify("k.o", "old.cpp")) == lesson


@variants("way", ["link"], ["link", "option"])
def test_a_host_compile_refuses_old_output_however_the_command_names_it(site, way):
    write("add.pto", "int value;")
    build.wrap(site.guard(), ptoas(site), check=True)
    site.move_ptoas("0.58")
    os.symlink("gen.cpp", "link.cpp")
    lines = {
        "link": "target_sources(host_runtime PRIVATE link.cpp)",
        "option": "target_compile_options(host_runtime PRIVATE --include=${CMAKE_SOURCE_DIR}/gen.cpp)",
    }
    site.one_library(lines[way])
    said = site.configure().build(status="fail").text
    assert "0.57" in said and "Linking" not in said, said


@pytest.mark.parametrize("options", [(), ("--reuse",)])
def test_a_patch_of_its_output_is_kept_when_the_step_runs_again(site, options):
    write("k.pto", "int value;")
    wrap = ("wrap", "--platform", "a2a3", *options, "--", site.ptoas / "ptoas.sh", "k.pto", "-o", "k.cpp")
    assert cli(*wrap).stderr == cli(*wrap).stderr == ""
    write("k.cpp", "int patched;")
    said = cli(*wrap).stderr
    [copy] = site.project.glob(".k.cpp.edited-*")
    assert copy.name in said and copy.read_text() == "int patched;" and "value" in (site.project / "k.cpp").read_text()


@pytest.mark.each_generator
def test_under_cmake_a_patch_is_kept_when_ptoas_moves_and_a_refusal_of_it_can_be_cured(site, both_generators):
    write("k.pto", KERNEL)
    site.cmake("""
        pinguard_command(OUTPUT k.cpp COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/k.pto -o k.cpp)
        pinguard_command(OUTPUT k.o DEPENDS k.cpp
          COMMAND ${PINGUARD_CANN_ROOT}/bin/ccec -c -I${PINGUARD_PTO_ISA_ROOT}/include k.cpp -o k.o)
        add_custom_target(kernels ALL DEPENDS k.o)
    """)
    folder = site.built(tools=both_generators)
    generated = write(folder.path / "k.cpp", "int first_patch;")
    result = folder.build(status=None)
    if both_generators.generator == "Ninja" and result.returncode == 0:
        # A recent CMake has Ninja log the step's dependencies. Ninja then runs ptoas again for an edited output.
        [copy] = folder.path.glob(".k.cpp.edited-*")
        assert copy.read_text() == "int first_patch;"
        copy.unlink()
    else:
        assert result.returncode != 0 and "move it away" in result.text
    generated.unlink()
    folder.build()
    write(generated, "int second_patch;")
    site.env.setenv("PTOAS_ROOT", str(standin.make_ptoas(site.top / "other ptoas", "0.57")))
    assert folder.build().text.count("was edited after it was generated") == 1
    assert [copy.read_text() for copy in folder.path.glob(".k.cpp.edited-*")] == ["int second_patch;"]
