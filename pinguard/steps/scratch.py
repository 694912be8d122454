"""The folder in which a command keeps its own state from one run to the next.

Such state is trusted only after a run that succeeded with all else the same. A mark in the folder says what that run
had, and proves that pinguard made the folder. A file that is newer than the mark was written by hand, between two runs.
The next mark lists it, since it is then newer no more. A file that appeared during a run may be the user's too, so
it is saved when it has to go, unless another run has made it as well.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from pinguard.base import files
from pinguard.base.disk import watch_on
from pinguard.base.errors import PinguardError
from pinguard.base.findings import first_few
from pinguard.base.folders import SCRATCH_MARK, SIDECAR, nearest
from pinguard.base.git import Git, GitError
from pinguard.steps.aside import Aside, entries, writable
from pinguard.steps.inputs import is_code

_EXPLANATION = "pinguard made this folder, and empties it whenever its command has to start afresh.\n"


class Scratch:
    def __init__(self, path: str, output: str, project: str) -> None:
        """All are real paths. An output that lies in the folder is not the folder's to move."""
        self.path, self._mark, self._output = path, os.path.join(path, SCRATCH_MARK), output
        self._aside = Aside(path, path, project)
        self._earlier_state = ""  # what the files that were moved aside are good for
        self._by_hand: set[str] = set()
        self._busy: set[str] = set()  # the source folders in which the last run from an empty folder left a trace
        self._is_kept = False
        self._state_at_the_end: Callable[[], str] | None = None  # until the run has begun

    def _note(self, state: str, by_hand: Iterable[str]) -> None:
        text = _EXPLANATION + "\0".join((state, *sorted(by_hand), *sorted(self._busy)))
        os.makedirs(self.path, exist_ok=True)
        with writable(self.path):
            files.write_atomic(self._mark, os.fsencode(text))

    def _read_mark(self) -> tuple[str, set[str]]:
        """The state, and the names of the files that were written by hand with the paths of the busy folders."""
        state, *listed = files.read_listing(self._mark, missing_ok=True).removeprefix(_EXPLANATION).split("\0")
        return state, set(listed)

    def _tracked(self) -> set[str]:
        with suppress(GitError):  # then they are moved like any other file, which loses none
            if os.path.isdir(self.path) and nearest(self.path, ".git"):
                names = Git(self.path).entries("ls-files", "-z")
                return {name for name in names if os.path.lexists(f"{self.path}/{name}")}
        return set()

    def _content(self, tracked: Iterable[str]) -> set[str]:
        """All but the mark, what belongs to git, and the output with what pinguard keeps beside it."""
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

    def _require_to_be_ours(self, content: set[str], tracked: set[str]) -> None:
        name = files.shown(self.path)
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise PinguardError(f"the scratch folder {name} is not a folder; name another")
        if (content or tracked) and not os.path.isfile(self._mark):
            problem = f"{name} was not made by pinguard, which empties only its own scratch folders"
            raise PinguardError(f"{problem}; remove it, or name another")
        if built := sorted(one for one in tracked if one.endswith(".done") or is_code(f"{self.path}/{one}")):
            problem = f"git tracks {first_few(built)} in the scratch folder {name}, so old kernels could survive there"
            raise PinguardError(f"{problem}; move that out of the folder, or use `git rm --cached`")

    def begin(self, state: str, stood_still: Callable[[], bool], is_outdated: bool) -> bool:
        """Returns whether the folder keeps its files, which it never does if the caller knows that it `is_outdated`.

        `state` is a digest of all that the run rests on, or empty if that is unknown. `stood_still` is asked after the
        run whether all that has stayed the same.
        """
        was_killed = self._aside.holds_files()
        self._restore()
        if was_killed:  # if the command has removed the mark, any file may be the user's
            self._note("", self._read_mark()[1] if os.path.isfile(self._mark) else entries(self.path))
        tracked = self._tracked()
        content = self._content(tracked)
        self._require_to_be_ours(content, tracked)
        marked_state, listed = self._read_mark()
        newer = self._newer_than_the_mark(content) if content else set()
        self._by_hand = newer | (listed & content) | tracked
        self._busy = set(filter(os.path.isabs, listed))
        # New code shows that someone has run the script by hand, perhaps on other sources.
        self._earlier_state = "" if any(is_code(f"{self.path}/{name}") for name in newer) else marked_state
        self._state_at_the_end = lambda: state if stood_still() else ""
        self._note("", self._by_hand)
        self._is_kept = bool(content and state and state == self._earlier_state and not is_outdated)
        if content and not self._is_kept:
            self._aside.take(content)
        return self._is_kept

    def end(self, has_succeeded: bool, disturbed: set[str]) -> None:
        """`disturbed` are the source folders in which something came and went while the command ran.

        That may have been a header, unless the command did the same the last time.
        """
        if self._state_at_the_end is None:
            return
        state = self._state_at_the_end() if has_succeeded and disturbed <= self._busy else ""
        if has_succeeded and not self._is_kept:
            self._busy = disturbed
        was_emptied = self._aside.holds_files()
        try:
            if has_succeeded:
                self._aside.discard(self._by_hand)
            else:
                state = self._earlier_state if was_emptied else ""
                self._restore(self._by_hand)
        finally:  # a warning may be raised as an error
            has_lost_its_files = has_succeeded and was_emptied and not self._aside.holds_files()
            self._note(state, self._tracked() if has_lost_its_files else self._by_hand)
        watch_on([self._mark])  # waits until any file that is written would be newer
