import os
import subprocess
from pathlib import Path
from unittest.mock import ANY

import pytest

import pinguard
from pinguard import build

from support import KERNEL, as_aicore, cli, cli_json, codes, in_child_process, need, rejection, run, write

UNSTAMPED = {("unstamped", "unstamped")}


def test_a_kernels_stamp(site):
    site.pin(head='features = ["sdma"]')
    cli("wrap", "--platform", "a5", "--feature", "sdma", "--", *site.ccec("-O3"))
    cann = {"version": "9.0.0", "innerversion": "V100R001C11B900", "timestamp": "20260730_231653901"}
    pins = {"pto-isa": {"commit": site.old}, "ptoas": {"version": "0.57"}, "cann": cann}
    stamp = {"format": 1, "platforms": ["a5"], "artifact": "kernel", "features": ["sdma"], "flags": ["-c", "-O3"]}
    stamp.update(pins=pins, program="ccec", sources={"k.cpp": ANY})
    assert cli_json("show", "k.o")["files"] == [{"file": "k.o", "stamps": [stamp]}]


def test_the_chain_from_pto_to_raw_text_keeps_every_stamp_and_every_byte(site):
    need("ld.lld", "objcopy")
    write("in.pto", KERNEL)
    steps = [
        ("gen.cpp", [site.ptoas / "ptoas.sh", "in.pto", "-o", "gen.cpp"]),
        ("k.o", [site.cann / "bin/ccec", "-c", "-O2", f"-I{site.isa}/include", "gen.cpp", "-o", "k.o"]),
        ("k.elf", ["ld.lld", "-e", "pto_isa", "k.o", "-o", "k.elf"]),
        ("k.bin", ["objcopy", "-O", "binary", "-j", ".text", "k.elf", "k.bin"]),
    ]
    for _, command in steps:
        run(*command)
    plain = Path("k.bin").read_bytes()
    for output, command in steps:
        cli("wrap", "--platform", "a5", "--output", output, "--", *command)
        site.guard("a5").require(output)
    assert Path("k.bin").read_bytes() == plain
    assert [stamp["pins"].get("ptoas") for stamp in pinguard.read_stamps("k.bin")] == [
        None,
        {"version": "0.57", "ran": True},
    ]
    assert codes(site.guard("a5").verify(plain)) == UNSTAMPED
    site.move_ptoas("0.58")
    assert codes(site.guard("a5").verify("k.bin")) == {("stale", "ptoas")}
    assert "k.elf: stale" in cli("wrap", "--platform", "a5", "--output", "k.bin", "--", *steps[-1][1], status=1).stderr


def test_a_ptoas_step_needs_ptoas_alone_and_holds_for_the_simulator(site):
    site.env.setenv("ASCEND_HOME_PATH", "/nowhere")
    site.env.setenv("PTO_ISA_ROOT", "/nowhere")
    build.wrap(site.guard("a5"), [site.ptoas / "ptoas.sh", "add.pto", "-o", "gen.cpp"], check=True)
    build.derive(site.guard("a5sim"), "spliced.cpp", "// head\n" + Path("gen.cpp").read_text(), ["gen.cpp"])
    site.pin(pto_isa=site.new)
    for name in ("gen.cpp", "spliced.cpp"):
        site.guard("a5sim").require(name)
        assert codes(site.guard("a2a3sim").verify(name)) == {("wrong-target", "wrong-target")}


def test_derive_checks_writes_and_carries(site):
    site.kernel("k.o", "-O3")
    build.derive(site.guard(), "k.bin", b"text", inputs=["k.o"])
    assert Path("k.bin").read_bytes() == b"text" and pinguard.read_stamps("k.bin") == pinguard.read_stamps("k.o")
    site.move_isa()
    assert codes(rejection(build.derive, site.guard(), "k.bin", b"new", inputs=["k.o"])) >= {("stale", "pto-isa")}
    assert codes(rejection(build.derive, site.guard(), "k.bin", b"new", inputs=["gone"])) == {("unreadable",) * 2}
    assert Path("k.bin").read_bytes() == b"text"


