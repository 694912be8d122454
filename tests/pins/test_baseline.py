"""Telling later whether a pin has moved since it was observed."""

import os
import sys
import time

import pytest

from pinguard.base.disk import Disk, is_newer, lstat, watch_on
from pinguard.freshness.check import Conditions, check
from pinguard.freshness.record import Search
from pinguard.pins.baseline import has_moved
from pinguard.pins.toolchain import Toolchain
from pinguard.steps.recorder import Recorder
from pinguard.steps.runner import Ran

from support import run, write

COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE


def baseline_of(site, name):
    toolchain = Toolchain({})
    toolchain.observe(site.guard()._scope.pins.declared(name))
    [baseline] = toolchain.baselines.values()
    return baseline


def test_a_link_that_moved_and_came_back_has_moved(site):
    baseline = baseline_of(site, "cann")
    assert not has_moved(baseline)
    site.link_cann("9.1.0")
    site.link_cann("9.0.0")
    assert has_moved(baseline)


def test_so_has_a_header_that_changed_and_changed_back_but_not_a_repository_that_was_packed(site):
    baseline = baseline_of(site, "pto-isa")
    run("git", "-C", site.isa, "gc", "--quiet")
    assert not has_moved(baseline)
    site.edit_isa(41)
    site.edit_isa(40)
    assert has_moved(baseline)


def test_a_watch_waits_until_the_next_write_would_show():
    path = str(write("new", "1"))
    watch_on([path])
    assert lstat(path).time_to_settle() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_step_waits_until_a_write_is_dated_after_its_start():
    """Linux dates files by a clock that lags by some milliseconds."""
    for _ in range(20):
        time.sleep(0.001)
        recorder = Recorder("output", None, None, {}, {})
        recorder.start()
        assert time.clock_gettime_ns(COARSE_CLOCK) > recorder.started  # newer kernels date a file more finely
        assert is_newer(str(write("written", "")), recorder.started)


def test_a_header_that_appears_during_a_step_counts_as_new_afterwards():
    source, header = str(write("k.c", "#include <t.h>\n")), str(write("second/t.h", ""))
    write("k.o", "code")
    recorder = Recorder(os.path.abspath("k.o"), None, None, {}, {})
    watch_on(["k.o"])
    recorder.started = time.time_ns()
    recorder.start()
    write("first/t.h", "too late")
    ran = Ran(None, recorder.started, headers=[source, header])
    searched = recorder.search(ran, Search(folders=tuple(map(os.path.abspath, ("first", "second")))))
    now = Conditions({}, "", "command")
    assert (
        str(check(recorder.take({}, ran, searched).record(os.path.abspath("k.o"), now), now, Disk()).reason)
        == "first/t.h appeared"
    )
