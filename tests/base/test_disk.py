"""The walk and the watch, on real files. The clock is the tests' own, so that they decide which files are settled."""

import os
import time
from pathlib import Path

import pytest

from pinguard.base import disk as disks
from pinguard.base.disk import UNSETTLED, Disk, Stat, Watch, is_newer, joined, lstat, watch_on
from pinguard.base.errors import Unreadable

import standin
from support import write

SECOND = 1_000_000_000


class Clock:
    """Stands an hour ahead at first, when every file is settled."""

    def __init__(self):
        self.now, self.slept = time.time_ns() + 3600 * SECOND, 0

    def time_ns(self):
        return self.now

    def sleep(self, seconds):
        self.slept += seconds

    def go_back_to_the_write_of(self, path):
        self.now = lstat(path).ctime


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(disks, "time", Clock())
    return disks.time


def make(*entries):
    """Each is a file, or "link -> target"."""
    for entry in entries:
        name, _, target = entry.partition(" -> ")
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if target:
            standin.relink(Path(name).absolute(), target)
        else:
            write(name, name)


def test_the_walk_gives_each_folder_in_order_before_those_in_it():
    make("top/b/2", "top/b/1", "top/a/deep/3", "top/z")
    os.mkfifo("top/pipe")
    expected = [("", ["pipe", "z"]), ("a/", []), ("a/deep/", ["3"]), ("b/", ["1", "2"])]
    assert list(Disk().walk("top")) == expected


@pytest.mark.parametrize(
    ("links", "plain", "followed"),
    [
        (["top/l -> a/f"], ["l"], ["l"]),
        (["top/l -> nowhere"], ["l"], ["l"]),
        (["top/l -> ../out"], ["l"], ["l/g"]),
        (["top/l -> a", "top/m -> a"], ["l", "m"], ["l/f", "m/f"]),
        (["top/l -> ."], ["l"], []),
        (["top/a/l -> .."], ["a/l"], []),
        (["top/l -> ../out", "out/back -> ../top"], ["l"], ["l/g"]),
        (["top/l -> l"], ["l"], ["l"]),
        (["top/l -> m", "top/m -> l"], ["l", "m"], ["l", "m"]),
    ],
)
def test_the_walk_follows_links_only_if_asked_and_never_in_a_circle(links, plain, followed):
    make("top/a/f", "out/g", *links)
    assert sorted(Disk().files_below("top")) == ["a/f", *plain]
    assert sorted(Disk().files_below("top", follows_links=True)) == ["a/f", *followed]


def test_a_folder_that_the_walk_does_not_enter_is_not_watched():
    make("top/a/f", "top/a/build/g")
    disk = Disk()
    assert disk.files_below("top", enters=lambda name: name != "a/build") == ["a/f"]
    assert set(disk.watch().files) == {"top", "top/a"}


@pytest.mark.parametrize("top", ["missing", "file", "a\0b"])
def test_what_is_no_folder_has_nothing_below_it(top):
    make("file")
    disk = Disk()
    assert disk.files_below(top) == [] and list(disk.unreadable) == ([] if "\0" in top else [top])


def edit_keeping_size_and_date():
    before = os.stat("v1/f")
    while os.stat("v1/f").st_ctime_ns == before.st_ctime_ns:  # the system's clock has to move on
        Path("v1/f").write_text("edit")
        os.utime("v1/f", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("path", "change", "changed"),
    [
        ("v1/f", lambda: make("v1/other"), []),
        ("v1/f", lambda: Path("v1/f").read_text(), []),
        ("v1/f", edit_keeping_size_and_date, ["v1/f"]),
        ("v1/f", lambda: os.replace("v2/f", "v1/f"), ["v1/f"]),
        ("v1/f", lambda: os.chmod("v1/f", 0o700), ["v1/f"]),
        ("v1/f", lambda: os.remove("v1/f"), ["v1/f"]),
        ("absent", lambda: make("absent"), ["absent"]),
        ("v1", lambda: os.mkdir("v1/new"), ["v1"]),
        ("first", edit_keeping_size_and_date, ["v1/f"]),
        ("first", lambda: make("first -> v2/f"), ["first"]),
        ("first", lambda: make("second -> v2/f"), ["second"]),
        ("now/f", lambda: make("now -> v2"), ["now/f"]),
        ("dangling", lambda: make("absent"), ["absent"]),
        ("circle", lambda: make("circle -> v1/f"), ["circle"]),
    ],
)
def test_what_ends_a_watch(path, change, changed):
    make("v1/f", "v2/f", "first -> second", "second -> v1/f", "now -> v1", "dangling -> absent", "circle -> circle")
    os.utime("v1", (0, 0))
    watch = watch_on([os.path.abspath(path)])
    assert watch.changed() == []
    change()
    assert list(map(os.path.relpath, watch.changed())) == changed


