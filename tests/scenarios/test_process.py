"""What is really in the process: needed libraries, extension modules, and copies that are mapped already."""

import json
import os
import shutil
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

import pybind11
import pytest

import pinguard
from pinguard import build

import standin
from support import (
    KERNEL,
    ROOT,
    TELL,
    as_aicore,
    cli,
    cli_json,
    codes,
    in_child_process,
    python_headers,
    rejection,
    run,
    write,
)

PRELUDE = f"""{TELL}
import ctypes, json, os, shutil, subprocess, sys
import pinguard
def guard(**options):
    return pinguard.Guard("pins.toml", platform="a2a3", **options)
"""
EXTENSION = """#include <Python.h>
#include <pto/pto-inst.hpp>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core"};
PyMODINIT_FUNC PyInit__core() {
    PySys_WriteStdout("initialised\\n");
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", PTO_VALUE);
    return made;
}
"""


def python(code, **variables):
    """Runs in a process of its own, since the loader reads its path at the start and never forgets a library."""
    result = run(sys.executable, "-c", PRELUDE + textwrap.dedent(code), env={**os.environ, **variables})
    result.lines = result.stdout.splitlines()
    return result


def shared(site, output, source, *args, guard=None, **options):
    """Built in one wrapped step, so its note is appended and never mapped."""
    name = write(Path(output).with_suffix(".cpp").name, source).name
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    includes = (f"-I{site.isa}/include", f"-I{site.cann}/include")
    command = [standin.CXX, "-shared", "-fPIC", *includes, name, "-Wl,--no-as-needed", *args, "-o", output]
    build.wrap(guard or site.guard(), command, artifact="runtime", check=True, **options)
    return Path(output).absolute()


@pytest.fixture
def chain(site):
    """libtop needs a third party's libmiddle, which needs our libkernels. `old` has that from before pto-isa moved."""
    site.pin(head='third-party = ["lib/libmiddle.so"]')
    shared(site, "old/libkernels.so", KERNEL, "-Wl,-soname,libkernels.so")
    site.move_isa()
    shared(site, "lib/libkernels.so", KERNEL, "-Wl,-soname,libkernels.so")
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN"
    source = "int pto_isa(); int middle() { return pto_isa(); }"
    standin.shared_library(Path("lib/libmiddle.so").absolute(), source, "-Llib", "-lkernels", runpath)
    shared(
        site,
        "lib/libtop.so",
        'extern "C" int middle();\nextern "C" int top() { return middle(); }',
        "-Llib",
        "-lmiddle",
        runpath,
    )
    return site


def test_an_old_library_first_on_the_path_is_stale_at_any_depth(chain):
    code = """
        tell(guard().load, "lib/libtop.so")
        print("libkernels" in open("/proc/self/maps").read())
        tell(guard().require, "lib/libtop.so")
        tell(guard().require, "lib/libtop.so", deep=False)
        print(tell(guard(installed=False).load, "lib/libtop.so").top())
        tell(guard().require_loaded, "lib/libtop.so")
    """
    assert python(code).lines == ["ok", "True", "ok", "ok", "ok", "48", "ok"]
    result = python(code, LD_LIBRARY_PATH="old")
    assert result.lines == ["stale:pto-isa", "False", "stale:pto-isa", "ok", "ok", "40", "stale:pto-isa"]
    assert "old/libkernels.so: stale" in result.stderr and "libmiddle.so needs it" in result.stderr
    assert "through LD_LIBRARY_PATH" in result.stderr
    cli("verify", "lib/libtop.so")
    chain.env.setenv("LD_LIBRARY_PATH", "old")
    report = cli_json("verify", "lib/libtop.so", status=1)
    assert [one["code"] for one in report["findings"]] == ["stale"] and report["summary"]["a2a3 runtime"]["rejected"]
    cli("verify", "lib/libtop.so", "--no-installed")


def test_a_stale_library_is_printed_once_where_others_need_it_too(chain):
    shutil.copy("old/libkernels.so", "lib")
    for verb in (["verify", "lib/libtop.so", "lib/libkernels.so"], ["status", "--exclude", "old"]):
        assert cli(*verb, status=1).stdout.count("pins.toml requires") == 1


