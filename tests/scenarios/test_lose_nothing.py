"""pinguard removes only what it wrote, and what the user set stays set."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, codes, kill_session, rejection, run, write

OUTSIDE = "set_property(TARGET host_runtime PROPERTY LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/out)"


def wait_for(path):
    for _ in range(1500):
        if os.path.exists(path):
            return
        time.sleep(0.02)
    raise AssertionError(f"{path} never appeared")


def test_a_copy_of_a_build_folder_speaks_of_its_own_files(site):
    site.one_library(OUTSIDE + "\nadd_library(inside SHARED k.cpp)\npinguard_target(inside)\n"
                     "target_include_directories(inside PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)")  # fmt: skip
    first = site.built()
    run("cp", "-a", first.path, site.top / "build2")
    (site.top / "build2/CMakeCache.txt").unlink()
    second = site.configure(name="build2")
    site.move_isa()
    build.invalidate(second.path)
    assert not (second.path / "libinside.so").exists() and not list(second.path.rglob("k.cpp.o"))
    assert (first.path / "libinside.so").exists() and len(list(first.path.rglob("k.cpp.o"))) == 2
    assert os.path.exists("out/libhost_runtime.so")
    assert "pinguard: removed " + str(site.project / "out/libhost_runtime.so") in first.build().text


def test_an_output_that_was_replaced_is_not_removed_even_if_it_has_stamps(site):
    site.one_library(OUTSIDE)
    folder = site.built()
    theirs = site.library("out/libhost_runtime.so", "-DMINE").read_bytes()
    site.move_isa()
    build.invalidate(folder.path)
    assert Path("out/libhost_runtime.so").read_bytes() == theirs
    folder.build()
    assert standin.call(site.project / "out/libhost_runtime.so", "pto_isa") == [48]


@pytest.mark.parametrize("ending", ["false", "sleep 60"], ids=["fails", "is killed"])
def test_a_file_written_by_hand_where_a_command_failed_is_kept(site, both_generators, ending):
    site.cmake(f"""
        pinguard_command(OUTPUT ${{CMAKE_SOURCE_DIR}}/gen.cpp COMMAND sh -c "touch {site.top}/began; {ending}")
        add_custom_target(all_of ALL DEPENDS gen.cpp)
    """)
    folder = site.configure(tools=both_generators)
    with subprocess.Popen(["cmake", "--build", folder.path], start_new_session=True, stdout=subprocess.DEVNULL) as one:
        wait_for(site.top / "began")
        one.wait() if ending == "false" else kill_session(one.pid)
    write("gen.cpp", "// by hand")
    site.one_library()
    folder.build()
    assert Path("gen.cpp").read_text() == "// by hand"


def test_adding_to_an_archive_keeps_its_members_and_judges_the_result(site):
    def add(member):
        return build.wrap(site.guard(), ["ar", "rcs", "k.a", member], output="k.a", check=True)

    add(site.kernel("a.o"))
    add(site.kernel("b.o"))
    assert run("ar", "t", "k.a").stdout.split() == ["a.o", "b.o"] and site.guard().verify("k.a").ok
    site.move_isa()
    assert ("stale", "pto-isa") in codes(rejection(add, site.kernel("b.o")))
    assert run("ar", "t", "k.a").stdout.split() == ["a.o", "b.o"]
    add(site.kernel("a.o"))
    assert site.guard().verify("k.a").ok
    run(*site.ccec(output="bare.o"))
    run("ar", "rcs", "k.a", "bare.o")
    assert codes(rejection(add, "a.o")) == {("unstamped", "unstamped")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_wrap_restores_the_earlier_output(site, number):
    write("k.bin", "earlier")
    before = set(os.listdir())
    command = ["wrap", "--platform", "a5", "--output", "k.bin", "--", "sh", "-c", "touch ../began; exec sleep 60"]
    with subprocess.Popen(
        [sys.executable, "-m", "pinguard", *command], preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        wait_for("../began")
        process.send_signal(number)
    assert process.returncode in (-number, 128 + number)
    assert Path("k.bin").read_text() == "earlier" and set(os.listdir()) == before


def test_bumps_at_once_all_hold(site):
    moves = (("cann", "9.2.0"), ("ptoas", "0.60"), ("pto-isa", site.new))
    command = [sys.executable, "-m", "pinguard", "bump"]
    processes = [subprocess.Popen([*command, *move], stdout=subprocess.DEVNULL) for move in moves]
    assert [one.wait() for one in processes] == [0, 0, 0]
    assert all(value in site.pins.read_text() for _, value in moves)


def test_a_file_that_is_edited_during_a_bump_is_left_alone(site):
    from pinguard.cli.bump import plan

    move = plan(site.guard()._scope._replace(platforms=()), "ptoas", "0.60")
    site.pin(cann="9.1.0")
    with pytest.raises(pinguard.PinguardError, match="was edited meanwhile"):
        move.edits.apply()
    assert '"9.1.0"' in site.pins.read_text() and not list(site.project.glob(".pinguard-*"))


def test_each_copy_of_a_pin_keeps_its_spelling(site):
    site.pin(cann="8.3.RC1")
    site.rule("""in-sync = { pin = "cann", paths = ["Dockerfile"], regex = '(8\\.3\\.[Rr][Cc]\\d)' }""")
    write("Dockerfile", "FROM cann:8.3.rc1-910b\nRUN get /8.3.RC1/\n")
    cli("bump", "cann", "8.3.RC2")
    assert Path("Dockerfile").read_text() == "FROM cann:8.3.rc2-910b\nRUN get /8.3.RC2/\n"


def test_a_write_that_fails_is_one_message_with_the_path_and_leaves_nothing(site, monkeypatch):
    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)  # it could not write its data either
    os.mkdir("new")
    assert cli("init", cwd="new", status=2, preexec_fn=full).text == "pinguard: pins.toml: file too large\n"
    assert os.listdir("new") == []
    write("k.cpp", KERNEL)
    site.one_library()
    python = write(site.top / "python", f'#!/bin/sh\nulimit -f 0\nexec {sys.executable} "$@"\n', executable=True)
    folder = site.configure()
    cache = folder.path / "CMakeCache.txt"
    hook = f"set(_PINGUARD_LAST_PYTHON {python})\n"
    write("CMakeLists.txt", Path("CMakeLists.txt").read_text() + hook)
    text = site.configure(status="fail").configured.text
    assert text.count("file too large") == 1 and f"{folder.path}/CMakeFiles/pinguard" in text and cache.exists()
    assert not list(folder.path.rglob(".pinguard-*"))


def test_a_source_is_never_its_own_output(site):
    assert (
        "both an input and the output"
        in cli("wrap", "--platform", "a5", "--", *site.ccec(output="k.cpp"), status=2).text
    )
    assert Path("k.cpp").read_text() == KERNEL


def test_a_script_adds_to_an_archive_too(site):
    for name, ending, status in (("a.o", "true", 0), ("b.o", "ranlib k.a", 0), ("c.o", "false", 1)):
        site.kernel(name)
        assert (
            build.wrap(site.guard(), ["sh", "-c", f"ar rcs k.a {name} && {ending}"], output="k.a").returncode == status
        )
    assert run("ar", "t", "k.a").stdout.split() == ["a.o", "b.o", "c.o"]


def test_a_setting_from_the_environment_stays(site):
    site.one_library('set(SOC "$ENV{SOC}" CACHE STRING "")')
    with site.env.context() as first:
        first.setenv("SOC", "910B")
        folder = site.built()
    site.move_isa()
    folder.build()
    assert folder.cache("SOC") == "910B"


def test_sync_leaves_staged_work_alone(site):
    site.env.delenv("PTO_ISA_ROOT")
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\npath = "isa"\nremotes = ["{site.isa}"]', pto_isa=None)
    cli("sync")
    header = write("isa/include/pto/common/value.hpp", "// mine")
    standin.git(site.project / "isa", "add", "-A")
    header.unlink()
    cli("sync", status=1)
    assert standin.git(site.project / "isa", "show", ":include/pto/common/value.hpp") == "// mine"


@pytest.mark.parametrize("asks", [["-MD", "-MF", "list"], ["-Wp,-MD,list"], ["-MD", "-MF", "link"]], ids=" ".join)
def test_a_dependency_file_that_is_a_fifo_gets_the_list_and_stays(site, asks):
    os.mkfifo("list")
    os.symlink("list", "link")
    reader = os.open("list", os.O_RDONLY | os.O_NONBLOCK)
    build.wrap(site.guard(strict=True), site.ccec(*asks), check=True)
    assert Path("list").is_fifo() and Path("link").is_symlink() and b"pto-inst.hpp" in os.read(reader, 1 << 16)
    os.close(reader)


def test_so_does_a_linkers(site):
    os.mkfifo("list")
    build.wrap(site.guard(), ["c++", "-shared", site.kernel(), "-Wl,--dependency-file=list", "-o", "k.so"], check=True)
    assert Path("list").is_fifo()


@pytest.mark.parametrize("option", [["-oprog"], ["--output", "prog"], ["--output=prog"]], ids=" ".join)
def test_a_shim_writes_the_output_that_is_named_and_no_other(site, option):
    write("a.out", "mine")
    run(build.shim(site.guard(), "c++"), write("main.cpp", "int main() {}"), *option)
    run("./prog")
    assert Path("a.out").read_text() == "mine" and "-oprog" not in pinguard.read_stamps("prog")[0]["flags"]
