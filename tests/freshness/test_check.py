"""`check`, on a fake disk. Each row changes one thing, and says what must follow for each sort of asker."""

import pytest
from fake_disk import FakeDisk

from pinguard.base import state
from pinguard.base.disk import UNSETTLED, Disk
from pinguard.freshness import rivals
from pinguard.freshness.check import FOREIGN, FRESH, RERUN, RESTAMP, Conditions, check
from pinguard.freshness.reasons import Why, because
from pinguard.freshness.record import (
    EMBEDDED,
    FAILED,
    INCLUDED,
    NAMED,
    OTHER,
    RUNNING,
    SEARCHED,
    SOURCE,
    STAMPS,
    STEP,
    SYSTEM,
    WRITTEN,
    Install,
    Record,
    Search,
    again,
    describe,
)

import standin

LONG_AGO = 1
FILES = {
    "src/k.cpp": (INCLUDED, SOURCE, '#include <pto/isa.hpp>\n#include "made.h"\n#include <libc.h>\n'),
    "isa/include/pto/isa.hpp": (INCLUDED, "pto-isa", "#define ISA 1\n"),
    "src/made.h": (INCLUDED, STEP, "#define MADE 1\n"),
    "src/made.h.pinguard.json": (STAMPS, STEP, "{}"),
    "usr/libc.h": (INCLUDED, SYSTEM, "int puts();\n"),
    "image.o": (EMBEDDED, STEP, "kernel"),
    "flags.rsp": (NAMED, OTHER, "-O2"),
    "isa-flags.rsp": (NAMED, OTHER, "-g"),  # its path begins like the checkout's, and must not move with it
}


class World:
    """A step that has just ended. Every file has the same old date, and an edit keeps that."""

    def __init__(self):
        top = self.top = "/work-tree"
        self.files = FakeDisk()
        for name, (_, _, text) in FILES.items():
            self.write(name, text)
        self.write("out/k.o", "code")
        self.write("out/k.dwo", "debug")
        toolchain = {
            "pto-isa": Install("aaa", "a", True, f"{top}/isa", f"{top}/isa"),
            "cann": Install("9.0.0", "b900", False, f"{top}/cann", f"{top}/cann-9.0.0"),
            "ptoas": Install("0.57", "57", False, f"{top}/ptoas", f"{top}/ptoas"),
        }
        self.now = Conditions(toolchain, "settings", "command")
        disk = self.files.look()
        inputs = [describe(f"{top}/{name}", role, owner, disk) for name, (role, owner, _) in FILES.items()]
        where = Search(folders=(f"{top}/first", f"{top}/isa/include", f"{top}/last"))
        found = rivals.find(where, [file.path for file in inputs if file.role == INCLUDED], disk)
        self.record = Record(
            describe(f"{top}/out/k.o", WRITTEN, STEP, disk),
            command="command",
            toolchain={**toolchain, "ptoas": None},
            settings="settings",
            inputs=(*inputs, *(describe(folder, SEARCHED, OTHER, disk) for folder in found.searched)),
            search=where,
            side_files=(describe(f"{top}/out/k.dwo", WRITTEN, STEP, disk),),
        )

    def write(self, name, text):
        self.files.write(f"{self.top}/{name}", text, mtime=LONG_AGO)

    def read(self, name):
        return self.files.look().read(f"{self.top}/{name}").decode()

    def touch(self, name):
        self.files.touch(f"{self.top}/{name}")

    def remove(self, name):
        self.files.remove(f"{self.top}/{name}")

    def install(self, name, **fields):
        before = self.now.toolchain.get(name) or Install("1", "1", False, "/new", "/new")
        self.now = self.now._replace(toolchain={**self.now.toolchain, name: before._replace(**fields)})

    def bump(self):
        self.install("pto-isa", label="bbb", fingerprint="b")

    def sync(self):
        """A bump that gives the checkout another folder. The old one stays."""
        for name in self.files.look().files_below(f"{self.top}/isa"):
            self.write(f"isa2/{name}", self.read(f"isa/{name}"))
        self.install("pto-isa", label="bbb", fingerprint="b", location=f"{self.top}/isa2", root=f"{self.top}/isa2")

    def lose_checkout(self):
        self.remove("isa")
        self.install("pto-isa", fingerprint="")

    def was(self, **fields):
        self.record = self.record._replace(**fields)

    def raced(self, name):
        """The file was written while the step read it."""
        inputs = (
            one._replace(stat=UNSETTLED, digest="") if one.path.endswith("/" + name) else one
            for one in self.record.inputs
        )
        self.was(inputs=tuple(inputs))

    def had_rival(self, name):
        self.write(name, "")
        self.was(search=self.record.search._replace(rivals=(f"{self.top}/{name}",)))

    def is_now(self, **fields):
        self.now = self.now._replace(**fields)

    def check(self, **now):
        return check(state.decode(state.encode(self.record), Record), self.now._replace(**now), self.files.look())


