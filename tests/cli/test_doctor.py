import os
import pty
import subprocess
import sys

import pytest

from pinguard.base.targets import Chip
from pinguard.cli.doctor_machine import platform_of
from pinguard.pins.model import Pins

import standin
from support import cli, cli_json, run, write


def npu_smi(site, rows, board=""):
    table = "| npu-smi 25.0.rc1  Version: 25.0.rc1 |\n| NPU  Name | Health |\n" + rows
    script = f"#!/bin/sh\ncase $* in *board*) echo '{board}';; *) echo '{table}';; esac\n"
    write(site.top / "bin/npu-smi", script, executable=True)
    site.env.setenv("PATH", f"{site.top}/bin:{os.environ['PATH']}")


def test_pinned_against_installed_with_sources(site):
    site.pin('[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.1.0" }\n')
    facts = cli_json("doctor", status=1)
    assert facts["toolchain"]["cann"]["version"] == "9.0.0" and facts["toolchain"]["pto-isa"]["commit"] == site.old
    assert facts["toolchain"]["cann"]["source"].endswith("cann-9.0.0/aarch64-linux/ascend_toolkit_install.info")
    assert {name: one["ok"] for name, one in facts["platforms"].items()} == {
        "a2a3": True,
        "a2a3sim": True,
        "a5": False,
        "a5sim": True,
    }
    lines = cli("doctor", status=1).stdout.splitlines()
    heading, row = (next(line for line in lines if line.startswith(start)) for start in ("PLATFORM", "a5        cann"))
    assert row.index("off-pin") == heading.index("STATUS") and row.index("9.0.0") == heading.index("INSTALLED")
    cli("doctor", "--platform", "a2a3")


def test_a_pinned_build_is_shown_beside_the_installed_one(site):
    site.pin('[pins.cann]\nversion = "9.0.0"\nbuild = "202608*"\n', cann=None)
    row = next(line for line in cli("doctor", status=1).stdout.splitlines() if line.startswith("a5        cann"))
    assert "9.0.0 (build 202608*)" in row and "20260730_231653901" in row and "off-pin" in row


def test_it_runs_without_a_pins_file(site, tmp_path):
    assert cli_json("doctor", cwd=tmp_path)["toolchain"]["ptoas"]["version"] == "0.57"


def test_the_two_cann_variables(site):
    for name, disagree in (("cann-9.0.0/aarch64-linux", False), ("cann-9.1.0", True)):
        site.env.setenv("ASCEND_TOOLKIT_HOME", str(site.top / name))
        assert cli_json("doctor")["cann_variables"]["disagree"] is disagree
        assert ("variables disagree" in cli("doctor").stdout) is disagree


def test_each_feature_can_be_built_or_says_why_not(site):
    site.pin(head='features = ["udma"]')
    site.rule("unsupported = true", when='platform = "a2a3", feature = "udma"')
    platforms = cli_json("doctor")["platforms"]
    assert (
        platforms["a5"]["features"]["udma"]["ok"] and "because" in platforms["a2a3"]["features"]["udma"]["reasons"][0]
    )
    assert "unsupported: because" in cli("doctor").stdout


@pytest.mark.parametrize(
    ("rows", "board", "platform"),
    [
        ("| 0     910B2C   | OK |\n| 0      | 0000:5A:00.0 |", "", "a2a3"),
        ("| 0     A2G3 | OK |\n| 0 | 0000:C1:00.0 |", "", "a2a3"),
        ("| 4     Ascend910 | OK |\n| 0     0 | 0000:9D:00.0 |", "NPU Name : 9392\nChip Name : Ascend910", "a2a3"),
        ("| 0  | Ascend950PR | OK |\n| NPU ID | Process id |\n| 0 | python | 284 |", "", "a5"),
        ("| 2     310P3 | OK |", "", None),
    ],
)
def test_the_chip_against_the_platform(site, rows, board, platform):
    npu_smi(site, rows, board)
    assert [chip["platform"] for chip in cli_json("doctor")["npu"]["chips"]] == [platform]
    cli("doctor", "--platform", "a5", status=0 if platform == "a5" else 1)
    cli("doctor", "--platform", "a5sim")


def test_chips_with_similar_names():
    names = ("Ascend910B", "Ascend910B4-1", "Ascend910A", "Ascend910_9599", "Ascend950DT_95A1", "Ascend350_354f")
    assert [platform_of(Chip.named(name), Pins("", {})) for name in names] == [None, "a2a3", None, "a5", "a5", None]


@pytest.mark.parametrize("order", ["devlib driver", "driver devlib", "foreign driver", "missing devlib"])
def test_the_hal_is_the_one_that_the_real_loader_takes(site, order):
    for number, name in enumerate(("devlib", "driver", "foreign")):
        path = standin.shared_library(site.top / name / "libascend_hal.so", f"int which(void) {{ return {number}; }}")
    path.write_bytes(path.read_bytes()[:18] + b"\x15\0" + path.read_bytes()[20:])  # for PowerPC
    site.env.setenv("LD_LIBRARY_PATH", ":".join(str(site.top / name) for name in order.split()))
    taken = ("devlib", "driver")[standin.call("libascend_hal.so", "which")[0]]
    hal = cli_json("doctor", status=int(taken == "devlib"))["hal"]
    assert (hal["path"], hal["stub"]) == (f"{site.top}/{taken}/libascend_hal.so", taken == "devlib")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_no_color(site, no_color, coloured):
    command = [sys.executable, "-m", "pinguard", "doctor", "--platform", "a5sim"]
    master, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, env={**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}, check=True)
    assert (b"\033[" in os.read(master, 1 << 16)) is coloured and "\033[" not in run(*command).stdout


