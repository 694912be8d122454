"""Pins whose values live in a requirements file, a pyproject.toml or a submodule."""

import subprocess
from pathlib import Path

import pytest

import pinguard
from pinguard.cli.bump import plan
from pinguard.judge.scope import Scope
from pinguard.pins.load import load

import standin
from support import A, B, cli, cli_json, run, write

PYPROJECT = """
[build-system]
requires = ["setuptools>=64", "torch-npu==2.10.0", 'torch==2.10.0']  # torch-npu==2.10.0 is the newest

[project]
dependencies = ["Torch_NPU >= 2.9; python_version >= '3'"]
optional-dependencies = { old = ["torch-npu==2.1.0"] }
"""


def pin(file):
    write("pins.toml", f'schema = 1\n[pins.npu]\npackage = "torch-npu"\nfrom = "{file}:torch-npu"')


def value():
    return cli_json("export")["pins"]["npu"]["version"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("line", "read", "bumped"),
    [
        ("torch-npu==2.10.0", "2.10.0", "torch-npu==2.11.0"),
        ("Torch_Npu[extra] == 2.10.0.post4  # why", "2.10.0.post4", "Torch_Npu[extra] ==2.11.0  # why"),
        ("torch.npu>=2.5, <2.8 ; os_name=='posix'", "<2.8,>=2.5", "torch.npu==2.11.0 ; os_name=='posix'"),
        ("torch-npu~=2.5 \\\r\n  --hash=sha256:00", "~=2.5", "torch-npu==2.11.0 \\\r\n  --hash=sha256:00"),
    ],
)
def test_a_requirement_reads_as_pip_reads_it_and_bump_keeps_it_valid(line, read, bumped, encoding):
    others = "--extra-index-url https://example.org\r\n# torch-npu==1.0\r\ntorch==2.10.0\r\ntorch-npu-tools==2.10.0\r\n"
    others += "torch-npu==1.0; os_name == 'nt'\r\n"
    Path("requirements.txt").write_bytes(f"{others}{line}".encode(encoding))
    pin("requirements.txt")
    assert value() == read
    assert 'leaves alone: torch-npu==1.0; os_name == "nt"' in cli("bump", "npu", "2.11.0").stderr
    assert Path("requirements.txt").read_bytes() == f"{others}{bumped}".encode(encoding) and value() == "2.11.0"


def test_bump_moves_the_exact_version_and_leaves_a_published_range():
    path = write("pyproject.toml", PYPROJECT)
    pin("pyproject.toml")
    assert value() == "2.10.0"
    cli("bump", "npu", "2.11.0")
    assert path.read_text() == PYPROJECT.replace('"torch-npu==2.10.0"', '"torch-npu==2.11.0"').lstrip()


ALWAYS, EXTRA = "project.dependencies = ", "project.optional-dependencies."
POETRY = "tool.poetry.dependencies.torch-npu = "


@pytest.mark.parametrize(
    "lines",
    [
        [ALWAYS + """["torch-npu==2.2.2; os_name == 'nt'"]""", EXTRA + 'npu = ["torch-npu==2.10.0"]'],
        [ALWAYS + '["torch-npu"]', EXTRA + 'npu = ["torch-npu==2.10.0"]'],
        [EXTRA + 'docs = ["torch-npu>=2.1"]', EXTRA + 'npu = ["torch-npu==2.10.0"]'],
        [POETRY + '"2.10.0"', 'dependency-groups.docs = ["torch-npu>=2.0"]'],
        [POETRY + '{ version = "2.10.0", source = "cpu" }'],
        [POETRY + '{ source = "cpu" }', EXTRA + 'npu = ["torch-npu==2.10.0"]'],
    ],
)
def test_the_line_that_states_the_pin_is_read_and_no_other_is_bumped(lines, recwarn):
    text = "\n".join(lines)
    path = write("pyproject.toml", text)
    pin("pyproject.toml")
    assert load("pins.toml").declared("npu").accepts == ("2.10.0",)
    plan(Scope(load("pins.toml")), "npu", "2.11.0").edits.apply()
    assert path.read_text() == text.replace("2.10.0", "2.11.0")


@pytest.mark.parametrize(
    ("text", "new", "message"),
    [
        (ALWAYS + '["torch-npu<2.11", "torch-npu==2.10.0"]', "2.11.0", "also requires torch-npu<2.11"),
        (ALWAYS + '["torch-npu<2.11", "torch-npu==2.10.0"]', ">=2.11", "also requires torch-npu<2.11"),
        (EXTRA + 'a = ["torch-npu>=2.5"]\n' + EXTRA + 'b = ["torch-npu<2.7"]', "2.6", "ranges >=2.5 and <2.7"),
        (POETRY + '"2.10.0"', '["2.10.0", "2.11.0"]', "cannot hold a list"),
        ('torch-npu = [\n"2.9", # never 2.9.1\n"2.10"]', '["2.9", "2.11"]', "has comments"),
        ('torch-npu = [\n"2.9", # never 2.9.1\n"2.10"]', "2.11", "has comments"),
    ],
)
def test_a_bump_that_would_spoil_the_file_is_refused(text, new, message):
    write("v.toml", text)
    pin("v.toml")
    with pytest.raises(pinguard.PinguardError, match=message):
        plan(Scope(load("pins.toml")), "npu", new)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("torch-npuu==1", "does not require torch-npu; did you mean 'torch-npuu'"),
        ("-r base.txt", "-r is not followed"),
        ("torch-npu", "gives torch-npu no version"),
        ("torch-npu @ https://example.org/a.whl", "gives torch-npu no version"),
        ("torch-npu==1\ntorch-npu==2", "which no version meets"),
        ("torch-npu>>1", "no valid requirement"),
    ],
)
def test_a_requirement_that_gives_no_value_is_named(text, message):
    write("requirements.txt", text)
    pin("requirements.txt")
    with pytest.raises(pinguard.PinguardError, match=message):
        pinguard.Guard()


