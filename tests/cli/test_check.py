"""`check`, by hand and through real git hooks and real pre-commit."""

import os
import sys
from pathlib import Path

import pytest

import standin
from support import A, B, cli, cli_json, copy_checkout, run, write

COMMIT = ("git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-m", "change")
RULE = 'forbid-source = { paths = "*.cpp", regex = "BAD" }'


def test_plain_check_needs_no_toolchain_and_reads_what_git_does_not_ignore(site):
    site.rule(RULE)
    write(".gitignore", "ignored.cpp\n")
    standin.commit(site.project)
    for name in ("ignored.cpp", "new.cpp", "other.cpp"):
        write(name, "good\nBAD")
    env = {"PATH": os.environ["PATH"], "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(site.top)}
    assert "::error file=project/new.cpp,line=2," in cli("check", env=env, status=1).stdout
    for names, count in (([], 2), (["new.cpp"], 1), (["tiles.cpp"], 0), (["tiles.cpp", "pins.toml"], 2)):
        assert len(cli_json("check", *names, status=None)["findings"]) == count


@pytest.fixture
def hooked(site):
    site.rule(RULE)
    standin.commit(site.project)
    write(".git/hooks/pre-commit", f"#!/bin/sh\nexec {sys.executable} -m pinguard check\n", executable=True)
    return site


@pytest.mark.parametrize("linked", [False, True], ids=["main", "linked-worktree"])
def test_a_hook_judges_what_is_staged(hooked, linked):
    if linked:
        run("git", "worktree", "add", "../linked")
        os.chdir("../linked")
    write("untracked.cpp", "BAD")
    write("tiles.cpp", "BAD")
    run("git", "add", "tiles.cpp")
    write("tiles.cpp", "good")
    assert "tiles.cpp:1" in run(*COMMIT, status=1).text
    run(*COMMIT, "-a")
    write("tiles.cpp", "BAD")
    run(*COMMIT, "-a", status=1)
    write("pins.toml", "broken")
    run(*COMMIT, "--allow-empty")


def test_a_hook_reads_a_derived_pin_as_it_would_be_committed(hooked):
    runtime = hooked.top / "runtime"
    write(runtime / "isa.pin", A)
    standin.commit(runtime)
    run("git", "submodule", "add", "../runtime", "runtime")
    write("Dockerfile", f"ARG ISA={A}")
    hooked.pin('[pins.pto-isa]\nfrom = "runtime/isa.pin"\n[pins.ptoas]\nfrom = "ptoas.pin"\n', pto_isa=None, ptoas=None)
    hooked.rule('in-sync = { pin = "pto-isa", paths = "Dockerfile", regex = "ISA=(.*)" }')
    run("git", "add", ".")
    write("ptoas.pin", "0.57")
    assert "git add ptoas.pin" in run(*COMMIT, status=1).text
    write("runtime/isa.pin", B)
    standin.commit(hooked.project / "runtime")
    run("git", "add", "ptoas.pin")
    run(*COMMIT)
    assert "Dockerfile:1" in run(*COMMIT, "-a", status=1).text


def test_through_pre_commit(site, tmp_path):
    revision = standin.commit(copy_checkout(tmp_path / "pinguard-repo"))
    config = f"repos:\n- repo: {tmp_path}/pinguard-repo\n  rev: {revision}\n  hooks:\n  - id: pinguard-check\n"
    write(".pre-commit-config.yaml", config)
    site.rule(RULE)
    standin.commit(site.project)
    kinds = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
    run("pre-commit", "install", "--install-hooks", *(f"--hook-type={kind}" for kind in kinds))
    assert run(*COMMIT, "--allow-empty").text.count("pinguard check") == 1
    write("untracked.cpp", "BAD")
    assert "Passed" in run("pre-commit", "run", "--all-files").stdout
    site.pin(ptoas=0.5)
    assert "not a number" in run(*COMMIT, "-a", status=1).text
    run("git", "checkout", "pins.toml")
    run("git", "worktree", "add", "../linked")
    os.chdir("../linked")
    write("tiles.cpp", "BAD")
    assert "tiles.cpp:1" in run(*COMMIT, "-a", status=1).text
    run(*COMMIT, "--allow-empty")


@pytest.mark.parametrize("file", ["runtime/isa.pin", "runtime/pins.toml", "link.pin"])
def test_check_and_bump_do_without_a_pin_whose_submodule_is_not_initialised(site, file):
    write("../runtime/isa.pin", A)
    write("../runtime/pins.toml", f'schema = 1\n[pins]\npto-isa = "{A}"')
    standin.commit(site.top / "runtime")
    os.symlink("runtime/isa.pin", "link.pin")
    site.pin(f'[pins.pto-isa]\nfrom = "{file}"\n', pto_isa=None)
    site.rule('in-sync = { pin = "pto-isa", paths = "Dockerfile", regex = "ISA=(.*)" }', "copies")
    site.rule(RULE)
    write("Dockerfile", f"ARG ISA={A}")
    standin.commit(site.project)
    run("git", "submodule", "add", "../runtime", "runtime")
    standin.commit(site.project)
    run("git", "clone", "-q", ".", "../clone")
    os.chdir("../clone")
    fix = "git submodule update --init runtime"
    assert fix in cli("check").stderr and fix in cli("check", "--strict", status=3).stdout
    assert fix in cli("bump", "ptoas", "0.58").stderr and 'ptoas = "0.58"' in Path("pins.toml").read_text()
    for args in (["bump", "pto-isa", B], ["bump", "--strict", "ptoas", "0.59"], ["export"], ["verify", "k.o"]):
        assert fix in cli(*args, status=2).stderr
    write("new.cpp", "BAD")
    assert "new.cpp:1" in cli("check", status=1).stdout


def test_an_override_from_a_submodule_that_is_not_initialised_leaves_the_plain_value(site):
    write(".gitmodules", '[submodule "runtime"]\npath = runtime\nurl = ../runtime\n')
    site.pin(
        '[[override]]\nwhen = { platform = "a5" }\npins = { cann = { from = "runtime/cann.txt" } }\n', cann="9.0.0"
    )
    site.rule('in-sync = { pin = "cann", paths = "Dockerfile", regex = "CANN=(.+)" }')
    copy = write("Dockerfile", "CANN=8.5.0")
    standin.commit(site.project)
    assert "Dockerfile:1" in cli("check", status=1).stdout
    assert "update --init" in cli("bump", "cann", "9.0.1").stderr and copy.read_text() == "CANN=9.0.1"
    assert "update --init" in cli("bump", "cann", "9.0.2", "--platform", "a5", status=2).stderr


def test_a_glob_of_an_overrides_sources_that_matches_nothing_is_named(site):
    site.pin('[[override]]\nwhen = { platform = "a5" }\nsources = ["*.cpp", "a5"]\n', head="sources = false")
    assert [one["reason"] for one in cli_json("check")["skipped"]] == ["no file matches a5"]
