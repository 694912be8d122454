import _ctypes
import ctypes
import os
import pickle
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

import pinguard
from pinguard import build
from pinguard.base.disk import watch_on
from pinguard.binaries import mapped

import standin
from support import ROOT, cli, codes, in_child_process, rejection, run, write


def test_a_report_holds_every_finding_and_a_bad_binary_never_raises(site):
    kernel = site.kernel()
    site.pin(pto_isa=site.new, ptoas="0.58")
    report = site.guard().verify(kernel, b"", "gone.so", b"plain", "nul\0name")
    assert [(f.code, f.subject, f.file) for f in report.findings] == [
        ("stale", "pto-isa", str(kernel)),
        ("stale", "ptoas", str(kernel)),
        ("unreadable", "unreadable", "<bytes 2>"),
        ("unreadable", "unreadable", "gone.so"),
        ("unstamped", "unstamped", "<bytes 4>"),
        ("unreadable", "unreadable", "nul\0name"),
    ]
    first = report.to_dict()["findings"][0]
    assert (first["expected"], first["found"], first["waived"]) == (site.new, site.old, False)
    assert not report and report.to_dict()["ok"] is False


def test_bytes_of_any_kind(site):
    data = site.kernel().read_bytes()
    assert site.guard().verify(data, bytearray(data), memoryview(data)).findings == ()


