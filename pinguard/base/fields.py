"""A value of pins.toml together with its key path, so that every error can name its place."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from pinguard.base.errors import PinsError
from pinguard.base.identity import is_commit


def suggestion(word: str, known: Collection[str]) -> str:
    import difflib  # late: every load imports this module, and only an error needs difflib

    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"known: {', '.join(known)}" if known else "none is declared"


def stays_inside(path: str) -> bool:
    """Whether the path is relative, and does not lead out of its folder."""
    return os.path.normpath(path).split("/")[0] not in ("", "..")


class Field:
    def __init__(self, value: Any, file: str, key: tuple[str | int, ...] = (), label: str = "") -> None:
        self.value = value
        self.file = file
        self.key = key
        self.label = label

    def error(self, problem: str) -> PinsError:
        return PinsError(": ".join(filter(None, (self.file, self.label, problem))))

    def __contains__(self, key: str) -> bool:
        return key in self.value

    def __getitem__(self, key: str) -> Field:
        if key not in self.value:
            raise self.error(f"{key!r} is missing")
        return self.get(key, None)

    def get(self, key: str, default: object) -> Field:
        label = f"{self.label}.{key}" if self.label else key
        return Field(self.value.get(key, default), self.file, (*self.key, key), label)

    def items(self) -> list[tuple[str, Field]]:
        return [(key, self[key]) for key in self.table().value]

    def table(self, allowed: Collection[str] | None = None) -> Field:
        if not isinstance(self.value, dict):
            raise self.error("must be a table")
        for key in self.value:
            if allowed is not None and key not in allowed:
                raise self[key].error(f"unknown key; {suggestion(key, allowed)}")
        return self

    def tables(self) -> list[Field]:
        if not isinstance(self.value, list):
            raise self.error(f"must be a list of tables: write [[{self.label}]]")
        return [
            Field(item, self.file, (*self.key, index), f"{self.label}[{index}]").table()
            for index, item in enumerate(self.value)
        ]

    def string(self) -> str:
        if type(self.value) in (int, float):
            raise self.error("must be a string in quotes, not a number: TOML reads 0.50 as 0.5")
        if not isinstance(self.value, str):
            raise self.error("must be a string")
        if not self.value.strip():
            raise self.error("is empty")
        if "\0" in self.value:
            raise self.error("holds a NUL character")
        return self.value

    def strings(self) -> tuple[str, ...]:
        """The value as a tuple. It must be one string, or a list of at least one."""
        if self.value == []:
            raise self.error("is an empty list")
        values = self.value if isinstance(self.value, list) else [self.value]
        return tuple(Field(value, self.file, self.key, self.label).string() for value in values)

    def optional_strings(self, key: str) -> tuple[str, ...]:
        """The strings under `key`, which may be missing or an empty list."""
        return self[key].strings() if self.value.get(key, []) != [] else ()

    def choices(self, known: Collection[str], what: str) -> tuple[str, ...]:
        names = self.strings()
        for name in names:
            if name not in known:
                raise self.error(f"unknown {what} {name!r}; {suggestion(name, known)}")
        return names

    def choice(self, known: Collection[str], what: str) -> str:
        self.choices(known, what)
        return self.string()

    def commit(self) -> str:
        text = self.string().strip().lower()
        if not is_commit(text):
            raise self.error(
                f"{text[:80]!r} is not a full commit id of 40 hex digits; `git rev-parse` prints it in full"
            )
        return text
