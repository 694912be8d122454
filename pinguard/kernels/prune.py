"""Keeping a kernel cache within its size, and clearing old state. Only what pinguard wrote is counted or removed.

A prune takes no lock. What it removes from under another process's feet makes that process miss, and no more.

All of the old state is made again when it is wanted.
Checkouts stay, since a build folder or a variable may name one, and so do the shims of a project that is still there.
"""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.folders import KERNEL_MARK, cache_folder
from pinguard.kernels.cache_folder import KERNEL_FOLDER, LIST, LOCK, MANIFEST, Folder, Size
from pinguard.kernels.kernel_records import read_manifest

MAX_SIZE = 5 << 30
HOUR = 3600
_PAUSE = 300  # seconds
_OWN_FILE = re.compile(rf"[0-9a-f]{{32}}({re.escape(MANIFEST)}|{re.escape(LIST)})")
_LEFTOVER = re.compile(rf"\.pinguard-[0-9a-f]{{12}}\.tmp|[0-9a-f]{{32}}{re.escape(LOCK)}(-held)?")


class Freed(NamedTuple):
    size: int
    kernels: int
    refused: int  # how many kernels were to go, and are another account's to remove


class _Kernel(NamedTuple):
    used: float
    path: str
    size: int
    names: list[str]


def parse_size(size: int | str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])i?)?B?", str(size).strip(), re.IGNORECASE)
    if not found:
        raise PinguardError(f"{size!r} is no size; give a number of bytes, or one such as 500M or 2G")
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


def size_of(path: str) -> int:
    """Of a file, or of all in a folder."""
    try:
        if os.path.islink(path) or not os.path.isdir(path):
            return os.lstat(path).st_size
    except OSError:
        return 0
    return sum(size_of(os.path.join(path, name)) for name in files.list_folder(path))


def is_older(path: str, seconds: float) -> bool:
    try:
        return time.time() - os.lstat(path).st_mtime >= seconds
    except OSError:
        return False


def remove(path: str) -> int:
    """Returns the bytes that were freed, which are none if it is another account's to remove."""
    size = size_of(path)
    with suppress(OSError):
        files.remove_tree(path)
    return size - size_of(path)


def _kernel(path: str) -> _Kernel | None:
    try:
        listed, used = json.loads(files.read_bytes(f"{path}/{KERNEL_MARK}")), os.lstat(path).st_mtime
        names = [name for name in (*listed, KERNEL_MARK) if name in files.list_folder(path)]
    except (OSError, Unreadable, ValueError, TypeError):
        return None
    return None if os.path.islink(path) else _Kernel(used, path, sum(size_of(f"{path}/{one}") for one in names), names)


def _remove_kernel(kernel: _Kernel) -> bool:
    """The kernel goes before its sidecar. A file that someone else has put there stays, and so does the folder."""
    for name in kernel.names:
        remove(f"{kernel.path}/{name}")
    with suppress(OSError):
        os.rmdir(kernel.path)
    return not os.path.exists(f"{kernel.path}/{KERNEL_MARK}")


def _own_files(folder: Folder) -> dict[str, int]:
    """The manifests and the lists, each with its size."""
    return {
        name: size_of(f"{folder.path}/{name}") for name in filter(_OWN_FILE.fullmatch, files.list_folder(folder.path))
    }


def _drop_entries_with_no_kernel(folder: Folder, grace: float) -> None:
    """And then the lists that no entry has. Within the grace, a manifest may be about to name a new one."""
    names = _own_files(folder)
    needed: set[str] = set()
    for name in names:
        if not name.endswith(MANIFEST):
            continue
        manifest = read_manifest(folder, name)
        if manifest is None:  # it is damaged, or another version's
            if is_older(f"{folder.path}/{name}", grace):
                remove(f"{folder.path}/{name}")
            continue
        kept = [one for one in manifest.entries if os.path.exists(f"{folder.path}/{one.kernel}/{manifest.name}")]
        needed.update(one for entry in kept for one in entry.lists)
        if not kept:
            remove(f"{folder.path}/{name}")
        elif kept != manifest.entries:
            with suppress(OSError):
                folder.write(name, manifest._replace(entries=kept))
    for name in names:
        if name.endswith(LIST) and name not in needed and is_older(f"{folder.path}/{name}", grace):
            remove(f"{folder.path}/{name}")


