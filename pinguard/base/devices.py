"""Which chips this machine has, by the ids of its PCI devices. That takes no driver and no program.

An id tells only a chip's series. The ids are those that the driver's own source code tests for. It has others, and a
chip need not be on PCI, so finding none decides nothing.
"""

from __future__ import annotations

import os
from functools import cache

from pinguard.base.targets import DEFAULT_SOCS, Chip, series_of

SYSFS = "PINGUARD_SYSFS"
_HUAWEI = b"0x19e5"  # which also makes network cards
_SERIES = {  # by id: its name, and one of its models
    b"0xd802": ("Ascend910B", "Ascend910B1"),
    b"0xd803": ("Ascend910_93", "Ascend910_9391"),
    b"0xd806": ("Ascend950", "Ascend950PR_9599"),
    b"0xd500": ("Ascend310P", "Ascend310P3"),
    b"0xd801": ("Ascend910", "Ascend910A"),
    b"0xd105": ("Ascend310B", "Ascend310B1"),
}


def _read_id(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # `open` takes twice as long, and there are hundreds
        try:
            return os.read(descriptor, 16).strip()
        finally:
            os.close(descriptor)
    except OSError:
        return b""


@cache
def _chips_in(folder: str) -> tuple[Chip, ...]:
    try:
        names = os.listdir(folder)
    except OSError:
        return ()
    ids = {_read_id(f"{folder}/{name}/device") for name in names if _read_id(f"{folder}/{name}/vendor") == _HUAWEI}
    return tuple(Chip(name, series_of(model), False) for one, (name, model) in _SERIES.items() if one in ids)


def chips() -> tuple[Chip, ...]:
    """One for each series. A process reads them once."""
    return _chips_in(f"{os.environ.get(SYSFS) or '/sys'}/bus/pci/devices")


def platform() -> str:
    """The built-in platform that this machine is, if it is one."""
    return next((name for name, socs in DEFAULT_SOCS.items() for chip in chips() if chip.is_among(socs)), "")
