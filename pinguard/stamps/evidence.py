"""What can be read from a binary that has no stamp: its processor, and the chips and compilers of its device code."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from pinguard.stamps import elf, manifest
from pinguard.stamps.binary import Binary
from pinguard.stamps.device import image_offsets, signatures
from pinguard.stamps.view import View

_OVERLAP = 256  # more than a header or a signature is long
_FLAGS_AT, _HEADER_SIZE = 48, 64


class Evidence(NamedTuple):
    processor: str = ""
    chips: tuple[str, ...] = ()  # families
    compilers: tuple[str, ...] = ()  # the date of each
    soc: str = ""  # the short name, where the file lies in an operator package

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value or None for key, value in self._asdict().items()
        }

    def describe(self) -> str:
        chips = " and ".join(self.chips) + (f" ({self.soc})" if self.soc else "")
        if self.processor == elf.AICORE:
            what = f"device code for {chips}"
        else:
            what = f"{self.processor or 'host'} code" + (f" with device code for {chips}" if self.chips else "")
        return what + (f", from the compiler of {' and '.join(self.compilers)}" if self.compilers else "")


def gather(name: str, found: Binary, view: View) -> Evidence:
    """Reads the file piece by piece, since a library can have gigabytes."""
    chips: set[str] = set()
    dates: set[str] = set()
    tail = b" "  # a blank first, because a search for images begins after it
    for chunk in view.chunks():
        data = tail + chunk
        for at in image_offsets(data):
            if at + _HEADER_SIZE <= len(data):
                (flags,) = struct.unpack_from("<I", data, at + _FLAGS_AT)
                chips.add(elf.CHIPS.get(flags, f"an unknown chip ({flags:#x})"))
        dates.update(line.partition(b" ")[0].decode("ascii", "replace") for line in signatures(data))
        tail = b"x" + data[-_OVERLAP:]  # the letter spoils a date that was cut
    return Evidence(found.processor, tuple(sorted(chips)), tuple(sorted(dates)), manifest.soc_of(name) if chips else "")
