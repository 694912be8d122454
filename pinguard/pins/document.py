"""Reading one pins file as TOML: the settings that need no other file, and the text of the files that it names."""

from __future__ import annotations

import os
import sys
from typing import Any

from pinguard.base import files, text
from pinguard.base.errors import PinsError, Unreadable
from pinguard.base.fields import Field, suggestion
from pinguard.base.targets import When
from pinguard.base.tree import Tree, submodule_around, why_outdated
from pinguard.pins.model import Pins

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCHEMA = 1
SETTINGS = ("sources", "project", "rebuild", "third-party", "rules-from", "skip-rules")  # keys above the first table
_LISTS = ("platforms", "artifacts", "features")
_MAX_DEPTH = 20


class NotCheckedOut(PinsError):
    """A file that pins.toml names lies in a submodule that is not initialised."""


def parse(source: str, name: str) -> Field:
    try:
        return Field(tomllib.loads(source), name)
    except (ValueError, RecursionError) as error:
        # The line is shown with escapes, since what is wrong with it may be invisible, or look like something else.
        number = str(error).rpartition("(at line ")[2].partition(",")[0]
        line = source.split("\n")[int(number) - 1][:200].strip(" ") if number.isdigit() else ""
        problem = f"{error}: {line.encode('ascii', 'backslashreplace').decode()}" if line else error
        raise PinsError(f"{name}: not valid TOML: {problem}") from None


def top_table(source: str, path: str) -> Field:
    """The top-level table of the pins file at `path`. Raises unless the file has our schema."""
    top = parse(source, files.shown(path))
    schema = top.value.get("schema")
    if type(schema) is int and schema > SCHEMA:
        raise top["schema"].error(f"{schema} is newer than this pinguard reads ({SCHEMA}); upgrade pinguard")
    top.table(("schema", "pins", "override", "rule", "chips", *SETTINGS, *_LISTS))
    if type(schema) is not int or schema != SCHEMA:
        raise top.error(f"the file must begin with `schema = {SCHEMA}`")
    return top


def _chips(platform: str, field: Field, pins: Pins) -> tuple[str, ...]:
    if platform not in pins.platforms:
        raise field.error(f"unknown platform; {suggestion(platform, pins.platforms)}")
    if any(glob[0].isdigit() for glob in field.strings()):
        raise field.error('a SoC is spelled as CANN does, as in "Ascend910B[1-4]*"')
    return field.strings()


def _source_globs(field: Field) -> tuple[str, ...] | None:
    """The globs of `sources`, or None for `false`. A glob that begins with ! leaves files out."""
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


def condition(field: Field, pins: Pins, in_rule: bool = False) -> When:
    if "pins" in field.table() and not in_rule:
        raise field["pins"].error("only a rule can depend on another pin's value")
    field.table((*When._fields, "pins") if in_rule else When._fields)
    return When(**{key: field[key].choices(getattr(pins, key + "s"), key) for key in When._fields if key in field})


def overrides(top: Field, pins: Pins, key: str) -> list[tuple[When, Field]]:
    """The condition of each override that has `key`, and its value."""
    found = []
    for override in top.get("override", []).tables():
        when = condition(override.table(("when", "pins", "sources"))["when"], pins)
        if key in override:
            found.append((when, override[key]))
        elif list(override.value) == ["when"]:
            raise override.error("needs `pins` or `sources`")
    return found


def settings(top: Field, path: str) -> Pins:
    """A `Pins` with everything in the file except its pins and its rules."""
    lists: dict[str, Any] = {
        key: tuple(dict.fromkeys(top.optional_strings(key) if key == "features" else top[key].strings()))
        for key in _LISTS
        if key in top
    }
    pins = Pins(path, {}, **lists)
    if isinstance(top.value.get("rebuild"), dict):
        commands = {artifact: one.string().strip() for artifact, one in top["rebuild"].table(pins.artifacts).items()}
        # `rebuild` offers every command, for a file whose artifact is unknown, such as one that is missing.
        pins = pins._replace(rebuild=" or ".join(dict.fromkeys(commands.values())), rebuilds=commands)
    elif "rebuild" in top:
        pins = pins._replace(rebuild=top["rebuild"].string().strip())
    return pins._replace(
        project=top["project"].string().strip() if "project" in top else "",
        sources=_source_globs(top["sources"]) if "sources" in top else (),
        source_overrides=tuple((when, _source_globs(field)) for when, field in overrides(top, pins, "sources")),
        third_party=tuple(os.path.normpath(os.path.expanduser(glob)) for glob in top.optional_strings("third-party")),
        chips={platform: _chips(platform, field, pins) for platform, field in top.get("chips", {}).items()},
    )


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
    if problem := why_outdated(tree, path, file):
        raise field.error(problem)
    return content


def named_pins_file(field: Field, path: str, chain: tuple[str, ...], tree: Tree, fix: str) -> Field:
    """The top-level table of the pins file at `path`, which `field` names.

    `chain` holds the pins files that have led to `path`, and `fix` says how to break a cycle among them.
    """
    if os.path.realpath(path) in map(os.path.realpath, chain) or len(chain) > _MAX_DEPTH:
        circle = " -> ".join(map(files.shown, (*chain, path)))
        raise field.error(f"a cycle of `{field.label.rpartition('.')[2]}`: {circle}; {fix}")
    return top_table(named_file(field, path, chain[-1], tree), path)
