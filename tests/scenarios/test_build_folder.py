"""What pinguard keeps in a build folder: it does not pile up, its loss heals, and it spares a configure its work."""

import os
import shutil
from pathlib import Path

import pytest

import standin
from support import codes, run, write

SOURCES = 'sources = ["*.cpp", "*.h", "*.pto", "CMakeLists.txt"]'


def ours(folder):
    return folder.path / "CMakeFiles/pinguard"


def append(name, text):
    write(name, Path(name).read_text() + text)


def test_nothing_piles_up(site):
    site.pin(head=SOURCES)
    site.one_library()
    folder, counts = site.built("-DCMAKE_CXX_FLAGS=-flto"), []
    for number in range(4):
        append("CMakeLists.txt", f"add_compile_definitions(EDIT{number})\n")
        site.move_isa(site.old if number % 2 else site.new)
        folder.build()
        counts.append(len(list(ours(folder).rglob("*"))))
    assert len(set(counts)) == 1


def remove_all_records_but_their_list(top):
    for path in (top / "records").iterdir():
        if path.name != "list":
            path.unlink()


def empty_everything_but_the_script(top):
    for path in top.rglob("*"):
        if path.is_file() and path.name != "run":
            path.write_text("")


@pytest.mark.parametrize("damage", [remove_all_records_but_their_list, empty_everything_but_the_script])
def test_one_build_heals_lost_records_and_an_edit_that_keeps_its_date(site, both_generators, damage):
    site.pin(head=SOURCES)
    folder = site.built(tools=both_generators)
    damage(ours(folder))
    for name in ("tiles.cpp", "add.pto"):
        standin.write(site.project / name, Path(name).read_text().replace("return PTO_VALUE", "return PTO_VALUE + 1"))
    folder.build()
    assert folder.values()[::3] == (41, 41) and folder.rebuilt() == set()
    site.guard().require(folder.runtime, folder.kernel)


class Repeats:
    """A folder that has been configured until its answers are repeated. A full answer writes the survey anew."""

    def __init__(self, site, **options):
        self.site, self.options = site, options
        self.folder = site.built(**options)
        assert self.answers_anew() and not self.answers_anew()

    def answers_anew(self, *args):
        survey = ours(self.folder) / "survey"
        with survey.open("rb") as held:  # so that its inode is not used again
            self.site.configure(*args, **self.options)
            return not os.path.samestat(os.fstat(held.fileno()), survey.stat())


def test_a_configure_repeats_its_answers_until_something_changes(site, every_cmake):
    site.pin(head=SOURCES)
    repeats = Repeats(site, tools=every_cmake)
    folder = repeats.folder
    assert folder.rebuilt() == set()
    site.link_cann("9.1.0")
    assert repeats.answers_anew()
    folder.build()
    assert folder.values() == (40, 910, 910, 40, 910, 57)


def test_a_repeated_init_still_lets_a_new_target_be_guarded(site):
    site.one_library()
    repeats = Repeats(site)
    append(
        "CMakeLists.txt", "add_library(more SHARED runtime.cpp)\nadd_definitions(-DSIMULATOR)\npinguard_target(more)"
    )
    assert repeats.answers_anew()
    repeats.folder.build()
    site.guard().require(repeats.folder.path / "libmore.so")


def test_no_answer_is_repeated_after_an_edit_of_a_cmake_file_that_is_a_source(site):
    site.pin(head=SOURCES)
    site.one_library()
    repeats = Repeats(site)
    assert not repeats.answers_anew()
    append("CMakeLists.txt", "# a comment\n")
    assert repeats.answers_anew()
    assert codes(site.guard().verify(repeats.folder.runtime)) == {("stale", "sources")}
    repeats.folder.build()
    site.guard().require(repeats.folder.runtime)


def test_no_answer_is_repeated_for_a_toolchain_that_is_off_its_pins(site):
    site.one_library()
    Repeats(site)
    site.pin(pto_isa=site.new)
    assert "off-pin" in site.configure(status="fail").configured.text
    site.pin(pto_isa=site.old)
    site.configure()
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "nowhere"))
    assert "unverified" in site.configure(status="fail").configured.text


def test_a_configure_writes_again_what_was_deleted(site):
    repeats = Repeats(site)
    shutil.rmtree(ours(repeats.folder) / "commands")
    assert repeats.answers_anew()
    run("cmake", "--build", repeats.folder.path)
    site.guard().require(repeats.folder.kernel)
