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
from pinguard.base.identity import Observation, variable_stem
from pinguard.base.tree import Tree, submodules
from pinguard.cli import common, printing
from pinguard.cli.edit import Edits
from pinguard.freshness.snapshot import CODE
from pinguard.freshness.sources import parents
from pinguard.pins import document, rulebook
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.checkout import PTO_ISA
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.load import NAME, load
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

_NOT_THE_PRODUCT = re.compile(
    r"(.*[_-])?(tests?|examples?)|benchmark(s|ing)?|docs?|build|third[_-]?party|3rdparty|CMakeFiles|site-packages"
)
_NATIVE = (*CODE, ".pto")
# The build files. No tool reports that it read them, except for CMake when pinguard runs inside it.
_BUILD_FILE = re.compile(r"(.*/)?(GNUmakefile|[Mm]akefile|.*\.mk|meson\.build)|CMakeLists\.txt|setup\.py|build\.sh")
_UPSTREAM = "https://github.com/hw-native-sys/pto-isa.git"
_PINS = [kind.default_pin(name) for name, kind in KNOWN.items() if kind.is_stamped and kind.is_reserved]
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
    """Globs that cover the files `code`.

    They name whole folders, except the top and those that hold a Python package.
    """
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


def _load(path: str, *parts: str) -> Pins:
    """The pins that the file at `path` would give if it held these parts. Nothing is written."""
    trial = Edits()
    trial.pending[os.path.realpath(path)] = "\n".join(("schema = 1", *parts)).encode()
    return load(path, trial)


def _repository_name(url: str) -> str:
    return re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git").strip(".")


def _is_pto_isa(path: str, url: str) -> bool:
    return "PTO_ISA" in (variable_stem(_repository_name(url)), variable_stem(os.path.basename(path)))


def _offers(
    pin: Pin, folder: str, modules: Mapping[str, str], seen: Observation
) -> Iterator[tuple[dict[str, Any], str]]:
    """The tables that the pin could have, the best first, each with where it was found."""
    remotes = {"remotes": [_UPSTREAM]} if pin.name == PTO_ISA else {}
    if pin.name == PTO_ISA:
        for file in (os.path.join(module, "pto_isa.pin") for module in ("", *modules)):
            if os.path.exists(os.path.join(folder, file)):
                yield {"from": file, **remotes}, file
        for file in (os.path.join(module, NAME) for module in modules):
            if PTO_ISA in text.read_or_empty(os.path.join(folder, file)):
                yield {"from": file}, file
    key = variable_stem(f"{pin.name}_{pin.kind.value_keys[0]}")
    if key in text.assignments(text.read_or_empty(os.path.join(folder, _VERSIONS_FILE))):
        yield {"from": f"{_VERSIONS_FILE}:{key}", **remotes}, _VERSIONS_FILE
    for module, url in modules.items():
        if pin.name == PTO_ISA and _is_pto_isa(module, url):
            yield {"submodule": module}, f"the submodule {module}"
    if seen.identity and pin.kind.is_checkout:
        yield {"commit": seen.identity.value, "remotes": [_origin(seen.root)]}, seen.location
    elif seen.identity:
        yield {"version": seen.identity.alias or seen.identity.value}, seen.source


def _table_of(pin: Pin, path: str, modules: Mapping[str, str], seen: Observation, notes: list[str]) -> str:
    """The TOML of the first of the pin's `_offers` that can be loaded, or else a comment."""
    for table, origin in _offers(pin, os.path.dirname(path), modules, seen):
        written = tomli_w.dumps({"pins": {pin.name: table}})
        try:
            notes.append(f"{pin.name}: {_load(path, written).declared(pin.name).describe()}, from {origin}")
            return written
        except PinguardError as error:
            notes.append(f"{pin.name}: {origin} cannot be used: {error}")
    notes.append(f"{pin.name}: not pinned; {seen.problem}".removesuffix("; "))
    return _comment(f'Not found:\n[pins.{pin.name}]\n{pin.kind.value_keys[0]} = "..."')


