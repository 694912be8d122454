"""Moving a folder's files out of a command's way, so that they can come back if it fails.

Nothing shows who wrote a file that appeared while the command ran: the user may have saved it. So a file is deleted
only for a replacement of the same name. Any other goes to a folder of saved files, and a warning names it.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, warn
from pinguard.base.findings import first_few
from pinguard.base.folders import MANIFEST, SAVED, is_cmakes_own
from pinguard.freshness.sources import parents
from pinguard.steps.output import aside

_VARYING = re.compile(r"[0-9a-f]{8,}|[0-9]{4,}")  # in a name: a kernel's hash, a date, or the id of a process


@contextmanager
def writable(folder: str) -> Iterator[None]:
    """An installer may have left it read-only. Its mode is restored afterwards, if it is still there."""
    mode = stat.S_IMODE(os.stat(folder).st_mode)
    if mode & stat.S_IRWXU == stat.S_IRWXU:
        yield
        return
    os.chmod(folder, mode | stat.S_IRWXU)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            os.chmod(folder, mode)


def entries(top: str) -> set[str]:
    """The names of all files, links and folders below `top`. Nothing that lies behind a link is among them."""
    found = Disk().walk(top)
    return {(prefix + name).rstrip("/") for prefix, names in found for name in ("", *names)} - {""}


def is_a_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _content(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else of_file(path)


def _remove(top: str, names: Iterable[str]) -> None:
    """A folder that still holds something stays."""
    for name in sorted(names, reverse=True):  # the deepest first
        path = f"{top}/{name}"
        if os.path.lexists(path):
            with writable(os.path.dirname(path)):
                if not is_a_folder(path):
                    os.unlink(path)
                elif not os.listdir(path):
                    os.rmdir(path)


def _copy_whole(old: str, new: str) -> None:
    """For a folder that is a mount point. A kill must not leave half a file that would come back over the whole one."""
    os.replace(shutil.copy2(old, files.temporary_beside(new)), new)


def _move(source: str, names: Collection[str], target: str) -> None:
    """The folders on the way are made in `target`, and those that are left empty in `source` go."""
    with_parents = {*names, *(parent for name in names for parent in parents(name))} - {"."}
    os.makedirs(target, exist_ok=True)
    for name in sorted(with_parents):
        old, new = f"{source}/{name}", f"{target}/{name}"
        with writable(os.path.dirname(old)), writable(os.path.dirname(new)):
            if not is_a_folder(old):
                shutil.move(old, new, _copy_whole)
            elif not os.path.isdir(new):
                os.mkdir(new)
                shutil.copymode(old, new)
    _remove(source, with_parents)


def _unreplaced(folder: str, names: Collection[str], successor: str, by_hand: Collection[str]) -> set[str]:
    """The files that have no replacement in `successor`. Only an equal file replaces one that was written `by_hand`."""
    replacements = {_VARYING.sub("*", name) for name in entries(successor)}
    found = set()
    for name in names:
        if is_a_folder(f"{folder}/{name}") or name == MANIFEST or name.endswith(".pyc"):
            continue
        is_edited = name in by_hand and _content(f"{folder}/{name}") != _content(f"{successor}/{name}")
        # CMake writes some of its files only in a second build.
        if is_edited or not (_VARYING.sub("*", name) in replacements or is_cmakes_own(name)):
            found.add(name)
    for checkout in (os.path.dirname(name) for name in names if name.endswith("/.git")):
        inside = {name for name in names if files.is_under(name, checkout)}
        if not found.isdisjoint(inside):  # a part of a checkout is of no use
            found |= inside
    return found


class Aside:
    """What has been moved out of the folder `top`. It lies beside `place`, and outlasts a step that is killed."""

    def __init__(self, top: str, place: str) -> None:
        self._top, self._home, self._saved = top, aside(place + ".files"), files.hidden_beside(place, SAVED)
        self._earlier = self._home + "/earlier"
        self._stayed = self._home + "/stayed"  # lists the rest of `top`. It is there only while the command may write

    def holds_files(self) -> bool:
        return os.path.isdir(self._earlier)

    def _note_what_stayed(self, names: Iterable[str]) -> None:
        files.write_atomic(self._stayed, os.fsencode("\0".join(names)))

    def _what_stayed(self) -> set[str]:
        return set(files.read_listing(self._stayed).split("\0"))

    def take(self, names: Collection[str]) -> None:
        try:
            with writable(os.path.dirname(self._home)):
                os.makedirs(self._earlier)
        except OSError as error:
            problem = f"the files of {files.shown(self._top)} cannot be moved aside: {files.told(error)}"
            raise PinguardError(f"{problem}; make the folder above it writable, or name one inside it") from None
        _move(self._top, names, self._earlier)
        self._note_what_stayed(entries(self._top))

    def give_back(self, names: Collection[str]) -> None:
        """Only where the command has written nothing of the same name."""
        missing = [name for name in names if not os.path.lexists(f"{self._top}/{name}")]
        if missing and self.holds_files():
            self._note_what_stayed({*self._what_stayed(), *missing})
            _move(self._earlier, missing, self._top)

    def _save(self, folder: str, names: Collection[str]) -> str:
        """Returns the warning. The same files always go to the same place, so that a repeated failure adds none."""
        if not names:
            return ""
        contents = [(name, _content(f"{folder}/{name}")) for name in sorted(names)]
        target = f"{self._saved}/{digest(ascii(contents))[:12]}"
        with writable(os.path.dirname(self._saved)):
            _move(folder, names, target)
        named = first_few(sorted(names, key=lambda name: (name.count("/"), name)), 10)
        problem = f"{files.shown(self._top)} held files that may be yours"
        return f"{problem}, and pinguard has moved them to {files.shown(target)}: {named}"

    def _finish(self, warning: str) -> None:
        if self.holds_files():
            os.rename(self._earlier, self._home + "/spent")  # at once, so that a part of it never comes back
        if os.path.isdir(self._home):
            _remove(self._home, entries(self._home))
            with writable(os.path.dirname(self._home)):
                os.rmdir(self._home)
        if warning:
            warn(warning)

    def discard(self, by_hand: Collection[str] = ()) -> None:
        """The step has succeeded."""
        self._finish(self._save(self._earlier, _unreplaced(self._earlier, entries(self._earlier), self._top, by_hand)))

    def restore(self, spared: Collection[str] = ()) -> None:
        """The step has failed, or an earlier one was killed. What it wrote goes, unless that is `spared`."""
        warning = ""
        if self.holds_files():
            if os.path.exists(self._stayed):
                warning = self._clear_out(entries(self._top) - self._what_stayed() - set(spared))
                os.unlink(self._stayed)
            _move(self._earlier, entries(self._earlier), self._top)
        self._finish(warning)

    def _clear_out(self, written: Collection[str]) -> str:
        warning = self._save(self._top, _unreplaced(self._top, written, self._earlier, ()))
        _remove(self._top, written)
        return warning

    def undo_a_first_run(self) -> None:
        """The step has failed, and there was no folder before it."""
        self._finish(self._clear_out(entries(self._top)))
