"""One cache folder for many processes, and for file systems and accounts that are less than helpful."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest

from pinguard import build
from pinguard.base import lock

import standin
from support import KERNEL, cli, in_child_process, run, write

# Makes flock fail as on NFS, and makes a folder full or read-only, for every program that is started with it.
FAULTS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, name))
static int under(const char *variable, const char *path) {
  const char *top = getenv(variable);
  return top && !strncmp(path, top, strlen(top));
}
static int fail(int number) { errno = number; return -1; }
int flock(int fd, int how) { return getenv("NO_FLOCK") ? fail(ENOLCK) : REAL("flock")(fd, how); }
int mkdir(const char *path, mode_t mode) {
  return under("READ_ONLY", path) && access(path, F_OK) ? fail(EROFS) : REAL("mkdir")(path, mode);
}
int utimensat(int at, const char *path, const struct timespec *times, int flags) {
  return under("READ_ONLY", path) ? fail(EROFS) : REAL("utimensat")(at, path, times, flags);
}
int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int writes = flags & (O_WRONLY | O_RDWR);
  return writes && under("READ_ONLY", path) ? fail(EROFS) : REAL("open64")(path, flags, va_arg(rest, int));
}
ssize_t write(int fd, const void *data, size_t size) {
  char link[40], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", fd);
  if (getenv("FULL") && readlink(link, path, sizeof path - 1) > 0 && under("FULL", path)) return fail(ENOSPC);
  return ((ssize_t (*)())dlsym(RTLD_NEXT, "write"))(fd, data, size);
}
"""
RANK = """
import os, sys, pinguard
from pinguard import build
from pinguard.base import lock
if "IMPATIENT" in os.environ:  # with no flock, each rank that dies with the lock costs the others one silence
    lock._BEAT, lock._SILENCE = 0.02, 0.2
guard, way, command = pinguard.Guard(platform="a2a3"), sys.argv[1], sys.argv[2:]
try:
    if way == "cached":
        path = build.cached(guard, command, cache=os.environ["CACHE"])
    else:
        with open(f"k.{os.getpid()}", "w") as stream:
            stream.write(os.environ["TEXT"])
        os.replace(f"k.{os.getpid()}", "k.cpp")
        build.wrap(guard, command, reuse=True, check=True)
        path = "k.so"
    print(guard.load(path).pto_isa())
except pinguard.PinguardError as error:
    sys.exit(f"error: {error}")
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    top = tmp_path_factory.mktemp("faults")
    run("cc", "-std=gnu17", "-w", "-shared", "-fPIC", write(top / "f.c", FAULTS), "-o", top / "faults.so", "-ldl")
    return top / "faults.so"


class Ranks:
    def __init__(self, site, faults):
        self.site, self.cache = site, site.top / "kernels"
        self.command = [word for word in site.ccec("-shared", output="k.so") if word != "-c"]
        self.environment = {**os.environ, "LD_PRELOAD": str(faults), "CACHE": str(self.cache), "TEXT": KERNEL}

    def start(self, *more, way="cached", **variables):
        command = [sys.executable, "-c", RANK, way, *self.command, *more]
        environment = {**self.environment, "PINGUARD_EXPLAIN": "1", **{k: str(v) for k, v in variables.items()}}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=environment, start_new_session=True, **streams)

    def finish(self, ranks):
        """What each has printed, and how many compiled."""
        said = [rank.communicate(timeout=120) for rank in ranks]
        assert not any("Traceback" in error for _, error in said), said
        answers = [value.strip() or error.strip().splitlines()[-1] for value, error in said]
        return answers, sum("compiling" in error for _, error in said)


@pytest.fixture
def ranks(site, faults):
    return Ranks(site, faults)


FLOCK = pytest.mark.parametrize("variables", [{}, {"NO_FLOCK": 1}], ids=["flock", "no-flock"])


@FLOCK
def test_sixteen_ranks_get_one_compile(ranks, variables):
    assert ranks.finish([ranks.start(**variables) for _ in range(16)]) == (["40"] * 16, 1)
    assert not [path for path in ranks.cache.iterdir() if "lock" in path.name or path.name.startswith(".")]


@FLOCK
def test_ranks_that_are_killed_cost_the_others_nothing_but_time(ranks, variables):
    variables = {**variables, "IMPATIENT": 1}
    doomed = ranks.start(**variables)
    assert "compiling" in doomed.stderr.readline()  # so it has the lock
    started, choose = [doomed, *(ranks.start("-w", **variables) for _ in range(7))], random.Random(1)
    waiting = [ranks.start(**variables) for _ in range(8)]
    for rank in started:
        os.killpg(rank.pid, signal.SIGKILL)
        rank.communicate()
        time.sleep(choose.random() / 5)
    assert ranks.finish(waiting)[0] == ["40"] * 8
    assert ranks.finish([ranks.start("-w", **variables)])[0] == ["40"]


def test_a_prune_beside_the_ranks_leaves_each_a_whole_kernel_or_one_error(ranks):
    ranks.cache.mkdir()
    started = [ranks.start(f"-DN={number % 4}") for number in range(16)]
    while any(rank.poll() is None for rank in started):
        cli("prune", "--cache", ranks.cache, "--max-size", "0")
    for rank in started:
        value, error = rank.communicate()
        # The kernel may go before the check, between the check and the load, or after the load.
        is_gone = any(words in error for words in ("it is missing", "removed or replaced", "or it was replaced"))
        assert value == "40\n" or (is_gone and "Traceback" not in error), error
    assert ranks.finish([ranks.start()])[0] == ["40"]


@FLOCK
def test_ranks_that_each_rename_the_same_text_into_place_all_load_the_reused_kernel(ranks, variables):
    for _ in range(2):
        assert ranks.finish([ranks.start(way="reuse", **variables) for _ in range(4)])[0] == ["40"] * 4


def test_sync_needs_no_flock(ranks, site):
    write(site.pins, f'schema = 1\n[pins.pto-isa]\ncommit = "{site.new}"\nremotes = ["{site.isa}"]\n')
    environment = {name: value for name, value in ranks.environment.items() if name != "PTO_ISA_ROOT"}
    assert site.new in cli("sync", env={**environment, "NO_FLOCK": "1"}).stdout


def test_a_read_only_cache_serves_hits_from_any_folder_and_says_what_differed(ranks, site):
    ranks.command[ranks.command.index("k.cpp")] = os.path.abspath("k.cpp")
    write("k.cpp", KERNEL + '#include "more.h"\n')
    write("more.h", "")
    ranks.finish([ranks.start("-DTILE=1")])
    site.env.chdir(write("elsewhere/file", "").parent)
    assert ranks.finish([ranks.start("-DTILE=1", READ_ONLY=ranks.cache)]) == (["40"], 0)
    (other_flag,), _ = ranks.finish([ranks.start("-DTILE=2", READ_ONLY=ranks.cache)])
    assert "has -DTILE=2 where its nearest entry has -DTILE=1" in other_flag and "read-only" in other_flag
    write("../more.h", "// edited")
    assert "more.h changed" in ranks.finish([ranks.start("-DTILE=1", READ_ONLY=ranks.cache)])[0][0]


def test_a_full_cache_gives_one_error_and_keeps_what_it_has(ranks):
    ranks.finish([ranks.start()])
    before = sorted(ranks.cache.iterdir())
    (error, hit), _ = ranks.finish([ranks.start("-DNEW", FULL=ranks.cache), ranks.start(FULL=ranks.cache)])
    assert "no space left" in error and hit == "40" and sorted(ranks.cache.iterdir()) == before


@pytest.mark.parametrize("way", ["cached", "reuse"])
def test_a_full_home_folder_stops_no_compile(ranks, way):
    assert ranks.finish([ranks.start(way=way, FULL=os.environ["XDG_CACHE_HOME"])]) == (["40"], 1)


def test_all_is_as_open_as_the_folder_whatever_the_umask(site):
    cache = site.top / "kernels"
    cache.mkdir()
    cache.chmod(0o2775)
    path = cli("cached", "--platform", "a2a3", "--cache", cache, "--", *site.ccec(), umask=0o077).stdout.strip()
    assert Path(path).parent.stat().st_mode & 0o2777 == 0o2775
    assert all(one.stat().st_mode & 0o044 == 0o044 for one in cache.rglob("*"))


def is_starting_a_process(thread):
    frames = traceback.walk_stack(sys._current_frames()[thread.ident])
    return any(frame.f_code is subprocess.Popen.__init__.__code__ for frame, _ in frames)


@in_child_process
def test_a_fork_during_another_threads_compile_gets_the_kernel(site):
    started, go_on = site.top / "started", site.top / "go on"
    wait = f'case "$*" in *k.cpp*) touch "{started}"; until [ -e "{go_on}" ]; do sleep 0.01; done;; esac'
    compiler = write(site.top / "bin/g++", f'#!/bin/sh\n{wait}\nexec /usr/bin/g++ "$@"\n', executable=True)
    write("k.cpp", 'extern "C" int value() { return 1; }\n')
    ask = lambda: build.cached(site.guard(), [compiler, "-shared", "k.cpp", "-o", "k.so"], cache="kernels")  # noqa: E731
    thread = threading.Thread(target=ask)
    thread.start()
    # A fork while Popen still starts the compiler would keep one of its pipes open, and so stall the thread.
    while not started.exists() or is_starting_a_process(thread):
        time.sleep(0.01)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(standin.call(ask(), "value")[0] + 41)
    go_on.touch()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


def test_a_lock_whose_file_cannot_be_made_holds_nobody_up(tmp_path):
    with lock.locked(str(tmp_path / "no such folder/lock")), lock.locked(str(tmp_path / "no such folder/lock")):
        assert list(tmp_path.iterdir()) == []
