"""Build, move a pin, expect a rejection, build once, expect the new value."""

import os
import shutil

import pytest

import pinguard

import standin
from support import CCACHE, ccache_counts, codes, exhaustive, in_child_process, need, run, write

EVERYTHING = {"tiles.cpp.o", "libtiles.a", "runtime.cpp.o", "libhost_runtime.so", "add.o", "add.elf"}


@pytest.mark.parametrize(("platform", "cache"), [("a2a3", "plain"), exhaustive("a5", "ccache")])
def test_each_move_is_rejected_then_cured_by_one_build(site, every_cmake, platform, cache):
    cached = cache == "ccache"
    if cached:
        need("ccache")
    site.pin(cann="9.0.0")
    standin.make_cann(site.top / "cann-9.1.1", "9.1.1", 911)
    folder = site.built(f"-DPLATFORM={platform}", "-DMINE=kept;as is", *(CCACHE if cached else ()), tools=every_cmake)
    assert folder.values() == (40, 900, 900, 40, 900, 57)

    def expect(finding, rebuilt, values):
        assert codes(site.guard(platform).verify(folder.runtime, folder.kernel)) == {finding}
        assert folder.rebuilt() == rebuilt
        assert folder.values() == values
        site.guard(platform).require(folder.runtime, folder.kernel.read_bytes(), deep=True)

    site.move_isa()
    expect(("stale", "pto-isa"), EVERYTHING, (48, 900, 900, 48, 900, 57))
    site.pin(cann=["9.1.0", "9.1.1"])
    site.link_cann("9.1.0")
    expect(("stale", "cann"), EVERYTHING, (48, 910, 910, 48, 910, 57))
    site.link_cann("9.1.1")
    expect(("drift", "cann"), EVERYTHING, (48, 911, 911, 48, 911, 57))
    assert b"cann-9.1.0" not in folder.runtime.read_bytes()
    site.move_ptoas("0.58")
    expect(("stale", "ptoas"), {"add.cpp", "add.o", "add.elf"}, (48, 911, 911, 48, 911, 58))
    assert (folder.cache("MINE"), folder.cache("PLATFORM")) == ("kept;as is", platform)
    assert folder.rebuilt() == set()


@pytest.mark.each_generator
def test_one_parallel_build_is_enough(site, every_cmake):
    folder = site.built(tools=every_cmake)
    site.move_isa()
    site.link_cann("9.1.0")
    assert "warning" not in folder.build("-j8").text.lower()
    assert folder.values() == (48, 910, 910, 48, 910, 57)
    assert folder.rebuilt("-j8") == set()


def test_without_pinguard_each_move_leaves_old_code(site, both_generators):
    folder = site.built(tools=both_generators, guarded=False)
    site.move_isa()
    site.move_ptoas("0.58")
    site.link_cann("9.1.0")
    folder.build()
    assert folder.values() == (40, 900, 910, 40, 900, 57)  # the old headers now run against the new library
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "cann-9.0.0"))
    site.configure(tools=both_generators, guarded=False).build()
    assert folder.values()[2] == 910  # find_library's answer is cached


def test_without_pinguard_ccache_replays_old_code_after_a_clean_build(site):
    need("ccache")
    folder = site.built(*CCACHE, guarded=False)
    site.link_cann("9.1.0")
    folder.build("--clean-first")
    assert folder.values()[4] == 900


@in_child_process
def test_the_rejection_says_what_was_built_what_is_required_and_the_fix(site):
    site.one_library()
    folder = site.built()
    site.move_isa()
    with pytest.raises(pinguard.Rejected) as caught:
        site.guard().load(folder.runtime)
    assert str(caught.value) == (
        f"{folder.runtime}: stale for a2a3\n"
        f"  pto-isa  built with {site.old[:12]}, pins.toml requires {site.new[:12]}\n"
        "  fix: rebuild it (cmake --build)"
    )


def test_going_back_hits_ccache_and_other_projects_keep_their_entries(site, both_generators):
    need("ccache")
    other = ["ccache", "c++", "-c", write(site.top / "other.cpp", "int other;"), "-o", site.top / "other.o"]
    run(*other)
    folder = site.built(*CCACHE, tools=both_generators)
    site.move_isa()
    site.link_cann("9.1.0")
    ccache_counts()
    folder.build()
    assert ccache_counts() == (0, 3)
    site.move_isa(site.old)
    site.link_cann("9.0.0")
    folder.build()
    assert ccache_counts() == (3, 0)
    assert folder.values() == (40, 900, 900, 40, 900, 57)
    run(*other)
    assert ccache_counts() == (1, 0)


def test_harmless_changes_rebuild_and_reject_nothing(site, every_cmake):
    standin.commit(site.project)
    site.rule('forbid-flag = "-ffast-math"')
    folder = site.built(tools=every_cmake)
    changes = [
        lambda: write(site.pins, site.pins.read_text() + "# a comment\n"),
        lambda: site.pin(site.tail + '[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.3.0" }\n'),
        lambda: (write("notes.txt", "unrelated"), standin.commit(site.project)),
        lambda: write(site.isa / "README.md", "edited outside the headers"),
        lambda: site.pin(site.tail.replace("because", "a better reason")),
        lambda: site.rule('forbid-flag = "-Ofast"', name="already-met"),
        lambda: site.pin(cann=">=9.0"),
        lambda: run("git", "-C", site.isa, "gc", "--quiet"),
    ]
    for change in changes:
        change()
        site.guard().require(folder.runtime, folder.kernel)
        assert folder.rebuilt() == set()


