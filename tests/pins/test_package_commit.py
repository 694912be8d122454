"""A Python package that is pinned by its commit."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import pinguard
from pinguard import build
from pinguard.pins.load import load

import standin
from support import A, B, cli, cli_json, codes, run, write

PIN = '[pins.vllm]\npackage = "vllm"\n'
URL = "https://example.invalid/vllm.git"


@pytest.fixture
def install(site):
    folder = site.top / "site-packages"
    standin.write(folder / "vllm-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: vllm\nVersion: 0.1\n")
    site.env.syspath_prepend(folder)
    site.env.setenv("PYTHONPATH", str(folder))
    return lambda record: write(folder / "vllm-0.1.dist-info/direct_url.json", json.dumps(record))


def from_git(commit):
    return {"url": URL, "vcs_info": {"vcs": "git", "commit_id": commit}}


def test_a_binary_follows_the_commit_though_the_version_stays(site, install):
    install(from_git(A))
    site.pin(f'{PIN}commit = "{A}"\n')
    kernel = site.kernel()
    assert pinguard.read_stamps(kernel)[0]["pins"]["vllm"] == {"commit": A}
    site.guard().require(kernel)
    assert f"VLLM_COMMIT={A}" in cli("export").stdout
    shipped = write("../wheel/pins.toml", cli("export", "--format", "toml").stdout)
    install(from_git(B))
    assert codes(site.guard().verify(kernel)) == codes(pinguard.Guard(shipped).verify(kernel)) == {("off-pin", "vllm")}
    assert f"'git+{URL}@{A}#egg=vllm'" in cli("doctor", status=1).stdout
    assert cli_json("bump", "vllm", B)["backwards"] is None
    assert codes(site.guard().verify(kernel)) == {("stale", "vllm")}
    site.guard().require(site.kernel())


@pytest.mark.parametrize(
    "record",
    [None, [], {"url": "file:///tmp", "dir_info": {}}, {"url": 1, "dir_info": {"editable": True}}, from_git("r12")],
)
def test_an_install_with_no_commit_is_unverified(site, install, record):
    if record is not None:
        install(record)
    site.pin(f'{PIN}commit = "{A}"\n')
    [finding] = build.check(site.guard()).findings
    assert finding.code == "unverified" and "recorded no commit" in finding.reason and f"@{A}" in finding.fix


def test_an_editable_install_is_at_the_commit_of_its_clone(site, install):
    clone = site.top / "my clone"
    write(clone / "python/vllm.py", "")
    old = standin.commit(clone)
    write(clone / "python/vllm.py", "new")
    new = standin.commit(clone)
    write(clone / "python/vllm.egg-info/PKG-INFO", "")
    install({"url": (clone / "python").as_uri(), "dir_info": {"editable": True}})
    site.pin(f'{PIN}commit = "{old}"\nstamp = false\n')
    [finding] = site.guard().verify().findings
    assert (finding.code, finding.found) == ("off-pin", new)
    run(*shlex.split(finding.fix.partition(" && ")[0]))
    site.guard().require()
    write(clone / "python/vllm.py", "edited")
    [finding] = site.guard().verify().findings
    assert "has edits: python/vllm.py" in finding.reason and "stash" in finding.fix


@pytest.mark.exhaustive
def test_the_fix_works_with_the_real_pip(site):
    write("../vllm/pyproject.toml", '[project]\nname = "vllm"\nversion = "0.1"\n')
    old, new = (standin.commit(site.top / "vllm") for _ in range(2))
    site.env.setenv("PYTHONPATH", str(site.top / "packages"))
    pip = (sys.executable, "-m", "pip", "install", "--no-deps")
    here = ("--no-build-isolation", "--upgrade", "--target", site.top / "packages")
    run(*pip, *here, f"git+{(site.top / 'vllm').as_uri()}@{new}")
    site.pin(f'{PIN}commit = "{old}"\n')
    [finding] = cli_json("doctor", "--platform", "a5", status=1)["findings"]
    run(*shlex.split(finding["fix"]), *here)
    cli("doctor")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("vllm.commit", "{}\n"),
        ("versions.env:VLLM_COMMIT", "VLLM_COMMIT={}\n"),
        ("requirements.txt:vllm", "torch==2.5\nvllm @ git+ssh://git@example.invalid/vllm.git@{}#egg=vllm\n"),
        ("pyproject.toml:vllm", '[project]\ndependencies = ["vllm @ git+https://example.invalid/vllm@{}"]\n'),
        ("other.toml", f'schema = 1\n{PIN}commit = "{{}}"\n'),
    ],
)
def test_the_commit_may_stand_in_another_file_and_bump_moves_it_there(source, text):
    holder = write(source.partition(":")[0], text.format("1" * 40))
    write("pins.toml", f'schema = 1\n{PIN}from = "{source}"\n')
    pin = load("pins.toml").declared("vllm")
    assert (pin.accepts, pin.kind.value_keys[0]) == (("1" * 40,), "commit")
    cli("bump", "vllm", B)
    assert holder.read_text() == text.format(B)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ('commit = "d4071fe1"', "not a full commit id"),
        ('from = "short.txt"', "nor a full commit id"),
        (f'commit = "{A}"\nversion = "0.1"', "version: unknown key"),
        (f'commit = "{A}"\nmatch = "any"', "match: unknown key"),
        (f'commit = "{A}"\n[[override]]\nwhen = {{}}\npins = {{ vllm = "0.1" }}', "not a full commit id"),
    ],
)
def test_a_bad_commit_is_named(rest, message):
    Path("short.txt").write_text("d4071fe1")
    with pytest.raises(pinguard.PinsError, match=message):
        load(str(write("pins.toml", f"schema = 1\n{PIN}{rest}\n")))
