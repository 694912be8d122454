from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from pinguard.base.versions import compare, is_spec, parse, same, satisfies

ASCENDING = [
    ["0.9", "0.10", "0.57.dev1", "0.57", "0.57.1"],
    [
        "8.0.RC2.alpha001",
        "8.0.rc2.beta1",
        "8.0.RC2",
        "8.0.RC3.alpha003",
        "8.0.RC3",
        "8.0.0",
        "8.1.T6",
        "8.3.rc1.alpha002",
    ],
    ["8.5.0.alpha002", "8.5.0-beta.1", "8.5.0", "9.0.0-alpha.1", "9.0.0-beta.2", "9.0.0-rc.1", "9.0.0", "9.2.T530"],
    [
        "23.0.rc2.b020",
        "23.0.3",
        "24.1.rc2",
        "24.1.rc2.2",
        "24.1.rc3",
        "24.1.0",
        "24.1.0.3",
        "25.6.rc1",
        "25.6.rc1.b108",
    ],
    ["9.1.1", "9.2.0", "9.2.0_20261022115200", "9.3.0"],
]


@pytest.mark.parametrize("row", ASCENDING)
def test_order(row):
    for low, high in combinations(row, 2):
        assert (compare(parse(low), parse(high)), compare(parse(high), parse(low))) == (-1, 1), (low, high)


@pytest.mark.parametrize(
    ("version", "spec", "answer"),
    [
        ("8.3.RC1", ">=8.3", True),
        ("8.3.RC1", "<8.3", False),
        ("8.3.RC1", ">=8.3.0", False),
        ("8.1.rc1", " V8.1.RC1 ", True),
        ("9.1.0", "9.1", True),
        ("0.5", "0.50", False),
        ("0.9", ">=0.10", False),
        ("0.57.dev1", ">=0.57", False),
        ("9.2.0-beta.2", ">=9.0,<9.2", False),
        ("9.1.0-beta.1", "9.1.0", False),
        ("9.1.1", ">9.1", True),
        ("9.1.0", ">=9.0, !=9.1.0", False),
        ("9.1.T500", ">=9.0,<9.2", True),
        ("9.1.T500", ">=9.1", True),
        ("9.1.T500", ">=9.1.0", None),
        ("9.1.T500", ">=9.1.0,<9.1", False),
        ("9.1.T500", "9.1.t500", True),
        ("9.1.T500", "9.1.0", False),
        ("9.1.T551.B011", "9.1.T551", False),
        ("9.2.T3", ">=9.1.0", True),
    ],
)
def test_satisfies(version, spec, answer):
    assert satisfies(version, spec) is answer


@pytest.mark.parametrize(
    "text", ["", "latest", "9..1", "9.1.", "9.*", "9.0,9.1", ">=", ">=9,9.2", "~=9.1", "9.1 x", "\u0669.\u0661"]
)
def test_what_is_no_version_or_range(text):
    assert not is_spec(text)


@pytest.mark.parametrize("text", ["1b2x", "9.0.0b1-test", "9.0.0b1.dev3"])
def test_a_beta_with_an_unknown_ending_is_not_taken_for_a_build_of_the_release(text):
    assert parse(text) is None


numbers = st.integers(0, 3)
pep440 = st.builds("{}.{}.{}{}".format, numbers, numbers, numbers, st.sampled_from(["", "a1", "b1", "b2", "rc1", ".1"]))
ascend = pep440 | st.builds(
    "{}.{}.{}{}{}".format,
    numbers,
    numbers,
    st.sampled_from(["RC", "T"]),
    numbers,
    st.sampled_from(["", ".alpha001", ".2"]),
)


@given(pep440, pep440)
def test_order_agrees_with_packaging_where_both_apply(left, right):
    assert compare(parse(left), parse(right)) == (Version(left) > Version(right)) - (Version(left) < Version(right))


@given(ascend, ascend, ascend)
def test_order_is_antisymmetric_and_transitive(a, b, c):
    a, b, c = map(parse, (a, b, c))
    assert compare(a, b) == (None if compare(b, a) is None else -compare(b, a))
    if compare(a, b) == compare(b, c) == -1:
        assert compare(a, c) == -1


@given(ascend, ascend)
def test_opposite_ranges_never_agree(version, bound):
    answer = satisfies(version, f">={bound}")
    assert satisfies(version, f"<{bound}") is (None if answer is None else not answer)


@given(st.text() | ascend)
def test_any_text_parses_or_not_whatever_its_case(text):
    assert parse(text) is None or same(text, f" {text.swapcase()} ")
