"""Releases of sccache whose hits hide what a compile reads, and an edit between a cache's key and its compile."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import free_port, named_by, need, run, variants, write

SOURCE = '#include "v.h"\nextern "C" int value() { return VALUE; }\n'


@pytest.fixture(params=["0.7", "0.9"])
def release(request, tmp_path, monkeypatch):
    """A running sccache with its default settings: on a hit, 0.7 writes no list of headers, and 0.9 an old one."""
    path = named_by(f"PINGUARD_TEST_SCCACHE_{request.param.replace('.', '_')}", f"sccache {request.param}")
    monkeypatch.setenv("SCCACHE_DIR", str(tmp_path / "sccache"))
    monkeypatch.setenv("SCCACHE_SERVER_PORT", str(free_port()))
    subprocess.run([path, "--start-server"], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    yield path
    run(path, "--stop-server")


def hits(sccache):
    rows = run(sccache, "--show-stats").stdout.splitlines()
    return next(int(row.split()[-1]) for row in rows if row.startswith("Cache hits"))


def value():
    run("g++", "-shared", "k.o", "-o", "k.so")
    return standin.call("./k.so", "value")[0]


def test_under_cmake_an_edit_after_a_hit_is_built(site, release):
    write("k.cpp", SOURCE)
    write("v.h", "#define VALUE 1\n")
    site.cmake("add_library(host_runtime SHARED k.cpp)\npinguard_target(host_runtime)\n")
    folder = site.built(f"-DCMAKE_CXX_COMPILER_LAUNCHER={release}")
    before = hits(release)
    folder.build("--clean-first")
    assert hits(release) == before + 1
    write("v.h", "#define VALUE 2\n")
    folder.build()
    assert standin.call(folder.runtime, "value") == [2]


@pytest.mark.parametrize("place", ["behind wrap", "before a shim"])
def test_a_hit_lists_and_gives_what_the_compiler_would_read_today(site, release, place):
    write("k.cpp", SOURCE)
    write("second/v.h", "#define VALUE 1\n")
    os.mkdir("first")
    words = ["-fPIC", "-Ifirst", "-Isecond", "-MD", "-MF", "k.d", "-c", "k.cpp", "-o", "k.o"]
    shim = build.shim(site.guard(), "g++", artifact="runtime")

    def compiled():
        Path("k.d").unlink(missing_ok=True)
        if place == "behind wrap":
            build.wrap(site.guard(strict=True), [release, "g++", *words], check=True)
        else:
            run(release, shim, *words)
        return value(), [word for word in Path("k.d").read_text().split() if word.endswith("v.h")]

    assert compiled() == compiled() == (1, ["second/v.h"]) and hits(release) == 1
    for number in (1, 2):
        write("first/v.h", f"#define VALUE {number}\n")
        assert compiled() == (number, ["first/v.h"])


CASES = [("ccache", "shim"), ("sccache", "shim"), ("ccache", "wrap"), ("sccache", "wrap")]


@variants(("cache", "way"), quick=[("ccache", "shim"), ("sccache", "wrap")], every=CASES)
@variants("head", quick=['sources = ["*.cpp", "*.h"]'], every=['sources = ["*.cpp", "*.h"]', ""])
def test_a_header_that_is_edited_during_a_compile_and_put_back(site, request, cache, way, head):
    need(cache)
    if cache == "sccache":
        request.getfixturevalue("sccache")
    site.env.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")  # as if the files were old
    site.pin(head=head)
    armed = site.top / "armed"
    script = f"""
        #!/bin/sh
        case " $* " in *" -E "*) ;; *k.cpp*) rm '{armed}' 2>/dev/null && echo '#define VALUE 2' >v.h;; esac
        exec {standin.CXX} "$@"
    """
    compiler = write(site.top / "bin/g++", script, executable=True)
    write("k.cpp", SOURCE)

    def compiled(way):
        write("v.h", "#define VALUE 1\n")
        words = ["-fPIC", "-c", "k.cpp", "-o", "k.o"]
        if way == "wrap":
            build.wrap(site.guard(), [cache, compiler, *words], check=True)
        else:
            run(cache, build.shim(site.guard(), str(compiler), artifact="runtime") if way else compiler, *words)
        return value()

    armed.touch()
    assert compiled(None) == compiled(None) == 2
    write("k.cpp", SOURCE + "int another_key;\n")
    armed.touch()
    assert compiled(way) == 2
    assert compiled(way) == 1 and site.guard().verify("k.o").ok


def test_sccache_keeps_toolchains_apart_before_a_compiler_that_is_a_link_to_ccache(site, sccache):
    need("ccache")
    compiler = site.top / "g++"
    compiler.symlink_to(shutil.which("ccache"))
    for version in ("9.0.0", "9.1.0"):
        site.link_cann(version)
        build.wrap(site.guard(), ["sccache", compiler, "-c", write("k.cpp", "int k;"), "-o", "k.o"], check=True)
        assert sccache() == (0, 1)
