import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import A, cli, cli_json, write

SYNC = [sys.executable, "-m", "pinguard", "sync"]


@pytest.fixture
def remote(site):
    """pto-isa is no longer installed; the old checkout serves as its remote."""
    site.env.delenv("PTO_ISA_ROOT")

    def pin(commit=site.old, *remotes):
        listed = ", ".join(f'"{remote}"' for remote in remotes or [site.isa])
        site.pin(f'[pins.pto-isa]\ncommit = "{commit}"\nremotes = [{listed}]\n', pto_isa=None)

    pin()
    return pin


def serve_through(site, script):
    """Makes git's side of a local fetch run `script` first."""
    hook = write(site.top / "hook", f'#!/bin/sh\n{script}\nexec "$@"\n', executable=True)
    write(os.environ["GIT_CONFIG_GLOBAL"], f"[uploadpack]\npackObjectsHook = {hook}\n")


def test_one_folder_a_commit_and_no_network_once_it_is_there(site, remote, tmp_path):
    assert "pinguard sync" in str(build.check(site.guard()))
    remote(site.new, site.top / "unreachable", site.isa)
    new = Path(build.sync(site.guard())["pto-isa"])
    assert new == tmp_path / "cache/pinguard/checkouts/pto-isa" / site.new
    shutil.rmtree(site.isa)
    remote(site.old)
    old = Path(cli_json("sync")["checkouts"]["pto-isa"])
    assert [standin.git(path, "rev-parse", "HEAD") for path in (old, new)] == [site.old, site.new]
    assert str(old) in cli("sync").stdout and build.check(site.guard()).ok


def test_a_folder_with_edits_is_reported_and_never_reset(site, remote):
    header = Path(build.sync(site.guard())["pto-isa"], "include/pto/pto-inst.hpp")
    write(header, "mine")
    assert "has edits" in cli("sync", status=1).stderr and header.read_text() == "mine"


def test_a_checkout_in_use_at_another_commit_is_left_alone_and_named(site, remote):
    site.env.setenv("PTO_ISA_ROOT", str(site.isa))
    assert build.sync(site.guard()) == {"pto-isa": str(site.isa)}
    remote(site.new, site.top / "unreachable")
    assert "from PTO_ISA_ROOT" in cli("sync").stderr
    assert standin.git(site.isa, "rev-parse", "HEAD") == site.old


def test_what_cannot_be_fetched_gets_one_message(site, remote):
    remote(A, site.top / "gone", site.isa, "https://user:secret@example.invalid/x")
    text = cli("sync", status=3).stderr
    assert "gone unreachable" in text and "has no commit aaaaaaaaaaaa" in text and "secret" not in text
    site.pin("", pto_isa=A)
    assert 'add remotes = ["URL"]' in cli("sync", status=3).stderr


def test_a_remote_that_fails_at_first_is_tried_again(site, remote):
    serve_through(site, f"echo >> {site.top}/tries; [ $(wc -l < {site.top}/tries) -gt 3 ] || exit 1")
    cli("sync")
    assert (site.top / "tries").read_text().count("\n") == 4


def test_a_remote_that_hangs_meets_the_time_limit(site, remote):
    serve_through(site, "sleep 600")
    assert "timed out" in cli("sync", "--timeout", "1", status=3).stderr


def test_several_processes_at_once(site, remote):
    processes = [subprocess.Popen(SYNC, stdout=subprocess.PIPE) for _ in range(6)]
    assert len({process.communicate()[0] for process in processes}) == 1
    assert {process.returncode for process in processes} == {0} and build.check(site.guard()).ok


def test_after_a_kill_at_any_point(site, remote, tmp_path):
    start = time.monotonic()
    cli("sync")
    duration = time.monotonic() - start
    for step in range(4, 11):
        site.env.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{step}"))
        with subprocess.Popen(SYNC, stdout=subprocess.DEVNULL) as process:
            time.sleep(duration * step / 11)
            process.send_signal(signal.SIGKILL)
        cli("sync")
        assert build.check(site.guard()).ok


def test_a_shallow_remote(site, remote):
    standin.git(site.top, "clone", "-q", "--depth=1", "--branch=main", f"file://{site.isa}", "shallow")
    remote(site.new, site.top / "shallow")
    cli("sync")
    assert build.check(site.guard()).ok


