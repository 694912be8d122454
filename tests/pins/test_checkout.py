import os
import shutil

import pytest

from pinguard import build

import standin
from support import cli, run, write


def finding(site):
    [found] = build.check(site.guard()).findings
    return found


def test_a_clone_at_another_commit_is_named_by_its_variable_and_left_alone(site):
    site.pin(pto_isa=site.new)
    found = finding(site)
    assert (found.code, found.found, found.expected) == ("off-pin", site.old, site.new)
    assert "PTO_ISA_ROOT" in found.reason and standin.git(site.isa, "rev-parse", "HEAD") == site.old


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("common/value.hpp", "#pragma once\n#define PTO_VALUE 41\n"),
        ("new.txt", ""),
        ("x.gen.h", ""),
        ("pto-inst.hpp", None),
    ],
    ids=["same-size-and-date", "untracked", "ignored-header", "deleted"],
)
def test_an_edit_is_noticed_after_a_cached_look(site, name, text):
    write(site.isa / ".git/info/exclude", "*.gen.h\n")
    standin.git(site.isa, "update-index", "--assume-unchanged", "include/pto/common/value.hpp")
    assert build.check(site.guard()).ok
    path = site.isa / "include/pto" / name
    path.unlink() if text is None else standin.write(path, text)
    found = finding(site)
    assert found.code == "off-pin" and f"include/pto/{name}" in found.reason


def test_what_is_no_edit(site):
    write(site.isa / ".git/info/exclude", ".DS_Store\n")
    write(site.isa / "include/.DS_Store", "")
    write(site.isa / "docs/new.md", "")
    standin.git(site.isa, "config", "core.autocrlf", "true")
    header = site.isa / "include/pto/pto-inst.hpp"
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    assert build.check(site.guard()).ok


def test_names_that_differ_only_in_case_may_share_one_file(site):
    lower, upper = (site.isa / "include" / name for name in ("doc.md", "DOC.md"))
    write(lower, "one")
    write(upper, "two")
    site.pin(pto_isa=standin.commit(site.isa))
    write(upper, "one")
    assert finding(site).code == "off-pin"
    upper.unlink()
    os.link(lower, upper)  # what a file system that ignores case shows
    assert build.check(site.guard()).ok
    write(upper, "three")
    assert finding(site).code == "off-pin"


def test_a_commit_on_a_branch_and_in_a_linked_worktree_is_noticed(site):
    standin.git(site.isa, "worktree", "add", "-b", "work", str(site.top / "linked"), site.old)
    site.env.setenv("PTO_ISA_ROOT", str(site.top / "linked"))
    assert build.check(site.guard()).ok
    moved = standin.commit(site.top / "linked")
    assert finding(site).found == moved


def test_a_plain_folder_inside_a_repository_is_no_checkout(site):
    shutil.rmtree(site.isa / ".git")
    site.pin(pto_isa=standin.commit(site.top))
    assert "not the top of a git checkout" in finding(site).reason


def test_a_commit_hooks_variables_do_not_redirect_git(site):
    standin.commit(site.project)
    site.env.setenv("GIT_DIR", str(site.project / ".git"))
    site.env.setenv("GIT_INDEX_FILE", str(site.project / ".git/index"))
    assert build.check(site.guard()).ok


def test_another_users_checkout_names_ownership_and_the_remedy(site, tmp_path):
    if os.geteuid() == 0:
        run("chown", "-R", "54321", site.isa)
    else:
        site.env.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    found = finding(site)
    assert found.code == "unverified" and "ownership" in found.reason and "safe.directory" in found.fix
    assert not (tmp_path / "gitconfig").exists()
    run("sh", "-c", found.fix.partition(": ")[2])
    assert build.check(site.guard()).ok


def test_no_git_and_no_writable_cache(site, tmp_path):
    site.env.setenv("XDG_CACHE_HOME", str(write(tmp_path / "a-file", "")))
    site.guard().require(site.kernel())
    env = {**os.environ, "PATH": ""}
    assert "install git" in cli("key", "--platform", "a5sim", "--artifact", "runtime", env=env, status=3).stderr


def test_headers_that_name_nothing_cannot_pass_as_unedited(site):
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\nheaders = ["inlcude"]\n', pto_isa=None)
    assert "has no file under inlcude" in finding(site).reason


@pytest.mark.parametrize("target", ["../../../shared/value.hpp", "../../../linked/value.hpp", "../../../hop.hpp"])
def test_a_header_that_links_out_of_headers_is_checked_where_it_leads(site, target):
    header = site.isa / "include/pto/common/value.hpp"
    real = standin.write(site.isa / "shared/value.hpp", header.read_text())
    standin.relink(site.isa / "linked", "shared")
    standin.relink(site.isa / "hop.hpp", "shared/value.hpp")
    standin.relink(header, target)
    site.pin(pto_isa=standin.commit(site.isa))
    assert standin.call(site.library(), "pto_isa") == [40]
    standin.write(real, real.read_text().replace("40", "41"))
    assert finding(site).code == "off-pin" and "shared/value.hpp" in finding(site).reason


def test_no_commit_vouches_for_a_header_outside_the_checkout(site):
    standin.relink(site.isa / "include/pto/far.hpp", write(site.top / "far.hpp", ""))
    site.pin(pto_isa=standin.commit(site.isa))
    assert f"a link to {site.top}/far.hpp" in finding(site).reason


@pytest.mark.parametrize(
    ("committed", "gained", "named"),
    [
        ([], ["__init__.py", "pto/__init__.py", "py.typed"], None),
        (["tools/__init__.py"], [], None),
        (["tools/__init__.py"], ["__init__.py"], None),
        ([], ["__init__.py", "pto/new.hpp"], "include/pto/new.hpp is not in the commit"),
    ],
)
def test_a_shipped_copy_may_become_a_python_package(site, committed, gained, named):
    for name in committed:
        write(site.isa / "include" / name, "import os")
    site.pin(pto_isa=standin.commit(site.isa))
    write(site.pins, cli("export", "--format", "toml").stdout)
    copy = shutil.copytree(site.isa, site.top / "copy", ignore=shutil.ignore_patterns(".git"))
    for name in gained:
        write(copy / "include" / name, "# for setuptools")
    report = build.check(site.guard(roots={"pto-isa": copy}))
    assert named in str(report) if named else report.ok