@pytest.fixture
def world():
    return World()


def row(name, *changes, asked, probed=None, since=""):
    """`asked` is the answer for a step that is asked to run, and `probed` the probe's, where that is another."""
    return pytest.param(changes, asked, probed or asked, since, id=name)


def edit(name):
    return lambda world: world.write(name, world.read(name).swapcase())


def add(name):
    return lambda world: world.write(name, "")


def do(method, *args, **fields):
    return lambda world: getattr(world, method)(*args, **fields)


BUMP, SYNC = do("bump"), do("sync")
ROWS = [
    row("nothing", asked=FRESH),
    row("a touch", do("touch", "src/k.cpp"), asked=FRESH),
    row("a step that was killed", do("was", state=RUNNING), asked=RERUN, since="cut short"),
    # Inputs
    row("an edit that keeps size and date", edit("src/k.cpp"), asked=RERUN, since="src/k.cpp changed"),
    row("an input is gone", do("remove", "flags.rsp"), asked=RERUN, probed=FRESH, since="flags.rsp is gone"),
    row("a source is gone", do("remove", "src/k.cpp"), asked=RERUN, since="k.cpp is gone"),
    row("a system header has another date", do("touch", "usr/libc.h"), asked=FRESH),
    row("a system header keeps its size and date", edit("usr/libc.h"), asked=RERUN, since="libc.h changed"),
    row("a system header is installed again", do("write", "usr/libc.h", "int puts();\n"), asked=FRESH),
    row("another step's output changed", edit("src/made.h"), asked=RERUN, probed=FRESH, since="made.h changed"),
    row("an embedded image changed", edit("image.o"), asked=RERUN, since="image.o changed"),
    row("a source raced the step", do("raced", "k.cpp"), asked=RERUN, since="while it was read"),
    row("another file raced the step", do("raced", "flags.rsp"), asked=RERUN, probed=FRESH, since="while it was read"),
    row("an input's stamps changed", do("write", "src/made.h.pinguard.json", "[]"), asked=RESTAMP, probed=FRESH),
    row("an input's stamps are gone", do("remove", "src/made.h.pinguard.json"), asked=RERUN, probed=FRESH),
    # The command and the settings
    row("another command", do("is_now", command="other"), asked=RERUN, probed=FRESH, since="its command changed"),
    row("other settings", do("is_now", settings="other"), asked=RESTAMP, since="pins.toml changed"),
    row(
        "it reads more than it lists",
        do("was", why_no_skip=because(Why.LINK)),
        asked=RERUN,
        probed=FRESH,
        since="and a link is never skipped",
    ),
    row("it cannot be restamped, and need not be", do("was", why_no_restamp=because(Why.COMPILED_IN)), asked=FRESH),
    # The toolchain
    row("a bump of nothing that it read", BUMP, asked=RESTAMP, since="pto-isa moved from aaa to bbb"),
    row("a bump of a header", BUMP, edit("isa/include/pto/isa.hpp"), asked=RERUN, since="pto-isa's include/pto/isa"),
    row("a bump into another folder", SYNC, asked=RESTAMP),
    row("there, with a changed header", SYNC, edit("isa2/include/pto/isa.hpp"), asked=RERUN, since="pto-isa's"),
    row("there, with a change in the old folder", SYNC, edit("isa/include/pto/isa.hpp"), asked=RESTAMP),
    row(
        "a bump, with its stamp compiled in",
        BUMP,
        do("was", why_no_restamp=because(Why.COMPILED_IN)),
        asked=RERUN,
        since="and its stamp is compiled in",
    ),
    row(
        "a bump, with unlisted inputs",
        BUMP,
        do("was", why_no_skip=because(Why.LINK)),
        asked=RERUN,
        since="and a link is never skipped",
    ),
    row("a bump, and a foreign output", BUMP, edit("out/k.o"), asked=RERUN, since="something else wrote it"),
    row(
        "another CANN",
        do("install", "cann", label="9.1.0", fingerprint="b910"),
        asked=RERUN,
        since="from 9.0.0 to 9.1.0",
    ),
    row(
        "another build of CANN", do("install", "cann", fingerprint="b901"), asked=RERUN, since="another build of 9.0.0"
    ),
    row("the same CANN elsewhere", do("install", "cann", root="/opt/cann"), asked=RERUN, since="to /opt/cann"),
    row("a pin that it does not rest on", do("install", "ptoas", fingerprint="58"), asked=FRESH),
    row("a new toolkit pin", do("install", "nnal"), asked=RERUN, since="nnal is pinned"),
    row("a new git pin", do("install", "dep", is_checkout=True), asked=RESTAMP, since="dep is pinned"),
    row("the checkout is absent", do("lose_checkout"), asked=FRESH),
    # Headers that appear
    row("a header that comes first", add("first/pto/isa.hpp"), asked=RERUN, since="first/pto/isa.hpp appeared"),
    row("a rival that stays", do("had_rival", "first/pto/isa.hpp"), asked=FRESH),
    row(
        "a rival that vanishes",
        do("had_rival", "first/pto/isa.hpp"),
        do("remove", "first/pto/isa.hpp"),
        asked=RERUN,
        since="first/pto/isa.hpp is gone",
    ),
    row("a header that comes last", add("last/pto/isa.hpp"), asked=FRESH),
    row("a bump adds an unread header", SYNC, add("isa2/include/pto/new.hpp"), asked=RESTAMP),
    row("a bump hides the system's", SYNC, add("isa2/include/libc.h"), asked=RERUN, since="pto-isa's include/libc.h"),
    # The output
    row("the output is gone", do("remove", "out/k.o"), asked=RERUN, since="k.o is missing"),
    row("a side file is gone", do("remove", "out/k.dwo"), asked=RERUN, since="k.dwo is missing"),
    row("the output is another", edit("out/k.o"), asked=FOREIGN),
    row("a side file is another", edit("out/k.dwo"), asked=FOREIGN),
    row("the output was touched", do("touch", "out/k.o"), asked=FRESH),
    row("a foreign output with an edited input", edit("out/k.o"), edit("src/k.cpp"), asked=RERUN),
]


