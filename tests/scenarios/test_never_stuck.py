"""Odd dates, odd places and odd environments: one build heals, and a failure is one message."""

import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import HOLDER, KERNEL, MARKED, Tools, cli, codes, exhaustive, old_cmake, rejection, run, write

MOVED = (48, 900, 900, 48, 900, 57)


def date_outputs(folder, when):
    for path in folder.path.rglob("*"):
        if path.suffix in (".o", ".so", ".elf", ".a", ".cpp"):
            os.utime(path, (when, when))


@pytest.mark.parametrize(("generator", "guarded"), [("make", False), ("make", True), exhaustive("Ninja", True)])
def test_outputs_from_the_future_follow_a_move(site, generator, guarded):
    folder = site.built(tools=Tools("cmake", generator), guarded=guarded)
    date_outputs(folder, time.time() + 3600)
    site.move_isa()
    folder.build()
    assert (folder.values() == MOVED) == guarded


def test_a_holder_from_the_future_follows_its_kernel(site):
    write("marked.pto", MARKED)
    write("holder.cpp", HOLDER)
    site.cmake("""
        pinguard_command(OUTPUT image.o COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/marked.pto -o m.cpp
          COMMAND ${PINGUARD_CANN_ROOT}/bin/bisheng --cce-aicore-only -I${PINGUARD_PTO_ISA_ROOT}/include
            -c m.cpp -o image.o)
        add_custom_target(kernels DEPENDS image.o)
        add_library(host_runtime SHARED holder.cpp)
        target_compile_definitions(host_runtime PRIVATE IMAGE="${CMAKE_BINARY_DIR}/image.o")
        add_dependencies(host_runtime kernels)
        pinguard_target(host_runtime)
    """)
    folder = site.built(tools=Tools("cmake", "make"))
    date_outputs(folder, time.time() + 3600)
    site.move_ptoas("0.58")
    folder.build()
    assert standin.call(folder.runtime, "image_ptoas") == [58]


def test_make_then_ninja_then_make_in_one_folder(site):
    for generator, commit, value in (("make", site.old, 40), ("Ninja", site.new, 48), ("make", site.old, 40)):
        site.move_isa(commit)
        (site.top / "build/CMakeCache.txt").unlink(missing_ok=True)
        folder = site.built(tools=Tools("cmake", generator))
        assert folder.values()[::3] == (value, value)


def test_under_make_an_unguarded_command_that_names_cann_needs_one_build(site):
    site.one_library("""
        add_custom_target(aaa ALL COMMAND cp ${PINGUARD_CANN_ROOT}/include/acl/acl.h copied.h)
    """)
    folder = site.built(tools=Tools("cmake", "make"))
    site.link_cann("9.1.0")
    shutil.rmtree(site.top / "cann-9.0.0")
    folder.build("--target", "aaa")
    assert "910" in (folder.path / "copied.h").read_text()


def test_a_ptoas_that_is_installed_out_of_sight_after_a_refusal_builds(site):
    real = standin.make_ptoas(site.top / "real", "0.57")
    shutil.rmtree(site.ptoas)
    hidden = str(real / "ptoas/bin/ptoas").encode().hex()
    script = f'#!/bin/sh\nexec "$(python3 -Ic "print(bytes.fromhex(\'{hidden}\').decode())")" "$@"\n'
    write(site.ptoas / "ptoas.sh", script + "# padding\n" * 120_000, executable=True)
    folder = site.built()
    site.pin(ptoas="0.58")
    assert "off-pin" in folder.build(status="fail").text
    standin.make_ptoas(real, "0.58")
    site.kernel()
    folder.build()
    assert folder.values()[-1] == 58


@pytest.mark.parametrize("is_old", [False, True])
def test_a_hash_in_the_build_path(site, is_old):
    """CMake's own Makefiles cannot take one."""
    site.one_library()
    folder = site.built(tools=Tools(old_cmake() if is_old else "cmake"), name="build#1")
    site.move_isa()
    folder.build()
    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    assert folder.value() == 48 and folder.rebuilt() == set()


