import os

import pytest

import pinguard
from pinguard.base.targets import Target
from pinguard.pins.load import load

import standin
from support import ROOT, A, B, cli, cli_json, write

CLEAN = f'schema = 1\n[pins]\npto-isa = "{A}"\ncann = ["9.0.0", "9.1.0"]\nptoas = "0.57"\ndriver = ">=25"\n'


def resolved(platform="a5", artifact="kernel", *features, path="pins.toml"):
    pins = load(str(path)).resolve(Target(platform, artifact, frozenset(features)))
    return {name: pin.required for name, pin in pins.items()}


def error(text=None):
    if text is not None:
        write("pins.toml", text)
    with pytest.raises(pinguard.PinsError) as caught:
        load("pins.toml")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_which_target_uses_which_pin():
    write("pins.toml", CLEAN)
    assert list(resolved("a5", "kernel")) == ["pto-isa", "cann", "ptoas", "driver"]
    assert list(resolved("a5", "runtime")) == ["pto-isa", "cann", "driver"]
    assert list(resolved("a5sim", "kernel")) == ["pto-isa", "ptoas"]


def test_the_last_matching_override_wins():
    overrides = """
        [[override]]
        when = { platform = ["a5", "a5sim"] }
        pins = { cann = "9.2.0", ptoas = { version = "0.60" } }
        [[override]]
        when = { platform = "a5", feature = ["sdma", "udma"] }
        pins = { cann = "9.3.0", pto-isa = false }
    """
    write("pins.toml", 'features = ["sdma", "udma"]\n' + CLEAN + overrides)
    assert resolved("a2a3", "kernel", "sdma")["cann"] == "9.0.0 or 9.1.0"
    assert resolved("a5sim") == {"pto-isa": A, "ptoas": "0.60"}
    assert resolved("a5", "runtime", "udma") == {"cann": "9.3.0", "driver": ">=25"}


def test_the_repositorys_own_pins():
    isa = "cd4a3d3f7a1a27fcfe536f617e9bca3008929664"
    assert resolved("a2a3", path=ROOT / "pins.toml") == {"pto-isa": isa, "cann": "9.0.0 or 9.1.0", "ptoas": "0.57"}
    assert resolved("a5", "runtime", path=ROOT / "pins.toml") == {"pto-isa": isa, "cann": "9.1.0 or 9.1.T500"}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(A, A.upper()).replace('"0.57"', '" v0.57 "').encode(),
        (CLEAN + "# café\n").encode("cp1252"),
    ],
    ids=["bom", "utf-16", "crlf", "spelling", "cp1252"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, tmp_path):
    write("pins.toml", CLEAN)
    (tmp_path / "saved.toml").write_bytes(saved)
    assert resolved(path="saved.toml") == resolved()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[pins", "not valid TOML"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("platform = []", "platform: unknown key; did you mean 'platforms'?"),
        ("pins = 3", "pins: must be a table"),
        ("[pins]\nptoas = 0.50", "pins.ptoas: must be a string in quotes"),
        ('[pins]\ncann = ["9.0.0", 9.1]', "pins.cann: must be a string in quotes"),
        ("[pins]\ncann = []", "empty list"),
        ("[pins]\ncann = true", "must be a string"),
        ('[pins]\ncann = "latest"', "'latest' is neither a version"),
        ('[pins]\ncan = "9.0.0"', "did you mean 'cann'?"),
        ('[pins]\nCANN = "9.0.0"', "too close to the pin 'cann'"),
        ('[pins]\npto-isa = "cd4a3d3f"', "pins.pto-isa: 'cd4a3d3f' is not a full commit id"),
        (f'[pins]\npto-isa = "{A}"\npto_isa = "{A}"', "too close"),
        (f'[pins]\n"../x" = "{A}"', "a pin's name is"),
        ('[pins.cann]\nverison = "9.0.0"', "pins.cann.verison: unknown key; did you mean 'version'?"),
        ('[pins.cann]\nversion = "9"\nmatch = "exact"', "unknown match 'exact'"),
        ('[pins.cann]\nversion = "9"\nfrom = "x"', "exactly one of"),
        ('[pins.pto-isa]\npath = "x"', "needs one of commit, from, submodule"),
        (f'[pins.x]\ncommit = "{A}"\nheaders = ["../up"]', "inside the checkout"),
        (f'[pins.x]\ncommit = "{A}"\nremotes = ["--upload-pack=x"]', "cannot begin with '-'"),
        ("[override]", "write [[override]]"),
        ('[[override]]\npins = { cann = "9" }', "override[0]: 'when' is missing"),
        ('[[override]]\nwhen = { platform = "a6" }\npins = {}', "override[0].when.platform: unknown platform 'a6'"),
        ('[[override]]\nwhen = { feature = "sdma" }\npins = {}', "unknown feature 'sdma'"),
        (f'[pins]\npto-isa = "{A}"\n[[override]]\nwhen = {{}}\npins = {{ ptoisa = false }}', "did you mean 'pto-isa'?"),
    ],
)
def test_bad_input_names_its_place_and_cause(text, cause):
    assert cause in error(f"schema = 1\n{text}\n")


def test_the_schema_number():
    assert "schema = 1" in error("")
    assert "upgrade pinguard" in error("schema = 2\nnovelty = 1")


def test_a_missing_huge_or_special_file_is_refused_at_once(tmp_path):
    assert "no such file" in error()
    assert "limit of 1024 KiB" in error("#" * (2 << 20))
    (tmp_path / "pins.toml").unlink()
    os.mkfifo("pins.toml")
    assert "not a regular file" in error()


