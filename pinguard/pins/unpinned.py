"""The pins that stand in where there is no pins.toml.

They accept any version of what a binary's stamps name. So all that is left to judge is whether this machine has the
versions that the binary was built with.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from pinguard.base.disk import Disk
from pinguard.base.identity import is_commit
from pinguard.binaries.stamp import Stamp
from pinguard.pins import kinds
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Entry, Pins

_ANY = (">=0",)


@cache
def _stand_in(name: str) -> Pin | None:
    """A pin that accepts any version of `name`, or None if a load cannot observe it.

    A stamp does not say which package a pin stood for, so only a package that is installed under the pin's name counts.
    """
    if name in kinds.KNOWN:
        return kinds.default_pin(name)._replace(accepts=_ANY) if kinds.of(name).is_observed_at_load else None
    pin = Pin(name, kinds.KINDS["package"], _ANY, package=name)
    return pin if name and any(pin.kind.defaults(pin, Disk())) else None


def standing_in(pins: Pins, stamps: Iterable[Stamp]) -> Pins:
    """`pins` with a stand-in for each pin in the stamps. Commits are left out, since a load needs no checkout."""
    names = sorted({name for stamp in stamps for name, identity in stamp.pins if not is_commit(identity.value)})
    return pins._replace(entries={pin.name: (Entry(pin),) for pin in map(_stand_in, names) if pin})
