"""Printing reports and errors: as text, as JSON, and as GitHub Actions annotations."""

from __future__ import annotations

import io
import json
import os
import sys
from typing import Any, TextIO

from pinguard.base.findings import Report, exit_status, in_words, once_each, printable

BOLD, RED, GREEN, YELLOW = "1", "31", "32", "33"


class _Outlet(io.FileIO):
    _has_failed = False  # then the error has been raised, and the flush at exit must not raise it again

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
    """Neither text that cannot be encoded, nor a reader that goes away as `head` does, may stop a verb halfway."""
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def print_success(**facts: Any) -> None:
    print_json({"ok": True, "findings": [], **facts})


def success(as_json: bool, text: list[str], **facts: Any) -> int:
    """Prints what a verb has done, as `facts` in JSON or as the lines `text`. Returns the exit status."""
    if as_json:
        print_success(**facts)
    else:
        lines(text)
    return 0


def _escaped(text: str, also: str = "") -> str:
    text = "\n".join(printable(f".{line}")[1:] for line in text.split("\n"))  # none of them will begin a line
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


def painted(text: str, colour: str, stream: TextIO) -> str:
    has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\033[{colour}m{text}\033[0m" if colour and has_colour else text


def _print_findings(text: list[str], colour: str, stream: TextIO, first: str = "") -> None:
    for line in text:
        if line.startswith("  fix: "):
            line = painted(line, GREEN, stream)
        elif not line.startswith("  "):
            line = painted(first + line, f"{BOLD};{colour}", stream)
        print(line, file=stream)
        first = ""


def report(found: Report, as_json: bool, stream: TextIO | None = None, most: int = 3, **extra: Any) -> int:
    """Prints the findings, and returns the exit status that they call for. A group names the `most` of its files."""
    stream = sys.stderr if as_json else stream or sys.stdout
    _print_findings(in_words(one for one in found.findings if one.waived), YELLOW, sys.stderr, "warning: ")
    if as_json:
        print_json({**found.to_dict(), **extra})
    else:
        _print_findings(in_words((one for one in found.findings if not one.waived), most), RED, stream)
    for finding in once_each(found.findings):
        level, text = "warning" if finding.waived else "error", f"{finding.detail()}\nfix: {finding.fix}"
        file = _in_workspace(finding.file)
        _annotate(level, text, stream, file=file, line=finding.line, title=f"pinguard: {finding.code}")
    return exit_status(found)


def error(message: str, as_json: bool) -> None:
    print(f"pinguard: {printable(message)}", file=sys.stderr)
    _annotate("error", message, sys.stderr, title="pinguard")
    if as_json:
        print_json({"ok": False, "findings": [], "error": message})


def lines(text: list[str]) -> None:
    for line in text:
        print(printable(line))
