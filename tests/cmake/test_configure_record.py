"""Which changes among the project's files make the build start over."""

import os
import time
from pathlib import Path

import pytest

from pinguard.base.disk import watch_on
from pinguard.cmake import configure_record
from pinguard.cmake.build_folder import Folder, listed_by_cmake
from pinguard.cmake.configure_record import ConfigureCheck
from pinguard.cmake.origins import Origins
from pinguard.freshness.record import DONE
from pinguard.freshness.sources import Sources

import standin
from support import write

READ = ("CMakeLists.txt", "my cmake/a$b.cmake", "build/made.cmake")
LISTED = ("src/k.cpp", "src/k.h", "src/version.h", "src/tile.txt", "src/README.md")
MAKE = """set(CMAKE_MAKEFILE_DEPENDS
  "{top}/CMakeLists.txt"
  "{top}/my cmake/a$b.cmake"
  "made.cmake"
  "gone.cmake"
  )
set(CMAKE_MAKEFILE_OUTPUTS
  "CMakeFiles/Makefile.cmake"
  )
"""
RULE = ": RERUN_CMAKE | {top}/CMakeLists.txt {top}/my$ cmake/a$$b.cmake made.cmake gone.cmake\n"
LISTS = {
    "CMakeFiles/Makefile.cmake": MAKE,
    "build.ninja": "build all: phony build.ninja\nbuild build.ninja" + RULE,
    "CMakeFiles/common.ninja": "build build-Debug.ninja build-Release.ninja" + RULE,  # of multi-config Ninja
}


def edit(name, text="edited"):
    """Keeps the date."""
    standin.write(Path(name).absolute(), text)


def generate(rules="build.ninja", cmake="file(STRINGS ${here}/version.h lines)"):
    write(f"build/{rules}", LISTS[rules].format(top=os.getcwd()))
    for name in (*READ, *LISTED, "build/CMakeFiles/pinguard/config.json", "build/CMakeFiles/pinguard/records/one"):
        edit(name, "before")
    edit("CMakeLists.txt", cmake)


def look(configured_since=None):
    known = Origins(watched_by_cmake=frozenset(listed_by_cmake(os.path.abspath("build"))))
    return ConfigureCheck(
        Folder("build"), Sources(os.getcwd(), ("src",), "", os.path.abspath("build")), known, configured_since
    )


def configure(writes=()):
    """One that starts over. Returns what the next probe says."""
    folder = Folder("build")
    watch_on([*READ, *LISTED])
    began = time.time_ns()
    look().begin_a_new_record(began, DONE)
    watch_on([folder.configure])
    for name in writes:
        edit(name, str(time.time_ns()))
    return reason(began)


def reason(configured_since=None):
    return str(look(configured_since).reason_to_start_over() or "")


@pytest.mark.parametrize("rules", LISTS)
def test_each_generators_list_is_read(rules):
    generate(rules)
    assert list(map(os.path.relpath, listed_by_cmake(os.path.abspath("build")))) == list(READ)


@pytest.mark.parametrize(
    ("change", "name", "what"),
    [
        (edit, "my cmake/a$b.cmake", "changed"),
        (os.unlink, "my cmake/a$b.cmake", "is gone"),
        (os.utime, "CMakeLists.txt", ""),
        (edit, "build/made.cmake", ""),
        (edit, "other.cmake", ""),
        (edit, "src/tile.txt", "changed"),
        (os.unlink, "src/tile.txt", "went missing"),
        (edit, "src/version.h", "changed"),
        (edit, "src/k.h", ""),
        (edit, "src/k.cpp", ""),
        (edit, "src/README.md", ""),
        (edit, "src/deep/new.cpp", "appeared"),
        (os.unlink, "src/k.cpp", "went missing"),
    ],
)
def test_a_change_after_the_first_probe(change, name, what):
    generate()
    assert configure() == ""
    change(name)
    assert reason() == (what and f"{name} {what}")


@pytest.mark.parametrize(
    ("cmake", "counted"),
    [
        ('FILE(READ "../src/k.h" text)', "src/k.h"),
        ("set(header src/k.h)\nfile(READ ${header} text)\nadd_library(k src/k.cpp)", "src/k.h"),
        ("file(READ ${top}/other/k.h text)\nfile(GLOB all src/k.h)", ""),
    ],
)
def test_which_listed_files_cmake_opens_by_name(cmake, counted):
    generate(cmake=cmake)
    found = configure_record.files_read(["CMakeLists.txt"], Sources(".", ("src",), ""), LISTED)
    assert found[1:] == ([f"./{counted}"] if counted else [])


@pytest.mark.parametrize("name", [READ[1], "src/tile.txt"])
@pytest.mark.parametrize(
    ("written_next", "counts"), [("", True), ("itself", False)], ids=["an edit", "its own product"]
)
def test_a_file_that_is_written_during_a_configure(name, written_next, counts):
    generate()
    assert configure(writes=[name]) == reason() == f"{name} changed"
    assert configure(writes=[name] if written_next else []) == ""
    edit(name)
    assert bool(reason()) == counts
