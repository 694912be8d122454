"""The values of each pin: short and long forms, overrides, and values derived from other files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Optional

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.fields import Field, stays_inside, suggestion
from pinguard.base.identity import is_commit, variable_stem
from pinguard.base.targets import When
from pinguard.base.tree import Tree
from pinguard.pins import document, kinds
from pinguard.pins.kinds import RESERVED, VERSIONED
from pinguard.pins.kinds.kind import ABSENT, Kind, Pin
from pinguard.pins.model import Entry, Pins

_Places = list[tuple[Optional[When], Field]]  # where a pin is given a value: under [pins] (None), then in overrides


def read(top: Field, pins: Pins, tree: Tree, unread: dict[str, str] | None) -> dict[str, tuple[Entry, ...]]:
    """The entries of each pin. For `unread`, see `load.load`."""
    reader = _Reader((pins.file,), tree, unread)
    found = {name: reader.entries(name, places) for name, places in _places(top, pins).items()}
    for pin in (entry.pin for entries in found.values() for entry in entries):
        if pin.provider and pin.provider not in found:
            raise top.error(f'{pin.name} = "{pin.provider}" needs a pin of {pin.provider}; add one')
    return found


def _places(top: Field, pins: Pins) -> dict[str, _Places]:
    found: dict[str, _Places] = {}
    for when, table in ((None, top.get("pins", {})), *document.overrides(top, pins, "pins")):
        for name, field in table.items():
            found.setdefault(name, []).append((when, field))
    for name, places in found.items():
        _check_name(name, places, [other for other in (*RESERVED, *found) if other != name])
    return found


def _check_name(name: str, places: _Places, others: list[str]) -> None:
    _, first = places[0]
    if name in document.SETTINGS and not (isinstance(first.value, dict) or is_commit(str(first.value))):
        raise first.error("this is no pin: move it to the top of the file, above the first [table]")
    if not (name.isascii() and name[:1].isalpha() and variable_stem(name).isidentifier()):
        raise first.error("a pin's name is a letter followed by letters, digits, '-', '_' or '.'")
    for other in others:
        if variable_stem(other) == variable_stem(name):
            raise first.error(f"too close to the pin {other!r}; did you mean that?")
    if name not in RESERVED and all(field.value is False for _, field in places):
        raise first.error(f"unknown pin; {suggestion(name, others)}")


def _check_not_versioned(field: Field, name: str) -> None:
    keys = field.value if isinstance(field.value, dict) else ()
    if ABSENT in keys:
        raise field[ABSENT].error(f'belongs to a Python package; add package = "{name}"')
    if "version" in keys or isinstance(field.value, list) or (not keys and "." in str(field.value)):
        raise field.error(
            f"only {', '.join(VERSIONED)} and a pin with `package` take a version, and any other pin is one full commit"
            f" id; {suggestion(name, VERSIONED)}"
        )


def _boolean(field: Field) -> bool:
    if not isinstance(field.value, bool):
        raise field.error("must be true or false, with no quotes")
    return field.value


def _package(field: Field) -> str:
    if not variable_stem("_" + field.string()).isidentifier():
        raise field.error('must be the name alone, as in "torch-npu"; the range goes in `version`')
    return field.string()


def _headers(field: Field) -> tuple[str, ...]:
    headers = tuple(map(os.path.normpath, field.strings()))
    if not all(map(stays_inside, headers)):
        raise field.error("must be paths inside the checkout")
    return () if "." in headers else headers


class _Reader:
    """Reads the pins of the last file in `chain`. Each file before it takes a value from the next."""

    def __init__(self, chain: tuple[str, ...], tree: Tree, unread: dict[str, str] | None = None) -> None:
        self._chain, self._tree, self._unread = chain, tree, unread
        self._file = chain[-1]

    def entries(self, name: str, places: _Places) -> tuple[Entry, ...]:
        keys = [set(field.value) if isinstance(field.value, dict) else set() for _, field in places]
        candidates = kinds.candidates(name, keys[0])
        for kind, following in zip(candidates, candidates[1:]):
            try:
                return self._entries_of(name, kind, places)
            except PinsError:
                if set.union(*keys) & (kind.keys - following.keys):  # the pin has a key that the next kind lacks
                    raise
        return self._entries_of(name, candidates[-1], places)

    def _entries_of(self, name: str, kind: Kind, places: _Places) -> tuple[Entry, ...]:
        first_when, first = places[0]
        if kind.key and first_when is not None:
            raise first[kind.key].error(f"is the same for every target: write it under [pins.{name}]")
        if kind.is_checkout:
            _check_not_versioned(first, name)
        # Reading a value from another file needs the package's name.
        inherited = kind.default_pin(name)._replace(package=first[kind.key].string() if kind.key else "")
        entries: list[Entry] = []
        for when, field in places:
            try:
                found = self._values(field, inherited, is_override=when is not None)
            except document.NotCheckedOut as error:
                if self._unread is None:
                    raise
                self._unread[name], found = str(error), [Entry(inherited._replace(accepts=()))]
                if not inherited.accepts:  # with no value under [pins], not even the kind is sure
                    return (Entry(kinds.default_pin(name)),)
            if when is None:  # overrides inherit the pin's settings, except those that belong to its value
                inherited = found[0].pin._replace(
                    builds=(), provider="", digest="", reason="", submodule=False, is_a_requirement=False
                )
            entries += [Entry(pin, (when, *conditions) if when else conditions) for pin, conditions in found]
        if isinstance(first.value, dict) and not any(pin.accepts or pin.provider for pin, _ in entries):
            raise first.error(f"needs one of {', '.join(kind.value_keys)}")
        digests = tuple(dict.fromkeys((pin.accepts[0], pin.digest) for pin, _ in entries if pin.digest))
        return tuple(Entry(pin._replace(digests=digests), conditions) for pin, conditions in entries)

    def _values(self, field: Field, pin: Pin, is_override: bool) -> list[Entry]:
        if not isinstance(field.value, dict):
            return [Entry(self._literal(field, pin))]
        kind = pin.kind
        field.table((*kind.value_keys, *kind.value_settings, *(() if is_override else kind.settings)))
        given = [key for key in kind.value_keys if key in field]
        if len(given) > 1 or (not given and (is_override or "build" in field)):
            raise field.error(f"takes exactly one of {', '.join(kind.value_keys)}")
        if "submodule" in field:
            pin = self._submodule(field["submodule"], pin)
        elif ABSENT in field:
            if field[ABSENT].value is not True:
                raise field[ABSENT].error("must be true; to allow the package, give a `version` in its place")
            pin = pin._replace(accepts=(ABSENT,), file=self._file, key=field[ABSENT].key)
        elif kind.value_keys[0] in field:
            pin = self._literal(field[kind.value_keys[0]], pin)
        entries = self._derived(field["from"], pin, is_override) if "from" in field else [Entry(pin)]
        return [Entry(self._with_settings(field, one), conditions) for one, conditions in entries]

    def _with_settings(self, table: Field, pin: Pin) -> Pin:
        readers: dict[str, tuple[str, Callable[[Field], Any]]] = {  # by key: its field of `Pin`, and how it is read
            "match": ("match", partial(Field.choice, known=pin.kind.matches, what="match")),
            "build": ("builds", Field.strings),
            "digest": ("digest", lambda field: field.string().strip().lower()),
            "stamp": ("stamp", _boolean),
            "reason": ("reason", lambda field: field.string().strip()),
            "allow-headers": ("allow_headers", Field.strings),
            "package": ("package", _package),
            "path": ("path", lambda field: document.beside(self._file, field.string())),
            "headers": ("headers", _headers),
            "remotes": ("remotes", self._remotes),
        }
        pin = pin._replace(**{name: read(table[key]) for key, (name, read) in readers.items() if key in table})
        if "digest" in table and not (pin.accepts and re.fullmatch(r"sha256:[0-9a-f]{64}", pin.digest)):
            raise table["digest"].error("must stand beside a commit, as `pinguard export --format toml` writes it")
        if "reason" in table and not pin.is_absent:
            raise table["reason"].error("belongs beside `absent = true`")
        return pin

    def _remotes(self, field: Field) -> tuple[str, ...]:
        if any(url.startswith("-") for url in field.strings()):
            raise field.error("a remote cannot begin with '-'; write ./-name for a local folder")
        return tuple(url if ":" in url.split("/")[0] else document.beside(self._file, url) for url in field.strings())

    def _literal(self, field: Field, pin: Pin) -> Pin:
        provider = field.value if field.value == kinds.PROVIDERS.get(pin.name) else ""
        accepts = () if field.value is False or provider else pin.kind.read(field)
        return pin._replace(accepts=accepts, provider=provider, file=self._file, key=field.key)

    def _submodule(self, field: Field, pin: Pin) -> Pin:
        path = document.beside(self._file, field.string())
        try:
            return pin._replace(accepts=(self._tree.gitlink(path),), path=path, file=path, key=(), submodule=True)
        except Unreadable as error:
            raise field.error(f"{files.shown(path)}: {error}") from None

    def _derived(self, field: Field, pin: Pin, is_override: bool) -> list[Entry]:
        name, colon, key = field.string().rpartition(":")
        name, key = (name, key) if colon and re.fullmatch(r"[^\W\d][\w.-]*", key) else (field.string(), "")
        path = document.beside(self._file, name)
        if path.endswith(".toml") and not key:
            return self._from_pins(field, path, pin, is_override)
        content, shown = document.named_file(field, path, self._file, self._tree), files.shown(path)
        stated = (_in_toml if path.endswith(".toml") else _in_lines)(content, key, field, shown, pin)
        value = stated or _requirement_in(content, key, field, shown)
        return [
            Entry(pin._replace(accepts=pin.kind.read(value), file=path, key=value.key, is_a_requirement=not stated))
        ]

    def _from_pins(self, field: Field, path: str, pin: Pin, is_override: bool) -> list[Entry]:
        fix = "give the pin a value in one of these files"
        top = document.named_pins_file(field, path, self._chain, self._tree, fix)
        places = _places(top, document.settings(top, path)).get(pin.name)
        if not places:
            raise field.error(f"{top.file} has no pin {pin.name}; add it there, or give a value here")
        entries = _Reader((*self._chain, path), self._tree).entries(pin.name, places)
        if pin.kind is not entries[0].pin.kind and (is_override or pin.kind.key):
            raise field.error(f"{pin.name} is another kind of pin in {top.file}")
        place = pin.place if is_override else {}  # where a pin is installed is the same for every target
        return [Entry(theirs._replace(**place), conditions) for theirs, conditions in entries]


def _requirement_in(content: str, key: str, field: Field, name: str) -> Field:
    from pinguard.pins import requirements  # late: it imports packaging

    try:
        return Field(requirements.value(content, key, name), name, (key,), key)
    except Unreadable as error:
        raise field.error(str(error)) from None


def _leaves(table: Field) -> Iterator[Field]:
    for _, field in table.items():
        yield from _leaves(field) if isinstance(field.value, dict) else [field]


def _in_toml(content: str, key: str, field: Field, name: str, pin: Pin) -> Field | None:
    """The value whose dotted path is `key`, or the only one whose path ends in `key`.

    None if `key` is to be read as a requirement.
    """
    leaves = {one.label: one for one in _leaves(document.parse(content, name))}
    found = [key] if key in leaves else [label for label in leaves if label.endswith(f".{key}")]
    if pin.kind.key:
        from pinguard.pins import requirements  # late: it imports packaging

        always, extras = requirements.lines_for(content, key, name)
        poetry = leaves.get(f"tool.poetry.dependencies.{key}") or leaves.get(f"tool.poetry.dependencies.{key}.version")
        if poetry and not always:
            return poetry
        # An extra or a group may well be named after the package.
        found = [label for label in found if not label.startswith(("project.optional-", "dependency-groups."))]
        if always or extras or not found:
            return None
        # What some tool's table says of the package is not what the project requires.
        if os.path.basename(name) == "pyproject.toml" and variable_stem(key) == variable_stem(pin.package):
            path = field.value.removesuffix(key) + found[0]
            raise field.error(f'{name} does not require {key}; to read another table, name it, as in "{path}"')
    if not found:
        raise field.error(f'{name} has no key {key}; if that names a requirement, add package = "{key}"')
    if len(found) > 1:
        raise field.error(f"{name} has {' and '.join(found)}; write one of these after the colon")
    return leaves[found[0]]


def _in_lines(content: str, key: str, field: Field, name: str, pin: Pin) -> Field | None:
    """The value of `key` in a file of KEY=value lines, or the only line if there is no key.

    None if `key` is to be read as a requirement.
    """
    if not key:
        return Field(_only_line(content, field, name), name)
    mention = re.compile(rf"(?mi)^[^#;\n]*(?<![\w.-]){re.escape(key)}[ \t]*[=<>~!\[]")
    if sum(bool(mention.search(part)) for part in re.split(r"(?m)^\[+\w.*", content)) > 1:
        raise field.error(f"{name} has {key} in several [sections], and only a .toml file is read by its tables")
    # To a shell, the line torch==2.10.0 would give the variable torch a value that begins with "=".
    values = text.assignments(content)
    assigned = values.get(key)
    if pin.kind.is_checkout and assigned and assigned.startswith("="):
        raise field.error(f'names a requirement; add package = "{key}"')
    if pin.kind.key and (assigned is None or assigned.startswith("=")) and not name.endswith((".env", ".sh")):
        return None
    if not assigned:
        problem = "is empty" if key in values else f"is not set; {suggestion(key, list(values))}"
        raise field.error(f"{key} in {name} {problem}; write {key}=VALUE there")
    return Field(assigned, name, (key,), key)


def _only_line(content: str, field: Field, name: str) -> str:
    lines = [line for line in (line.partition("#")[0].strip() for line in content.split("\n")) if line]
    if not lines:
        raise field.error(f"{name} is empty; write the pin's value in it")
    if len(lines) > 1 or (lines[0].partition("=")[0].isidentifier() and "=" in lines[0]):
        raise field.error(f'{name} must hold one value alone; for a KEY=value file, write "{field.value}:KEY"')
    return lines[0]
