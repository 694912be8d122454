"""Keeping a kernel cache within its size, and clearing old state out of the user's cache folder.

Only what pinguard wrote is counted or removed, and all of that is made again when it is wanted. So a prune takes no
lock: if it removes what another process is about to use, that process only has a cache miss.
"""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk, lstat
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.folders import KERNEL_MARK, cache_folder
from pinguard.kernels.cache_folder import LIST, LOCK, MANIFEST, CacheFolder, Manifest

MAX_SIZE = 5 << 30
HOUR = 3600
STATE_AGE = 30 * 24 * HOUR  # the age at which state counts as old, unless the user says otherwise
_PAUSE = 300  # the seconds after which a cache that is over its size is measured again, however little was added

_TEMPORARY = r"\.pinguard-[0-9a-f]{12}\.tmp"
_KERNEL_FOLDER = re.compile(r"[0-9a-f]{32}(-\d+)?")
_OWN_FILE = re.compile(rf"[0-9a-f]{{32}}({re.escape(MANIFEST)}|{re.escape(LIST)})")
_LEFTOVER = re.compile(rf"{_TEMPORARY}|[0-9a-f]{{32}}{re.escape(LOCK)}(-held)?")
_STATE = re.compile(rf"{_TEMPORARY}|[0-9a-f]{{32}}(\.lock|\.lock-held|\.h)?")
_SHIM_FAMILY = re.compile(r"[0-9a-f]{16}")


class Freed(NamedTuple):
    size: int
    kernels: int
    refused: int  # how many kernels could not be removed, because they belong to another account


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


def _named(folder: str, pattern: re.Pattern[str]) -> list[str]:
    return [f"{folder}/{name}" for name in files.list_folder(folder) if pattern.fullmatch(name)]


def _size_of(path: str) -> int:
    """The size of a file, or of all the files in a folder. No link is followed."""
    paths = [f"{path}/{name}" for name in Disk().files_below(path)] if files.is_real_folder(path) else [path]
    return sum(found.size for found in map(lstat, paths) if found)


def _remove(path: str) -> int:
    """Removes a file or folder and returns the bytes freed, which are 0 if this account may not remove it."""
    size = _size_of(path)
    with suppress(OSError):
        files.remove_tree(path)
    return size - _size_of(path)


def _remove_older(paths: Iterable[str], seconds: float) -> int:
    latest = time.time_ns() - seconds * 1e9
    return sum(_remove(path) for path in paths if (found := lstat(path)) and found.mtime <= latest)


def _kernel(path: str) -> _Kernel | None:
    try:
        listed, used = json.loads(files.read_bytes(f"{path}/{KERNEL_MARK}")), os.lstat(path).st_mtime
        names = [name for name in (*listed, KERNEL_MARK) if name in files.list_folder(path)]
    except (OSError, Unreadable, ValueError, TypeError):
        return None
    return None if os.path.islink(path) else _Kernel(used, path, sum(_size_of(f"{path}/{one}") for one in names), names)


def _remove_kernel(kernel: _Kernel) -> bool:
    """Removes a kernel's files, and returns whether that worked. The kernel goes before its sidecar.

    A file that someone else has put into the folder stays, and then so does the folder.
    """
    for name in kernel.names:
        _remove(f"{kernel.path}/{name}")
    with suppress(OSError):
        os.rmdir(kernel.path)
    return not os.path.exists(f"{kernel.path}/{KERNEL_MARK}")