@pytest.mark.parametrize(("changes", "asked", "probed", "since"), ROWS)
def test_what_follows_from_each_change(world, changes, asked, probed, since):
    for change in changes:
        change(world)
    decision = world.check()
    assert (decision.action, world.check(command=None).action) == (asked, probed)
    assert since in str(decision.reason)


def test_no_record_means_that_the_command_runs(world):
    assert check(None, world.now, world.files).action == RERUN
    assert check(Record.unfinished(world.record.output.path, FAILED), world.now, world.files).action == RERUN


@pytest.mark.parametrize(
    ("touched", "action"), [(None, RERUN), ("src/k.cpp", FRESH), ("flags.make", FRESH), ("src", RERUN)]
)
def test_a_build_tool_is_put_off_only_if_a_date_explains_why_it_asks(world, touched, action):
    world.write("flags.make", "")
    if touched:
        world.touch(touched)
    assert world.check(dated_by=(f"{world.top}/flags.make",)).action == action


def test_the_decision_has_the_record_with_todays_paths(world):
    world.sync()
    record = world.check().record
    assert f"{world.top}/isa2/include/pto/isa.hpp" in record.paths(INCLUDED)
    assert f"{world.top}/isa2/include" in record.search.folders
    assert f"{world.top}/isa-flags.rsp" in record.paths(NAMED)


def test_a_folder_that_appears_is_watched_from_then_on(world):
    world.files.make_folder(f"{world.top}/first/pto")
    assert f"{world.top}/first/pto" in world.check().record.paths(SEARCHED)


def test_a_file_that_was_written_just_now_is_not_trusted_by_its_stat(tmp_path, monkeypatch):
    path = standin.write(tmp_path / "new.h", "1")
    monkeypatch.setattr("time.time_ns", lambda: path.stat().st_ctime_ns + 1)
    file = describe(str(path), INCLUDED, SOURCE, Disk())
    assert file.stat == UNSETTLED
    standin.write(path, "2")
    assert again(file, Disk()).digest != file.digest
