"""A rule that is in force only for some values of another pin."""

from pathlib import Path

import pytest

import pinguard
from pinguard import build
from pinguard.pins import kinds

import standin
from support import cli, codes, rejection, write

BROKEN = {("rule", "lesson")}


@pytest.fixture
def pair(site):
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{site.new}" }}', when='pins = { ptoas = ">=0.61" }')
    return site


def chain(site):
    """The compile of ptoas's output does not look at ptoas: it has the stamp of its input."""
    build.wrap(site.guard(), [site.ptoas / "ptoas.sh", "add.pto", "-o", "add.cpp"], check=True)
    build.wrap(site.guard(), site.ccec(source="add.cpp"), check=True)


@pytest.mark.parametrize("make", [chain, lambda site: site.kernel()], ids=["generated", "hand-written"])
def test_only_the_bad_pair_is_refused(pair, make):
    pair.pin(ptoas=">=0.57")
    make(pair)
    standin.make_ptoas(pair.ptoas, "0.61")
    assert codes(rejection(make, pair)) == BROKEN
    pair.kernel("runtime.o", artifact="runtime")
    pair.move_isa()
    make(pair)


def test_check_and_bump_ask_whether_the_pin_allows_such_a_version(pair):
    cli("check")
    cli("bump", "ptoas", "0.60")
    cli("bump", "ptoas", ">=0.57,<0.61")
    for value in ("0.61", ">0.60"):
        assert "does not contain" in cli("bump", "ptoas", value, status=1).stdout
    pair.pin(ptoas=["0.57", "0.62"])
    cli("check", status=1)
    cli("bump", "pto-isa", pair.new)
    cli("check")
    cli("bump", "pto-isa", pair.old, status=1)


def test_at_load_the_stamps_say_what_the_pin_was(site):
    site.pin(ptoas=">=0.57")
    old = site.kernel("old.o")
    standin.make_ptoas(site.ptoas, "0.61")
    new = site.kernel("new.o")
    for action in ('deny = { pin = "cann", version = "9.0.0" }', 'require-flag = "-DX"', "unsupported = true"):
        site.pin(tail="")
        site.rule(action, when='pins = { ptoas = ">=0.61", cann = "<9.1" }')
        write("shipped.toml", cli("export", "--format", "toml").stdout)
        for guard in (site.guard(), site.guard(installed=False), pinguard.Guard("shipped.toml")):
            assert guard.verify(old).ok and codes(guard.verify(new)) == BROKEN


def test_a_condition_on_the_driver_is_judged_on_the_machine_that_loads(site):
    site.pin(driver=">=24")
    site.rule('deny = { pin = "cann", version = "9.0.0" }', when='pins = { driver = "<25" }')
    kernel = site.kernel()
    site.env.setenv("ASCEND_DRIVER_PATH", str(site.top / "driver"))
    for version, found in (("24.1.0", BROKEN), ("25.5.0", set())):
        write(site.top / "driver/version.info", f"Version={version}\n")
        assert codes(site.guard().verify(kernel)) == found


def test_a_flag_rule_comes_into_force_when_cann_moves_under_a_build_folder(site):
    site.rule('require-flag = "-DX"', when='pins = { cann = "9.1.0" }')
    site.one_library()
    folder = site.built()
    site.link_cann("9.1.0")
    assert "compiled without -DX" in folder.build(status="fail").text


def test_a_condition_that_cannot_be_decided_is_unverified(site):
    write(site.cann / "aarch64-linux/ascend_toolkit_install.info", "version=9.1.T500")
    site.pin(cann="9.1.T500")
    site.rule('require-flag = "-DX"', when='pins = { cann = ">=9.1.0" }')
    site.kernel("k.o", "-DX")
    assert codes(rejection(site.kernel)) == {("unverified", "lesson")}


def test_a_source_rule_is_silent_while_the_pin_allows_no_such_version(site):
    write("k.cpp", "old_name();")
    site.rule('forbid-source = { paths = ["*.cpp"], regex = "old_name" }', when='pins = { ptoas = ">=0.61" }')
    cli("check", "--strict")
    site.pin(ptoas="0.61")
    cli("check", status=1)


@pytest.mark.parametrize(
    ("kind", "pinned", "wanted", "meet"),
    [
        ("ptoas", ">0.57,<0.58", ">0.57", True),
        ("ptoas", "<0.61", ">=0.61", False),
        ("ptoas", "<=0.61", ">=0.61", True),
        ("ptoas", "<0.5", "<0.4", True),
        ("ptoas", ">0.58rc1", "!=0.58", True),
        ("ptoas", ">=0.57", "0.56", False),
        ("cann", "9.1.T500", ">=9.1.0", True),
        ("cann", ">8.3.RC1,<9.0", ">=8.3", True),
        ("cann", ">=9.0,<9.2", ">=9.2", False),
        ("package", "~=2.5.0", "==2.5.*", True),
        ("package", "~=2.5.0", ">=2.6", False),
    ],
)
def test_whether_a_pin_allows_such_a_version(kind, pinned, wanted, meet):
    assert kinds.KINDS[kind].overlap([pinned], [wanted]) is meet


def test_mistakes(site):
    for when, message in (('pins = { ptaos = "1" }', "did you mean 'ptoas'"), ("pins = { ptoas = 0.6 }", "in quotes")):
        site.pin(tail="")
        site.rule("unsupported = true", when=when)
        with pytest.raises(pinguard.PinsError, match=message):
            site.guard()
    site.pin('[[override]]\nwhen = { pins = { ptoas = "1" } }\npins = { cann = "9.0.0" }\n')
    with pytest.raises(pinguard.PinsError, match="only a rule"):
        pinguard.Guard(Path("pins.toml"))
