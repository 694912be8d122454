"""What a finished step was made from, to tell later that running it again would give the same.

Every compile comes here, so nothing slow is imported.
"""

from __future__ import annotations

import os

from pinguard.command import search
from pinguard.command.line import CommandLine, apply_launchers
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.system.watch import Watch, is_newer
from pinguard.values.errors import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Mapping
    from typing import Any, Protocol, TypedDict

    class Receipt(TypedDict):
        command: str  # a digest. Empty if the step must never be skipped
        files: dict[str, tuple[int, int, str]]  # path: ctime, inode, and a digest if the content is what counts
        listing: tuple[str, str]  # the path and text of the dependency file that it wrote for its build tool
        nearby: dict[str, str]  # folder: the names of its headers
        record: dict[str, str]
        toolchain: dict[str, Any]  # pin: which build it was, the paths that belonged to it, and its location

    class Receipts(Protocol):
        def load(self, output: str) -> Receipt | None: ...
        def save(self, output: str, receipt: Receipt) -> None: ...


# These change what a compiler or a linker reads or writes.
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "OBJCPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET", "SOURCE_DATE_EPOCH"),
    *("CCC_OVERRIDE_OPTIONS", "CCACHE_COMPILER", "CCACHE_CC", "CCACHE_PATH"),
)
_DIRECTIVES = (b".incbin", b".include ", b".include\t", b'.include"')
_SIDE_FILES = (".dwo", ".gcno", ".su")


def command_digest(line: CommandLine, base: Mapping[str, str], more: object) -> str:
    environment = dict(base)
    apply_launchers(line.launchers, environment)
    return digest(ascii((line.words, line.cwd, [environment.get(name) for name in _VARIABLES], more)))


def files_in_options(line: CommandLine) -> list[str]:
    """The program, and files such as those of -fprofile-use= and -specs=, which no dependency output lists."""
    values = (
        word.rpartition("=")[2]
        for option in line.options
        if option[0] not in ("-o", "-MF", "-MT", "-MQ")
        for word in option
    )
    paths = (line.path(word) for word in (*line.launchers, line.program, *values) if word and word[0] != "-")
    return [path for path in paths if os.path.isfile(path)]


def hides_a_file(paths: Iterable[str]) -> bool:
    """What the assembler reads is in no dependency output."""
    from pinguard.stamps.device import mapped

    for path in paths:
        if os.path.isfile(path) and os.path.getsize(path):
            with mapped(path) as data:
                if data.find(b".inc") >= 0 and any(data.find(word) >= 0 for word in _DIRECTIVES):
                    return True
    return False


def nearby(line: CommandLine, read: list[str]) -> dict[str, str]:
    return {folder: search.headers_in(folder) for folder in search.places(line, read)}


def _status(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError:
        return -1, -1
    return status.st_ctime_ns, status.st_ino


def of_files(
    paths: Iterable[str], known: Mapping[str, str], by_content: Container[str], started: int
) -> dict[str, Any] | None:
    """`known` has digests that need not be taken again. None if a file was written since the step `started`."""
    found = {}
    for path in dict.fromkeys(paths):
        content = known.get(path) or (path in by_content and of_file(path)) or ""
        found[path] = (*_status(path), content)
        if found[path][0] > started or (content and is_newer(path, started)):
            return None
    return found


def of_record(record: dict[str, str]) -> Receipt:
    """For a step that is never skipped: only so that its output goes when one of these sources changes."""
    return {"command": "", "files": {}, "listing": ("", ""), "nearby": {}, "record": record, "toolchain": {}}


def of_output(path: str) -> dict[str, tuple[int, int, str]]:
    """It and what a compiler writes beside it. With no ctime, which is too recent to show the next write."""
    beside = filter(os.path.isfile, (os.path.splitext(path)[0] + suffix for suffix in _SIDE_FILES))
    return {written: (-1, -1, of_file(written) or "") for written in (path, *beside)}


def touched(receipt: Receipt, absent: tuple[str, ...] = ()) -> list[str] | None:
    """The files that were written again with the same content. None if one differs. Folders in `absent` are skipped."""
    found = []
    for path, (ctime, inode, content) in receipt["files"].items():
        try:
            status = os.stat(path)
        except OSError:
            if path.startswith(absent):
                continue
            return None
        if status.st_ctime_ns != ctime or status.st_ino != inode:
            if not content or of_file(path) != content:
                return None
            found += [path] * (ctime >= 0)
    return found


def listing_at(path: str | None) -> tuple[str, str]:
    try:
        return (path, files.read_listing(path)) if path else ("", "")
    except Unreadable:
        return "", ""


def restore_listing(receipt: Receipt) -> None:
    path, text = receipt["listing"]
    if path:
        files.write_if_changed(path, os.fsencode(text))


def refresh(receipts: Receipts, output: str, receipt: Receipt, paths: list[str]) -> None:
    """Saves the new status of touched files, so that they are not hashed each time."""
    watch = Watch()
    for path in paths:
        watch.add(path)  # waits until the next write would show
        status, content = _status(path), receipt["files"][path][2]
        if of_file(path) == content:
            receipt["files"][path] = (*status, content)
    receipts.save(output, receipt)


def _has_newer_flags(output: str) -> bool:
    """Make compiles all of a CMake target again when the flags of any one file change."""
    folder, found, _ = output.rpartition(".dir/")
    try:
        return bool(found) and os.stat(folder + ".dir/flags.make").st_mtime_ns > os.stat(output).st_mtime_ns
    except OSError:
        return False


def answers_a_touch(receipts: Receipts, output: str, command: str) -> bool:
    """For a build tool that asks only because a file's date moved. Dates the output now, which is all that it wants."""
    receipt = receipts.load(output)
    if not receipt or receipt["command"] != command or (paths := touched(receipt)) is None:
        return False
    if not (paths or _has_newer_flags(output)):
        return False  # it has a reason that we cannot see
    if any(search.headers_in(folder) != names for folder, names in receipt["nearby"].items()):
        return False  # a touch is how people make a compile see a new header
    os.utime(output)
    restore_listing(receipt)
    refresh(receipts, output, receipt, paths)
    return True
