"""What a record takes for the same file."""

import os
import types

import pytest

from pinguard.base import program_version
from pinguard.base.disk import Disk
from pinguard.freshness.record import INCLUDED, LINKED, NAMED, OTHER, SYSTEM, again, describe

import standin

LARGE = "#" * program_version.LARGE


@pytest.mark.parametrize("field", ["st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"])
def test_a_file_in_the_next_image_is_read_if_any_part_of_its_stat_differs(tmp_path, monkeypatch, field):
    """A squashfs image numbers its inodes from 1, and SOURCE_DATE_EPOCH gives each file that date as its ctime too."""
    path, real_stat = str(standin.write(tmp_path / "tile.h", "1")), os.lstat
    in_the_image = types.SimpleNamespace(st_mode=0o100444, st_dev=7, st_ino=2, st_size=1, st_mtime_ns=0, st_ctime_ns=0)
    monkeypatch.setattr(os, "lstat", lambda name, **more: in_the_image if name == path else real_stat(name, **more))
    file = describe(path, INCLUDED, OTHER, Disk())
    standin.write(tmp_path / "tile.h", "22")
    assert again(file, Disk()) == file
    setattr(in_the_image, field, getattr(in_the_image, field) + 1)
    assert again(file, Disk()).digest != file.digest


@pytest.mark.parametrize(
    ("role", "owner", "padding"),
    [(INCLUDED, SYSTEM, ""), (LINKED, SYSTEM, LARGE), (NAMED, "cann", LARGE), (NAMED, OTHER, LARGE)],
    ids=["a system header", "a large system library", "a pin's large program", "another large program"],
)
def test_a_tools_file_counts_by_its_content_and_not_by_its_date(tmp_path, role, owner, padding):
    def installed(text, date):
        path = standin.write(tmp_path / "tool", padding + text, executable=True)
        os.utime(path, (date, date))
        return describe(str(path), role, owner, Disk()).digest

    assert installed("1", 1000) == installed("1", 2000) != installed("2", 2000)


def test_a_large_program_is_read_once(tmp_path, monkeypatch):
    path = str(standin.write(tmp_path / "ccec", LARGE + "1", executable=True))
    first = describe(path, NAMED, OTHER, Disk())
    monkeypatch.setattr(program_version, "_content_digest", lambda path: pytest.fail("it was read again"))
    assert describe(path, NAMED, OTHER, Disk()).digest == first.digest
