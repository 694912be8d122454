"""The machine of someone who has installed a wheel: no checkout, no git, and nobody who can rebuild."""

import shutil
import sys
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, cli_json, codes, rejection, run, without_programs, write

OFF_PIN, DRIFT = {("off-pin", "pto-isa")}, {("drift", "cann")}


def install(site, name, version):
    for old in site.top.glob(f"site-packages/{name.replace('-', '_')}-*.dist-info"):
        shutil.rmtree(old)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    write(site.top / f"site-packages/{name.replace('-', '_')}-{version}.dist-info/METADATA", metadata)
    site.env.syspath_prepend(site.top / "site-packages")
    site.env.setenv("PYTHONPATH", str(site.top / "site-packages"))


def install_cann(site, version):
    standin.make_cann(site.top / f"cann-{version}", version, 1)
    site.link_cann(version)


@pytest.fixture
def vendored(site):
    """Exported pins, and a copy of the headers with no .git."""
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{site.old}" }}')
    write(site.pins, cli("export", "--format", "toml").stdout)
    site.isa = shutil.copytree(site.isa, site.top / "vendored", ignore=shutil.ignore_patterns(".git"))
    site.activate()
    without_programs(site, "git")
    return site


def test_headers_with_no_git_build_and_load_from_exported_pins(vendored):
    folder = vendored.built()
    assert folder.value() == 40 and vendored.guard(strict=True).require(folder.runtime, folder.kernel).ok
    assert pinguard.read_stamps(vendored.kernel())[0]["pins"]["pto-isa"] == {"commit": vendored.old}
    assert cli("export", "--format", "toml").stdout == vendored.pins.read_text()
    assert str(vendored.isa) in cli("sync").stdout
    vendored.edit_isa(41)
    assert "do not have the `digest`" in folder.build(status="fail").text


@pytest.mark.parametrize("change", ["edit", "add", "remove", "move the pin"])
def test_any_other_folder_is_off_its_pin(vendored, change):
    header = vendored.isa / "include/pto/common/value.hpp"
    write(vendored.isa / "include/__pycache__/left.pyc", "")
    vendored.kernel()
    if change == "move the pin":
        write(vendored.pins, vendored.pins.read_text().replace(vendored.old, vendored.new))
    elif change == "remove":
        header.unlink()
    else:
        standin.write(header if change == "edit" else header.with_name("new.hpp"), "#define PTO_VALUE 41\n")
    assert codes(rejection(vendored.kernel)) == OFF_PIN


@pytest.mark.parametrize("state", ["edited", "elsewhere", "gone"])
def test_export_gives_no_digest_of_a_checkout_that_is_not_the_pins(site, state):
    {"edited": lambda: site.edit_isa(41), "elsewhere": lambda: standin.check_out(site.isa, site.new)}.get(
        state, lambda: shutil.rmtree(site.isa)
    )()
    exported = cli("export", "--format", "toml")
    assert "digest" not in exported.stdout and "pto-isa gets no `digest`" in exported.stderr


@pytest.mark.parametrize(
    ("match", "passing"),
    [("release", {"9.1.0"}), ("at-least", {"9.1.0", "9.1.1", "9.2.0"}), ("series", {"9.1.0-beta.1", "9.1.0", "9.1.1"})],
)
def test_match_says_which_other_releases_of_cann_will_do(site, match, passing):
    site.pin(f'[pins.cann]\nversion = ">=9.0"\nmatch = "{match}"', cann=None)
    site.link_cann("9.1.0")
    kernel = site.kernel()
    for version in ("9.0.1", "9.1.0-beta.1", "9.1.1", "9.2.0"):
        install_cann(site, version)
        assert codes(site.guard().verify(kernel)) == (set() if version in passing else DRIFT), version


@pytest.mark.parametrize(
    ("match", "installed", "passes"),
    [
        ("at-least", "2.10.0.post5", True),
        ("at-least", "2.10.0.post4+other", True),
        ("at-least", "2.10.0.post3+z", False),
        ("series", "2.10.3+cpu", True),
        ("series", "2.1.0", False),
    ],
)
def test_match_for_a_package_does_not_look_at_the_local_version(site, match, installed, passes):
    site.pin(f'[pins.torch-npu]\npackage = "torch-npu"\nversion = ">=2"\nmatch = "{match}"')
    install(site, "torch-npu", "2.10.0.post4+zgit")
    kernel = site.kernel()
    install(site, "torch-npu", installed)
    assert site.guard().verify(kernel).ok == passes


