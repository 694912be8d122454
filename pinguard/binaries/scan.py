"""Finding the binaries in folders and wheels, without unpacking or loading them.

`scan` yields each as an `Item`, which is read only on request. For a binary that has no stamp, `Evidence` holds what
its bytes show of its origin.
"""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pinguard.base import files
from pinguard.base.digest import sha256_of
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.folders import MANIFEST, SAVED, SCRATCH_MARK, SIDECAR, STAGING, WAITING
from pinguard.base.globs import match_a_part
from pinguard.binaries import elf, macho, manifest, reader
from pinguard.binaries.device import CLANG, images, signatures
from pinguard.binaries.manifest import ShowProgress
from pinguard.binaries.stamp import AICORE, MAX_JSON_FILE, Binary
from pinguard.binaries.view import View, of_bytes, of_stream

_SMALL_MEMBER = 8 << 20
_LZMA_ERROR = getattr(getattr(zipfile, "lzma", None), "LZMAError", OSError)  # a Python may be built without it
_ZIP_ERRORS = (_LZMA_ERROR, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Evidence(NamedTuple):
    """What a binary shows of its origin without a stamp."""

    processor: str = ""
    chips: tuple[str, ...] = ()  # the chip families of its device code
    compilers: tuple[str, ...] = ()  # the date of each device compiler's build, or its name and month
    soc: str = ""  # the SoC's short name, if the file lies among an operator package's kernels

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value or None for key, value in self._asdict().items()
        }

    def describe(self) -> str:
        chips = " and ".join(self.chips) + (f" ({self.soc})" if self.soc else "")
        if self.processor == AICORE:
            what = f"device code for {chips}"
        else:
            what = f"{self.processor or 'host'} code" + (f" with device code for {chips}" if self.chips else "")
        return what + (f", from the compiler of {' and '.join(self.compilers)}" if self.compilers else "")


class Item(NamedTuple):
    """One binary. `read` raises Unreadable, and works only until the scan moves on."""

    name: str
    read: Callable[[], tuple[Binary, Evidence]]


def _with_evidence(name: str, found: Binary, view: View) -> tuple[Binary, Evidence]:
    if found.stamps:
        return found, Evidence()
    chips = {elf.CHIPS.get(image.flags, f"an unknown chip ({image.flags:#x})") for _, image in images(view)}
    builds = {signature.partition(CLANG)[0].decode("ascii", "replace") for signature in signatures(view)}
    soc = manifest.soc_of(name) if chips else ""
    return found, Evidence(found.processor, tuple(sorted(chips)), tuple(sorted(builds)), soc)


def _is_binary(name: str, head: bytes) -> bool:
    if name.endswith((".dwo", ".dwp")) or ".dSYM/" in name:  # debug information, which nothing loads
        return False
    # A library that a crash left empty or zeroed has lost its magic, and must not slip through.
    wiped = name.endswith((".so", ".o", ".dylib")) and not head.strip(b"\0")
    return head.startswith(elf.MAGIC) or macho.is_macho(head) or wiped


def _fail(problem: str) -> NoReturn:
    raise Unreadable(problem)


def _read_file(path: str) -> tuple[Binary, Evidence]:
    with reader.Opened(path) as opened:
        return _with_evidence(path, opened.read(), opened.view)


def _read_folder(path: str, progress: ShowProgress | None) -> tuple[Binary, Evidence]:
    return manifest.read_folder(path, progress), Evidence()


def _start_of(wheel: zipfile.ZipFile, name: str, size: int) -> bytes:
    with wheel.open(name) as stream:
        return stream.read(size)


def _json_member(wheel: zipfile.ZipFile, name: str, what: str) -> bytes:
    if wheel.getinfo(name).file_size > MAX_JSON_FILE:
        raise Unreadable(f"its {what} is larger than the limit of {MAX_JSON_FILE >> 20} MiB")
    return _start_of(wheel, name, MAX_JSON_FILE)


def _read_member(wheel: zipfile.ZipFile, name: str, has_sidecar: bool) -> tuple[Binary, Evidence]:
    try:
        size = wheel.getinfo(name).file_size
        with wheel.open(name) as stream:
            view = of_bytes(stream.read(size)) if size <= _SMALL_MEMBER else of_stream(stream, size)
            found = reader.describe(view)
            if has_sidecar:
                found = reader.with_sidecar(found, view, _json_member(wheel, name + SIDECAR, "sidecar"))
            return _with_evidence(name, found, view)
    except KeyError:
        raise Unreadable("it has a sidecar, but is not in the wheel") from None
    except _ZIP_ERRORS as error:
        raise Unreadable(f"the wheel is damaged: {error}") from None


