import base64
import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import ROOT, cli, cli_json, codes, rejection, run, write

PIN = '[pins.torch-npu]\npackage = "torch-npu"\nversion = {}\n'


def install(folder, version, value=0):
    """As pip leaves it."""
    for old in folder.glob("torch_npu*"):
        shutil.rmtree(old)
    metadata = f"Metadata-Version: 2.1\nName: torch-npu\nVersion: {version}\n"
    standin.write(folder / f"torch_npu-{version}.dist-info/METADATA", metadata)
    standin.write(folder / "torch_npu/include/npu.h", f"#define NPU {value}\n")


@pytest.fixture
def packages(site):
    folder = site.top / "site-packages"
    install(folder, "2.5.1", 25)
    site.env.syspath_prepend(folder)
    site.env.setenv("PYTHONPATH", str(folder))
    site.pin(PIN.format('">=2.5,<2.8"'))
    return folder


def test_an_upgrade_under_an_extension_is_drift_and_one_build_heals_it(site, packages, both_generators):
    site.one_library("target_include_directories(host_runtime PRIVATE ${PINGUARD_TORCH_NPU_ROOT}/torch_npu/include)")
    write("k.cpp", '#include <npu.h>\nextern "C" int pto_isa() { return NPU; }')
    folder = site.built(tools=both_generators)
    assert pinguard.read_stamps(folder.runtime)[0]["pins"]["torch-npu"] == {"version": "2.5.1"}
    standin.write(packages / "other-1.0.dist-info/METADATA", "Name: other\nVersion: 1.0\n")
    assert folder.rebuilt() == set()
    install(packages, "2.7.1.post1", 27)
    assert folder.value() == 25 and codes(site.guard().verify(folder.runtime)) == {("drift", "torch-npu")}
    assert site.guard(installed=False).verify(folder.runtime).ok
    folder.build()
    assert folder.value() == 27 and site.guard().verify(folder.runtime).ok
    install(packages, "2.8.0")
    assert "-m pip install 'torch-npu>=2.5,<2.8'" in " ".join(folder.build(status="fail").text.split())


def test_the_first_on_sys_path_counts_in_the_configure_and_the_build_alike(site, packages):
    standin.write(packages / "pytest-0.1.dist-info/METADATA", "Name: pytest\nVersion: 0.1\n")
    site.pin('[pins.tests]\npackage = "PyTest"\nversion = "0.1"\n')
    site.one_library()
    folder = site.built()
    assert "Configuring" not in folder.build().text


def test_headers_of_another_environments_copy_are_shadowed(site, packages):
    install(site.top / "other-env", "2.6.0")
    write("k.cpp", "#include <npu.h>")
    site.kernel("k.o", f"-I{packages}/torch_npu/include")
    report = rejection(site.kernel, "k.o", f"-I{site.top}/other-env/torch_npu/include")
    assert codes(report) == {("shadowed", "torch-npu")}


@pytest.mark.parametrize(
    ("pinned", "installed", "code"),
    [
        ('"2.5.1"', "2.5.1+cpu", None),
        ('"2.5"', "2.5.0", None),
        ('"2.5.1+cpu"', "2.5.1", "off-pin"),
        ('"2.5.1"', "2.5.1.post1", "off-pin"),
        ('"~=2.5.0"', "2.5.9", None),
        ('"==2.5.*"', "2.6.0", "off-pin"),
        ('">=2.5,<2.8"', "2.7.1rc1", None),
        ('["2.1.0", ">=2.6"]', "2.6.0.dev20260101", "off-pin"),
        ('">=2.5"', "", "unverified"),
    ],
)
def test_versions_follow_pep_440(site, packages, pinned, installed, code):
    site.pin(PIN.format(pinned))
    install(packages, installed)
    assert (
        codes(build.check(site.guard())) == codes(site.guard().verify()) == ({(code, "torch-npu")} if code else set())
    )


def test_a_package_that_is_missing_or_installed_twice_is_unverified(site, packages):
    standin.write(packages / "torch_npu-2.6.0.dist-info/METADATA", "Name: torch-npu\nVersion: 2.6.0\n")
    assert "2 versions" in str(build.check(site.guard()))
    shutil.rmtree(packages)
    [finding] = build.check(site.guard()).findings
    assert finding.code == "unverified" and sys.executable in finding.reason
    install(site.top / "target", "2.5.1")
    assert build.check(site.guard(roots={"torch-npu": site.top / "target"})).ok


