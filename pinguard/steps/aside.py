"""Moving a folder's files out of a command's way, so that they can come back if it fails.

The files *wait* in a hidden folder while the command runs. A file that has to go for good and may be the user's is
*saved*, and a warning names it. The command may search the tree for its sources or its packages, and must not find
these files. So a waiting file is named by a digest of its name, and a saved source, binary or package gets the ending
".saved".
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, warn
from pinguard.base.findings import first_few
from pinguard.base.folders import MANIFEST, SAVED, is_cmakes_own
from pinguard.binaries.manifest import soc_of
from pinguard.freshness.snapshot import CODE
from pinguard.freshness.sources import parents
from pinguard.steps.inputs import is_code
from pinguard.steps.output import aside

_HASH = re.compile(r"[0-9a-f]{16,}")  # a hash in a file's name; a size or a date has fewer digits
_SEARCHED_FOR = (*CODE, ".o", ".a", ".so", ".run", ".tar", ".gz", ".zip", ".whl")

Where = Callable[[str], str]  # gives the path of a file, by its name in the folder


@contextmanager
def writable(folder: str) -> Iterator[None]:
    """Makes a folder writable for a while, since an installer may have left it read-only."""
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


def _content(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else of_file(path)


def _remove(top: str, names: Iterable[str]) -> None:
    """Removes these entries of `top`, except a folder that still holds something."""
    for name in sorted(names, reverse=True):  # the deepest first
        path = f"{top}/{name}"
        if os.path.lexists(path):
            with writable(os.path.dirname(path)):
                if not files.is_real_folder(path):
                    os.unlink(path)
                elif not os.listdir(path):
                    os.rmdir(path)


def _move_file(old: str, new: str) -> None:
    import shutil  # late, because `wrap` imports this module for each compile

    def copy_whole(old: str, new: str) -> None:
        """Copies to another file system atomically. Or, after a kill, half a file could replace the whole one."""
        os.replace(shutil.copy2(old, files.temporary_beside(new)), new)

    shutil.move(old, new, copy_whole)


def _with_parents(names: Collection[str]) -> list[str]:
    return sorted({*names, *(parent for name in names for parent in parents(name))} - {"."})


def _move(names: Collection[str], source: Where, target: Where) -> None:
    """Moves the named files. A folder is not moved, but one with the same mode is made at the target."""
    for name in _with_parents(names):
        old, new = source(name), target(name)
        with writable(os.path.dirname(old)), writable(os.path.dirname(new)):
            if not files.is_real_folder(old):
                _move_file(old, new)
            elif not os.path.isdir(new):
                os.mkdir(new)
                os.chmod(new, stat.S_IMODE(os.stat(old).st_mode))


def _plainly_built(names: Collection[str], where: Where, replacements: Iterable[str]) -> set[str]:
    """The files among `names` that a build has clearly written.

    Those are an operator package's kernels with their .json files, CMake's files, and any file whose name differs from
    one of `replacements` only in a hash.
    """
    kernels = {name for name in names if soc_of("/" + name) and is_code(where(name))}
    hashed = {_HASH.sub("*", name) for name in replacements if _HASH.search(name)}
    others = (name for name in names if _HASH.sub("*", name) in hashed or is_cmakes_own(name))
    return {*kernels, *(os.path.splitext(name)[0] + ".json" for name in kernels), *others}


def _has_text(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0 and not is_code(path)


def _in_doubt(going: set[str], where: Where, replacements: set[str], by_hand: set[str] | None) -> set[str]:
    """The files among `going` that may be the user's.

    `by_hand` is None except for a scratch folder, which is full of built files. There, only the files in `by_hand` are
    in doubt, and those that have no replacement and are neither empty nor compiled code.
    """
    unexplained = going - _plainly_built(going, where, replacements)
    if by_hand is None:
        return unexplained
    return by_hand | {name for name in unexplained - replacements if _has_text(where(name))}


def _worth_saving(in_doubt: set[str], going: set[str], where: Where, successor: Where) -> set[str]:
    """The files that are `going` and `in_doubt`, and that no file with the same content replaces."""
    plain = (name for name in in_doubt & going if name != MANIFEST and not name.endswith(".pyc"))
    contents = {name: _content(where(name)) for name in plain if not files.is_real_folder(where(name))}
    found = {name for name, content in contents.items() if content is None or content != _content(successor(name))}
    for checkout in (os.path.dirname(name) for name in going if name.endswith("/.git")):
        inside = {name for name in going if files.is_under(name, checkout)}
        if not found.isdisjoint(inside):  # a part of a checkout is of no use
            found |= inside
    return found


def _out_of_reach(path: str, project: str) -> str:
    """A place for `path` at the top of the project, where a script that removes its own folders does not reach.

    It is `path` itself if files could not be moved there.
    """
    name = os.path.relpath(path, project)
    if not (files.is_under(os.path.dirname(path), project) and os.access(project, os.W_OK)):
        return path
    if any(os.path.ismount(f"{project}/{folder}") for folder in parents(name)[:-1]):
        return path
    return f"{project}/{os.path.basename(path)}-{digest(name)[:8]}"


class Aside:
    """The files that have been moved out of the folder `top`. They stay on disk if the step is killed."""

    def __init__(self, top: str, place: str, project: str) -> None:
        """The files wait in the folder `project` if they can, and else beside `place`. Both are real paths."""
        place = _out_of_reach(place, project)
        self._top, self._home, self._saved = top, aside(place + ".files"), files.hidden_beside(place, SAVED)
        # This file lists all that was in `top`. The waiting files count only while it exists.
        self._list = self._home + "/before"
        self._has_taken = False

    def _in_top(self, name: str) -> str:
        return f"{self._top}/{name}"

    def _in_waiting(self, name: str) -> str:
        return f"{self._home}/{digest(name)}"

    def holds_files(self) -> bool:
        return os.path.isfile(self._list)

    def _before(self) -> set[str]:
        return set(files.read_listing(self._list).split("\0")) if self.holds_files() else set()

    def _waiting(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if os.path.lexists(self._in_waiting(name))}

    def take(self, names: Collection[str]) -> None:
        try:
            with writable(os.path.dirname(self._home)):
                os.makedirs(self._home)
        except OSError as error:
            problem = f"the files of {files.shown(self._top)} cannot be moved aside: {files.told(error)}"
            raise PinguardError(f"{problem}; make the folder above it writable, or name one inside it") from None
        files.write_atomic(self._list, os.fsencode("\0".join(entries(self._top))))
        self._has_taken = True
        _move(names, self._in_top, self._in_waiting)
        _remove(self._top, _with_parents(names))

    def give_back(self, names: Collection[str]) -> None:
        """Brings these files back, unless the command has written one of the same name."""
        missing = [name for name in self._waiting(names) if not os.path.lexists(self._in_top(name))]
        _move(missing, self._in_waiting, self._in_top)

    def _save(self, names: Collection[str], where: Where) -> str:
        """Saves these files for the user, and returns the warning that says where.

        The same files always go to the same place, so that a repeated failure adds no further copies.
        """
        if not names:
            return ""
        contents = [(name, _content(where(name))) for name in sorted(names)]
        folder = f"{self._saved}/{digest(ascii(contents))[:12]}"
        with writable(os.path.dirname(self._saved)):
            os.makedirs(folder, exist_ok=True)
        files.write_atomic(self._saved + "/.gitignore", b"*\n")
        for name in sorted(names):
            target = f"{folder}/{name}.saved" if name.endswith(_SEARCHED_FOR) else f"{folder}/{name}"
            is_folder = files.is_real_folder(where(name))
            os.makedirs(f"{folder}/{name}" if is_folder else os.path.dirname(target), exist_ok=True)
            if not is_folder:
                with writable(os.path.dirname(where(name))):
                    _move_file(where(name), target)
        named = first_few(sorted(names, key=lambda name: (name.count("/"), name)), 10)
        return f"{files.shown(self._top)} held files that may be yours: {named}; they are in {files.shown(folder)}"

    def _finish(self, warning: str) -> None:
        if os.path.isdir(self._home):
            files.remove(self._list)  # first, so that a part of the files never comes back
            with writable(os.path.dirname(self._home)):
                files.remove_tree(self._home)
        if warning:
            warn(warning)

    def discard(self, by_hand: set[str] | None = None) -> None:
        """Removes the waiting files after a step that succeeded, and saves those that may be the user's.

        `by_hand` names the files of a scratch folder that are known to be the user's.
        """
        waiting, present = self._waiting(self._before()), entries(self._top)
        in_doubt = _in_doubt(waiting - present, self._in_waiting, present, by_hand)
        self._finish(self._save(_worth_saving(in_doubt, waiting, self._in_waiting, self._in_top), self._in_waiting))

    def _clear_out(self, written: set[str], waiting: set[str], by_hand: set[str] | None = None) -> str:
        in_doubt = _in_doubt(written, self._in_top, waiting, by_hand)
        warning = self._save(_worth_saving(in_doubt, written, self._in_top, self._in_waiting), self._in_top)
        _remove(self._top, written)
        return warning

    def restore(self, spared: Collection[str] = (), by_hand: set[str] | None = None) -> None:
        """Puts the waiting files back, after a step that failed or was killed.

        What that step wrote is removed first, except the files that are `spared`.
        """
        warning = ""
        if self.holds_files():
            before = self._before()
            waiting = self._waiting(before)
            written = entries(self._top).difference(before - waiting, spared)
            warning = self._clear_out(written, waiting, by_hand)
            os.makedirs(self._top, exist_ok=True)
            _move(waiting, self._in_waiting, self._in_top)
        elif self._has_taken:
            warning = f"the earlier files of {files.shown(self._top)} cannot be put back"
            warning += f": {files.shown(self._home)}, where they waited, was removed while the command ran"
        self._finish(warning)

    def undo_a_first_run(self) -> None:
        """Removes what a failed step wrote, where the folder did not exist before the step."""
        self._finish(self._clear_out(entries(self._top), waiting=set()))
