"""A build folder of an earlier release, after pinguard is upgraded in place."""

import os
import shutil
import sys

import pytest

from support import ROOT, cli, codes, run, variants

RELEASES = {"591a74e": "0.1.0", "053444c": "0.2.0", "7356540": "0.3.0"}


@variants("release", quick=list(RELEASES)[-1:], every=RELEASES)
def test_an_old_build_folder_builds_and_follows_the_next_move(site, every_cmake, release):
    if run("git", "-C", ROOT, "cat-file", "-e", release, status=None).returncode:
        pytest.skip(f"needs the commit {release} in this clone")
    installed = site.top / "installed"
    installed.mkdir()
    run("git", "-C", ROOT, "archive", "-o", site.top / "old.tar", release, "pinguard", "hooks")
    run("tar", "-xf", site.top / "old.tar", "-C", installed)
    site.env.setenv("PYTHONPATH", str(installed))
    site.rule('forbid-flag = "-DBAD"')
    options = (f"-DPinguard_DIR={installed}/hooks", f"-DPINGUARD_PYTHON={sys.executable}", "-DMINE=kept")
    folder = site.built(*options, tools=every_cmake)
    assert cli("--version").stdout == f"pinguard {RELEASES[release]}\n"
    for name in ("pinguard", "hooks"):
        shutil.rmtree(installed / name)
        shutil.copytree(ROOT / name, installed / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in installed.rglob("*.cmake"):
        os.utime(path, (0, 0))  # so that CMake does not configure again by itself

    site.guard().require(folder.runtime, folder.kernel)
    assert "nothing is stale" in cli("invalidate", folder.path).stdout
    folder.build()  # with no record that it can read, each step runs once more
    assert folder.values() == (40, 900, 900, 40, 900, 57) and folder.rebuilt() == set()
    assert not (folder.path / "CMakeFiles/pinguard/stamps").exists()
    site.move_isa()
    site.link_cann("9.1.0")
    assert ("stale", "pto-isa") in codes(site.guard().verify(folder.runtime))
    folder.build()
    assert folder.values() == (48, 910, 910, 48, 910, 57) and folder.cache("MINE") == "kept"
    assert folder.rebuilt() == set()
