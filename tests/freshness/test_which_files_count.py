"""The rules by which a file counts, tried on a tree with no build."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinguard
from pinguard.binaries.stamp import MAX_STAMP, Stamp, StampedSources, by_project, decode
from pinguard.binaries.writer import with_sources
from pinguard.cli.init import _suggested_sources
from pinguard.freshness.changes import Comparer
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Sources
from pinguard.steps import untraced

from support import run, write


def counted(globs, *names):
    for name in names:
        write(name, name)
    return Snapshot.take(Sources(os.getcwd(), tuple(globs), "")).names


def test_what_never_decides_a_build_counts_only_by_its_own_path():
    never = ["src/a.md", "src/b.PNG", "src/.env", "src/x.log.1", "src/a.cpp~", "src/libx.so.1", "src/pins.toml"]
    never += ["src/.cache/a.cpp", "src/env/pyvenv.cfg", "src/env/a.py", "src/out/CMakeCache.txt", "src/out/a.cpp"]
    assert counted(["src"], "src/a.cpp", "src/notes.txt", *never) == ["src/a.cpp", "src/notes.txt"]
    assert counted(["src", "src/.env", "src/a.md"]) == ["src/.env", "src/a.cpp", "src/a.md", "src/notes.txt"]


def test_a_glob_with_a_bang_leaves_out_all_but_what_is_named():
    names = ("src/a.cpp", "src/data/big.bin", "src/data/keep.txt", "src/deep/t.csv")
    globs = ["src", "!src/data", "!**/*.csv", "src/data/keep.txt"]
    assert counted(globs, *names) == ["src/a.cpp", "src/data/keep.txt"]


def test_what_git_ignores_does_not_count_unless_all_of_the_project_is_ignored(monkeypatch):
    write(".gitignore", "*.local\nout/\n")
    run("git", "init", "-q")
    assert counted(["src"], "src/a.cpp", "src/my.local", "src/out/b.cpp", "src/new/c.local") == ["src/a.cpp"]
    monkeypatch.chdir("src/out")
    assert counted(["."]) == ["b.cpp"]


def test_a_walk_follows_links_and_globs_out_of_the_root_and_ends(monkeypatch):
    write("common/c.cpp", "")
    monkeypatch.chdir(write("root/src/a.cpp", "").parent.parent)
    Path("src/back").symlink_to("..")
    Path("src/loop").symlink_to("loop")
    Path("linked").symlink_to("../common")
    assert counted(["."]) == ["linked/c.cpp", "src/a.cpp"]
    assert counted([".."]) == ["../common/c.cpp", "linked/c.cpp", "src/a.cpp"]


def test_a_warm_comparer_sees_a_new_source_in_a_new_folder_and_not_one_in_a_sibling():
    for name in ("src/a/k.cpp", "src/a/empty/notes.md", "src/b/other.cpp"):
        write(name, "")
    facts = untraced.names_of_sources(Snapshot.take(Sources(os.getcwd(), ("src",), "")), ["src/a/k.cpp"])
    comparer, recorded = Comparer(os.getcwd(), ("src",)), StampedSources(frozenset(), frozenset(facts))
    write("src/b/new.cpp", "")
    assert comparer.changes(recorded) is None
    write("src/a/empty/new/new.cpp", "")
    os.remove("src/a/k.cpp")
    assert comparer.changes(recorded).untraced == {"src/a/empty/new/new.cpp": "appeared", "src/a/k.cpp": "went missing"}


@given(
    st.lists(st.tuples(st.sampled_from(["content", "absent"]), st.text(), st.text()), max_size=5), st.integers(0, 400)
)
def test_any_facts_are_spread_over_stamps_that_fit_and_read_back(some, copies):
    facts = frozenset((kind, f"{where}{n % 7}", f"{what}{n:0>90}") for kind, where, what in some for n in range(copies))
    recorded = StampedSources(frozenset({("a.cpp", "0" * 20)}), facts)
    texts = [stamp.encode() for stamp in with_sources(Stamp(("a5",), "kernel", (), ()), "p", recorded)]
    assert max(map(len, texts)) <= MAX_STAMP and by_project(decode(text.encode()) for text in texts) == {"p": recorded}


@pytest.mark.parametrize(
    ("globs", "message"),
    [('["!src"]', "only leaves files out"), ('["src", "!"]', "needs a glob"), ('["src", "!/tmp"]', "must be relative")],
)
def test_a_wrong_glob_with_a_bang_is_refused(globs, message):
    with pytest.raises(pinguard.PinguardError, match=message):
        pinguard.Guard(write("pins.toml", f"schema = 1\nsources = {globs}"))


def test_init_suggests_narrow_folders_and_the_scripts_that_drive_the_build():
    names = """
        CMakeLists.txt setup.py README.md python/pkg/api.py python/pkg/compiler.py python/bindings/module.cpp
        src/a/k.cpp src/a/build_config.py src/b/k.h src/scripts/build.py src/a/tests/t.cpp tests/t.cpp tests/build.py
    """
    code, scripts = ["CMakeLists.txt", "python/bindings", "src"], ["python/pkg/compiler.py", "setup.py"]
    assert _suggested_sources(names.split()) == [*code, *scripts, "src/scripts/build.py", "!src/a/tests"]