def test_an_off_pin_toolchain_is_refused_before_the_command_runs(site):
    site.pin(cann="9.1.0")
    report = cli_json("wrap", "--platform", "a5", "--output", "ran", "--", "touch", "ran", status=1)
    assert [(f["code"], f["found"], f["expected"]) for f in report["findings"]] == [("off-pin", "9.0.0", "9.1.0")]
    assert not Path("ran").exists()


def test_a_build_waived_by_code_still_stamps_the_truth(site):
    site.pin(pto_isa=site.new)
    site.env.setenv("PINGUARD_WAIVE", "off-pin")
    assert "off-pin for a2a3 (waived)" in cli("wrap", "--platform", "a2a3", "--", *site.ccec()).stderr
    assert pinguard.read_stamps("k.o")[0]["pins"]["pto-isa"] == {"commit": site.old}
    cli("wrap", "--platform", "a2a3", "--strict", "--", *site.ccec(), status=1)


def test_a_failing_command_passes_on_its_status_and_loses_nothing(site):
    before = site.kernel().read_bytes()
    wrap = ("wrap", "--platform", "a2a3", "--output", "k.o", "--")
    cli(*wrap, "sh", "-c", "exit 42", status=42)
    cli(*wrap, "sh", "-c", "kill -9 $$", status=137)
    assert "did not write it" in cli(*wrap, "true", status=3).stderr
    assert "cannot run" in cli(*wrap, "no-such-program", status=2).stderr
    write("bad.cpp", "syntax error")
    assert cli(*wrap, *site.ccec(source="bad.cpp"), status=1).stderr.count("bad.cpp:1:") == 1
    assert Path("k.o").read_bytes() == before
    cli(*wrap, "sh", "-c", "echo half > k.o; exit 1", status=1)
    assert not Path("k.o").exists() and not list(Path().glob(".*"))


def test_keywords_go_to_subprocess_run(site):
    write("sub/k.cpp", "#warning hello\n")
    result = build.wrap(
        site.guard(), ["c++", "-c", Path("k.cpp"), "-o", "k.o"], cwd="sub", capture_output=True, text=True
    )
    assert "hello" in result.stderr and result.args == ["c++", "-c", "k.cpp", "-o", "k.o"]
    site.guard().require("sub/k.o")
    with pytest.raises(subprocess.CalledProcessError):
        build.wrap(site.guard(), ["false"], output="x", check=True)
    for command, options in (
        ("cc -c k.c", {}),
        (["cc"], {"shell": True}),
        (["cc", "k.c"], {}),
        (["cc", "-o", "."], {}),
    ):
        with pytest.raises(pinguard.PinguardError):
            build.wrap(site.guard(), command, **options)


def test_nothing_is_stamped_that_was_not_seen_written(site):
    run(*site.ccec(output="bare.o"))
    run("c++", "-shared", "bare.o", "-o", "bare.so")
    run("ar", "rc", "libbare.a", "bare.o")
    write("inputs.rsp", "bare.o")
    for command in (
        ["cp", "bare.o", "out"],
        ["sh", "-c", "cat bare.o>out"],
        ["cp", "bare.so", "out"],
        ["c++", "-shared", "@inputs.rsp", "-o", "out"],
        ["c++", "-shared", "-L.", "-l:libbare.a", "-o", "out"],
        ["c++", "-shared", "-Wl,--whole-archive,libbare.a,--no-whole-archive", "-o", "out"],
    ):
        assert codes(rejection(build.wrap, site.guard(), command, output="out")) == UNSTAMPED
    assert codes(rejection(build.wrap, site.guard(), ["strip", "bare.o"], output="bare.o")) == UNSTAMPED
    write("raw.bin", "old code")
    rejection(build.wrap, site.guard(), ["touch", "raw.bin"], output="raw.bin")
    assert not Path("raw.bin.pinguard.json").exists()


