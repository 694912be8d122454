"""Writing a first pins.toml that derives from what a project already has."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import tomli_w

from pinguard.kinds import KNOWN
from pinguard.kinds.git import PTO_ISA
from pinguard.pins.load import NAME, load
from pinguard.repo import suggest
from pinguard.repo.edit import Edits
from pinguard.system import files, text
from pinguard.system.git import GitError
from pinguard.system.repository import Repository
from pinguard.system.tree import Tree, submodules
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError, Unreadable
from pinguard.values.identity import variable_stem

_UPSTREAM = "https://github.com/hw-native-sys/pto-isa.git"
_KINDS = {name: kind for name, kind in KNOWN.items() if kind.is_stamped and kind.is_reserved}
_PIN_FILE = "pto_isa.pin"
_VERSIONS_FILE = "toolchain/versions.env"


class _Draft:
    """The first source that is offered for a pin wins."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.tables: dict[str, str] = {}
        self.hints: list[str] = []
        self.notes: list[str] = []

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.folder)

    def offer(self, name: str, table: dict[str, Any], origin: str) -> None:
        if name in self.tables:
            return
        written = tomli_w.dumps({"pins": {name: table}})
        trial = Edits()
        trial.pending[os.path.realpath(self.path)] = f"schema = 1\n{written}".encode()
        try:
            value = load(self.path, trial).declared(name).describe()
        except PinguardError as error:
            self.notes.append(f"{name}: {origin} cannot be used: {error}")
            return
        self.tables[name] = written
        self.notes.append(f"{name}: {value}, from {origin}")


def _from_files(draft: _Draft, modules: Mapping[str, str]) -> None:
    for folder in (draft.folder, *modules):
        if os.path.exists(os.path.join(folder, _PIN_FILE)):
            source = draft.relative(os.path.join(folder, _PIN_FILE))
            draft.offer(PTO_ISA, {"from": source, "remotes": [_UPSTREAM]}, source)
    try:
        keys = text.assignments(text.read(os.path.join(draft.folder, _VERSIONS_FILE)))
    except Unreadable:
        return
    for name, kind in _KINDS.items():
        if (key := variable_stem(f"{name}_{kind.value_keys[0]}")) in keys:
            remotes = {"remotes": [_UPSTREAM]} if kind.is_checkout else {}
            draft.offer(name, {"from": f"{_VERSIONS_FILE}:{key}", **remotes}, _VERSIONS_FILE)


def _from_submodules(draft: _Draft, modules: Mapping[str, str]) -> None:
    for folder, url in modules.items():
        name, path = os.path.basename(folder), draft.relative(folder)
        if "PTO_ISA" in (variable_stem(name), variable_stem(os.path.basename(url.rstrip("/")).removesuffix(".git"))):
            draft.offer(PTO_ISA, {"submodule": path}, f"the submodule {path}")
            continue
        # Pinning it unasked would make every edit there off-pin, and every load ask git.
        table = tomli_w.dumps({"pins": {name: {"submodule": path}}})
        draft.hints.append("If your binaries compile this submodule in, pin it too:\n" + table)
        draft.notes.append(f"{name}: the submodule {path} is in the file as a comment")
        if not os.path.exists(os.path.join(folder, ".git")):
            draft.notes[-1] += f"; it is not initialised, so was not searched (git submodule update --init {path})"


def _from_machine(draft: _Draft, toolchain: Toolchain) -> None:
    for name, kind in _KINDS.items():
        if name in draft.tables:
            continue
        seen = toolchain.observe(kind.default_pin(name))
        if seen.identity is None:
            draft.notes.append(f"{name}: not pinned; {seen.problem}")
            draft.hints.append(f'Not found:\n[pins.{name}]\n{kind.value_keys[0]} = "..."')
        elif kind.is_checkout:
            draft.offer(name, {"commit": seen.identity.value, "remotes": [_origin(seen.root)]}, seen.location)
        else:
            draft.offer(name, {"version": seen.identity.alias or seen.identity.value}, seen.source)


def _sources_hint(draft: _Draft) -> str:
    """A comment: with `sources`, a load needs the source tree, which is the project's to decide."""
    try:
        names = Tree().list(draft.folder)
    except GitError:
        names = []
    draft.notes.append("sources: suggested in a comment, to reject a binary that is older than your own code")
    why = "To reject a binary whose own sources have changed since it was built"
    return f"\n# {why}:\n# sources = {json.dumps(suggest.sources(names))}\n"


def _origin(checkout: str) -> str:
    try:
        url = Repository(checkout).text("remote", "get-url", "origin")
    except GitError:
        return _UPSTREAM
    return url if url.startswith("https://") and "@" not in url else _UPSTREAM  # never a token or a private path


def init(path: str | None, roots: Mapping[str, str]) -> tuple[str, list[str]]:
    """Writes the file. Returns its path, and a line for each thing that was or was not found."""
    draft = _Draft(os.path.abspath(path or NAME))
    exists = PinguardError(f"{files.shown(draft.path)} exists already, and init never overwrites; edit it, or use bump")
    if os.path.lexists(draft.path):
        raise exists
    modules = submodules(draft.folder)
    _from_files(draft, modules)
    _from_submodules(draft, modules)
    _from_machine(draft, Toolchain(roots))
    comments = ["".join(f"# {line}\n" for line in hint.splitlines()) for hint in draft.hints]
    try:
        files.write_new(
            draft.path, "\n".join(("schema = 1\n" + _sources_hint(draft), *draft.tables.values(), *comments)).encode()
        )
    except FileExistsError:
        raise exists from None
    return draft.path, draft.notes