def test_progress_shows_on_a_terminal_alone(site, remote, tmp_path):
    assert cli("sync").stderr == ""
    shutil.rmtree(tmp_path / "cache")
    master, terminal = pty.openpty()
    subprocess.run(SYNC, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.write(terminal, b"end")
    assert b"objects" in os.read(master, 1 << 16)


def at_path(site, commit):
    site.pin(f'[pins.pto-isa]\ncommit = "{commit}"\npath = "build/pto-isa"\nremotes = ["{site.isa}"]\n', pto_isa=None)
    return site.project / "build/pto-isa"


def test_with_a_path_it_makes_the_checkout_there_and_moves_it_with_the_pin(site):
    for commit, value in ((site.old, 40), (site.new, 48), (site.old, 40)):
        path = at_path(site, commit)
        assert "pinguard sync" in str(build.check(site.guard()))
        result = cli("sync")
        assert (result.stdout, result.stderr) == (f"pto-isa {path}\n", "") and build.check(site.guard()).ok
        assert f"PTO_VALUE {value}" in (path / "include/pto/common/value.hpp").read_text()


@pytest.mark.parametrize("work", ["edit", "new file", "commit", "not ours"])
def test_it_never_moves_a_checkout_that_someone_has_worked_in(site, work):
    path = at_path(site, site.old)
    if work == "not ours":
        shutil.copytree(site.isa, path)
    else:
        cli("sync")
        write(path / ("notes.txt" if work == "new file" else "README.md"), "mine")
    head = standin.commit(path) if work == "commit" else site.old
    at_path(site, site.new)
    assert path.name in cli("sync", status=1).stderr
    assert standin.git(path, "rev-parse", "HEAD") == head


@pytest.mark.parametrize("place", ["cache", "path"])
@pytest.mark.parametrize("cleaned", ["**/*", "include/**/*", ".git/[!p]*", ".git/objects/**/*"])
def test_one_whose_files_a_cleaner_took_is_fetched_again(site, remote, place, cleaned):
    if place == "path":
        at_path(site, site.old)
    folder = Path(build.sync(site.guard())["pto-isa"])
    for path in [path for path in folder.glob(cleaned) if path.is_file()]:
        path.unlink()
    (folder / "include/pto/pto-inst.hpp").unlink(missing_ok=True)
    assert not build.check(site.guard()).ok
    cli("sync")
    assert build.check(site.guard()).ok


def test_an_ignored_file_in_place_of_a_removed_folder_is_kept(site):
    path = at_path(site, site.old)
    cli("sync")
    standin.git(path, "rm", "-r", "include")
    write(path / ".git/info/exclude", "include\n")
    mine = write(path / "include", "mine")
    cli("sync", status=1)
    assert mine.read_text() == "mine"


def test_a_damaged_one_that_holds_someones_file_is_kept(site, remote):
    folder = Path(build.sync(site.guard())["pto-isa"])
    shutil.rmtree(folder / ".git")
    mine = write(folder / "notes.txt", "mine")
    cli("sync", status=3)
    assert mine.read_text() == "mine"


def test_a_root_that_names_an_old_synced_checkout_gets_advice_that_works(site, remote):
    old = build.sync(site.guard())["pto-isa"]
    remote(site.new)
    [finding] = build.check(site.guard(roots={"pto-isa": old})).findings
    assert "git" not in finding.fix.replace(str(site.top.parent), "")
    advised = finding.fix.partition(" at ")[2].partition(", ")[0]
    cli("sync")
    assert build.check(site.guard(roots={"pto-isa": advised})).ok


def test_the_branches_of_a_damaged_checkout_are_kept(site):
    path = at_path(site, site.old)
    cli("sync")
    standin.git(path, "branch", "mine")
    (path / ".git/HEAD").unlink()
    assert ".git/pinguard-damaged" in cli("sync").stderr and build.check(site.guard()).ok
    assert (path / ".git/pinguard-damaged/refs/heads/mine").read_text().strip() == site.old


def test_they_are_also_kept_where_the_warning_ends_the_sync(site):
    path = at_path(site, site.old)
    cli("sync")
    standin.git(path, "branch", "mine")
    (path / ".git/HEAD").unlink()
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="was damaged"):
        warnings.simplefilter("error")
        build.sync(site.guard())
    cli("sync")
    assert (path / ".git/pinguard-damaged/refs/heads/mine").read_text().strip() == site.old


def test_they_also_outlast_a_sync_that_is_interrupted_while_it_replaces_the_checkout(site, remote):
    folder = Path(build.sync(site.guard())["pto-isa"])
    standin.git(folder, "branch", "mine")
    (folder / ".git/HEAD").unlink()
    rename = os.rename

    def interrupted(source, target):
        if target == str(folder):
            raise KeyboardInterrupt
        rename(source, target)

    with site.env.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", interrupted)
        build.sync(site.guard())
    cli("sync")
    assert [path.read_text().strip() for path in folder.parent.glob("*/refs/heads/mine")] == [site.old]


def test_a_name_selects_one_folder(site):
    assert cli("sync", "pto-isa").stdout == f"{site.isa}\n"
    assert "did you mean 'pto-isa'" in cli("sync", "pto_isa", status=2).stderr