def test_the_toolchains_own_objects_and_linked_libraries_need_no_stamp(site):
    run(*site.ccec(output=str(site.cann / "lib64/crt.o")))
    site.guard().require(
        site.library("k.so", "-Wl,-z,muldefs", site.cann / "lib64/crt.o", site.cann / "lib64/libascendcl.so")
    )


def test_a_waived_unstamped_input_is_recorded(site):
    run(*site.ccec(output="bare.o"))
    with pytest.warns(UserWarning, match="bare.o"):
        build.wrap(site.guard(waive=["unstamped"]), ["cp", "bare.o", "k.o"], output="k.o")
    assert codes(site.guard().verify("k.o")) == UNSTAMPED


def test_inputs_from_two_accepted_releases_cannot_be_linked(site):
    site.kernel("old.o")
    site.link_cann("9.1.0")
    report = rejection(build.wrap, site.guard(), ["c++", "-shared", "old.o", "-o", "k.so"])
    assert codes(report) == {("drift", "cann"), ("mixed", "cann")}


@in_child_process
def test_an_in_place_step_and_an_archive(site):
    library = site.library()
    stamps = pinguard.read_stamps(library)
    build.wrap(site.guard(), ["strip", "-R", ".note.pinguard", "k.so"], output="k.so", check=True)
    build.wrap(site.guard(), ["ar", "rcs", "k.a", site.kernel()], output="k.a", check=True)
    assert pinguard.read_stamps(library) == stamps and site.guard().load(library).pto_isa() == 40
    assert pinguard.read_stamps(Path("k.a").read_bytes()) == pinguard.read_stamps("k.o")


def test_a_sidecar_leaves_the_bytes_alone_and_goes_when_no_longer_needed(site):
    run(*site.ccec(output="plain.o"))
    cli("wrap", "--platform", "a2a3", "--sidecar", "--", *site.ccec())
    assert Path("k.o").read_bytes() == Path("plain.o").read_bytes()
    site.guard().require("k.o")
    site.guard().require(site.kernel("k.o", "-O2"))
    assert not Path("k.o.pinguard.json").exists()


@pytest.mark.parametrize(("flags", "ok"), [(0x930000, True), (0x123400, True), (0x990000, False), (0x8A0000, False)])
def test_only_known_e_flags_of_another_chip_are_wrong(site, flags, ok):
    as_aicore(site.kernel(), flags)
    assert codes(site.guard().verify("k.o")) == (set() if ok else {("wrong-target", "wrong-target")})


def test_key_follows_the_target_the_toolchain_and_the_flags_but_no_path(make_site):
    site = make_site()
    first = build.key(site.guard(), flags=["-O3", "-I/one"])
    other = make_site("other")
    assert cli("key", "--platform", "a2a3", "--", "-O3", "-I", "/two").stdout.strip() == first
    keys = [first, build.key(other.guard(), ["-O2"]), build.key(other.guard("a5"), ["-O3"])]
    for move in (other.move_isa, lambda: other.link_cann("9.1.0"), lambda: other.move_ptoas("0.58")):
        move()
        keys.append(build.key(other.guard(), ["-O3"]))
    assert len(set(keys)) == len(keys)
    other.pin(ptoas="0.99")
    assert codes(rejection(build.key, other.guard())) == {("off-pin", "ptoas")}
    assert build.key(other.guard(), artifact="runtime") not in keys


def test_a_compilers_diagnostics_pass_through_as_bytes(site):
    said = "警告\n".encode("gbk")
    Path("said").write_bytes(said)
    write(site.cann / "bin/ccec", '#!/bin/sh\ncat said >&2\nexec c++ "$@"\n', executable=True)
    assert (
        subprocess.run(["pinguard", "wrap", "--platform", "a5", "--", *site.ccec()], capture_output=True).stderr == said
    )


def test_the_rpath_of_what_a_command_wrote_is_judged(site):
    site.rule('forbid-rpath = "*/devlib"')
    report = rejection(site.library, "k.so", "-Wl,-rpath,/x/devlib")
    assert codes(report) == {("rule", "lesson")} and not os.path.exists("k.so")
