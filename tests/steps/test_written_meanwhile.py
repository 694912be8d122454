"""Files among the sources that are written while a script runs: its products, or someone's edits."""

import warnings

import pytest

from pinguard import build

from support import run, write

SAME = "cp src/{0} ../copy; cat ../copy > src/{0}"
OTHER = "date +%N >> src/{0}"
PULLED = "[ -e src/{0} ] || echo 1 > src/{0}; git add src/{0}"


@pytest.mark.parametrize(
    ("tracked", "name", "action", "passes"),
    [
        (None, "new.h", OTHER, [True, True, True]),
        (None, "new.h", "echo 1 > src/{0}", [True, True, True]),
        (None, "table.txt", SAME, [True, True, True]),
        (None, "table.txt", OTHER, [False, True, True]),
        (None, "k.cpp", "chmod +x src/{0}", [True, True, True]),
        (None, "k.cpp", SAME, [False, True, True]),
        (None, "k.cpp", OTHER, [False, False, False]),
        ("table.txt", "table.txt", SAME, [False, True, True]),
        ("table.txt", "table.txt", OTHER, [False, False, False]),
        ("table.txt", "new.h", PULLED, [False, True, True]),
        ("table.txt", "k.cpp", SAME, [True, True, True]),
        ("table.txt", "k.cpp", OTHER, [False, True, True]),
    ],
)
def test_whether_the_output_passes_after_each_of_three_runs(site, tracked, name, action, passes):
    site.pin(head='sources = ["src"]')
    write("src/k.cpp", "")
    write("src/table.txt", "")
    if tracked:
        run("git", "init", "-q")
        run("git", "add", f"src/{tracked}")
    script = write(site.top / "make.sh", f"{action.format(name)}; echo made > out.txt")
    verdicts = []
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for _ in passes:
            build.wrap(site.guard(), ["sh", script], output="out.txt", check=True)
            verdicts.append(site.guard().verify("out.txt").ok)
    assert verdicts == passes
    assert any(f'add "!src/{name}" to `sources`' in str(one.message) for one in said) == (not passes[-1])
