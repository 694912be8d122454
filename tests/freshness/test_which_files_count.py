"""The rules by which a file counts, tried on a tree with no build."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinguard
from pinguard.base.disk import Disk
from pinguard.binaries.stamp import MAX_STAMP, Stamp, StampedSources, by_project, decode
from pinguard.binaries.writer import with_sources
from pinguard.freshness.changes import of_a_binary
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Sources
from pinguard.steps import untraced

from support import run, write


def counted(globs, *names):
    for name in names:
        write(name, name)
    return Snapshot.take(Sources(os.getcwd(), tuple(globs), "")).names


def test_what_never_decides_a_build_counts_only_by_its_own_path():
    never = [
        "src/a.md",
        "src/b.PNG",
        "src/.gitignore",
        "src/.a.cpp.swp",
        "src/.#a.cpp",
        "src/x.log.1",
        "src/a.cpp~",
        "src/libx.so.1",
        "src/pins.toml",
    ]
    never += ["src/.cache/a.cpp", "src/env/pyvenv.cfg", "src/env/a.py", "src/out/CMakeCache.txt", "src/out/a.cpp"]
    listed = ["src/.config", "src/a.cpp", "src/notes.txt"]
    assert counted(["src"], *listed, *never) == listed
    assert counted(["src", "src/.gitignore", "src/a.md"]) == sorted([*listed, "src/.gitignore", "src/a.md"])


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


def comparison(*globs):
    """A function that says what has changed since a link now."""
    facts = untraced.of_the_listing(Snapshot.take(Sources(os.getcwd(), globs, "")), False, (), "k.so")
    memory, recorded = {}, StampedSources(frozenset(), frozenset(facts))
    return lambda: of_a_binary(os.getcwd(), recorded, (globs,), Disk(memory))[1]


def test_a_second_check_sees_a_new_source_in_a_new_folder_unless_git_ignores_it():
    for name in ("src/a/k.cpp", "src/a/empty/notes.md"):
        write(name, "")
    write(".gitignore", "install/\n*.csv\n")
    run("git", "init", "-q")
    changes = comparison("src")
    write("src/install/include/k.h", "")
    write("src/a/timings.csv", "")
    assert changes() == {}
    write("src/a/empty/new/new.cpp", "")
    os.remove("src/a/k.cpp")
    assert changes() == {"src/a/empty/new/new.cpp": "appeared", "src/a/k.cpp": "went missing"}


def test_what_a_tool_read_counts_in_the_project_outside_its_pins_environments_and_build_folders(monkeypatch):
    top = os.getcwd()
    own = ["repo/pins/a.h", "repo/src/.hidden/b.h", "repo/sub/c.h"]
    others = ["repo/.venv/include/d.h", "repo/env/include/e.h", "repo/lib/site-packages/f.h", "repo/out/gen/g.h"]
    others += ["repo/isa/include/h.h", "repo/vendor/i.h", "elsewhere/j.h"]
    marks = ["repo/.venv/pyvenv.cfg", "repo/env/conda-meta/history", "repo/out/CMakeCache.txt"]
    for name in (*own, *others, *marks, "repo/sub/CMakeCache.txt", "repo/sub/CMakeLists.txt"):
        write(name, "")
    Path("repo/src/forward.h").symlink_to("../isa/include/h.h")
    sources = Sources(f"{top}/repo/pins", ("!../vendor",), "", homes=(f"{top}/repo",), pin_folders=(f"{top}/repo/isa",))
    chosen = sources.select(f"{top}/{name}" for name in (*own, *others, "repo/src/forward.h"))
    assert list(chosen.values()) == ["a.h", "../src/.hidden/b.h", "../sub/c.h"]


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
    [('["src", "!"]', "needs a glob"), ('["src", "!/tmp"]', "must be relative")],
)
def test_a_wrong_glob_with_a_bang_is_refused(globs, message):
    with pytest.raises(pinguard.PinguardError, match=message):
        pinguard.Guard(write("pins.toml", f"schema = 1\nsources = {globs}"))
