"""Records on disk: a damaged one is none, a lost one shows, and a copy has no say over the original's files."""

import shutil
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from pinguard.base.disk import Stat
from pinguard.freshness.record import FAILED, INCLUDED, OTHER, RUNNING, STEP, WRITTEN, File, Install, Record, Search
from pinguard.freshness.sources import SourceGlobs
from pinguard.freshness.store import FolderStore, Store
from pinguard.steps.job import Outcome
from pinguard.steps.step import keeping_a_record


def record_of(output):
    return Record(
        File(str(output), WRITTEN, STEP, Stat(1, 2, 3, 4, 5, 6), "digest"),
        command="command",
        toolchain={"cann": Install("9.0.0", "build", False, "/cann", "/real", ("/real/lib",)), "ptoas": None},
        inputs=(File("/odd \udcff name.h", INCLUDED, OTHER, None, "digest"),),
        spellings={"/a": "a"},
        search=Search(("/q",), ("/a", "/b"), ("/a/t.h",)),
        sources=SourceGlobs("/project", ("src", "!src/tests")),
    )


def folder_store(build_dir):
    return FolderStore(f"{build_dir}/records", str(build_dir))


def test_a_record_comes_back_as_it_was_saved(tmp_path):
    record = record_of(tmp_path / "k.o")
    Store().save(record)
    assert Store().load(record.output.path) == record


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data.replace(b"command", b"commanb"),
        lambda data: b"[" * 100_000,
        lambda data: b'{"format": 1, "receipt": {"command": "", "files": {}}}',
    ],
    ids=["emptied", "cut short", "one letter", "nested", "release 0.2"],
)
def test_a_damaged_record_is_none(tmp_path, damage):
    record, store = record_of(tmp_path / "k.o"), Store()
    store.save(record)
    path = Path(store.path(record.output.path))
    path.write_bytes(damage(path.read_bytes()))
    assert store.load(record.output.path) is None


def test_a_record_that_was_copied_with_its_output_is_none(tmp_path):
    (tmp_path / "one").mkdir()
    Store().save(record_of(tmp_path / "one/k.o"))
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert Store().load(f"{tmp_path}/two/k.o") is None


def test_a_step_is_running_until_it_is_saved_or_undone(tmp_path):
    store, record = folder_store(tmp_path), record_of(tmp_path / "k.o")
    store.begin(record.output.path, "set")
    assert store.load(record.output.path).state == RUNNING and store.outputs() == [record.output.path]
    store.undo(record.output.path, record)
    assert store.records() == [record]
    store.forget([record.output.path])
    assert (store.records(), store.outputs()) == ([], [])


def test_a_new_list_has_a_new_id_and_the_whole_records(tmp_path):
    store, record = folder_store(tmp_path), record_of(tmp_path / "k.o")
    assert store.id() == ""
    store.renew()
    first = store.id()
    store.save(record)
    Path(store.path(f"{tmp_path}/damaged.o")).write_text("")
    store.renew()
    assert "" != first != store.id() and store.outputs() == [record.output.path] and len(store.record_files()) == 1


def test_a_store_with_no_build_folder_has_an_id_too(tmp_path):
    store = FolderStore(f"{tmp_path}/records", "")
    store.renew()
    assert store.id()


def test_a_copy_of_a_build_folder_keeps_the_records_of_its_own_files_alone(tmp_path):
    original = folder_store(tmp_path / "one")
    original.renew()
    for output in ("one/k.o", "outside.so"):
        original.save(record_of(tmp_path / output))
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    copy = folder_store(tmp_path / "two")
    assert (copy.id(), copy.records()) == ("", [])
    copy.renew()
    assert [(one.output.path, one.command) for one in copy.records()] == [(f"{tmp_path}/two/k.o", "")]


@pytest.mark.parametrize("has_run_before", [False, True])
def test_a_step_that_fails_is_not_left_to_look_like_one_that_was_killed(tmp_path, has_run_before):
    store, output = folder_store(tmp_path), f"{tmp_path}/k.o"
    earlier = record_of(output) if has_run_before else None
    keeping_a_record(store, output, "", earlier, lambda: Outcome(CompletedProcess([], 1)))
    assert store.load(output) == (earlier or Record.unfinished(output, FAILED))
