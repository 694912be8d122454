"""require-flag and forbid-flag."""

from collections.abc import Iterator, Mapping

from pinguard.base.fields import Field
from pinguard.command.flags import recorded
from pinguard.command.settings import in_effect
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


def _ran(program: str) -> str:
    return f"{program} ran" if program else "compiled"


def _command(program: str) -> str:
    return f"the {program} command" if program else "the compile"


class _FlagAction(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.flags = [tuple(flag.split()) for flag in field.strings()]
        for flag in self.flags:
            if recorded(flag) != flag:
                raise field.error(f"{' '.join(flag)!r} names a file or holds a path, and stamps record neither")


class RequireFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        if not any(in_effect(flag, flags) for flag in self.flags):
            wanted = " or ".join(" ".join(flag) for flag in self.flags)
            yield Breach(
                f"{_ran(program)} without {wanted}",
                f"add {' '.join(self.flags[0])} to {_command(program)}, and rebuild",
            )


class ForbidFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        for flag in self.flags:
            if in_effect(flag, flags) or in_effect(flag, flags, on_host=True):
                text = " ".join(flag)
                yield Breach(f"{_ran(program)} with {text}", f"take {text} out of {_command(program)}, and rebuild")
