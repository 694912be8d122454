"""The values of each pin: short and long forms, overrides, and values derived from other files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.fields import Field, suggestion
from pinguard.base.identity import is_commit, variable_stem
from pinguard.base.targets import When
from pinguard.base.tree import Tree
from pinguard.pins import document, kinds
from pinguard.pins.kinds import RESERVED, VERSIONED
from pinguard.pins.kinds.kind import ABSENT, Kind, Pin
from pinguard.pins.model import Entry, Pins


def mentions(top: Field, pins: Pins) -> dict[str, list[tuple[When | None, Field]]]:
    """Where each pin is given a value, in order: under [pins] (None), then in overrides."""
    tables: list[tuple[When | None, Field]] = [(None, top["pins"])] if "pins" in top else []
    tables += [(when, one["pins"]) for when, one in document.overrides(top, pins) if "pins" in one]
    found: dict[str, list[tuple[When | None, Field]]] = {}
    for when, table in tables:
        for name in table.table().value:
            found.setdefault(name, []).append((when, table[name]))
    for name, places in found.items():
        _, first = places[0]
        if name in document.SETTINGS and not _looks_like_a_pin(first.value):
            raise first.error("this is no pin: move it to the top of the file, above the first [table]")
        _check_name(name, [field for _, field in places], list(found))
    return found


def _looks_like_a_pin(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and is_commit(value))


def _check_name(name: str, fields: list[Field], names: list[str]) -> None:
    if not (name.isascii() and name[:1].isalpha() and variable_stem(name).isidentifier()):
        raise fields[0].error("a pin's name is a letter followed by letters, digits, '-', '_' or '.'")
    for other in (*RESERVED, *names):
        if other != name and variable_stem(other) == variable_stem(name):
            raise fields[0].error(f"too close to the pin {other!r}; did you mean that?")
    others = [other for other in (*RESERVED, *names) if other != name]
    if name not in RESERVED and all(field.value is False for field in fields):
        raise fields[0].error(f"unknown pin; {suggestion(name, others)}")


def _check_not_versioned(field: Field, name: str) -> None:
    value = field.value
    is_a_version = isinstance(value, (list, float)) or (isinstance(value, str) and "." in value)
    if isinstance(value, dict) and ABSENT in value:
        raise field[ABSENT].error(f'belongs to a Python package; add package = "{name}"')
    if is_a_version or (isinstance(value, dict) and "version" in value):
        raise field.error(
            f"only {', '.join(VERSIONED)} and a pin with `package` take a version, and any other pin is one full commit"
            f" id; {suggestion(name, VERSIONED)}"
        )


def _digest(field: Field, pin: Pin) -> str:
    digest = field.string().strip().lower()
    if not (pin.accepts and re.fullmatch(r"sha256:[0-9a-f]{64}", digest)):
        raise field.error("must stand beside a commit, as `pinguard export --format toml` writes it")
    return digest


def _with_settings(field: Field, pin: Pin) -> Pin:
    if "match" in field:
        pin = pin._replace(match=field["match"].choice(pin.kind.matches, "match"))
    if "build" in field:
        pin = pin._replace(builds=field["build"].strings())
    if "digest" in field:
        pin = pin._replace(digest=_digest(field["digest"], pin))
    if "stamp" in field:
        if not isinstance(field["stamp"].value, bool):
            raise field["stamp"].error("must be true or false, with no quotes")
        pin = pin._replace(stamp=field["stamp"].value)
    if "reason" in field:
        if not pin.is_absent:
            raise field["reason"].error("belongs beside `absent = true`")
        pin = pin._replace(reason=field["reason"].string().strip())
    if "allow-headers" in field:
        pin = pin._replace(allow_headers=field["allow-headers"].strings())
    return pin


class PinReader:
    """Builds the entries of one pin in one file. `chain` holds the files that derive from this one.

    `unread` is that of `load`.
    """

    def __init__(
        self, name: str, file: str, tree: Tree, chain: tuple[str, ...] = (), unread: dict[str, str] | None = None
    ) -> None:
        self.unread = unread
        self.name = name
        self.file = file
        self.tree = tree
        self.chain = (*chain, file)

    def entries(self, places: list[tuple[When | None, Field]]) -> tuple[Entry, ...]:
        _, first = places[0]
        keys = set(first.value) if isinstance(first.value, dict) else set()
        candidates = kinds.candidates(self.name, keys)
        keys.update(key for _, field in places if isinstance(field.value, dict) for key in field.value)
        for kind, following in zip(candidates, candidates[1:]):
            try:
                return self._entries_of(kind, places)
            except PinsError:
                if keys & (kind.keys - following.keys):  # it was meant for this kind
                    raise
        return self._entries_of(candidates[-1], places)

    def _entries_of(self, kind: Kind, places: list[tuple[When | None, Field]]) -> tuple[Entry, ...]:
        first_when, first = places[0]
        if kind.key and first_when is not None:
            raise first[kind.key].error(f"is the same for every target: write it under [pins.{self.name}]")
        if kind.is_checkout:
            _check_not_versioned(first, self.name)
        settings = kind.default_pin(self.name)
        if kind.key:  # reading a value from another file needs the package's name
            settings = settings._replace(package=first[kind.key].string())
        entries: list[Entry] = []
        for when, field in places:
            try:
                found = self._values(field, settings, is_override=when is not None)
            except document.NotCheckedOut as error:
                if self.unread is None or not settings.accepts:
                    raise
                self.unread[self.name], found = str(error), [Entry(settings._replace(accepts=()))]
            if when is None:  # overrides inherit the settings under [pins]
                settings = found[0].pin._replace(provider="", digest="", reason="", is_a_requirement=False)
                entries += found
            else:
                entries += [entry._replace(conditions=(when, *entry.conditions)) for entry in found]
        if isinstance(first.value, dict) and not any(entry.pin.accepts or entry.pin.provider for entry in entries):
            raise first.error(f"needs one of {', '.join(kind.value_keys)}")
        digests = tuple(dict.fromkeys((one.pin.accepts[0], one.pin.digest) for one in entries if one.pin.digest))
        return tuple(entry._replace(pin=entry.pin._replace(digests=digests)) for entry in entries)

    def _path(self, name: str) -> str:
        return document.beside(self.file, name)

    def _literal(self, field: Field, settings: Pin) -> Entry:
        provider = field.value if field.value == settings.kind.provider(self.name) else ""
        accepts = () if field.value is False or provider else settings.kind.read(field)
        pin = settings._replace(accepts=accepts, builds=(), file=self.file, key=field.key, submodule=False)
        return Entry(pin._replace(provider=provider))

    def _values(self, field: Field, settings: Pin, is_override: bool) -> list[Entry]:
        if not isinstance(field.value, dict):
            return [self._literal(field, settings)]
        kind = settings.kind
        place_keys = () if is_override else (*kind.place_keys, *kind.other_keys)
        field.table((*kind.value_keys, *kind.value_settings, *place_keys))
        given = [key for key in kind.value_keys if key in field]
        if len(given) > 1 or (not given and (is_override or "build" in field)):
            raise field.error(f"takes exactly one of {', '.join(kind.value_keys)}")
        if not given:
            entries = [Entry(settings)]
        elif given == ["from"]:
            entries = self._derived(field["from"], settings, is_override)
        elif given == [ABSENT]:
            if field[ABSENT].value is not True:
                raise field[ABSENT].error("must be true; to allow the package, give a `version` in its place")
            entries = [Entry(settings._replace(accepts=(ABSENT,), file=self.file, key=field[ABSENT].key))]
        elif given == ["submodule"]:
            entries = [self._submodule(field["submodule"], settings)]
        else:
            entries = [self._literal(field[given[0]], settings)]
        return [entry._replace(pin=self._with_place(field, _with_settings(field, entry.pin))) for entry in entries]

    def _with_place(self, field: Field, pin: Pin) -> Pin:
        if "package" in field:
            if not variable_stem("_" + field["package"].string()).isidentifier():
                raise field["package"].error('must be the name alone, as in "torch-npu"; the range goes in `version`')
            pin = pin._replace(package=field["package"].value)
        if "path" in field:
            pin = pin._replace(path=self._path(field["path"].string()))
        if "headers" in field:
            headers = tuple(map(os.path.normpath, field["headers"].strings()))
            if any(os.path.isabs(path) or path.split("/")[0] == ".." for path in headers):
                raise field["headers"].error("must be paths inside the checkout")
            pin = pin._replace(headers=() if "." in headers else headers)
        if "remotes" in field:
            remotes = field["remotes"].strings()
            if any(remote.startswith("-") for remote in remotes):
                raise field["remotes"].error("a remote cannot begin with '-'; write ./-name for a local folder")
            pin = pin._replace(remotes=tuple(url if ":" in url.split("/")[0] else self._path(url) for url in remotes))
        return pin

    def _submodule(self, field: Field, settings: Pin) -> Entry:
        path = self._path(field.string())
        try:
            commit = self.tree.gitlink(path)
        except Unreadable as error:
            raise field.error(f"{files.shown(path)}: {error}") from None
        return Entry(settings._replace(accepts=(commit,), path=path, file=path, key=(), submodule=True))

    def _derived(self, field: Field, settings: Pin, is_override: bool) -> list[Entry]:
        name, colon, key = field.string().rpartition(":")
        name, key = (name, key) if colon and re.fullmatch(r"[^\W\d][\w.-]*", key) else (field.string(), "")
        path = self._path(name)
        content = document.named_file(field, path, self.file, self.tree)
        if path.endswith(".toml") and not key:
            entries = self._from_pins(field, path)
            if settings.kind is not entries[0].pin.kind and (is_override or settings.kind.key):
                raise field.error(f"{self.name} is another kind of pin in {files.shown(path)}")
            if is_override:  # where a pin is installed is the same for every target
                entries = [entry._replace(pin=entry.pin._replace(**settings.place)) for entry in entries]
            return entries
        read = _in_toml if path.endswith(".toml") else _in_lines
        value = read(content, key, field, files.shown(path), settings)
        is_a_requirement = value is None
        if value is None:
            value = _requirement_in(content, key, field, files.shown(path))
        pin = settings._replace(accepts=settings.kind.read(value), builds=(), file=path, key=value.key)
        return [Entry(pin._replace(submodule=False, is_a_requirement=is_a_requirement))]

    def _from_pins(self, field: Field, path: str) -> list[Entry]:
        document.refuse_a_circle(field, path, self.chain, "give the pin a value in one of these files")
        places = mentions(*document.read(path, self.tree)).get(self.name)
        if not places:
            raise field.error(f"{files.shown(path)} has no pin {self.name}; add it there, or give a value here")
        return list(PinReader(self.name, path, self.tree, self.chain).entries(places))


def _requirement_in(content: str, key: str, field: Field, name: str) -> Field:
    from pinguard.pins import requirements  # late: it imports packaging

    try:
        return Field(requirements.value(content, key, name), name, (key,), key)
    except Unreadable as error:
        raise field.error(str(error)) from None


def _leaves(table: Field) -> Iterator[Field]:
    for key, value in table.value.items():
        yield from _leaves(table[key]) if isinstance(value, dict) else [table[key]]


def _in_toml(content: str, key: str, field: Field, name: str, pin: Pin) -> Field | None:
    """The value whose dotted path is `key`, or the only one whose path ends so. None for a requirement."""
    top = document.parse(content, name)
    found = [one for one in _leaves(top) if f".{one.label}".endswith(f".{key}")]
    found = [one for one in found if one.label == key] or found
    if pin.kind.key:
        from pinguard.pins import requirements  # late: it imports packaging

        poetrys = (f"tool.poetry.dependencies.{key}", f"tool.poetry.dependencies.{key}.version")
        poetry = next((one for one in _leaves(top) if one.label in poetrys), None)
        if poetry is not None and not requirements.is_required(content, key, name, with_extras=False):
            return poetry
        # An extra or a group may well be named after the package.
        found = [one for one in found if not one.label.startswith(("project.optional-", "dependency-groups."))]
        if requirements.is_required(content, key, name) or not found:
            return None
        # What some tool's table says of the package is not what the project requires.
        if os.path.basename(name) == "pyproject.toml" and variable_stem(key) == variable_stem(pin.package):
            path = field.value.removesuffix(key) + found[0].label
            raise field.error(f'{name} does not require {key}; to read another table, name it, as in "{path}"')
    if not found:
        raise field.error(f'{name} has no key {key}; if that names a requirement, add package = "{key}"')
    if len(found) > 1:
        raise field.error(f"{name} has {' and '.join(one.label for one in found)}; write one of these after the colon")
    return found[0]


def _in_lines(content: str, key: str, field: Field, name: str, pin: Pin) -> Field | None:
    """The value of `key`, or the only line. None for a requirement."""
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
