import os

import pytest

import pinguard
from pinguard import build
from pinguard.base.identity import Identity
from pinguard.pins.kinds import default_pin
from pinguard.pins.toolchain import Toolchain

import standin
from support import cli, cli_json, codes, write

INFO = "aarch64-linux/ascend_toolkit_install.info"


def observe(path):
    return Toolchain({"cann": str(path)}).observe(default_pin("cann"))


def old_layout(top, release):
    write(top / release / INFO, f"version={release}\ninnerversion=B{release}\n")
    write(top / release / "runtime/version.info", f"Version=7.7.0.1.238\nversion_dir={release}\ntimestamp=20250428\n")
    standin.relink(top / "latest" / INFO, f"../../{release}/{INFO}")
    standin.relink(top / "latest/runtime", f"../{release}/runtime")


@pytest.mark.parametrize("where", ["latest", "latest/", "latest/aarch64-linux", "8.1.RC1"])
def test_the_layout_up_to_8_3(tmp_path, where):
    old_layout(tmp_path, "8.1.RC1")
    seen = observe(f"{tmp_path}/{where}")
    assert seen.identity == Identity("8.1.RC1", innerversion="B8.1.RC1", timestamp="20250428")
    assert str(tmp_path / "8.1.RC1") in seen.folders


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"x86_64-linux/ascend_all_cann_install.info": "\ufeffversion=9.1.0\r\n"}, "9.1.0"),
        ({INFO: "version=9.3.0", "opp/version.info": "Version=9.2.0\nversion_dir=cann\ntimestamp=1"}, "9.3.0"),
        ({"version.cfg": "# version: 1.0\ntoolkit_running_version=[7.6.0.1.220:8.0.0]"}, "8.0.0"),
        ({"toolkit/version.info": "Version=8.2.0.0.201\nversion_dir=8.2.RC1"}, "8.2.RC1"),
        ({"opp/version.info": "Version=9.2.0-beta.2\nversion_dir=cann"}, "9.2.0-beta.2"),
        (
            {"share/info/hccl/version.info": "Version=9.1.0", "share/info/runtime/version.info": "Version=9.0.0"},
            "9.1.0",
        ),
        ({INFO: "version=\n", "opp/version.info": "Version=8.5.0\nversion_dir=cann"}, "8.5.0"),
        ({"opp_kernel/version.info": "Version=7.7.0.1.238\nversion_dir=8.1.RC1"}, "8.1.RC1"),
        ({"opp/version.info": "Version=8.5.0", "mindie/version.info": "Version=26.0"}, "8.5.0"),
        ({"driver/version.info": "Version=25.5.0", "tool/version.info": "Version=43"}, None),
        ({"toolkit/version.info": "Version=8.2.0.0.201"}, None),
        ({"var/manager/version.info": "Version=43"}, None),
        ({INFO: "version=9.0.0\n" + "#" * (1 << 20)}, None),
    ],
)
def test_which_file_gives_the_release(tmp_path, files, version):
    for name, text in files.items():
        write(tmp_path / "home" / name, text)
    identity = observe(tmp_path / "home").identity
    assert (identity and (identity.value, identity.timestamp)) == (version and (version, ""))


def test_a_fifo_in_place_of_a_version_file_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "version.cfg")
    assert "tried" in observe(tmp_path).problem


def test_a_t_build_answers_to_both_names_and_is_not_the_plain_release(site):
    standin.make_cann(site.top / "cann-9.1.T500", "9.1.0", 915)
    site.link_cann("9.1.T500")
    for pin in ("9.1.0", "9.1.T500", ">=9.1.0"):
        site.pin(cann=pin)
        site.guard().require(site.kernel())
    site.link_cann("9.1.0")
    assert codes(site.guard().verify("k.o")) == {("drift", "cann")}


def test_a_t_build_that_a_range_cannot_place_is_unverified(site):
    write(site.cann / INFO, "version=9.1.T500")
    site.pin(cann=">=9.1.0")
    assert codes(build.check(site.guard())) == {("unverified", "cann")}


