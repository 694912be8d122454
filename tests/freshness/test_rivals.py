"""Which new header counts, held against what the compiler really finds."""

import os
import random
from pathlib import Path

import pytest

from pinguard.base.disk import Disk
from pinguard.base.resolver import Resolver
from pinguard.command import depfile, include_path
from pinguard.command.line import CommandLine
from pinguard.freshness import directives, rivals
from pinguard.freshness.record import OTHER, SEARCHED, describe
from pinguard.steps import listing

import standin
from support import need, run, write


class Compile:
    def __init__(self, flags, compiler="cc"):
        self.line = CommandLine([compiler, *flags.split(), "-E", "-MD", "-MF", "k.d", "src/k.c"], os.getcwd())
        self.where = listing.where_it_searches(self.line, os.environ)
        self.text = self.preprocessed()
        self.read = include_path.absolute(self.line, os.environ, depfile.read("k.d"))
        self.found = rivals.find(self.where, self.read, Disk())
        self.folders = self.describe_folders()

    def describe_folders(self):
        return [describe(folder, SEARCHED, OTHER, Disk()).digest for folder in self.found.searched]

    def preprocessed(self):
        return run(*self.line.args).stdout

    def counts(self):
        """Whether the search says that something has changed, which must then show in a searched folder too."""
        has_changed = rivals.find(self.where, self.read, Disk()).rivals != self.found.rivals
        assert not has_changed or self.describe_folders() != self.folders
        return has_changed


# The flags, the source, the headers that are there, the one that appears, and whether that changes the compile
CASES = [
    ("-Ia -Ib", "#include <t.h>", {"b/t.h": ""}, "a/t.h", True),
    ("-Ia -Ib", "#include <t.h>", {"a/t.h": ""}, "b/t.h", False),
    ("-Ia -Ib", "#include <x/y/t.h>", {"b/x/y/t.h": ""}, "a/x/y/t.h", True),
    ("-Ia -Ib", "#include <x/t.h>", {"b/x/t.h": ""}, "a/t.h", False),
    ("-Ia -Ib", "#include <x/t.h>", {"b/x/t.h": ""}, "a/x/other.h", False),
    ("-Ia", '#include "t.h"', {"a/t.h": ""}, "src/t.h", True),
    ("-Ia", "#include <t.h>", {"a/t.h": ""}, "src/t.h", False),
    ("-Ia", '#include "t.h"', {"src/t.h": ""}, "a/t.h", False),
    ("-Ia", "#include <p/u.h>", {"a/p/u.h": '#include "t.h"', "a/t.h": ""}, "a/p/t.h", True),
    ("-Ia/sub", '#include "../t.h"', {"a/t.h": "", "a/sub/x": ""}, "t.h", True),
    ("-iquote q -Ia", '#include "t.h"', {"a/t.h": ""}, "q/t.h", True),
    ("-iquote q -Ia", "#include <t.h>", {"a/t.h": ""}, "q/t.h", False),
    ("-isystem s -Ia", "#include <t.h>", {"s/t.h": ""}, "a/t.h", True),
    ("-Ia -Ib -isystem a", "#include <t.h>", {"a/t.h": ""}, "b/t.h", True),
    ("-Ia -Ib -idirafter a", "#include <t.h>", {"a/t.h": ""}, "b/t.h", True),
    ("-Ia -Ib -idirafter a", "#include <t.h>", {"b/t.h": ""}, "a/t.h", False),
    ("-I./a/ -Ib -isystem src/../a", "#include <t.h>", {"a/t.h": ""}, "b/t.h", True),
    ("-Ia -I. -include u.h", '#include "t.h"', {"u.h": "", "t.h": ""}, "a/t.h", True),
    ("-I/usr/include -Ia", "#include <stdint.h>", {}, "a/stdint.h", True),
    ("-Ia -Isrc", '#include "t.h"', {"src/t.h": ""}, "a/t.h", False),
    ("-Ia", "#include <stdint.h>", {}, "a/stdint.h", True),
    ("-Ia", "#include <stdint.h>", {}, "a/bits/wchar.h", True),
    ("-Ia", "#include <stdint.h>", {}, "a/types.h", False),
    ("-Ia", "#include <p/u.h>", {"a/p/u.h": "#include <stdint.h>"}, "a/p/stdint.h", False),
    ("-Ia -Ib -Ic", "#include <t.h>", {"a/t.h": "#include_next <t.h>", "c/t.h": ""}, "b/t.h", True),
    ("-Ia -Ib", "#include <stdint.h>", {"a/stdint.h": "#include_next <stdint.h>"}, "b/stdint.h", True),
    ("-Ia", "#if 0\n#include <t.h>\n#endif", {}, "a/t.h", False),
    ("-Ia", "#if __has_include(<t.h>)\nint yes;\n#endif", {}, "a/t.h", True),
    ("-Ia", '#if __has_include("t.h")\nint yes;\n#endif', {}, "src/t.h", True),
    ("-Ia", "#define HAS_INCLUDE(x) __has_include(x)\n#if HAS_INCLUDE(<t.h>)\nint yes;\n#endif", {}, "a/t.h", True),
    ("-Ia -Ib -DT=<t.h>", "#include T", {"b/t.h": ""}, "a/t.h", True),
    ("-Ib", '#define T "t.h"\n#include T', {"b/t.h": ""}, "src/t.h", True),
    ("-Ia -Ib -DT=<x/t.h>", "#include <t.h>\n#include T", {"b/t.h": "", "b/x/t.h": ""}, "a/x/t.h", True),
    ("-Ia -Ib -include t.h", "", {"b/t.h": ""}, "a/t.h", True),
    ("-iquote q -Ib -include t.h", "", {"b/t.h": ""}, "q/t.h", True),
    ("-Ib -include t.h", "", {"b/t.h": ""}, "t.h", True),
    ("-Ia -Ib", "#include <.hidden/t.h>", {"b/.hidden/t.h": ""}, "b/other.h", False),
]