def test_a_foreign_pythonhome(site, both_generators):
    site.env.setenv("PYTHONHOME", str(site.top))
    folder = site.built(tools=both_generators)
    site.move_isa()
    folder.build()
    assert folder.values() == MOVED


def test_another_users_build_finds_the_synced_checkout(site):
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\nremotes = ["{site.isa}"]', pto_isa=None)
    site.env.delenv("PTO_ISA_ROOT")
    cli("sync")
    folder = site.built()
    site.env.setenv("XDG_CACHE_HOME", str(site.top / "root"))
    assert folder.rebuilt() == set()


def test_ignored_files_of_a_whole_tree_pin_count_only_when_a_compile_reads_one(site):
    tree = site.top / "dep"
    write(tree / ".gitignore", "build/\n*.log\n")
    write(tree / "dep.h", "#define DEP 1\n")
    (tree / "link.h").symlink_to("build/config.h")
    site.pin(f'[pins.dep]\ncommit = "{standin.commit(tree)}"\npath = "{tree}"')
    write(tree / "build/config.h", "#define CONFIG 1\n")
    with open(tree / "build/huge.bin", "wb") as stream:
        stream.truncate(1 << 40)
    write("k.cpp", '#include "dep.h"\n')
    noisy = write("noisy", f'#!/bin/sh\ndate >> {tree}/run.log; date >> {tree}/build/config.h; exec "$@"\n', True)
    build.wrap(site.guard(strict=True), [noisy, *site.ccec(f"-I{tree}")], check=True)
    write(tree / "build/config.h", "#define CONFIG 1\n")
    for name in ("build/config.h", "link.h"):
        write("k.cpp", f'#include "{name}"\n')
        report = rejection(site.kernel, "k.o", f"-I{tree}")
        assert codes(report) == {("shadowed", "dep")} and "which git ignores" in str(report)


def test_sync_in_cmake_fetches_what_only_a_feature_uses(site):
    write(site.top / "dep/dep.h", "#define DEP 5\n")
    commit = standin.commit(site.top / "dep")
    tables = "".join(
        f'[pins.{name}]\nremotes = ["{site.top}/{name}"]\n'
        f'[[override]]\nwhen = {{ feature = "{name}" }}\npins = {{ {name} = "{commit}" }}\n'
        for name in ("dep", "private")
    )
    site.pin(tables, head='features = ["dep", "private"]')
    write("k.cpp", '#include <dep.h>\nextern "C" int pto_isa() { return DEP; }')
    site.cmake(
        "add_library(host_runtime SHARED k.cpp)\npinguard_target(host_runtime FEATURES dep)\n"
        "include_directories(${PINGUARD_DEP_ROOT})",
        init="PLATFORM a2a3 SYNC",
    )
    assert site.built().value() == 5


@pytest.mark.parametrize(("default", "remote"), [("sha256", "sha1"), exhaustive("sha1", "sha256")])
def test_sync_and_bump_with_either_hash_and_no_implicit_bare_repositories(site, default, remote):
    site.one_library()
    run("git", "init", "-q", f"--object-format={remote}", site.top / "remote")
    old, new = standin.make_pto_isa(site.top / "remote")
    standin.git(site.top / "remote", "branch", "next", new)
    run("git", "config", "--global", "safe.bareRepository", "explicit")
    site.env.setenv("GIT_DEFAULT_HASH", default)
    run("git", "init", "-q", "--bare", Path(os.environ["XDG_CACHE_HOME"], "pinguard/checkouts/pto-isa/mirror.git"))
    site.env.delenv("PTO_ISA_ROOT")
    site.pin(f'[pins.pto-isa]\ncommit = "{old}"\nremotes = ["{site.top}/remote"]', pto_isa=None)
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{old}" }}')
    cli("sync")
    cli("bump", "pto-isa", "next")
    cli("check", "--strict")
    cli("sync")
    assert site.built().value() == 48


