"""Which chip and which processor a binary is for."""

import json
import os
import shutil
import struct
from pathlib import Path

import pytest

import pinguard
from pinguard import build
from pinguard.base import devices
from pinguard.base.targets import DEFAULT_SOCS, series_of, soc_matches
from pinguard.binaries import writer
from pinguard.binaries.stamp import Stamp
from pinguard.command import settings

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
        ("Ascend960DT_9691", "ascend960dt", None),
        ("A2G3", "ascend910b", "a2a3"),
        ("I2", "ascend310p", None),
    ],
)
def test_a_soc_has_its_short_name_and_its_built_in_platform(soc, short_name, platform):
    assert series_of(soc).short_names[0] == short_name
    assert next((name for name, globs in DEFAULT_SOCS.items() if soc_matches(soc, globs)), None) == platform


@pytest.mark.parametrize(
    ("platform", "arch", "fits"),
    [("a2", "dav-2201", True), ("a2", "dav-3510", False), ("310p", "dav-2002", True), ("a3", "dav-2002", False)],
)
def test_a_build_for_a_platform_of_the_projects_own_refuses_another_family(named, platform, arch, fits):
    command = named.ccec(f"--npu-arch={arch}")
    said = cli("wrap", "--platform", platform, "--", *command, status=0 if fits else 1).text
    assert ("wrong-target" in said) != fits


@pytest.mark.parametrize(
    ("flags", "families"),
    [
        ("--cce-soc-version=Ascend910B4", ["a2a3"]),
        ("--cce-soc-version=Ascend910_93", ["a2a3"]),
        ("--npu-soc ascend950pr_9599", ["a5"]),
        ("--cce-soc-version=Ascend310P3", ["310P"]),
        ("--npu-arch=dav-9201", ["960DT"]),
        ("--npu-arch=dav-9202", ["960PR"]),
        ("--cce-aicore-arch=dav-920r1-vec", ["960DT"]),
        ("--npu-soc=Ascend960PR", ["960PR"]),
        ("--pto-arch a6", ["960DT", "960PR"]),
        ("--cce-aicore-arch=dav-510r2", ["MC62"]),
        ("--npu-arch=dav-2201 -Xhost-start --npu-arch=dav-3510 -Xhost-end", ["a2a3"]),
        ("--npu-arch=dav-2201 --npu-arch=dav-3510", ["a5"]),
        ("--cce-soc-version=Ascend910B1 --cce-aicore-arch=da-vinci", ["a2a3"]),
        ("--npu-soc=Ascend910B1 --npu-arch=dav-3510", ["a2a3", "a5"]),
        ("--cce-soc-core-type=VecCore -march=native", []),
    ],
)
def test_the_options_that_name_a_chip(flags, families):
    assert [family for chip in settings.chips(flags.split()) for family in chip.families] == families


A2, A5, NEW = 0x940000, 0x990000, 0x123400
BOTH = ("a2a3", "a5")


def stamp(platforms, arch="", images="", artifact="runtime"):
    flags = (f"--npu-arch=dav-{arch}",) if arch else None
    return Stamp(tuple(platforms.split()), artifact, (), (), flags, chips=tuple(images.split()))


def of_a_kernel(*args, **options):
    return stamp(*args, **options, artifact="kernel")


def test_each_platform_needs_code_for_its_chip(site):
    site.pin(pto_isa=None, cann=None, ptoas=None)
    run("gcc", "-c", write("empty.c", ""), "-o", "part")
    run("gcc", "-shared", "part", "-o", "library")
    for file, stamps, fits in [
        ("part", [of_a_kernel("a2a3 a5", "2201")], False),
        ("part", [of_a_kernel("a2a3 a2a3sim a5sim", "2201")], True),
        ("part", [of_a_kernel("a5", "9201")], False),
        ("part", [of_a_kernel("a5", "3510", "a2a3")], False),
        ("part", [stamp("a2a3 a5", "2201")], True),
        ("library", [stamp("a2a3 a5", "2201", "unknown")], False),
        ("library", [stamp("a2a3 a5", "2201"), stamp("a2a3 a5", "3510")], True),
        ("library", [stamp("a2a3 a5")], True),
        ("library", [stamp("a2a3 a5", images="a2a3")], False),
        ("library", [stamp("a2a3 a5", images="a2a3 a5")], True),
        ("library", [stamp("a2a3 a5", images="a2a3 unknown")], True),
        ("library", [stamp("a5", images="a5"), stamp("a5", images="a2a3")], False),
        ("library", [stamp("a2a3 a5"), of_a_kernel("a2a3", "2201")], False),
        ("library", [stamp("a2a3 a5"), of_a_kernel("a2a3", "2201"), of_a_kernel("a5")], True),
        ("library", [stamp("a2a3 a5"), of_a_kernel("a2a3 a5", "2201"), of_a_kernel("a2a3 a5", "3510")], True),
    ]:
        writer.write(shutil.copy(file, "judged"), stamps)
        assert codes(pinguard.Guard().verify("judged")) == (set() if fits else WRONG), stamps


