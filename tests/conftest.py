import hashlib
import os
import random
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

import programs  # noqa: E402
import standin  # noqa: E402
import support  # noqa: E402

standin.CXX = programs.find(Path(standin.CXX).name) or standin.CXX  # never a ccache that poses as one

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")

_OUTSIDE = (
    "ASCEND_",
    "ATB_",
    "PTO",
    "PINGUARD_WAIVE",
    "PINGUARD_PYTHON",
    "CCACHE_",
    "SCCACHE_",
    "GIT",
    "MAKE",
    "CMAKE_",
)


# The seed of the tests' order. It is kept in the environment so that xdist's workers, which must agree, inherit it.
SEED = os.environ.setdefault("PINGUARD_TEST_ORDER", str(random.randrange(1_000_000)))
SEED_NOTICE = f"Tests are shuffled. To repeat this order, set PINGUARD_TEST_ORDER={SEED}"


def _alternate_generators(items):
    """Of two cases that differ only in their generator, marks one as exhaustive.

    Which one depends on the test's name, and alternates from one pair of that test to the next.
    """
    tests = {}
    for item in items:
        takes_generator = {"every_cmake", "both_generators"} & set(item.fixturenames)
        if takes_generator and not item.get_closest_marker("exhaustive"):
            rest_of_id = re.sub(r"\b(Ninja|make)\b", "", item.callspec.id)
            tests.setdefault(item.originalname, {}).setdefault(rest_of_id, []).append(item)
    for name, pairs in tests.items():
        for turn, pair in enumerate(pairs.values(), start=zlib.crc32(name.encode())):
            if len(pair) == 2 and not pair[0].get_closest_marker("each_generator"):
                pair[turn % 2].add_marker("exhaustive")


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    _alternate_generators(items)
    # Sorted by a hash, any selection of the tests keeps the order that it has in the whole suite.
    items.sort(key=lambda item: hashlib.sha256(f"{SEED} {item.nodeid}".encode()).digest())


def pytest_sessionstart(session):
    """Says the seed at once, for a run that never ends. -q would hide a report header."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        reporter.write_line(SEED_NOTICE)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(SEED_NOTICE)
    if path := os.environ.get("PINGUARD_TEST_LIST_SKIPPED"):  # `pytest @FILE` runs the tests on this list
        Path(path).write_text("".join(f"{report.nodeid}\n" for report in terminalreporter.stats.get("skipped", ())))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("PINGUARD_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"PINGUARD_TEST_NO_SKIPS is set: {report.longrepr}"


@pytest.fixture(scope="session", autouse=True)
def private_path(tmp_path_factory):
    """Sets the PATH that programs.py describes, for fixtures of every scope. Gives the folder that `need` fills."""
    basic, declared = tmp_path_factory.mktemp("basic"), tmp_path_factory.mktemp("declared")
    programs.link(basic, (*programs.BASIC, *programs.BUILD_TOOLS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(map(str, (Path(sys.executable).parent, basic, declared))))
        patch.setenv("PINGUARD_TEST_DECLARED", str(declared))
        for name in ("CC", "CXX"):
            patch.delenv(name, raising=False)
        yield declared


@pytest.fixture(autouse=True)
def has_only_what_it_declares(private_path):
    def forget():
        for link in private_path.iterdir():
            link.unlink()

    forget()  # what a fixture of a wider scope has declared, since only its first test would get that
    yield
    forget()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith((*_OUTSIDE, "MFLAGS", "PRE_COMMIT", "NO_COLOR", "LD_LIBRARY_PATH")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("PINGUARD_SYSFS", str(tmp_path / "sys"))  # no chip, unless the test makes one
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def throw_away(tmp_path_factory):
    """Removes a folder while the next test runs, since that is mostly waiting for the disk."""
    trash, running, rm = tmp_path_factory.mktemp("trash"), [], programs.find("rm")

    def throw(folder):
        running[:] = [one for one in running if one.poll() is None]
        command = [rm, "-rf", folder.rename(trash / folder.name)]
        running.append(subprocess.Popen(command, cwd="/", env={}, stderr=subprocess.DEVNULL))

    yield throw
    for one in running:
        one.wait()


@pytest.fixture(autouse=True)
def keeps_files_only_after_a_failure(request, tmp_path, throw_away):
    """The whole suite's files take a minute to remove once they have reached the disk, so each test removes its own.

    The empty folder stays. pytest's `tmp_path_retention_policy` would remove it too, and give its name to a later test,
    which could then meet what pinguard remembers in this process about those paths.
    """
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed == failures and tmp_path.exists() and any(tmp_path.iterdir()):
        throw_away(tmp_path)
        tmp_path.mkdir()


def _mapped_files(folder):
    maps = Path("/proc/self/maps")
    lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
    return {line[line.index("/") :] for line in lines if f" {folder}/" in line}


@pytest.fixture(autouse=True)
def leaves_no_library_loaded(tmp_path_factory):
    before = _mapped_files(tmp_path_factory.getbasetemp())
    yield
    left = _mapped_files(tmp_path_factory.getbasetemp()) - before
    if left:
        message = f"the test left {sorted(left)} in pytest's process: decorate it with @in_child_process"
        pytest.fail(message, pytrace=False)


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    top = tmp_path_factory.mktemp("toolchain")
    commits = standin.make_pto_isa(top / "pto-isa")
    for version, value in (("9.0.0", 900), ("9.1.0", 910)):
        home = standin.make_cann(top / f"cann-{version}", version, value)
        shutil.copytree(support.ROOT / "tests/miniature", home / "compiler/tikcpp/ascendc_kernel_cmake")
    standin.make_ptoas(top / "ptoas", "0.57")
    standin.relink(top / "cann", "cann-9.0.0")
    return top, commits


@pytest.fixture
def make_site(template, tmp_path, monkeypatch):
    def make(name="site"):
        top, commits = template
        shutil.copytree(top, tmp_path / name, symlinks=True)
        return support.Site(tmp_path / name, commits, monkeypatch)

    return make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture(params=[("cmake", "Ninja"), ("cmake", "make"), ("3.16", "Ninja"), ("3.16", "make")], ids="-".join)
def every_cmake(request):
    return support.Tools(support.old_cmake() if request.param[0] == "3.16" else "cmake", request.param[1])


@pytest.fixture(params=["Ninja", "make"])
def both_generators(request):
    return support.Tools("cmake", request.param)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """pinguard's own wheel, built from a copy of the checkout."""
    top = tmp_path_factory.mktemp("wheel")
    support.copy_checkout(top / "source")
    support.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", top, top / "source")
    return next(top.glob("pinguard-*.whl"))


@pytest.fixture
def sccache(tmp_path, monkeypatch):
    support.need("sccache")
    monkeypatch.setenv("SCCACHE_DIR", str(tmp_path / "sccache"))
    monkeypatch.setenv("SCCACHE_SERVER_PORT", str(support.free_port()))
    subprocess.run(["sccache", "--start-server"], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def counts():
        rows = dict(
            line.rsplit(None, 1) for line in support.run("sccache", "--show-stats").stdout.splitlines() if " " in line
        )
        support.run("sccache", "--zero-stats")
        return int(rows["Cache hits"]), int(rows["Cache misses"])

    yield counts
    support.run("sccache", "--stop-server")