def test_a_failed_sync_gives_gits_own_cause(site):
    site.env.delenv("PTO_ISA_ROOT")
    site.env.setenv("GIT_ALLOW_PROTOCOL", "none")
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\nremotes = ["{site.isa}"]', pto_isa=None)
    assert "failed: transport 'file' not allowed" in cli("sync", status=3).text


def test_a_commit_hook_may_change_its_folder(site):
    top = site.top / "repo"
    write(top / "runtime/pins.toml", 'schema = 1\n[pins]\nptoas = "0.57"\n')
    run("git", "init", "-q", top)
    write(top / ".git/hooks/pre-commit", "#!/bin/sh\ncd runtime && pinguard check\n", executable=True)
    standin.git(top, "add", "-A")
    standin.git(top, "commit", "-m", "valid")
    write(top / "runtime/pins.toml", "schema = 1\n[pins]\nptoas = 0.57\n")
    with pytest.raises(RuntimeError, match="must be a string"):
        standin.git(top, "commit", "-am", "invalid")


def test_bump_warns_of_checksums_beside_the_version(site):
    write("versions.env", f"PTOAS_VERSION=v0.57\nPTOAS_SHA256_X86_64={'a' * 64}\nOTHER_SHA256={'b' * 64}\n")
    site.pin('[pins.ptoas]\nfrom = "versions.env:PTOAS_VERSION"', ptoas=None)
    assert "versions.env also has PTOAS_SHA256_X86_64, which" in cli("bump", "ptoas", "0.58").stderr


def test_a_deleted_working_directory(site):
    kernel = site.kernel()
    gone = 'mkdir gone && cd gone && rmdir ../gone && exec "$@"'
    command = ["sh", "-c", gone, "sh", Path(sys.executable).with_name("pinguard"), "verify", kernel]
    run(*command, "--pins", site.pins)
    assert "the current folder no longer exists" in run(*command, status=2).text


def test_damaged_files_get_one_message(site):
    with zipfile.ZipFile("k.whl", "w", zipfile.ZIP_LZMA) as wheel:
        wheel.write(site.kernel(), "k.o")
    data = bytearray(Path("k.whl").read_bytes())
    data[42:140] = b"\xff" * 98
    Path("k.whl").write_bytes(data)
    assert "wheel" in cli("verify", "k.whl", status=3).text
    Path("odd.txt").write_bytes(b"\xff\xfe0\x00.")
    site.rule("""in-sync = { pin = "ptoas", paths = ["odd.txt"], regex = 'v(\\S+)' }""")
    cli("check")
    cli("bump", "ptoas", "0.58")


@pytest.mark.parametrize("name", ["::error::x.o", " ::error::x.o", "a##[error]x.o", "\x1b[2Jx.o"])
def test_a_file_name_is_no_command_to_the_runner(site, name):
    site.env.setenv("GITHUB_ACTIONS", "true")
    run(*site.ccec(output=name))
    for verb in ("verify", "show"):
        lines = cli(verb, name, status=None).text.splitlines()
        commands = [line for line in lines if line.lstrip().startswith("::") or "##[" in line or "\x1b" in line]
        assert all(line.startswith("::error file=") and "\x1b" not in line and "##[" not in line for line in commands)
        assert any("x.o" in line for line in lines)


def test_with_no_home_there_is_no_cache(site):
    code = """if True:
        import os, pwd, sys, pinguard.cli
        def nobody(uid): raise KeyError(uid)
        pwd.getpwuid = nobody
        sys.exit(pinguard.cli.main(sys.argv[1:]))
    """
    site.env.delenv("HOME", raising=False)
    site.env.delenv("XDG_CACHE_HOME")
    run(sys.executable, "-c", code, "wrap", "--platform", "a5", "--", *site.ccec())
    assert "XDG_CACHE_HOME" in run(sys.executable, "-c", code, "shim", "--platform", "a5", "c++", status=2).text
    assert not os.path.exists("~") and pinguard.read_stamps("k.o")


