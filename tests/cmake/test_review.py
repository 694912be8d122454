"""What the probe's review removes, backdates or leaves. It acts on files, so these are real ones."""

import os
import shutil
import time
from pathlib import Path

import pytest

from pinguard.base import files
from pinguard.base.disk import Disk, watch_on
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.origins import Layout, Origins
from pinguard.cmake.review import review
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.freshness.check import Conditions
from pinguard.freshness.record import EMBEDDED, NAMED, SOURCE, STEP, WRITTEN, Record, describe

import standin

OBJECT, HOLDER = "build/CMakeFiles/k.dir/k.o", "build/CMakeFiles/h.dir/holder.o"
TEXT, IMAGE, LIBRARY = "build/add.cpp", "build/image.o", "out/libk.so"
COMMANDS = (TEXT, IMAGE)
STEPS = {
    OBJECT: ("k.cpp", NAMED),
    LIBRARY: (OBJECT, NAMED),
    TEXT: ("add.pto", NAMED),
    IMAGE: (TEXT, NAMED),
    HOLDER: (IMAGE, EMBEDDED),
}
REMOVED, ASKED = "removed", "asked for"


def at(name):
    return os.path.abspath(name)


class Build:
    """A build folder in which each of `STEPS` has just run."""

    def __init__(self):
        self.folder = Folder(at("build"))
        self.store, self.conditions = self.folder.store, {"set": Conditions({}, "settings")}
        self.keys = {at(name): f"{self.folder.commands}/{os.path.basename(name)}" for name in COMMANDS}
        self.store.renew()
        self.store_id = self.store.id()
        for name in ("k.cpp", "add.pto", self.folder.survey, *STEPS, *self.keys.values()):
            self.write(name, "as built")
        self.write(f"{self.folder.guarded_files}/all", f"k {at(LIBRARY)}\n")
        watch_on([f"{self.folder.guarded_files}/all"])
        for output, (name, role) in STEPS.items():
            read = describe(at(name), role, STEP if name in STEPS else SOURCE, Disk())
            written = describe(at(output), WRITTEN, STEP, Disk())
            self.store.begin(at(output), "set")
            self.store.save(Record(written, target_set="set", settings="settings", inputs=(read,)))

    def write(self, name, text="edited!!"):
        """Keeps the size and the date."""
        standin.write(Path(at(name)), text)

    def kill(self, name):
        self.store.begin(at(name), "set")
        self.write(name)

    def remove(self, name):
        os.unlink(name)

    def change_the_settings(self):
        self.conditions = {"set": Conditions({}, "other")}

    def drop_the_targets(self):
        self.conditions = {}

    def write_flags(self):
        Path(OBJECT).with_name("flags.make").touch()

    def review(self):
        survey = SurveyForProbe("setup", "", [], self.conditions, self.store_id, self.keys, None, [], Layout(), None)
        return review(self.folder, survey, Origins(), Disk())

    def outcome(self):
        assert self.review()
        removed = {name: REMOVED for name in STEPS if not os.path.exists(name)}
        return removed | {name: ASKED for name in STEPS.keys() - removed if files.is_backdated(name)}


@pytest.fixture
def built():
    return Build()


def row(name, *changes, outcome):
    return pytest.param(changes, outcome, id=name)


ROWS = [
    row("nothing", outcome={}),
    row("a source is written with its own content", ("write", "k.cpp", "as built"), outcome={}),
    row("a source is edited", ("write", "k.cpp"), outcome={OBJECT: REMOVED}),
    row("a source is gone", ("remove", "k.cpp"), outcome={OBJECT: REMOVED}),
    row("something else wrote an object", ("write", OBJECT), outcome={}),
    row("that, and its source is edited", ("write", OBJECT), ("write", "k.cpp"), outcome={OBJECT: REMOVED}),
    row("a command's source is edited", ("write", "add.pto"), outcome={TEXT: REMOVED, IMAGE: ASKED, HOLDER: REMOVED}),
    row(
        "that, and its output was edited by hand",
        ("write", "add.pto"),
        ("write", TEXT),
        outcome={TEXT: ASKED, IMAGE: ASKED, HOLDER: REMOVED},
    ),
    row("an image is gone", ("remove", IMAGE), outcome={IMAGE: REMOVED, HOLDER: REMOVED}),
    row("a compile was killed", ("kill", OBJECT), outcome={OBJECT: REMOVED}),
    row("a link was killed, and what is there has no stamp", ("kill", LIBRARY), outcome={LIBRARY: ASKED}),
    row("a command was killed", ("kill", TEXT), outcome={TEXT: ASKED, IMAGE: ASKED, HOLDER: REMOVED}),
]


