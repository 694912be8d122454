"""A step that is killed at any point of moving a folder's files loses none of them."""

from contextlib import suppress
from pathlib import Path

import pytest

from pinguard.steps import aside

from support import write

MOVED = ("a.txt", "lib/b.txt", "lib/c.txt")


class Killed(BaseException):
    pass


def tree():
    return {str(path): path.is_file() and path.read_text() for path in Path("project").rglob("*")}


@pytest.mark.parametrize("moves", range(2 * len(MOVED) + 1))
def test_the_next_step_puts_the_folder_back_as_it_was(tmp_path, monkeypatch, moves):
    def a_step():
        return aside.Aside(f"{tmp_path}/project/out", f"{tmp_path}/project/out", f"{tmp_path}/project")

    def move_until_killed(old, new):
        if next(allowed, None) is None:
            raise Killed
        move(old, new)

    for name in (*MOVED, "lib/stays.txt"):
        write(f"project/out/{name}", name)
    before, allowed, move = tree(), iter(range(moves)), aside._move_file
    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(aside, "_move_file", move_until_killed)
        killed = a_step()
        killed.take(MOVED)
        write("project/out/lib/b.txt", "lib/b.txt")
        killed.restore()
    a_step().restore()
    assert tree() == before