def test_a_pin_that_no_binary_bakes_in_is_checked_at_load_alone(site):
    site.pin('[pins.vllm]\npackage = "vllm"\nversion = "==0.23.*"\nstamp = false')
    kernel = site.kernel()
    assert "vllm" not in pinguard.read_stamps(kernel)[0]["pins"]
    for version, found in ((None, "unverified"), ("0.23.0", None), ("0.23.1", None), ("0.24.0", "off-pin")):
        if version:
            install(site, "vllm", version)
        assert codes(site.guard().verify(kernel)) == ({(found, "vllm")} if found else set())


def test_a_package_that_must_be_absent(site):
    site.pin('[pins.triton]\npackage = "triton"\nabsent = true\nreason = "it overwrites triton-ascend"')
    write("wheel/pins.toml", cli("export", "--format", "toml").stdout)
    install(site, "triton-ascend", "3.2.0")
    kernel = site.kernel()
    assert site.guard().require(kernel).ok and "TRITON" not in cli("export").stdout
    install(site, "triton", "3.5.0")
    (finding,) = pinguard.Guard("wheel/pins.toml", "a2a3").verify(kernel).findings
    assert finding.code == "off-pin" and "it overwrites triton-ascend" in finding.reason
    assert finding.fix.startswith(f"take {site.top}/site-packages off PYTHONPATH") and site.kernel()
    assert "must be absent" in cli("bump", "triton", "1.0", status=2).text


NNAL = "    Ascend-cann-atb : {0}\r\n    Ascend-cann-atb Version : {0}.B150\r\n    Platform : aarch64\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_nnal_is_found_through_its_variable_and_ordered_as_cann_is(site, encoding):
    def install_nnal(version):
        write(site.top / f"nnal/atb/{version}/atb/cxx_abi_1/lib/libatb.so", "")
        (site.top / f"nnal/atb/{version}/version.info").write_bytes(NNAL.format(version).encode(encoding))
        standin.relink(site.top / "nnal/atb/latest", version)

    site.pin(nnal=">=8.2,<8.5")
    site.env.setenv("ATB_HOME_PATH", str(site.top / "nnal/atb/latest/atb/cxx_abi_1"))
    install_nnal("8.2.RC1")
    kernel = site.kernel()
    assert pinguard.read_stamps(kernel)[0]["pins"]["nnal"] == {
        "version": "8.2.RC1",
        "innerversion": "8.2.RC1.B150",
        "abi": "cxx_abi_1",
    }
    for version, code in (("8.3.RC1", "drift"), ("8.5.0", "off-pin")):
        install_nnal(version)
        assert codes(site.guard().verify(kernel)) == {(code, "nnal")}


@pytest.mark.parametrize("value", ['"{}"', '{{ from = "nnal.pin" }}', '{{ commit = "{}", headers = "include" }}'])
def test_a_git_pin_that_is_called_nnal_stays_one(site, value):
    write("nnal.pin", site.old)
    site.pin(f"nnal = {value.format(site.old)}", pto_isa=None)
    site.env.setenv("NNAL_ROOT", str(site.isa))
    assert pinguard.read_stamps(site.kernel())[0]["pins"]["nnal"] == {"commit": site.old}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[pins.v]\npackage = "v"\nversion = "1"\nstamps = false', "pins.v.stamps: unknown key; did you mean 'stamp'"),
        ('[pins.v]\npackage = "v"\nversion = "1"\nstamp = "no"', "pins.v.stamp: must be true or false"),
        ('[pins.v]\npackage = "v"\nabsent = false', "pins.v.absent: must be true"),
        ('[pins.v]\npackage = "v"\nabsent = true\nversion = "1"', "pins.v: takes exactly one of"),
        ('[pins.v]\npackage = "v"\nversion = "1"\nreason = "why"', "pins.v.reason: belongs beside"),
        ('[pins.cann]\nversion = "9.0"\nmatch = "atleast"', "did you mean 'at-least'"),
        ('[pins.cann]\nversion = "9.0"\nallow_headers = "a"', "did you mean 'allow-headers'"),
        ('[pins.nnal]\nversoin = "8.2"', "pins.nnal.versoin: unknown key; did you mean 'version'"),
        (f'[pins.x]\ncommit = "{"a" * 40}"\ndigest = "abc"', "pins.x.digest: must stand beside a commit"),
        ("[pins.triton]\nabsent = true", 'add package = "triton"'),
        ('[pins.cann]\nversion = "9.0"\nstamp = false', "pins.cann.stamp: unknown key"),
        ('[rebuild]\nkernal = "make"', "rebuild.kernal: unknown key; did you mean 'kernel'"),
    ],
)
def test_a_mistake_in_a_new_key_is_named(text, message):
    with pytest.raises(pinguard.PinguardError, match=message):
        pinguard.Guard(write("pins.toml", f"schema = 1\n{text}"))


