import os
import shutil
import tempfile
from pathlib import Path

import pytest

from pinguard import build

import standin
from support import write


def printing(text):
    return f"#!/bin/sh\necho '{text}'\n"


def finding(site):
    [found] = build.check(site.guard()).findings
    return found


@pytest.mark.parametrize("name", ["ptoas", "ptoas.sh", "bin/ptoas"])
@pytest.mark.parametrize(("version", "pin"), [("0.55", "v0.61"), ("0.9", ">=0.10")])
def test_an_off_pin_ptoas_in_each_layout(site, name, version, pin):
    shutil.rmtree(site.ptoas)
    write(site.ptoas / name, printing(f"ptoas {version}"), executable=True)
    if name != "ptoas":
        (site.ptoas / "ptoas").mkdir()
    site.pin(ptoas=pin)
    found = finding(site)
    assert (found.code, found.found, found.expected) == ("off-pin", version, pin.lstrip("v"))


def test_ptoas_on_path(site):
    site.env.delenv("PTOAS_ROOT")
    assert finding(site).code == "unverified"
    site.env.setenv("PATH", f"{site.ptoas}/ptoas/bin:{os.environ['PATH']}")
    assert build.check(site.guard()).ok


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (printing("ptoas unknown"), "'ptoas unknown'"),
        (printing("ptoas vmi 0.1.6"), "'ptoas vmi 0.1.6'"),
        ("#!/bin/sh\necho 'libMLIR.so: cannot open' >&2; exit 127", "status 127: libMLIR.so"),
        ("#!/bin/sh\nsleep 600", "did not answer within"),
        ("#!/bin/sh\nyes", "more than 1 MiB"),
        ("#!/no/such/interpreter", "cannot be run"),
    ],
)
def test_a_ptoas_that_gives_no_version(site, script, cause):
    site.env.setattr("pinguard.base.process.TIME_LIMIT", 0.5 if "sleep" in script else 20)
    write(site.ptoas / "ptoas.sh", script, executable=True)
    found = finding(site)
    assert found.code == "unverified" and cause in found.reason


def test_what_ptoas_writes_for_itself_does_not_make_it_be_asked_again(site):
    write(site.ptoas / "ptoas.sh", f"#!/bin/sh\necho 'ptoas 0.57' | tee -a {site.ptoas}/history\n", executable=True)
    assert all(build.check(site.guard()).ok for _ in range(3))
    assert (site.ptoas / "history").read_text() == "ptoas 0.57\n"


@pytest.mark.parametrize("route", ["inside", "absolute", "parent", "variable"])
def test_a_swap_behind_an_unchanged_script_is_noticed(site, route):
    root = site.ptoas if route == "inside" else standin.make_ptoas(site.top / "real", "0.57")
    site.env.setenv("REAL", str(root))
    spelled = {"absolute": root, "parent": '$(dirname "$0")/../real', "variable": "$REAL"}
    if route in spelled:
        write(site.ptoas / "ptoas.sh", f'#!/bin/sh\nexec "{spelled[route]}/ptoas/bin/ptoas" "$@"\n', executable=True)
    assert build.check(site.guard()).ok
    standin.make_ptoas(root, "0.58")
    assert finding(site).found == "0.58"


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_file_in_shared_memory_is_watched_though_it_lies_among_the_devices(site):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        real = write(Path(folder) / "real.sh", printing("ptoas 0.57"))
        write(site.ptoas / "ptoas.sh", f'#!/bin/sh\nsh {real} "$@"\n', executable=True)
        assert build.check(site.guard()).ok
        write(real, printing("ptoas 0.58"))
        assert finding(site).found == "0.58"


@pytest.mark.parametrize(
    ("version", "pin", "ok"),
    [
        ("0.58rc1", ">=0.58", False),
        ("0.58b1", ">=0.58", False),
        ("0.58rc1", ">=0.57", True),
        ("0.59.dev3", ">= v0.58, !=0.60", True),
        ("0.58rc1", "0.58.0rc1", True),
        ("0.58.0", "0.58", True),
    ],
)
def test_versions_are_ordered_by_pep_440(site, version, pin, ok):
    write(site.ptoas / "ptoas.sh", printing(f"ptoas {version}"), executable=True)
    site.pin(ptoas=pin)
    assert [found.code for found in build.check(site.guard()).findings] == ([] if ok else ["off-pin"])
