"""Making every release of sccache run the preprocessor, and learning from that run what the compile reads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from pinguard.command.line import CommandLine
from pinguard.steps.caches import spoiled
from pinguard.system import files

_KEY = "SCCACHE_C_CUSTOM_CACHE_BUSTER"
_ONLY_IN_THE_DIRECT_KEY = "OBJCPLUS_INCLUDE_PATH"


def variables(line: CommandLine, base: Mapping[str, str], key: str) -> dict[str, str]:
    """They add `key` to sccache's own, and keep its direct mode from answering.

    Before 0.9, a running server ignores SCCACHE_DIRECT. But it hashes the include paths of the environment for its
    direct mode alone. So the path for Objective-C++ gets a folder that does not exist, with a new name each time.
    """
    theirs = line.environment(base)
    folders = theirs.get(_ONLY_IN_THE_DIRECT_KEY), f"/nonexistent/{os.urandom(8).hex()}"
    return {
        _KEY: f"{theirs.get(_KEY, '')}{key}-{spoiled.times(line)}",
        "SCCACHE_DIRECT": "false",
        _ONLY_IN_THE_DIRECT_KEY: os.pathsep.join(filter(None, folders)),
    }


@contextmanager
def keeping_the_compilers_list(listing: str) -> Iterator[None]:
    """On a hit, sccache 0.9 replaces the preprocessor's list with that of the compile which it stored.

    That one may have read other headers, since the key has only the text that came of them. The preprocessor writes
    into the file that it finds, whereas sccache renames another over it. So the true list is in the file that we hold.
    """
    with ExitStack() as stack:
        held = None
        with suppress(OSError):  # the compiler will say why it cannot write there
            held = stack.enter_context(open(listing, "w+b"))
        yield
        if held and (listed := held.read()):
            files.write_if_changed(listing, listed)
        elif os.path.isfile(listing) and not os.path.getsize(listing):
            files.remove(listing)