def _drop_entries_with_no_kernel(folder: CacheFolder, grace: float) -> None:
    """Drops the entries whose kernel is gone, and then removes the lists that no entry names.

    A list that is younger than `grace` seconds stays, since a manifest may be about to name it.
    """
    paths = {os.path.basename(path): path for path in _named(folder.path, _OWN_FILE)}
    needed: set[str] = set()
    for name, path in paths.items():
        manifest = folder.read(name, Manifest) if name.endswith(MANIFEST) else None
        if manifest is None:  # a list, or an unreadable manifest, which is removed below like an unused list
            continue
        kept = [one for one in manifest.entries if os.path.exists(f"{folder.path}/{one.kernel}/{manifest.name}")]
        needed.update([name], *((entry.record, *entry.inputs, entry.headers) for entry in kept))
        if not kept:
            _remove(path)
        elif kept != manifest.entries:
            with suppress(OSError):
                folder.write(name, manifest._replace(entries=kept))
    _remove_older((path for name, path in paths.items() if name not in needed), grace)


def _total(folder: CacheFolder, kernels: list[_Kernel]) -> int:
    return sum(kernel.size for kernel in kernels) + sum(map(_size_of, _named(folder.path, _OWN_FILE)))


def _count_to_remove(kernels: list[_Kernel], total: int, max_size: int) -> int:
    """How many of the first kernels must go for the cache to fit.

    Each is taken to have an equal share of the manifests and lists.
    """
    share = (total - sum(kernel.size for kernel in kernels)) / max(len(kernels), 1)
    freed_before_each = accumulate((kernel.size + share for kernel in kernels[:-1]), initial=0.0)
    return sum(total - freed > max_size for freed in freed_before_each) if kernels else 0


def prune(folder: CacheFolder, max_size: int, older_than: float = math.inf, grace: float = 0) -> Freed:
    """Removes the least recently used kernels, but none that was used within `grace`. Times are in seconds."""
    # Remove the temporary files and locks of killed processes. One that is younger than an hour may belong to a running
    # compile.
    of_leftovers, now = _remove_older(_named(folder.path, _LEFTOVER), HOUR), time.time()
    kernels = sorted(filter(None, map(_kernel, _named(folder.path, _KERNEL_FOLDER))))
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
        with suppress(OSError):
            folder.write_shared(folder.sizes_file, b"%d %d\n" % (total, time.time()))
    return Freed(of_leftovers + max(before - total, 0), tried - len(stuck), len(stuck))


def _is_due(folder: CacheFolder, max_size: int) -> bool:
    """Whether to measure and prune the cache now. It also notes in the sizes file what this miss has added.

    A busy cache stays over its size, so it is measured again only after it has grown by a twentieth, or after a pause.
    The sizes file has the last measure and its time, and each miss appends to it. A file of `base/state.py` would be
    replaced whole, and so lose what other processes add at the same time.
    """
    try:
        with open(folder.sizes_file, "rb") as stream:
            measured, measured_at, *earlier = map(int, stream.read().split())
        with open(folder.sizes_file, "ab") as stream:
            stream.write(b"%d\n" % folder.bytes_added)
    except (OSError, ValueError):
        return True
    added = sum(earlier) + folder.bytes_added
    is_news = added > measured / 20 or abs(time.time() - measured_at) > _PAUSE
    return is_news and measured + added > max_size


def after_a_miss(folder: CacheFolder, max_size: int) -> None:
    if _is_due(folder, max_size):
        prune(folder, max_size, grace=HOUR)


def _has_lost_its_project(family: str) -> bool:
    pins = files.read_listing(os.path.join(family, "pins"), missing_ok=True)
    return bool(pins) and not os.path.exists(pins)


def clear_old_state(older_than: float) -> int:
    """Removes old state from the user's cache folder, and returns the bytes freed. `older_than` is in seconds.

    Checkouts stay, since a build folder or a variable may name one. So do the shims of a project that is still there.
    """
    home = cache_folder()
    age = max(older_than, HOUR)  # a younger file may belong to a step that is running
    small = filter(os.path.isfile, _named(f"{home}/observed", _STATE) + _named(f"{home}/states", _STATE))
    links = (path for path in _named(f"{home}/folders", _STATE) if os.path.islink(path) and not os.path.exists(path))
    shims = filter(_has_lost_its_project, _named(f"{home}/shims", _SHIM_FAMILY))
    return _remove_older((*small, *links, *shims), age)
