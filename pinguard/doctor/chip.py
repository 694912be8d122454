"""Which chips npu-smi reports. It is missing on some boards, so nothing depends on it."""

from __future__ import annotations

import re
from typing import NamedTuple

from pinguard.pins.model import Pins
from pinguard.system import process, text
from pinguard.values import chips
from pinguard.values.errors import Unreadable
from pinguard.values.targets import onboard


class Chip(NamedTuple):
    name: str  # as npu-smi shows it
    platform: str | None  # the first that has this chip

    @property
    def soc(self) -> str:
        return chips.soc_named(self.name)


def platform_of(name: str, pins: Pins) -> str | None:
    soc, platforms = chips.soc_named(name), onboard((*pins.platforms, *chips.DEFAULTS))
    return next((platform for platform in platforms if chips.matches(soc, pins.chips_of(platform))), None)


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


def _full_name(name: str, card: str) -> str:
    if name != chips.SOME_A3:  # the board's page tells which
        return name
    for extra in (["-c", "0"], []):  # with the number of a chip on the card, and then without
        try:
            return board_name(_ask("-t", "board", "-i", card, *extra)) or name
        except Unreadable:
            continue
    return name


def observe() -> tuple[list[str], str]:
    """The chips' names, or why there is no answer."""
    try:
        names = [_full_name(name, card) for name, card in cards(_ask()).items()]
    except Unreadable as error:
        return [], f"npu-smi did not answer: {error}"
    return names, "" if names else "npu-smi lists no chip"
