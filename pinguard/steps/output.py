"""Knowing that a command wrote its output, and cleaning up when the step fails."""

from __future__ import annotations

import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.disk import lstat, watch_on
from pinguard.base.errors import ChangedSinceStamped, PinguardError, Unreadable, refusal, warn
from pinguard.base.folders import SIDECAR, STAGING, WAITING
from pinguard.base.lock import locked
from pinguard.binaries import reader
from pinguard.binaries.stamp import DATA
from pinguard.command import GENERATOR, flags
from pinguard.command.line import CommandLine

# With these, the output's path goes into the output or into a file that is written along with it.
_TELLTALES = (
    *("-M", "-Wp,-M", "-gsplit-dwarf", "--coverage", "-coverage", "-fprofile", "-ftest-coverage", "-save-temps"),
    *("-fauto-profile", "-fbranch-probabilities", "-fmodule", "--save-temps", "--write-", "-frecord-", "-grecord-"),
)

HELD = "PINGUARD_WRITING"  # tells a step inside a step's command that their common output is locked already

# What happens to the earlier output
ASIDE = "aside"  # moved away, so that touching it cannot pass for writing it; it returns if nothing was written
STAGED = "staged"  # left for its readers, until the new one is stamped in a folder beside it and takes its place
EDITED = "edited"  # it is an input too, and is never removed
DISPOSABLE = "disposable"  # a build tool's own file: it goes if the step fails at any stage

_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class RunAgain(Exception):
    """What the command has just written cannot be stamped, and another run will mend that.

    For example, a source was edited during the compile, or a compiler cache may have handed out old code.
    """


def can_be_redirected(line: CommandLine) -> bool:
    """Whether the command's -o can be pointed at another folder without changing what the command writes."""
    if line.is_for_macos or line.name.startswith("ld64") or line.precompiles:
        return False
    is_known = line.is_known_tool or line.role == GENERATOR
    words = flags.words_of(line.options)
    tells = any(word.startswith(_TELLTALES) or "--dependency-file" in word or "-Map" in word for word in words)
    has_one_output = sum(bool(option.output) for option in line.options) == 1
    return is_known and not tells and has_one_output and redirected(line, "") != line.args


def redirected(line: CommandLine, output: str) -> list[str]:
    """The command's arguments with `output` after the program's -o. A response file stays as it is."""
    return [
        output if at > len(line.launchers) and word == line.output and line.args[at - 1] == "-o" else word
        for at, word in enumerate(line.args)
    ]


def _for_this_account(path: str) -> str:
    """The path with the user's id added.

    What a killed step leaves is removed by the next step of the same account, since another account may have no right
    to remove it.
    """
    return f"{path}.{os.geteuid()}"


def staged(path: str) -> str:
    return os.path.join(files.hidden_beside(_for_this_account(path), STAGING), os.path.basename(path))


def aside(path: str) -> str:
    """Where the earlier output waits. The name is fixed, so that the next step finds what a killed one left.

    A step inside another step's command uses a different name, or it would take the outer step for a killed one.
    """
    return files.hidden_beside(path, ".inner" + WAITING if HELD in os.environ else WAITING)


def _replace(old: str, new: str, output: str) -> None:
    """Moves a file to or from the path `output`."""
    try:
        os.replace(old, new)
    except PermissionError as error:
        problem = f"cannot replace {files.shown(output)}: {files.cause(error)}"
        if os.stat(os.path.dirname(output)).st_mode & stat.S_ISVTX:
            problem += "; in a sticky folder only its owner can, so have them remove it, or build in another folder"
        raise PinguardError(problem) from None


def _put_in_place(new: str, path: str) -> None:
    """Moves the file `new` to `path`. If an equal file is there, that one stays and only gets a new date.

    Another process may have loaded that file, and its checks must go on passing.
    """
    earlier = lstat(path)
    if not (earlier and earlier.mode == os.lstat(new).st_mode and of_file(path) == of_file(new)):
        _replace(new, path, path)
        return
    try:
        os.utime(path)
    except OSError:  # it is another account's
        with suppress(PermissionError):
            os.replace(new, path)


def _was_edited(path: str) -> bool:
    """Whether a generated text differs from what its step wrote, by the hash in its sidecar."""
    if not (os.path.isfile(path + SIDECAR) and os.path.isfile(path) and os.path.getsize(path)):
        return False
    try:
        reader.read_file(path)
    except Unreadable as error:
        return isinstance(error, ChangedSinceStamped) and reader.role_of(path) == DATA
    return False


