"""The machine against the pins of some targets, with no binary at hand: for `doctor`, `status` and pytest's marker."""

from collections.abc import Callable, Iterable

from pinguard.base.findings import Finding
from pinguard.base.targets import Target
from pinguard.judge.checker import check_toolchain
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain


def for_targets(
    pins: Pins, toolchain: Toolchain, targets: Iterable[Target], counts: Callable[[Pin], bool] = lambda _: True
) -> list[Finding]:
    findings = []
    for target in targets:
        seen = {name: toolchain.observe(pin) for name, pin in pins.resolve(target).items() if counts(pin)}
        findings += check_toolchain(pins, target, seen)
    return findings


def with_nothing_to_build(pins: Pins, toolchain: Toolchain, targets: Iterable[Target]) -> list[Finding]:
    """A pin that only builds need, such as a checkout, may then be missing. Where it is installed, it is judged."""
    return for_targets(
        pins, toolchain, targets, lambda pin: pin.kind.is_observed_at_load or bool(toolchain.observe(pin).location)
    )
