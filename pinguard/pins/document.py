"""Reading one pins.toml as TOML: the parts of it that need no other file, and the way to those that it names."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.fields import Field, suggestion
from pinguard.base.targets import When
from pinguard.base.tree import Tree, has_an_old_submodule, submodule_around
from pinguard.pins.model import Pins

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCHEMA = 1
RULE_KEYS = ("rule", "rules-from", "skip-rules")
SETTINGS = ("sources", "project", "rebuild", "third-party", "rules-from", "skip-rules")  # above the first table
_LISTS = ("platforms", "artifacts", "features")
_MAX_DEPTH = 20


class NotCheckedOut(PinsError):
    """A file that pins.toml names lies in a submodule that is not initialised."""


def _place(source: str, error: str) -> str:
    """The line that `error` names. What is wrong with it may be invisible, or look like something else."""
    number = error.rpartition("(at line ")[2].partition(",")[0]
    line = source.split("\n")[int(number) - 1][:200] if number.isdigit() else ""
    return f": {line.strip(' ').encode('ascii', 'backslashreplace').decode()}" if line else ""


def parse(source: str, name: str) -> Field:
    try:
        return Field(tomllib.loads(source), name)
    except (ValueError, RecursionError) as error:
        raise PinsError(f"{name}: not valid TOML: {error}{_place(source, str(error))}") from None


def _with_rebuild(field: Field, pins: Pins) -> Pins:
    if not isinstance(field.value, dict):
        return pins._replace(rebuild=field.string().strip())
    commands = {artifact: field[artifact].string().strip() for artifact in field.table(pins.artifacts).value}
    # Of a file that is missing, nobody knows which artifact it is.
    return pins._replace(rebuild=" or ".join(dict.fromkeys(commands.values())), rebuilds=commands)


def _chips(table: Field, pins: Pins) -> dict[str, tuple[str, ...]]:
    for platform in table.table().value:
        if platform not in pins.platforms:
            raise table[platform].error(f"unknown platform; {suggestion(platform, pins.platforms)}")
        for glob in table[platform].strings():
            if glob[:1].isdigit():
                raise table[platform].error('a SoC is spelled as CANN does, as in "Ascend910B[1-4]*"')
    return {platform: table[platform].strings() for platform in table.value}


def _source_globs(field: Field) -> tuple[str, ...] | None:
    """In `sources`, a glob that begins with ! leaves files out. None for `false`."""
    if field.value is False:
        return None
    if field.value is True:
        raise field.error("must be a list of globs, or false; without the key, the files that a tool read count")
    split = [("!", glob[1:]) if glob.startswith("!") else ("", glob) for glob in field.strings()]
    if any(os.path.isabs(glob) for _, glob in split):
        raise field.error("must be relative to pins.toml")
    if ("!", "") in split:
        raise field.error("a ! needs a glob after it")
    return tuple(sign + os.path.normpath(glob) for sign, glob in split)


def overrides(top: Field, pins: Pins) -> Iterator[tuple[When, Field]]:
    for override in top["override"].tables() if "override" in top else ():
        override.table(("when", "pins", "sources"))
        when = condition(override["when"], pins)
        if "pins" not in override and "sources" not in override:
            raise override.error("needs `pins` or `sources`")
        yield when, override


def _source_overrides(top: Field, pins: Pins) -> tuple[tuple[When, tuple[str, ...] | None], ...]:
    return tuple((when, _source_globs(one["sources"])) for when, one in overrides(top, pins) if "sources" in one)


def read(path: str, tree: Tree) -> tuple[Field, Pins]:
    """The file's top table, and its closed lists as a `Pins` that has no entries yet."""
    try:
        top = parse(text.decode(tree.read(path)), files.shown(path))
    except Unreadable as error:
        raise PinsError(f"cannot read {files.shown(path)}: {error}") from None
    schema = top.value.get("schema")
    if type(schema) is int and schema > SCHEMA:
        raise top["schema"].error(f"{schema} is newer than this pinguard reads ({SCHEMA}); upgrade pinguard")
    top.table(("schema", "pins", "override", "rule", "chips", *SETTINGS, *_LISTS))
    if type(schema) is not int or schema != SCHEMA:
        raise top.error(f"the file must begin with `schema = {SCHEMA}`")
    lists: dict[str, Any] = {
        key: tuple(dict.fromkeys(top.optional_strings(key) if key == "features" else top[key].strings()))
        for key in _LISTS
        if key in top
    }
    project = top["project"].string().strip() if "project" in top else ""
    sources = _source_globs(top["sources"]) if "sources" in top else ()
    third_party = tuple(os.path.normpath(os.path.expanduser(glob)) for glob in top.optional_strings("third-party"))
    pins = Pins(path, {}, sources=sources, third_party=third_party, project=project, **lists)
    pins = pins._replace(source_overrides=_source_overrides(top, pins))
    pins = _with_rebuild(top["rebuild"], pins) if "rebuild" in top else pins
    return top, pins._replace(chips=_chips(top["chips"], pins) if "chips" in top else {})


