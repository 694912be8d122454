"""A JIT that keeps a precompiled header from one compile to the next."""

import os
import shutil

import pytest

from pinguard import build

import standin
from support import codes, exhaustive, need, rejection, run, write

STALE = {("stale", "sources")}
CODE = 'extern "C" int own() { return OWN; }\nextern "C" int pto_isa() { return PTO_VALUE; }\n'
INCLUDE = '#include "p.h"\n'


class Jit:
    def __init__(self, site, way="wrap", compiler="g++", first_line=INCLUDE):
        need(compiler)
        self.site, self.way, self.compiler = site, way, compiler
        self.flags = ["-fPIC", f"-I{site.isa}/include"]
        write("p.h", '#pragma once\n#include "own.h"\n#include <pto/pto-inst.hpp>\n')
        write("own.h", "#define OWN 1\n")
        write("k.cpp", first_line + CODE)

    def step(self, *words, way=None):
        guard, way, words = self.site.guard(), way or self.way, [*self.flags, *words]
        if way == "cached":
            return build.cached(guard, [self.compiler, *words])
        if way in ("shim", "plain"):
            run(build.shim(guard, self.compiler) if way == "shim" else self.compiler, *words)
        else:
            build.wrap(guard, [self.compiler, *words], reuse=way == "reuse", check=True)
        return os.path.abspath(words[-1])

    def precompile(self, output="p.h.gch", *words, way=None):
        return self.step(*words, "-x", "c++-header", "p.h", "-o", output, way=way)

    def values(self, *words, way=None):
        return standin.call(self.step(*words, "-shared", "k.cpp", "-o", "k.so", way=way), "own", "pto_isa")

    def refusal(self, *words):
        return codes(rejection(self.values, *words))


@pytest.mark.parametrize(
    ("maker", "user", "has_sources"),
    [
        ("wrap", "wrap", False),
        ("shim", "reuse", True),
        ("reuse", "cached", False),
        exhaustive("wrap", "wrap", True),
        exhaustive("shim", "cached", True),
    ],
)
def test_a_compile_is_refused_until_its_precompiled_header_is_made_again(site, maker, user, has_sources):
    site.pin(head='sources = ["*.cpp", "*.h"]' if has_sources else "")
    jit = Jit(site, user)
    jit.precompile(way=maker)
    assert jit.values() == [1, 40]
    write("own.h", "#define OWN 2\n")
    if has_sources and user != "cached":
        assert codes(site.guard().verify("k.so")) == STALE
    assert jit.refusal() == STALE
    jit.precompile(way=maker)
    assert jit.values() == [2, 40]
    site.move_isa()
    assert jit.refusal() == {("stale", "pto-isa")}
    assert jit.values(way="plain") == [2, 40]
    jit.precompile(way=maker)
    assert jit.values() == [2, 48]


def test_a_shim_refuses_an_old_precompiled_header(site):
    jit = Jit(site, "shim")
    jit.precompile()
    write("own.h", "#define OWN 2\n")
    said = run(build.shim(site.guard(), "g++"), *jit.flags, "-c", "k.cpp", status="fail").text
    assert "p.h.gch" in said and "own.h changed" in said
    jit.precompile()
    assert jit.values() == [2, 40]


@pytest.mark.parametrize(
    ("compiler", "output", "words", "first_line"),
    [
        ("g++", "p.h.gch", "-include p.h", ""),
        ("g++", "p.h.gch", "--include=p.h", ""),
        ("g++", "p.h.gch", "-Wp,-include,p.h", ""),
        ("g++", "p.h.gch", '-DNAME="p.h"', "#include NAME\n"),
        ("g++", "kept/p.h.gch", "-Ikept -I.", "#include <p.h>\n"),
        ("g++", "p.h.gch/any", "", INCLUDE),
        ("clang++", "p.h.pch", "-includep.h", ""),
        ("clang++", "p.h.gch", "-include p.h", ""),
        ("clang++", "any", "-include-pch any -Xclang -fno-validate-pch", ""),
        ("clang++", "any", "-Xclang -include-pch -Xclang any", ""),
    ],
)
def test_each_way_to_take_a_precompiled_header(site, compiler, output, words, first_line):
    jit = Jit(site, compiler=compiler, first_line=first_line)
    os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
    jit.precompile(output)
    assert jit.values(*words.split()) == [1, 40]
    write("own.h", "#define OWN 2\n")
    assert jit.refusal(*words.split()) == STALE


def test_an_old_one_that_gcc_passes_over_does_no_harm(site):
    jit = Jit(site)
    os.mkdir("p.h.gch")
    jit.precompile("p.h.gch/17", "-std=c++17")
    write("own.h", "#define OWN 2\n")
    jit.precompile("p.h.gch/14", "-std=c++14")
    assert jit.values("-std=c++14") == [2, 40]
    assert jit.refusal("-std=c++17") == STALE


def test_one_from_the_kernel_cache_is_judged_too(site):
    jit = Jit(site, first_line="")
    words = ("-include", str(jit.precompile(way="cached")).removesuffix(".gch"))
    assert jit.values(*words) == [1, 40]
    write("own.h", "#define OWN 2\n")
    assert jit.refusal(*words) == STALE


def test_one_that_is_made_without_an_o_has_a_record(site):
    jit = Jit(site)
    build.wrap(site.guard(), ["g++", *jit.flags, "p.h"], output="p.h.gch", check=True)
    assert jit.values() == [1, 40]
    write("own.h", "#define OWN 2\n")
    assert jit.refusal() == STALE


def test_one_with_no_record_is_refused(site):
    jit = Jit(site)
    jit.precompile(way="plain")
    assert jit.refusal() == {("unverified", "unverified")}
    jit.precompile()
    assert jit.values() == [1, 40]
    shutil.copytree(site.project, site.top / "copy")  # its record speaks of the original's headers
    site.env.chdir(site.top / "copy")
    assert jit.refusal() == {("unverified", "unverified")}


@pytest.mark.parametrize("option", ["-fmodule-file=m=m.pcm", "-fprebuilt-module-path=."])
def test_a_precompiled_module_from_before_a_move_is_refused(site, option):
    jit = Jit(site, compiler="clang++")
    jit.flags.append("-std=c++20")
    write("m.cppm", "module;\n#include <pto/pto-inst.hpp>\nexport module m;\nexport constexpr int V = PTO_VALUE;\n")
    write("k.cpp", 'import m;\nextern "C" int own() { return 1; }\nextern "C" int pto_isa() { return V; }\n')
    jit.step("--precompile", "m.cppm", "-o", "m.pcm")
    assert jit.values(option) == [1, 40]
    site.move_isa()
    assert ("stale", "pto-isa") in jit.refusal(option)
    jit.step("--precompile", "m.cppm", "-o", "m.pcm")
    assert jit.values(option) == [1, 48]
