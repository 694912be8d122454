"""What can be read from a binary that has no stamp: its processor, and the chips and compilers of its device code."""

from __future__ import annotations

from typing import Any, NamedTuple

from pinguard.stamps import elf, manifest
from pinguard.stamps.binary import AICORE, Binary
from pinguard.stamps.device import build_of, images, signatures
from pinguard.stamps.view import View


class Evidence(NamedTuple):
    processor: str = ""
    chips: tuple[str, ...] = ()  # families
    compilers: tuple[str, ...] = ()  # the date of each, or its name and month
    soc: str = ""  # the short name, where the file lies in an operator package

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value or None for key, value in self._asdict().items()
        }

    def describe(self) -> str:
        chips = " and ".join(self.chips) + (f" ({self.soc})" if self.soc else "")
        if self.processor == AICORE:
            what = f"device code for {chips}"
        else:
            what = f"{self.processor or 'host'} code" + (f" with device code for {chips}" if self.chips else "")
        return what + (f", from the compiler of {' and '.join(self.compilers)}" if self.compilers else "")


def gather(name: str, found: Binary, view: View) -> Evidence:
    chips = {elf.CHIPS.get(image.flags, f"an unknown chip ({image.flags:#x})") for _, image in images(view)}
    builds = sorted(set(map(build_of, signatures(view))))
    return Evidence(found.processor, tuple(sorted(chips)), tuple(builds), manifest.soc_of(name) if chips else "")
