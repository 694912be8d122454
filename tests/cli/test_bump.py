import os
import subprocess
import sys
from pathlib import Path

import pytest

import pinguard
from pinguard.cli.bump import plan
from pinguard.judge.scope import Scope
from pinguard.pins.load import load

import standin
from support import A, cli, cli_json, write


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and ".git" not in path.parts}


def with_copies(site):
    write(".github/workflows/ci.yml", f"name: ci\nenv:\n  ISA: {site.old}  # pinned\n")
    Path("Dockerfile").write_bytes(f"\ufeffFROM x\r\n# \xe9\r\nARG ISA={site.old.upper()}\r\n".encode())
    site.rule('in-sync = { pin = "pto-isa", paths = [".github", "Dockerfile"], regex = \'ISA[:=] ?(\\w+)(?:$| )\' }')


def test_check_gives_each_copy_that_disagrees_and_bump_moves_them_together(site):
    with_copies(site)
    cli("check", "--strict")
    before = everything()
    site.pin(pto_isa=site.new)
    findings = cli_json("check", status=1)["findings"]
    assert [(f["file"], f["line"]) for f in findings] == [(".github/workflows/ci.yml", 3), ("Dockerfile", 3)]
    site.pin(pto_isa=site.old)
    cli("bump", "pto-isa", "main")
    old, new = site.old.encode(), site.new.encode()
    assert everything() == {
        path: data.replace(old, new).replace(old.upper(), new.upper()) for path, data in before.items()
    }


def test_it_edits_though_nobody_reads_its_output(site):
    versions = write("versions.env", "PTOAS=v0.57\nPTOAS_SHA256=00\n")  # the checksum gets a warning, before the edit
    site.pin('[pins.ptoas]\nfrom = "versions.env:PTOAS"', ptoas=None)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "pinguard", "bump", "ptoas", "0.58"], stdout=writer, stderr=writer)
    os.close(writer)
    assert result.returncode == 0 and "PTOAS=v0.58" in versions.read_text()


def test_a_list_of_versions(site):
    facts = cli_json("bump", "cann", '["9.1.0", "9.2.0"]')
    assert facts["new"] == ["9.1.0", "9.2.0"] and facts["backwards"] is False and "a5 kernel" in facts["stale"]
    assert 'cann = ["9.1.0", "9.2.0"]' in site.pins.read_text()
    assert cli_json("bump", "ptoas", "['0.57', '>=0.60']")["stale"] == []
    assert "with all the quotes" in cli("bump", "cann", "[9.1.0, 9.2.0]", status=2).stderr
    write("Dockerfile", "FROM cann:9.1.0")
    site.pin('[pins.ptoas]\nfrom = "ptoas.pin"', cann="9.1.0", ptoas=None)
    site.rule('in-sync = { pin = "cann", paths = "Dockerfile", regex = "cann:(.*)" }')
    write("ptoas.pin", "0.57")
    before = everything()
    assert "meets 9.2.0 or 9.3.0" in cli("bump", "cann", '["9.2.0", "9.3.0"]', status=1).stdout
    assert "cannot hold a list" in cli("bump", "ptoas", '["0.57", "0.58"]', status=2).stderr
    assert everything() == before


def test_it_shows_what_follows(site):
    before = everything()
    text = cli("bump", "pto-isa", site.new[:8], "--dry-run").stdout
    assert "commits gained: 1" in text and "PTO_VALUE is 48" in text and "  include/pto/common/value.hpp" in text
    assert "backwards" not in text and "a5sim kernel" in text and everything() == before
    site.pin(pto_isa=site.new)
    assert cli_json("bump", "pto-isa", site.old)["backwards"] is True
    facts = cli_json("bump", "ptoas", "0.9")
    assert facts["backwards"] is True and facts["stale"] == [f"{p} kernel" for p in ("a2a3", "a2a3sim", "a5", "a5sim")]
    assert cli_json("bump", "cann", ">=9.0")["stale"] == []


def test_a_branch_or_an_annotated_tag_is_asked_of_the_remote(site):
    site.env.delenv("PTO_ISA_ROOT")
    site.pin(f'[pins.pto-isa]\ncommit = "{site.old}"\nremotes = ["../pto-isa"]\n', pto_isa=None)
    standin.git(site.isa, "tag", "-a", "-m", "tag", "v1", site.new)
    assert cli_json("bump", "pto-isa", "v1")["new"] == site.new
    standin.git(site.isa, "checkout", "-q", "main")
    newest = standin.commit(site.isa)
    assert cli_json("bump", "pto-isa", "main")["new"] == newest
    site.isa.rename(site.top / "away")
    assert "unreachable" in cli("bump", "pto-isa", "main", status=3).stderr


TOML = """\ufeff# "0.57" is fine\r
schema = 1\r
[pins]   # ptoas = "0.57"\r
ptoas   =   'v0.57'  # why\r
cann = [\r
  "9.0.0",\r
]\r
[[override]]\r
when = { platform = "a5" }\r
pins = { ptoas = "0.57", cann = { version = "9.0.0" } }\r
"""


