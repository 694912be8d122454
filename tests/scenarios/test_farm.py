"""Several checkouts, shared caches, and many processes and threads at once."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pinguard
from pinguard import build

import standin
from support import CCACHE, ccache_counts, codes, free_port, in_child_process, need, write


@pytest.fixture
def redis(tmp_path):
    need("redis-server", "ccache")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert any("Ready to accept" in line for line in server.stdout)
        yield f"redis://127.0.0.1:{port}"
        server.terminate()


def test_two_checkouts_share_hits_through_redis_and_a_moved_pin_gets_none(make_site, redis):
    folders = []
    for name, expected in (("one", (0, 3)), ("deeper/two", (3, 0))):
        site = make_site(name)
        for variable, value in (("DIR", site.top / "ccache"), ("BASEDIR", site.top), ("REMOTE_STORAGE", redis)):
            site.env.setenv(f"CCACHE_{variable}", str(value))
        site.env.setenv("CCACHE_COMPILERCHECK", "content")
        folders.append(site.configure(*CCACHE))
        ccache_counts()
        folders[-1].build()
        assert ccache_counts() == expected
    for name in ("libhost_runtime.so", "add.elf"):
        assert pinguard.read_stamps(folders[0].path / name) == pinguard.read_stamps(folders[1].path / name)
    site.move_isa()
    folders[1].build()
    assert ccache_counts() == (0, 2)  # the third read nothing of pto-isa, and is restamped
    assert folders[1].values()[0::3] == (48, 48)


@pytest.mark.exhaustive
def test_two_checkouts_share_hits_through_sccache_and_a_moved_pin_gets_none(make_site, sccache):
    for name, expected in (("one", (0, 2)), ("deeper/two", (2, 0))):
        site = make_site(name)
        folder = site.configure("-DCMAKE_CXX_COMPILER_LAUNCHER=sccache", "-DPLATFORM=a5sim")
        sccache()
        folder.build()
        assert sccache() == expected
    site.move_isa()
    folder.build()
    assert sccache() == (0, 1)
    assert folder.value() == 48


def test_wrap_keeps_toolchains_apart_in_sccache(site, sccache):
    command = ["sccache", "c++", "-c", write("k.cpp", "int k;"), "-o", "k.o"]
    for move, expected in ((lambda: None, (0, 1)), (site.move_isa, (0, 1)), (lambda: site.move_isa(site.old), (1, 0))):
        move()
        build.wrap(site.guard(), command, check=True)
        assert sccache() == expected
        site.guard().require("k.o")


def test_wrap_keeps_the_users_ccache_settings_and_its_hard_links_whole(site, tmp_path):
    need("ccache")
    extra = write(tmp_path / "extra", "one")
    write(tmp_path / "ccache/ccache.conf", f"extra_files_to_hash = {extra}\nhard_link = true\n")
    for change, expected in ((None, (0, 1)), (None, (1, 0)), ("two", (0, 1))):
        if change:
            write(extra, change)
        build.wrap(site.guard(), ["ccache", *site.ccec()], check=True)
        assert ccache_counts() == expected
        assert len(pinguard.read_stamps("k.o")) == 1


def test_sixteen_wraps_at_once_lose_nothing_and_ask_ptoas_once(site):
    log = site.top / "asked.log"
    script = (site.ptoas / "ptoas.sh").read_text().replace("exec", f"echo >> {log}\nexec")
    standin.write(site.ptoas / "ptoas.sh", script, executable=True)
    wrap = [sys.executable, "-m", "pinguard", "wrap", "--platform", "a2a3", "--"]
    processes = [subprocess.Popen([*wrap, *site.ccec(f"-DN={n}", output=f"k{n}.o")]) for n in range(16)]
    assert [process.wait() for process in processes] == [0] * 16
    assert log.read_text() == "\n"
    for n in range(16):
        assert f"-DN={n}" in pinguard.read_stamps(f"k{n}.o")[0]["flags"]
    site.guard().require(*site.project.glob("k*.o"))
    assert not list(site.project.glob(".*"))


@in_child_process
def test_threads_share_one_guard(site):
    old = site.kernel("old.o")
    site.move_isa()
    good, guard = site.library(), site.guard()

    def work(turn):
        time.sleep(0)
        if turn % 50 == 0:
            return guard.load(good).pto_isa()
        return codes(guard.verify(*[(good,), (old,), (good, old.read_bytes())][turn % 3]))

    expected = [set(), {("stale", "pto-isa")}, {("stale", "pto-isa"), ("mixed", "pto-isa")}]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(900))) == [expected[n % 3] if n % 50 else 48 for n in range(900)]
