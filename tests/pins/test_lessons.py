"""Each shipped rule, as the repository's own pins.toml takes it, fires with its reason, and is silent next door."""

from pathlib import Path

import pytest

from pinguard import build
from pinguard.pins.load import load
from pinguard.pins.rulebook import SETS

import standin
from support import ROOT, cli, cli_json, rejection, run, write

REASONS = {rule.id: rule.reason for rule in load(str(ROOT / "pins.toml")).rules}
ALIAS = ("-mllvm", "-cce-vf-aa-between-iters=true")
FUSION = "--cce-simd-vf-fusion=false"
QUERY = "int aclnnShmemSdmaStarsQuery(void)"


@pytest.fixture
def site(site):
    text = (ROOT / "pins.toml").read_text()
    write(site.pins, text.replace("cd4a3d3f7a1a27fcfe536f617e9bca3008929664", site.old))
    site.link_cann("9.1.0")
    standin.shared_library(site.cann / "lib64/libopapi.so", QUERY + "{ return 0; }")
    return site


def broken(report):
    """The rules that a report, or its JSON form, says are broken. Nothing else may be wrong."""
    findings = (report if isinstance(report, dict) else report.to_dict())["findings"]
    assert all(f["code"] == "rule" and f["reason"] == REASONS[f["subject"]] for f in findings), findings
    return {finding["subject"] for finding in findings}


def check(site, platform, *features):
    return broken(build.check(site.guard(platform, features=features)))


def test_t500_with_sdma(site):
    (site.top / "cann-9.1.0").rename(site.top / "cann-9.1.T500")
    site.link_cann("9.1.T500")
    assert check(site, "a5", "sdma") == {"t500-sdma"}
    assert check(site, "a5") == check(site, "a5sim", "sdma") == check(site, "a2a3", "sdma") == set()
    kernel = site.kernel("k.o", *ALIAS, platform="a5")
    assert broken(site.guard("a5", features=["sdma"], installed=False).verify(kernel)) == {"t500-sdma"}


def test_the_bad_build_of_9_1_0(site):
    assert check(site, "a5") == set()
    standin.make_cann(site.top / "cann-9.1.0", "9.1.0", 910, timestamp="20260625_101500000")
    assert check(site, "a5") == {"hccl-20260625"}
    assert check(site, "a2a3") == check(site, "a5sim") == set()


def test_sdma_needs_its_symbol_defined_in_the_library_or_one_that_it_needs(site):
    lib = site.cann / "lib64"
    refers = QUERY + "; int use(void) { return aclnnShmemSdmaStarsQuery(); }"
    assert check(site, "a2a3", "sdma") == set()
    runtime = site.library(features=["sdma"], artifact="runtime")
    standin.shared_library(lib / "libopapi.so", refers)
    assert check(site, "a2a3", "sdma") == check(site, "a5", "sdma") == {"sdma-query"}
    assert check(site, "a2a3") == check(site, "a2a3sim", "sdma") == set()
    assert site.guard().verify(runtime, deep=False).ok
    assert broken(site.guard().verify(runtime, deep=True)) == {"sdma-query"}

    standin.shared_library(lib / "libinner.so", QUERY + "{ return 0; }", "-Wl,--hash-style=sysv")
    standin.shared_library(lib / "libopapi.so", refers, f"-L{lib}", "-linner")
    assert check(site, "a2a3", "sdma") == set()
    (lib / "libinner.so").unlink()
    [finding] = build.check(site.guard(features=["sdma"])).findings
    assert finding.code == "unverified" and "libinner.so" in finding.reason


def test_a5_kernels_need_the_alias_flag(site):
    for flags in ((), (*ALIAS, "-mllvm", "-cce-vf-aa-between-iters=false")):
        assert broken(rejection(site.kernel, "k.o", *flags, platform="a5")) == {"a5-vf-alias"}
    site.guard(None).require(
        site.kernel("new.o", *ALIAS, platform="a5"),
        site.kernel("earlier.o", FUSION, platform="a5"),
        site.kernel("a2a3.o"),
        site.kernel("sim.o", platform="a5sim"),
        site.kernel("runtime.o", platform="a5", artifact="runtime"),
    )
    build.wrap(site.guard("a5"), [site.cann / "bin/ld.lld", "new.o", "-o", "linked"], check=True)
    build.wrap(site.guard("a5"), [site.ptoas / "ptoas.sh", "add.pto", "-o", "gen.cpp"], check=True)
    build.wrap(site.guard("a5"), ["g++", *site.ccec(output="host.o")[1:]], check=True)
    site.guard("a5").require("linked", "gen.cpp", "host.o")


