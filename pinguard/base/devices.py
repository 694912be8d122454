"""Which chips this machine has, by the ids of its PCI devices. That takes no driver and no program.

An id tells only a chip's series. The ids are those that the driver's own source code tests for. The driver knows
further ids, and a chip need not be on PCI. So a machine on which no chip is found may still have one.
"""

from __future__ import annotations

import os
from functools import cache

from pinguard.base import files
from pinguard.base.targets import DEFAULT_SOCS, Chip, series_of

SYSFS = "PINGUARD_SYSFS"
_HUAWEI = "0x19e5"  # the vendor's id. It does not prove a chip, since Huawei also makes network cards
_SERIES = {  # for each device id: the name of the series, and one of its models
    "0xd802": ("Ascend910B", "Ascend910B1"),
    "0xd803": ("Ascend910_93", "Ascend910_9391"),
    "0xd806": ("Ascend950", "Ascend950PR_9599"),
    "0xd500": ("Ascend310P", "Ascend310P3"),
    "0xd801": ("Ascend910", "Ascend910A"),
    "0xd105": ("Ascend310B", "Ascend310B1"),
}


def _read_id(path: str) -> str:
    """The id in a file of sysfs, or "" if it cannot be read.

    A server has hundreds of devices, and making a file object for each would take longer than the reading.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, 16)).strip()
        finally:
            os.close(descriptor)
    except OSError:
        return ""


@cache
def _chips_in(folder: str) -> tuple[Chip, ...]:
    id_of = {device: _read_id(f"{folder}/{device}/device") for device in files.list_folder(folder)}
    ids = {one for device, one in id_of.items() if one in _SERIES and _read_id(f"{folder}/{device}/vendor") == _HUAWEI}
    return tuple(Chip(name, series_of(model), False) for one, (name, model) in _SERIES.items() if one in ids)


def chips() -> tuple[Chip, ...]:
    """This machine's chips, one for each series. A process reads them once."""
    return _chips_in(f"{os.environ.get(SYSFS) or '/sys'}/bus/pci/devices")


def platform() -> str:
    """The built-in platform that this machine's chips belong to, or "" if there is none."""
    return next((name for name, socs in DEFAULT_SOCS.items() for chip in chips() if chip.is_among(socs)), "")
