"""The folder in which a command keeps its own state from one run to the next.

Such state is trusted only after a run that succeeded with the same command, toolchain and files. A *mark*, which is a
file in the folder, has a digest of those, and proves that pinguard made the folder. A file that is newer than the mark
was written by hand, between two runs. The next mark lists that file, since its date then no longer shows this. A file
that appeared during a run may be the user's too, so it is saved when it has to go, unless another run has made it as
well.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import watch_on
from pinguard.base.errors import PinguardError
from pinguard.base.findings import first_few
from pinguard.base.folders import SCRATCH_MARK, SIDECAR, nearest
from pinguard.base.git import Git, GitError
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Sources
from pinguard.steps.aside import Aside, entries, writable
from pinguard.steps.inputs import is_code

_EXPLANATION = "pinguard made this folder, and empties it whenever its command has to start afresh.\n"


def contents_of(roots: Iterable[Sources]) -> dict[str, str]:
    """The digest of each listed file, by its path."""
    snapshots = map(Snapshot.take, roots)
    return {one.coverage.path(name): content for one in snapshots for name, content in one.hash_all().items()}


class Scratch:
    """One step's use of the folder: `begin`, then `watching` each run of the command, then `end`."""

    def __init__(self, path: str, output: str, project: str, roots: Sequence[Sources], named: Sequence[str]) -> None:
        """`path`, `output` and `project` are real paths. An output that lies in the folder is never moved with it.

        The command may read what `roots` list, and the files `named`. With no roots, what it may read is unknown.
        """
        self.path, self._mark, self._output = path, os.path.join(path, SCRATCH_MARK), output
        self._aside, self._roots, self._named = Aside(path, path, project), roots, named
        self._read = self._what_it_may_read()
        self._state = ""  # a digest of all that this run depends on; empty if no later run may keep its files
        self._disturbed: set[str] = set()  # the source folders in which something came and went during this run
        was_killed = self._aside.holds_files()
        self._restore()
        if was_killed:  # if the command has removed the mark, any file may be the user's
            self._write_mark("", self._read_mark()[1] if os.path.isfile(self._mark) else entries(self.path))
        tracked = self._tracked()
        self._files = self._content(tracked)
        self._require_to_be_ours(tracked)
        marked_state, listed = self._read_mark()
        newer = self._newer_than_the_mark(self._files) if self._files else set()
        self._by_hand = newer | (listed & self._files) | tracked
        # The source folders that the last run from an empty folder disturbed.
        self._busy = set(filter(os.path.isabs, listed))
        # New code shows that someone has run the script by hand, perhaps on other sources.
        self._earlier_state = "" if any(is_code(f"{self.path}/{name}") for name in newer) else marked_state

    def _write_mark(self, state: str, listed: Iterable[str]) -> None:
        text = _EXPLANATION + "\0".join((state, *sorted(listed)))
        os.makedirs(self.path, exist_ok=True)
        with writable(self.path):
            files.write_atomic(self._mark, os.fsencode(text))

    def _read_mark(self) -> tuple[str, set[str]]:
        """Returns the mark's state and its list.

        The list has the names of the files that were written by hand, and the absolute paths of the folders in `_busy`.
        """
        state, *listed = files.read_listing(self._mark, missing_ok=True).removeprefix(_EXPLANATION).split("\0")
        return state, set(listed)

    def _tracked(self) -> set[str]:
        with suppress(GitError):  # then they are moved like any other file, which loses none
            if os.path.isdir(self.path) and nearest(self.path, ".git"):
                names = Git(self.path).entries("ls-files", "-z")
                return {name for name in names if os.path.lexists(f"{self.path}/{name}")}
        return set()

    def _content(self, tracked: Iterable[str]) -> set[str]:
        """The folder's entries, except the mark, git's files, and the output with pinguard's files beside it."""
        output = os.path.relpath(self._output, self.path)
        spared = (SCRATCH_MARK, ".git", output, output + SIDECAR, *tracked)
        starts = (*(name + "/" for name in spared), files.hidden_beside(output, ".pinguard-"))
        return {name for name in entries(self.path) if not (name + "/").startswith(starts)}

    def _restore(self, by_hand: set[str] | None = None) -> None:
        """Brings the earlier files back. Write the mark afterwards, since moving a file changes its ctime."""
        spared = entries(self.path) - self._content(self._tracked()) if self._aside.holds_files() else set()
        self._aside.restore(spared, by_hand)

    def _newer_than_the_mark(self, names: Iterable[str]) -> set[str]:
        marked = os.stat(self._mark).st_ctime_ns
        newer = (name for name in names if os.lstat(f"{self.path}/{name}").st_ctime_ns > marked)
        # `git status` writes the index.
        written = (name for name in newer if not name.endswith("/.git/index"))
        return {name for name in written if not files.is_real_folder(f"{self.path}/{name}")}

    def _require_to_be_ours(self, tracked: set[str]) -> None:
        name = files.shown(self.path)
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise PinguardError(f"the scratch folder {name} is not a folder; name another")
        if (self._files or tracked) and not os.path.isfile(self._mark):
            problem = f"{name} was not made by pinguard, which empties only its own scratch folders"
            raise PinguardError(f"{problem}; remove it, or name another")
        if built := sorted(one for one in tracked if one.endswith(".done") or is_code(f"{self.path}/{one}")):
            problem = f"git tracks {first_few(built)} in the scratch folder {name}, so old kernels could survive there"
            raise PinguardError(f"{problem}; move that out of the folder, or use `git rm --cached`")

    def _what_it_may_read(self) -> dict[str, str | None]:
        return {**contents_of(self._roots), **{path: of_file(path) for path in self._named}} if self._roots else {}

    def begin(self, setting: object, is_outdated: bool) -> bool:
        """Empties the folder unless its files are still good, and returns whether it keeps them.

        `setting` is all that the run depends on, other than files. With `is_outdated`, the files are never kept.
        """
        self._state = digest(ascii((setting, sorted(self._read.items())))) if self._read else ""
        self._write_mark("", self._by_hand | self._busy)
        is_kept = bool(self._files and self._state and self._state == self._earlier_state and not is_outdated)
        if self._files and not is_kept:
            self._aside.take(self._files)
        return is_kept

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watches what the command may read while it runs. After a change, no later run keeps the folder's files.

        Nothing says which content of an edited file the command saw, even if the edit has been undone. And a file that
        came and went in a source folder may have been a header, unless the command did the same there the last time.
        """
        listed = (path for one in self._roots for path in Snapshot.take(one).disk.watch().files if os.path.isdir(path))
        own = (self.path + "/", self._output + "/")
        folders = (path for path in listed if not (os.path.realpath(path) + "/").startswith(own))
        names = {path: files.list_folder(path) for path in folders}
        watch = watch_on((*self._read, *names))
        yield
        changed = set(watch.changed())
        self._disturbed.update(path for path in changed if files.list_folder(path) == names.get(path))
        if changed - names.keys() or self._disturbed - self._busy or self._what_it_may_read() != self._read:
            self._state = ""

    def end(self, has_succeeded: bool) -> None:
        was_emptied = self._aside.holds_files()
        busy = self._disturbed if has_succeeded and (was_emptied or not self._files) else self._busy
        try:
            if has_succeeded:
                self._aside.discard(self._by_hand)
            else:
                self._state = self._earlier_state if was_emptied else ""
                self._restore(self._by_hand)
        finally:  # a warning may be raised as an error
            has_lost_its_files = has_succeeded and was_emptied and not self._aside.holds_files()
            self._write_mark(self._state, busy | (self._tracked() if has_lost_its_files else self._by_hand))
        watch_on([self._mark])  # waits until any file that is written would be newer
