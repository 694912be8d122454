"""What a stamp's facts say about each change of the project's files, on a fake disk."""

import pytest
from fake_disk import FakeDisk

from pinguard.binaries.facts import ABSENT, APPEARED, CHANGED, GONE, PRESENT, grouped
from pinguard.freshness import changes
from pinguard.freshness.snapshot import Snapshot, listed_names
from pinguard.freshness.sources import Coverage, Sources, digest_of
from pinguard.steps import untraced

SOURCES = Sources("/p", ("Makefile", "src", "tools", "!src/data"), "")
COVERAGE = Coverage(SOURCES.root, SOURCES.globs)
READ = ["src/a/k.cpp", "src/inc/t.h"]
UNREAD = ["Makefile", "src/a/tiles.json", "src/b/other.cpp", "src/inc/has.h", "src/local/mine.cpp", "tools/gen.py"]
ABOUT_HEADERS = [(ABSENT, "src/a\nsrc/first", "t.h"), (PRESENT, "src/inc", "has.h")]


def facts_of_three_steps(disk):
    ignored = {"src/local"}
    snapshot = Snapshot(SOURCES, ignored, listed_names(COVERAGE, disk, lambda name: name in ignored), disk, taken=0)
    contents = snapshot.hash_all()
    new = [untraced.of_the_listing(snapshot, whole, READ, "k.so") for whole in (False, True)]
    of_an_earlier_release = [
        *(("content", name, contents[name]) for name in ("Makefile", "src/a/tiles.json")),
        *(("folder", "src/a", digest_of(["src/a/k.cpp"])), ("listed", "src/a", "k.cpp")),
    ]
    return [grouped([*facts, *ABOUT_HEADERS]) for facts in (*new, of_an_earlier_release)]


@pytest.mark.parametrize(
    ("action", "name", "expected"),  # for a link, for a script, and for a link by pinguard 0.3
    [
        ("touch", "Makefile", (None, None, None)),
        ("write", "Makefile", (CHANGED, CHANGED, CHANGED)),
        ("write", "src/a/tiles.json", (CHANGED, CHANGED, CHANGED)),
        ("remove", "src/a/tiles.json", (GONE, GONE, GONE)),
        ("write", "tools/gen.py", (CHANGED, CHANGED, None)),
        ("write", "src/b/other.cpp", (None, CHANGED, None)),
        ("remove", "src/b/other.cpp", (GONE, GONE, None)),
        ("write", "src/a/new.cpp", (APPEARED, APPEARED, APPEARED)),
        ("write", "src/a/deep/new.cpp", (APPEARED, APPEARED, APPEARED)),
        ("write", "src/b/new.cpp", (APPEARED, APPEARED, None)),
        ("write", "src/a/.config", (APPEARED, APPEARED, None)),
        ("write", "src/first/t.h", (APPEARED, APPEARED, APPEARED)),
        ("write", "src/b/t.h", (APPEARED, APPEARED, None)),
        ("remove", "src/inc/has.h", (GONE, GONE, GONE)),
        ("write", "src/a/notes.md", (None, None, None)),
        ("write", "src/data/new.cpp", (None, None, None)),
        ("write", "src/local/new.cpp", (None, None, None)),
        ("write", "outside.cpp", (None, None, None)),
    ],
)
def test_what_each_change_means(action, name, expected):
    disk = FakeDisk({f"/p/{one}": one for one in (*READ, *UNREAD)})
    all_facts = facts_of_three_steps(disk)
    getattr(disk, action)(f"/p/{name}")
    for facts, how in zip(all_facts, expected):
        now = disk.look()
        found = {**changes.of_untraced(COVERAGE, now, facts), **changes.of_headers(COVERAGE, now, facts)}
        assert found == ({name: how} if how else {})