def test_a_warm_guard_notices_a_rewrite_that_keeps_size_date_and_inode(site):
    kernel, guard = site.kernel(), site.guard()
    watch_on([str(kernel)])  # waits until it is settled, since only then does the guard keep what it read
    guard.require(kernel)
    status = kernel.stat()
    with open(kernel, "r+b") as stream:
        stream.write(kernel.read_bytes().replace(site.old.encode(), site.new.encode()))
    os.utime(kernel, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert codes(guard.verify(kernel)) == {("stale", "pto-isa")}
    watch_on([str(kernel)])
    guard.verify(kernel)
    write("k.o.pinguard.json", "{}")
    assert codes(guard.verify(kernel)) == {("unreadable", "unreadable")}


def test_a_warm_guard_notices_a_change_in_a_member_of_a_thin_archive(site):
    kernel, guard = site.kernel(), site.guard()
    run("ar", "rcST", "thin.a", kernel)
    watch_on(["thin.a"])
    guard.require("thin.a")
    kernel.write_bytes(kernel.read_bytes().replace(site.old.encode(), site.new.encode()))
    assert codes(guard.verify("thin.a")) == {("stale", "pto-isa")}


@pytest.mark.parametrize(
    ("match", "build", "release"), [("build", False, False), ("release", True, False), ("any", True, True)]
)
def test_match_says_what_drift_and_mixed_compare(site, match, build, release):
    site.pin(f'[pins.cann]\nversion = ">=9"\nmatch = "{match}"\n', cann=None)
    old = site.kernel("old.o")
    standin.make_cann(site.top / "cann-rebuilt", "9.0.0", 901)
    for link, ok in (("rebuilt", build), ("9.1.0", release)):
        site.link_cann(link)
        assert codes(site.guard().verify(old, site.kernel())) == (
            set() if ok else {("drift", "cann"), ("mixed", "cann")}
        )
        assert site.guard(installed=False).verify(old).ok


def test_platforms_need_not_agree_nor_artifacts_that_are_pinned_apart(site):
    runtime = site.kernel("runtime.o", artifact="runtime")
    site.link_cann("9.1.0")
    assert site.guard(None, installed=False).verify(runtime, site.kernel(platform="a5")).ok
    site.link_cann("9.0.0")
    standin.check_out(site.isa, site.new)
    site.pin(f'[[override]]\nwhen = {{ artifact = "kernel" }}\npins = {{ pto-isa = "{site.new}" }}\n')
    assert site.guard().verify(runtime, site.kernel()).ok


def test_wrong_target(site):
    site.pin(head='features = ["sdma"]')
    kernel, runtime = site.kernel(), site.kernel("runtime.o", artifact="runtime")
    wrong = {("wrong-target", "wrong-target")}
    assert codes(site.guard("a5").verify(kernel)) == codes(site.guard("a2a3sim").verify(kernel)) == wrong
    assert codes(site.guard().verify(kernel, artifact="runtime")) == wrong
    assert codes(site.guard(features=["sdma"]).verify(runtime)) == wrong
    assert site.guard(features="sdma").verify(kernel).ok
    for ask in (
        lambda: site.guard("a6"),
        lambda: site.guard(features=["x"]),
        lambda: site.guard().verify(artifact="x"),
    ):
        with pytest.raises(pinguard.PinsError, match="unknown"):
            ask()


def test_the_machine_is_checked_at_load(site):
    site.pin(driver=">=25.5")
    kernel = site.kernel()
    assert "driver" not in pinguard.read_stamps(kernel)[0]["pins"]
    site.env.setenv("ASCEND_DRIVER_PATH", str(site.top / "driver"))
    assert codes(site.guard().verify(kernel)) == {("unverified", "driver")}
    write(site.top / "driver/version.info", "Version=25.0.rc1.1\n")
    assert codes(site.guard().verify(kernel)) == codes(site.guard().verify()) == {("off-pin", "driver")}
    write(site.top / "driver/version.info", "Version=26.0.rc1\n")
    site.pin(cann="9.0.0")
    site.link_cann("9.1.0")
    assert codes(site.guard().verify(kernel)) == {("off-pin", "cann")}
    assert site.guard(installed=False).verify(kernel).ok


def test_waivers_go_by_subject_or_code_warn_each_time_and_yield_to_strict(site):
    kernel = site.kernel()
    site.pin(pto_isa=site.new)
    site.env.setenv("PINGUARD_WAIVE", " pto-isa , all,*")
    assert not site.guard().verify(b"plain").ok
    guard = site.guard(waive=["unstamped"])
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("default")
        reports = [guard.require(kernel, b"plain") for _ in range(2)]
    assert len(seen) == 2 and [finding.waived for finding in reports[1].findings] == [True, True]
    assert not site.guard(strict=True, waive=["stale"]).verify(kernel).ok


@pytest.mark.parametrize("action", ["ignore", "default"])
def test_a_waiver_from_the_variable_shows_once_whatever_the_filters_say(site, action):
    code = "import pinguard; pinguard.Guard(platform='a2a3', waive='unreadable').require(DATA)"
    python = (sys.executable, "-W", action, "-c")
    assert run(*python, code.replace("DATA", "b''")).stderr.count("(waived)") == (action == "default")
    site.env.setenv("PINGUARD_WAIVE", "unstamped")
    assert run(*python, code.replace("DATA", "b'plain'")).stderr.count("unstamped (waived)") == 1
    captured = "import logging; logging.captureWarnings(True); " + code.replace("DATA", "b'plain'")
    assert run(*python, captured).stderr.count("unstamped (waived)") == 1


def test_a_fix_names_cmake_only_in_a_project_that_has_it(site):
    kernel = site.kernel()
    site.move_isa()
    (site.project / "CMakeLists.txt").unlink(missing_ok=True)
    assert [one.fix for one in site.guard().verify(kernel).findings] == ["rebuild it"]
    assert "cmake" not in str(rejection(pinguard.read_stamps, "gone.o"))
    write("CMakeLists.txt", "")
    assert [one.fix for one in site.guard().verify(kernel).findings] == ["rebuild it (cmake --build)"]


def test_a_guard_notices_that_the_pins_a_file_that_they_read_or_the_toolchain_has_changed(site):
    pin_file = write("isa.pin", site.old)
    site.pin('[pins.pto-isa]\nfrom = "isa.pin"\n', pto_isa=None)
    library, guard = site.library(), site.guard()

    def after(change, *args, **options):
        time.sleep(0.03)  # only what has settled is kept
        guard.verify(library)
        change(*args, **options)
        return codes(guard.verify(library))

    assert after(write, pin_file, site.new) == {("stale", "pto-isa")} and standin.call(library, "pto_isa") == [40]
    assert after(write, pin_file, site.old) == set()
    assert after(site.link_cann, "9.1.0") == {("drift", "cann")}
    assert after(site.env.setenv, "ASCEND_HOME_PATH", str(site.top / "cann-9.0.0")) == set()
    assert after(standin.make_cann, site.top / "cann-9.0.0", "9.1.0", 910) == {("drift", "cann")}
    assert after(site.pin, cann="8.5.0") == {("stale", "cann"), ("off-pin", "cann")}
    assert codes(build.check(guard)) == {("off-pin", "cann")}
    with pytest.raises(pinguard.PinsError, match="not valid TOML"):
        after(write, site.pins, "[")


@in_child_process
def test_the_rule_for_a_symbol_holds_at_a_load_until_the_library_has_it(site):
    site.pin(head='features = ["sdma"]')
    library = site.library(artifact="runtime", features="sdma")
    site.rule(
        'require-symbol = { pin = "cann", library = "lib64/libopapi.so", name = "query" }', when='feature = "sdma"'
    )
    guard, opapi = site.guard(features="sdma"), site.cann / "lib64/libopapi.so"
    standin.shared_library(opapi, "int query(); int query_all() { return query(); }")
    assert codes(rejection(guard.load, library)) == codes(guard.verify(library)) == {("rule", "lesson")}
    assert guard.verify(library, deep=False).ok
    standin.shared_library(opapi, "int query() { return 0; }")
    assert guard.load(library).pto_isa() == 40


def test_a_folder_is_shadowed_by_an_earlier_vendor_with_its_operator(site):
    kernel = "op_impl/ai_core/tbe/kernel/ascend910b/add/add.json"
    old, ours = write(f"../old/{kernel}", "{}").parents[6], Path("ours").absolute()
    build.wrap(site.guard(), ["cp", "-r", old, ours], output=ours, stateless=True, check=True)
    guard, shadowed = site.guard(), {("shadowed", "vendor")}
    assert guard.require(ours).ok
    site.env.setenv("ASCEND_CUSTOM_OPP_PATH", str(old))  # a machine that only builds ours
    assert guard.verify(ours).ok and codes(rejection(guard.require, ours)) == shadowed
    site.env.setenv("ASCEND_CUSTOM_OPP_PATH", f"{old}:{ours}")
    assert codes(guard.verify(ours)) == shadowed and "comes first" in cli("verify", ours, status=1).stdout
    assert guard.require(ours, deep=False).ok
    site.env.setenv("ASCEND_CUSTOM_OPP_PATH", f"{ours}:{old}")
    assert guard.require(ours).ok


def test_errors_pickle(site):
    error = pickle.loads(pickle.dumps(pinguard.Rejected(site.guard().verify(b"plain"))))
    assert isinstance(error, pinguard.PinguardError) and error.report == site.guard().verify(b"plain")
    assert str(pickle.loads(pickle.dumps(pinguard.PinsError("why")))) == "why"


def test_a_failed_invalidation_does_not_hide_the_rejection(site):
    with pytest.warns(UserWarning, match="was not invalidated"):
        assert codes(rejection(site.guard().require, b"plain", invalidate=".")) == {("unstamped", "unstamped")}


@pytest.fixture(params=["allocated", "appended"])
def rebuild(request, site):
    """Builds a library at one path, with either kind of note."""
    if request.param == "appended":
        return site.library
    site.one_library()
    folder = site.configure()
    return lambda: (folder.build(), folder.runtime)[1]


@pytest.mark.parametrize("first", [ctypes.CDLL, lambda path: pinguard.Guard().load(path)], ids=["ctypes", "guard"])
@in_child_process
def test_an_old_library_that_is_still_mapped(site, rebuild, first):
    path = rebuild()
    assert first(str(path)).pto_isa() == site.guard().load(path).pto_isa() == 40
    site.move_isa()
    site.guard().require(rebuild(), deep=False)
    assert ctypes.CDLL(str(path)).pto_isa() == 40
    [finding] = rejection(site.guard().load, path).findings
    assert site.guard().verify(path).findings == (finding,)
    assert finding.code == "stale" and "restart" in finding.fix and "in memory" in finding.reason


@in_child_process
def test_a_library_that_was_unloaded_is_no_false_alarm(site, rebuild):
    _ctypes.dlclose(site.guard().load(rebuild())._handle)
    site.move_isa()
    assert site.guard().load(rebuild()).pto_isa() == 48


@in_child_process
def test_without_proc_load_remembers_what_it_loaded(site, rebuild):
    site.env.setattr(mapped, "_MAPS", "/no/such/file")
    assert site.guard().load(rebuild()).pto_isa() == 40
    site.move_isa()
    assert codes(rejection(site.guard().load, rebuild())) == {("stale", "pto-isa")}


@in_child_process
def test_a_file_swapped_between_check_and_load(site, rebuild):
    old = shutil.copy(rebuild(), "old.so")
    site.move_isa()
    path, load = rebuild(), mapped.open_library
    site.env.setattr(mapped, "open_library", lambda *args: (os.replace(old, path), load(*args))[1])
    assert [finding.code for finding in rejection(site.guard().load, path).findings] == ["stale"]


@pytest.mark.parametrize("comes_back", [False, True], ids=["gone", "built-again"])
@in_child_process
def test_a_file_removed_between_check_and_load(site, comes_back):
    path, load = site.library(), mapped.open_library

    def load_without_the_file(*args):
        os.remove(path)
        try:
            return load(*args)
        finally:
            if comes_back:
                site.library()

    site.env.setattr(mapped, "open_library", load_without_the_file)
    [finding] = rejection(site.guard().load, path).findings
    assert finding.code == "unreadable" and "removed or replaced" in finding.reason


@in_child_process
def test_the_loaders_own_error_about_a_current_file_is_raised_as_it_is(site):
    with pytest.raises(OSError, match="invalid mode"):
        site.guard().load(site.library(), mode=1 << 20)


@in_child_process
def test_a_truncated_library_is_unreadable_before_dlopen(site):
    site.one_library()
    data = site.built().runtime.read_bytes()
    headless = data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]  # as if stripped of its sections
    for name, damaged in (("cut.so", data[:5000]), ("headless.so", headless[:5000])):
        Path(name).write_bytes(damaged)
        assert b"pinguard" in damaged
        assert subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL('./{name}')"]).returncode < 0
        assert codes(rejection(site.guard(waive=["unreadable"]).load, name)) == {("unreadable", "unreadable")}


