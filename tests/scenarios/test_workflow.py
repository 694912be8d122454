"""The example workflow for GitHub Actions: its form, and its commands, each job on a runner of its own."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

import standin
from support import ROOT, ccache_counts, need, run

WORKFLOW = ROOT / "examples/ci/pinguard.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
NEEDS_THE_NETWORK = ("Install", "Open a pull request")


def test_actionlint_accepts_it():
    need("actionlint", "shellcheck")
    assert run("actionlint", WORKFLOW).text == ""


class GitHub:
    """Has the repository, and keeps caches by their keys as actions/cache does."""

    def __init__(self, site):
        self.site, self.origin, self.caches = site, site.project, {}
        self.home = site.top / "runner"

    def _restore(self, options):
        """Returns the key to save under, which is none after an exact hit."""
        wanted = (options["key"], *options.get("restore-keys", "").split())
        found = next((key for start in wanted for key in reversed(self.caches) if key.startswith(start)), None)
        if found:
            shutil.copytree(self.caches[found], self.home, symlinks=True, dirs_exist_ok=True)
        return [] if found == options["key"] else [options]

    def _save(self, options):
        self.caches[options["key"]] = saved = Path(tempfile.mkdtemp(dir=self.site.top))
        for name in (path.removeprefix("~/") for path in options["path"].split()):
            if (self.home / name).exists():
                shutil.copytree(self.home / name, saved / name, symlinks=True)

    def run(self, job, ref="main", platform="a5sim"):
        """Returns the values of the expressions, among them the steps' outputs."""
        self.site.env.chdir(self.site.top)
        shutil.rmtree(self.home, ignore_errors=True)
        run("git", "clone", "-q", "--branch", ref, self.origin, self.home / "work")
        self.site.env.chdir(self.home / "work")
        values = {"matrix.platform": platform, "github.sha": standin.git(self.origin, "rev-parse", ref)}

        def filled(table):
            return {key: re.sub(r"\$\{\{ (\S+) }}", lambda found: values[found[1]], table[key]) for key in table}

        output, to_save = self.home / "output", []
        env = {**os.environ, **filled(JOBS[job]["env"]), "RUNNER_TEMP": self.home, "GITHUB_OUTPUT": output}
        for step in JOBS[job]["steps"]:
            if step.get("uses", "").startswith("actions/cache@"):
                to_save += self._restore(filled(step["with"]))
            elif "run" in step and step["name"] not in NEEDS_THE_NETWORK:
                output.write_text("")
                run("bash", "-e", "-c", step["run"], env={**env, "GITHUB_ACTIONS": "true"})
                pairs = (line.split("=", 1) for line in output.read_text().splitlines())
                values.update({f"steps.{step['id']}.outputs.{key}": value for key, value in pairs})
        for options in to_save:
            self._save(options)
        return values


@pytest.fixture
def github(site):
    need("ccache")
    for name in ("PTO_ISA_ROOT", "XDG_CACHE_HOME", "CCACHE_DIR"):
        site.env.delenv(name)
    site.env.setenv("HOME", str(site.top / "runner"))
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\nremotes = ["{site.isa}"]', pto_isa=None)
    standin.commit(site.project)
    return GitHub(site)


def built_value():
    return standin.call(Path("build/libhost_runtime.so").absolute(), "pto_isa")[0]


def test_a_build_a_second_from_the_caches_and_a_scheduled_bump(site, github):
    first = github.run("build")
    assert built_value() == 40 and ccache_counts()[0] == 0

    away = site.isa.rename(site.top / "away")
    assert github.run("build") == first and built_value() == 40
    assert ccache_counts() == (2, 2)  # the misses are those that the first run counted
    away.rename(site.isa)

    assert github.run("bump")["steps.bump.outputs.moved"] == "true"
    assert "commits gained: 1" in standin.git(github.origin, "log", "-1", "bump/pto-isa")
    bumped = github.run("build", "bump/pto-isa")
    assert built_value() == 48 and bumped["steps.toolchain.outputs.key"] != first["steps.toolchain.outputs.key"]
    assert "steps.bump.outputs.moved" not in github.run("bump", "bump/pto-isa")


@pytest.mark.exhaustive
def test_a_runner_with_cann(github):
    github.run("build", platform="a5")
    assert standin.call(Path("build/add.elf").absolute(), "pto_isa", "ccec") == [40, 900]
