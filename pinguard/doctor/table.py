"""The doctor's facts as aligned tables."""

import unicodedata
from typing import Any

from pinguard.doctor.hal import NAME as HAL
from pinguard.values.findings import printable
from pinguard.values.identity import short

_GREEN, _YELLOW, _RED = "32", "33", "31"
_COLOURS = {"ok": _GREEN, "yes": _GREEN, "-": "", "warning": _YELLOW}
_STATUS = ("STATUS", "BUILDS")


def _width(text: str) -> int:
    """In a terminal's columns."""
    width = 0
    for char in text:
        if unicodedata.east_asian_width(char) in ("W", "F"):
            width += 2
        elif not unicodedata.combining(char):
            width += 1
    return width


def _table(heading: tuple[str, ...], rows: list[tuple[str, ...]], colour: bool) -> str:
    rows = [heading, *(tuple(map(printable, row)) for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*rows)]
    lines = []
    for row in rows:
        cells = []
        for title, cell, width in zip(heading, row, widths):
            code = "1" if row is heading else ""
            if title in _STATUS and row is not heading:
                code = _COLOURS.get(cell, _YELLOW if cell.endswith("(waived)") else _RED)
            cells.append((f"\033[{code}m{cell}\033[0m" if colour and code else cell) + " " * (width - _width(cell)))
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def _source(facts: dict[str, Any]) -> str:
    return f"{facts['source']} (from {facts['origin']})" if "described" in facts else facts["problem"]


def _found(facts: dict[str, Any]) -> str:
    return " ".join(facts[key] for key in ("described", "innerversion", "timestamp") if key in facts) or "none"


def _machine_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [(name, _found(one), "-", _source(one)) for name, one in facts["toolchain"].items()]
    if facts["cann_variables"]["disagree"]:
        for name, one in facts["cann_variables"]["values"].items():
            rows.append((name, one["version"] or "no CANN", "warning", f"{one['path']} (the two variables disagree)"))
    for one in facts["other_canns"]:
        status = "shadowed" if one["shadows"] else "warning"
        rows.append(("another CANN", one["version"] or "unknown", status, f"{one['folder']} (from {one['source']})"))
    for chip in facts["npu"]["chips"]:
        rows.append(("chip", f"{chip['name']} ({chip['platform'] or 'neither a2a3 nor a5'})", "-", "npu-smi info"))
    if facts["npu"]["problem"]:
        rows.append(("chip", "unknown", "-", facts["npu"]["problem"]))
    for number, one in enumerate(facts["vendors"], 1):
        found = f"CANN {one['cann'] or 'unknown'}, {'stamped' if one['stamped'] else 'no stamp'}"
        rows.append(
            (f"vendor {number}", found if one["exists"] else "missing", "-", f"{one['folder']} (from {one['source']})")
        )
    hal = facts["hal"]
    if hal is None:
        return [*rows, (HAL, "none", "-", "the loader would find none")]
    kind, status = ("the stub", "shadowed") if hal["stub"] else ("not the stub", "ok")
    return [*rows, (HAL, kind, status, f"{hal['path']} (from {hal['source']})")]


def render(facts: dict[str, Any], colour: bool) -> str:
    pins: list[tuple[str, ...]] = []
    features: list[tuple[str, ...]] = []
    for platform, found in facts["platforms"].items():
        for pin in found["pins"]:
            pinned, there = " or ".join(map(short, pin["pinned"])), pin["installed"].get("described", "none")
            if "builds" in pin:
                pinned, there = f"{pinned} (build {' or '.join(pin['builds'])})", _found(pin["installed"])
            pins.append((platform, pin["name"], pinned, there, pin["status"], pin["pinned_in"]))
        for name, feature in found["features"].items():
            features.append((platform, name, "yes" if feature["ok"] else "no", "".join(feature["reasons"][:1])))
    tables = [
        (("MACHINE", "FOUND", "STATUS", "SOURCE"), _machine_rows(facts)),
        (("PLATFORM", "PIN", "PINNED", "INSTALLED", "STATUS", "PINNED IN"), pins),
        (("PLATFORM", "FEATURE", "BUILDS", "WHY NOT"), features),
    ]
    return "\n\n".join(_table(heading, rows, colour) for heading, rows in tables if rows)