@pytest.mark.parametrize(("flags", "source", "present", "new", "counts"), CASES)
def test_a_new_header_counts_exactly_when_the_compiler_would_find_it(flags, source, present, new, counts):
    for name, text in {"src/k.c": source, **present}.items():
        write(name, text + "\n")
    before = Compile(flags)
    write(new, "int from_the_new_one;\n")
    assert (before.counts(), before.preprocessed() != before.text) == (counts, counts)


# The variables and the command; the folder of the header that is read, that of a new one, and whether that is taken.
# `link` leads to `a`, and `wrapper` is a script that runs c++.
ORDERS = [
    ("C_INCLUDE_PATH=a c++ -Ia -Ib", "b", "a", True),
    ("C_INCLUDE_PATH=a c++ -Ia -Ib", "a", "b", False),
    ("C_INCLUDE_PATH=a cc -Ia -Ib", "a", "b", True),
    ("C_INCLUDE_PATH=a cc -Ia -Ib", "b", "a", False),
    ("C_INCLUDE_PATH=a cc -xc++ -Ia -Ib", "b", "a", True),
    ("C_INCLUDE_PATH=a c++ -x c -Ia -Ib", "a", "b", True),
    ("C_INCLUDE_PATH=a c++ -x assembler-with-cpp -Ia -Ib", "a", "b", True),
    ("C_INCLUDE_PATH=a ./wrapper -Ia -Ib", "b", "a", True),
    ("CPLUS_INCLUDE_PATH=a ./wrapper -Ia -Ib", "a", "b", True),
    ("CPLUS_INCLUDE_PATH=a cc -Ia -Ib", "b", "a", True),
    ("OBJC_INCLUDE_PATH=a c++ -Ia -Ib", "b", "a", True),
    ("C_INCLUDE_PATH=b CPLUS_INCLUDE_PATH=a:b c++", "b", "a", True),
    ("C_INCLUDE_PATH=a CPLUS_INCLUDE_PATH=b c++", "b", "a", False),
    ("CPATH=:b cc", "b", ".", True),
    ("CPATH= cc -isystem b", "b", ".", False),
    ("CPATH=a:b C_INCLUDE_PATH=a/ cc", "a", "b", True),
    ("C_INCLUDE_PATH=$PWD/link cc -Ia -Ib", "a", "b", True),
    ("cc -Ia -Ib -isystem link", "a", "b", True),
    ("cc -Ia -Ib -isystem link", "b", "a", False),
    ("cc -Ilink -Ib -isystem a", "a", "b", True),
    ("gcc -iquote a -Ib -isystem a", "a", "b", True),
]