def _comment(lines: str) -> str:
    return "".join(f"# {line}\n" for line in lines.splitlines())


def _another_submodule(folder: str, module: str, url: str, notes: list[str]) -> str:
    """A pin for the submodule, as a comment.

    To pin it unasked would make every edit there off-pin, and every load ask git.
    """
    name = _repository_name(url) or os.path.basename(module)  # rules use that name
    notes.append(f"{name}: the submodule {module} is in the file as a comment")
    if not os.path.exists(os.path.join(folder, module, ".git")):
        notes[-1] += f"; it is not initialised, so was not searched (git submodule update --init {module})"
    table = tomli_w.dumps({"pins": {name: {"submodule": module}}})
    return _comment(f"If your binaries compile this submodule in, pin it too:\n{table}")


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


def _own_code(folder: str, notes: list[str]) -> dict[str, Any]:
    try:
        names = Tree().list(folder)
    except GitError:
        names = Disk().files_below(folder)
    sources = _suggested_sources(name for name in names if name.isprintable())
    notes.append(f"sources: {first_few(sources, 6) or 'no native code was found; list it once there is some'}")
    return {"project": _project_name(folder), **({"sources": sources} if sources else {})}


def _with_their_names(path: str, entries: list[str]) -> dict[str, Any]:
    """`rules-from`, and the artifacts and features without which its rules would not apply."""
    top = Field({"rules-from": entries}, files.shown(path))
    conditions = [table["when"].table() for _, table in rulebook.taken(top, path, Tree()) if "when" in table]
    settings: dict[str, Any] = dict(top.value)
    for key in ("artifact", "feature"):
        named = (name for when in conditions for name in when.optional_strings(key))
        default = Pins._field_defaults[key + "s"]
        if more := [name for name in dict.fromkeys(named) if name not in default]:
            settings[key + "s"] = [*default, *more]
    return settings


def _rules(path: str, modules: Iterable[str], tables: list[str], notes: list[str]) -> dict[str, Any]:
    entries = ["pinguard:ascend", *(["pinguard:pto"] if PTO_ISA in _load(path, *tables).entries else [])]
    for file in (os.path.join(module, NAME) for module in modules):
        try:
            if os.path.isfile(document.beside(path, file)):
                _load(path, tomli_w.dumps(_with_their_names(path, [*entries, file])), *tables)
                entries.append(file)
        except PinguardError as error:
            notes.append(f"rules: {file} cannot be used: {error}")
    notes.append(f"rules: from {', '.join(entries)}")
    return _with_their_names(path, entries)


def _draft(path: str, toolchain: Toolchain, notes: list[str]) -> str:
    """The text of the file. `notes` gains a line for each thing that was or was not found."""
    folder = os.path.dirname(path)
    modules = {os.path.relpath(module, folder): url for module, url in submodules(folder).items()}
    tables = [_table_of(pin, path, modules, toolchain.observe(pin), notes) for pin in _PINS]
    tables += [_another_submodule(folder, *one, notes) for one in modules.items() if not _is_pto_isa(*one)]
    settings = {"schema": document.SCHEMA, **_own_code(folder, notes), **_rules(path, modules, tables, notes)}
    return "\n".join((tomli_w.dumps(settings), *tables))


def run(args: Namespace) -> int:
    path = os.path.abspath(args.pins or NAME)
    if os.path.lexists(path):
        raise PinguardError(f"{files.shown(path)} exists already, and init never overwrites; edit it, or use bump")
    notes: list[str] = []
    files.write_new(path, _draft(path, Toolchain(common.roots(args)), notes).encode())
    here = devices.platform()
    found = f"This machine has an NPU of the platform {here}." if here else "No NPU that pinguard knows is here."
    advice = _NEXT.format(found=found, platform=args.platform[0] if args.platform else here or "a2a3sim")
    lines = [f"wrote {files.shown(path)}", *(f"  {note}" for note in notes), *advice.split("\n")]
    return printing.success(args.json, lines, file=path, notes=notes)
