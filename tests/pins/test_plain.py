import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from pinguard.pins import plain

from support import ROOT

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

OWN = (ROOT / "pins.toml").read_text()
PIECES = [*"[]{}=,.\n#\"' \t\\1aé\x7f\r", "[[", "]]", '"""', "true", "\n[pins]\n", "\n[pins.cann]\n", "\n[[pins]]\n"]
LINES = ["a = 1", "b = {}", "a = []", "[a]", "[a.b]", "[[a]]", "[b]", "b = { a = 1 }", "a = [{}, 'x',\n]", "a.b = 1"]


def agrees(text):
    data = plain.parse(text)
    return data is None or repr(data) == repr(tomllib.loads(text))


def test_it_reads_the_repositorys_own_file():
    assert plain.parse(OWN) == tomllib.loads(OWN)


@settings(max_examples=1000)
@given(st.integers(0, len(OWN)), st.integers(0, 2), st.sampled_from(["", *PIECES]))
def test_after_any_edit_it_agrees_with_tomllib_or_stands_back(at, length, piece):
    assert agrees(OWN[:at] + piece + OWN[at + length :])


@settings(max_examples=500)
@given(st.lists(st.sampled_from(LINES), max_size=4))
def test_it_never_accepts_a_table_defined_twice(lines):
    assert agrees("\n".join(lines))
