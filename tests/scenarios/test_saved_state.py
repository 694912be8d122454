"""pinguard's own state spares work, and costs only time when it is damaged or the code that wrote it has changed."""

import os
import re
import shutil
import sys
from pathlib import Path

from support import ROOT, cli


def test_a_checkout_whose_remembered_commit_is_damaged_is_looked_at_again(site):
    def remembering(commit):
        observed = Path(os.environ["XDG_CACHE_HOME"], "pinguard/observed")
        return [path for path in observed.iterdir() if commit in path.read_text()]

    key, damaged = cli("key", "--platform", "a2a3").stdout, f"{int(site.old[0], 16) ^ 1:x}{site.old[1:]}"
    [path] = remembering(site.old)
    path.write_text(path.read_text().replace(site.old, damaged))
    assert cli("key", "--platform", "a2a3").stdout == key
    assert remembering(site.old) == [path] and not remembering(damaged)


def test_a_build_folder_outlives_the_renaming_of_the_classes_that_it_has_saved(site, both_generators):
    installed = site.top / "installed"
    for name in ("pinguard", "hooks"):
        shutil.copytree(ROOT / name, installed / name)
    site.env.setenv("PYTHONPATH", str(installed))
    site.pin(head='sources = ["k.cpp", "CMakeLists.txt"]')
    site.one_library()
    options = f"-DPinguard_DIR={installed}/hooks", f"-DPINGUARD_PYTHON={sys.executable}"
    folder = site.built(*options, tools=both_generators)
    for name in ("CompilePlan", "Install"):  # the first is only in the launcher's plans; the second in the records too
        assert f" {name} " in (folder.path / "CMakeFiles/pinguard/plans").read_text()
        for path in installed.rglob("*.py"):
            if (text := re.sub(rf"\b{name}\b", "Renamed" + name, path.read_text())) != path.read_text():
                path.write_text(text)
        Path("k.cpp").write_text(Path("k.cpp").read_text().replace("PTO_VALUE", "PTO_VALUE + 1"))
        folder.build()
        assert f" Renamed{name} " in (folder.path / "CMakeFiles/pinguard/plans").read_text()
    assert folder.value() == 42 and folder.rebuilt() == set()
    site.guard().require(folder.runtime)


def test_configuring_again_with_no_change_takes_no_survey_and_reviews_no_record(site):
    def after_a_configure_and_a_build():
        ours = site.built().path / "CMakeFiles/pinguard"
        return [(ours / name).stat().st_ctime_ns for name in ("survey", "index")]

    site.pin(head='sources = ["k.cpp", "CMakeLists.txt"]')
    site.one_library()
    first, second, third = (after_a_configure_and_a_build() for _ in range(3))
    assert first != second == third  # the second configure is the first that finds a cache
