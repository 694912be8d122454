"""A ~ means the home folder in every path that is given to pinguard, and in no word of a command."""

import sys

import pytest

import pinguard
from pinguard import build

from support import cli, write


@pytest.fixture
def home(site):
    site.env.setenv("HOME", str(site.top))
    write(site.top / "data.txt", "")
    yield site.top
    assert not (site.project / "~").exists()


def test_in_the_api(site, home):
    site.env.delenv("PTO_ISA_ROOT")
    guard = pinguard.Guard("~/project/pins.toml", platform="a2a3", roots={"pto-isa": "~/pto-isa"})
    kernel = build.cached(guard, site.ccec(), cache="~/kernels", inputs=["~/data.txt"])
    assert home / "kernels" in kernel.parents
    spelled = f"~/{kernel.relative_to(home)}"
    build.derive(guard, "~/copy.o", kernel.read_bytes(), [spelled])
    assert guard.require("~/copy.o").ok and pinguard.read_stamps(spelled)

    script = 'mkdir -p "$HOME/package" && cp "$HOME/copy.o" "$HOME/package" && echo "$0" > "$HOME/word"'
    places = {"output": "~/package", "scratch": "~/scratch", "inputs": ["~/copy.o"]}
    build.wrap(guard, ["sh", "-c", script, "~/word"], check=True, **places)
    assert guard.require("~/package").ok and (home / "scratch").is_dir() and (home / "word").read_text() == "~/word\n"


def test_on_the_command_line_and_in_a_variable(site, home):
    options = ["--pins=~/project/pins.toml", "--platform=a2a3", "--root=pto-isa=~/pto-isa"]
    path = cli("cached", *options, "--cache=~/kernels", "--input=~/data.txt", "--", *site.ccec()).stdout.strip()
    assert path.startswith(f"{home}/kernels/")
    cli("verify", *options, "~/kernels")
    assert "0 kernels from" in cli("prune", "--cache=~/kernels").stdout
    site.env.setenv("PINGUARD_KERNEL_CACHE", "~/kernels")
    assert f"1 kernel from {home}/kernels" in cli("prune", "--max-size=0").stdout


def test_under_cmake(site, home):
    write(home / "python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n', executable=True)
    site.env.delenv("PTO_ISA_ROOT")
    site.env.setenv("PINGUARD_PYTHON", "~/python")
    site.cmake(
        'message("at ${PINGUARD_PTO_ISA_ROOT}")',
        languages="NONE",
        init="PINS ~/project/pins.toml PLATFORM a2a3 ROOTS pto-isa=~/pto-isa",
    )
    assert f"at {site.isa}" in site.configure().configured.text


def test_as_a_build_folder(home):
    (home / "empty").mkdir()
    with pytest.raises(pinguard.PinguardError, match=f"{home}/empty"):
        build.invalidate("~/empty")
    assert f"{home}/empty" in cli("invalidate", "~/empty", status=2).text


def test_as_the_folder_of_a_command(site, home):
    command = ["sh", "-c", "echo > o.txt"]
    build.wrap(site.guard(), command, output="~/o.txt", cwd="~", check=True)
    assert pinguard.read_stamps(home / "o.txt")
    with pytest.raises(pinguard.PinguardError, match=f"{home}/missing is no folder"):
        build.wrap(site.guard(), command, output="o.txt", cwd="~/missing")


def test_a_cache_in_the_home_of_an_unknown_user_is_refused(site):
    with pytest.raises(pinguard.PinguardError, match="unknown user"):
        build.cached(site.guard(), site.ccec(), cache="~no-such-user/k")
    assert not list(site.project.glob("~*"))
