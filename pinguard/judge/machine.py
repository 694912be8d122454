"""The machine against the pins, for a caller that does not know whether anything will be built on it.

A pin that only builds need, such as a checkout, is judged where it is installed. That it is missing is no fault until
something has to be built.
"""

from pinguard.base.findings import Finding
from pinguard.base.targets import Target
from pinguard.judge.checker import check_toolchain
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain


def for_target(pins: Pins, toolchain: Toolchain, target: Target, to_build: bool = False) -> list[Finding]:
    seen = {
        name: toolchain.observe(pin)
        for name, pin in pins.resolve(target).items()
        if to_build or pin.kind.is_observed_at_load or toolchain.observe(pin).location
    }
    return check_toolchain(pins, target, seen)
