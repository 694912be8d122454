"""Finding shared libraries and symbols as the dynamic loader would, without loading anything."""

from __future__ import annotations

import os
from collections.abc import Iterator

from pinguard.loader import linkage
from pinguard.stamps.reader import Opened
from pinguard.system import cache, process
from pinguard.system.watch import Watch
from pinguard.values.errors import Unreadable

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


def abi(path: str) -> bytes | None:
    """The class, byte order and machine of an ELF file. The loader skips libraries of another."""
    try:
        with Opened(path) as opened:
            head = opened.source.head()
    except Unreadable:
        return None
    return head[4:6] + head[18:20] if head.startswith(b"\x7fELF") else None


def own_folders(path: str, entries: tuple[str, ...]) -> list[str]:
    origin = os.path.dirname(os.path.realpath(path))
    return [entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for entry in entries]


def search_path(value: str | None) -> list[str]:
    """The folders of LD_LIBRARY_PATH. An empty entry is the current folder."""
    return [os.path.abspath(entry) for entry in value.replace(";", ":").split(":")] if value else []


def system_copies(name: str) -> Iterator[tuple[str, str]]:
    """Where the loader looks last, and what sends it there."""
    ldconfig = next((path for path in ("/sbin/ldconfig", "/usr/sbin/ldconfig") if os.path.exists(path)), None)
    try:
        listing = process.ask([ldconfig, "-p"])[1] if ldconfig else b""
    except Unreadable:
        listing = b""
    for line in os.fsdecode(listing).splitlines():
        if line.split()[:1] == [name]:
            yield line.partition(" => ")[2], "ld.so.cache"
    for folder in _DEFAULT_FOLDERS:
        yield os.path.join(folder, name), "a default folder"


def _candidates(name: str, folders: list[str]) -> Iterator[str]:
    yield from (os.path.join(folder, name) for folder in folders)
    yield from (path for path, _ in system_copies(name))


def _lookup(library: str, symbol: str, watch: Watch) -> tuple[bool, list[str]]:
    # The toolkit's set_env.sh puts the library's own folder on the path; a build need not have run it.
    shared = [os.path.dirname(library), *search_path(watch.getenv("LD_LIBRARY_PATH"))]
    wanted = abi(library)
    queue, asked, missing = [library], set(), []
    for path in queue:
        watch.add(path)
        with Opened(path) as opened:
            if linkage.defines(opened.source, symbol):
                return True, []
            links = linkage.read(opened.source)
        for name in links.needed:
            if name in asked:
                continue
            asked.add(name)
            for candidate in _candidates(name, [*own_folders(path, links.rpaths), *shared]):
                watch.add(candidate)
                if abi(candidate) == wanted:
                    queue.append(candidate)
                    break
            else:
                missing.append(name)
    return False, missing


def lookup(library: str, symbol: str) -> tuple[bool, list[str]]:
    """Whether dlsym would find `symbol` through `library`; if not, which needed libraries were missing."""
    answer: tuple[bool, list[str]] = cache.cached(
        ("symbol", library, symbol), Watch(), lambda watch: (_lookup(library, symbol, watch), True)
    )
    return answer