def _read_folder_in(wheel: zipfile.ZipFile, top: str, progress: ShowProgress | None) -> tuple[Binary, Evidence]:
    """`top` is empty or ends with a slash."""
    inside = (name.removeprefix(top) for name in wheel.namelist() if name.startswith(top) and not name.endswith("/"))

    def hash_of(name: str) -> str:
        with wheel.open(top + name) as stream:
            return sha256_of(iter(partial(stream.read, 1 << 20), b""))

    try:
        text = _json_member(wheel, top + MANIFEST, MANIFEST)
        return manifest.compared(text, set(filter(manifest.counts, inside)), hash_of, progress), Evidence()
    except _ZIP_ERRORS as error:
        raise Unreadable(f"the wheel is damaged: {error}") from None


def _stamped_folders(names: Iterable[str]) -> tuple[str, ...]:
    """The outermost folders that have a manifest, each with a slash at its end."""
    tops = [name.removesuffix(MANIFEST) for name in names if os.path.basename(name) == MANIFEST]
    return tuple(top for top in sorted(tops) if not any(top != other and top.startswith(other) for other in tops))


def _in_wheel(path: str, exclude: Sequence[str], progress: ShowProgress | None) -> Iterator[Item]:
    try:
        with open(files.open_regular(path)[0], "rb") as stream, zipfile.ZipFile(stream) as wheel:
            names = {name for name in wheel.namelist() if not name.endswith("/")}
            tops = _stamped_folders(names)
            for top in tops:
                if not match_a_part(top.rstrip("/"), exclude):
                    yield Item(f"{path}!{top.rstrip('/')}", partial(_read_folder_in, wheel, top, progress))
            for name in sorted({name.removesuffix(SIDECAR) for name in names}):
                if name.startswith(tops) or match_a_part(name, exclude):
                    continue
                has_sidecar = name + SIDECAR in names
                if has_sidecar or _is_binary(name, _start_of(wheel, name, 8)):
                    yield Item(f"{path}!{name}", partial(_read_member, wheel, name, has_sidecar))
    except (Unreadable, *_ZIP_ERRORS) as error:
        yield Item(path, partial(_fail, f"it is not a readable wheel: {error}"))


def looks_binary(path: str) -> bool:
    if not os.path.isfile(path):
        return path.endswith(".so") and not os.path.exists(path)  # a dangling link
    try:
        with reader.Opened(path) as opened:
            return _is_binary(path, opened.view.head())
    except Unreadable:
        return True  # what cannot be read may be a binary


def holds_no_products(real: str, names: Collection[str]) -> bool:
    """Whether the folder holds no product of a build.

    That is so for .git, the folder in which CMake tests the compiler, pinguard's own folders and a command's scratch.
    """
    return (
        "CMakeSystem.cmake" in names
        or SCRATCH_MARK in names
        or real.endswith(("/.git", "/CMakeFiles/pinguard", STAGING, WAITING, SAVED))
    )


def _in_folder(top: str, exclude: Sequence[str], progress: ShowProgress | None) -> Iterator[Item]:
    disk, visited = Disk(), {os.path.realpath(top)}

    def enters(name: str) -> bool:
        path = os.path.join(top, name)
        real = os.path.realpath(path)
        if real in visited or MANIFEST in disk.entries(os.path.dirname(path)):
            return False
        visited.add(real)
        return not holds_no_products(real, disk.entries(path))

    for prefix, names in disk.walk(top, enters, follows_links=True):
        if MANIFEST in names:
            path = os.path.join(top, prefix[:-1]) if prefix else top
            if not match_a_part(prefix[:-1] or ".", exclude):
                yield Item(path, partial(_read_folder, path, progress))
            continue
        present = set(names)
        for name in sorted({name.removesuffix(SIDECAR) for name in names}):
            path = os.path.join(top, prefix + name)
            if exclude and match_a_part(prefix + name, exclude):
                continue
            if name.endswith(".whl"):
                yield from _in_wheel(path, exclude, progress)
            elif name + SIDECAR in present or looks_binary(path):
                yield Item(path, partial(_read_file, path))
    for path, error in disk.unreadable.items():
        if not match_a_part(os.path.relpath(path, top), exclude):
            yield Item(path, partial(_fail, files.cause(error)))


def scan(path: str, exclude: Sequence[str], progress: ShowProgress | None = None) -> Iterator[Item]:
    """The file `path`, or every ELF file, Mach-O file, file with a sidecar and stamped folder in that folder or wheel.

    `progress` is told how far the hashing of a stamped folder has come.
    """
    if os.path.isdir(path):
        yield from _in_folder(path, exclude, progress)
    elif path.endswith(".whl"):
        yield from _in_wheel(path, exclude, progress)
    elif not match_a_part(path, exclude):
        yield Item(path, partial(_read_file, path))