@pytest.mark.parametrize("folder", ["lib", "lib/below"])
def test_an_install_from_before_pinguard_may_not_hide_a_stamped_library(site, folder):
    standin.shared_library(site.top / "installed/libkernels.so", "int pto_isa() { return 7; }")
    shared(site, f"{folder}/libkernels.so", KERNEL)
    source = 'extern "C" int pto_isa();\nextern "C" int top() { return pto_isa(); }'
    runpath = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/below"] if folder != "lib" else []
    shared(site, "lib/libtop.so", source, f"-L{folder}", "-lkernels", *runpath)
    code = 'tell(guard().load, "lib/libtop.so"); print(ctypes.CDLL("lib/libtop.so").top())'
    result = python(code, LD_LIBRARY_PATH=f"{site.top}/installed:{folder}")
    assert result.lines == ["unstamped:unstamped", "7"] and f"it hides {folder}/libkernels.so" in result.stderr
    assert python(code, LD_LIBRARY_PATH=f"{folder}:{site.top}/installed").lines == ["ok", "40"]


def test_a_loaded_library_whose_sidecar_lies_beside_a_link_to_it_still_demands_stamps_of_its_needs(site):
    shared(site, "libkernels.so", KERNEL)
    source = 'extern "C" int pto_isa();\nextern "C" int top() { return pto_isa(); }'
    shared(site, "libtop.so", source, "-L.", "-lkernels", "-Wl,-rpath,$ORIGIN", sidecar=True)
    os.rename("libtop.so", "real.so")
    os.symlink("real.so", "libtop.so")
    standin.shared_library(site.project / "libkernels.so", "int pto_isa() { return 7; }")
    code = 'print(ctypes.CDLL("./libtop.so").top()); tell(guard().require_loaded, "libtop.so")'
    assert python(code).lines == ["7", "unstamped:unstamped"]


def test_a_warm_check_notices_each_thing_that_its_pass_rested_on(chain):
    result = python(
        """
        import _ctypes, time
        warm = guard()
        def after(change, *args):
            time.sleep(0.03)
            warm.verify("lib/libtop.so")
            result = change(*args)
            tell(warm.require, "lib/libtop.so")
            return result
        shutil.copy("lib/libkernels.so", "good.so")
        after(shutil.copy, "old/libkernels.so", "first")
        after(os.remove, "first/libkernels.so")
        after(shutil.copy, "old/libkernels.so", "lib")
        after(shutil.copy, "good.so", "lib/libkernels.so")
        old = after(ctypes.CDLL, "old/libkernels.so")
        after(_ctypes.dlclose, old._handle)
        after(lambda: open("lib/libkernels.so.pinguard.json", "w").close())
    """,
        LD_LIBRARY_PATH=str(write("first/empty", "").parent),
    )
    assert result.lines == [*["stale:pto-isa", "ok"] * 3, "unreadable:unreadable"]


def test_a_warm_check_notices_an_edit_of_a_needed_librarys_source(site):
    site.pin(head='project = "p"')
    shared(site, "libown.so", "int own;")
    shared(site, "libtop.so", "", "-L.", "-lown", "-Wl,-rpath,$ORIGIN")
    guard = site.guard()
    time.sleep(0.03)
    guard.require("libtop.so")
    write("libown.cpp", "int edited;")
    assert codes(guard.verify("libtop.so")) == {("stale", "sources")}


def test_our_own_needed_library_must_keep_the_rules_about_flags_and_a_waiver_of_its_build_shows(site):
    site.pin(head='project = "p"')
    shared(site, "libown.so", "")
    shared(site, "libtop.so", "", "-DSAFE", "-L.", "-lown", "-Wl,-rpath,$ORIGIN")
    site.rule('require-flag = "-DSAFE"')
    assert codes(site.guard().verify("libtop.so")) == {("rule", "lesson")}
    shared(site, "libown.so", "", "-DSAFE")
    assert site.guard().verify("libtop.so").ok
    with pytest.warns(UserWarning, match="waived"):
        shared(
            site,
            "libown.so",
            KERNEL,
            "-DSAFE",
            f"-include{site.cann}/include/pto/pto-inst.hpp",
            guard=site.guard(waive="shadowed"),
        )
    assert codes(site.guard().verify("libtop.so")) == {("shadowed", "pto-isa")}


