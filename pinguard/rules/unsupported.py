"""unsupported: no such target may be built or loaded."""

from collections.abc import Iterator, Mapping

from pinguard.kinds.kind import Kind
from pinguard.rules.action import Action, Breach
from pinguard.values.fields import Field
from pinguard.values.targets import Target


class Unsupported(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        if field.value is not True:
            raise field.error("must be true")

    def on_target(self, target: Target) -> Iterator[Breach]:
        yield Breach(f"{target} is unsupported", "choose another platform, or turn the feature off")
