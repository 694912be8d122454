"""Saved state comes back exactly as it was saved, or not at all."""

import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinguard.base import disk, state
from pinguard.base.disk import Known, Stat, Watch
from pinguard.freshness import reasons
from pinguard.freshness.reasons import Why

TEXTS = st.text() | st.binary().map(os.fsdecode)  # a file's name need not be UTF-8
KEYS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS | st.binary() | st.sampled_from(Why),
    lambda inner: st.lists(inner).map(tuple) | st.frozensets(inner),
    max_leaves=3,
)
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=3) | st.builds(Stat, *[st.integers()] * 6),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner, max_size=3) | st.builds(Known, inner, inner),
    max_leaves=6,
)
SAMPLE = Known(Stat(1, 2, 3, 4, 5, 6), {"why": Why.GONE, "commit": "cd4a3d3f"})


def with_types(value):
    """Python takes True for 1, a named tuple for a tuple and a frozenset for a set."""
    if isinstance(value, (set, frozenset)):
        return type(value), frozenset(map(with_types, value))
    if isinstance(value, (list, tuple, dict)):
        return type(value), tuple(map(with_types, value.items() if isinstance(value, dict) else value))
    return type(value), value


@settings(max_examples=60)
@given(VALUES)
def test_a_value_comes_back_with_its_types(value):
    assert with_types(state.decode(state.encode(value), object)) == with_types(value)


def test_any_damaged_byte_reads_as_none():
    data = state.encode(SAMPLE)
    assert state.decode(data, Known) == SAMPLE
    for at, byte in enumerate(data):
        for other in set(range(256)) - {byte}:
            assert state.decode(data[:at] + bytes([other]) + data[at + 1 :], object) is None, (at, other)


def test_a_cut_or_lengthened_file_reads_as_none():
    data = state.encode(SAMPLE)
    for other in (*(data[:length] for length in range(len(data))), data + b"\n", data + b"\0", data + data):
        assert state.decode(other, object) is None, other


def test_another_versions_file_reads_as_none(monkeypatch):
    data = state.encode(SAMPLE)
    monkeypatch.setattr(state, "__version__", state.__version__ + ".1")
    assert state.decode(data, object) is None


def test_a_value_of_another_kind_reads_as_none():
    assert state.decode(state.encode(SAMPLE), Watch) is None


def stat_with(fields, name="Stat"):
    kind = NamedTuple(name, [(field, int) for field in fields])
    kind.__module__ = disk.__name__
    return kind


@pytest.mark.parametrize(
    ("kind", "is_read"),
    [
        (stat_with(Stat._fields), True),
        (stat_with(Stat._fields, name="Status"), False),
        (stat_with(Stat._fields[:-1]), False),
        (stat_with((*Stat._fields, "owner")), False),
        (stat_with(Stat._fields[::-1]), False),
        (len, False),
    ],
    ids=["the same", "renamed, with an alias", "a field fewer", "a field more", "another order", "no class"],
)
def test_a_type_must_have_the_name_and_the_fields_that_it_had(monkeypatch, kind, is_read):
    data = state.encode(SAMPLE)
    monkeypatch.setattr(disk, "Stat", kind)
    assert state.decode(data, object) == (SAMPLE if is_read else None)


def test_a_type_that_is_gone_reads_as_none(monkeypatch):
    data = state.encode(SAMPLE)
    monkeypatch.delattr(disk, "Stat")
    assert state.decode(data, object) is None


def test_a_member_that_its_enum_has_lost_reads_as_none(monkeypatch):
    data = state.encode(SAMPLE)
    monkeypatch.delitem(Why._member_map_, "GONE")
    assert state.decode(data, object) is None


def test_reading_imports_nothing(monkeypatch):
    data = state.encode(SAMPLE)
    monkeypatch.delitem(sys.modules, reasons.__name__)
    assert state.decode(data, object) is None and reasons.__name__ not in sys.modules


class Foreign(NamedTuple):
    number: int


def test_only_pinguards_own_types_are_made():
    assert state.decode(state.encode(Foreign(1)), object) is None


@pytest.mark.parametrize("make", [str, os.mkdir, os.mkfifo], ids=["nothing", "a folder", "a FIFO"])
def test_what_is_no_file_loads_as_none(make):
    make("state")
    assert state.load("state", object) is None


def test_a_save_replaces_the_file_and_leaves_no_other():
    state.save("state", 1)
    os.link("state", "before")
    state.save("state", SAMPLE)
    assert (state.load("before", int), state.load("state", Known)) == (1, SAMPLE)
    assert sorted(os.listdir()) == ["before", "state"]
