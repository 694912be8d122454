"""What CMake and Python say to each other comes through unchanged, whatever the text."""

import os
from pathlib import Path

import pytest

from pinguard.cmake import protocol
from pinguard.cmake.protocol import Group

from support import run

TEXTS = ["", "a b", "a;b", "\nfirst", "last\n", "${X} @X@ $<1:x>", '") message(FATAL_ERROR', "\\", "é中", "# no"]
TEXTS += ["]", "]]", "]=", "]=]", "]=] ]==] ]===", "begin 3 end\n"]


def request(*pairs):
    return b"".join(b"%s %d %s\n" % (key.encode(), len(os.fsencode(text)), os.fsencode(text)) for key, text in pairs)


@pytest.mark.parametrize("text", [*TEXTS, os.fsdecode(b"\xff")])
def test_a_request_is_read_by_its_lengths(text):
    data = request(("begin", "target"), ("name", text), ("name", "next"), ("begin", "end"))
    assert protocol.parse(data) == [Group("target", {"name": [text, "next"]}), Group("end", {})]


def test_a_request_that_is_cut_short_has_no_end():
    data = request(("begin", "target"), ("name", "a b"), ("begin", "end")).rstrip()
    for length in range(len(data)):
        assert "end" not in [group.kind for group in protocol.parse(data[:length])]


def test_cmake_evaluates_nothing_in_an_answer():
    calls = (protocol.call("file", "WRITE", f"text{number}", text) for number, text in enumerate(TEXTS))
    Path("answer.cmake").write_bytes(os.fsencode("".join(calls)))
    run("cmake", "-P", "answer.cmake")
    assert [os.fsdecode(Path(f"text{number}").read_bytes()) for number in range(len(TEXTS))] == TEXTS


def test_cmake_does_not_reflow_a_message():
    line = "a long line " * 20 + "ends"
    Path("answer.cmake").write_text(protocol.message("FATAL_ERROR", f"{line}\nfix: this"))
    assert [line, "fix: this"] == [
        one.strip() for one in run("cmake", "-P", "answer.cmake", status=1).text.split("\n")
    ][1:3]
