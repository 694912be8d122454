"""Questions to this process's own dynamic loader."""

from __future__ import annotations

import ctypes
import os
from functools import cache

from pinguard.loader import library, search

_RTLD_DI_LINKMAP, _RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 2, 4, 5
_WORD = ctypes.sizeof(ctypes.c_void_p)
_own = ctypes.CDLL(None)
_own.dlopen.restype = ctypes.c_void_p


def _ask(handle: int, question: int, answer: ctypes.Array[ctypes.c_size_t]) -> bool:
    return hasattr(_own, "dlinfo") and not _own.dlinfo(ctypes.c_void_p(handle), question, answer)


def address_of(handle: int) -> int:
    """An address inside the library, that of its dynamic section. 0 if the loader does not say."""
    link_map = (ctypes.c_size_t * 1)()
    if not _ask(handle, _RTLD_DI_LINKMAP, link_map):
        return 0
    # A struct link_map begins with three words: the base address, the name, and the dynamic section.
    return ctypes.c_size_t.from_address(link_map[0] + 2 * _WORD).value


def address_if_loaded(name: str) -> int:
    """The loader alone knows every name that a library was asked for by."""
    handle = _own.dlopen(os.fsencode(name), os.RTLD_LAZY | os.RTLD_NOLOAD) if name else None
    if not handle:
        return 0
    try:
        return address_of(handle)
    finally:
        _own.dlclose(ctypes.c_void_p(handle))


def _program_search() -> list[str] | None:
    """A Dl_serinfo is its size, a count, and then two words for each folder."""
    sizes = (ctypes.c_size_t * 4)()
    if not _ask(_own._handle, _RTLD_DI_SERINFOSIZE, sizes):
        return None
    info = (ctypes.c_size_t * (sizes[0] // _WORD + 4))(*sizes[:2])
    count = ctypes.c_uint.from_buffer(info, _WORD).value
    if not _ask(_own._handle, _RTLD_DI_SERINFO, info):
        return None
    return [os.fsdecode(ctypes.string_at(info[2 + 2 * index])) for index in range(count)]


def _without_leading(folders: list[str], known: tuple[str, ...]) -> list[str]:
    left = set(map(os.path.normpath, known))
    for at, folder in enumerate(map(os.path.normpath, folders)):
        if folder not in left:
            return folders[at:]
        left.remove(folder)
    return []


@cache
def search_paths() -> search.Host:
    """The loader read LD_LIBRARY_PATH when the process began. Both os.environ and /proc may say otherwise by now."""
    folders, program = _program_search(), library.read(os.path.realpath("/proc/self/exe"))
    if folders is None or program is None:
        return search.Host(search.new_process().variable)
    # It lists the program's RPATH, the variable, the program's RUNPATH and the default folders, with no mark between.
    rpath = search.program_rpath(program)
    runpath = tuple(search.expand(entry, os.path.dirname(program.path)) for entry in program.links.runpath or ())
    backwards = _without_leading(_without_leading(folders, rpath)[::-1], search.DEFAULT_FOLDERS)
    return search.Host(tuple(_without_leading(backwards, runpath)[::-1]), rpath)