@pytest.mark.parametrize(("changes", "outcome"), ROWS)
@pytest.mark.parametrize("has_an_index", [False, True], ids=["after a configure", "after a build"])
def test_what_follows_from_each_change(built, changes, outcome, has_an_index):
    if has_an_index:
        assert built.outcome() == {}
    for method, *args in changes:
        getattr(built, method)(*args)
    assert built.outcome() == outcome


def test_a_step_that_needs_only_a_new_stamp_keeps_its_output(built):
    built.change_the_settings()
    assert built.outcome() == {**dict.fromkeys(STEPS, ASKED), HOLDER: REMOVED}
    assert all(os.path.getmtime(key) > standin.LONG_AGO for key in built.keys.values())  # which is what Ninja goes by


def test_an_object_that_make_will_ask_for_anyway_keeps_its_date(built):
    built.change_the_settings()
    built.write_flags()
    assert OBJECT not in built.outcome()


def test_the_outputs_of_targets_that_are_no_longer_built_are_left(built):
    built.drop_the_targets()
    built.write("k.cpp")
    assert built.outcome() == {}


def test_a_removal_outside_the_build_folder_is_told(built, capsys):
    built.write("k.cpp")
    record = built.store.load(at(LIBRARY))
    built.store.save(record._replace(inputs=built.store.load(at(OBJECT)).inputs))
    assert built.outcome() == {OBJECT: REMOVED, LIBRARY: REMOVED}
    assert capsys.readouterr().err == f"pinguard: removed {at(LIBRARY)}, which this build had made\n"


def empty_the_records(store):
    for path in store.record_files():
        Path(path).write_text("")


LOSSES = {
    "one is damaged": lambda store: Path(store.path(at(OBJECT))).write_text("damaged"),
    "one is gone": lambda store: os.unlink(store.path(at(OBJECT))),
    "all are empty": empty_the_records,
    "all but their list are gone": lambda store: list(map(os.unlink, store.record_files())),
    "the list is empty": lambda store: Path(store.list_file).write_text(""),
    "the list is another": lambda store: store.renew(),
    "the folder is gone": lambda store: shutil.rmtree(store.folder),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("has_an_index", [False, True], ids=["after a configure", "after a build"])
def test_a_lost_record_is_noticed(built, loss, has_an_index):
    if has_an_index:
        assert built.review()
    LOSSES[loss](built.store)
    assert not built.review() and all(map(os.path.exists, STEPS))


def test_an_output_from_the_future_is_dated_now_or_asked_for_if_it_has_no_record(built):
    built.store.forget([at(LIBRARY)])
    for name in STEPS:
        os.utime(name, (time.time() + 3600,) * 2)
    assert built.outcome() == {LIBRARY: ASKED} and max(map(os.path.getmtime, STEPS)) <= time.time()


def test_the_first_review_removes_the_records_and_scratch_files_that_nothing_needs(built):
    needed, other = (f"{built.folder.scratch}/{name}" for name in ("needed", "other"))
    for output, scratch in ((OBJECT, needed), (LIBRARY, other)):
        built.write(scratch)
        built.store.save(built.store.load(at(output))._replace(scratch_files=(scratch,)))
    built.remove(LIBRARY)
    assert built.review() and os.listdir(built.folder.scratch) == ["needed"]
    assert set(built.store.outputs()) == {at(name) for name in STEPS if name != LIBRARY}