@pytest.mark.parametrize("before", [None, "", "1"])
@pytest.mark.parametrize("after", [None, "", "1"])
def test_a_watch_has_the_variables_that_were_asked_for(monkeypatch, before, after):
    monkeypatch.setattr(os, "environ", {} if before is None else {"TILE": before})
    disk = Disk()
    assert disk.getenv("TILE") == before
    monkeypatch.setattr(os, "environ", {"OTHER": "1"} if after is None else {"TILE": after})
    assert disk.watch().changed() == ([] if before == after else ["TILE"])


@pytest.mark.parametrize(
    ("ctime", "age", "remaining"),
    [(5.5, 0, 20), (5.5, 15, 5), (5.5, 20, 0), (5.5, -5, 25), (5.5, -9000, 0), (5, 1500, 500), (5, 2000, 0)],
)
def test_how_many_milliseconds_a_file_takes_to_settle(clock, ctime, age, remaining):
    stat = Stat(1, 1, 1, 1, 0, int(ctime * SECOND))
    clock.now = stat.ctime + age * 10**6
    assert stat.time_to_settle() == remaining * 10**6


@pytest.mark.parametrize("waits", [False, True])
def test_an_unsettled_file_counts_as_changed_unless_the_look_waits(clock, waits):
    make("f")
    clock.go_back_to_the_write_of("f")
    disk = Disk(waits=waits)
    assert disk.stat("f") == lstat("f") and disk.settled_stat("f") == (lstat("f") if waits else UNSETTLED)
    assert disk.watch().changed() == ([] if waits else ["f"]) and bool(clock.slept) == waits


def test_a_look_keeps_the_first_stat_until_it_is_told_to_forget_it():
    disk = Disk()
    disk.note("f")
    make("f")
    assert not disk.is_file("f") and disk.watch().changed() == ["f"]
    disk.forget("f")
    assert disk.is_file("f") and disk.watch().changed() == []


@pytest.mark.parametrize(("is_settled", "times"), [(True, 1), (False, 2)])
def test_looks_share_what_they_know_of_a_file_only_if_it_was_settled(clock, is_settled, times):
    def content(disk, path):
        asked.append(path)
        return disk.read(path)

    make("f")
    if not is_settled:
        clock.go_back_to_the_write_of("f")
    asked, memory = [], {}
    for disk in (Disk(memory), Disk(memory)):
        assert disk.about("f", content) == disk.about("f", content) == b"f"
    assert len(asked) == times
    write("f", "edited")
    assert Disk(memory).about("f", content) == b"edited"


def test_what_cannot_be_read_has_no_digest():
    make("a/f", "link -> a/f")
    os.mkfifo("pipe")
    disk = Disk()
    assert disk.digest("link") == disk.digest("a/f") and disk.digest("link")
    assert [disk.digest(name) for name in ("a", "pipe", "missing")] == [None] * 3
    with pytest.raises(Unreadable, match="larger than"):
        disk.read("a/f", limit=2)


def test_watches_that_disagree_on_a_file_are_changed_when_joined():
    make("f", "g")
    before = watch_on(["f", "g"])
    write("f", "edited")
    after = watch_on(["f", "g"])
    assert joined(before, after).changed() == joined(after, before).changed() == ["f"]
    assert joined(after, after, Watch({}, {"NOT_SET": "1"})).changed() == ["NOT_SET"]


def test_an_adopted_watch_does_not_replace_what_the_look_saw_first():
    disk = Disk()
    disk.note("f")
    make("f", "g")
    disk.adopt(watch_on(["f", "g"]))
    assert disk.watch().files == {"f": None, "g": lstat("g")}


def test_a_file_is_newer_if_it_or_its_link_is_or_if_it_is_gone():
    make("link -> f", "f", "dangling -> missing")
    written = max(lstat("f").ctime, lstat("link").ctime)
    assert is_newer("link", written - 1) and not is_newer("link", written + SECOND)
    assert is_newer("missing", written + SECOND) and is_newer("dangling", written + SECOND)
