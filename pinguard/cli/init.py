"""`init` writes a first pins.toml that derives from what a project already has."""

from __future__ import annotations

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any

import tomli_w

from pinguard.base import files, text
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.git import Git, GitError
from pinguard.base.identity import variable_stem
from pinguard.base.tree import Tree, submodules
from pinguard.cli import common, printing
from pinguard.cli.edit import Edits
from pinguard.freshness.sources import parents
from pinguard.freshness.walk import CODE
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.checkout import PTO_ISA
from pinguard.pins.load import NAME, load
from pinguard.pins.toolchain import Toolchain

_NOT_THE_PRODUCT = re.compile(r"(.*[_-])?(tests?|examples)|benchmarks|docs|build|third_party|CMakeFiles")
_BUILD_FILES = ("CMakeLists.txt", ".cmake", "Makefile", ".mk", "meson.build", "CMakePresets.json")
_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_DRIVES_A_BUILD = re.compile(r"(^|[/_-])(build|builder|compile|compiler|toolchain|flags)([_-][^/]*)?\.(py|sh)$")
_UPSTREAM = "https://github.com/hw-native-sys/pto-isa.git"
_KINDS = {name: kind for name, kind in KNOWN.items() if kind.is_stamped and kind.is_reserved}
_PIN_FILE = "pto_isa.pin"
_VERSIONS_FILE = "toolchain/versions.env"

_NEXT = """
In CMakeLists.txt (configure with -DPinguard_DIR=$(pinguard cmake-dir)):
  find_package(Pinguard CONFIG REQUIRED)
  pinguard_init(PINS pins.toml PLATFORM {platform})  # before project()
  pinguard_target(host_runtime)  # after add_library

In Python, before a binary is loaded:
  guard = pinguard.Guard("pins.toml", platform="{platform}")
  guard.require(runtime_path)

Then run `pinguard doctor`."""


def _folder_to_leave_out(name: str) -> str:
    parts = name.split("/")[:-1]
    counts = (count for count, part in enumerate(parts, 1) if _NOT_THE_PRODUCT.fullmatch(part))
    return "/".join(parts[: next(counts, 0)])


def _scripts(names: list[str], above_code: set[str]) -> list[str]:
    """One that lies above code in a chosen folder counts already, and then only for the binaries of that code."""
    scripts = (name for name in names if name in _SETUP_FILES or _DRIVES_A_BUILD.search(name))
    return [name for name in scripts if not (os.path.dirname(name) in above_code or _folder_to_leave_out(name))]


def _suggested_sources(names: Iterable[str]) -> list[str]:
    """Folders are kept narrow, since each file beside the code or above it counts. Scripts are named one by one."""
    visible = sorted(name for name in names if not name.startswith("."))
    native = [name for name in visible if name.endswith((*CODE, ".pto", *_BUILD_FILES))]
    by_top: dict[str, list[str]] = {}
    for name in native:
        if not _folder_to_leave_out(name):
            by_top.setdefault(name.partition("/")[0], []).append(os.path.dirname(name) or name)
    chosen = [os.path.commonpath(group) for group in by_top.values()]
    if not chosen:
        return ["src"]
    inside = tuple(folder + "/" for folder in chosen)
    above_code = {folder for name in native for folder in parents(name) if (folder + "/").startswith(inside)}
    left_out = dict.fromkeys(map(_folder_to_leave_out, native))
    return [
        *chosen,
        *_scripts(visible, above_code),
        *("!" + folder for folder in left_out if folder.startswith(inside)),
    ]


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
    return f"\n# {why}:\n# sources = {json.dumps(_suggested_sources(names))}\n"


def _origin(checkout: str) -> str:
    try:
        url = Git(checkout).text("remote", "get-url", "origin")
    except GitError:
        return _UPSTREAM
    return url if url.startswith("https://") and "@" not in url else _UPSTREAM  # never a token or a private path


def _write(path: str | None, roots: Mapping[str, str]) -> tuple[str, list[str]]:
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


def run(args: Namespace) -> int:
    path, notes = _write(args.pins, common.roots(args))
    if args.json:
        printing.print_success(file=path, notes=notes)
    else:
        printing.lines([f"wrote {files.shown(path)}", *(f"  {note}" for note in notes)])
        print(_NEXT.format(platform=args.platform[0] if args.platform else "a2a3"))
    return 0
