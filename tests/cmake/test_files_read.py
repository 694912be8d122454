"""The sources that a configure read, and when it has to be done again because of them."""

import os
import time
from pathlib import Path

import pytest
from fake_disk import FakeDisk

from pinguard.base import state
from pinguard.base.disk import Disk, watch_on
from pinguard.cmake import files_read
from pinguard.cmake.build_folder import Folder
from pinguard.freshness.record import NAMED, SOURCE, describe
from pinguard.freshness.sources import Sources

import standin
from support import write

NAMES = ("CMakeLists.txt", "my cmake/a$b.cmake", "other.cmake", "build/made.cmake")
MAKE = """set(CMAKE_MAKEFILE_DEPENDS
  "{top}/CMakeLists.txt"
  "{top}/my cmake/a$b.cmake"
  "{top}/other.cmake"
  "made.cmake"
  "gone.cmake"
  )
set(CMAKE_MAKEFILE_OUTPUTS
  "CMakeFiles/Makefile.cmake"
  )
"""
RULE = ": RERUN_CMAKE | {top}/CMakeLists.txt {top}/my$ cmake/a$$b.cmake {top}/other.cmake made.cmake gone.cmake\n"
LISTS = {
    "CMakeFiles/Makefile.cmake": MAKE,
    "build.ninja": "build all: phony build.ninja\nbuild build.ninja" + RULE,
    "CMakeFiles/common.ninja": "build build-Debug.ninja build-Release.ninja" + RULE,  # of multi-config Ninja
}


def generate(rules):
    write(f"build/{rules}", LISTS[rules].format(top=os.getcwd()))
    for name in NAMES:
        edit(name, "before")


def edit(name, text="edited"):
    """Keeps the size and the date."""
    standin.write(Path(name).absolute(), text)


def configure(writes=()):
    folder = Folder("build")
    os.makedirs(folder.path, exist_ok=True)
    watch_on(NAMES)
    began = max(os.stat(name).st_ctime_ns for name in NAMES) + 1
    state.save(folder.configure_time, began)
    for name in writes:
        edit(name, str(time.time_ns()))


def current():
    """The names of the files that count, or None if the configure does not."""
    sources = Sources(os.getcwd(), ("CMakeLists.txt", "my cmake", "build"), "", os.path.abspath("build"))
    found = files_read.current(Folder("build"), sources, Disk())
    return None if found is None else sorted(os.path.relpath(file.path) for file in found)


@pytest.mark.parametrize("rules", LISTS)
def test_each_generators_list_is_read(rules):
    generate(rules)
    assert list(map(os.path.relpath, files_read.listed_by_cmake(os.path.abspath("build")))) == list(NAMES)


@pytest.mark.parametrize(
    ("change", "still_counts"),
    [
        pytest.param(lambda: edit("CMakeLists.txt", "before"), True, id="the same content"),
        pytest.param(lambda: edit("other.cmake"), True, id="no source"),
        pytest.param(lambda: edit("build/made.cmake"), True, id="in the build folder"),
        pytest.param(lambda: edit("my cmake/a$b.cmake"), False, id="an edit"),
        pytest.param(lambda: os.unlink("my cmake/a$b.cmake"), False, id="a removal"),
        pytest.param(lambda: os.unlink(Folder("build").configure_time), False, id="the time is lost"),
    ],
)
def test_a_change_after_the_first_probe(change, still_counts):
    generate("build.ninja")
    configure()
    assert current() == list(NAMES[:2])
    change()
    assert current() == (list(NAMES[:2]) if still_counts else None)


@pytest.mark.parametrize(
    ("written_next", "counted"),
    [([], list(NAMES[:2])), ([NAMES[1]], [NAMES[0]]), ([NAMES[0]], None)],
    ids=["an edit", "its own product", "an edit of another file"],
)
def test_a_file_that_is_written_during_a_configure(written_next, counted):
    generate("build.ninja")
    configure(writes=[NAMES[1]])
    assert current() is None and current() is None
    configure(writes=written_next)
    assert current() == counted


@pytest.mark.parametrize(
    ("change", "still_counts"),
    [
        pytest.param(lambda disk: disk.touch("/p/a.cmake"), True, id="a touch"),
        pytest.param(lambda disk: disk.write("/p/b.cmake", "new"), True, id="another file"),
        pytest.param(lambda disk: disk.write("/p/a.cmake", "two", mtime=1), False, id="an edit with an old date"),
        pytest.param(lambda disk: disk.remove("/p"), False, id="its folder is gone"),
    ],
)
def test_a_file_that_counts_is_compared_by_content_and_saved_with_its_new_stat(change, still_counts):
    folder, disk = Folder("build"), FakeDisk({"/p/a.cmake": "one"})
    os.makedirs(folder.path)
    state.save(folder.configure_time, 1)
    state.save(folder.files_read, files_read.FilesRead(1, frozenset(), (describe("/p/a.cmake", NAMED, SOURCE, disk),)))
    change(disk)
    today = (describe("/p/a.cmake", NAMED, SOURCE, disk.look()),)
    assert files_read.current(folder, Sources("/p", (".",), ""), disk.look()) == (today if still_counts else None)
    assert (state.load(folder.files_read, files_read.FilesRead).files == today) == still_counts