def test_the_advice_fits_the_artifact_and_the_person(site):
    site.pin(head='rebuild = { runtime = "make runtime", kernel = "make kernels" }')
    built = {"make kernels": site.kernel(), "make runtime": site.kernel("r.o", artifact="runtime")}
    write("same/pins.toml", cli("export", "--format", "toml").stdout)
    write("wheel/pins.toml", cli("export", "--format", "toml", "--rebuild", 'pip install -U "tiles"').stdout)
    site.link_cann("9.1.0")
    for command, path in built.items():
        for pins, advice in (("pins.toml", command), ("same/pins.toml", command), ("wheel/pins.toml", "-U")):
            assert advice in pinguard.Guard(pins, "a2a3").verify(path).findings[0].fix
    assert "kernels" not in site.guard().verify(built["make runtime"]).findings[0].fix


@pytest.fixture
def package(site):
    """An installed package with binaries for two chips and a simulator, on a machine with no checkout and no ptoas."""
    site.pin('[pins.vllm]\npackage = "vllm"\nversion = "0.23.0"\nstamp = false')
    folder = write(site.top / "site-packages/tiles/__init__.py", "raise SystemExit('imported')").parent
    for platform in ("a2a3", "a5", "a5sim"):
        for number in range(3):
            site.kernel(str(folder / f"{platform}_{number}.o"), platform=platform)
    write(folder / "pins.toml", cli("export", "--format", "toml").stdout)
    for name, version in (("tiles", "1.2"), ("vllm", "0.23.0")):
        install(site, name, version)
    for name in ("PTO_ISA_ROOT", "PTOAS_ROOT"):
        site.env.delenv(name)
    site.env.chdir(site.top)
    return folder


def test_of_package_takes_the_shipped_pins_or_the_nearest_above_and_imports_nothing(site, package):
    write(package / "inner/__init__.py", "")
    for name in ("tiles", "tiles.inner"):
        assert pinguard.Guard.of_package(name, "a5", strict=True).require(package / "a5_0.o").ok
    assert "tiles" not in sys.modules
    (package / "pins.toml").rename(site.top / "pins.toml")  # another project's, which holds the environment
    assert "ships no pins.toml" in cli("doctor", "--package", "tiles", status=3).stdout
    for name, message in (("tiles", "ship the output of"), ("tales", "finds no package tales")):
        with pytest.raises(pinguard.PinguardError, match=message):
            pinguard.Guard.of_package(name)


def test_an_editable_install_goes_by_its_checkouts_pins_and_not_by_those_of_its_last_build(site, package):
    (package / "__init__.py").unlink()
    (site.project / "tiles").mkdir()
    site.env.setenv("PYTHONPATH", f"{package.parent}:{site.project}")
    cli("doctor", "--package", "tiles")
    site.move_isa()
    assert "stale" in cli("doctor", "--package", "tiles", status=1).stdout


def test_doctor_passes_a_healthy_install_on_one_screen(package):
    assert cli("doctor", "--pins", package / "pins.toml", status=3)
    text = cli("doctor", "--package", "tiles").stdout
    assert len(text.splitlines()) <= 24 and text.endswith("Nothing is wrong.\n")
    for part in ("tiles 1.2 in", "3         a5 kernel", "only for builds", "CANN's parts", "nnal", "driver", "vllm"):
        assert part in text


def test_doctor_ends_with_what_is_wrong_and_what_a_user_can_do(site, package):
    site.link_cann("9.1.0")
    install(site, "vllm", "0.24.0")
    text = cli("doctor", "--package", "tiles", status=1).stdout
    assert "fix: use cann 9.0.0, or rebuild it (reinstall tiles" in text and "pip install vllm==0.23.0" in text
    assert "cmake" not in text and len(text.splitlines()) <= 36
    assert cli("doctor", "--package", "tiles", "--platform", "a5sim", status=1).stdout.count("drift") == 0


def test_doctor_judges_the_binaries_of_this_machines_chip(package):
    groups = cli_json("doctor", "--package", "tiles", "--soc", "Ascend910B3")["package"]["binaries"]
    assert [one["status"] for one in groups] == ["ok", "for another machine", "ok"]
    said = cli("doctor", "--package", "tiles", "--soc", "Ascend310P3", status=1).stdout
    assert "built for a2a3, a5, and this machine is Ascend310P3" in said


def test_doctor_misses_a_runtime_for_this_chip_though_the_kernels_are_there(site, package):
    site.activate()
    site.kernel(str(package / "runtime.o"), platform="a5", artifact="runtime")
    said = cli("doctor", "--package", "tiles", "--soc", "Ascend910B3", status=1).stdout
    assert "its runtime was built for a5, and this machine is a2a3" in said


