"""Finding needed libraries in the order of glibc's loader, without loading anything.

A library that is already mapped wins. For any other name the loader tries the RPATHs of the library that asks and of
those that brought it in (unless the one that asks has a RUNPATH), then LD_LIBRARY_PATH, that RUNPATH, ld.so.cache and
the default folders. Each answer keeps its *route*, which is the one of these that led to the file, so that a message
can say which setting to change.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pinguard.base.answers import Memo
from pinguard.base.disk import Disk, Memory
from pinguard.base.errors import Unreadable
from pinguard.binaries import library
from pinguard.binaries.library import Library
from pinguard.binaries.stamp import PROGRAM, Linkage

_LD_CACHE = "/etc/ld.so.cache"
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("=4xII4xQ")  # name, path, and the processor features that it needs

# Routes to a library
RPATH, VARIABLE, RUNPATH, CACHE = "an RPATH", "LD_LIBRARY_PATH", "a RUNPATH", "ld.so.cache"
MAPPED = "an earlier load"

_MULTIARCH = f"lib/{os.uname().machine}-linux-gnu"
DEFAULT_FOLDERS = tuple(f"{top}/{name}" for name in (_MULTIARCH, "lib64", "lib") for top in ("", "/usr"))

_memory: Memory = {}
_lookups = Memo()


class Host(NamedTuple):
    """The settings and the state of the loading process that affect the search."""

    variable: tuple[str, ...] = ()  # the folders of LD_LIBRARY_PATH
    rpath: tuple[str, ...] = ()  # the program's RPATH, which applies to every library
    preload: tuple[str, ...] = ()
    mapped: Callable[[str], Library | None] = lambda name: None


class Needed(NamedTuple):
    name: str
    by: Library
    library: Library | None = None  # None: not found
    route: str = ""  # what led the loader to it
    successor: Library | None = None  # for a copy in memory whose file is gone: what a new load would find


def _read_ld_cache(disk: Disk, path: str) -> tuple[bytes, bytes]:
    """The content of ld.so.cache, and the part of it that is the table of entries."""
    try:
        data = disk.read(path, 64 << 20)
        data = data[data.index(_MAGIC) :]  # before glibc 2.32, a table in an older format comes first
        (count,) = struct.unpack_from("=I", data, len(_MAGIC))
        return data, struct.unpack_from(f"{count * _ENTRY.size}s", data, _HEADER_SIZE)[0]
    except (Unreadable, ValueError, struct.error):
        return b"", b""  # the loader does without it as well


def in_ld_cache(name: str = "") -> Iterator[str]:
    """The files that ld.so.cache lists for `name`, in its order. With no name, all the files that it lists."""
    data, table = Disk(_memory).about(_LD_CACHE, _read_ld_cache)
    wanted = os.fsencode(name) + b"\0" if name else b""
    entries = _ENTRY.iter_unpack(table) if wanted in data else ()  # searching the bytes is much quicker than the table
    for key, file, features in entries:
        if data.startswith(wanted, key) and not features:
            yield os.fsdecode(data[file : data.find(b"\0", file)])


def _is_an_old_glibc() -> bool:
    try:
        major, minor = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ").split(".")[:2]
    except (OSError, ValueError):  # another C library
        return False
    return (int(major), int(minor)) <= (2, 36)


# glibc looks in `_SUBFOLDERS` of each folder before the folder itself. Those that are `_VARIANTS` it searches only on
# some processors.
_VARIANTS = tuple(f"glibc-hwcaps/x86-64-v{level}" for level in (4, 3, 2))
_SUBFOLDERS = _VARIANTS
if _is_an_old_glibc():
    _VARIANTS += ("haswell", "avx512_1", "atomics")
    _SUBFOLDERS = (*_VARIANTS, f"tls/{os.uname().machine}", "tls", os.uname().machine)


def _subfolders_to_try(disk: Disk, folder: str) -> list[str]:
    return [*(inner for inner in _SUBFOLDERS if os.access(f"{folder}/{inner.partition('/')[0]}", os.F_OK)), ""]


def _expand(text: str, origin: str) -> str:
    """`text` with $ORIGIN, $LIB and $PLATFORM filled in.

    `origin` is the folder that a library was found in, with links unresolved. For a program it is the real folder.
    """
    if "$" in text:
        folder = _MULTIARCH if os.path.isdir(f"/usr/{_MULTIARCH}") else "lib64"
        for name, value in (("PLATFORM", os.uname().machine), ("LIB", folder), ("ORIGIN", origin)):
            text = text.replace(f"${{{name}}}", value).replace(f"${name}", value)
    return text


def links_of(one: Library, inherited: tuple[str, ...] = ()) -> Linkage:
    """The library's linkage as the loader uses it, with $ORIGIN filled in.

    `inherited` has the RPATHs of the libraries that brought this one in.
    """
    links, origin = one.binary.links, os.path.dirname(one.path) or "."

    def expanded(entries: Iterable[str]) -> tuple[str, ...]:
        return tuple(_expand(entry, origin) for entry in entries)

    if links.runpath is None:
        return links._replace(needed=expanded(links.needed), rpath=expanded(links.rpath) + inherited)
    return links._replace(needed=expanded(links.needed), rpath=inherited, runpath=expanded(links.runpath))


def links_of_program(path: str) -> Linkage:
    program = library.read(os.path.realpath(path))
    return links_of(program) if program else Linkage()


def new_process(origin: str = "") -> Host:
    """The `Host` of a process that is started now, from a program in the folder `origin`."""
    value, preload = os.environ.get(VARIABLE), os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    entries = value.replace(";", ":").split(":") if value else ()
    return Host(tuple(_expand(entry, origin) for entry in entries), preload=tuple(preload))


def candidates(name: str, host: Host, links: Linkage) -> Iterator[tuple[str, str]]:
    """Each file that the loader would try, and the route to it. `links` are those of the library that asks."""
    if "/" in name:
        yield name, "its path"
        return
    rpath = (*links.rpath, *host.rpath) if links.runpath is None else ()
    for route, folders in ((RPATH, rpath), (VARIABLE, host.variable), (RUNPATH, links.runpath or ())):
        for folder in folders:
            for inner in Disk(_memory).about(folder or ".", _subfolders_to_try):
                yield os.path.join(folder, inner, name), route
    for path in in_ld_cache(name):
        if links.uses_defaults or os.path.dirname(path) not in DEFAULT_FOLDERS:
            yield path, CACHE
    yield from ((f"{folder}/{name}", "a default folder") for folder in DEFAULT_FOLDERS if links.uses_defaults)


def _search(need: Needed, tried: Iterable[tuple[str, str]], abi: bytes, disk: Disk) -> list[Needed]:
    """The libraries that the loader may take from `tried`, or `need` unchanged if there is none.

    The variants for particular processors come first, and the library that any other processor gets comes last. The
    loader skips a library for another machine, but stops at a file that is no library at all.
    """
    variants = []
    for path, route in tried:
        found = library.read(path, disk)
        if found and not found.abi:
            found = found._replace(problem=found.problem or "it is not an ELF file")
        if found and found.abi in (abi, b""):
            variants.append(need._replace(library=found, route=route))
            if not os.path.dirname(path).endswith(_VARIANTS):
                break
    return variants or [need]


def needed(root: Library, host: Host, disk: Disk | None = None) -> Iterator[Needed]:
    """Every library that loading `root` brings in, breadth first.

    The first library that asks for a name decides which file the name stands for.
    """
    disk = disk or Disk()
    disk.note(_LD_CACHE)
    resolved, sonames, files = {root.path}, {root.binary.links.soname}, {root.stat or root.path}

    def find(need: Needed, links: Linkage) -> list[Needed]:
        """What the loader takes. Empty if this load has already brought in a library of that soname."""
        tried = candidates(need.name, host, links)
        if mapped := host.mapped(need.name):
            successor = None if mapped.stat else _search(need, tried, root.abi, disk)[-1].library
            return [need._replace(library=mapped, route=MAPPED, successor=successor)]
        return [] if need.name in sonames else _search(need, tried, root.abi, disk)

    preload = [_expand(name, os.path.dirname(root.path) or ".") for name in host.preload]
    queue = [(root, links_of(root))]
    for asker, links in queue:  # the loop appends to the queue
        for name in (*preload, *links.needed) if asker is root else links.needed:
            for one in () if name in resolved else find(Needed(name, asker), links):
                if one.library is None:
                    yield one
                    continue
                resolved.add(name)
                if (file := one.library.stat or one.library.path) not in files:
                    files.add(file)
                    sonames.add(one.library.binary.links.soname)
                    queue.append((one.library, links_of(one.library, links.rpath)))
                    yield one._replace(route="LD_PRELOAD") if name in preload else one


def in_a_new_process(root: Library) -> Iterator[Needed]:
    if root.binary.role == PROGRAM:
        root = root._replace(path=os.path.realpath(root.path))
    return needed(root, new_process(os.path.dirname(root.path)))


def _lookup(path: str, symbol: str, disk: Disk) -> tuple[bool, list[str]]:
    root, missing = library.read(path, disk), []
    if symbol in library.exported(path, symbol) or root is None:
        return root is not None, []
    disk.getenv(VARIABLE)
    # The toolkit's set_env.sh puts the library's own folder on the path; a build need not have run it.
    for one in needed(root, Host((os.path.dirname(path), *new_process().variable)), disk):
        if one.library is None:
            missing.append(one.name)
        elif symbol in library.exported(one.library.path, symbol):
            return True, []
    return False, list(dict.fromkeys(missing))


def lookup(path: str, symbol: str) -> tuple[bool, list[str]]:
    """Whether dlsym would find the symbol through the library; and, if not, the needed libraries that are missing."""
    return _lookups.answer((path, symbol), lambda disk: _lookup(path, symbol, disk))