def derived(source, name="ptoas"):
    write("pins.toml", f'schema = 1\n[pins.{name}]\nfrom = "{source}"\n')


@pytest.mark.parametrize("line", ["V=v0.57", 'export V="0.57"  # why', "\ufeffV = '0.57'\r", "V=0.1\nV=0.57 # last"])
def test_from_a_key_of_a_file(line):
    write("toolchain/versions.env", f"{line}\n# V=0.2\nOTHER_V=1\n")
    derived("toolchain/versions.env:V")
    assert resolved() == {"ptoas": "0.57"}


def test_from_another_pins_file_with_its_overrides_and_its_own_paths():
    write("runtime/isa.pin", f"# comment\n{A.upper()}\n\n")
    inner = (
        f'[pins.pto-isa]\nfrom = "isa.pin"\n[[override]]\nwhen = {{ platform = "a5" }}\npins = {{ pto-isa = "{B}" }}'
    )
    write("runtime/pins.toml", f"schema = 1\n{inner}")
    derived("runtime/pins.toml", "pto-isa")
    assert (resolved("a2a3"), resolved("a5")) == ({"pto-isa": A}, {"pto-isa": B})
    shown = cli_json("show")["platforms"]
    assert shown["a2a3"]["pto-isa"]["source"] == "runtime/isa.pin"
    assert shown["a5"]["pto-isa"]["source"] == "runtime/pins.toml: override[0].pins.pto-isa"


@pytest.mark.parametrize(
    ("source", "text", "cause"),
    [
        ("gone", "", "cannot read gone: no such file"),
        ("v", "\n# nothing\n", "v is empty; write"),
        ("v", "V=0.57", 'write "v:KEY"'),
        ("v:W", "V=0.57", "W in v is not set"),
        ("v:V", "V=", "V in v is empty"),
        ("v:V", "V=soon", "'soon' is neither"),
        ("v.toml", "schema = 1", "has no pin ptoas"),
        ("v.toml", 'schema = 1\n[pins.ptoas]\nfrom = "pins.toml"', "cycle of `from`: pins.toml -> v.toml -> pins.toml"),
    ],
)
def test_a_bad_source_file(source, text, cause):
    if source != "gone":
        write(source.split(":")[0], text)
    derived(source)
    assert cause in error()


def test_a_submodule_pin_is_the_staged_commit_and_an_uninitialised_one_names_the_fix(tmp_path):
    old, new = standin.make_pto_isa(tmp_path / "isa")
    write("repo/pins.toml", 'schema = 1\n[pins.pto-isa]\nsubmodule = "third/isa"\n')
    repo = tmp_path / "repo"
    standin.commit(repo)
    assert "not a submodule" in cli("check", cwd=repo, status=2).stderr
    standin.git(repo, "submodule", "add", "../isa", "third/isa")
    standin.git(repo / "third/isa", "checkout", "-q", new)
    assert resolved(path=repo / "pins.toml") == {"pto-isa": old}
    assert "git add" in cli("key", "--platform", "a5", cwd=repo, status=1).stderr
    standin.commit(repo)
    assert resolved(path=repo / "pins.toml") == {"pto-isa": new}

    standin.git(repo, "submodule", "deinit", "--all")
    assert "git submodule update --init third/isa" in cli("key", "--platform", "a5", cwd=repo, status=3).stderr
    write("repo/pins.toml", 'schema = 1\n[pins.ptoas]\nfrom = "third/isa/ptoas.pin"\n')
    assert "git submodule update --init third/isa" in cli("show", cwd=repo, status=2).stderr


def test_the_last_override_that_matches_gives_a_target_its_sources():
    text = """
        schema = 1
        sources = ["./src/", "!src/old"]
        [[override]]
        when = { platform = "a5" }
        sources = "a5"
        [[override]]
        when = { artifact = "kernel" }
        sources = false
    """
    pins = load(str(write("pins.toml", text)))
    targets = (Target("a2a3", "runtime"), Target("a5", "runtime"), Target("a5", "kernel"))
    assert list(map(pins.sources_for, targets)) == [("src", "!src/old"), ("a5",), None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources = true", "a list of globs, or false"),
        ("[[override]]\nwhen = {}", "needs `pins` or `sources`"),
        ('[[override]]\nwhen = {}\nsources = ["/src"]', "must be relative"),
        ("third-party = [1]", "must be a string"),
    ],
)
def test_bad_globs_are_named(text, message):
    with pytest.raises(pinguard.PinsError, match=message):
        load(str(write("pins.toml", f"schema = 1\n{text}")))


@pytest.mark.parametrize(
    ("glob", "name", "expected"),
    [
        ("vendor", "project/vendor/lib/libx.a", True),
        ("vendor", "project/link/libx.a", True),
        ("vendor/*.a", "project/vendor/lib/libx.a", False),
        ("*.a", "libx.a", False),
        ("**/libx.a", "build/libx.a", True),
        ("../sdk", "sdk/libx.a", True),
        ("~/sdk/*.a", "sdk/libx.a", True),
    ],
)
def test_what_third_party_matches(tmp_path, monkeypatch, glob, name, expected):
    monkeypatch.setenv("HOME", str(tmp_path))
    pins = load(str(write("project/pins.toml", f'schema = 1\nthird-party = ["{glob}"]')))
    (tmp_path / "project/link").symlink_to("vendor")
    assert pins.is_third_party(str(tmp_path / name)) is expected
