"""The actions of [[rule]]. They share one module, because each further module would slow a load that has rules."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from pinguard.base import answers, versions
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field, stays_inside
from pinguard.base.identity import Identity, short
from pinguard.base.targets import Target
from pinguard.binaries.stamp import Linkage
from pinguard.command.flags import recorded
from pinguard.command.settings import in_effect
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.kind import Kind, Pin
from pinguard.pins.rule import Action, Breach

_HASH_COMMENTS = (".py", ".pyi", ".sh", ".cmake", "CMakeLists.txt", ".toml", ".yml", ".yaml", "Makefile")
# Every branch starts with a literal, which lets the regex engine skip ahead.
_C_LIKE = r"""
    \#[ \t]*(?:include(?:_next)?|import)[ \t]*(?:"[^"\n]*"|<[^>\n]*>)(?P<keep>)
  | //(?:[^\n\\]+|\\.?)*
  | /\*.*?(?:\*/|\Z)
  | "(?<=R")(?P<end>[^()\\\s]{0,16})\(.*?\)(?P=end)"
  | "[^"\\\n]*(?:\\.[^"\\\n]*)*"
  | '(?:[^'\\\n]|\\.[0-9a-fA-F]{0,8})'
"""
_SCRIPT_LIKE = r"""
    \#[^\n]*
  | \"\"\".*?\"\"\" | '''.*?'''
  | "[^"\\\n]*(?:\\.[^"\\\n]*)*"
  | '[^'\\\n]*(?:\\.[^'\\\n]*)*'
"""


class Deny(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "version", "build"))
        self.pin = field["pin"].choice(pins, "pin")
        self.kind = pins[self.pin]
        self.builds = field["build"].strings() if "build" in field else ()
        if self.builds and "build" not in self.kind.matches:
            raise field["build"].error(
                f"only {', '.join(name for name, kind in KNOWN.items() if 'build' in kind.matches)} has builds"
            )
        self.versions = self.kind.read(field["version"]) if "version" in field or not self.builds else ()

    def on_identity(self, identity: Identity) -> Iterator[Breach]:
        is_the_version = self.kind.is_among(identity, self.versions) if self.versions else True
        is_the_build = identity.is_build(self.builds)
        if False in (is_the_version, is_the_build):
            return
        found = f"{self.pin} {identity.describe('build' if self.builds else 'release')}"
        if is_the_build is None:
            found += " does not say which build it is"
        elif is_the_version is None:
            found += f" cannot be ordered against {' or '.join(self.versions)}"
        fix = f"use another {'build' if self.builds else 'version'} of {self.pin}, and rebuild"
        yield Breach(found, fix, certain=None not in (is_the_version, is_the_build))


class Unsupported(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        if field.value is not True:
            raise field.error("must be true")

    def on_target(self, target: Target) -> Iterator[Breach]:
        yield Breach(f"{target} is unsupported", "choose another platform, or turn the feature off")


class _FlagAction(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.flags = {" ".join(flag.split()): tuple(flag.split()) for flag in field.strings()}
        for flag, words in self.flags.items():
            if recorded(words) != words:
                raise field.error(f"{flag!r} names a file or holds a path, and stamps record neither")


def _wording(program: str) -> tuple[str, str]:
    """Two phrases for a message: one says that the program ran, and one names its command."""
    return (f"{program} ran", f"the {program} command") if program else ("compiled", "the compile")


class RequireFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        ran, command = _wording(program)
        if not any(in_effect(words, flags) for words in self.flags.values()):
            fix = f"add {next(iter(self.flags))} to {command}, and rebuild"
            yield Breach(f"{ran} without {' or '.join(self.flags)}", fix)


class ForbidFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        ran, command = _wording(program)
        for flag, words in self.flags.items():
            if in_effect(words, flags) or in_effect(words, flags, on_host=True):
                yield Breach(f"{ran} with {flag}", f"take {flag} out of {command}, and rebuild")


def _matches(globs: Iterable[str], *spellings: str) -> bool:
    return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in globs)


def _has_folder(globs: Iterable[str], entry: str) -> bool:
    return _matches(globs, entry, os.path.normpath(entry), os.path.normpath(entry) + "/")


class ForbidRpath(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        is_a_table = isinstance(field.value, dict)
        self.globs = (field.table(("paths", "unless"))["paths"] if is_a_table else field).strings()
        self.unless = field.optional_strings("unless") if is_a_table else ()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        entries = (*linkage.rpath, *(linkage.runpath or ()))
        if any(_has_folder(self.unless, entry) for entry in entries):
            return
        for entry in entries:
            if _has_folder(self.globs, entry):
                yield Breach(
                    f"its RPATH or RUNPATH has {entry}",
                    "keep that folder out of it (name it with -L or -rpath-link instead), and relink",
                )


class ForbidNeeded(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.globs = field.strings()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        for name in linkage.needed:
            if _matches(self.globs, name, os.path.basename(name)):
                yield Breach(f"it needs {name}", f"link it without {name}")


class RequireAncestor(Action):
    needs_history = True

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "commit"))
        self.pin = field["pin"].choice(pins, "pin")
        if not pins[self.pin].is_checkout:
            raise field["pin"].error(f"{self.pin} is not a git pin")
        self.commit = field["commit"].commit()

    def look(self, root: str, value: str) -> Iterator[Breach]:
        from pinguard.base.git import Git, GitError  # a load must not pay for subprocess

        key = ("ancestor", root, value, self.commit)  # history never changes, so nothing is watched
        try:
            contains = answers.cached(key, Disk(), lambda _: (Git(root).contains(value, self.commit), True))
        except GitError as error:
            yield Breach(str(error), error.fix or "repair the checkout", certain=False)
            return
        if not contains:
            found = f"{self.pin} {short(value)} does not contain {short(self.commit)}"
            yield Breach(found, f"pin a commit that does: pinguard bump {self.pin} REF")


class RequireSymbol(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "library", "name"))
        self.pin = field["pin"].choice(pins, "pin")
        self.library = field["library"].string()
        self.name = field["name"].string()
        if not stays_inside(self.library):
            raise field["library"].error(f"must be a path under the root of {self.pin}")

    def look(self, root: str, value: str) -> list[Breach]:
        from pinguard.binaries.loader import lookup  # late: few targets have this rule

        path = os.path.join(root, self.library)
        fix = f"use a {self.pin} that has {self.name}, or turn the feature off"
        if not os.path.exists(path):
            return [Breach(f"{path} does not exist, so nothing defines {self.name}", fix)]
        try:
            defined, unsearched = lookup(path, self.name)
        except Unreadable as error:
            return [Breach(f"{path} cannot be searched for {self.name}: {error}", fix, certain=False)]
        but = f", but {', '.join(unsearched)} could not be found" if unsearched else ""
        found = f"neither {path} nor what it needs defines {self.name}{but}"
        return [] if defined else [Breach(found, fix, certain=not unsearched)]


class _Search(Action):
    """Searches the repository's files with a regex."""

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.paths = tuple(os.path.normpath(path) for path in field["paths"].strings())
        if any(os.path.isabs(path) for path in self.paths):
            raise field["paths"].error("must be relative to pins.toml")
        self.regex = field["regex"].string()
        try:
            if not field.file.startswith("pinguard:"):  # our own regexes are tested, and a load need not compile them
                re.compile(self.regex, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise field["regex"].error(f"invalid regex: {error}") from None


def _line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if match.lastgroup == "keep":
        return text
    return (text[0] * 2 if text[0] in "\"'" else " ") + "\n" * text.count("\n")


def code_only(name: str, text: str) -> str:
    """`text` without its comments and the contents of its literals. Lines keep their numbers."""
    syntax = _SCRIPT_LIKE if name.endswith(_HASH_COMMENTS) else _C_LIKE
    return re.sub(syntax, _blank, text, flags=re.VERBOSE | re.DOTALL)


class ForbidSource(_Search):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        super().__init__(field.table(("paths", "regex")), pins)

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterator[Breach]:
        code = code_only(name, text)
        for match in re.finditer(self.regex, code, re.MULTILINE):
            start = match.end() - len(match[0].lstrip())  # a leading \s* may have taken in blank lines
            found = " ".join(match[0].split())[:120]
            yield Breach(found, "rewrite that line", file=name, line=_line_of(code, start))


def agrees(copy: str, pin: Pin) -> bool:
    return bool(pin.kind.is_among(Identity(versions.normalize(copy).lower()), pin.accepts))


class InSync(_Search):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "paths", "regex"))
        self.pin = field["pin"].choice(pins, "pin")
        super().__init__(field, pins)
        if re.compile(self.regex, re.MULTILINE).groups != 1:
            raise field["regex"].error("must have exactly one (group), around the copy of the pin")

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and the end of each copy of the pin in `text`. The regex sees LF even if `text` has CRLF."""
        plain = text.replace("\r\n", "\n")
        kept: Sequence[int] = range(len(text))
        if "\r\n" in text:
            kept = [index for index in kept if text[index : index + 2] != "\r\n"]
        matches = (match for match in re.finditer(self.regex, plain, re.MULTILINE) if match[1])
        return [(kept[match.start(1)], kept[match.end(1) - 1] + 1) for match in matches]

    def applies_to(self, texts: Iterable[str]) -> bool:
        return any(map(self.spans, texts))

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterator[Breach]:
        required = " or ".join(dict.fromkeys(pin.required for pin in pins))
        for start, end in self.spans(text):
            copy = text[start:end]
            if not any(agrees(copy, pin) for pin in pins):
                yield Breach(
                    f"{self.pin} is {copy[:80]} here, pins.toml requires {required}",
                    f"write {required} there; `pinguard bump` moves a pin and its copies together",
                    file=name,
                    line=_line_of(text, start),
                )


ACTIONS: dict[str, type[Action]] = {  # by their keys in a rule
    "deny": Deny,
    "unsupported": Unsupported,
    "require-flag": RequireFlag,
    "forbid-flag": ForbidFlag,
    "require-symbol": RequireSymbol,
    "forbid-rpath": ForbidRpath,
    "forbid-needed": ForbidNeeded,
    "require-ancestor": RequireAncestor,
    "forbid-source": ForbidSource,
    "in-sync": InSync,
}
