"""Response files (@file), as gcc and clang read them."""

from __future__ import annotations

import os

from pinguard.base import files
from pinguard.base.errors import PinguardError, Unreadable

_MAX_FILES = 200
_MAX_SIZE = 16 << 20


def split(text: str) -> list[str]:
    if not any(char in text for char in "'\"\\"):
        return text.split()
    words = []
    word: list[str] | None = None
    quote = ""
    chars = iter(text)
    for char in chars:
        if char.isspace() and not quote:
            if word is not None:
                words.append("".join(word))
            word = None
            continue
        word = word or []
        if char == "\\":
            word.append(next(chars, ""))
        elif char == quote or (not quote and char in "'\""):
            quote = "" if quote else char
        else:
            word.append(char)
    return words if word is None else [*words, "".join(word)]


def for_the_linker(word: str) -> list[str]:
    """The words with which a compiler hands `word` to the linker. -Wl, would split it at a comma."""
    return ["-Xlinker", word] if "," in word else [f"-Wl,{word}"]


def expand(args: list[str], cwd: str) -> tuple[list[str], list[str]]:
    """`args` with each response file replaced by its words, and the paths of those files."""
    words: list[str] = []
    paths: list[str] = []
    pending = args[::-1]
    while pending:
        word = pending.pop()
        name = word.removeprefix("-Wl,")
        path = os.path.join(cwd, name[1:]) if name.startswith("@") else ""
        if not path or not os.path.exists(path):
            words.append(word)
            continue
        paths.append(path)
        if len(paths) > _MAX_FILES:
            raise PinguardError(f"response file {name[1:]} includes itself, or more than {_MAX_FILES} are in use")
        try:
            text = os.fsdecode(files.read_bytes(path, _MAX_SIZE)).removeprefix("\ufeff")
        except Unreadable as error:
            raise PinguardError(f"cannot read the response file {name[1:]}: {error}") from None
        inner = split(text) if name == word else [part for one in split(text) for part in for_the_linker(one)]
        pending += inner[::-1]
    return words, paths
