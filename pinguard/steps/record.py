"""The record of which of the project's own files a step read. Every compile comes here, so nothing slow is imported."""

from __future__ import annotations

import os
import time

from pinguard.stamps.notes import MAX_STAMP
from pinguard.system import files, globs
from pinguard.system.digest import of_file
from pinguard.system.folders import SYSTEM
from pinguard.system.watch import is_newer
from pinguard.values.errors import PinguardError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypedDict

    class Sources(TypedDict):
        root: str  # the folder of pins.toml
        globs: tuple[str, ...]
        project: str
        built: tuple[str, ...]  # real paths of a folder, then files, that the build writes: they are no sources


MAX_FILES = 50_000
_ATTEMPTS = 3
_CLOCK_REALTIME_COARSE = 5  # Linux dates files by this one


def select(sources: Sources, paths: Iterable[str]) -> dict[str, str]:
    """Those of the absolute `paths` that are the project's own, by their names relative to pins.toml."""
    root = os.path.realpath(sources["root"])
    folders: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for path in paths:
        if path.startswith(SYSTEM) and not root.startswith(SYSTEM):
            continue
        folder, _, name = path.rpartition("/")
        if folder not in folders:
            folders[folder] = _names_of(folder or "/", sources, root)
        names = [prefix + name for prefix in folders[folder]]
        if os.path.islink(path):  # as in a tree of forwarding headers
            real, name = os.path.split(os.path.realpath(path))
            names += [prefix + name for prefix in _names_of(real, sources, root)]
        for name in names:
            spellings[name] = path
    built = {os.path.relpath(path, root) for path in sources["built"]}
    chosen = {
        spellings[name]: name
        for name in reversed(globs.select_from(root, spellings, sources["globs"]))
        if name not in built
    }
    return {name: path for path, name in chosen.items()}


def _names_of(folder: str, sources: Sources, root: str) -> list[str]:
    """How the project can reach `folder`: as it was spelled, which may lead through a link, and by its real path."""
    real = os.path.realpath(folder)
    if any(files.is_under(real, built) for built in sources["built"][:1]) or "/CMakeFiles/" in real + "/":
        return []
    spelled = os.path.normpath(folder)
    homes = [home for home in (sources["root"], root) if files.is_under(spelled, home)]
    if not (homes or files.is_under(real, root) or any(glob.startswith("..") for glob in sources["globs"])):
        return []
    names = [
        os.path.relpath(spelled, home) for home in homes[:1] if spelled == folder or os.path.realpath(spelled) == real
    ]
    return ["" if name == "." else name + "/" for name in dict.fromkeys((*names, os.path.relpath(real, root)))]


def with_record(stamp: str, project: str, record: dict[str, str]) -> list[str]:
    """Encoded stamps that each repeat `stamp`, and between them hold `record`."""
    from _json import encode_basestring_ascii as quoted

    head = stamp[:-1] + (f',"project":{quoted(project)}' if project else "") + ',"sources":{'
    parts: list[list[str]] = [[]]
    size = len(head)
    for name, content in sorted(record.items()):
        entry = f'{quoted(name)}:"{content}"'
        size += len(entry) + 1
        if size >= MAX_STAMP and parts[-1]:
            parts.append([])
            size = len(head) + len(entry) + 1
        parts[-1].append(entry)
    return [head + ",".join(part) + "}}" for part in parts]


class Recorder:
    """Hashes files after the command, and makes sure that those are the contents that it read."""

    def __init__(self) -> None:
        self.started = time.time_ns()
        self._attempts = 0
        self._last: dict[str, str] = {}

    def start(self) -> int:
        """Call before each run. From here on, a write dates a file later than `started`, which is returned."""
        self.started = time.time_ns() if self._attempts else self.started
        self._attempts += 1
        while os.uname().sysname == "Linux" and time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= self.started:
            time.sleep(0.0005)
        return self.started

    def take(self, chosen: dict[str, str], output: str, can_repeat: bool = True) -> dict[str, str] | None:
        """The digest of each file by name. None if one was written meanwhile, so that the command must run again."""
        if len(chosen) > MAX_FILES:
            raise PinguardError(f"{files.shown(output)} read more than the limit of {MAX_FILES:,} files of `sources`")
        record = {name: of_file(path) or "" for name, path in chosen.items()}
        written = [name for name, path in chosen.items() if not record[name] or is_newer(path, self.started)]
        # The same content before and after a whole run: the command rewrites that file, or the clocks disagree.
        written = [name for name in written if not record[name] or self._last.get(name) != record[name]]
        self._last = record
        if written and (self._attempts >= _ATTEMPTS or not can_repeat):
            from pinguard.values.findings import refusal

            reason = f"{written[0]} kept changing while it was being read"
            raise refusal("drift", "sources", reason, "build again, or leave it out of `sources`", files.shown(output))
        return None if written else record
