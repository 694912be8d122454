"""The headers and files that the text of a source or a header asks for, whichever way each #if goes.

This is a search for patterns, not a preprocessor. It finds too much, such as an #include in a comment, and its callers
allow for that.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable

_INCLUDE = re.compile(rb'#[ \t]*(?:include|include_next|import)[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|(?<=[ \t])(\w))')
# Matches a use of __has_include, also through a macro such as FMT_HAS_INCLUDE, which many libraries have.
_TEST = rb'(?i:has_include)\w*\s*\(\s*(?:"([^"\n]+)"|<([^>\n]+)>)'
# The assembler's .incbin and .include, and not a member that has one of these names.
_ASSEMBLER_READS = re.compile(rb'\.(?:incbin\b(?![ \t]*[=(;,.)])|include[ \t]*\\?")')
_RARE = re.compile(rb"_(?:include|INCLUDE\w*\s*\(|_DATE__|_TIME)")  # a quick test for __has_include and clock macros


class Header(NamedTuple):
    name: str
    is_quoted: bool  # "name" is looked for beside the file that says it, and <name> is not


class Directives(NamedTuple):
    included: tuple[Header, ...] = ()
    tested: tuple[Header, ...] = ()  # with __has_include
    includes_by_macro: bool = False
    tests_by_macro: bool = False  # __has_include is given a macro, so the name that it tests is unknown
    has_assembler_read: bool = False
    reads_the_clock: bool = False


def _tests_by_macro(text: bytes) -> bool:
    """Whether a condition or a macro uses __has_include in a way that `_TEST` does not follow."""
    for line in re.findall(rb"#[ \t]*(?:if|elif|define)\b.*", re.sub(rb"\\\r?\n|//.*|/\*.*?\*/", b"", text)):
        if b"has_include" in line.lower() and not re.match(rb"#\s*define\s+\w*(?i:has_include)", line):
            rest = re.sub(rb"defined\W*\w+", b"", re.sub(_TEST, b"", line))
            if re.search(rb"__has_include|(?i:has_include)\w*\s*\(", rest):
                return True
    return False


def find(text: bytes) -> Directives:
    includes = _INCLUDE.findall(text)
    found = Directives(
        included=tuple(_header(quoted, angled) for quoted, angled, macro in includes if not macro),
        includes_by_macro=any(macro for _, _, macro in includes),
        has_assembler_read=b".inc" in text and bool(_ASSEMBLER_READS.search(text)),
    )
    if not _RARE.search(text):
        return found
    return found._replace(
        tested=tuple(_header(quoted, angled) for quoted, angled in re.findall(_TEST, text)),
        tests_by_macro=_tests_by_macro(text),
        reads_the_clock=bool(re.search(rb"__(?:DATE|TIME|TIMESTAMP)__", text)),
    )


def _header(quoted: bytes, angled: bytes) -> Header:
    return Header(os.fsdecode(quoted or angled), bool(quoted))


def _scan(disk: Disk, path: str) -> Directives:
    try:
        return find(disk.read(path, 1 << 30))
    except Unreadable:
        return Directives()


def directives_of(path: str, disk: Disk) -> Directives:
    return disk.about(path, _scan)