def keep_hand_edits(path: str) -> None:
    """Saves a generated source that someone has patched, before its step writes over it.

    The copy is hidden, so that neither a glob nor `sources` takes it for a new source.
    """
    if not _was_edited(path):
        return
    copy = files.edited_copy(path, of_file(path) or "")
    if not os.path.exists(copy):
        files.write_atomic(copy, files.chunks(path))
        warn(f"{files.shown(path)} was edited after it was generated; its step writes over that, so {copy} has a copy")


class Output:
    """Guards the output file while a step runs. Unless `keep` is called, what the step wrote is removed."""

    def __init__(self, path: str, protection: str) -> None:
        if files.is_special(path):
            raise PinguardError(f"the output {files.shown(path)} is not a regular file, so it cannot be stamped")
        self._path = path
        self._protection = protection
        self._new = staged(path) if protection == STAGED else path
        self._aside = aside(_for_this_account(path))
        self._started = self._kept = False

    def __enter__(self) -> Output:
        return self

    def protect(self, keeps_content: bool) -> None:
        """Deals with the earlier output before the command runs, as the protection says.

        With `keeps_content`, which is for a restamp, a copy of the earlier output is put where the command would write.
        """
        if self._protection in (ASIDE, STAGED):
            keep_hand_edits(self._path)
        if self._protection == EDITED:
            watch_on([self._path])  # waits until an edit would change its stat
        elif self._protection == STAGED:
            files.remove_tree(os.path.dirname(self._new))
            try:
                os.mkdir(os.path.dirname(self._new))
            except OSError as error:
                raise PinguardError(f"cannot write {files.shown(self._path)}: {files.cause(error)}") from None
        elif self._protection == DISPOSABLE and not keeps_content:
            files.remove_with_sidecar(self._path)  # a compile may write nothing, as with -fsyntax-only
        elif self._protection == ASIDE and os.path.lexists(self._path):
            _replace(self._path, self._aside, self._path)
        self._before, self._started = lstat(os.path.realpath(self._new)), True
        if keeps_content and self._protection != DISPOSABLE:
            earlier = self._aside if self._protection == ASIDE else self._path
            files.write_atomic(self._new, files.chunks(earlier), os.stat(earlier).st_mode)

    def is_written(self) -> bool:
        return self._started and os.path.isfile(self._new) and lstat(os.path.realpath(self._new)) != self._before

    def require_written(self) -> None:
        if self._protection != DISPOSABLE and not self.is_written():
            reason, fix = "the command succeeded but did not write it", "name the file that it writes with --output"
            raise refusal("unreadable", "unreadable", reason, fix, files.shown(self._path))

    def keep(self) -> None:
        if self._protection == STAGED:  # the files written beside the output move too, and before it
            folder, name = os.path.split(self._new)
            home = os.path.dirname(self._path)
            has_sidecar = os.path.exists(self._new + SIDECAR)
            for entry in sorted(files.list_folder(folder), key=lambda entry: entry == name):
                _put_in_place(os.path.join(folder, entry), os.path.join(home, entry))
            if not has_sidecar:
                files.remove(self._path + SIDECAR)
        self._kept = True

    def __exit__(self, *_: object) -> None:
        if self._kept or self._protection == DISPOSABLE or self.is_written():
            files.remove(self._aside)
            if not self._kept and self._protection != EDITED:
                with suppress(PermissionError):  # then it is another account's, and this step has not written it
                    files.remove_with_sidecar(self._path)
        elif self._started and self._protection == ASIDE and os.path.lexists(self._aside):
            os.replace(self._aside, self._path)
        if self._protection == STAGED and self._started:
            files.remove_tree(os.path.dirname(self._new))


@contextmanager
def alone(output: str) -> Iterator[None]:
    """Holds a lock on an output that other processes may ask for at the same time, unless an outer step holds it."""
    if os.environ.get(HELD) == output:
        yield
    else:
        with locked(files.hidden_beside(output, ".pinguard-lock")):
            yield


class _Ended(BaseException):
    pass


def _unwind(number: int, _: object) -> None:
    raise _Ended(number)


@contextmanager
def unwinding() -> Iterator[None]:
    """Lets SIGTERM, SIGHUP and SIGQUIT unwind the stack, as SIGINT does, before they end the process.

    A signal for which the program has its own handler is left alone. Outside the main thread this does nothing, since
    only that thread can set a handler.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [one for one in _ENDING if is_main and signal.getsignal(one) == signal.SIG_DFL]
    received = 0
    try:
        for number in numbers:
            signal.signal(number, _unwind)
        yield
    except _Ended as ended:
        received = ended.args[0]
        raise
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            os.kill(os.getpid(), received)