def test_the_code_is_compared_with_the_soc_that_is_named(site):
    site.pin('[chips]\na2a3 = ["Ascend910B*", "Ascend910_93*"]', pto_isa=None, cann=None, ptoas=None)
    run("gcc", "-c", write("empty.c", ""), "-o", "part")
    for arch, soc, verdict in [
        ("c100", "Ascend910B3", WRONG),
        ("c100", "Ascend910B", set()),
        ("2201", "Ascend910B3", set()),
        ("2201", "Ascend910", set()),
    ]:
        writer.write(shutil.copy("part", "judged"), [of_a_kernel("a2a3", arch)])
        assert codes(pinguard.Guard(soc=soc).verify("judged")) == verdict, (arch, soc)
    site.pin("", pto_isa=None, cann=None, ptoas=None)
    assert "Ascend910B1 to Ascend910B4" in str(pinguard.Guard(soc="ascend910b").verify("judged"))


def host_code(site, *images, name="host.cpp"):
    """A source that holds images with these e_flags, where bisheng would put those that it compiles."""
    lines = []
    for flags in images:
        run(*site.ccec(output=f"{flags}.img"))
        as_aicore(f"{flags}.img", flags)
        lines += ['.pushsection .aicore_binary,"a"', f'.incbin "{site.project}/{flags}.img"', ".popsection"]
    return write(name, "".join(f"asm({json.dumps(line)});\n" for line in lines))


def test_a_host_library_is_judged_by_the_images_that_bisheng_put_in(site):
    def wrap(platforms, *images):
        command = [site.cann / "bin/bisheng", "-shared", host_code(site, *images), "-o", "k.so"]
        build.wrap(site.guard(platforms), command, check=True)
        return pinguard.read_stamps("k.so")

    assert codes(rejection(wrap, "a5", A2)) == codes(rejection(wrap, BOTH, A2)) == WRONG
    assert wrap("a5", NEW)
    (both,) = wrap(BOTH, A2, A5)
    assert both["chips"] == ["a2a3", "a5"] and site.guard("a5").require("k.so").ok


def test_a_cmake_target_may_have_each_chips_code_in_an_object_of_its_own(site):
    host_code(site, A2, name="a2.cpp")
    host_code(site, A2, name="a5.cpp")
    body = "add_library(host_runtime SHARED a2.cpp a5.cpp)\npinguard_target(host_runtime)"
    site.cmake(body, init="PLATFORM a2a3 a5")
    folder = site.configure(f"-DCMAKE_CXX_COMPILER={site.cann}/bin/bisheng")
    assert "device code for a2a3, and none for a5" in folder.build(status="fail").text
    host_code(site, A5, name="a5.cpp")
    folder.build()
    assert site.guard("a5").require(folder.runtime).ok and folder.rebuilt() == set()


def test_an_archives_unused_member_is_no_code_for_its_chip(site):
    def wrap(*command):
        build.wrap(site.guard(BOTH), command, artifact="runtime", check=True)

    site.pin(head="sources = false")  # the two are made from one file, which is rewritten between them
    for name, flags in (("a2.o", A2), ("a5.o", A5)):
        wrap(site.cann / "bin/bisheng", "-c", host_code(site, flags), "-o", name)
    run("ar", "rcs", "liba5.a", "a5.o")
    assert codes(rejection(wrap, "g++", "-shared", "a2.o", "liba5.a", "-o", "k.so")) == WRONG
    wrap("g++", "-shared", "a2.o", "a5.o", "-o", "k.so")


def test_a_library_whose_stamps_name_no_chips_is_judged_by_the_compilers_sections(site):
    site.pin(pto_isa=None, cann=None, ptoas=None)
    for images, verdict in (([A2], WRONG), ([A2, A5], set())):
        run("g++", "-shared", host_code(site, *images), "-o", "k.so")
        writer.write("k.so", [of_a_kernel("a2a3 a5")])
        assert site.guard("a2a3").verify("k.so").ok and codes(site.guard("a5").verify("k.so")) == verdict