def test_a_variant_for_some_processors_is_judged_too(chain):
    variant = Path("lib/glibc-hwcaps/x86-64-v2")
    variant.mkdir(parents=True)
    shutil.copy("lib/libkernels.so", variant)
    assert chain.guard().verify("lib/libtop.so").ok
    for path in (variant / "libkernels.so", "lib/libkernels.so"):  # either may be the one that is taken
        current = Path(path).read_bytes()
        shutil.copy("old/libkernels.so", path)
        assert codes(chain.guard().verify("lib/libtop.so")) == {("stale", "pto-isa")}
        Path(path).write_bytes(current)


def test_the_path_counts_as_it_was_when_the_process_began(chain):
    code = "os.environ['LD_LIBRARY_PATH'] = {!r}; tell(guard().load, 'lib/libtop.so')"
    assert python(code.format("old")).lines == ["ok"]
    assert python(code.format("lib"), LD_LIBRARY_PATH="old").lines == ["stale:pto-isa"]


@pytest.mark.parametrize(
    "change", ["pass", "os.rename(old, old + '.bak')", "os.replace(shutil.copy(new, 'x'), old)", "os.remove(old)"]
)
def test_an_old_library_that_is_mapped_already_serves_the_need(chain, change):
    result = python(f"""
        old, new = "old/libkernels.so", "lib/libkernels.so"
        ctypes.CDLL(old)
        {change}
        tell(guard().load, "lib/libtop.so")
        print(ctypes.CDLL("lib/libtop.so").top())
    """)
    assert result.lines[0].startswith("stale:") and result.lines[1] == "40" and "restart" in result.stderr


def test_a_waived_need_warns_once(chain):
    result = python("tell(guard(waive=['pto-isa']).load, 'lib/libtop.so')", LD_LIBRARY_PATH="old")
    assert result.lines == ["ok"] and result.stderr.count("stale for a2a3 (waived)") == 1


