"""Whole steps whose headers only the compiler's own search, or its device pass, leads to."""

import os
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import codes, write


@pytest.fixture
def project(site):
    site.pin(head='sources = ["src"]')
    return site


def reuse(site, command):
    """Returns whether the output was written."""
    before = os.stat("k.so").st_ino if os.path.exists("k.so") else None
    build.wrap(site.guard(), command, reuse=True, check=True)
    return os.stat("k.so").st_ino != before


def value():
    return standin.call(Path("k.so").absolute(), "value")[0]


def test_the_variable_of_another_language_does_not_move_an_include_folder(project):
    write("src/k.cpp", '#include <t.h>\nextern "C" int value() { return TILE; }\n')
    write("src/a/other.h", "")
    write("src/b/t.h", "#define TILE 1\n")
    project.env.setenv("C_INCLUDE_PATH", os.path.abspath("src/a"))
    command = ["g++", "-shared", "-fPIC", "-Isrc/a", "-Isrc/b", "src/k.cpp", "-o", "k.so"]
    assert reuse(project, command) and not reuse(project, command)
    write("src/a/t.h", "#define TILE 2\n")
    assert value() == 1 and codes(project.guard().verify("k.so")) == {("stale", "sources")}
    assert reuse(project, command) and value() == 2
