"""A test can start only the programs that it has declared."""

import os
import re
import shutil

import pytest

import programs
from support import ROOT, need, run, write


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The folder of a program, `tool`, that the machine has."""
    write("bin/tool", "#!/bin/sh\necho ran\n", executable=True)
    monkeypatch.setattr(programs, "MACHINE_PATH", [str(tmp_path / "bin"), *programs.MACHINE_PATH])
    return tmp_path / "bin"


@pytest.mark.parametrize("turn", range(3))
def test_a_program_is_on_path_only_from_its_declaration_to_the_end_of_the_test(machine, turn):
    assert not shutil.which("tool")
    copied_before = dict(os.environ)
    need("tool")
    assert run("sh", "-c", "tool", env=copied_before).stdout == "ran\n"


def test_path_has_no_folder_of_the_machine():
    assert shutil.which("g++") and not any(map(shutil.which, ("ccache", "clang", "ld.gold", "ps", "perl")))


def test_a_missing_program_skips_the_test_and_is_named():
    with pytest.raises(pytest.skip.Exception, match=r"^needs no-such-tool$"):
        need("git", "no-such-tool")


def test_a_ccache_that_poses_as_the_compiler_is_passed_over(machine):
    compiler = programs.find("g++")
    (machine / "g++").symlink_to(write("bin/ccache", "#!/bin/sh\n", executable=True))
    assert (programs.find("g++"), programs.find("ccache")) == (compiler, str(machine / "ccache"))


def test_no_test_reaches_past_its_path():
    """By the full path of a program that is not basic, or by a search path with a folder of the machine."""
    fixed = re.compile(r"(?<![\w}/.])/(?:usr/(?:local/)?)?(?:bin|lib/ccache|lib/llvm[\w-]*)\b(?:/([\w.+-]+))?")
    found = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for path in (ROOT / "tests").rglob("test_*.py")
        for match in fixed.finditer(path.read_text(encoding="utf-8"))
        if match[1] not in programs.BASIC
    ]
    assert found == []
