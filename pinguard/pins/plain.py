"""Reads the plain TOML that most pins files are, because importing tomllib costs a quarter of a first load.

It never judges: anything that it is unsure of, every error included, is left to tomllib.
"""

from __future__ import annotations

import re

from pinguard.values.hints import Any

_TOKEN = r""""[^"\\\n]*"|'[^'\n]*'|#.*|[\w-]+|\[\[|\]\]|[^ \t]"""


class _Unsure(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _Unsure


class _Reader:
    def __init__(self, text: str) -> None:
        _require(text.replace("\n", "").replace("\t", "").isprintable())
        self._tokens = [token for token in re.findall(_TOKEN, text + "\n") if token[0] != "#"][::-1]

    def _take(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _skip_lines(self) -> None:
        while self._tokens and self._take("\n"):
            pass

    def _key(self) -> str:
        key: str = self._tokens.pop()
        _require(key.isascii() and key.replace("-", "").replace("_", "").isalnum())
        return key

    def _pair(self, table: dict[str, Any]) -> None:
        key = self._key()
        _require(key not in table and self._take("="))
        table[key] = self._value()

    def _value(self) -> Any:
        token = self._tokens.pop()
        if token == "[":
            return self._list()
        if token == "{":
            table: dict[str, Any] = {}
            while not self._take("}"):
                _require(not table or self._take(","))
                self._pair(table)
            return table
        if token[0] in "\"'" and len(token) > 1:
            return token[1:-1]
        return {"true": True, "false": False, "1": 1}[token]

    def _list(self) -> list[Any]:
        items = []
        self._skip_lines()
        while not self._take("]"):
            items.append(self._value())
            self._skip_lines()
            _require(self._take(",") or self._tokens[-1] == "]")
            self._skip_lines()
        return items

    def document(self) -> dict[str, Any]:
        top: dict[str, Any] = {}
        table = top
        opened: dict[str, type] = {}  # only what a header made may be added to by another
        self._skip_lines()
        while self._tokens:
            if self._take("[["):
                key, table = self._key(), {}
                _require(self._take("]]") and (key not in top or opened.get(key) is list))
                opened[key] = list
                top.setdefault(key, []).append(table)
            elif self._take("["):
                key, parent, table = self._key(), top, {}
                _require(key not in top or opened.get(key) is dict)
                opened[key] = dict
                if self._take("."):
                    parent, key = top.setdefault(key, {}), self._key()
                _require(self._take("]") and key not in parent)
                parent[key] = table
            else:
                self._pair(table)
            _require(self._take("\n"))
            self._skip_lines()
        return top


def parse(text: str) -> dict[str, Any] | None:
    """What tomllib would return, or None."""
    try:
        return _Reader(text).document()
    except (_Unsure, LookupError, RecursionError):
        return None