def test_a_location_that_is_set_but_wrong_never_falls_through(site):
    site.env.setenv("ASCEND_TOOLKIT_HOME", str(site.cann))
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "gone"))
    [finding] = build.check(site.guard()).findings
    assert finding.code == "unverified" and "ASCEND_HOME_PATH" in finding.reason
    assert build.check(site.guard(roots={"cann": site.cann})).ok
    site.env.setenv("ASCEND_HOME_PATH", "")
    assert cli_json("doctor")["toolchain"]["cann"]["origin"] == "ASCEND_TOOLKIT_HOME"


def test_the_default_folder(site):
    site.env.delenv("ASCEND_HOME_PATH")
    site.env.setattr("pinguard.pins.kinds.cann.ASCEND_FOLDERS", (str(site.top / "none"),))
    assert "CANN was not found" in str(build.check(site.guard()))
    site.env.setattr("pinguard.pins.kinds.cann.ASCEND_FOLDERS", (str(site.top),))
    assert build.check(site.guard()).ok


def test_relinking_the_old_layouts_latest_rebuilds(site, both_generators):
    top = site.top / "ascend-toolkit"
    old_layout(top, "8.1.RC1")
    site.env.setenv("ASCEND_HOME_PATH", str(top / "latest"))
    site.pin(cann=">=8.1")
    site.one_library("target_include_directories(host_runtime SYSTEM PRIVATE ${PINGUARD_CANN_ROOT}/include)")
    write("k.cpp", '#include <acl.h>\nextern "C" int pto_isa() { return ACL; }')
    folder = site.configure(tools=both_generators)
    for release, value in (("8.1.RC1", 81), ("8.2.RC1", 82)):
        old_layout(top, release)
        standin.write(top / release / "include/acl.h", f"#define ACL {value}\n")
        standin.relink(top / "latest/include", f"../{release}/include")
        folder.build()
        assert folder.value() == value


@pytest.mark.parametrize("info", ["nnrt/{}/aarch64-linux/ascend_nnrt_install.info", "nnae/{}/ascend_nnae_install.info"])
def test_a_host_that_only_runs_models(site, info):
    kernel, top = site.kernel(), site.top / "Ascend"
    standin.relink(top / info.format("latest"), write(top / info.format("9.0.0"), "version=9.0.0\n"))
    site.env.delenv("ASCEND_HOME_PATH")
    site.env.setattr("pinguard.pins.kinds.cann.ASCEND_FOLDERS", (str(top), str(site.top / "user")))
    assert site.guard().verify(kernel).ok
    assert observe(top / info[:4] / "latest").folders[-1] == str(top / info[:4] / "9.0.0")
    standin.relink(site.top / "user/cann", site.top / "cann-9.1.0")  # a toolkit anywhere comes first
    assert codes(site.guard().verify(kernel)) == {("drift", "cann")}


def test_a_pin_can_name_the_build(site):
    def pin(build, more=""):
        site.pin(f'[pins.cann]\nversion = "9.0.0"\nbuild = {build}\n{more}', cann=None)

    pin('"20260730*"')
    kernel = site.kernel()
    pin('["20260902*", "v100r001c11b900"]')
    assert site.guard().verify(kernel).ok
    pin('"20260902*"', '[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.0.0" }\n')
    write("shipped.toml", cli("export", "--format", "toml").stdout)
    for pins in ("pins.toml", "shipped.toml"):
        report = pinguard.Guard(pins, "a2a3").verify(kernel)
        assert codes(report) == {("stale", "cann"), ("off-pin", "cann")} and "20260730_231653901" in str(report)
        assert build.check(pinguard.Guard(pins, "a5")).ok
    write(site.cann / INFO, "version=9.0.0")
    write(site.cann / "share/info/runtime/version.info", "Version=9.0.0")
    assert "does not say which build" in str(build.check(site.guard()))
    assert "`build` stays 20260902*" in cli("bump", "cann", "9.1.0").stdout