def test_a_compilers_diagnostics_keep_their_bytes(site):
    said = "错误".encode("gbk")
    Path("k.cpp").write_bytes(KERNEL.encode() + b"#error " + said)
    plain = subprocess.run(site.ccec(), capture_output=True).stderr
    command = [sys.executable, "-m", "pinguard", "wrap", "--platform", "a5", "--", *site.ccec()]
    assert said in plain and subprocess.run(command, capture_output=True).stderr == plain


def test_an_invisible_character_in_the_pins_is_shown(site):
    write(site.pins, 'schema = 1\n[pins]\nptoas =\xa0"0.57"\n')
    assert '(at line 3, column 8): ptoas =\\xa0"0.57"' in cli("check", status=2).text


def test_a_mistyped_path_is_missing(site):
    text = cli("verify", "libhost_runtmie.so", status=3).text
    assert "it is missing" in text and "correct the path" in text


@pytest.mark.each_generator
def test_an_output_that_was_replaced_emptied_or_lost_its_sidecar_is_made_again(site, both_generators):
    site.one_library("""
        add_custom_command(TARGET host_runtime POST_BUILD COMMAND strip $<TARGET_FILE:host_runtime>)
        pinguard_command(OUTPUT add.cpp COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/add.pto -o add.cpp)
        add_custom_target(kernels ALL DEPENDS add.cpp)
    """)
    folder = site.built(tools=both_generators)
    assert folder.rebuilt() == set()
    old = folder.runtime.read_bytes()
    site.move_isa()
    folder.build()
    for content in (old, b""):
        folder.runtime.write_bytes(content)
        (folder.path / "add.cpp.pinguard.json").unlink()
        assert folder.rebuilt() == {"libhost_runtime.so", "add.cpp"} and folder.value() == 48
    if both_generators.generator == "make":  # Ninja itself remakes an output that is newer than its dependency list
        write(folder.path / "add.cpp", "// by hand")
        assert folder.rebuilt() == set()


def test_our_scratch_files_are_not_verified(site):
    site.pin(head='sources = ["k.cpp", "CMakeLists.txt"]')
    site.one_library()
    folder = site.built()
    site.move_isa()
    folder.build()
    cli("verify", folder.path)


def test_the_fix_for_an_edited_checkout_works(site):
    site.edit_isa(1)
    [finding] = build.check(site.guard()).findings
    run("sh", "-c", "git config --global user.name a && git config --global user.email a@example.invalid")
    run("sh", "-c", finding.fix.partition("(")[2].partition(")")[0])
    assert build.check(site.guard()).ok


def test_a_closed_stdout(site):
    run("sh", "-c", "pinguard export >&-")


@pytest.mark.parametrize("options", [(), ("-MD",)], ids=["staged", "moved aside"])
def test_a_step_needs_no_right_to_what_a_killed_step_of_another_account_left(site, options):
    script = f'#!/bin/sh\n{standin.CXX} "$@" && case "$KILL $*" in 1*k.cpp*) kill -9 $PPID; esac'
    compiler = write("bin/g++", script, executable=True)
    command = [compiler, *options, "-c", "-fPIC", "k.cpp", "-o", "k.o"]
    write("k.cpp", 'extern "C" int value() { return 1; }')
    build.wrap(site.guard(), command, reuse=True, check=True)
    write("k.cpp", 'extern "C" int value() { return 2; }')
    cli("wrap", "--platform", "a2a3", "--reuse", "--", *command, env={**os.environ, "KILL": "1"}, status=-9)
    [left] = Path().glob(".k.o*.pinguard-[no]*")
    with site.env.context() as patch:  # only root could really become another account
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        build.wrap(site.guard(), command, reuse=True, check=True)
    run("g++", "-shared", "k.o", "-o", "k.so")
    assert standin.call("./k.so", "value") == [2] and left.exists()
    write("k.cpp", "int third;")
    build.wrap(site.guard(), command, reuse=True, check=True)
    assert not left.exists()