def test_without_npu_smi_the_chip_comes_from_sysfs(site):
    for name, value in (("vendor", "0x19e5"), ("device", "0xd802")):
        write(site.top / "sys/bus/pci/devices/0000:c1:00.0" / name, value)
    site.env.setenv("PINGUARD_SYSFS", str(site.top / "sys"))
    assert cli_json("doctor")["npu"]["chips"] == [{"name": "Ascend910B", "platform": "a2a3"}]
    assert "use a2a3 here" in cli("doctor", "--platform", "a5", status=1).stdout


@pytest.fixture
def package(site):
    folder = write(site.top / "site-packages/tiles/__init__.py", "").parent
    write(folder / "pins.toml", cli("export", "--format", "toml").stdout)
    site.env.setenv("PYTHONPATH", str(folder.parent))
    return folder


def needing(site, package, library):
    """A library of the package, and the command that loads it."""
    standin.shared_library(library, "int theirs(void) { return 1; }")
    ours = site.library(package / "ops.so", "-Wl,--no-as-needed", f"-L{library.parent}", f"-l:{library.name}")
    return f"{sys.executable} -c 'import ctypes; ctypes.CDLL(\"{ours}\")'"


@pytest.mark.parametrize(
    ("variable", "root", "folder", "script"),
    [
        ("ASCEND_HOME_PATH", "cann-9.0.0", "lib64", "cann-9.0.0/set_env.sh"),
        ("ATB_HOME_PATH", "nnal/atb/8.5.0/atb/cxx_abi_1", "lib", "nnal/atb/set_env.sh"),
        ("ASCEND_DRIVER_PATH", "driver", "lib64/driver", "driver/bin/setenv.bash"),
    ],
)
def test_a_library_of_ascends_that_is_off_the_path_fails_and_the_script_is_named(
    site, package, variable, root, folder, script
):
    write(site.top / "nnal/atb/8.5.0/version.info", "Ascend-cann-atb : 8.5.0")
    write(site.top / "driver/version.info", "Version=25.5.0")
    write(site.top / script, f"export LD_LIBRARY_PATH={site.top / root / folder}")
    site.env.setenv(variable, str(site.top / root))
    load = needing(site, package, site.top / root / folder / "libtheirs.so")
    assert "libtheirs.so: cannot open" in subprocess.run(["bash", "-c", load], capture_output=True, text=True).stderr
    [finding] = cli_json("doctor", "--package", "tiles", status=1)["findings"]
    assert (finding["code"], finding["subject"]) == ("missing", "libtheirs.so") and "ops.so" in finding["reason"]
    mended = run("bash", "-ec", f"{finding['fix'].split('`')[1]}; {load}; pinguard doctor --package tiles")
    assert mended.stdout.endswith("Nothing is wrong.\n")


def test_any_other_library_that_is_not_found_is_only_named(site, package):
    needing(site, package, site.top / "torch/lib/libtorch.so")
    [row] = cli_json("doctor", "--package", "tiles")["package"]["not_found"]
    assert row == {"name": "libtorch.so", "needed_by": ["ops.so"], "install": None}
    text = cli("doctor", "--package", "tiles").stdout
    assert "has loaded libtorch.so" in text and "Nothing is wrong" not in text


def test_a_vendor_folder_for_a_newer_cann_is_marked(site, package):
    newer = {"9.1.0": True, "9.0.0": False, "8.5.0": False, "9.0.0.0.201": False, "7.7.0.1.238": False}
    for version in newer:
        write(package / f"vendors/{version}/version.info", f"custom_opp_compiler_version={version}")
    listed = cli_json("doctor", "--package", "tiles")["vendors"]
    assert {one["cann"]: one["newer"] for one in listed} == newer
    assert "Nothing is wrong" not in cli("doctor", "--package", "tiles").stdout
    site.env.setenv("ASCEND_CUSTOM_OPP_PATH", str(package / "vendors/9.1.0"))
    assert "for a newer CANN" in cli("doctor").stdout


@pytest.mark.parametrize("name", ["tiles", "tiles.inner"])
def test_the_version_is_that_of_the_distribution_that_owns_the_package(package, name):
    write(package / "inner/__init__.py", "")
    for distribution, version, top in (("a_tool", "0.1", "tiles_tool"), ("ascend_tiles", "1.2", "tiles")):
        metadata = package.parent / f"{distribution}-{version}.dist-info"
        write(metadata / "METADATA", f"Name: {distribution}\nVersion: {version}\n")
        write(metadata / "RECORD", f"{top}/__init__.py,,\n{top}/inner/__init__.py,,\n")
    assert cli_json("doctor", "--package", name)["package"]["version"] == "1.2"
