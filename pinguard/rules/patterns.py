"""The regexes and path globs of rules that read the repository's files."""

import os
import re

from pinguard.values.fields import Field


def regex(field: Field) -> re.Pattern[str]:
    try:
        return re.compile(field.string(), re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise field.error(f"invalid regex: {error}") from None


def globs(field: Field) -> tuple[str, ...]:
    paths = tuple(os.path.normpath(path) for path in field.strings())
    if any(os.path.isabs(path) for path in paths):
        raise field.error("must be relative to pins.toml")
    return paths


def _translated(match: re.Match[str]) -> str:
    piece = match[0]
    if piece.startswith("[") and len(piece) > 1:
        negated = piece[1] == "!"
        return "[" + "^" * negated + re.sub(r"([\\\[^&~|])", r"\\\1", piece[1 + negated :])
    return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(piece) or re.escape(piece)


def select(names: list[str], paths: tuple[str, ...]) -> list[str]:
    """The names that a glob matches, or that lie in a folder that it matches. Only ** crosses a slash."""
    pieces = [re.sub(r"\*\*/|\*\*|\[[^]/]+\]|.", _translated, "**" if path == "." else path) for path in paths]
    try:
        pattern = re.compile(f"(?:{'|'.join(pieces)})(?:/|\\Z)")
    except re.error:  # such as [z-a], which matches nothing in a shell either
        return []
    return list(filter(pattern.match, names))


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