@pytest.mark.parametrize(
    ("args", "old", "new"),
    [
        (("ptoas", "0.58"), "'v0.57'", "'v0.58'"),
        (("ptoas", "v0.58", "--platform", "a5"), '{ ptoas = "0.57"', '{ ptoas = "0.58"'),
        (("cann", "9.1.0", "--platform", "a5"), 'version = "9.0.0"', 'version = "9.1.0"'),
        (("cann", "9.1.0", "--platform", "a2a3"), '[\r\n  "9.0.0",\r\n]', '"9.1.0"'),
        (("ptoas", "0.57"), "", ""),
    ],
)
def test_that_value_alone_changes(args, old, new):
    Path("real.toml").write_bytes(TOML.encode())
    os.chmod("real.toml", 0o640)
    os.symlink("real.toml", "pins.toml")
    cli("bump", *args)
    assert Path("real.toml").read_bytes() == TOML.replace(old, new).encode()
    assert os.path.islink("pins.toml") and os.stat("real.toml").st_mode & 0o777 == 0o640


def test_a_derived_value_changes_where_it_lives(site):
    Path("versions.env").write_bytes(b"# V=v0.57\r\nexport V=v0.57 # tag\r\nW=v0.57")
    Path("isa.pin").write_bytes(f"# {site.old}\n{site.old}\r\n".encode())
    site.pin('[pins.ptoas]\nfrom = "versions.env:V"\n[pins.pto-isa]\nfrom = "isa.pin"\n', ptoas=None, pto_isa=None)
    assert cli_json("bump", "ptoas", "0.58")["files"] == ["versions.env"]
    assert cli_json("bump", "pto-isa", "main")["files"] == ["isa.pin"]
    assert Path("versions.env").read_bytes() == b"# V=v0.57\r\nexport V=v0.58 # tag\r\nW=v0.57"
    assert Path("isa.pin").read_bytes() == f"# {site.old}\n{site.new}\r\n".encode()


def test_a_refusal_leaves_every_file_as_it_was(site):
    with_copies(site)
    cli("bump", "pto-isa", "main")
    site.pin(pto_isa=site.new)
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{site.new}" }}', name="fix")
    site.rule('deny = { pin = "cann", version = "9.1.T500" }', name="bad", when='platform = "a5"')
    before = everything()
    for args, status, cause in (
        (("pto-isa", site.old), 1, "does not contain"),
        (("cann", "9.1.t500"), 1, "because"),
        (("pto-isa", "nonesuch"), 2, "has no branch, tag"),
        (("pto-isa", A), 2, "fetch"),
        (("--", "pto-isa", "--output=x"), 2, "begins with '-'"),
        (("cann", "new"), 2, "neither a version"),
        (("can", "9.1.0"), 2, "did you mean 'cann'?"),
        (("cann", "9.1.0", "--platform", "a5"), 2, "no override"),
    ):
        assert cause in cli("bump", *args, status=status).text
        assert everything() == before


def test_a_source_inside_a_submodule_is_refused(site):
    write(site.top / "runtime/ptoas.pin", "0.57")
    for folder in (site.top / "runtime", site.project):
        standin.commit(folder)
    standin.git(site.project, "submodule", "add", "../runtime", "runtime")
    site.pin('[pins.ptoas]\nfrom = "runtime/ptoas.pin"\n[pins.runtime]\nsubmodule = "runtime"\n', ptoas=None)
    assert "inside the submodule runtime" in cli("bump", "ptoas", "0.58", status=2).stderr
    assert "git add runtime" in cli("bump", "runtime", "main", status=2).stderr


def test_a_failure_between_two_files_undoes_the_first(site):
    with_copies(site)
    before, replace, calls = everything(), os.replace, []
    edits = plan(Scope(load("pins.toml")), "pto-isa", "main").edits

    def failing(*args):
        calls.append(args)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")
        replace(*args)

    site.env.setattr(os, "replace", failing)
    with pytest.raises(pinguard.PinguardError, match="nothing was changed"):
        edits.apply()
    assert everything() == before


def test_no_file_is_touched_if_the_last_was_edited_meanwhile(site):
    with_copies(site)
    edits = plan(Scope(load("pins.toml")), "pto-isa", "main").edits
    *others, last = edits.pending
    dates = [os.stat(path).st_mtime_ns for path in others]
    write(last, "edited")
    with pytest.raises(pinguard.PinguardError, match="was edited meanwhile; nothing was changed"):
        edits.apply()
    assert others and [os.stat(path).st_mtime_ns for path in others] == dates


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_file_keeps_its_encoding(encoding):
    Path("pins.toml").write_bytes(TOML.encode(encoding))
    cli("bump", "ptoas", "0.58")
    assert Path("pins.toml").read_bytes() == TOML.replace("'v0.57'", "'v0.58'").encode(encoding)


def test_a_sha_256_checkout_with_a_version_4_index_inside_a_commit_hook(site):
    repository = site.top / "sha256"
    standin.git(site.top, "init", "--quiet", "--object-format=sha256", "sha256")
    standin.git(repository, "config", "index.version", "4")
    old, new = standin.make_pto_isa(repository)
    standin.commit(site.project)
    site.pin(pto_isa=old)
    site.env.setenv("PTO_ISA_ROOT", str(repository))
    site.env.setenv("GIT_DIR", str(site.project / ".git"))
    facts = cli_json("bump", "pto-isa", new[:10])
    assert facts["new"] == new and len(new) == 64 and "commits gained: 1" in facts["preview"]


def test_another_users_checkout_and_a_missing_git_are_named(site):
    assert "install git" in cli("bump", "pto-isa", "main", env={**os.environ, "PATH": ""}, status=3).stderr
    site.env.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "safe.directory" in cli("bump", "pto-isa", "main", status=3).stderr