@pytest.mark.parametrize(("command", "old", "new", "counts"), ORDERS)
def test_the_order_is_the_compilers_own_for_the_language(command, old, new, counts, monkeypatch):
    words = command.replace("$PWD", os.getcwd()).split()
    while "=" in words[0]:
        monkeypatch.setenv(*words.pop(0).split("="))
    write("wrapper", '#!/bin/sh\nexec c++ "$@"\n', executable=True)
    os.symlink("a", "link")
    for name, text in {"src/k.c": '#include "t.h"\n', "a/x": "", "b/x": "", f"{old}/t.h": ""}.items():
        write(name, text)
    before = Compile(" ".join(words[1:]), words[0])
    write(f"{new}/t.h", "int from_the_new_one;\n")
    assert (before.counts(), before.preprocessed() != before.text) == (counts, counts)


@pytest.mark.parametrize(
    ("flags", "variable", "name"),
    [
        ("-Icurrent/../inc", "", "t.h"),
        ("-Icurrent", "", "../inc/t.h"),
        ("-isystem $PWD/current/../inc", "", "t.h"),
        ("", "$PWD/current/../inc", "t.h"),
    ],
)
def test_what_was_read_is_named_through_a_link_that_can_be_retargeted(flags, variable, name, monkeypatch):
    monkeypatch.setenv("C_INCLUDE_PATH", variable.replace("$PWD", os.getcwd()))
    for path, text in {"src/k.c": f"#include <{name}>", "inc/t.h": "int one;", "next/inc/t.h": "int two;"}.items():
        write(path, text)
    for folder in ("v1", "next/v2"):
        os.mkdir(folder)
    os.symlink("v1", "current")
    before = Compile(flags.replace("$PWD", os.getcwd()))
    standin.relink(Path("current"), "next/v2")
    assert "int two;" in before.preprocessed() and Path(before.read[-1]).read_text() == "int two;"
    assert not before.found.rivals


def test_a_header_that_was_only_tested_for_counts_when_it_vanishes():
    write("src/k.c", "#if __has_include(<t.h>)\nint yes;\n#endif\n")
    write("a/t.h", "")
    before = Compile("-Ia")
    os.remove("a/t.h")
    assert before.counts() and before.preprocessed() != before.text


def test_a_link_counts_when_it_gets_its_target():
    write("src/k.c", "#include <t.h>\n")
    write("b/t.h", "")
    os.mkdir("a")
    os.symlink("../later.h", "a/t.h")
    before = Compile("-Ia -Ib")
    write("later.h", "int later;\n")
    assert before.counts() and before.preprocessed() != before.text


def test_a_tested_header_counts_even_if_it_is_a_link_to_one_that_was_read():
    write("src/k.c", "#include <u.h>\n#if __has_include(<t.h>)\nint yes;\n#endif\n")
    write("a/u.h", "")
    before = Compile("-Ia")
    os.symlink("u.h", "a/t.h")
    assert before.counts() and before.preprocessed() != before.text


@pytest.mark.parametrize("make_twin", ["ln -s a3.h", "cp -p a/a3.h"])
def test_a_twin_that_gcc_skips_is_found(make_twin):
    need("gcc")
    write("src/k.c", "#include <a3.h>\n#include <a5.h>\n")
    write("a/a3.h", "#pragma once\nint chip;\n")
    run(*make_twin.split(), "a/a5.h")
    compiled, twin = Compile("-Ia", "gcc"), os.path.abspath("a/a5.h")
    assert twin not in compiled.read and compiled.found.twins == (twin,)