def test_bump_export_doctor_and_deny_know_it(site, packages):
    kernel = site.kernel()
    assert "TORCH_NPU_VERSION='>=2.5,<2.8'" in cli("export").stdout
    assert cli_json("doctor")["toolchain"]["torch-npu"]["version"] == "2.5.1"
    site.rule('deny = { pin = "torch-npu", version = "==2.5.*" }')
    exported = write("../shipped/pins.toml", cli("export", "--format", "toml").stdout)
    assert codes(pinguard.Guard(exported).verify(kernel)) == codes(site.guard().verify(kernel)) == {("rule", "lesson")}
    cli("bump", "torch-npu", "2.5.2", status=1)
    assert "PEP 440" in cli("bump", "torch-npu", "latest", status=2).stderr
    assert "a2a3 runtime" in cli_json("bump", "torch-npu", "~=2.6")["stale"]
    assert PIN.format('"~=2.6"') in site.pins.read_text()


def test_overrides_and_derived_pins_keep_the_kind(site, packages):
    override = '[[override]]\nwhen = {{ {} }}\npins = {{ torch-npu = "{}" }}\n'.format
    site.pin('[pins.torch-npu]\npackage = "torch-npu"\n' + override('artifact = "runtime"', "2.5.1"))
    derived = 'schema = 1\n[pins.torch-npu]\nfrom = "project/pins.toml"\n'
    outer = write("../pins.toml", derived + override('platform = "a5"', "2.6"))
    assert "torch-npu" not in pinguard.read_stamps(site.kernel())[0]["pins"]
    for pins in (outer, write("../shipped.toml", cli("export", "--pins", outer, "--format", "toml").stdout)):
        assert pinguard.Guard(pins, "a2a3").verify().ok
        assert codes(pinguard.Guard(pins, "a5").verify()) == {("off-pin", "torch-npu")}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[pins.torch]\nversion = "2.5"', "a pin with `package`"),
        ('[pins.torch]\npackage = "torch>=2"\nversion = "2.5"', "the name alone"),
        ('[pins.torch]\npackage = "torch"', "needs one of version"),
        ('[pins.torch]\npackage = "torch"\nversion = "2.5"\nbuild = "x"', "unknown key"),
        ('[[override]]\nwhen = {}\npins = { torch = { package = "torch", version = "2" } }', r"under \[pins.torch\]"),
    ],
)
def test_mistakes(site, table, message):
    site.pin(table)
    with pytest.raises(pinguard.PinsError, match=message):
        site.guard()


def test_an_exact_pin_does_not_import_packaging(site, packages):
    site.pin(PIN.format('"2.5.1"'))
    code = "import sys, pinguard; pinguard.Guard().require(); print('packaging' in sys.modules)"
    assert run(sys.executable, "-c", code).stdout == "False\n"


def test_a_copy_that_comes_first_on_the_builds_pythonpath_is_a_move(site, packages):
    site.one_library("target_include_directories(host_runtime PRIVATE ${PINGUARD_TORCH_NPU_ROOT}/torch_npu/include)")
    write("k.cpp", '#include <npu.h>\nextern "C" int pto_isa() { return NPU; }')
    folder = site.built()
    install(site.top / "newer", "2.6.0", 26)
    site.env.setenv("PYTHONPATH", f"{site.top}/newer:{packages}")
    folder.build()
    assert folder.value() == 26


def test_metadata_that_is_not_text_has_no_version(site, packages):
    next(packages.glob("*/METADATA")).write_bytes(b"Name: torch-npu\nVersion: 2.5.1\nAuthor: \xe9\n")
    assert "no readable version" in str(build.check(site.guard()))


def test_a_denied_version_cannot_be_pinned_in_the_spelling_of_a_range(site, packages):
    site.rule('deny = { pin = "torch-npu", version = "2.7.0" }')
    assert "lesson" in cli("bump", "torch-npu", "==2.7.0", status=1).text