def test_a_package_can_still_come_from_a_file_of_assignments():
    write("versions.txt", "TORCH=2.10.0")
    write("pins.toml", 'schema = 1\n[pins.npu]\npackage = "torch"\nfrom = "versions.txt:TORCH"')
    assert value() == "2.10.0"


def test_a_pin_in_a_submodule_that_is_behind_is_refused(monkeypatch):
    def commit(folder, name, text):
        write(f"{folder}/{name}", text)
        return standin.commit(Path(folder), "change")

    run("git", "init", "-q", "runtime")
    old, new, _ = (commit("runtime", *change) for change in (("isa.pin", A), ("isa.pin", B), ("other", "")))
    run("git", "init", "-q", "project")
    monkeypatch.chdir("project")
    run("git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../runtime")
    write("pins.toml", 'schema = 1\n[pins.pto-isa]\nfrom = "runtime/isa.pin"')
    standin.check_out(Path("runtime"), new)  # behind, with the same pin
    assert pinguard.Guard()
    standin.check_out(Path("runtime"), old)
    assert "run `git submodule update runtime`" in cli("key", "--platform", "a5", status=2).text
    assert "install git" in cli("show", env={"PATH": ""}, status=2).text
    run("git", "submodule", "update", "runtime")
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", None)  # a load starts no process
        assert pinguard.Guard()
    commit("runtime", "isa.pin", A)  # work on top of it
    assert cli_json("export")["pins"]["pto-isa"]["commit"] == A


@pytest.mark.parametrize(
    "other",
    [
        '[tool.other]\ntorch-npu = ">=2.0"',
        '[tool.uv.sources]\ntorch-npu = { index = "ascend" }',
        '[tool.uv]\nconstraint-dependencies = ["torch-npu==2.10.0"]',
        '[tool.ci]\nscript = """\ntorch-npu==2.10.0\ntorch-npu=1\n"""',
    ],
)
def test_another_tools_table_is_neither_read_nor_bumped(other):
    text = '[project]\ndependencies = ["a @ https://x/#a", " torch-npu=={0}"]\n'
    text += 'optional-dependencies.npu = ["torch-npu=={0}"]\n{1}\n'
    path = write("pyproject.toml", text.format("2.10.0", other))
    pin("pyproject.toml")
    assert load("pins.toml").declared("npu").accepts == ("2.10.0",)
    plan(Scope(load("pins.toml")), "npu", "2.11.0").edits.apply()
    assert path.read_text() == text.format("2.11.0", other)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("v.toml:torch-npu", 'torch-npu = "{}"\n[old]\ntorch-npu = "2.10.0"'),
        ("v.toml:new.NPU", 'new = {{ NPU = "{}" }}\n[old]\nNPU = "2.10.0"'),
        ("pyproject.toml:NPU", '[tool.mine]\nNPU = "{}"\nnotes = """\nNPU = "1"\n"""'),
        ("pyproject.toml:torch-npu", '[tool.poetry.dependencies]\ntorch-npu = "{}"\n[tool.x]\ntorch-npu = "1"'),
        ("pyproject.toml:tool.x.torch-npu", 'project.dependencies = ["torch-npu==1"]\ntool.x.torch-npu = "{}"'),
    ],
)
def test_a_key_of_a_toml_file_is_read_and_bumped_by_its_path(source, text):
    path = write(source.partition(":")[0], text.format("2.10.0"))
    write("pins.toml", f'schema = 1\n[pins.npu]\npackage = "torch-npu"\nfrom = "{source}"')
    assert load("pins.toml").declared("npu").accepts == ("2.10.0",)
    plan(Scope(load("pins.toml")), "npu", "2.11.0").edits.apply()
    assert path.read_text() == text.format("2.11.0")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("pyproject.toml", '[tool.x]\ntorch-npu = ">=2"', 'as in "pyproject.toml:tool.x.torch-npu"'),
        ("pyproject.toml", 'project.optional-dependencies.torch-npu = ["torch==2"]', "torch-npu; did you mean"),
        ("v.toml", 'a.torch-npu = "1"\nb.torch-npu = "2"', "has a.torch-npu and b.torch-npu"),
        ("setup.cfg", "[options]\ninstall_requires = torch-npu==2\n[x]\ntorch-npu = 1", "several .sections"),
    ],
)
def test_a_structured_file_is_not_guessed_at(file, text, message):
    write(file, text)
    pin(file)
    with pytest.raises(pinguard.PinsError, match=message):
        load("pins.toml")
