"""A folder as a step's output, on examples/operators."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import pytest

import pinguard
from pinguard import build

import standin
from support import ROOT, as_aicore, cli, cli_json, codes, rejection, run, variants, write

VENDOR, KERNELS = Path("custom_ops/vendors/custom"), "op_impl/ai_core/tbe/kernel"
SCRIPT = ["bash", "csrc/build.sh", "ascend910b", "custom_ops"]
UNREADABLE, WRONG = {("unreadable", "unreadable")}, {("wrong-target", "wrong-target")}
pytestmark = pytest.mark.filterwarnings("ignore:.*held files that may be yours")


@pytest.fixture
def project(site):
    shutil.rmtree(site.project)
    shutil.copytree(ROOT / "examples/operators", site.project)
    site.activate()
    site.env.setenv("ASCEND_CUSTOM_OPP_PATH", f":{VENDOR.absolute()}:")
    return site


def guard(platform="a2", **options):
    return pinguard.Guard("pins.toml", platform=platform, **options)


def wrap(command=SCRIPT, platform="a2", **options):
    options = {"output": VENDOR, "scratch": "csrc/build", "capture_output": True, **options}
    return build.wrap(guard(platform), command, **options)


def kernels(vendor=VENDOR):
    """What each returns, and its compiler."""
    return [standin.call(path.absolute(), "add_result", "add_compiler") for path in sorted(vendor.rglob("*.o"))]


def edit(result):
    source = Path("csrc/ops/add.cpp").absolute()
    standin.write(source, (ROOT / "examples/operators/csrc/ops/add.cpp").read_text().replace("1;", f"{result};"))


def reasons(report):
    return " ".join(finding.reason for finding in report.findings)


def test_without_pinguard_the_kept_build_folder_keeps_old_kernels(project):
    run(*SCRIPT)
    edit(2)
    project.link_cann("9.1.0")
    run(*SCRIPT)
    assert kernels() == [[1, 900]] and "9.1.0" in (VENDOR / "version.info").read_text()


def test_an_edit_and_a_move_of_cann_are_stale_and_one_build_leaves_only_new_kernels(project):
    wrap(check=True)
    wrap(check=True)
    assert kernels() == [[1, 900]] and guard(strict=True).require_vendor(VENDOR).ok
    edit(2)
    assert "csrc/ops/add.cpp changed" in reasons(rejection(guard().require, VENDOR))
    wrap(check=True)
    assert kernels() == [[2, 900]] and guard().require(VENDOR).ok
    project.link_cann("9.1.0")
    assert codes(rejection(guard().require, VENDOR)) == {("drift", "cann")}
    wrap(check=True)
    assert kernels() == [[2, 910]] and guard().require(VENDOR).ok and not saved()


@variants("change", quick=["edit"], every=["edit", "cann", "edit with no sources"])
def test_a_change_with_no_scratch_folder_is_refused_and_both_fixes_work(project, change):
    if "no sources" in change:
        write("pins.toml", Path("pins.toml").read_text().replace("sources =", "#"))
    for _ in range(2):
        wrap(scratch=None, check=True)
    if change == "cann":
        project.link_cann("9.1.0")
    else:
        edit(2)
    new = [[1, 910]] if change == "cann" else [[2, 900]]
    report = rejection(wrap, scratch=None)
    assert codes(report) == {("unverified", "unverified")} and "--stateless" in report.findings[0].fix
    assert kernels() == [[1, 900]]
    wrap(["sh", "-c", f"rm -r csrc/build && {' '.join(SCRIPT)}"], scratch=None, stateless=True, check=True)
    assert kernels() == new
    with pytest.raises(pinguard.PinguardError, match="only one of the two"):
        wrap(stateless=True)
    shutil.rmtree("csrc/build")
    wrap(check=True)
    assert kernels() == new and guard(strict=True).require(VENDOR).ok


def test_a_kept_kernel_is_refused_though_the_earlier_package_is_gone(project):
    run(*SCRIPT)
    run("sh", "-c", f"chmod -R u+w {VENDOR}; rm -r {VENDOR}")
    edit(2)
    assert "from before this run" in reasons(rejection(wrap, scratch=None))
    shutil.rmtree("csrc/build")
    wrap(check=True)
    assert kernels() == [[2, 900]]


def test_a_reported_header_outside_sources_empties_the_scratch_folder_also_after_a_run_that_kept_it(project):
    source, header = Path("csrc/ops/add.cpp"), write("include/value.h", "#define VALUE 1\n")
    write(source, f'#include "{header}"\n' + source.read_text().replace("1;", "VALUE;"))
    for _ in range(2):
        wrap(check=True)
    write(header, "#define VALUE 2\n")
    assert "value.h changed" in reasons(guard().verify(VENDOR))
    wrap(check=True)
    assert kernels() == [[2, 900]] and guard().require(VENDOR).ok


def test_a_header_that_a_compiler_of_the_script_reports(project):
    write("pins.toml", f'{Path("pins.toml").read_text()}pto-isa = "{project.old}"\n')
    source = Path("csrc/ops/add.cpp")
    write(source, "#include <pto/pto-inst.hpp>\n" + source.read_text().replace("1;", "PTO_VALUE;"))
    project.env.setenv("CPATH", f"{project.cann}/include")
    assert codes(rejection(wrap)) == {("shadowed", "pto-isa")} and not kernels()
    project.env.setenv("CPATH", f"{project.isa}/include")
    wrap(check=True)
    assert kernels() == [[40, 900]] and guard(strict=True).require(VENDOR).ok


def test_the_recipe_reaches_a_user_who_installs_its_wheel_elsewhere(project):
    def install(name):
        run(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "--no-build-isolation",
            "-w",
            project.top / name,
            ".",
        )
        wheel = next((project.top / name).glob("*.whl"))
        assert "a2 kernel: 1 ok" in cli("verify", wheel).stdout
        run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", wheel.parent / "site", wheel)
        return wheel.parent / "site"

    def use(folder, **variables):
        command = [sys.executable, "-c", "import custom_ops; print('imported')"]
        environment = {**os.environ, **variables}
        return subprocess.run(command, cwd=folder, env=environment, text=True, stdout=PIPE, stderr=STDOUT).stdout

    first = install("first")
    assert use(first, SOC_VERSION="Ascend910B3") == "imported\n"
    assert "this chip is Ascend910_9391" in use(first, SOC_VERSION="Ascend910_9391")
    edit(2)
    project.link_cann("9.1.0")
    assert "built with 9.0.0" in use(first) and "add.cpp changed" in use(".")
    second = install("second")
    assert use(second) == use(".") == "imported\n" and kernels(second / VENDOR) == [[2, 910]]


def test_the_scratch_folder_is_kept_only_after_a_success_with_all_else_the_same(project):
    def is_kept(command=SCRIPT, **options):
        mine = write("csrc/build/state", "")
        wrap(command, **options)
        return mine.exists()

    wrap(check=True)
    assert is_kept()
    failing = ["sh", "-c", "test -e csrc/build/state && exit 0; exit 1"]
    assert wrap(failing).returncode == 1 and is_kept()
    write("csrc/notes.cfg", "")
    assert not is_kept() and guard().require(VENDOR).ok


def test_the_scratch_folder_is_emptied_after_an_edit_of_the_script_and_after_a_build_by_hand(project):
    script = write("tools/build.sh", f"{' '.join(SCRIPT)}")
    wrap(["bash", script], check=True)
    edit(2)
    run("sh", "-c", f"rm -r csrc/build/*.done csrc/build/package && bash csrc/build.sh ascend910b {project.top}")
    edit(1)
    wrap(["bash", script], check=True)
    assert kernels() == [[1, 900]]
    mine = write("csrc/build/state", "")
    write(script, f"{' '.join(SCRIPT)} # edited")
    assert wrap(["bash", script], check=True) and not mine.exists()


def test_the_output_may_lie_in_the_scratch_folder_and_not_the_reverse(project):
    inside = Path("csrc/build/out/vendors/custom")
    for number in (1, 2):
        edit(number)
        wrap([*SCRIPT[:-1], "csrc/build/out"], output=inside, check=True)
        assert kernels(inside) == [[number, 900]] and guard().require(inside).ok
    with pytest.raises(pinguard.PinguardError, match="lies in the output"):
        wrap(scratch=VENDOR / "tmp")


def test_an_input_folder_that_sources_does_not_cover_counts(project):
    write("include/tile.h", "")
    wrap(inputs=["include", "csrc"], check=True)
    write("include/tile.h", "// edited")
    assert "include/tile.h changed" in reasons(guard().verify(VENDOR))


def test_a_folder_that_pinguard_did_not_make_is_never_emptied(project):
    mine = write("csrc/build/mine.txt", "")
    with pytest.raises(pinguard.PinguardError, match="was not made by pinguard"):
        wrap()
    for options in ({"scratch": "."}, {"output": "."}):
        with pytest.raises(pinguard.PinguardError, match="lies in the output or the scratch"):
            wrap(**options)
    assert mine.exists() and not VENDOR.exists()


def test_only_the_unchanged_files_that_the_last_run_wrote_are_replaced(project):
    mine, outside = write(VENDOR / "mine.txt", "mine"), write("outside/data.txt", "theirs")
    links = f"ln -s {outside.parent} {VENDOR}/linked && ln -s version.info {VENDOR}/alias && touch {mine}"
    command = ["sh", "-c", f"{' '.join(SCRIPT)} && {links}"]
    wrap(command, check=True)
    tuned = write(next(VENDOR.rglob("add_*.json")), "tuned by hand")
    edit(2)
    wrap(command, check=True)
    assert [path.read_text() for path in (mine, outside, tuned)] == ["mine", "theirs", "tuned by hand"]
    assert kernels() == [[2, 900]] and guard().require(VENDOR).ok


def test_a_kernel_that_was_there_before_is_not_blessed(project):
    run(*SCRIPT)
    shutil.rmtree("csrc/build")
    edit(2)
    assert "was there before the command ran" in reasons(rejection(wrap))
    assert codes(guard().verify(VENDOR)) == {("unstamped", "unstamped")}


def tree(top="."):
    return {str(path): (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in Path(top).rglob("*")}


def saved():
    paths = (path for path in Path().glob(".*.pinguard-saved/[!.]*/**/*") if path.is_file())
    return {path.name.removesuffix(".saved"): path.read_bytes().decode("latin-1") for path in paths}


# A quick stand-in for the package's script. It too keeps its work, and names it after a hash. $1 runs last.
QUICK = """
    test -e work/done || { cp csrc/ops/add.cpp work/add_$(md5sum < csrc/ops/add.cpp | cut -c1-32); touch work/done; }
    mkdir -p out/lib work/empty && cp work/add_* out/lib && chmod 555 out/lib
    eval "$1"
