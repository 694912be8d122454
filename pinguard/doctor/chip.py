"""Which chips npu-smi reports. It is missing on some boards, so nothing depends on it."""

from __future__ import annotations

import re
from typing import NamedTuple

from pinguard.system import process, text
from pinguard.values.errors import Unreadable

_A2A3 = r"910B[1-4].*|910_93\w\w"
_A5 = r"950(PR|DT).*|910_95.*"


class Chip(NamedTuple):
    name: str
    platform: str | None  # None: neither a2a3 nor a5, or not known


def platform_of(name: str) -> str | None:
    name = name.removeprefix("Ascend")
    if re.fullmatch(_A2A3, name):
        return "a2a3"
    return "a5" if re.fullmatch(_A5, name) else None


def cards(listing: str) -> dict[str, str]:
    """The id of the first card of each name in `npu-smi info`, whose layout differs between chips."""
    table = re.split(r"Process id", listing)[0]
    found: dict[str, str] = {}
    for card, name in re.findall(r"^\|\s*(\d+)[\s|]+(\w*[A-Za-z][\w-]*|910)\s*\|", table, re.MULTILINE):
        found.setdefault(name, card)
    return found


def board_name(board: str) -> str | None:
    fields = dict(re.findall(r"^\s*(Chip Name|NPU Name)\s*:\s*(\S+)", board, re.MULTILINE))
    return "_".join(fields[key] for key in ("Chip Name", "NPU Name") if key in fields) or None


def _ask(*args: str) -> str:
    status, output = process.ask(["npu-smi", "info", *args])
    if status:
        raise Unreadable(f"it exited with status {status}")
    return text.decode(output)


def _chip(name: str, card: str) -> Chip:
    if name == "Ascend910":  # how an A3 shows; the board's page tells which
        for extra in (("-c", "0"), ()):
            try:
                name = board_name(_ask("-t", "board", "-i", card, *extra)) or name
                break
            except Unreadable:
                continue
    # The first 910 is listed without the prefix, as 910A or 910B.
    return Chip(name, "a2a3" if name == "Ascend910" else platform_of(name))


def observe() -> tuple[list[Chip], str]:
    """The chips, or why there is no answer."""
    try:
        chips = [_chip(name, card) for name, card in cards(_ask()).items()]
    except Unreadable as error:
        return [], f"npu-smi did not answer: {error}"
    return chips, "" if chips else "npu-smi lists no chip"
