"""Many entries under one key, and a cache past its size. The kernels here are made up, so no compiler runs."""

import os
import time
from pathlib import Path

import pytest
from fake_disk import FakeDisk

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.freshness.record import INCLUDED, OTHER, STEP, WRITTEN, Record, describe
from pinguard.kernels import cache_folder, prune
from pinguard.kernels.cache_folder import CacheFolder
from pinguard.kernels.key import Key
from pinguard.kernels.places import Places

from support import write

KEY = Key("k.o", ["a command"], {})


class Cache:
    def __init__(self, top):
        self.top, self.folder = top, CacheFolder(f"{top}/kernels")
        self.places = Places({"<project>": f"{top}/project"}, {}, [])
        self.project = FakeDisk({f"{top}/project/k.cpp": ""})

    def add(self, tile, header="tile.h"):
        """Returns the kernel's name."""
        self.project.write(f"{self.top}/project/{header}", str(tile))
        staging, disk = files.temporary_in(self.folder.path), self.project.look()
        output = describe(str(write(f"{staging}/k.o", f"{header} {tile}")), WRITTEN, STEP, Disk())
        inputs = tuple(describe(f"{self.top}/project/{name}", INCLUDED, OTHER, disk) for name in ("k.cpp", header))
        kernel = self.folder.publish(staging)
        self.folder.add_entry(KEY, Record(output, inputs=inputs), kernel, [], self.places)
        return kernel

    def kernels(self):
        return {entry.kernel for entry in self.folder.entries(KEY)}

    def to_check(self, tile):
        self.project.write(f"{self.top}/project/tile.h", str(tile))
        found = self.folder.worth_a_check(KEY, self.places, self.project.look())
        return [entry.kernel for entry in found]

    def last_used(self, kernel, hours_ago):
        os.utime(f"{self.folder.path}/{kernel}", (time.time() - hours_ago * 3600,) * 2)


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def test_of_many_variants_of_a_header_only_todays_is_checked(cache):
    kernels = [cache.add(tile) for tile in range(120)]
    assert [cache.to_check(tile) for tile in range(120)] == [[kernel] for kernel in kernels]
    assert cache.to_check("a new one") == [kernels[-1]]


def test_an_entry_that_read_other_headers_is_checked_if_those_are_unchanged(cache):
    first, second, _ = cache.add(1), cache.add(1, "other.h"), cache.add(2)
    assert cache.to_check(1) == [second, first]


def test_entries_that_read_the_same_headers_share_their_lists(cache):
    cache.add(1)
    [first] = cache.folder.entries(KEY)
    cache.project.write(f"{cache.top}/project/k.cpp", "another source")
    cache.add(1)
    second = cache.folder.entries(KEY)[0]
    assert second.record != first.record and second.inputs == first.inputs


def test_a_full_manifest_drops_the_entry_that_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setattr(cache_folder, "_MAX_ENTRIES", 3)
    kernels = [cache.add(tile) for tile in range(3)]
    for kernel, hours_ago in zip(kernels, (1, 3, 2)):
        cache.last_used(kernel, hours_ago)
    new = cache.add(3)
    assert cache.kernels() == {kernels[0], kernels[2], new}


@pytest.mark.parametrize(("ending", "is_lost"), [("manifest", True), ("list", True), ("sizes", False)])
def test_a_damaged_file_reads_as_none_and_is_written_again(cache, ending, is_lost):
    def has_a_record():
        found = cache.folder.entries(KEY)
        return any(cache.folder.record_of(entry, cache.places) for entry in found)

    cache.add(1)
    prune.after_a_miss(cache.folder, prune.MAX_SIZE)
    for path in Path(cache.folder.path).glob(f"*.pinguard-{ending}"):
        path.write_bytes(path.read_bytes()[:-9] + b"is broken")
    assert has_a_record() != is_lost
    cache.add(1)
    prune.after_a_miss(cache.folder, prune.MAX_SIZE)
    assert has_a_record() and not prune._is_due(cache.folder, prune.MAX_SIZE)


def test_a_prune_keeps_the_lists_of_the_entries_that_stay_and_no_others(cache):
    cache.add(1)
    before = set(Path(cache.folder.path).glob("*.pinguard-list"))
    cache.last_used(cache.add(2, "other.h"), hours_ago=2)
    prune.prune(cache.folder, prune.MAX_SIZE, older_than=prune.HOUR)
    assert set(Path(cache.folder.path).glob("*.pinguard-list")) == before


@pytest.mark.parametrize(
    ("measured", "seconds_ago", "added", "is_due"),
    [
        (500, 9999, 400, False),
        (940, 0, 70, True),
        (5000, 10, 100, False),
        (5000, 10, 300, True),
        (5000, 400, 1, True),
        (5000, -400, 1, True),
    ],
)
def test_when_a_cache_with_a_limit_of_1000_bytes_is_measured(cache, measured, seconds_ago, added, is_due):
    write(cache.folder.sizes_file, f"{measured} {int(time.time()) - seconds_ago}\n{added}\n")
    assert prune._is_due(cache.folder, 1000) == is_due


def test_a_miss_in_a_busy_cache_over_its_size_does_not_measure_it(cache, monkeypatch):
    for tile in range(50):
        cache.add(tile)
    prune.after_a_miss(cache.folder, max_size=1)
    monkeypatch.setattr(prune, "_size_of", lambda path: pytest.fail("it was measured again"))
    cache.folder = CacheFolder(cache.folder.path)
    cache.add(50)
    prune.after_a_miss(cache.folder, max_size=1)
    assert len(cache.kernels()) == 51


@pytest.mark.parametrize(
    ("name", "hours_ago", "stays"),
    [
        (".pinguard-0123456789ab.tmp/deep/k.o", 2, False),
        (".pinguard-0123456789ab.tmp/k.o", 0.5, True),
        ("{digest}.pinguard-lock-held", 2, False),
        ("{digest}.pinguard-manifest", 2, False),
        ("{digest}.pinguard-manifest", 0.5, True),
        ("{digest}.pinguard-list", 2, False),
        ("{digest}.pinguard-list", 0.5, True),
        ("{digest}/k.o", 2, True),
        ("notes.pinguard-list", 2, True),
    ],
)
def test_what_a_prune_takes_beside_the_kernels(cache, name, hours_ago, stays):
    old, used = cache.add(1), cache.add(2)
    name = name.format(digest="0" * 32)
    path = write(f"{cache.folder.path}/{name}", "no entry has this")
    for one in (old, name.partition("/")[0]):
        cache.last_used(one, 3 if one == old else hours_ago)
    assert prune.prune(cache.folder, max_size=1, grace=prune.HOUR).kernels == 1
    assert path.exists() == stays and cache.kernels() == {used}


def test_a_prune_counts_what_it_removes_and_follows_no_link(cache):
    theirs, left = write("theirs/large", "x" * 5000), Path(cache.folder.path, ".pinguard-0123456789ab.tmp")
    write(left / "deep/k.o", "x" * 100)
    links = left / "link", left.with_name(".pinguard-ba9876543210.tmp")
    for link in links:
        link.symlink_to(theirs.parent)
    for path in (left, links[1]):
        os.utime(path, (0, 0), follow_symlinks=False)
    assert prune.prune(cache.folder, prune.MAX_SIZE).size == 100 + len(os.fsencode(theirs.parent))
    assert theirs.exists() and not left.exists()