@pytest.mark.parametrize(
    ("flags", "is_followed"),
    [
        ("-Ia -iquote q -isystem s -idirafter z -include t.h -isysroot / -Xclang -include-pch -Wp,-DX", True),
        *((flags, False) for flags in ("-I-", "-iprefix p", "-Wp,-isystem,s", "-cxx-isystem s", "-Xclang -Ia")),
        *((flags, False) for flags in ("-I=/a", "-I =/a", "-iquote $SYSROOT/a", "-idirafter=/a")),
    ],
)
def test_an_option_that_changes_the_search_is_followed_or_known_not_to_be(flags, is_followed):
    assert include_path.is_followed(CommandLine(["cc", *flags.split(), "-c", "k.c"], "/")) == is_followed


@pytest.mark.parametrize("seed", range(12))
def test_in_random_trees_no_header_that_the_compiler_finds_is_missed(seed):
    chance, folders, names = random.Random(seed), ["src", "a", "b", "c", "q"], ["t.h", "u.h", "x/t.h", "x/v.h"]

    def includes():
        picked = chance.sample(names, 2)
        return "".join(f'#include "{one}"\n' if chance.random() < 0.5 else f"#include <{one}>\n" for one in picked)

    def add(folder, name):
        guard = f"G_{folder}_{name}".replace("/", "_").replace(".", "_")
        write(f"{folder}/{name}", f"#ifndef {guard}\n#define {guard}\nint v{guard};\n{includes()}#endif\n")

    write("src/k.c", includes())
    for name in names:
        add("c", name)
    for folder, name in chance.sample([(folder, name) for folder in folders for name in names], 8):
        before = Compile("-iquote q -Ia -Ib -isystem c")
        if not Path(folder, name).exists():
            add(folder, name)
            assert before.counts() or before.preprocessed() == before.text


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        (b'asm(".incbin \\"k.o\\"");', "has_assembler_read", True),
        (b'asm(".incbin " IMAGE);', "has_assembler_read", True),
        (b'  .include "macros.s"', "has_assembler_read", True),
        (b'asm(".include \\"macros.s\\"");', "has_assembler_read", True),
        (b"o.include = 1; o.incbin = 2; o.include(x);", "has_assembler_read", False),
        (b"#if __has_include(NAME)", "tests_by_macro", True),
        (b"#if A && \\\n  __has_include(NAME)", "tests_by_macro", True),
        (b"#define HAS(x) __has_include(x)", "tests_by_macro", True),
        (b"#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(<t.h>)", "tests_by_macro", False),
        (b"#if defined(__has_include) && __has_include(<t.h>) // __has_include(x)", "tests_by_macro", False),
        (b'asm(".include \\"../x.s\\"");', "has_assembler_read", True),
        (b"const char *built = __DATE__;", "reads_the_clock", True),
        (b"__TIMEVAL__", "reads_the_clock", False),
        (b"# include NAME", "includes_by_macro", True),
        (b"#include_next <t.h>\n// #included", "includes_by_macro", False),
    ],
)
def test_what_a_text_asks_for(text, field, expected):
    assert getattr(directives.find(text), field) == expected


@pytest.mark.parametrize(
    ("name", "hits"),
    [
        ("t.h", "ac"),
        ("./x//t.h", "b"),
        ("../a/t.h", "abc"),
        (".hidden/t.h", "c"),
        ("x", ""),
        ("t.h/x", ""),
        (".\0/t.h", ""),
    ],
)
def test_the_resolver_returns_the_folders_tried_and_the_hits(name, hits):
    for path in ("a/t.h", "b/x/t.h", "c/t.h", "c/.hidden/t.h"):
        write(path, "")
    disk, folders = Disk(), ("a", "b", "missing", "c")
    lookup = Resolver(disk.entries, disk.is_file).look_up(name, folders)
    assert (lookup.tried, list(lookup.hits)) == (folders, list(hits))
    assert lookup.up_to("b").misses == [folder for folder in "ab" if folder not in hits]
