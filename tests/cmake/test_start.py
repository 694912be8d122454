"""Which changes among the sources make the build start over."""

import os
from pathlib import Path

import pytest

from pinguard.base.disk import watch_on
from pinguard.binaries.facts import ALL, APPEARED, CHANGED, CONTENT, COPY, FOLDER, GONE
from pinguard.cmake import start
from pinguard.cmake.build_folder import Folder
from pinguard.freshness.sources import Sources

import standin
from support import write

NAMES = ("CMakeLists.txt", "src/k.cpp", "src/k.h", "src/tile.txt", "src/README.md", "tests/t.cpp")
UNBUILT = None


def edit(name, text="edited"):
    """Keeps the size and the date."""
    standin.write(Path(name).absolute(), text)


def changes_after(change, links):
    """`links` has the facts that each library's link noted."""
    folder = Folder("build")
    sources = Sources(os.getcwd(), ("CMakeLists.txt", "src", "tests"), "", folder.build_dir)
    write("build/build.ninja", f"build build.ninja: RERUN_CMAKE | {os.getcwd()}/CMakeLists.txt\n")
    write(f"{folder.guarded_files}/all", "".join(f"k{n} {folder.build_dir}/k{n}.so\n" for n in range(len(links))))
    for number, facts in enumerate(links):
        if facts is not UNBUILT:
            start.note_facts(folder, f"{folder.build_dir}/k{number}.so", facts, adds=False)
    for name in NAMES:
        edit(name, "before")
    watch_on(NAMES)
    then = start.Now(folder, sources, ())
    change()
    return start.Now(folder, sources, ()).changes(
        start.Start("token", then.snapshot.taken, sources.source_globs, then.contents), folder, ()
    )


NO_FACTS, HALF_BUILT = [[]], [[], UNBUILT]


def fact(kind, where):
    return [[], [(kind, where, "digest")]]


@pytest.mark.parametrize(
    ("links", "name", "how", "starts_over"),
    [
        (NO_FACTS, "CMakeLists.txt", CHANGED, True),
        (NO_FACTS, "src/k.cpp", CHANGED, False),
        (NO_FACTS, "src/tile.txt", CHANGED, False),
        (NO_FACTS, "src/new.cpp", APPEARED, False),
        (fact(CONTENT, "src/tile.txt"), "src/tile.txt", CHANGED, True),
        (fact(CONTENT, "src/tile.txt"), "src/tile.txt", GONE, True),
        (fact(CONTENT, "src/tile.txt"), "src/k.h", CHANGED, False),
        (fact(COPY, "src/k.h"), "src/k.h", CHANGED, True),
        (fact(FOLDER, "src"), "src/deep/new.cpp", APPEARED, True),
        (fact(FOLDER, "src"), "src/k.cpp", GONE, True),
        (fact(FOLDER, "src"), "src/k.cpp", CHANGED, False),
        (fact(FOLDER, "src"), "src/new.h", APPEARED, False),
        (fact(FOLDER, "src"), "tests/new.cpp", APPEARED, False),
        (fact(ALL, "."), "tests/t.cpp", CHANGED, True),
        (fact(ALL, "."), "src/README.md", CHANGED, False),
        (HALF_BUILT, "src/tile.txt", CHANGED, True),
        (HALF_BUILT, "tests/new.cpp", APPEARED, True),
        (HALF_BUILT, "src/k.h", CHANGED, False),
        ([UNBUILT], "src/k.h", CHANGED, True),
    ],
    ids=str,
)
def test_a_file_counts_by_what_the_links_have_noted(links, name, how, starts_over):
    found = changes_after(lambda: os.unlink(name) if how == GONE else edit(name), links)
    assert found == ({name: how} if starts_over else {})


def test_a_new_date_is_no_change():
    assert changes_after(lambda: [os.utime(name) for name in NAMES], fact(ALL, ".")) == {}
