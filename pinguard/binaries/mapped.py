"""The libraries that are in this process's memory, and what its own dynamic loader says of them.

While an old copy is mapped, the loader hands it out for the rebuilt path too. So the file says what is in memory only
if it is still the one that was mapped.
"""

from __future__ import annotations

import ctypes
import os
from bisect import bisect
from functools import cache, cached_property, partial
from typing import NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.binaries import elf, library, loader
from pinguard.binaries.library import Library
from pinguard.binaries.stamp import SHARED, Binary, Linkage, decode
from pinguard.binaries.view import View

_RTLD_DI_LINKMAP, _RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 2, 4, 5
_WORD = ctypes.sizeof(ctypes.c_void_p)
_own = ctypes.CDLL(None)
_own.dlopen.restype = ctypes.c_void_p

_MAPS = "/proc/self/maps"
_REPLACED = " (deleted)"
_UNKNOWN_SIZE = 1 << 62
# For systems with no /proc: each library as it was when its path was first loaded. Python never unloads a library.
_first: dict[str, Library | None] = {}


def absolute(path: str) -> str:
    """The path to give the loader, which would search for some other file if it were given a bare name."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def open_library(path: str, mode: int | None) -> ctypes.CDLL:
    return ctypes.CDLL(absolute(path), ctypes.DEFAULT_MODE if mode is None else mode)


def _ask(handle: int, question: int, answer: ctypes.Array[ctypes.c_size_t]) -> bool:
    return hasattr(_own, "dlinfo") and not _own.dlinfo(ctypes.c_void_p(handle), question, answer)


def _address_if_loaded(name: str) -> int:
    """An address inside the loaded library of that name, or 0. Only the loader knows all of a library's names."""
    handle = _own.dlopen(os.fsencode(name), os.RTLD_LAZY | os.RTLD_NOLOAD) if name else None
    if not handle:
        return 0
    link_map = (ctypes.c_size_t * 1)()
    # A struct link_map begins with three words: the base address, the name, and the dynamic section.
    address = (
        ctypes.c_size_t.from_address(link_map[0] + 2 * _WORD).value if _ask(handle, _RTLD_DI_LINKMAP, link_map) else 0
    )
    _own.dlclose(ctypes.c_void_p(handle))
    return address


# dl_iterate_phdr calls back with the loader's lock held, so the callback must never give up the GIL, as Python code
# may. This one is memcpy, whose result also ends the iteration.
_with_the_gil = ctypes.PyDLL(None)
_info = (ctypes.c_size_t * 64)()
_keep_info = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(partial(_with_the_gil.memcpy, _info))
_with_the_gil.memcpy.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def loads_and_unloads() -> tuple[int, int]:
    """The loader's counts of loads and unloads. While they stay the same, so do the libraries in memory."""
    if hasattr(_with_the_gil, "dl_iterate_phdr"):
        _with_the_gil.dl_iterate_phdr(_keep_info, None)
    return _info[4], _info[5]  # dlpi_adds and dlpi_subs


def _program_search() -> list[str] | None:
    """The folders that the loader searches for this program. None if it cannot be asked.

    dlinfo answers with a Dl_serinfo: a size, a count, and two words for each folder.
    """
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
def search_paths() -> loader.Host:
    """The paths that this process's loader searches. It read LD_LIBRARY_PATH at start-up, so os.environ may differ."""
    folders, program = _program_search(), loader.links_of_program("/proc/self/exe")
    if folders is None:
        return loader.Host(loader.new_process().variable)
    # `folders` has the program's RPATH, LD_LIBRARY_PATH, the program's RUNPATH and the default folders, with nothing to
    # mark where each ends. Taking the known parts off both ends leaves LD_LIBRARY_PATH.
    backwards = _without_leading(_without_leading(folders, program.rpath)[::-1], loader.DEFAULT_FOLDERS)
    return loader.Host(tuple(_without_leading(backwards, program.runpath or ())[::-1]), program.rpath)


class _Region(NamedTuple):
    """One line of /proc/self/maps."""

    start: int
    end: int
    permissions: str
    offset: int
    inode: str
    path: str
    is_replaced: bool


def _region(line: str) -> _Region:
    addresses, permissions, offset, _, inode, name = line.split(None, 5)
    start, end = (int(address, 16) for address in addresses.split("-"))
    path = name.removesuffix(_REPLACED).replace("\\012", "\n")
    return _Region(start, end, permissions, int(offset, 16), inode, path, name.endswith(_REPLACED))


