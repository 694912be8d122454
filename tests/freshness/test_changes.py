"""What a stamp's facts say about each change of the project's files, on a fake disk."""

import pytest
from fake_disk import FakeDisk

from pinguard.binaries.facts import ABSENT, APPEARED, CHANGED, GONE, PRESENT, grouped
from pinguard.freshness import changes, walk
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Coverage, Sources
from pinguard.steps import untraced

SOURCES = Sources("/p", ("Makefile", "src", "tools", "!src/data"), "")
COVERAGE = Coverage(SOURCES.root, SOURCES.globs)
READ = ["src/a/k.cpp", "src/inc/t.h"]
UNREAD = ["Makefile", "src/a/tiles.json", "src/b/other.cpp", "src/inc/has.h", "src/local/mine.cpp", "tools/gen.py"]
ABOUT_HEADERS = [(ABSENT, "src/a\nsrc/first", "t.h"), (PRESENT, "src/inc", "has.h")]


def facts_of_a_compile_and_of_a_script(disk):
    ignored = {"src/local"}
    snapshot = Snapshot(SOURCES, ignored, walk.names(COVERAGE, disk, ignored), disk, taken=0)
    snapshot.hash_all()
    compile = [*untraced.files_nearby(snapshot, READ), *untraced.names_of_sources(snapshot, READ), *ABOUT_HEADERS]
    return grouped(compile), grouped(untraced.all_files(snapshot))


@pytest.mark.parametrize(
    ("action", "name", "for_a_compile", "for_a_script"),
    [
        ("touch", "Makefile", None, None),
        ("write", "Makefile", CHANGED, CHANGED),
        ("write", "src/a/tiles.json", CHANGED, CHANGED),
        ("remove", "src/a/tiles.json", GONE, GONE),
        ("write", "tools/gen.py", None, CHANGED),
        ("write", "src/b/other.cpp", None, CHANGED),
        ("write", "src/a/new.cpp", APPEARED, APPEARED),
        ("write", "src/a/deep/new.cpp", APPEARED, APPEARED),
        ("write", "src/b/new.cpp", None, APPEARED),
        ("write", "src/first/t.h", APPEARED, APPEARED),
        ("write", "src/b/t.h", None, APPEARED),
        ("remove", "src/inc/has.h", GONE, GONE),
        ("write", "src/a/notes.md", None, None),
        ("write", "src/data/new.cpp", None, None),
        ("write", "src/local/new.cpp", None, None),
        ("write", "outside.cpp", None, None),
    ],
)
def test_what_each_change_means(action, name, for_a_compile, for_a_script):
    disk = FakeDisk({f"/p/{one}": one for one in (*READ, *UNREAD)})
    all_facts = facts_of_a_compile_and_of_a_script(disk)
    getattr(disk, action)(f"/p/{name}")
    for facts, expected in zip(all_facts, (for_a_compile, for_a_script)):
        now = disk.look()
        found = {**changes.of_untraced(COVERAGE, now, facts), **changes.of_headers(COVERAGE, now, facts)}
        assert found == ({name: expected} if expected else {})