@pytest.mark.parametrize(("images", "fits"), [((A2, A5), True), ((A2, A2), False), ((A5, A2), False)])
def test_each_kernel_folder_of_a_package_holds_its_own_chips_code(site, images, fits):
    host_code(site, A2, A5)
    folders = [f"out/op_impl/ai_core/tbe/kernel/{soc}/add" for soc in ("ascend910b", "ascend950")]
    script = "; ".join(f"mkdir -p {to}; cp {flags}.img {to}/k.o" for flags, to in zip(images, folders))
    wrap = ("wrap", "--platform", "a2a3", "--platform", "a5", "--output", "out", "--", "sh", write("make.sh", script))
    assert ("wrong-target" in cli(*wrap, status=0 if fits else "fail").text) != fits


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
    [('a4 = "Ascend*"', "chips.a4: unknown platform"), ('a2 = "910B*"', r"Ascend910B\[1-4"), ("a2 = []", "empty list")],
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


def plug_in(*ids, vendor="0x19e5"):
    """Into the test's own sysfs, beside a network card of Huawei's and a device that cannot be read."""
    folder = Path(os.environ[devices.SYSFS], "bus/pci/devices")
    for number, device in enumerate(("0xa222", *ids)):
        write(folder / f"0000:{number:02x}:00.0/vendor", f"{vendor}\n")
        write(folder / f"0000:{number:02x}:00.0/device", f"{device}\n")
    (folder / "0000:ff:00.0").mkdir()


@pytest.fixture
def bare():
    """Judges a kernel's stamp for these platforms, with no toolchain."""
    chips = f'{CHIPS}b3 = "Ascend910B3"\nnext = "Ascend999*"\n'
    write("pins.toml", f'schema = 1\n{PLATFORMS[:-1]}, "a2a3", "a2a3sim", "a5", "b3", "next"]\n{chips}')

    def passes(built_for, asked=None, **options):
        stamps = [Stamp(tuple(built_for.split()), "kernel", (), ()).to_dict()]
        try:
            return pinguard.Guard("pins.toml", asked, **options).require_stamps(stamps).ok
        except pinguard.Rejected as error:
            assert codes(error.report) == WRONG
            return False

    return passes


@pytest.mark.parametrize(
    ("ids", "platform", "passing"),
    [
        ("0xd802", "a2a3", "a2a3 a2 b3"),
        ("0xd803", "a2a3", "a2a3 a3"),
        ("0xd806", "a5", "a5"),
        ("0xd500", "", "310p"),
        ("0xd801 0xd105", "", ""),
        ("0xd500 0xd806 0xd806", "a5", "310p a5"),
        ("0xd999", "", "a2a3 a2 a3 b3 310p a5"),
    ],
)
def test_the_series_of_the_machines_chips_decides_unless_it_is_unknown(bare, ids, platform, passing):
    plug_in(*ids.split())
    assert set(filter(bare, ("a2a3", "a2", "a3", "b3", "310p", "a5"))) == set(passing.split())
    assert all(map(bare, ("a2a3sim", "cpu", "next"))) and devices.platform() == platform


def test_another_vendors_device_is_no_chip(bare):
    plug_in("0xd806", vendor="0x8086")
    assert bare("a2a3")


def test_the_machines_chip_yields_to_a_simulator_a_named_chip_and_installed_false(bare):
    plug_in("0xd806")
    assert bare("a2a3 a2a3sim", "a2a3sim") and not bare("a2a3 a2a3sim", "a2a3") and bare("a2a3 a5", "a2a3")
    assert bare("a2a3", soc="Ascend910B3") and bare("a2a3", installed=False)


@in_child_process
def test_the_calls_that_raise_and_run_read_the_chip_and_verify_and_a_build_do_not(site):
    plug_in("0xd806")
    library, guard = site.library(), site.guard()
    assert guard.verify(library).ok and cli("verify", library)
    assert codes(rejection(guard.require, library)) == codes(rejection(guard.load, library)) == WRONG
    for platform, status in (("a2a3", 1), ("a5", 0)):
        command = ["g++", write("main.cpp", "int main() {}"), "-o", "main"]
        build.wrap(site.guard(platform), command, artifact="runtime", check=True)
        assert ("this chip is Ascend950" in cli("run", "--", "./main", status=status).stderr) == bool(status)
