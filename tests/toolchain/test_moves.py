"""Telling later whether a pin has moved since it was observed."""

import os
import time

from pinguard.steps.recorder import Recorder
from pinguard.system.watch import Watch, is_newer, is_settled
from pinguard.toolchain.moves import has_moved
from pinguard.toolchain.observe import Toolchain

from support import run, write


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
    Watch().add(path)
    assert is_settled(os.stat(path).st_ctime_ns)


def test_a_step_waits_until_a_write_is_dated_after_its_start():
    """Linux dates files by a clock that lags by some milliseconds."""
    for _ in range(20):
        time.sleep(0.001)
        recorder = Recorder("output", None, None)
        recorder.start()
        assert is_newer(str(write("written", "")), recorder.started)
