"""Which chip and which processor a binary is for."""

import os
import struct
from pathlib import Path

import pytest

import pinguard
from pinguard.values import chips

from support import as_aicore, cli, cli_json, codes, in_child_process, rejection, run, write

WRONG = {("wrong-target", "wrong-target")}
PLATFORMS = 'platforms = ["a2", "a3", "310p", "a2sim", "cpu"]'
CHIPS = '[chips]\na2 = "Ascend910B[1-4]*"\na3 = ["Ascend910_93*"]\n310p = "Ascend310P*"\n'


@pytest.fixture
def named(site):
    site.pin(CHIPS, head=PLATFORMS)
    return site


@pytest.mark.parametrize(
    ("soc", "short_name", "platform"),
    [
        ("Ascend910B", "ascend910", None),
        ("Ascend910PremiumA", "ascend910", None),
        ("Ascend910B2C", "ascend910b", "a2a3"),
        ("ascend910b4-1", "ascend910b", "a2a3"),
        ("910_9392", "ascend910_93", "a2a3"),
        ("Ascend950DT_95A1", "ascend950", "a5"),
        ("Ascend350_354f", "ascend350", None),
        ("Ascend310B4", "ascend310b", None),
    ],
)
def test_a_soc_has_its_short_name_and_its_built_in_platform(soc, short_name, platform):
    assert chips.series_of(soc).short_names[0] == short_name
    assert next((name for name, globs in chips.DEFAULTS.items() if chips.matches(soc, globs)), None) == platform


@pytest.mark.parametrize(
    ("platform", "arch", "fits"),
    [("a2", "dav-2201", True), ("a2", "dav-3510", False), ("310p", "dav-2002", True), ("a3", "dav-2002", False)],
)
def test_a_build_for_a_platform_of_the_projects_own_refuses_another_family(named, platform, arch, fits):
    compiler = write(named.top / "cc/g++", '#!/bin/sh\nshift\nexec /usr/bin/g++ "$@"\n', executable=True)
    command = [compiler, f"--npu-arch={arch}", "-c", write("k.cpp", "int k;"), "-o", "k.o"]
    said = cli("wrap", "--platform", platform, "--", *command, status=0 if fits else 1).text
    assert ("wrong-target" in said) != fits


def test_a_binary_for_one_chip_is_rejected_on_another(named):
    kernel, simulated = named.kernel(platform="a2"), named.kernel("sim.o", platform="a2sim")
    assert named.guard("a2", soc="Ascend910B3").require(kernel).ok
    (finding,) = pinguard.Guard(soc="Ascend910_9391").verify(kernel).findings
    assert (finding.code, finding.expected, finding.found) == ("wrong-target", "a3", "a2")
    assert "wrong-target" in cli("verify", "--soc", "ascend310p3", kernel, status=1).stdout
    assert pinguard.Guard(soc="Ascend910_9391").require(simulated).ok
    unknown = named.kernel("cpu.o", platform="cpu")
    assert codes(pinguard.Guard(soc="Ascend910B3").verify(unknown)) == {("unverified", "chips")}
    write("wheel/pins.toml", cli("export", "--format", "toml").stdout)
    assert codes(pinguard.Guard("wheel/pins.toml", soc="Ascend910_9391").verify(kernel)) == WRONG


def test_doctor_compares_the_machines_chip_with_the_platforms(named):
    table = "| 0     Ascend910           | OK |"
    write(named.top / "bin/npu-smi", f"#!/bin/sh\n[ $# = 1 ] && echo '{table}'\n", executable=True)
    named.env.setenv("PATH", f"{named.top}/bin:{os.environ['PATH']}")
    assert cli_json("doctor", "--platform", "a3")["npu"]["chips"] == [{"name": "Ascend910", "platform": "a3"}]
    assert "use a3 here" in cli("doctor", "--platform", "a2", status=1).stdout


def test_check_warns_of_a_platform_with_no_chips_and_does_not_fail(named):
    run("git", "init", "-q")
    named.pin(CHIPS.replace("310P", "31OP"))
    said = cli("check", "--strict").stderr
    assert "platform cpu has no chips" in said and "no SoC like Ascend31OP*" in said and "a2sim" not in said


@pytest.mark.parametrize(
    ("table", "message"),
    [('a4 = "Ascend*"', "chips.a4: unknown platform"), ('a2 = "910B*"', "Ascend910B*"), ("a2 = []", "empty list")],
)
def test_a_mistake_in_chips_is_named(named, table, message):
    named.pin(f"[chips]\n{table}")
    with pytest.raises(pinguard.PinguardError, match=message):
        pinguard.Guard()


@in_child_process
def test_a_library_for_another_processor_is_the_wrong_target(site):
    library = site.library()
    data = bytearray(library.read_bytes())
    struct.pack_into("<H", data, 18, 62 + 183 - struct.unpack_from("<H", data, 18)[0])
    library.write_bytes(data)
    assert site.guard().require(library).ok  # it may be on its way to another machine
    assert codes(rejection(site.guard().load, library)) == WRONG
    assert "and this machine is" in cli("run", "--", library, status=1).stderr


def test_files_with_no_stamp_are_grouped_by_what_they_show(site):
    run(*site.ccec(output="made.o"))
    for number in range(40):
        path = write(f"ops/op_impl/ai_core/tbe/kernel/ascend910b/add/{number}.o", "")
        path.write_bytes(Path("made.o").read_bytes())
        as_aicore(path, 0x940000)
    run("g++", "-shared", write("host.cpp", f'asm(".incbin \\"{path}\\"");'), "-o", "ops/host.so")
    for verb in ("show", "verify"):
        lines = cli(verb, "ops", status="fail").stdout.splitlines()
        text, date = "\n".join(lines), "from the compiler of 2026-01-01T00:00:00.900+08:00"
        assert len(lines) < 10 and "40 files alike" in text
        assert (
            f"device code for a2a3 (ascend910b), {date}" in text and f"code with device code for a2a3, {date}" in text
        )
    files = cli_json("show", "ops", status="fail")["files"]
    assert len(files) == 41 and files[-1]["evidence"]["chips"] == ["a2a3"]
    assert len(cli_json("verify", "ops", status="fail")["findings"]) == 41
