"""The actions that search the repository's files with a regex.

forbid-source is for code that must not be written. in-sync is for a copy of a pin in another file, which must equal it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinguard.base import versions
from pinguard.base.fields import Field
from pinguard.base.identity import Identity
from pinguard.pins.kinds.kind import Kind, Pin
from pinguard.pins.rules import SETS
from pinguard.pins.rules.action import Action, Breach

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


class _Search(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.paths = tuple(os.path.normpath(path) for path in field["paths"].strings())
        if any(os.path.isabs(path) for path in self.paths):
            raise field["paths"].error("must be relative to pins.toml")
        self._pattern = field["regex"].string()
        try:
            if field.file not in SETS:  # ours are tested, and a load never needs them compiled
                re.compile(self._pattern, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise field["regex"].error(f"invalid regex: {error}") from None

    @property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self._pattern, re.MULTILINE)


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
        for match in self.regex.finditer(code):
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
        if self.regex.groups != 1:
            raise field["regex"].error("must have exactly one (group), around the copy of the pin")

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the copies are. The regex sees plain line ends even if `text` has CRLF."""
        plain = text.replace("\r\n", "\n")
        kept: Sequence[int] = range(len(text))
        if "\r\n" in text:
            kept = [index for index in kept if text[index : index + 2] != "\r\n"]
        matches = (match for match in self.regex.finditer(plain) if match[1])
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
