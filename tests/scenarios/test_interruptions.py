"""A toolchain that moves in mid-build, and builds that are killed."""

import random
import subprocess
import time

import pytest

from pinguard import build

import standin
from support import codes, exhaustive, kill_session, need, rejection, write


def meddling_compiler(site, before="", after="", on="k.cpp"):
    """A launcher that runs shell code around one compile, once, when armed."""
    armed = site.top / "armed"
    script = f"""
        #!/bin/sh
        case "$*" in *{on}*) [ -e {armed} ] && rm {armed} && meddle=1;; esac
        if [ -n "$meddle" ]; then :; {before}
        fi
        "$@" || exit
        if [ -n "$meddle" ]; then :; {after}
        fi
    """
    return write(site.top / "bin/time", script, executable=True), armed


def set_value(site, value):
    return f"printf '#pragma once\\n#define PTO_VALUE {value}\\n' > {site.isa}/include/pto/common/value.hpp"


def test_a_header_that_changes_and_changes_back_during_a_compile(site, both_generators):
    """Even where ccache, told to ignore system headers, has stored the wrong code under the right key."""
    need("ccache")
    site.env.setenv("CCACHE_SLOPPINESS", "system_headers,include_file_mtime,include_file_ctime")
    launcher, armed = meddling_compiler(site, set_value(site, 99), set_value(site, 40))
    site.one_library("target_include_directories(host_runtime SYSTEM PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)")
    chain = f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher};ccache"
    plain = site.configure(chain, name="plain", guarded=False)
    folder = site.configure(chain, tools=both_generators)
    armed.touch()
    plain.build()
    plain.build("--clean-first")
    assert plain.value() == 99
    armed.touch()
    assert "changed while the build was running" in folder.build(status="fail").text
    assert not folder.runtime.exists()
    folder.build()
    assert folder.value() == 40


@pytest.mark.parametrize("step", ["runtime.cpp", exhaustive("add.cpp")])
def test_a_cann_link_retargeted_in_mid_build(site, both_generators, step):
    launcher, armed = meddling_compiler(site, f"ln -sfn cann-9.1.0 {site.cann}", on=step)
    folder = site.configure(f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}", tools=both_generators)
    armed.touch()
    folder.build(status="fail")
    assert not site.guard().verify(folder.runtime).ok and not site.guard().verify(folder.kernel).ok
    folder.build()
    assert folder.values() == (40, 910, 910, 40, 910, 57)


def test_no_waiver_covers_a_move_during_a_wrapped_command(site):
    launcher, armed = meddling_compiler(site, set_value(site, 99), set_value(site, 40))
    armed.touch()
    report = rejection(build.wrap, site.guard(waive=["pto-isa", "drift"]), [launcher, *site.ccec()])
    assert codes(report) == {("drift", "pto-isa")} and not (site.project / "k.o").exists()


def test_a_build_killed_between_a_compile_and_its_check(site, every_cmake):
    launcher, armed = meddling_compiler(site, set_value(site, 99), set_value(site, 40) + "; kill -9 0")
    site.one_library()
    folder = site.configure(f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}", tools=every_cmake)
    armed.touch()
    folder.build(status="fail", start_new_session=True)
    assert list(folder.path.rglob("k.cpp.o")) and not folder.runtime.exists()
    folder.build()
    assert folder.value() == 40


@pytest.mark.parametrize("sixths", [(2, 5), exhaustive((0, 1, 3, 4, 6, 7))], ids=["twice", "often"])
def test_a_build_killed_at_any_point(site, both_generators, sixths):
    """`sixths` are the times of the kills, in sixths of a build."""
    folder = site.built(tools=both_generators)
    start = time.monotonic()
    site.move_isa()
    folder.build()
    duration, chance = time.monotonic() - start, random.Random(2)
    for turn, sixth in enumerate(sixths):
        commit, value, cann = (site.old, 40, "9.1.0") if turn % 2 == 0 else (site.new, 48, "9.0.0")
        site.move_isa(commit)
        site.link_cann(cann)
        command = ["cmake", "--build", folder.path]
        with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL) as process:
            time.sleep(duration * (sixth + chance.random()) / 6)
            kill_session(process.pid)
        for binary in (folder.runtime, folder.kernel):
            if site.guard().verify(binary).ok:
                assert standin.call(binary, "pto_isa") == [value]
        folder.build()
        number = int(cann.replace(".", ""))
        assert folder.values() == (value, number, number, value, number, 57)
        site.guard().require(folder.runtime, folder.kernel)
