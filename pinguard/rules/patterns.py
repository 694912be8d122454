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


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
