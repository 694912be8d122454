"""Changing one value in a user's file and nothing else, in all files or in none."""

from __future__ import annotations

import fcntl
import json
import os
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pinguard.base import files, versions
from pinguard.base.errors import PinguardError, PinsError, Unreadable, warn
from pinguard.base.text import encode_like, verbatim, with_plain_newlines
from pinguard.base.tree import Tree
from pinguard.pins import document
from pinguard.pins.kinds.kind import Pin

_STRING = r"""(?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')"""
_TOML_VALUE = rf"=[ \t]*({_STRING}|false|\[(?:\s|,|#[^\n]*\n|{_STRING})*\])"


@contextmanager
def locked(pins_file: str) -> Iterator[None]:
    """Locks the folder itself, so no lock file is left. Without the lock, `Edits.apply` still notices another edit."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(os.path.dirname(os.path.realpath(pins_file)), os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


class Edits(Tree):
    """The files as they would be after the edits so far."""

    def __init__(self) -> None:
        super().__init__()
        self.pending: dict[str, bytes] = {}
        self._originals: dict[str, bytes] = {}

    def read(self, path: str, limit: int = files.MAX_TEXT) -> bytes:
        return self.pending.get(os.path.realpath(path)) or super().read(path, limit)

    def text(self, path: str, limit: int = files.MAX_TEXT) -> str:
        """A file's text with its line ends and any stray bytes, so that `put` changes only what was edited."""
        try:
            return verbatim(self.read(path, limit), "surrogateescape")
        except UnicodeDecodeError as error:
            raise Unreadable(f"it is not valid {error.encoding}") from None

    def put(self, path: str, text: str) -> None:
        before = self.read(path, 1 << 30)
        data = encode_like(before, text)
        if data != before:
            self._originals.setdefault(os.path.realpath(path), before)
            self.pending[os.path.realpath(path)] = data

    def apply(self) -> None:
        """Writes every new file and backup first, so that only renames are left when the first file changes."""
        staged: dict[str, tuple[str, str]] = {}
        done: list[str] = []
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        try:
            for path, data in self.pending.items():
                new, old = staged[path] = files.temporary_beside(path), files.temporary_beside(path)
                files.write_new(new, data, os.stat(path).st_mode)
                files.write_new(old, self._originals[path], os.stat(path).st_mode)
                with suppress(PermissionError):  # under sudo, the file stays its owner's
                    os.chown(new, os.stat(path).st_uid, os.stat(path).st_gid)
            for path in staged:
                if files.read_bytes(path, 1 << 30) != self._originals[path]:
                    raise PinguardError(f"{files.shown(path)} was edited meanwhile; nothing was changed, so try again")
            for path, (new, _) in staged.items():
                os.replace(new, path)
                done.append(path)
        except BaseException as error:
            for undone in done:
                _, backup = staged[undone]
                os.rename(backup, undone)
            if isinstance(error, OSError):
                raise PinguardError(
                    f"cannot write {files.shown(path)}: {files.cause(error)}; nothing was changed"
                ) from None
            raise
        finally:
            for pair in staged.values():
                for temporary in pair:
                    files.remove(temporary)
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _styled(old: str, new: str) -> str:
    """Keeps the leading v of a tag, which a download URL may need."""
    return old[0] + new if versions.normalize(old) != old.strip() and not versions.is_range(new) else new


def styled_copy(old: str, new: str) -> str:
    """`new` with the leading v and the case of `old`: an image's tag has 8.3.rc1 where a URL has 8.3.RC1."""
    bare = versions.normalize(old)
    if bare.islower():
        new = new.lower()
    elif bare.isupper():
        new = new.upper()
    return _styled(old, new)


def _in_toml(text: str, key: tuple[str | int, ...], values: tuple[str, ...]) -> str | None:
    """Tries each value in the text, and keeps the one replacement that changes `key` and nothing else."""

    def data(source: str) -> Any:
        return document.parse(with_plain_newlines(source), "").value

    wanted = data(text)
    table = wanted
    for step in key[:-1]:
        table = table[step]
    old = table[key[-1]]
    new = [_styled(old, value) if isinstance(old, str) else value for value in values]
    value = table[key[-1]] = new if len(new) > 1 else new[0]

    def is_unlikely(match: re.Match[str]) -> tuple[bool, bool]:
        name = text[max(match.start() - 200, 0) : match.start()].rstrip(" \t\"'")
        return not name.endswith(str(key[-1])), isinstance(old, str) and old not in match[1]

    for match in sorted(re.finditer(f"(?={_TOML_VALUE})", text, re.DOTALL), key=is_unlikely):
        literal = f"'{value}'" if match[1].startswith("'") and len(new) == 1 else json.dumps(value)
        candidate = text[: match.start(1)] + literal + text[match.end(1) :]
        try:
            if data(candidate) != wanted:
                continue
        except PinsError:
            continue
        if "#" in match[1]:
            raise PinguardError(
                f"the list at {'.'.join(map(str, key))} has comments in it, which bump would lose; edit it by hand"
            )
        return candidate
    return None


def _in_lines(text: str, key: str, value: str) -> str | None:
    if key:
        pattern = rf"^[ \t]*(?:export[ \t]+)?{re.escape(key)}[ \t]*=[ \t]*"
        pattern += r"""(["']?)([^"'\r\n]*?)(?:["']|[ \t]+#|[ \t\r]*$)"""
    else:
        pattern = r"^[ \t]*()([^#\s][^#\r\n]*?)[ \t\r]*(?:#|$)"
    matches = list(re.finditer(pattern, text, re.MULTILINE))
    if not matches:
        return None
    match = matches[-1]
    value = _styled(match[2], value)
    if key and not match[1] and versions.is_range(value):
        value = f'"{value}"'  # a shell may source this file
    return text[: match.start(2)] + value + text[match.end(2) :]


def _in_requirements(text: str, pin: Pin, value: str) -> str | None:
    from pinguard.pins import requirements  # late: it imports packaging

    changed = requirements.with_value(text, str(pin.key[0]), files.shown(pin.file), value)
    for line in requirements.for_other_machines(text, str(pin.key[0]), files.shown(pin.file)):
        warn(f"{files.shown(pin.file)} also has a line for other machines, which bump leaves alone: {line}")
    if "--hash" in text:
        warn(f"{files.shown(pin.file)} also has --hash options, which bump leaves alone: update them by hand")
    return changed


def set_pin(edits: Edits, pin: Pin, values: tuple[str, ...]) -> None:
    try:
        text = edits.text(pin.file)
    except Unreadable as error:
        raise PinguardError(f"cannot edit {files.shown(pin.file)}: {error}") from None
    is_toml = not pin.is_a_requirement and (len(pin.key) > 1 or pin.file.endswith(".toml"))
    is_an_installers = bool(pin.package) and pin.key[:1] == ("tool",)  # as poetry's and pixi's tables are
    if len(values) > 1 and (is_an_installers or not is_toml):
        raise PinguardError(
            f"{pin.name} comes from {files.shown(pin.file)}, which cannot hold a list there;"
            " give a range, or put the list into pins.toml in place of `from`"
        )
    if is_toml:
        changed = _in_toml(text, pin.key, values)
    elif pin.is_a_requirement:
        changed = _in_requirements(text, pin, values[0])
    else:
        changed = _in_lines(text, "".join(map(str, pin.key)), values[0])
    if changed is None:
        raise PinguardError(f"cannot find how {pin.name} is written in {files.shown(pin.file)}; edit it by hand")
    edits.put(pin.file, changed)
