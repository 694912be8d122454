"""How paths and commands are spelled for the cache. No compiler runs here."""

import os

import pytest

from pinguard.command.line import CommandLine
from pinguard.freshness.record import Search
from pinguard.kernels import key
from pinguard.kernels.places import Places

from support import write


@pytest.fixture
def top(tmp_path):
    """Two checkouts, `a` and `b`, and a pin, with links to them."""
    for name in ("a/inc/tile.h", "a/k.cpp", "b/inc/tile.h", "b/k.cpp", "isa/pto.h", "outside/outer.h"):
        write(name, "")
    links = {"to-a": "a", "to-b": "b", "to-isa": "isa", "a/now": "inc", "outside/now": "../a/inc", "k.cpp": "a/k.cpp"}
    for link, target in links.items():
        os.symlink(target, link)
    return tmp_path


def places(top, *named, checkout="a"):
    own = {"<project>": f"{top}/{checkout}", "<cache>": f"{top}/kernels"}
    return Places(own, {"<pto-isa>": f"{top}/isa"}, [os.path.join(top, path) for path in named])


@pytest.mark.parametrize(
    ("named", "path", "portable"),
    [
        ("a", "a/inc/tile.h", "<project>/inc/tile.h"),
        ("a", "a-deps/tile.h", None),
        ("a/now", "a/now/tile.h", "<project>/now/tile.h"),
        ("outside", "outside/now/tile.h", None),
        ("outside/now", "outside/now/tile.h", "<project>/inc/tile.h"),
        ("to-a/k.cpp", "to-a/now/tile.h", "<project>/now/tile.h"),
        ("to-a/now", "to-a/now/tile.h", "<project>/now/tile.h"),
        ("a", "to-a/inc/tile.h", None),
        ("to-b", "to-b/inc/tile.h", None),
        ("to-isa", "to-isa/pto.h", "<pto-isa>/pto.h"),
        ("k.cpp", "k.cpp", None),
    ],
)
def test_a_link_gets_a_label_only_if_the_command_names_it(top, named, path, portable):
    assert places(top, named).portable(f"{top}/{path}") == (portable or f"{top}/{path}")


@pytest.mark.parametrize(
    ("includer", "header", "folder", "found", "crossed"),
    [
        ("a/k.cpp", "<tile.h>", "a/inc", "a/inc/tile.h", []),
        ("a/k.cpp", '"inc/tile.h"', ".", "a/inc/tile.h", []),
        ("a/k.cpp", "<now/tile.h>", "outside", "outside/now/tile.h", []),
        ("a/k.cpp", "<a/inc/tile.h>", ".", "a/inc/tile.h", ["a"]),
        ("a/k.cpp", "<isa/pto.h>", ".", "isa/pto.h", ["isa"]),
        ("a/k.cpp", '"{top}/a/inc/tile.h"', "a", "a/inc/tile.h", ["a"]),
        ("a/k.cpp", '"../outside/outer.h"', "a", "outside/outer.h", ["a"]),
        ("outside/outer.h", "<tile.h>", "a/inc", "a/inc/tile.h", []),
        ("outside/outer.h", '"../a/inc/tile.h"', "a", "a/inc/tile.h", ["a"]),
    ],
)
def test_an_include_across_a_border_ties_a_kernel_to_that_folder(top, includer, header, folder, found, crossed):
    write(includer, f"#include {header.format(top=top)}\n")
    read, search = [f"{top}/{includer}", f"{top}/{found}"], Search(folders=(str(top / folder),))
    held = places(top).crossed_by(read, search)
    assert held == [f"{top}/{name}" for name in crossed]
    assert places(top).has_all(held, "/") and places(top, checkout="b").has_all(held, "/") == ("a" not in crossed)


@pytest.mark.parametrize(
    ("word", "is_held"),
    [('-DHEADER="{top}/a/k.h"', True), ("--sysroot={top}/a", True), ("-I{top}/a-deps", False), ("-I<x>{top}/a", False)],
)
def test_so_does_a_path_that_stays_in_the_key(top, word, is_held):
    assert places(top).spelled_out_in([word.format(top=top)]) == ([f"{top}/a"] if is_held else [])


def key_of(top, checkout, options, cwd):
    words = options.format(top=top, checkout=checkout).split()
    line = CommandLine(["ld", *words, "-o", "k.o"], f"{top}/{cwd.format(checkout=checkout)}")
    return key.of(line, [], {}, places(top, *key.paths_in(line, [], {}), checkout=checkout))


@pytest.mark.parametrize(
    ("options", "cwd", "is_the_same"),
    [
        ("k.cpp -Iinc", "{checkout}", True),
        ("k.cpp -Iinc", "to-{checkout}", True),
        ("{top}/to-{checkout}/k.cpp -I{top}/to-{checkout}", ".", True),
        ("k.cpp -I{top}/outside", "{checkout}", True),
        ("k.cpp -ffile-prefix-map={top}/{checkout}=/src", "{checkout}", True),
        ("k.cpp -I{top}/outside/now", "{checkout}", False),
        ("k.cpp -DROOT={top}/{checkout}", "{checkout}", False),
        ("k.cpp -Wl,-rpath,{top}/{checkout}/lib", "{checkout}", False),
    ],
)
def test_which_commands_have_one_key_in_two_checkouts(top, options, cwd, is_the_same):
    assert (key_of(top, "a", options, cwd).digest == key_of(top, "b", options, cwd).digest) == is_the_same


def test_a_relative_path_in_an_unknown_option_counts_by_the_file_that_it_names(top):
    for folder in ("one", "two"):
        write(f"a/{folder}/specs", "")
    one, two = (key_of(top, "a", "-specs=specs {top}/a/k.cpp", f"a/{folder}") for folder in ("one", "two"))
    assert one.digest != two.digest


@pytest.mark.parametrize(
    ("given", "cwd", "run"),
    [
        ("{top}/a/k.cpp -I{top}/a/inc", "a", "k.cpp -Iinc"),
        ("{top}/a/k.cpp -I {top}/a/inc", "a/inc", "../k.cpp -I ."),
        ("{top}/a/k.cpp -I{top}/a/inc", "outside", None),
        ("k.cpp -I{top}/a/now -I{top}/isa -L{top}/a -DROOT={top}/a", "a", None),
        ("k.cpp -g", "a", "k.cpp -g -fdebug-prefix-map={top}/a=."),
        ("k.cpp -g0", "a", None),
        ("{top}/a/k.cpp -g -ffile-prefix-map={top}/a=/src", "a", None),
    ],
)
def test_which_paths_the_compiler_gets_as_relative_ones(top, given, cwd, run):
    line = CommandLine(["g++", "-o", "k.o", *given.format(top=top).split()], f"{top}/{cwd}")
    expected = ["g++", "-o", "/cache/k.o", *(run or given).format(top=top).split()]
    assert key.to_run(line, "/cache/k.o", f"{top}/a") == expected


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("inc/tile.h /src/k.cpp", []),
        ("{top}/a/k.cpp", ["a"]),
        ("{top}/outside", ["outside"]),
        ("{top}/kernels/k.cpp", ["kernels"]),
        ("{top}/isa/pto.h {top}/b/k.cpp", []),
    ],
)
def test_which_paths_in_a_kernel_tie_it_to_a_folder(top, text, held):
    output = write("k.o", text.format(top=top))
    assert places(top).held_by(str(output), cwd=f"{top}/outside") == [f"{top}/{name}" for name in held]
