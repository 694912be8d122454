import os
from pathlib import Path

import pytest

from pinguard.cli.init import _suggested_sources
from pinguard.pins.load import load

import standin
from support import ROOT, A, B, cli, cli_json, run, write


def test_init_pins_the_installed_toolchain_and_never_overwrites(site):
    before = site.pins.read_bytes()
    assert "never overwrites" in cli("init", status=2).stderr and site.pins.read_bytes() == before
    site.pins.unlink()
    text = cli("init").stdout
    assert "pinguard_init(" in text and "guard.load(" in text and 'platform="a2a3sim"' in text
    pins = load("pins.toml")
    assert (pins.project, pins.sources) == ("project", ("*.pto", "*.cpp", "CMakeLists.txt"))
    assert {rule.origin for rule in pins.rules} == {"pinguard:ascend", "pinguard:pto"} and len(pins.rules) == 10
    assert not cli("check", "--strict").stderr
    assert cli("export").stdout == f"PTO_ISA_COMMIT={site.old}\nCANN_VERSION=9.0.0\nPTOAS_VERSION=0.57\n"
    cli("doctor")


def test_init_derives_from_the_files_that_are_there(tmp_path):
    write("runtime/pto_isa.pin", A)
    write("repo/toolchain/versions.env", "PTOAS_VERSION=v0.57\nPTOAS_SHA256_X86_64=00\n")
    for name in ("runtime", "repo"):
        standin.commit(tmp_path / name)
    os.chdir("repo")
    standin.git(Path(), "submodule", "add", "../runtime", "runtime")
    cli("init")
    text = Path("pins.toml").read_text()
    assert A not in text and "0.57" not in text and '# submodule = "runtime"' in text
    write("runtime/pto_isa.pin", B)
    assert cli_json("export")["pins"] == {"pto-isa": {"commit": B}, "ptoas": {"version": "0.57"}}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("src/a/x.cpp src/b/y.h src/a/tests/t.cpp src/docs/a.md tests/t.cpp examples/e.cpp", "src !src/a/tests"),
        ("k.cpp k.h Makefile mk/flags.mk tests/Makefile .hidden/x.c", "*.cpp *.h Makefile mk/flags.mk"),
        ("pkg/__init__.py pkg/csrc/a/k.cpp pkg/jit.cpp pkg/util.py", "pkg/*.cpp pkg/csrc/a"),
        ("src/pkg/__init__.py src/core/a.c src/core/Makefile src/ops/b.cce", "src/core src/ops"),
        ("venv/lib/site-packages/torch/a.h 3rdparty/fmt/f.h main.py", ""),
    ],
)
def test_init_lists_the_native_code_and_no_python_package(names, expected):
    assert _suggested_sources(names.split()) == expected.split()


def test_init_takes_the_rules_of_submodules_and_declares_their_names(tmp_path, monkeypatch):
    lesson = 'id = "x"\nreason = "r"\nwhen = { artifact = "image", feature = "fast" }\nforbid-flag = "-g"'
    write("good/pins.toml", f"schema = 1\n[[rule]]\n{lesson}")
    write("bad/pins.toml", "schema = 1\n[[rule]]\nid = 'y'")
    write("repo/pyproject.toml", '[project]\nname = "tiles"')
    for name in ("good", "bad", "repo"):
        standin.commit(tmp_path / name)
    for name, number in (("vendor", "0x19e5"), ("device", "0xd806")):
        write(f"sys/bus/pci/devices/0/{name}", number)
    monkeypatch.setenv("PINGUARD_SYSFS", str(tmp_path / "sys"))
    os.chdir("repo")
    for name in ("good", "bad"):
        standin.git(Path(), "submodule", "add", f"../{name}", name)
    text = cli("init").stdout
    assert "bad/pins.toml cannot be used" in text and 'platform="a5"' in text
    pins = load("pins.toml")
    assert {rule.origin for rule in pins.rules} == {"pinguard:ascend", "good/pins.toml"} and pins.project == "tiles"
    assert (pins.artifacts, pins.features) == (("runtime", "kernel", "image"), ("sdma", "udma", "fast"))


def test_init_leaves_out_a_list_that_is_the_default(site):
    site.pins.unlink()
    site.env.delenv("PTO_ISA_ROOT")
    cli("init")
    assert "artifacts" not in site.pins.read_text() and load("pins.toml").features == ("sdma", "udma")


def test_init_takes_a_pto_isa_submodule_and_passes_over_a_bad_file(site):
    site.pins.unlink()
    standin.commit(site.project)
    standin.git(site.project, "submodule", "add", "../pto-isa", "third_party/isa")
    write("pto_isa.pin", "main")
    assert "pto_isa.pin cannot be used" in cli("init").stdout
    assert load("pins.toml").declared("pto-isa").submodule


def test_env_suits_a_shell(site):
    site.pin('[[override]]\nwhen = { platform = "a5" }\npins = { cann = ">=9.1,<9.2" }\n')
    for args, expected in (((), "9.0.0,9.1.0"), (("--platform", "a5"), ">=9.1,<9.2"), (("--platform", "a5sim"), "")):
        script = cli("export", "--format", "env", *args).stdout + 'echo "$CANN_VERSION $PTOAS_VERSION"'
        assert run("sh", "-ec", script).stdout == f"{expected} 0.57\n"
    assert "differs" in cli("export", "--platform", "a2a3", "--platform", "a5", status=2).stderr


def test_exported_toml_stands_alone_and_resolves_the_same(tmp_path):
    write("own/pins.toml", (ROOT / "pins.toml").read_text())
    text = """
        schema = 1
        features = ["simpler"]
        [pins]
        cann = { from = "own/pins.toml", match = "build" }
        pto-isa = { from = "own/pins.toml", path = "somewhere", remotes = ["../local"] }
        [[override]]
        when = { platform = ["a5", "a5sim"] }
        pins = { simpler = { from = "own/pins.toml" }, cann = "9.2.0" }
        [[override]]
        when = { artifact = "runtime", platform = "a5sim" }
        pins = { pto-isa = false }
    """
    for path in (write("pins.toml", text), tmp_path / "own/pins.toml"):
        shipped = write("elsewhere/pins.toml", cli("export", "--format", "toml", "--pins", path).stdout)
        assert not any(word in shipped.read_text() for word in ("from =", "\npath =", "local", "forbid-source"))
        ours, theirs = load(str(path)), load(str(shipped))
        assert theirs.sources is None
        for target in ours.targets():
            assert [pin[:3] for pin in ours.resolve(target).values()] == [
                pin[:3] for pin in theirs.resolve(target).values()
            ]
        assert [r[:4] for r in ours.rules if r.key != "forbid-source"] == [r[:4] for r in theirs.rules]


def test_init_takes_pto_isa_from_a_submodules_pins_file(tmp_path):
    write("runtime/pins.toml", f'schema = 1\n[pins]\npto-isa = "{A}"')
    write("repo/README.md", "")
    for name in ("runtime", "repo"):
        standin.commit(tmp_path / name)
    os.chdir("repo")
    standin.git(Path(), "submodule", "add", "../runtime", "runtime")
    cli("init")
    assert 'from = "runtime/pins.toml"' in Path("pins.toml").read_text()
    assert cli_json("export")["pins"] == {"pto-isa": {"commit": A}}
