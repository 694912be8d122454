"""Results that a long-lived process remembers, within a limit."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(memo: dict[Key, Value], key: Key, value: Value, limit: int) -> Value:
    """A full `memo` is emptied first. Unlike dropping the oldest, that needs no lock between threads."""
    if len(memo) >= limit:
        memo.clear()
    memo[key] = value
    return value