def _view(regions: list[_Region], size: int) -> View:
    """The file as it is mapped, with zeros for the rest."""

    def fetch(count: int, offset: int) -> bytes:
        for start, end, permissions, first, *_ in regions:
            if "r" in permissions and first <= offset < first + end - start:
                data = ctypes.string_at(start + offset - first, min(count, first + end - start - offset))
                return data + (fetch(count - len(data), offset + len(data)) if len(data) < count else b"")
        return bytes(count)

    return View(size, fetch)


class Mappings:
    """The libraries that are in memory at one moment. `disk` watches each file that is read for an answer."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._look()

    def _look(self) -> None:
        try:
            with open(_MAPS, "rb") as stream:
                self._lines = [line for line in os.fsdecode(stream.read()).split("\n") if " /" in line]
        except OSError:
            self._lines = []
        self.is_known = bool(self._lines)
        self._starts = [int(line.partition("-")[0], 16) for line in self._lines]

    def _regions(self, text: str) -> list[_Region]:
        """The regions whose lines hold `text`. A process has thousands, so no others are parsed."""
        return [_region(line) for line in self._lines if text in line]

    def _code(self, text: str = "") -> list[_Region]:
        return [one for one in self._regions(text) if "x" in one.permissions]

    def _around(self, address: int) -> _Region | None:
        at = bisect(self._starts, address)
        region = _region(self._lines[at - 1]) if at else None
        return region if region and address < region.end else None

    def _library_in(self, region: _Region) -> Library:
        """The library that the region maps: read from its file if that is still the mapped one, else from memory."""
        path, file = region.path, None if region.is_replaced else library.read(region.path, self._disk)
        if file and not file.marks:
            return file
        regions = [one for one in self._regions(f" {region.inode} ") if (one.inode, one.path) == (region.inode, path)]
        # Past the end of a file that was cut short in place, a read would die of SIGBUS.
        view = _view(regions, file.stat.size if file and file.stat else _UNKNOWN_SIZE)
        # The marks catch a change that /proc does not show: on overlayfs, a write in place leaves the old file mapped
        # under the same name.
        if file and all(view.read(at, len(data)) == data for at, data in file.marks):
            return file
        try:
            parsed = elf.Elf(view, has_sections=False)
            stamps = tuple(dict.fromkeys(decode(text) for text, _ in parsed.stamps()))
            binary = Binary(SHARED, stamps, stamps, links=parsed.linkage(regions[0].start))
            return Library(path, binary, code=library.code_digest(parsed) if stamps else "")
        except Unreadable as error:
            return Library(path, Binary(SHARED), problem=f"the copy in memory cannot be read: {error}")

    def _asking_would_bind(self, name: str) -> bool:
        """Whether asking the loader about this bare name would change what a later load gets for it.

        The loader searches for a name that it does not know yet. If that leads to a file that it has loaded by its
        path, it adds the name to that library, which from then on wins over any RPATH.
        """
        host = search_paths()  # the system's own libraries are known by their sonames, and need no look
        paths = (os.path.join(folder, name) for folder in (*host.rpath, *host.variable))
        first = next((path for path in paths if os.access(path, os.R_OK)), None)
        loaded = self.named(absolute(first)) if first else None
        if loaded is None or loaded.binary.links.soname == name:
            return False
        return not any(name in (links.soname, *links.needed) for links in self._all_links)

    @cached_property
    def _all_links(self) -> list[Linkage]:
        return [self._library_in(region).binary.links for region in self._code()]

    def named(self, name: str) -> Library | None:
        """The library that the loader would hand out for this name or path, if that library is already loaded."""
        if not self.is_known or ("/" not in name and self._asking_would_bind(name)):
            return None
        address = _address_if_loaded(name)
        if address and not self._around(address):
            self._look()  # another thread has just loaded it
        region = self._around(address)
        return self._library_in(region) if region else None

    def replaced(self) -> list[str]:
        """The paths of the mapped code whose files are gone."""
        return [one.path for one in self._code(_REPLACED)]

    def host(self) -> loader.Host:
        return search_paths()._replace(mapped=self.named)

    def loaded_from(self, path: str, is_loaded: bool) -> list[Library]:
        """The copy that a load of `path` gets, if there is one yet. `is_loaded`: the caller has just loaded it."""
        copy = self.named(absolute(path))
        if is_loaded and not copy:
            copy = _first.setdefault(absolute(path), library.read(path))
        return [copy] if copy else []

    def copies_of(self, path: str) -> list[Library]:
        """Each copy of the file in memory, by any spelling of its path. An old one may be mapped beside a new one."""
        real = os.path.realpath(path)
        mapped = (self._library_in(one) for one in self._code(os.path.basename(real)) if one.path == real)
        found = (self.named(absolute(path)), self.named(path) if "/" in path else None, *mapped)
        return [copy for copy in dict.fromkeys(found) if copy]
