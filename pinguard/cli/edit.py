"""Changing one value in a user's file and nothing else, in all files or in none."""

from __future__ import annotations

import json
import os
import re
import signal
from contextlib import ExitStack, suppress
from functools import reduce
from operator import getitem
from typing import Any

from pinguard.base import files, versions
from pinguard.base.errors import PinguardError, PinsError, Unreadable, warn
from pinguard.base.text import encode_like, verbatim, with_plain_newlines
from pinguard.base.tree import Tree
from pinguard.pins import document
from pinguard.pins.kinds.kind import Pin

_STRING = r"""(?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')"""
_TOML_VALUE = rf"=[ \t]*({_STRING}|false|\[(?:\s|,|#[^\n]*\n|{_STRING})*\])"


def _new_copy(path: str, data: bytes, cleanup: ExitStack) -> str:
    """A temporary file beside `path`, with its mode and its owner, that holds `data`."""
    copy, status = files.temporary_beside(path), os.stat(path)
    cleanup.callback(files.remove, copy)
    files.write_new(copy, data, status.st_mode)
    with suppress(PermissionError):  # only root may give a file away, as under sudo
        os.chown(copy, status.st_uid, status.st_gid)
    return copy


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
        """Changes every file or none. All new files and backups are written first, so that only renames are left."""
        with ExitStack() as cleanup, ExitStack() as undo:
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
            cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
            copies = {}
            try:
                for path, data in self.pending.items():
                    copies[path] = _new_copy(path, data, cleanup), _new_copy(path, self._originals[path], cleanup)
                for path in copies:
                    if files.read_bytes(path, 1 << 30) != self._originals[path]:
                        problem = f"{files.shown(path)} was edited meanwhile"
                        raise PinguardError(f"{problem}; nothing was changed, so try again")
                for path, (new, backup) in copies.items():
                    os.replace(new, path)
                    undo.callback(os.rename, backup, path)
            except OSError as error:
                problem = f"cannot write {files.shown(path)}: {files.cause(error)}"
                raise PinguardError(f"{problem}; nothing was changed") from None
            undo.pop_all()


def _styled(old: str, new: str) -> str:
    """`new` with the leading v of `old`, if that has one. A download URL may need the v of a tag."""
    return old[0] + new if versions.normalize(old) != old.strip() and not versions.is_range(new) else new


def styled_copy(old: str, new: str) -> str:
    """`new` with the leading v and the case of `old`: an image's tag has 8.3.rc1 where a URL has 8.3.RC1."""
    bare = versions.normalize(old)
    if bare.islower():
        new = new.lower()
    elif bare.isupper():
        new = new.upper()
    return _styled(old, new)


def _parsed(text: str) -> Any:
    try:
        return document.parse(with_plain_newlines(text), "").value
    except PinsError:
        return None


def _in_toml(text: str, key: tuple[str | int, ...], values: tuple[str, ...]) -> str | None:
    """The TOML `text` with `values` at `key`, or None if the place is not found.

    Each value that stands after the key's name is tried, until a replacement changes nothing else in the parsed file.
    """
    wanted = _parsed(text)
    table = reduce(getitem, key[:-1], wanted)
    old = table[key[-1]]
    new = [_styled(old, value) if isinstance(old, str) else value for value in values]
    value = table[key[-1]] = new if len(new) > 1 else new[0]
    matches = re.finditer(rf"""{re.escape(str(key[-1]))}["']?[ \t]*(?={_TOML_VALUE})""", text, re.DOTALL)
    for match in sorted(matches, key=lambda match: isinstance(old, str) and old not in match[1]):  # likely ones first
        literal = f"'{value}'" if match[1].startswith("'") and len(new) == 1 else json.dumps(value)
        candidate = text[: match.start(1)] + literal + text[match.end(1) :]
        if _parsed(candidate) == wanted:
            if "#" in match[1]:
                problem = f"the list at {'.'.join(map(str, key))} has comments in it, which bump would lose"
                raise PinguardError(f"{problem}; edit it by hand")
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
    is_an_installers = bool(pin.package) and pin.key[:1] == ("tool",)  # such as a table of poetry or pixi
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
