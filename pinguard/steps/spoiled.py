"""Avoiding the entries of a compiler cache that may hold other code than their key says.

A cache takes its key from the preprocessed text, and runs the compiler afterwards. If a header is edited in between,
the new code is stored under the old text's key, and comes back when the edit is undone. Where we cannot stop the cache
from storing, we add the source to a list. How often a source is on that list is part of its key from then on.
"""

from __future__ import annotations

import os
from contextlib import suppress

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.folders import cache_folder
from pinguard.command.line import CommandLine


def list_file() -> str:
    return os.path.join(cache_folder(), "spoiled")


def name_of(line: CommandLine) -> str:
    """The name under which the list knows these sources. It is the same whether they are compiled or preprocessed."""
    return digest(ascii([os.path.realpath(line.path(name)) for name in line.sources] or line.output_path))


def times(line: CommandLine) -> int:
    return files.read_listing(list_file(), missing_ok=True).count(name_of(line))


def add(line: CommandLine) -> None:
    with suppress(OSError):  # the user's cache folder need not be writable
        os.makedirs(cache_folder(), exist_ok=True)
        with open(list_file(), "a") as stream:
            print(name_of(line), file=stream)
