"""Aligned tables, whose statuses have colours."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence

from pinguard.base.findings import printable
from pinguard.cli.printing import BOLD, GREEN, RED, YELLOW, painted

Row = tuple[str, ...]
Table = tuple[Row, Sequence[Row]]  # its heading and its rows

_STATUS_COLUMNS = ("STATUS", "BUILDS")
_COLOURS = {  # any other status is a finding's code
    **dict.fromkeys(("ok", "yes"), GREEN),
    **dict.fromkeys(("warning", "not found", "for a newer CANN"), YELLOW),
    **dict.fromkeys(("-", "only for builds", "for another machine"), ""),
}


def _width(text: str) -> int:
    """How many of a terminal's columns the text takes."""
    return sum(
        2 if unicodedata.east_asian_width(char) in ("W", "F") else not unicodedata.combining(char) for char in text
    )


def _colour(title: str, cell: str) -> str:
    return _COLOURS.get(cell, YELLOW if cell.endswith("(waived)") else RED) if title in _STATUS_COLUMNS else ""


def print_table(heading: Row, rows: Iterable[Row]) -> None:
    """Prints the table and an empty line, or nothing if it has no rows."""
    rows = [heading, *(tuple(map(printable, row)) for row in rows)]
    if len(rows) == 1:
        return
    widths = [max(map(_width, column)) for column in zip(*rows)]
    for row in rows:
        cells = (
            painted(cell, BOLD if row is heading else _colour(title, cell), sys.stdout) + " " * (width - _width(cell))
            for title, cell, width in zip(heading, row, widths)
        )
        print("  ".join(cells).rstrip())
    print()
