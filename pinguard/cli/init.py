"""`init` writes a first pins.toml that derives from what a project already has."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tomli_w

from pinguard.base import devices, files, text
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.fields import Field
from pinguard.base.findings import first_few, printable
from pinguard.base.git import Git, GitError
from pinguard.base.identity import variable_stem
from pinguard.base.tree import Tree, submodules
from pinguard.cli import common, printing
from pinguard.cli.edit import Edits
from pinguard.freshness.snapshot import CODE
from pinguard.freshness.sources import parents
from pinguard.pins import document, rulebook
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.checkout import PTO_ISA
from pinguard.pins.load import NAME, load
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

_NOT_THE_PRODUCT = re.compile(
    r"(.*[_-])?(tests?|examples?)|benchmark(s|ing)?|docs?|build|third[_-]?party|3rdparty|CMakeFiles|site-packages"
)
_NATIVE = (*CODE, ".pto")
# No tool says that it read these, unless it is CMake and pinguard runs inside it.
_BUILD_FILE = re.compile(r"(.*/)?(GNUmakefile|[Mm]akefile|.*\.mk|meson\.build)|CMakeLists\.txt|setup\.py|build\.sh")
_UPSTREAM = "https://github.com/hw-native-sys/pto-isa.git"
_KINDS = {name: kind for name, kind in KNOWN.items() if kind.is_stamped and kind.is_reserved}
_PIN_FILE = "pto_isa.pin"
_VERSIONS_FILE = "toolchain/versions.env"

_NEXT = """
{found}

In CMakeLists.txt:
  find_package(Pinguard CONFIG REQUIRED)
  pinguard_init(PLATFORM {platform})  # before project()
  pinguard_target(host_runtime)  # after add_library

In a Makefile or a script, compile with the program whose path this prints:
  pinguard shim --platform {platform} --artifact runtime g++

In Python, in place of ctypes.CDLL:
  guard = pinguard.Guard("pins.toml", platform="{platform}")
  runtime = guard.load(runtime_path)

Then run `pinguard doctor`."""


def _folder_to_leave_out(name: str) -> str:
    parts = name.split("/")[:-1]
    counts = (count for count, part in enumerate(parts, 1) if _NOT_THE_PRODUCT.fullmatch(part))
    return "/".join(parts[: next(counts, 0)])


def _covering(code: list[str], packages: set[str]) -> Iterator[str]:
    """Globs for the files `code`. A folder stands for them, unless it is the top or holds a Python package."""
    folder = os.path.commonpath([os.path.dirname(name) for name in code])
    if folder and folder not in packages:
        yield folder
        return
    below: dict[str, list[str]] = {}
    for name in code:
        child, slash, _ = name[len(folder) :].lstrip("/").partition("/")
        if slash:
            below.setdefault(child, []).append(name)
        else:
            yield os.path.join(folder, "*" + os.path.splitext(child)[1])
    for group in below.values():
        yield from _covering(group, packages)


def _suggested_sources(names: Iterable[str]) -> list[str]:
    """The folders that hold native code, less tests and examples, and the build files that lie elsewhere."""
    visible = sorted(name for name in names if "/." not in f"/{name}")
    product = [name for name in visible if not _folder_to_leave_out(name)]
    packages = {folder for name in product if name.endswith("/__init__.py") for folder in parents(name)}
    code = [name for name in product if name.endswith(_NATIVE)]
    chosen = list(dict.fromkeys(_covering(code, packages))) if code else []
    inside = tuple(folder + "/" for folder in chosen)
    build_files = [name for name in product if _BUILD_FILE.fullmatch(name) and not name.startswith(inside)]
    left_out = dict.fromkeys(_folder_to_leave_out(name) for name in visible if not name.endswith(".md"))
    return [*chosen, *build_files, *("!" + folder for folder in left_out if folder.startswith(inside))]


class _Draft:
    """The pins.toml that is being put together. The first source that is offered for a pin wins."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.tables: dict[str, str] = {}
        self.hints: list[str] = []
        self.notes: list[str] = []

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.folder)

    def load(self, *parts: str) -> Pins:
        """The pins, if the file held these parts."""
        trial = Edits()
        trial.pending[os.path.realpath(self.path)] = "\n".join(("schema = 1", *parts)).encode()
        return load(self.path, trial)

    def offer(self, name: str, table: dict[str, Any], origin: str) -> None:
        if name in self.tables:
            return
        written = tomli_w.dumps({"pins": {name: table}})
        try:
            value = self.load(written).declared(name).describe()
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
    for path in (os.path.join(folder, NAME) for folder in modules):
        if PTO_ISA in text.read_or_empty(path):
            draft.offer(PTO_ISA, {"from": draft.relative(path)}, draft.relative(path))
    keys = text.assignments(text.read_or_empty(os.path.join(draft.folder, _VERSIONS_FILE)))
    for name, kind in _KINDS.items():
        if (key := variable_stem(f"{name}_{kind.value_keys[0]}")) in keys:
            remotes = {"remotes": [_UPSTREAM]} if kind.is_checkout else {}
            draft.offer(name, {"from": f"{_VERSIONS_FILE}:{key}", **remotes}, _VERSIONS_FILE)


