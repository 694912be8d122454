import os
import shutil
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import cli, cli_json, run, write


def verdicts(*args, status=0, **options):
    return {one["file"]: one["ok"] for one in cli_json("status", *args, status=status, **options)["files"]}


def found(*args, status):
    return {(one["code"], one["subject"]) for one in cli_json("status", *args, status=status)["findings"]}


def test_it_names_what_a_bump_makes_stale_and_the_commands_that_mend_it(site):
    folder = site.built(name="project/build")
    names = [f"build/{name}" for name in ("add.cpp", "add.elf", "add.o", "libhost_runtime.so", "libtiles.a")]
    before = {path: path.stat().st_mtime_ns for path in site.project.rglob("*")}
    assert verdicts() == dict.fromkeys(names, True) and cli("status").stdout.endswith("Nothing is stale.\n")
    assert before == {path: path.stat().st_mtime_ns for path in site.project.rglob("*")}

    assert cli_json("bump", "pto-isa", site.new, "--dry-run")["stale_files"] == names[1:]
    said = cli("bump", "pto-isa", site.new).stdout
    assert cli_json("bump", "pto-isa", site.new)["stale_files"] == []
    assert verdicts(status=1) == {name: name == "build/add.cpp" for name in names} and folder.value() == 40
    text = cli("status", status=1).stdout
    for part in (*(f"{name}: stale for a2a3" for name in names[1:]), "fix: rebuild it (cmake --build build)"):
        assert part in text and part in said
    assert text.index("off-pin for a2a3") < text.index("stale for") and f"checkout {site.new}" in text

    standin.check_out(site.isa, site.new)
    run("cmake", "--build", "build")
    assert all(verdicts().values()) and folder.value() == 48


def test_where_it_looks(site):
    kernel = site.kernel()
    passed_over = {
        "env": "pyvenv.cfg",
        "conda": "conda-meta/history",
        "user/site-packages": "x.py",
        "build/CMakeFiles/k.dir": "flags.make",
        "worktree": ".git",
        "../unrelated": "CMakeCache.txt",
        "../data": "set.bin",
        "vendor": "notes",
        "old": "notes",
    }
    for folder, name in {**passed_over, "build": "CMakeCache.txt", "../far": "notes", "../further": "notes"}.items():
        shutil.copy(kernel, write(f"{folder}/{name}", "").parents[name.count("/")] / "k.o")
    shutil.copy(site.pins, "worktree")
    shutil.copy(kernel, write("../beside/CMakeCache.txt", f"CMAKE_HOME_DIRECTORY:INTERNAL={site.project}\n").parent)
    for link, target in (("data", "../data"), ("build-far", "../far"), ("alias.o", "k.o"), ("dangling.so", "gone")):
        os.symlink(target, link)
    shutil.copy(site.cann / "lib64/libascendcl.so", "unstamped.so")
    Path("k.so.debug").write_bytes(Path("unstamped.so").read_bytes()[:1000])
    build.cached(site.guard(), site.ccec(), cache="kernels")
    for name in ("k.txt", "k.whl"):
        build.derive(site.guard(), name, b"text", inputs=[kernel])
    site.pin(head='third-party = ["vendor"]')
    expected = {"k.o", "k.txt", "build/k.o", "build-far/k.o", f"{site.top}/beside/k.o", f"{site.top}/further/k.o"}
    assert set(verdicts("../further", "--exclude", "old")) == expected
    assert "worktree was not searched" in cli("status").stderr
    assert "no folder k.o" in cli("status", "k.o", status=2).stderr
    assert str(kernel) in verdicts(cwd="build")


def test_an_edit_makes_stale_only_what_was_built_before_it(site):
    site.pin(head='sources = ["k.cpp"]')
    site.library("a.so")
    write("k.cpp", 'extern "C" int pto_isa() { return 2; }')
    site.library("b.so")
    assert standin.call(Path("a.so").absolute(), "pto_isa") == [40]
    assert verdicts(status=1) == {"a.so": False, "b.so": True} and found(status=1) == {("stale", "sources")}


def test_it_compares_the_binaries_of_one_folder_but_not_those_of_two(site):
    site.pin(ptoas=">=0.57")
    for folder, version in (("one", "0.57"), ("two", "0.58")):
        standin.make_ptoas(site.ptoas, version)
        os.mkdir(folder)
        site.kernel(f"{folder}/{folder}.o")
    assert verdicts() == {"one/one.o": True, "two/two.o": True}
    shutil.move("two/two.o", "one")
    assert found(status=1) == {("mixed", "ptoas")}


def test_exit_statuses_filters_and_waivers(site):
    site.kernel("a2a3.o")
    site.kernel("sim.o", platform="a5sim")
    site.link_cann("9.1.0")
    assert verdicts(status=1) == {"a2a3.o": False, "sim.o": True}
    assert verdicts("--platform", "a5sim") == {"sim.o": True} and verdicts("--artifact", "runtime") == {}
    site.env.setenv("PINGUARD_WAIVE", "drift")
    assert all(verdicts().values()) and not verdicts("--strict", status=1)["a2a3.o"]
    Path("a2a3.o").write_bytes(Path("a2a3.o").read_bytes()[:200])
    assert verdicts(status=3) == {"a2a3.o": False, "sim.o": True}


@pytest.mark.parametrize("variable", ["ASCEND_HOME_PATH", "PTO_ISA_ROOT"])
def test_a_pin_that_is_not_installed_counts_only_where_it_is_needed(site, variable):
    site.kernel("../sim.o", platform="a5sim")
    site.env.delenv(variable)
    assert "There is no stamped binary" in cli("status").stdout
    assert {code for code, _ in found("--platform", "a5", status=3)} == {"unverified"}
    shutil.move("../sim.o", ".")
    assert verdicts() == {"sim.o": True}
    site.pin(pto_isa=site.new)
    assert ("pinguard sync" in cli("status", status=1).stdout.partition("sim.o")[0]) and found(status=1) == {
        ("stale", "pto-isa"),
        ("unverified" if variable == "PTO_ISA_ROOT" else "off-pin", "pto-isa"),
    }


def test_with_no_binary_an_install_must_suit_some_target(site):
    site.pin('[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.1.0" }\n')
    assert found(status=0) == set()
    site.pin(cann="8.5.0")
    assert found(status=1) == {("off-pin", "cann")}