def test_a_need_that_is_missing_or_of_another_architecture_is_no_finding_and_a_truncated_one_is(chain):
    data = Path("lib/libkernels.so").read_bytes()
    for damaged in (data[:5000], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        Path("lib/libkernels.so").write_bytes(damaged)
        assert python("tell(guard().load, 'lib/libtop.so')").lines == ["unreadable:unreadable"]
    shutil.copy("old/libkernels.so", "lib")
    as_aicore("lib/libkernels.so", 0)
    cli("verify", "lib/libtop.so")
    os.remove("lib/libmiddle.so")
    cli("verify", "lib/libtop.so")


@pytest.mark.parametrize("pinned", [["9.0.0", "9.1.0"], "9.0.0"], ids=["drift", "off-pin"])
def test_another_canns_libraries_on_the_path_are_shadowed(site, pinned):
    site.pin(cann=pinned)
    source = '#include <acl/acl.h>\nextern "C" int value() { return aclLibraryValue(); }'
    shared(
        site,
        "libr.so",
        source,
        f"-L{site.cann}/lib64",
        "-lascendcl",
        f"-Wl,--enable-new-dtags,-rpath,{site.cann}/lib64",
    )
    code = """
        tell(guard().load, "libr.so")
        print(ctypes.CDLL("./libr.so").value())
        tell(guard().require_loaded, "libr.so")
    """
    ours, other = f"{site.cann}/lib64", f"{site.top}/cann-9.1.0/lib64"
    same = shutil.copytree(site.top / "cann-9.0.0", site.top / "elsewhere") / "lib64"
    for path in ("", f"{ours}:{other}", str(same)):
        assert python(code, LD_LIBRARY_PATH=path).lines == ["ok", "900", "ok"]
        rows = cli_json("doctor", "--platform", "a2a3", env={**os.environ, "LD_LIBRARY_PATH": path})["other_canns"]
        assert [row["shadows"] for row in rows] == ([False] if other in path else [])
    result = python(code, LD_LIBRARY_PATH=f"{other}:{ours}")
    assert result.lines == ["shadowed:cann", "910", "shadowed:cann"]
    assert f"take {site.top}/cann-9.1.0 out of LD_LIBRARY_PATH" in result.stderr
    site.env.setenv("LD_LIBRARY_PATH", other)
    assert "libascendcl.so" in cli("verify", "libr.so", status=1).stdout
    assert f"LD_LIBRARY_PATH has {other}, of CANN 9.1.0" in cli("doctor", status=1).stdout
    cli("doctor", "--platform", "a5sim")


def test_a_library_that_hides_one_of_canns_is_shadowed_unless_it_is_a_copy_or_the_drivers(site):
    ours = standin.shared_library(site.cann / "lib64/libc_sec.so", "int which() { return 1; }")
    source = 'extern "C" int which();\nextern "C" int top() { return which(); }'
    shared(site, "libtop.so", source, f"-L{ours.parent}", "-lc_sec")
    other = standin.shared_library(site.top / "other.so", "int which() { return 2; }")
    site.env.setenv("ASCEND_DRIVER_PATH", str(site.top / "npu"))
    places = [
        ("vendors/custom/op_api/lib", other, False),
        ("cann/opp/vendors/custom/op_api/lib", other, False),
        ("cann/aarch64-linux/devlib", other, False),
        ("copied", ours, True),
        ("Ascend/driver/lib64/common", other, True),
        ("npu/lib64", other, True),
        ("mounted/common", other, True),
        ("flat", other, True),
        ("cann/aarch64-linux/devlib/device", other, False),
    ]
    for folder in ("mounted/driver", "flat", "cann/aarch64-linux/devlib"):
        write(site.top / folder / "libascend_hal.so", "")
    for folder, library, passes in places:
        (site.top / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(library, site.top / folder / ours.name)
        site.env.setenv("LD_LIBRARY_PATH", f"{site.top / folder}:{ours.parent}")
        found = cli_json("verify", "libtop.so", status=None)["findings"]
        assert [(one["code"], one["subject"]) for one in found] == ([] if passes else [("shadowed", "cann")]), folder
    code, vendor = 'tell(guard().load, "libtop.so"); print(ctypes.CDLL("./libtop.so").top())', site.top / places[0][0]
    result = python(code, LD_LIBRARY_PATH=f"{vendor}:{ours.parent}")
    assert result.lines == ["shadowed:cann", "2"] and f"take {vendor} out of LD_LIBRARY_PATH" in result.stderr
    assert python(code, LD_LIBRARY_PATH=f"{ours.parent}:{vendor}").lines == ["ok", "1"]


def test_a_library_for_the_aicpu_may_need_canns_builds_for_that_processor(site):
    standin.shared_library(site.cann / "lib64/libc_sec.so", "int which() { return 1; }")
    device = standin.shared_library(site.cann / "aarch64-linux/devlib/device/libc_sec.so", "int which() { return 2; }")
    source = 'extern "C" int which();\nextern "C" int top() { return which(); }'
    shared(site, "libtop.so", source, f"-L{device.parent}", "-lc_sec", f"-Wl,-rpath,{device.parent}")
    assert standin.call("./libtop.so", "top") == [2] and site.guard().verify("libtop.so").ok


def test_a_fix_names_cmake_only_in_a_project_that_has_it(site):
    os.remove("CMakeLists.txt")
    said = cli("show", "gone.so", status=None).text
    assert "or build it" in said and "cmake" not in said


def test_nnals_libraries_must_be_of_an_acceptable_release_and_of_the_builds_abi(site):
    def install(release, abi, value):
        home = site.top / f"nnal/atb/{release}"
        write(home / "version.info", f"    Ascend-cann-atb : {release}\n")
        standin.shared_library(home / f"atb/cxx_abi_{abi}/lib/libatb.so", f"int atb() {{ return {value}; }}")
        return home / f"atb/cxx_abi_{abi}"

    def load(selected, on_the_path):
        code = 'tell(guard().load, "libtop.so"); print(ctypes.CDLL("./libtop.so").top())'
        return python(code, ATB_HOME_PATH=str(selected), LD_LIBRARY_PATH=f"{on_the_path}/lib").lines

    older, ours, newer = (install(f"8.{minor}.RC1", 0, minor) for minor in (1, 2, 3))
    other_abi = install("8.2.RC1", 1, 21)
    site.pin('[pins.nnal]\nversion = ">=8.1"\nmatch = "at-least"\n')
    site.env.setenv("ATB_HOME_PATH", str(ours))
    shared(site, "libtop.so", 'extern "C" int atb();\nextern "C" int top() { return atb(); }', f"-L{ours}/lib", "-latb")
    assert load(ours, ours) == ["ok", "2"] and load(ours, newer) == ["ok", "3"]
    assert load(ours, older) == ["shadowed:nnal", "1"] and load(ours, other_abi) == ["shadowed:nnal", "21"]
    assert load(other_abi, other_abi) == ["drift:nnal", "21"]


def test_a_pinned_package_that_was_upgraded_under_the_process_is_stale(site):
    def install(version):
        write("packages/tensors.dist-info/METADATA", f"Name: tensors\nVersion: {version}.0\n")
        standin.shared_library(
            Path("packages/tensors/libt.so").absolute(), f"int t() {{ return {version}; }}", "-Wl,-soname,libt.so"
        )

    install(1)
    shutil.move("packages", "before")
    install(2)
    site.pin('[pins.tensors]\npackage = "tensors"\nversion = ">=1"\n', 'third-party = ["packages/**"]')
    site.env.syspath_prepend(site.project / "packages")
    source = 'extern "C" int t();\nextern "C" int top() { return t(); }'
    shared(
        site,
        "libtop.so",
        source,
        "-Lpackages/tensors",
        "-lt",
        "-Wl,-rpath,$ORIGIN/packages/tensors",
    )
    code = """
        shutil.move("packages", "after"), shutil.move("before", "packages")
        ctypes.CDLL("packages/tensors/libt.so")
        shutil.rmtree("packages"), shutil.move("after", "packages")
        tell(guard().load, "libtop.so")
        print(ctypes.CDLL("./libtop.so").top())
    """
    assert python(code, PYTHONPATH=f"{site.project}/packages").lines == ["stale:stale", "1"]


@pytest.mark.parametrize("last_name", ["tensors", "~ensors"])
def test_an_upgraded_package_whose_libraries_the_binary_does_not_need(site, last_name):
    write("packages/tensors.dist-info/METADATA", "Name: tensors\nVersion: 2.0\n")
    for folder, version in (("before", 1), ("packages/tensors", 2)):
        standin.shared_library(site.project / folder / "core.so", f"int t() {{ return {version}; }}")
    site.pin('[pins.tensors]\npackage = "tensors"\nversion = ">=1"\n')
    site.env.syspath_prepend(site.project / "packages")
    shared(site, "libtop.so", "")
    upgrade = f"""
        os.rename("packages/tensors", "after"), os.rename("before", "packages/tensors")
        old = ctypes.CDLL("packages/tensors/core.so")
        os.rename("packages/tensors", "packages/{last_name}"), shutil.rmtree("packages/{last_name}")
        os.rename("after", "packages/tensors")
        tell(guard().load, "libtop.so")
        print(old.t())
    """
    result = python(upgrade, PYTHONPATH=f"{site.project}/packages")
    assert result.lines == ["stale:tensors", "1"] and "restart" in result.stderr
    restarted = 'ctypes.CDLL("packages/tensors/core.so"); tell(guard().load, "libtop.so")'
    assert python(restarted, PYTHONPATH=f"{site.project}/packages").lines == ["ok"]


def test_with_match_any_another_allowed_cann_passes_unless_it_is_denied(site):
    site.pin('[pins.cann]\nversion = ">=9"\nmatch = "any"\n', cann=None)
    shared(site, "libr.so", "", f"-L{site.cann}/lib64", "-lascendcl")
    site.env.setenv("LD_LIBRARY_PATH", f"{site.top}/cann-9.1.0/lib64")
    cli("verify", "libr.so")
    site.rule('deny = { pin = "cann", version = "9.1.0" }')
    assert "shadowed" in cli("verify", "libr.so", status=1).stdout


def test_another_projects_library_is_judged_on_the_pins_that_both_name(site):
    theirs = write("../theirs/pins.toml", f'schema = 1\nfeatures = ["x"]\n[pins]\npto-isa = "{site.old}"\n')
    shared(site, "libtheirs.so", KERNEL, guard=pinguard.Guard(theirs, "a5", "x"))
    site.pin(head='sources = ["libr.cpp"]\nfeatures = ["sdma"]')
    site.rule('require-flag = "-DSAFE"')
    shared(site, "libr.so", "", "-DSAFE", "-L.", "-ltheirs", "-Wl,-rpath,$ORIGIN", guard=site.guard(features="sdma"))
    verify = ("verify", "libr.so", "--platform", "a2a3", "--feature", "sdma")
    cli(*verify)
    site.move_isa()
    assert "libtheirs.so: stale" in cli(*verify, status=1).stdout


@pytest.mark.parametrize("project", ["", 'project = "tiles"'])
def test_a_needed_librarys_record_counts_if_it_is_this_projects(site, project):
    site.pin(head=f'sources = ["*.cpp", "*.h"]\n{project}')
    write("libr.cpp", "")
    write("config.h", "")
    shared(site, "libown.so", '#include "config.h"')
    site.env.chdir(write("../theirs/config.h", "// theirs").parent)
    write("pins.toml", 'schema = 1\nsources = ["*.cpp", "*.h"]\n')
    shared(site, f"{site.project}/libtheirs.so", '#include "config.h"', guard=pinguard.Guard("pins.toml", "a2a3"))
    site.activate()
    shared(site, "libr.so", "", "-L.", "-lown", "-ltheirs", "-Wl,-rpath,$ORIGIN")
    cli("verify", "libr.so")
    write("config.h", "// edited")
    findings = cli_json("verify", "libr.so", status=1)["findings"]
    assert [(Path(one["file"]).name, one["subject"]) for one in findings] == [("libown.so", "sources")]


@pytest.fixture(params=["allocated", "appended"])
def extension(request, site):
    """A command that builds tiles/_core, from any process."""
    write("core.cpp", EXTENSION)
    write("tiles/__init__.py", "")
    output, include = f"tiles/_core{sysconfig.get_config_var('EXT_SUFFIX')}", python_headers()
    if request.param == "appended":
        wrap = [sys.executable, "-m", "pinguard", "wrap", "--platform", "a2a3", "--artifact", "runtime", "--"]
        return [
            *wrap,
            standin.CXX,
            "-shared",
            "-fPIC",
            f"-I{include}",
            f"-I{site.isa}/include",
            "core.cpp",
            "-o",
            output,
        ]
    site.cmake(f"""
        add_library(core MODULE core.cpp)
        set_target_properties(core PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME {Path(output).name}
          LIBRARY_OUTPUT_DIRECTORY ${{CMAKE_SOURCE_DIR}}/tiles)
        target_include_directories(core PRIVATE {include} ${{PINGUARD_PTO_ISA_ROOT}}/include)
        pinguard_target(core)
    """)
    return ["cmake", "--build", str(site.configure().path)]


@pytest.mark.parametrize("package", ["", "from . import _core", "try:\n from . import _core\nexcept Exception:\n pass"])
def test_a_stale_extension_is_rejected_before_it_initialises(site, extension, package):
    run(*extension)
    write("tiles/__init__.py", package)
    code = """
        finders = list(sys.meta_path)
        module = tell(guard().import_module, "tiles._core")
        assert sys.meta_path == finders
        module and print(module.value)
    """
    assert python(code).lines == ["initialised", "ok", "40"]
    site.move_isa()
    assert python("import tiles._core; print(tiles._core.value)").lines == ["initialised", "40"]
    assert python(code).lines == ["stale:pto-isa"]


def test_an_extension_that_is_removed_between_check_and_import_is_rejected(site, extension):
    run(*extension)
    code = """
        def remove_before_the_load(event, args):
            if event == "import" and args[0] == "tiles._core" and args[1]:
                os.remove(args[1])
        sys.addaudithook(remove_before_the_load)
        tell(guard().import_module, "tiles._core")
    """
    assert python(code).lines == ["unreadable:unreadable"]


def test_an_old_extension_that_is_mapped_is_rejected_after_its_file_is_rebuilt(site, extension):
    run(*extension)
    result = python(f"""
        import tiles._core as core
        tell(guard().require_loaded, core.__file__)
        subprocess.run(["git", "-C", {str(site.isa)!r}, "checkout", "-q", {site.new!r}], check=True)
        subprocess.run([sys.executable, "-m", "pinguard", "bump", "pto-isa", {site.new!r}], capture_output=True)
        subprocess.run({extension!r}, check=True, capture_output=True)
        tell(guard().require, core.__file__, deep=False)
        tell(guard().require_loaded, os.path.relpath(core.__file__))
        tell(guard().import_module, "tiles._core")
        print(core.value)
    """)
    assert [line.split(":")[0] for line in result.lines] == ["initialised", "ok", "ok", "stale", "stale", "40"]
    assert result.stderr.count("restart the process") == 2


@in_child_process
def test_import_module_wants_an_extension(site):
    write("plain.py", "raise SystemExit('it ran')")
    site.env.syspath_prepend(site.project)
    for name in ("plain", "json", "sys"):
        with pytest.raises(pinguard.PinguardError, match="not an extension module"):
            site.guard().import_module(name)
    with pytest.raises(ModuleNotFoundError):
        site.guard().import_module("no_such_module")


def test_require_loaded_wants_the_library_loaded_by_any_spelling(site):
    site.one_library()
    library = site.built().runtime
    standin.relink(site.project / "link.so", library)
    result = python(
        f"""
        import mmap
        data = mmap.mmap(os.open("link.so", os.O_RDONLY), 0, access=mmap.ACCESS_READ)
        tell(guard().require_loaded, "link.so")
        tell(guard().require_loaded, "no/such.so")
        ctypes.CDLL("libhost_runtime.so")
        tell(guard().require_loaded, "link.so")
        tell(guard().require_loaded, "link.so", artifact="kernel")
        os.remove({str(library)!r})
        tell(guard().require_loaded, {str(library)!r})
    """,
        LD_LIBRARY_PATH=str(library.parent),
    )
    assert result.lines == ["unverified:unverified", "unverified:unverified", "ok", "wrong-target:wrong-target", "ok"]


def test_a_crowded_process_with_no_problem_gets_no_finding(chain):
    theirs = write("../theirs/pins.toml", 'schema = 1\n[pins]\ncann = "9.1.0"\n')
    other = pinguard.Guard(theirs, "a5", roots={"cann": chain.top / "cann-9.1.0"})
    command = [standin.CXX, "-shared", write("theirs.cpp", ""), "-o", "libtheirs.so"]
    build.wrap(other, command, artifact="runtime", check=True)
    source = '#include <pybind11/pybind11.h>\nextern "C" int top();\nPYBIND11_MODULE(bound, m) { m.def("top", top); }'
    includes = (f"-I{pybind11.get_include()}", f"-I{python_headers()}")
    shared(chain, "bound.so", source, *includes, "-Llib", "-ltop", "-Wl,-rpath,$ORIGIN/lib")
    result = python("""
        import numpy
        ctypes.CDLL("./libtheirs.so", os.RTLD_GLOBAL)
        print(tell(guard(strict=True).import_module, "bound").top())
        tell(guard().require_loaded, "lib/libtop.so")
        tell(guard(waive=["unstamped"]).import_module, numpy.random.mtrand.__name__)
        print("elftools" in sys.modules)
    """)
    assert result.lines == ["ok", "48", "ok", "ok", "False"]


def test_a_load_starts_no_process_writes_nothing_and_loads_openssl_only_for_sources(chain):
    code = """if True:
        import sys, os
        def audit(event, args):
            assert not event.startswith(("subprocess", "os.posix_spawn", "os.mkdir", "socket")), event
            assert event != "open" or not args[2] & (os.O_WRONLY | os.O_RDWR), args
        sys.addaudithook(audit)
        import pinguard
        print(pinguard.Guard("pins.toml", platform="a2a3").load("lib/libtop.so").top())
        print("hashlib" in sys.modules)
    """
    env = {**os.environ, "PYTHONPATH": os.pathsep.join((str(ROOT), *sys.path))}
    assert run(sys.executable, "-BS", "-c", code, env=env).stdout == "48\nTrue\n"
    chain.pin(head="sources = false")
    assert run(sys.executable, "-BS", "-c", code, env=env).stdout == "48\nFalse\n"


def test_stamps_kept_beside_raw_bytes(site):
    kept = json.dumps(pinguard.read_stamps(site.kernel().read_bytes()))
    assert site.guard().require_stamps(json.loads(kept), artifact="kernel").ok
    assert codes(rejection(site.guard("a5").require_stamps, json.loads(kept))) == {("wrong-target", "wrong-target")}
    assert codes(rejection(site.guard().require_stamps, [])) == {("unstamped", "unstamped")}
    for damaged in ([None], [{"format": 1}], [{**json.loads(kept)[0], "format": 99}]):
        assert codes(rejection(site.guard().require_stamps, damaged)) == {("unreadable", "unreadable")}
    for wrong in (kept, json.loads(kept)[0], None):
        with pytest.raises(pinguard.PinguardError, match="the list that read_stamps returns"):
            site.guard().require_stamps(wrong)
    site.move_isa()
    assert codes(rejection(site.guard().require_stamps, json.loads(kept))) == {("stale", "pto-isa")}


def test_derive_takes_bytes_for_their_stamps(site):
    data = site.kernel("k.o", "-O2").read_bytes()
    build.derive(site.guard(), "k.bin", b"text", inputs=[memoryview(data)])
    assert pinguard.read_stamps("k.bin") == pinguard.read_stamps(data)
    assert codes(rejection(build.derive, site.guard(), "x.bin", b"text", [b"text"])) == {("unstamped", "unstamped")}
    with pytest.raises(pinguard.PinguardError, match="must be a list"):
        build.derive(site.guard(), "x.bin", b"text", data)
    site.move_isa()
    finding = rejection(build.derive, site.guard(), "x.bin", b"text", ["k.cpp", data]).findings[0]
    assert (finding.code, finding.file) == ("stale", "<input 2>") and not Path("x.bin").exists()


def test_the_simulators_copy_of_our_own_library_is_the_wrong_target(site):
    site.pin(head='project = "p"\nsources = ["*.cpp"]')
    write("libtop.cpp", "")
    shared(site, "sim/libkernels.so", KERNEL, guard=site.guard("a2a3sim"))
    shared(site, "lib/libkernels.so", KERNEL)
    shared(site, "libtop.so", "", "-Llib", "-lkernels")
    assert python("tell(guard().load, 'libtop.so')", LD_LIBRARY_PATH="lib").lines == ["ok"]
    assert python("tell(guard().load, 'libtop.so')", LD_LIBRARY_PATH="sim").lines == ["wrong-target:wrong-target"]


def test_a_cann_that_was_reinstalled_under_the_process_is_stale(site):
    site.link_cann("9.1.0")
    source = '#include <acl/acl.h>\nextern "C" int top() { return aclLibraryValue(); }'
    shared(site, "libtop.so", source, f"-L{site.cann}/lib64", "-lascendcl")
    site.link_cann("9.0.0")
    code = f"""
        ctypes.CDLL("libascendcl.so")
        shutil.rmtree("{site.top}/cann-9.0.0")
        shutil.copytree("{site.top}/cann-9.1.0", "{site.top}/cann-9.0.0")
        tell(guard().load, "libtop.so")
        print(ctypes.CDLL("./libtop.so").top())
    """
    assert python(code, LD_LIBRARY_PATH=f"{site.cann}/lib64").lines == ["stale:stale", "900"]


def test_doctor_sees_another_cann_behind_a_side_folder_of_ours(site):
    standin.shared_library(site.cann / "tools/lib64/libtool.so", "")
    ours, theirs, side = site.cann / "lib64", site.top / "cann-9.1.0/lib64", site.cann / "tools/lib64"
    for folders, is_shadowed in (((side, ours, theirs), False), ((side, theirs, ours), True)):
        site.env.setenv("LD_LIBRARY_PATH", ":".join(map(str, folders)))
        findings = cli_json("doctor", "--platform", "a2a3", status=None)["findings"]
        assert any(one["code"] == "shadowed" for one in findings) == is_shadowed


def test_asking_the_loader_does_not_change_which_library_it_takes(site):
    """The one on LD_LIBRARY_PATH has no soname and was loaded by its path, so the RPATH still decides."""
    shared(site, "other/libk.so", 'extern "C" int pto_isa() { return 1; }')
    shared(site, "lib/libk.so", KERNEL)
    source = 'extern "C" int pto_isa();\nextern "C" int top() { return pto_isa(); }'
    shared(site, "lib/libtop.so", source, "-Llib", "-lk", "-Wl,--disable-new-dtags,-rpath,$ORIGIN")
    for load in ("ctypes.CDLL", "guard().load"):
        code = f"ctypes.CDLL('other/libk.so'); print({load}('lib/libtop.so').top())"
        assert python(code, LD_LIBRARY_PATH="other").lines == ["40"]


@pytest.mark.parametrize("subfolder", [os.uname().machine, "tls"])
def test_a_subfolder_counts_if_this_glibc_looks_there(chain, subfolder):
    Path("lib", subfolder).mkdir()
    shutil.copy("old/libkernels.so", f"lib/{subfolder}")
    is_stale = standin.call(Path("lib/libtop.so").absolute(), "top") == [40]  # so it is, up to glibc 2.36
    cli("verify", "lib/libtop.so", status=1 if is_stale else 0)