def make_wheel(folder, name, version, members, requires=""):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    members = {
        **members,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    hashes = {one: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for one, text in members.items()}
    members[f"{info}/RECORD"] = "".join(f"{one},sha256={hashes[one].decode().rstrip('=')},\n" for one in hashes)
    members[f"{info}/RECORD"] += f"{info}/RECORD,,\n"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / info.replace(".dist-info", "-py3-none-any.whl"), "w") as wheel:
        for one, text in members.items():
            wheel.writestr(one, text)
    return Path(wheel.filename)


TRITON = {"triton/__init__.py": "gpu", "triton/nvidia.py": ""}
ASCEND = {"triton/__init__.py": "npu", "triton/ascend.py": ""}
NO_TRITON = '[pins.triton]\npackage = "triton"\nabsent = true\n'
PINNED = '[pins.{0}]\npackage = "{0}"\nversion = "{1}"\nstamp = false\n'.format


def test_the_fix_for_a_package_that_must_be_absent_keeps_the_files_that_another_owns(site):
    run(sys.executable, "-m", "venv", "--without-pip", site.top / "env")
    [folder], python = (site.top / "env").glob("lib/*/site-packages"), site.top / "env/bin/python"
    write(folder / "outer.pth", "\n".join([str(ROOT), *filter(None, sys.path)]))  # pip and pinguard
    site.env.setenv("PIP_NO_INDEX", "1")
    site.env.setenv("PIP_FIND_LINKS", str(site.top / "wheels"))
    for name, version, members in (("triton-ascend", "3.2.0", ASCEND), ("triton", "3.5.0", TRITON)):
        shutil.unpack_archive(make_wheel(site.top / "wheels", name, version, members), folder, "zip")
    site.pin(NO_TRITON + PINNED("triton-ascend", "3.2.0"))
    doctor = (python, "-m", "pinguard", "doctor", "--platform", "a5sim", "--json")
    absent, damaged = json.loads(run(*doctor, status=1).stdout)["findings"]
    assert "triton/__init__.py overwritten by triton" in damaged["reason"]
    run("sh", "-c", absent["fix"], input="y\n")
    assert {f"triton/{path.name}": path.read_text() for path in folder.glob("triton/*.py")} == ASCEND
    run(*doctor)


def test_no_fix_puts_back_what_another_pin_forbids(site, packages):
    for release in (("triton-ascend", "3.2.0", ASCEND), ("triton", "3.5.0", TRITON)):
        shutil.unpack_archive(make_wheel(site.top / "wheels", *release), packages, "zip")
    site.pin(NO_TRITON + PINNED("triton-ascend", "3.3.0"))
    damaged = cli_json("doctor", "--platform", "a5sim", status=1)["findings"][-1]
    assert "overwritten" in damaged["reason"]
    site.env.delenv("PYTHONPATH")
    absent, old = site.guard().verify().findings
    for fix in (absent.fix, old.fix, damaged["fix"]):
        assert fix.endswith("triton-ascend==3.3.0") and "3.2.0" not in fix and "3.5.0" not in fix


def test_a_package_that_is_meant_to_lie_over_another(site, packages):
    overlay = ("triton-ascend", "3.2.1", ASCEND, "Requires-Dist: triton==3.5.0\n")
    for release in (("triton", "3.5.0", TRITON), overlay):
        shutil.unpack_archive(make_wheel(site.top / "wheels", *release), packages, "zip")
    site.pin(NO_TRITON)
    assert site.guard().verify().findings[0].fix.startswith(f"take {packages} off PYTHONPATH")
    site.env.delenv("PYTHONPATH")
    [finding] = site.guard().verify().findings
    assert "triton-ascend 3.2.1 requires it" in finding.fix and "uninstall" not in finding.fix
    site.pin(PINNED("triton", "3.6.0"))
    assert site.guard().verify().findings[0].fix.endswith("--force-reinstall --no-deps triton-ascend==3.2.1")
    site.pin(PINNED("triton", "3.5.0") + PINNED("triton-ascend", "3.2.1"))
    site.env.setenv("PYTHONPATH", str(packages))
    cli("doctor")
    (packages / "triton/ascend.py").unlink()
    for args in ([], ["--package", "triton", "--pins", site.pins]):
        [finding] = cli_json("doctor", *args, status=1)["findings"]
        assert "has lost triton/ascend.py" in finding["reason"] and finding["fix"].endswith("triton-ascend==3.2.1")
