"""The files in which pinguard keeps its own state. One that is damaged, or is another version's, reads as none.

A value is plain data: text, numbers, bytes, lists, tuples, sets and dicts, and pinguard's own enums and named
tuples. Its file has three lines:

    the version of pinguard, and a checksum of the rest
    the types that occur in the value, each named tuple with its fields
    the value in JSON, where {"3": [...]} stands for the fourth of those types with these items

Reading imports nothing and runs nothing. A file that names a type which has since been renamed or given other fields
reads as none too.
"""

from __future__ import annotations

import json
import sys
import zlib
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, TypeVar

from pinguard import __version__
from pinguard.base import files
from pinguard.base.errors import Unreadable

T = TypeVar("T")

_SCALARS = frozenset((str, int, float, bool, type(None)))
_BUILT_IN: dict[str, Callable[[Any], object]] = {kind.__name__: kind for kind in (tuple, frozenset, set, dict, bytes)}


def _first_line(rest: bytes) -> bytes:
    return f"pinguard {__version__} {len(rest)} {zlib.crc32(rest)}".encode()


def _description(kind: Any) -> str:
    if kind in _BUILT_IN.values():
        return str(kind.__name__)
    return " ".join((kind.__module__, kind.__name__, *getattr(kind, "_fields", ())))


def _maker(description: str) -> Callable[[Any], object]:
    """The function that makes a value of the described type from its items.

    Raises KeyError unless this process has imported exactly that type.
    """
    if description in _BUILT_IN:
        return _BUILT_IN[description]
    module, name, *_ = description.split()
    kind = vars(sys.modules[module])[name]
    if not (module.startswith("pinguard.") and _description(kind) == description):
        raise KeyError(description)
    return (lambda items: kind[items[0]]) if issubclass(kind, Enum) else partial(tuple.__new__, kind)


def encode(value: object) -> bytes:
    numbers: dict[type, int] = {}

    def plain(one: Any) -> object:
        kind = type(one)
        if kind is dict:
            items: list[object] = [plain(list(pair)) for pair in one.items()]
        elif isinstance(one, Enum):
            items = [one.name]
        else:
            items = [item if type(item) in _SCALARS else plain(item) for item in one]
        return items if kind is list else {numbers.setdefault(kind, len(numbers)): items}

    body = json.dumps(plain([value]), separators=(",", ":"))
    rest = f"{json.dumps(list(map(_description, numbers)))}\n{body}".encode()
    return _first_line(rest) + b"\n" + rest


def decode(data: bytes, kind: type[T]) -> T | None:
    first_line, _, rest = data.partition(b"\n")
    if first_line != _first_line(rest):
        return None
    types, _, body = rest.partition(b"\n")

    def make(pairs: list[tuple[str, object]]) -> object:
        [(number, items)] = pairs
        return makers[number](items)

    try:
        makers = {str(number): _maker(description) for number, description in enumerate(json.loads(types))}
        [value] = json.loads(body, object_pairs_hook=make)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return value if isinstance(value, kind) else None


def save(path: str, value: object) -> None:
    files.write_atomic(path, encode(value))


def load(path: str, kind: type[T]) -> T | None:
    try:
        return decode(files.read_bytes(path, 1 << 30), kind)
    except Unreadable:
        return None
