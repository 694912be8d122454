"""Rules that a pins.toml takes from a shipped set or from another file."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pinguard
from pinguard import build
from pinguard.pins.load import load

import standin
from support import KERNEL, A, cli, cli_json, codes, rejection, run, write

FIX = 'require-flag = "-DFIX"'


def rule(name, action=FIX, when="", reason="because"):
    return f"[[rule]]\nid = \"{name}\"\nreason = '{reason}'\nwhen = {{ {when} }}\n{action}\n"


def pins_file(path, *parts):
    return write(path, "\n".join(("schema = 1", *parts)))


def takes(*entries):
    return f"rules-from = {list(entries)}"


def in_force(*parts):
    return [(one.id, one.origin) for one in load(str(pins_file("pins.toml", *parts))).rules]


def test_entries_are_followed_and_each_file_may_skip_or_replace_what_it_takes():
    pins_file("dep/inner/pins.toml", rule("a"), rule("b"), rule("c"))
    pins_file("dep/pins.toml", takes("inner/pins.toml"), 'skip-rules = ["a"]', rule("b", "unsupported = true"))
    theirs = [("c", "dep/inner/pins.toml"), ("b", "dep/pins.toml")]
    assert in_force(takes("dep/pins.toml")) == theirs
    assert in_force(takes("dep/pins.toml"), 'skip-rules = ["a", "c"]') == theirs[1:]
    assert in_force(takes("dep/pins.toml"), 'skip-rules = ["b"]', rule("b"), rule("c")) == [("b", ""), ("c", "")]
    assert in_force(takes(), "skip-rules = []") == []


def test_what_one_entry_skips_or_replaces_still_comes_from_another(site):
    pins_file("dep/pins.toml", takes("base.toml"), 'skip-rules = ["a"]', rule("b", 'require-flag = "-DOTHER"'))
    pins_file("dep/base.toml", rule("a"), rule("b"), rule("c"))
    kernel = site.kernel()
    site.pin(head=takes("dep/base.toml", "dep/pins.toml"))
    assert [one.id for one in load("pins.toml").rules] == ["a", "b", "c", "b"]
    shipped = write("../wheel/pins.toml", cli("export", "--format", "toml").stdout)
    assert {subject for _, subject in codes(pinguard.Guard(shipped).verify(kernel))} == {"a", "b", "c", "b+"}


@pytest.mark.parametrize(
    ("action", "when", "applies"),
    [
        (FIX, 'platform = "a5", artifact = "kernel", feature = "sdma"', True),
        (FIX, 'platform = ["a6", "a5"]', True),
        (FIX, 'platform = "a6"', False),
        (FIX, 'artifact = "image"', False),
        (FIX, 'feature = "udma"', False),
        (FIX, 'pins = { ptoas = ">=0.6" }', False),
        (FIX, 'pins = { cann = ">=9" }', True),
        ('deny = { pin = "cann", version = "9.0.0" }', "", True),
        ('deny = { pin = "nnal", version = "9.0.0" }', "", False),
        (f'require-ancestor = {{ pin = "simpler", commit = "{A}" }}', "", False),
        ('in-sync = { pin = "cann", paths = "*", regex = "(x)" }', "", False),
        ('forbid-source = { paths = ["/etc/*", "a/../../b"], regex = "x" }', "", False),
    ],
)
def test_a_rule_applies_only_to_what_this_file_has(action, when, applies):
    pins_file("dep/pins.toml", '[pins]\nptoas = { from = "missing.txt" }', rule("theirs", action, when))
    ours = f'features = ["sdma"]\n[pins]\ncann = "9.1.0"\nsimpler = {{ package = "simpler", commit = "{A}" }}'
    assert bool(in_force(takes("dep/pins.toml"), ours)) is applies


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (takes("pinguard:acend"), "", "did you mean 'pinguard:ascend'?"),
        (takes("ascend"), "", "pinguard:ascend"),
        (takes("pinguard:../pto"), "", "neither a set"),
        (takes("dep"), "", "neither a set of pinguard's nor a .toml file"),
        (takes("depp/pin.toml"), "", "did you mean 'dep/pins.toml'?"),
        (takes("other.toml"), "", "cannot read other.toml"),
        (takes("pins.toml"), "", "pins.toml -> pins.toml; break the circle"),
        (takes("dep/pins.toml"), takes("../pins.toml"), "pins.toml -> dep/pins.toml -> pins.toml"),
        (takes("dep/pins.toml"), takes("../../beside.toml"), "leads out of this project"),
        (takes("dep/pins.toml"), "[[", "dep/pins.toml: not valid TOML"),
        (takes("dep/pins.toml"), rule("x", "forbid-source = 1"), "dep/pins.toml: rule 'x'.forbid-source: must be"),
        (takes("dep/pins.toml"), rule("x", 'require_flag = "-g"'), "add its id to skip-rules in pins.toml"),
        (takes("pinguard:ascend") + '\nskip-rules = ["t500-sdm"]', "", "did you mean 't500-sdma'?"),
        ('skip-rules = ["own"]\n' + rule("own"), "", "`rules-from` has no rule 'own'"),
        ("rules-from = 1", "", "must be a string"),
        ("[pins]\n" + takes("pinguard:pto"), "", "move it to the top"),
    ],
)
def test_a_bad_entry_gets_one_clear_error(ours, theirs, message):
    pins_file("beside.toml")
    pins_file("project/dep/pins.toml", theirs)
    os.chdir("project")
    with pytest.raises(pinguard.PinsError) as caught:
        in_force(ours)
    assert message in str(caught.value) and "\n" not in str(caught.value)


def test_a_finding_says_where_its_rule_came_from_and_skipping_it_works(site):
    kernel = site.kernel()
    pins_file("dep/pins.toml", rule("theirs"))
    site.pin(rule("ours", 'require-flag = "-c"'), head=takes("dep/pins.toml"))
    [finding] = site.guard().verify(kernel).findings
    assert "from dep/pins.toml" in finding.fix and 'add "theirs" to skip-rules' in finding.fix
    listed = [(one["id"], one["from"]) for one in cli_json("show")["rules"]]
    assert listed == [("theirs", "dep/pins.toml"), ("ours", "pins.toml")]
    assert "  theirs  dep/pins.toml  because\n" in cli("show").stdout
    site.pin(head=site.head + '\nskip-rules = ["theirs"]')
    site.guard().require(kernel)


def test_a_source_rule_searches_this_project_and_nothing_beyond(site):
    search = 'forbid-source = { paths = ["src", "../*.cpp"], regex = "BAD.*" }'
    pins_file("dep/pins.toml", rule("theirs", search), rule("idle", 'forbid-source = { paths = "none", regex = "x" }'))
    site.pin(head=takes("dep/pins.toml"))
    for name in ("dep/src/theirs.cpp", "../outside.cpp", "src/ours.cpp"):
        write(name, "BAD")
    os.symlink("../../outside.cpp", "src/link.cpp")
    standin.commit(site.project)
    for named in ([], ["--pins", "pins.toml", "dep/pins.toml"]):
        report = cli_json("check", "--strict", *named, status=1)
        assert [one["file"] for one in report["findings"]] == ["src/ours.cpp"]


def test_check_goes_on_without_a_submodule_and_nothing_else_does(site):
    pins_file("../runtime/pins.toml", rule("theirs"))
    standin.commit(site.top / "runtime")
    site.pin(head=takes("runtime/pins.toml") + '\nskip-rules = ["theirs"]')
    site.rule('forbid-source = { paths = "*.cpp", regex = "BAD" }')
    standin.commit(site.project)
    run("git", "submodule", "add", "../runtime", "runtime")
    standin.commit(site.project)
    run("git", "clone", "-q", ".", "../clone")
    os.chdir("../clone")
    fix = "git submodule update --init runtime"
    assert fix in cli("check").stderr and fix in cli("check", "--strict", status=3).stdout
    assert fix in cli("export", "--format", "toml", status=2).stderr
    write("new.cpp", "BAD")
    assert "new.cpp:1" in cli("check", "new.cpp", status=1).stdout
    run(*fix.split())
    assert not cli("check", "tiles.cpp").stderr


def test_a_mistyped_id_is_found_where_only_a_pin_lies_in_a_missing_submodule():
    write(".gitmodules", '[submodule "runtime"]\npath = runtime\nurl = ../runtime\n')
    os.mkdir("runtime")
    pin = '[pins.dep]\nfrom = "runtime/dep.pin"'
    pins_file("pins.toml", takes("pinguard:ascend"), 'skip-rules = ["t500-sdm"]', pin)
    assert "did you mean 't500-sdma'?" in cli("check", status=2).stderr


def test_a_new_rule_there_rejects_a_binary_and_fails_a_cmake_build_and_its_text_stays_text(site, both_generators):
    pins_file("dep/pins.toml")
    site.pin(head=takes("dep/pins.toml"))
    site.one_library()
    folder, guard = site.built(tools=both_generators), site.guard()
    guard.require(folder.runtime)
    reason = '${CMAKE_VERSION}");]==]$(touch${IFS}pwned)`touch${IFS}pwned`\\'
    pins_file("dep/pins.toml", rule("theirs", reason=reason))
    assert not guard.verify(folder.runtime).ok
    assert codes(site.guard().verify(folder.runtime)) == {("rule", "theirs")}
    assert reason in folder.build(status="fail").text
    pins_file("dep/pins.toml", rule("theirs", "unsupported = true", reason=reason))
    assert reason in folder.build(status="fail").text and not list(site.top.rglob("pwned"))
    pins_file("dep/pins.toml")
    folder.build()
    site.guard().require(folder.runtime)


def _through_a_shim(site):
    shim = f"CXX := $(shell {sys.executable} -m pinguard shim --platform a2a3 g++)"
    write("Makefile", f"{shim}\nk.o: k.cpp $(CXX) ; $(CXX) -I{site.isa}/include -c k.cpp -o k.o")
    result = subprocess.run(["make"], capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def _in_one_process(call):
    def outcome(site):
        site.kept = getattr(site, "kept", None) or site.guard()
        try:
            call(site.kept, site.ccec())
        except pinguard.Rejected as error:
            return str(error)
        return ""

    return outcome


@pytest.mark.parametrize(
    "objection",
    [_through_a_shim, _in_one_process(lambda *args: build.wrap(*args, reuse=True)), _in_one_process(build.cached)],
    ids=["shim", "reuse", "cached"],
)
def test_the_next_build_acts_on_a_new_rule_there(site, objection):
    write("k.cpp", KERNEL)
    standin.write(site.project / "dep/pins.toml", "schema = 1")
    site.pin(head=takes("dep/pins.toml"))
    assert objection(site) == objection(site) == ""
    pins_file("dep/pins.toml", rule("theirs"))
    assert "without -DFIX: because" in objection(site)


def test_the_sets_are_in_the_wheel_and_work_from_an_environment_inside_the_repository(site, wheel):
    site.pin(head='features = ["udma"]\n' + takes("pinguard:ascend", "pinguard:pto"))
    write("a5/k.cpp", "pipe_barrier(PIPE_V);")
    standin.commit(site.project)
    zipfile.ZipFile(wheel).extractall("env")
    hook = {**os.environ, "PYTHONPATH": str(Path("env").absolute()), "GIT_INDEX_FILE": ".git/index"}
    assert "/env/" in run(sys.executable, "-c", "import pinguard; print(pinguard.__file__)", env=hook).stdout
    assert "from pinguard:ascend" in cli("check", env=hook, status=1).stdout


def test_exported_pins_keep_the_rules_that_were_taken(site):
    kernel = site.kernel(platform="a5")
    site.pin(head=takes("pinguard:ascend", "pinguard:pto") + '\nskip-rules = ["devlib-rpath"]')
    shipped = write("../wheel/pins.toml", cli("export", "--format", "toml").stdout)
    assert "rules-from" not in shipped.read_text()
    assert [one.id for one in load(str(shipped)).rules] == ["hccl-20260625", "a5-vf-alias"]
    assert codes(rejection(pinguard.Guard(shipped).require, kernel)) == {("rule", "a5-vf-alias")}
