"""forbid-source: code that must not be written."""

import re
from collections.abc import Iterator, Mapping

from pinguard.base.fields import Field
from pinguard.pins.kinds.kind import Kind, Pin
from pinguard.pins.rules.action import Action, Breach, line_of, read_globs, read_regex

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


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if match.lastgroup == "keep":
        return text
    return (text[0] * 2 if text[0] in "\"'" else " ") + "\n" * text.count("\n")


def code_only(name: str, text: str) -> str:
    """`text` without its comments and the contents of its literals. Lines keep their numbers."""
    syntax = _SCRIPT_LIKE if name.endswith(_HASH_COMMENTS) else _C_LIKE
    return re.sub(syntax, _blank, text, flags=re.VERBOSE | re.DOTALL)


class ForbidSource(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("paths", "regex"))
        self.paths = read_globs(field["paths"])
        self.regex = read_regex(field["regex"])

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterator[Breach]:
        code = code_only(name, text)
        for match in self.regex.finditer(code):
            start = match.end() - len(match[0].lstrip())  # a leading \s* may have taken in blank lines
            found = " ".join(match[0].split())[:120]
            yield Breach(found, "rewrite that line", file=name, line=line_of(code, start))