def _repository_name(url: str) -> str:
    return re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git").strip(".")


def _from_submodules(draft: _Draft, modules: Mapping[str, str]) -> None:
    for folder, url in modules.items():
        name, path = _repository_name(url) or os.path.basename(folder), draft.relative(folder)  # rules use that name
        if "PTO_ISA" in (variable_stem(name), variable_stem(os.path.basename(folder))):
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


def _remote_of(checkout: str) -> str:
    try:
        return Git(checkout).text("remote", "get-url", "origin")
    except GitError:
        return ""


def _origin(checkout: str) -> str:
    url = _remote_of(checkout)
    return url if url.startswith("https://") and "@" not in url else _UPSTREAM  # never a token or a private path


def _project_name(folder: str) -> str:
    """A name for the project that is the same in every clone, if there is such a name."""
    try:
        return document.parse(text.read(os.path.join(folder, "pyproject.toml")), "")["project"].table()["name"].string()
    except (Unreadable, PinguardError):
        url = _remote_of(folder) if os.path.lexists(os.path.join(folder, ".git")) else ""
        return printable(_repository_name(url if ":" in url else folder)).strip() or "project"


def _own_code(draft: _Draft) -> dict[str, Any]:
    try:
        names = Tree().list(draft.folder)
    except GitError:
        names = Disk().files_below(draft.folder)
    sources = _suggested_sources(name for name in names if name.isprintable())
    draft.notes.append(f"sources: {first_few(sources, 6) or 'no native code was found; list it once there is some'}")
    return {"project": _project_name(draft.folder), **({"sources": sources} if sources else {})}


def _with_their_names(draft: _Draft, entries: list[str]) -> dict[str, Any]:
    """`rules-from`, and the artifacts and features without which its rules would not apply."""
    top = Field({"rules-from": entries}, files.shown(draft.path))
    conditions = [table["when"].table() for _, table in rulebook.taken(top, draft.path, Tree()) if "when" in table]
    settings: dict[str, Any] = dict(top.value)
    for key in ("artifact", "feature"):
        named = (name for when in conditions for name in when.optional_strings(key))
        default = Pins._field_defaults[key + "s"]
        if more := [name for name in dict.fromkeys(named) if name not in default]:
            settings[key + "s"] = [*default, *more]
    return settings


def _rules(draft: _Draft, modules: Iterable[str]) -> dict[str, Any]:
    entries = ["pinguard:ascend", *(["pinguard:pto"] if PTO_ISA in draft.tables else [])]
    for path in filter(os.path.isfile, (os.path.join(folder, NAME) for folder in modules)):
        try:
            settings = _with_their_names(draft, [*entries, draft.relative(path)])
            draft.load(tomli_w.dumps(settings), *draft.tables.values())
            entries = settings["rules-from"]
        except PinguardError as error:
            draft.notes.append(f"rules: {draft.relative(path)} cannot be used: {error}")
    draft.notes.append(f"rules: from {', '.join(entries)}")
    return _with_their_names(draft, entries)


def _write(path: str | None, roots: Mapping[str, str]) -> tuple[str, list[str]]:
    """Writes the file. Returns its path, and a line for each thing that was or was not found."""
    draft = _Draft(os.path.abspath(path or NAME))
    if os.path.lexists(draft.path):
        raise PinguardError(
            f"{files.shown(draft.path)} exists already, and init never overwrites; edit it, or use bump"
        )
    modules = submodules(draft.folder)
    _from_files(draft, modules)
    _from_submodules(draft, modules)
    _from_machine(draft, Toolchain(roots))
    settings = tomli_w.dumps({"schema": document.SCHEMA, **_own_code(draft), **_rules(draft, modules)})
    comments = ["".join(f"# {line}\n" for line in hint.splitlines()) for hint in draft.hints]
    files.write_new(draft.path, "\n".join((settings, *draft.tables.values(), *comments)).encode())
    return draft.path, draft.notes


def run(args: Namespace) -> int:
    path, notes = _write(args.pins, common.roots(args))
    here = devices.platform()
    found = f"This machine has an NPU of the platform {here}." if here else "No NPU that pinguard knows is here."
    advice = _NEXT.format(found=found, platform=args.platform[0] if args.platform else here or "a2a3sim")
    lines = [f"wrote {files.shown(path)}", *(f"  {note}" for note in notes), *advice.split("\n")]
    return printing.success(args.json, lines, file=path, notes=notes)