def test_a_cann_move_leaves_the_simulator_alone(site, both_generators):
    folder = site.built("-DPLATFORM=a5sim", tools=both_generators)
    site.pin(cann="9.1.0")
    site.link_cann("9.1.0")
    assert folder.rebuilt() == set()
    site.env.delenv("ASCEND_HOME_PATH")
    site.guard("a5sim").require(folder.runtime)
    site.move_isa()
    assert codes(site.guard("a5sim").verify(folder.runtime)) == {("stale", "pto-isa")}


def test_another_build_of_the_same_cann_release_rebuilds_but_is_not_rejected(site):
    folder = site.built()
    standin.make_cann(site.top / "cann-9.0.0", "9.0.0", 901)
    site.guard().require(folder.runtime)
    folder.build()
    assert folder.values() == (40, 901, 901, 40, 901, 57)


def test_an_off_pin_toolchain_is_refused_before_anything_compiles(site, every_cmake):
    folder = site.built(tools=every_cmake)
    before = folder.runtime.read_bytes()
    site.pin(pto_isa=site.new)
    write("runtime.cpp", "#error this must not be compiled")
    for _ in range(2):
        text = folder.build(status="fail").text
        assert "off-pin" in text and "PTO_ISA_ROOT" in text and "must not be compiled" not in text
    assert folder.runtime.read_bytes() == before
    write("runtime.cpp", 'int tile_size(); extern "C" int pto_isa() { return tile_size(); }')
    standin.check_out(site.isa, site.new)
    folder.build()
    assert folder.value() == 48


def test_a_broken_pins_file_fails_the_build_until_it_is_mended(site, both_generators):
    folder = site.built(tools=both_generators)
    write(site.pins, "schema = 1\n[pins\n")
    assert "not valid TOML" in folder.build(status="fail").text
    site.pin()
    assert folder.rebuilt() == set()


def test_the_build_folder_remembers_its_locations_and_a_variable_outranks_that(site, both_generators):
    folder = site.built(tools=both_generators)
    for name in ("PTO_ISA_ROOT", "ASCEND_HOME_PATH", "PTOAS_ROOT"):
        site.env.delenv(name)
    assert folder.rebuilt() == set()
    site.link_cann("9.1.0")
    folder.build()
    assert folder.values()[2] == 910
    folder.build(env={**os.environ, "ASCEND_HOME_PATH": str(site.top / "nowhere")}, status="fail")
    assert folder.rebuilt() == set()
    folder.build(env={**os.environ, "ASCEND_HOME_PATH": str(site.top / "cann-9.0.0")})
    assert folder.values()[2] == 900


def test_editing_pto_isa_under_a_waiver_rebuilds_each_time_and_loads_only_under_it(site, both_generators):
    folder = site.built(tools=both_generators)
    site.edit_isa(41)
    assert "include/pto/common/value.hpp" in folder.build(status="fail").text
    site.env.setenv("PINGUARD_WAIVE", "pto-isa")
    for value in (41, 42):  # the same size and the same date
        site.edit_isa(value)
        assert "waived" in folder.build().text
        assert folder.values()[0::3] == (value, value)
    assert "waived" in folder.build().text
    with pytest.warns(UserWarning, match="edited"):
        site.guard().require(folder.runtime, folder.kernel)
    assert codes(site.guard(strict=True).verify(folder.runtime)) == {("stale", "pto-isa")}
    site.env.delenv("PINGUARD_WAIVE")
    assert codes(site.guard().verify(folder.kernel)) == {("stale", "pto-isa")}


def test_a_pin_derived_from_a_file_moves_the_build_and_the_load(site, both_generators):
    site.one_library()
    write("pto_isa.pin", site.old)
    site.pin('[pins.pto-isa]\nfrom = "pto_isa.pin"\n', pto_isa=None)
    folder = site.built(tools=both_generators)
    standin.write(site.project / "pto_isa.pin", site.new)
    assert codes(site.guard().verify(folder.runtime)) == {("stale", "pto-isa")}
    assert "off-pin" in folder.build(status="fail").text
    standin.check_out(site.isa, site.new)
    folder.build()
    assert folder.value() == 48


def test_sync_in_pinguard_init_fetches_each_pinned_commit(site, both_generators):
    site.env.delenv("PTO_ISA_ROOT")
    site.one_library(init="PLATFORM a2a3 SYNC")
    for commit, value in ((site.old, 40), (site.new, 48)):
        site.pin(f'[pins.pto-isa]\ncommit = "{commit}"\nremotes = ["{site.isa}"]\n', pto_isa=None)
        if value == 40:
            folder = site.configure(tools=both_generators)
        folder.build()
        assert folder.value() == value
    shutil.rmtree(site.isa)
    assert folder.rebuilt() == set()


def test_a_build_asks_ptoas_once_and_notices_a_swap_that_no_watch_covers(site, both_generators):
    log, hidden = site.top / "asked.log", site.top / "elsewhere/real-ptoas"
    write(hidden, (site.ptoas / "ptoas/bin/ptoas").read_text(), executable=True)
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo >> {log}\nexec real-ptoas "$@"\n'
    write(site.ptoas / "ptoas.sh", script, executable=True)
    site.env.setenv("PATH", f"{hidden.parent}:{os.environ['PATH']}")
    site.pin(ptoas=["0.57", "0.58"])
    folder = site.configure(tools=both_generators)
    for change in (lambda: None, site.move_isa, lambda: None):
        change()
        log.write_text("")
        folder.build()
        assert log.read_text() == "\n"
    write(hidden, hidden.read_text().replace("57", "58"), executable=True)
    folder.build()
    assert folder.values()[5] == 58