def test_doctor_does_not_call_a_missing_cann_ok_where_nothing_needs_it(site, package):
    for path in package.glob("*.o"):
        path.unlink()
    site.env.delenv("ASCEND_HOME_PATH")
    rows = map(str.split, cli("doctor", "--package", "tiles").stdout.splitlines())
    assert ["cann", "none", "9.0.0", "or", "9.1.0", "-"] in rows


def test_doctor_says_what_it_can_of_a_package_that_pinguard_never_saw(site, package):
    for path in (*package.glob("*.o"), package / "pins.toml"):
        path.unlink()
    run(*site.ccec(output=str(package / "k.o"), source=str(site.project / "k.cpp")))
    text = cli("doctor", "--package", "tiles", status=3).stdout
    assert "2026-01-01T00:00:00.900+08:00" in text and "only its maintainers" in text


@pytest.mark.parametrize("home", ["site-packages", "project/.venv/lib/site-packages"])
def test_an_old_copy_of_a_header_of_canns_is_shadowed(site, home):
    folders = (f"-I{site.isa}/include", f"-I{site.cann}/include")

    def value(*more):
        return standin.call(site.library("k.so", *more, *folders), "value")

    write("k.cpp", KERNEL + '#include <acl/acl.h>\nextern "C" int value() { return ACL_VALUE; }\n')
    theirs = write(site.top / home / "torch_npu/include/third_party/acl/inc/acl/acl.h", "#define ACL_VALUE 800\n")
    first = f"-I{theirs.parent.parent}"
    run(*(word for word in site.ccec("-shared", first, *folders, output="plain.so") if word != "-c"))
    assert standin.call(Path("plain.so").absolute(), "value") == [800]
    assert codes(rejection(value, first)) == {("shadowed", "cann")}
    site.one_library(f"target_include_directories(host_runtime PRIVATE {theirs.parent.parent})")
    write("k.cpp", KERNEL + '#include <acl/acl.h>\nextern "C" int value() { return ACL_VALUE; }\n')
    assert "allow-headers" in site.configure().build(status="fail").text
    assert value(f"-I{write('own/acl/acl.h', '#define ACL_VALUE 1').parent.parent}") == [1]
    site.pin('[pins.cann]\nversion = "9.0.0"\nallow-headers = ["torch_npu/**"]', cann=None)
    assert value(first) == [800] and "allow-headers" in cli("export", "--format", "toml").stdout
    site.pin("", cann="9.0.0")
    shutil.copy(site.cann / "include/acl/acl.h", theirs)
    assert value(first) == [900]


def test_sync_refuses_a_checkout_that_an_old_script_made_until_it_is_adopted(site):
    run("git", "clone", "-q", site.isa, "build/pto-isa")
    standin.check_out(Path("build/pto-isa"), site.old)
    table = f'[pins.pto-isa]\ncommit = "{site.new}"\npath = "build/pto-isa"\nremotes = ["{site.isa}"]'
    site.pin(table, pto_isa=None)
    assert "sync --adopt" in cli("sync", status=1).text
    mine = write("build/pto-isa/notes.txt", "mine")
    assert "notes.txt" in cli("sync", "--adopt", status=1).text
    mine.unlink()
    assert cli_json("sync", "--adopt")["checkouts"] == {"pto-isa": str(mine.parent)}
    site.pin(table.replace(site.new, site.old))
    assert build.sync(site.guard()) and build.check(site.guard()).ok
    own = standin.commit(Path("build/pto-isa"))
    assert "--adopt" in cli("sync", status=1).text and cli("sync", "--adopt")
    assert standin.git(Path("build/pto-isa"), "rev-parse", f"refs/pinguard/adopted/{own}") == own


@pytest.mark.parametrize(
    ("what", "advice"), [("worktree", "checkout"), ("folder", "another name"), ("other repository", "correct the")]
)
def test_sync_adopts_nothing_else_and_advises_nothing_that_loses_files(site, what, advice):
    if what == "worktree":
        standin.git(site.isa, "worktree", "add", "--detach", str(site.project / "isa"), site.old)
    mine = write("isa/thesis.txt", "mine")
    if what == "other repository":
        standin.commit(mine.parent)
    site.pin(f'[pins.pto-isa]\ncommit = "{site.new}"\npath = "isa"\nremotes = ["{site.isa}"]', pto_isa=None)
    said = cli("sync", "--adopt", status=1).text
    assert advice in said.partition("fix:")[2] and "remove" not in said and mine.read_text() == "mine"