"""


def quick(then="", script="quick.sh", **options):
    if not Path("quick.sh").exists():
        write("quick.sh", QUICK)
    command = [sys.executable, "-m", "pinguard", "wrap", "--platform", "a2", "--output", "out", "--scratch", "work"]
    return run(*command, "--", "sh", script, then, **options)


@pytest.mark.parametrize(
    "failure",
    [
        {"script": "mistyped.sh"},
        {"then": "exit 5"},
        {"then": "chmod -R u+w out; rm -r out work; exit 5"},
        {"then": "chmod -R u+w out; rm -r out/*"},  # is refused after the run
        {"then": "kill -TERM $PPID; exec sleep 60"},
        {"then": "kill -INT $PPID; exec sleep 60", "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)},
    ],
    ids=lambda failure: failure.get("then", "mistyped"),
)
def test_a_step_that_fails_leaves_the_output_and_the_scratch_folder_as_they_were(project, failure):
    quick()
    write("work/mine.txt", "mine")
    edit(2)
    before = tree()
    quick(**failure, status="fail")
    after = tree()
    assert after.pop("work/.pinguard-scratch") and before.pop("work/.pinguard-scratch") and after == before


def test_the_next_step_brings_back_what_a_killed_one_had_moved_aside(project):
    quick()
    before = tree("out"), sorted(tree("work"))
    edit(2)
    quick("kill -KILL $PPID", status="fail")
    edit(1)
    write("out/mine.txt", "output")
    write("work/done", "scratch")
    said = quick(script="mistyped.sh", status="fail").stderr
    assert (tree("out"), sorted(tree("work"))) == before and guard().require("out").ok
    assert saved() == {"mine.txt": "output", "done": "scratch"} and "mine.txt" in said and "done" in said


def test_a_package_outlasts_a_missing_program_and_a_refusal_and_is_still_reused(project):
    def runs():
        return bool(wrap(reuse=True, stdin=DEVNULL, check=True).stdout)

    assert runs()
    with pytest.raises(pinguard.PinguardError, match="cannot run"):
        wrap(["csrc/biuld.sh"])
    assert "which is not a3" in reasons(rejection(wrap, platform="a3"))
    assert kernels() == [[1, 900]] and guard().require(VENDOR).ok and not runs() and not saved()


def test_a_file_that_is_saved_during_a_build_is_set_aside_and_named_and_old_kernels_are_not(project):
    quick("echo output > out/mine.txt; echo mine > out/tiling_4096; mktemp -p work; gcc -c -xc /dev/null -o out/mine.o")
    edit(2)
    said = quick("echo default > out/tiling_1024").stderr
    assert all(name in said for name in saved()) and set(saved()) == {"mine.txt", "tiling_4096", "mine.o"}
    os.remove("out/tiling_1024")
    edit(3)
    assert not quick().stderr and len(saved()) == 3 and len(list(Path("out").rglob("*"))) == 3
    assert "1 ok, 0 rejected" in cli("verify", ".").stdout


@pytest.mark.parametrize("status", [0, 1])
def test_a_file_that_is_saved_into_the_scratch_folder_during_a_run_is_not_lost(project, status):
    quick()
    edit(2)
    said = quick(f"echo mine > work/notes.txt; exit {status}", status=status).stderr
    edit(3)
    assert "notes.txt" in said + quick().stderr and saved() == {"notes.txt": "mine\n"}


def test_an_older_file_does_not_replace_one_that_is_saved_during_a_build_that_fails(project):
    run("git", "init", "-q")
    quick("echo default > out/config.ini")
    assert "config.ini" in quick("echo mine > out/config.ini; exit 1", status=1).stderr
    assert saved() == {"config.ini": "mine\n"} and "saved" not in run("git", "status", "--short").stdout


def test_a_search_by_the_script_finds_no_file_that_waits_or_was_saved(project):
    quick("mkdir work/old_folder; touch work/old.tar out/old.cpp")
    for _ in range(2):
        assert quick("find . -name '*.cpp' -path '*old*' -o -name '*.tar' -o -name old_folder").stdout == ""
    assert set(saved()) == {"old.cpp"}


def test_a_script_that_removes_the_folders_above_its_own_does_not_reach_the_waiting_files(project):
    wrap(check=True)
    assert wrap(["sh", "-c", "chmod -R u+w custom_ops; rm -r custom_ops/vendors; exit 1"]).returncode == 1
    assert kernels() == [[1, 900]] and guard().require(VENDOR).ok
    with pytest.warns(UserWarning, match="cannot be put back"):
        wrap(["sh", "-c", "rm -rf .*.pinguard-old; exit 1"])


def test_a_switch_of_the_chip_saves_nothing(project):
    wrap(check=True)
    wrap([*SCRIPT[:2], "ascend910_93", SCRIPT[3]], "a3", check=True)
    assert len(kernels()) == 1 and not saved()


@pytest.mark.parametrize(
    ("first", "always", "runs"),
    [
        ("touch csrc/ops/v.h; rm csrc/ops/v.h", "", [True, True, False]),
        ("ln -sfn . csrc/link; ln -sfn ops csrc/link; touch csrc/a.log", "", [True, True, False]),
        ("mv csrc/ops ops; mv ops csrc/ops; touch csrc/a.log", "", [True, True, False]),
        ("", "rm $(mktemp -p csrc)", [True, True, False]),
        ("", "mktemp -p csrc XXXXXX.log", [True, False, False]),
    ],
)
def test_a_change_of_a_source_folder_that_is_undone_empties_the_scratch_folder_once(project, first, always, runs):
    os.symlink("ops", "csrc/link")
    once = write(project.top / "once", f"{first}\n: > $0")
    script = write(
        "run.sh", f"sh {once}; {always}\nmkdir -p out; touch out/a; test -e work/a || echo anew; touch work/a"
    )
    assert ["anew" in str(wrap(["sh", script], output="out", scratch="work", check=True).stdout) for _ in runs] == runs


def test_the_scratch_folder_loses_no_tracked_file_no_checkout_and_no_edit(project):
    clone = "git init -q work/dep && echo theirs > work/dep/a.h && echo theirs > work/dep/b.h"
    run("git", "init", "-q")
    quick(clone)
    edit(2)
    quick(clone)
    assert not saved()
    tracked = write("work/tuning/tiles.txt", "first")
    run("git", "add", tracked)
    write(tracked, "edited")
    write("work/dep/a.h", "patched")
    quick(clone.replace("theirs", "other"))
    assert tracked.read_text() == "edited" and {"a.h": "patched", "b.h": "theirs\n"}.items() <= saved().items()
    assert "HEAD" in saved()
    write("work/add.done", "")
    run("git", "add", "work/add.done")
    assert "git tracks add.done" in quick(status=2).stderr and Path("work/add.done").exists()


def test_an_edit_in_the_scratch_folder_is_remembered_over_a_run_that_keeps_the_folder(project):
    quick()
    write("work/done", "by hand")
    quick()
    assert not saved()
    edit(2)
    assert "done" in quick().stderr and saved() == {"done": "by hand"}


def test_a_source_that_is_edited_early_in_a_build_and_put_back_leaves_no_kernel_in_the_scratch_folder(project):
    once = write(project.top / "once", "sed -i 's/1;/2;/' csrc/ops/add.cpp")
    write("build.sh", f"sh {once}; {' '.join(SCRIPT)}")
    wrap(["sh", "build.sh"], check=True)
    assert kernels() == [[2, 900]]
    write(once, "")
    edit(1)
    wrap(["sh", "build.sh"], check=True)
    assert kernels() == [[1, 900]] and guard().require(VENDOR).ok and not saved()


def test_the_scratch_folder_is_not_trusted_after_a_failure_in_it(project):
    then = "test ! -e ../fails || { echo half > work/done; exit 1; }"
    quick(then)
    fails = write("../fails", "")
    quick(then, status=1)
    fails.unlink()
    quick(then)
    assert Path("work/done").read_text() == ""


def test_an_installers_chmod_does_not_pass_for_writing_an_old_kernel(project):
    os.mkdir("out")
    run("gcc", "-c", "-xc", os.devnull, "-o", "out/old.o")
    before = tree("out").keys()
    assert "old.o was there before" in quick("chmod -R u+x out", status=3).stderr and tree("out").keys() == before


def test_kernels_and_a_version_of_another_cann_are_refused(project):
    other = {**os.environ, "ASCEND_HOME_PATH": str(project.top / "cann-9.1.0")}
    assert "built with 9.1.0" in reasons(rejection(wrap, env=other))
    claims = ["sh", "-c", f"{' '.join(SCRIPT)}; echo custom_opp_compiler_version=9.0.0 > {VENDOR}/version.info"]
    (finding,) = rejection(wrap, claims, env=other).findings
    assert finding.code == "shadowed" and "add_" in finding.file and "00.910" in finding.reason


def test_the_kernels_folder_and_their_headers_must_fit_the_platform(project):
    assert "kernels for ascend910b, which is not a3" in reasons(rejection(wrap, platform="a3"))
    run(project.cann / "bin/ccec", "-c", "csrc/ops/add.cpp", "-o", "made.o")
    run("gcc", "-c", "-DCCEC_VALUE=0", "csrc/ops/add.cpp", "-o", "unsigned.o")
    copy = ["sh", "-c", f"{' '.join(SCRIPT)} && cp $0.o {VENDOR}/{KERNELS}/ascend910b/add"]
    for name, flags, code in (("made", 0x990000, "wrong-target"), ("unsigned", 0x940000, "unverified")):
        as_aicore(f"{name}.o", flags)
        assert codes(rejection(wrap, [*copy, name])) == {(code, code)}
    as_aicore("made.o", 0x940000)
    wrap([*copy, "made"], check=True)
    assert (VENDOR / KERNELS / "ascend910b/add/made.o").read_bytes() == Path("made.o").read_bytes()


def test_reuse_skips_the_command_while_the_folder_and_its_input_folders_are_the_same(project):
    def runs():
        return bool(wrap(reuse=True, inputs=["csrc/ops"], stdin=DEVNULL, check=True).stdout)

    assert runs() and not runs()
    write("csrc/extension.cpp", "// not among the inputs")
    write(VENDOR / "__pycache__/impl.cpython-311.pyc", "")
    assert guard().require(VENDOR).ok and not runs()
    write("csrc/ops/table.txt", "")
    assert "csrc/ops/table.txt appeared" in reasons(guard().verify(VENDOR)) and runs() and not runs()
    (VENDOR / "version.info").unlink()
    assert runs() and guard().require(VENDOR).ok


def test_a_source_that_is_edited_while_the_script_runs_is_stale(project):
    wrap(["sh", "-c", f"{' '.join(SCRIPT)} && sed -i 's/1;/2;/' csrc/ops/*.cpp"], check=True)
    assert kernels() == [[1, 900]] and "add.cpp changed" in reasons(guard().verify(VENDOR))


def test_a_source_that_is_saved_during_two_runs_in_a_row_still_counts(project):
    wrap(["sh", "-c", f"{' '.join(SCRIPT)} && sed -i 's/1;/2;/' csrc/ops/*.cpp"], check=True)
    with pytest.warns(UserWarning, match="add.cpp changed during this run and the last"):
        wrap(["sh", "-c", f"{' '.join(SCRIPT)} && sed -i 's/2;/3;/' csrc/ops/*.cpp"], check=True)
    assert kernels() == [[2, 900]] and "add.cpp changed" in reasons(guard().verify(VENDOR))


def test_a_source_that_is_edited_and_put_back_while_the_script_runs_is_stale(project):
    edit, put_back = (f"sed -i 's/{change}/' csrc/ops/add.cpp" for change in ("1;/2;", "2;/1;"))
    wrap(["sh", write(project.top / "edits.sh", f"{edit} && {' '.join(SCRIPT)} && {put_back}")], check=True)
    assert kernels() == [[2, 900]] and "add.cpp changed" in reasons(guard().verify(VENDOR))
    wrap(check=True)
    assert kernels() == [[1, 900]] and guard().require(VENDOR).ok


def test_a_named_source_that_is_edited_while_the_script_runs_does_not_bless_the_first_kernel(project):
    write("quick.sh", QUICK)
    once = write(project.top / "once", "sed -i 's/1;/2;/' csrc/ops/add.cpp; : > $0")
    command, named = ["sh", "quick.sh", f"sh {once}"], ["csrc/ops/add.cpp", write("data/table.txt", "").parent]
    options = {"output": "out", "scratch": "work", "inputs": named, "reuse": True, "stdin": DEVNULL, "check": True}
    wrap(command, **options)
    assert codes(guard().verify("out")) == {("stale", "sources")}
    wrap(command, **options)
    assert ["2;" in path.read_text() for path in Path("out/lib").iterdir()] == [True] and guard().require("out").ok


def test_the_output_and_the_scratch_folder_are_no_sources_of_other_binaries(project):
    build.wrap(guard(), ["g++", "-shared", "csrc/api.cpp", "-o", "api.so"], artifact="runtime", check=True)
    wrap([*SCRIPT[:-1], "csrc/out"], output="csrc/out/vendors/custom", check=True)
    write("csrc/build/generated.cpp", "")
    assert guard().require("api.so", "csrc/out/vendors/custom").ok


def test_a_changed_missing_or_added_file_is_named_also_to_a_guard_that_has_seen_the_folder(project):
    wrap(check=True)
    checker, kernel = guard(), next(VENDOR.rglob("*.o"))
    content, date = kernel.read_bytes(), kernel.stat()
    time.sleep(0.03)
    checker.require(VENDOR)
    kernel.write_bytes(content[::-1])
    os.utime(kernel, ns=(date.st_atime_ns, date.st_mtime_ns))
    assert f"{kernel.name} changed" in reasons(checker.verify(VENDOR))
    kernel.unlink()
    assert f"{kernel.name} went missing" in reasons(checker.verify(VENDOR))
    kernel.write_bytes(content)
    time.sleep(0.03)
    checker.require(VENDOR)
    write(kernel.with_name("old.o"), "")
    report = checker.verify(VENDOR, deep=True)
    assert codes(report) == UNREADABLE and "old.o appeared" in reasons(checker.verify(VENDOR))


@pytest.mark.parametrize(
    "field", [{"files": {"../x": ""}}, {"files": {"/etc/passwd": ""}}, {"files": []}, {"format": 2}]
)
def test_a_manifest_that_is_damaged_or_leaves_the_folder_is_unreadable_and_removes_nothing(project, field):
    wrap(check=True)
    path = VENDOR / "pinguard.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **field}))
    assert codes(guard().verify(VENDOR)) == UNREADABLE
    with pytest.raises(pinguard.PinguardError, match="remove the folder"):
        wrap()
    assert kernels() == [[1, 900]]


def test_verify_and_show_take_the_folder_as_one_artifact_in_a_larger_one_and_in_a_wheel(project):
    link = f"ln -s op_api/lib/libcust_opapi.so {VENDOR}/libalias.so"
    wrap(["sh", "-c", f"{' '.join(SCRIPT)} && {link}"], check=True)
    for name, more in (("good.whl", {}), ("bad.whl", {f"{VENDOR}/old.o": "old"})):
        with zipfile.ZipFile(name, "w") as wheel:
            for path in filter(Path.is_file, VENDOR.rglob("*")):
                wheel.write(path)
            for member, text in more.items():
                wheel.writestr(member, text)
    for path in ("custom_ops", "good.whl"):
        assert cli("verify", path).stdout == "a2 kernel: 1 ok, 0 rejected\n"
        (shown,) = cli_json("show", path)["files"]
        assert shown["file"].endswith(str(VENDOR)) and shown["stamps"] == pinguard.read_stamps(VENDOR)
    assert "old.o appeared" in cli("verify", "bad.whl", status="fail").stdout


def test_a_vendor_folder_that_comes_first_with_the_same_operator_shadows_ours(project):
    def search(*folders):
        project.env.setenv("ASCEND_CUSTOM_OPP_PATH", ":".join(map(str, folders)))

    wrap(check=True)
    old = shutil.copytree(VENDOR, project.top / "opp/vendors/old")
    write(project.top / f"other/{KERNELS}/ascend910b/mul/mul.o", "")
    only_the_function = shutil.copytree(VENDOR / "op_api", project.top / "api/op_api").parent
    search("", project.top / "gone", project.top / "other", VENDOR, old)
    assert guard().require_vendor(VENDOR).ok
    for earlier in (old, only_the_function):
        search(earlier, VENDOR)
        report = rejection(guard().require_vendor, VENDOR)
        assert codes(report) == {("shadowed", "vendor")} and "aclnnAdd" in reasons(report)
    search()
    assert codes(rejection(guard().require_vendor, VENDOR)) == {("unverified", "vendor")}
    assert codes(rejection(guard().require_vendor, "custom_ops/vendors/missing")) == UNREADABLE

    project.env.setenv("ASCEND_OPP_PATH", str(project.top / "opp"))
    (project.top / "opp/vendors/custom").symlink_to(VENDOR.absolute())
    (project.top / "opp/vendors/config.ini").write_bytes(b"\xef\xbb\xbfload_priority=custom, old\r\n")
    assert guard().require_vendor(VENDOR).ok
    write(project.top / "opp/vendors/config.ini", "load_priority=old,custom")
    assert codes(rejection(guard().require_vendor, VENDOR)) == {("shadowed", "vendor")}
    listed = cli_json("doctor", status=None)["vendors"]
    assert [(Path(one["folder"]).name, one["cann"]) for one in listed] == [("old", "9.0.0"), ("custom", "9.0.0")]


def test_a_package_for_a2a3_with_only_an_a2s_kernels_is_not_for_an_a3(project):
    write("pins.toml", 'schema = 1\n[pins]\ncann = "9.0.0"')
    wrap(platform="a2a3", check=True)
    assert guard("a2a3", soc="Ascend910B4-1").require(VENDOR).ok
    assert codes(guard("a2a3", soc="Ascend910_9391").verify(VENDOR)) == WRONG


def test_a_step_inside_a_step_does_not_bring_the_earlier_file_back_as_new(site):
    before = site.kernel().read_bytes()
    inner = f"{sys.executable} -m pinguard wrap --platform a2a3 --output k.o -- false; test ! -e k.o"
    assert "did not write it" in reasons(rejection(build.wrap, site.guard(), ["sh", "-c", inner], output="k.o"))
    assert Path("k.o").read_bytes() == before


def test_a_new_stamped_archive_in_an_input_folder_counts_as_a_change(project):
    archive = project.top / "libraries/libmore.a"
    source = write(project.top / "more.cpp", "int more() { return 1; }\n")
    with pytest.warns(UserWarning, match="lies outside the project"):
        build.wrap(guard(), [project.cann / "bin/ccec", "-c", source, "-o", "more.o"], check=True)
    archive.parent.mkdir()
    run("ar", "rc", archive, "more.o")
    options = {"scratch": None, "inputs": [archive.parent, "csrc"], "check": True}
    wrap(**options)
    archive.unlink()
    run("ar", "rc", archive, "more.o")
    assert "libmore.a was written" in reasons(rejection(wrap, **options))
