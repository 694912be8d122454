"""Where the linker looks for the libraries of -l."""

import os

import pytest

from pinguard.command import library_path
from pinguard.command.line import CommandLine

from support import write


@pytest.mark.parametrize(
    ("options", "found", "missing"),
    [
        ("-La -Lb -lx", "b/libx.so", "a/libx.so a/libx.a"),
        ("-l x -L b -La", "b/libx.so", ""),
        ("-Wl,-L,a,-Lb,-lx", "b/libx.so", "a/libx.so a/libx.a"),
        ("-La -Lb -lx -static", "b/libx.a", "a/libx.a"),
        ("-Lb -Wl,-Bstatic -lx -Wl,-Bdynamic -lx", "b/libx.a b/libx.so", ""),
        ("-La -Lb -l:libx.a", "b/libx.a", "a/libx.a"),
        ("-La -ly", "inherited/liby.a", "a/liby.so a/liby.a inherited/liby.so"),
    ],
)
def test_the_files_that_are_found_and_those_that_are_looked_for_in_vain(options, found, missing):
    for name in ("b/libx.so", "b/libx.a", "inherited/liby.a"):
        write(name, "")
    line = CommandLine(["g++", "k.o", *options.split()], os.getcwd())
    libraries = library_path.search(line, {"LIBRARY_PATH": "inherited"})
    assert [" ".join(map(os.path.relpath, paths)) for paths in libraries] == [found, missing]