@in_child_process
def test_load_takes_a_bare_name_from_the_current_folder(site):
    site.library("libm.so.6")
    assert site.guard().load("libm.so.6", mode=os.RTLD_LOCAL).pto_isa() == 40


def test_the_load_path_runs_nothing_writes_nothing_and_imports_little(site):
    site.pin(cann=">=9.0")
    site.rule('deny = { pin = "cann", version = "9.1.T500" }')
    site.rule('forbid-rpath = "*/devlib"', name="second")
    site.rule('require-symbol = { pin = "cann", library = "lib64/libascendcl.so", name = "aclLibraryValue" }', "third")
    site.kernel()
    shutil.rmtree(site.top.parent / "cache")
    shutil.rmtree(site.isa)
    shutil.rmtree(site.ptoas)
    code = """if True:
        import sys, os
        before = set(sys.modules)
        def audit(event, args):
            assert not event.startswith(("subprocess", "os.posix_spawn", "os.mkdir", "socket", "fcntl")), event
            assert event != "open" or not args[2] & (os.O_WRONLY | os.O_RDWR), args
        sys.addaudithook(audit)
        import pinguard
        pinguard.Guard("pins.toml", platform="a2a3").require("k.o")
        print(*set(sys.modules) - before)
    """
    imported = run(
        sys.executable,
        "-BS",
        "-c",
        code,
        env={**os.environ, "PATH": "", "PYTHONPATH": os.pathsep.join((str(ROOT), *sys.path))},
    ).stdout.split()
    heavy = {"git", "elftools", "packaging", "subprocess", "dataclasses", "pathlib", "ctypes", "argparse"}
    assert heavy.isdisjoint(name.split(".")[0] for name in imported)
    assert not [name for name in imported if name.startswith(("pinguard.steps", "pinguard.cmake", "pinguard.cli"))]
    cli("verify", "k.o", env={**os.environ, "PATH": ""})


def test_with_no_platform_the_machine_must_suit_some_platform(site):
    site.pin('[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.1.0" }\n', cann="8.5.0")
    assert codes(site.guard(None).verify()) == {("off-pin", "cann")}
    site.link_cann("9.1.0")
    assert site.guard(None).verify().ok
    site.env.delenv("ASCEND_HOME_PATH")
    assert site.guard(None).verify().ok