def test_the_a5_platform_image_must_not_get_the_fusion_flag(site):
    assert broken(rejection(site.kernel, "k.o", FUSION, platform="a5", artifact="aicore-image")) == {"a5-image-fusion"}
    site.guard("a5").require(site.kernel(platform="a5", artifact="aicore-image"))
    site.guard("a2a3").require(site.kernel("k.o", FUSION, artifact="aicore-image"))


def test_simpler_must_contain_the_fix(site):
    before, fix, head = standin.make_pto_isa(site.top / "simpler", (1, 2, 3))
    site.env.setenv("SIMPLER_ROOT", str(site.top / "simpler"))
    rules = Path(SETS["pinguard:pto"]).read_text()  # no stand-in can have the real commit
    write("pto.toml", rules.replace("d4071fe1ef7896dea9e91368f0b24af094942d54", fix))
    text = site.pins.read_text().replace("pinguard:pto", "pto.toml")
    for commit, expected in ((before, {"a5-vf-fix"}), (head, set())):
        write(site.pins, text.replace("6ebaf77156313aaeb5c9457c57b16c45b84ae7e8", commit))
        standin.check_out(site.top / "simpler", commit)
        assert broken(cli_json("check", status=None)) == check(site, "a5", "simpler") == expected
        assert ("a5-vf-fix" in cli("export", "--format", "toml", status=len(expected)).stderr) is bool(expected)
        assert check(site, "a2a3", "simpler") == check(site, "a5") == set()


def test_pipe_barrier_on_pipe_v(site):
    code = """
        set_flag(PIPE_V, PIPE_MTE3, 0); wait_flag(PIPE_V, PIPE_S, 0); pipe_barrier(PIPE_ALL);
        // pipe_barrier(PIPE_V);
        pipe_barrier( PIPE_V );
    """
    for name in ("src/a5/k/add.cpp", "src/a2a3/k/add.cpp", "src/a5/README.md"):
        write(name, code)
    report = cli_json("check", status=1)
    assert broken(report) == {"a5-pipe-v"}
    assert [(f["file"], f["line"]) for f in report["findings"]] == [("src/a5/k/add.cpp", 3)]


def test_devlib_in_the_runpath(site):
    standin.shared_library(site.cann / "aarch64-linux/devlib/libascend_hal.so", "")
    link = "target_link_libraries(host_runtime PRIVATE m)\n"
    link += "target_link_directories(host_runtime PRIVATE ${PINGUARD_CANN_ROOT}/"
    site.one_library(link + "aarch64-linux/devlib)")
    plain = site.built(name="plain", guarded=False)
    assert "devlib" in run("readelf", "-d", plain.runtime).stdout
    folder = site.configure()
    assert REASONS["devlib-rpath"] in folder.build(status="fail").text and not folder.runtime.exists()
    site.one_library(link + "lib64)")
    folder.build()
    site.guard().require(folder.runtime, deep=True)


def test_devlib_is_no_fault_in_a_library_for_the_aicpu(site):
    stubs = f"-Wl,-rpath,{site.cann}/aarch64-linux/devlib/linux/aarch64/"
    assert broken(rejection(site.library, "k.so", stubs)) == {"devlib-rpath"}
    site.library("k.so", f"{stubs}:{site.cann}/aarch64-linux/devlib/device/")


def test_the_sets_leave_alone_a_project_that_has_none_of_their_names(site):
    write(site.pins, f'schema = 1\nrules-from = {list(SETS)}\nplatforms = ["310p"]\nartifacts = ["runtime"]')
    assert [rule.id for rule in load("pins.toml").rules] == ["devlib-rpath"]
    assert cli_json("check", "--strict")["ok"]


def test_udma_exists_on_a5_alone(site):
    assert check(site, "a2a3", "udma") == check(site, "a2a3sim", "udma") == {"udma-a5-only"}
    assert check(site, "a5", "udma") == check(site, "a2a3") == set()
    assert broken(site.guard(features=["udma"]).verify(site.kernel())) == {"udma-a5-only"}


def test_udma_neither_links_nor_includes_shmem(site):
    standin.shared_library(site.top / "shmem/libshmem.so", "")
    link = ("k.so", "-Wl,--no-as-needed", "-L../shmem", "-lshmem")
    options = {"platform": "a5", "artifact": "runtime"}
    assert broken(rejection(site.library, *link, features=["udma"], **options)) == {"udma-links-shmem"}
    site.guard("a5").require(site.library(*link, **options), deep=True)
    for name in ("src/udma/host.cpp", "src/sdma/host.cpp"):
        write(name, '// #include "shmem.h"\n#include "shmem_api.h"\n')
    report = cli_json("check", status=1)
    assert broken(report) == {"udma-includes-shmem"}
    assert [(f["file"], f["line"]) for f in report["findings"]] == [("src/udma/host.cpp", 2)]
