"""Finding the binaries in folders and wheels, one at a time, without unpacking or loading them."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from pinguard.stamps import elf, macho, reader, sidecar
from pinguard.stamps.binary import Binary
from pinguard.stamps.source import Source, of_bytes, of_stream
from pinguard.system import files
from pinguard.system.folders import SIDECAR, STAGING
from pinguard.values.errors import Unreadable

_SMALL_MEMBER = 8 << 20
_LZMA_ERROR = getattr(getattr(zipfile, "lzma", None), "LZMAError", OSError)  # a Python may be built without it
_ZIP_ERRORS = (_LZMA_ERROR, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Item(NamedTuple):
    """One binary. `open` raises Unreadable, and works only until the scan moves on."""

    name: str
    open: Callable[[], AbstractContextManager[tuple[Binary, Source]]]


def _is_binary(name: str, head: bytes) -> bool:
    if name.endswith((".dwo", ".dwp")) or ".dSYM/" in name:  # debug information, which nothing loads
        return False
    # A library that a crash left empty or zeroed has lost its magic, and must not slip through.
    wiped = name.endswith((".so", ".o", ".dylib")) and not head.strip(b"\0")
    return head.startswith(elf.MAGIC) or macho.is_macho(head) or wiped


def _is_excluded(name: str, globs: Sequence[str]) -> bool:
    """A glob matches any run of whole folder and file names."""
    return any(
        fnmatchcase(f"/{name}/", f"*/{glob.strip('/').removeprefix('./').removeprefix('**/')}/*") for glob in globs
    )


def _failed(name: str, problem: str) -> Item:
    def fail() -> AbstractContextManager[tuple[Binary, Source]]:
        raise Unreadable(problem)

    return Item(name, fail)


@contextmanager
def _open_file(path: str) -> Iterator[tuple[Binary, Source]]:
    with reader.Opened(path) as opened:
        yield opened.read(), opened.source


@contextmanager
def _open_member(wheel: zipfile.ZipFile, name: str, has_sidecar: bool) -> Iterator[tuple[Binary, Source]]:
    try:
        size = wheel.getinfo(name).file_size
        with wheel.open(name) as stream:
            source = of_bytes(stream.read(size)) if size <= _SMALL_MEMBER else of_stream(stream, size)
            found = reader.describe(source)
            if has_sidecar:
                if wheel.getinfo(name + SIDECAR).file_size > sidecar.MAX_SIZE:
                    raise Unreadable(f"its sidecar is larger than the limit of {sidecar.MAX_SIZE >> 10} KiB")
                with wheel.open(name + SIDECAR) as text:
                    found = reader.with_sidecar(found, source, text.read(sidecar.MAX_SIZE))
            yield found, source
    except KeyError:
        raise Unreadable("it has a sidecar, but is not in the wheel") from None
    except _ZIP_ERRORS as error:
        raise Unreadable(f"the wheel is damaged: {error}") from None


def _in_wheel(path: str, exclude: Sequence[str]) -> Iterator[Item]:
    try:
        with open(files.open_regular(path)[0], "rb") as stream, zipfile.ZipFile(stream) as wheel:
            names = {name for name in wheel.namelist() if not name.endswith("/")}
            for name in sorted({name.removesuffix(SIDECAR) for name in names}):
                if _is_excluded(name, exclude):
                    continue
                has_sidecar = name + SIDECAR in names
                if not has_sidecar:
                    with wheel.open(name) as member:
                        if not _is_binary(name, member.read(8)):
                            continue
                yield Item(f"{path}!{name}", partial(_open_member, wheel, name, has_sidecar))
    except (Unreadable, *_ZIP_ERRORS) as error:
        yield _failed(path, f"it is not a readable wheel: {error}")


def _looks_binary(path: str) -> bool:
    if not os.path.isfile(path):
        return path.endswith(".so") and not os.path.exists(path)  # a dangling link
    try:
        with reader.Opened(path) as opened:
            return _is_binary(path, opened.source.head())
    except Unreadable:
        return True  # what cannot be read may be a binary


def _in_folder(top: str, exclude: Sequence[str]) -> Iterator[Item]:
    errors: list[OSError] = []
    visited = set()
    for folder, children, names in os.walk(top, onerror=errors.append, followlinks=True):
        real = os.path.realpath(folder)
        # CMake's probes of the compiler, and our own scratch files, are no products.
        if real in visited or "CMakeSystem.cmake" in names or real.endswith("/CMakeFiles/pinguard"):
            children.clear()
            continue
        children[:] = sorted(name for name in children if name != ".git" and not name.endswith(STAGING))
        visited.add(real)
        present = set(names)
        below = os.path.relpath(folder, top)
        for name in sorted({name.removesuffix(SIDECAR) for name in names}):
            path = os.path.join(folder, name)
            if exclude and _is_excluded(os.path.normpath(os.path.join(below, name)), exclude):
                continue
            if name.endswith(".whl"):
                yield from _in_wheel(path, exclude)
            elif name + SIDECAR in present or _looks_binary(path):
                yield Item(path, partial(_open_file, path))
    for error in errors:
        if not _is_excluded(os.path.relpath(error.filename, top), exclude):
            yield _failed(error.filename, files.cause(error))


def scan(path: str, exclude: Sequence[str] = ()) -> Iterator[Item]:
    """The file `path`, or every ELF file, Mach-O file and file with a sidecar in that folder or wheel."""
    if os.path.isdir(path):
        yield from _in_folder(path, exclude)
    elif path.endswith(".whl"):
        yield from _in_wheel(path, exclude)
    elif not _is_excluded(path, exclude):
        yield Item(path, partial(_open_file, path))
