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


def source_globs(field: Field) -> tuple[str, ...]:
    """In `sources`, a glob that begins with ! leaves files out."""
    split = [("!", glob[1:]) if glob.startswith("!") else ("", glob) for glob in field.strings()]
    if any(os.path.isabs(glob) for _, glob in split):
        raise field.error("must be relative to pins.toml")
    if split and all(sign for sign, _ in split):
        raise field.error('a glob with ! only leaves files out; add one that takes files in, such as "src"')
    if ("!", "") in split:
        raise field.error("a ! needs a glob after it")
    return tuple(sign + os.path.normpath(glob) for sign, glob in split)


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
