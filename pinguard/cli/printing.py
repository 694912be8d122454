"""Printing results, reports and errors: as text and tables, as JSON, and as GitHub Actions annotations."""

from __future__ import annotations

import io
import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from pinguard.base.findings import Report, exit_status, in_words, once_each, printable

Row = tuple[str, ...]
Table = Sequence[Row]  # the first row is its heading

BOLD, RED, GREEN, YELLOW = "1", "31", "32", "33"
_STATUS_COLOURS = {  # any other status is a finding's code
    **dict.fromkeys(("ok", "yes"), GREEN),
    **dict.fromkeys(("warning", "not found", "for a newer CANN"), YELLOW),
    **dict.fromkeys(("-", "only for builds", "for another machine"), ""),
}


class _Outlet(io.FileIO):
    _has_failed = False  # after one error has been raised, the flush at exit must not raise another

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError:
            self._has_failed = True
            raise


def _tolerant(stream: TextIO | None) -> TextIO:
    if stream is None:  # it was closed
        return io.StringIO()
    if stream not in (sys.__stdout__, sys.__stderr__) or not isinstance(stream, io.TextIOWrapper):
        return stream
    outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(outlet, stream.encoding, "backslashreplace", line_buffering=by_line)


def never_fail_to_print() -> None:
    """Keeps a verb from stopping halfway over text that cannot be encoded, or a pipe that `head` has closed."""
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)


def print_json(**facts: Any) -> None:
    print(json.dumps({"ok": True, "findings": [], **facts}, indent=2))


def value(as_json: bool, key: str, text: str, **facts: Any) -> int:
    """Prints a verb's one answer as it is, since a script will read it. Returns the exit status."""
    if as_json:
        print_json(**{key: text}, **facts)
    else:
        print(text)
    return 0


def success(as_json: bool, lines: Iterable[str], **facts: Any) -> int:
    return report(Report(), as_json, above=lines, **facts)


def _escaped(text: str, also: str = "") -> str:
    # The dot keeps `printable` from escaping a leading "::". That is harmless here, since the lines are joined.
    text = "\n".join(printable(f".{line}")[1:] for line in text.split("\n"))
    for char in "%\n" + also:
        text = text.replace(char, f"%{ord(char):02X}")
    return text


def _annotate(level: str, text: str, stream: TextIO, **properties: object) -> None:
    if os.environ.get("GITHUB_ACTIONS") == "true":
        given = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in properties.items() if value)
        print(f"::{level} {given}::{_escaped(text)}", file=stream)


def _in_workspace(path: str | None) -> str | None:
    workspace = os.environ.get("GITHUB_WORKSPACE")
    return os.path.relpath(path, workspace) if path and workspace else path


def _painted(text: str, colour: str, stream: TextIO) -> str:
    has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\033[{colour}m{text}\033[0m" if colour and has_colour else text


def _width(text: str) -> int:
    """How many of a terminal's columns the text takes."""
    return sum(
        2 if unicodedata.east_asian_width(char) in ("W", "F") else not unicodedata.combining(char) for char in text
    )


def _colour(title: str, cell: str) -> str:
    colour = _STATUS_COLOURS.get(cell, YELLOW if cell.endswith("(waived)") else RED)
    return colour if title in ("STATUS", "BUILDS") else ""


def _print_table(table: Table) -> None:
    rows = [tuple(map(printable, row)) for row in table]
    widths = [max(map(_width, column)) for column in zip(*rows)]
    for row in rows:
        cells = (
            _painted(cell, BOLD if row is rows[0] else _colour(title, cell), sys.stdout) + " " * (width - _width(cell))
            for title, cell, width in zip(rows[0], row, widths)
        )
        print("  ".join(cells).rstrip())
    print()


def _print_findings(text: list[str], colour: str, stream: TextIO, first: str = "") -> None:
    for line in text:
        if line.startswith("  fix: "):
            line = _painted(line, GREEN, stream)
        elif not line.startswith("  "):
            line = _painted(first + line, f"{BOLD};{colour}", stream)
        print(line, file=stream)
        first = ""


def report(
    found: Report,
    as_json: bool,
    *,
    above: Iterable[str] = (),
    tables: Iterable[Table] = (),
    below: Iterable[str] = (),
    stream: TextIO | None = None,
    most: int = 3,
    **facts: Any,
) -> int:
    """Prints the findings, and returns the exit status that they call for.

    In JSON, the `facts` stand beside the findings. In text, the findings come after the lines `above` and those
    `tables` that have rows, and before the lines `below`. `most` limits how many files a group of findings names.
    """
    stream = sys.stderr if as_json else stream or sys.stdout
    if as_json:
        print_json(**found.to_dict(), **facts)
    else:
        sys.stdout.writelines(f"{printable(line)}\n" for line in above)
        for table in (table for table in tables if len(table) > 1):
            _print_table(table)
        _print_findings(in_words((one for one in found.findings if not one.waived), most), RED, stream)
        sys.stdout.writelines(f"{printable(line)}\n" for line in below)
    sys.stdout.flush()
    _print_findings(in_words(one for one in found.findings if one.waived), YELLOW, sys.stderr, "warning: ")
    for finding in once_each(found.findings):
        level, text = "warning" if finding.waived else "error", f"{finding.detail()}\nfix: {finding.fix}"
        file = _in_workspace(finding.file)
        _annotate(level, text, stream, file=file, line=finding.line, title=f"pinguard: {finding.code}")
    return exit_status(found)


def error(message: str, as_json: bool) -> None:
    print(f"pinguard: {printable(message)}", file=sys.stderr)
    _annotate("error", message, sys.stderr, title="pinguard")
    if as_json:
        print_json(ok=False, error=message)
