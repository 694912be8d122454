"""An answer is repeated while its watch holds, and worked out again in every other case."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pinguard.base import answers, state
from pinguard.base.disk import UNSETTLED, Disk, Watch
from pinguard.base.folders import cache_folder

from support import write


class Question:
    """What the file `input` holds, with the variable TILE. Counts how often that is worked out."""

    def __init__(self):
        self.looks, self.may_keep = 0, True
        write("input", "one")

    def look(self, disk):
        self.looks += 1
        return (disk.read("input").decode(), disk.getenv("TILE")), self.may_keep

    def ask(self, disk=None, key="key", **options):
        return answers.cached(key, disk or Disk(), self.look, **options)


@pytest.fixture
def question(monkeypatch):
    monkeypatch.delenv("TILE", raising=False)
    return Question()


def kept():
    return list(Path(cache_folder(), "observed").iterdir())


CHANGES = {
    "nothing": lambda monkeypatch: write("other", ""),
    "the file": lambda monkeypatch: write("input", "two"),
    "the variable": lambda monkeypatch: monkeypatch.setenv("TILE", "2"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_way_to_keep_an_answer_ends_with_its_watch(question, monkeypatch, change):
    disk, memo = Disk(), answers.Memo()
    value = question.ask(disk)
    answers.keep("answer", value, disk.watch())
    memo.keep("key", value, disk.watch())
    CHANGES[change](monkeypatch)
    holds = change == "nothing"
    assert answers.recall("answer") == memo.recall("key") == ((value, disk.watch()) if holds else None)
    assert question.ask() == (Path("input").read_text(), os.environ.get("TILE")) and question.looks == 2 - holds


def test_an_answer_that_rests_on_an_unsettled_file_is_not_repeated(question):
    answers.keep("answer", 1, Watch({"input": UNSETTLED}))
    assert answers.recall("answer") is None


def test_other_state_is_no_answer():
    state.save("answer", (1, Watch()))
    assert answers.recall("answer") is None


def test_only_an_answer_that_holds_joins_the_callers_look(question):
    first, second, third = Disk(), Disk(), Disk()
    assert question.ask(first) == question.ask(second) and question.looks == 1
    assert first.watch() == second.watch() and set(second.watch().files) == {"input"}
    write("input", "two")
    assert answers.recall(str(*kept()), third) is None and third.watch() == Watch()


def test_what_a_failed_look_saw_joins_the_callers_too(question):
    disk = Disk()
    with pytest.raises(ZeroDivisionError):
        answers.cached("key", disk, lambda own: len(own.read("input")) / 0)
    assert set(disk.watch().files) == {"input"} and kept() == []


def test_each_key_has_its_own_answer_and_any_can_be_asked_again(question):
    for options, looks in (({}, 1), ({"key": "other"}, 2), ({}, 2), ({"ask_again": True}, 3), ({}, 3)):
        assert question.ask(**options) == ("one", None) and question.looks == looks


def test_an_answer_that_may_not_be_kept_ends_the_earlier_one(question):
    question.ask()
    question.may_keep = False
    assert question.ask(ask_again=True) == ("one", None) and kept() == []


def test_a_damaged_answer_is_worked_out_once_more(question):
    question.ask()
    [path] = kept()
    path.write_bytes(path.read_bytes().replace(b'"one"', b'"two"'))
    assert question.ask() == question.ask() == ("one", None) and question.looks == 2


def test_with_no_cache_folder_it_is_worked_out_each_time(question):
    write(cache_folder(), "a file in its place")
    assert question.ask() == question.ask() == ("one", None) and question.looks == 2


def test_those_who_ask_at_once_look_once(question):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: question.ask(), range(8))) == {("one", None)}
    assert question.looks == 1


def test_a_memo_stays_small_and_has_the_newest():
    memo = answers.Memo()
    for number in range(1000):
        memo.keep(number, number, Watch())
    assert memo.recall(999).value == 999 and memo.recall(0) is None