def condition(field: Field, pins: Pins, in_rule: bool = False) -> When:
    if "pins" in field.table() and not in_rule:
        raise field["pins"].error("only a rule can depend on another pin's value")
    field.table((*When._fields, "pins") if in_rule else When._fields)
    keys = [key for key in field.value if key != "pins"]
    return When(**{key: field[key].choices(getattr(pins, key + "s"), key) for key in keys})


def beside(file: str, name: str) -> str:
    """The path that `name` stands for in the pins file `file`."""
    return os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(name)))


def _nearest_spelling(path: str) -> str:
    import difflib  # late: only an error needs it

    if os.path.exists(path):
        return path
    folder, name = _nearest_spelling(os.path.dirname(path)), os.path.basename(path)
    return os.path.join(folder, *difflib.get_close_matches(name, files.list_folder(folder), 1, 0.75) or [name])


def _why_unreadable(field: Field, path: str, file: str, error: Unreadable) -> PinsError:
    problem = f"cannot read {files.shown(path)}: {error}"
    outer, inner = (submodule_around(path, os.path.dirname(start)) for start in (file, path))
    if inner and not files.list_folder(inner):
        what = f"--recursive {files.shown(outer)}" if outer and outer != inner else files.shown(inner)
        fix = f"its submodule is not initialised: run `git submodule update --init {what}`"
        return NotCheckedOut(str(field.error(f"{problem}; {fix}")))
    near = _nearest_spelling(path)
    is_mistyped = near not in (path, file) and os.path.isfile(near)
    hint = f" (did you mean {os.path.relpath(near, os.path.dirname(file))!r}?)" if is_mistyped else ""
    return field.error(f"{problem}; create it, or correct the path{hint}")


def named_file(field: Field, path: str, file: str, tree: Tree) -> str:
    """The text at `path`, which `field` of the pins file `file` names."""
    try:
        content = text.decode(tree.read(path))
    except Unreadable as error:
        raise _why_unreadable(field, path, file, error) from None
    submodule = submodule_around(path, os.path.dirname(file))
    if not submodule or files.is_under(file, submodule):
        return content
    try:
        is_old = has_an_old_submodule(tree, submodule, path)
    except Unreadable as error:
        raise field.error(str(error)) from None
    if is_old:
        folder = files.shown(submodule)
        raise field.error(
            f"{files.shown(path)} is from an old checkout: the submodule {folder} is behind the commit that this"
            f" repository has for it; run `git submodule update {folder}`, or keep it with `git add {folder}`"
        )
    return content


def refuse_a_circle(field: Field, path: str, chain: tuple[str, ...], fix: str) -> None:
    """`chain` holds the pins files that have led to `path`."""
    if os.path.realpath(path) in map(os.path.realpath, chain) or len(chain) > _MAX_DEPTH:
        circle = " -> ".join(map(files.shown, (*chain, path)))
        raise field.error(f"a cycle of `{field.label.rpartition('.')[2]}`: {circle}; {fix}")