def _total(folder: Folder, kernels: list[_Kernel]) -> int:
    return sum(kernel.size for kernel in kernels) + sum(_own_files(folder).values())


def _count_to_remove(kernels: list[_Kernel], total: int, max_size: int) -> int:
    """Each kernel is taken to have an equal share of the manifests and lists."""
    share = (total - sum(kernel.size for kernel in kernels)) / max(len(kernels), 1)
    remaining, count = float(total), 0
    while remaining > max_size and count < len(kernels):
        remaining, count = remaining - kernels[count].size - share, count + 1
    return count


def _remove_leftovers(folder: Folder) -> int:
    """Those of killed processes. One that is younger than an hour may be a running compile's."""
    paths = (f"{folder.path}/{name}" for name in filter(_LEFTOVER.fullmatch, files.list_folder(folder.path)))
    return sum(remove(path) for path in paths if is_older(path, HOUR))


def prune(folder: Folder, max_size: int, older_than: float = math.inf, grace: float = 0) -> Freed:
    """Removes the least recently used kernels, but none that was used within `grace`. Times are in seconds."""
    of_leftovers, now = _remove_leftovers(folder), time.time()
    paths = (f"{folder.path}/{name}" for name in filter(KERNEL_FOLDER.fullmatch, files.list_folder(folder.path)))
    kernels = sorted(filter(None, map(_kernel, paths)))
    before = total = _total(folder, kernels)
    too_old, tried = sum(now - kernel.used >= older_than for kernel in kernels), 0
    stuck: list[_Kernel] = []
    while True:  # the shares are a guess, so it can take several rounds
        count = max(too_old, _count_to_remove(kernels, total, max_size))
        if count and grace:  # a twentieth more go, so that a full cache is not looked through at every miss
            count = min(count + len(kernels) // 20, sum(now - kernel.used >= grace for kernel in kernels))
        stuck += [kernel for kernel in kernels[:count] if not _remove_kernel(kernel)]
        tried += count
        kernels, too_old = kernels[count:], 0
        if count or not grace:
            _drop_entries_with_no_kernel(folder, grace)
            total = _total(folder, kernels + stuck)
        if not count or total <= max_size:
            break
    if before:
        folder.start_counting_from(total)
    return Freed(of_leftovers + max(before - total, 0), tried - len(stuck), len(stuck))


def _is_due(size: Size, max_size: int) -> bool:
    """A busy cache stays over its size, since all of it is in use. It is measured again only when that may pay."""
    is_news = size.added_since > size.measured / 20 or abs(time.time() - size.measured_at) > _PAUSE
    return is_news and size.measured + size.added_since > max_size


def after_a_miss(folder: Folder, max_size: int) -> None:
    size = folder.count_what_was_added()
    if size is None or _is_due(size, max_size):
        prune(folder, max_size, grace=HOUR)


AGE = 30 * 24 * HOUR
_OWN_NAME = re.compile(r"[0-9a-f]{32}(\.lock|\.lock-held|\.h)?|\.pinguard-[0-9a-f]{12}\.tmp")


def _named_by_us(name: str, pattern: re.Pattern[str] = _OWN_NAME) -> Iterator[str]:
    folder = os.path.join(cache_folder(), name)
    return (os.path.join(folder, one) for one in filter(pattern.fullmatch, files.list_folder(folder)))


def _has_lost_its_project(family: str) -> bool:
    pins = files.read_listing(os.path.join(family, "pins"), missing_ok=True)
    return bool(pins) and not os.path.exists(pins)


def clear_old_state(older_than: float) -> int:
    """Returns the bytes that were freed. `older_than` is in seconds."""
    age = max(older_than, HOUR)  # a younger file may belong to a step that is running
    small = (path for name in ("observed", "states") for path in _named_by_us(name) if os.path.isfile(path))
    links = (path for path in _named_by_us("folders") if os.path.islink(path) and not os.path.exists(path))
    shims = filter(_has_lost_its_project, _named_by_us("shims", re.compile(r"[0-9a-f]{16}")))
    return sum(remove(path) for path in (*small, *links, *shims) if is_older(path, age))
