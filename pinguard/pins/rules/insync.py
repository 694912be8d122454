"""in-sync: a copy of a pin in another file must equal it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinguard.base import versions
from pinguard.base.fields import Field
from pinguard.base.identity import Identity
from pinguard.pins.kinds.kind import Kind, Pin
from pinguard.pins.rules.action import Action, Breach, line_of, read_globs, read_regex


def agrees(copy: str, pin: Pin) -> bool:
    return bool(pin.kind.is_among(Identity(versions.normalize(copy).lower()), pin.accepts))


class InSync(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "paths", "regex"))
        self.pin = field["pin"].choice(pins, "pin")
        self.paths = read_globs(field["paths"])
        self.regex = read_regex(field["regex"])
        if self.regex.groups != 1:
            raise field["regex"].error("must have exactly one (group), around the copy of the pin")

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the copies are. The regex sees plain line ends even if `text` has CRLF."""
        plain = text.replace("\r\n", "\n")
        kept: Sequence[int] = range(len(text))
        if "\r\n" in text:
            kept = [index for index in kept if text[index : index + 2] != "\r\n"]
        matches = (match for match in self.regex.finditer(plain) if match[1])
        return [(kept[match.start(1)], kept[match.end(1) - 1] + 1) for match in matches]

    def applies_to(self, texts: Iterable[str]) -> bool:
        return any(map(self.spans, texts))

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterator[Breach]:
        required = " or ".join(dict.fromkeys(pin.required for pin in pins))
        for start, end in self.spans(text):
            copy = text[start:end]
            if not any(agrees(copy, pin) for pin in pins):
                yield Breach(
                    f"{self.pin} is {copy[:80]} here, pins.toml requires {required}",
                    f"write {required} there; `pinguard bump` moves a pin and its copies together",
                    file=name,
                    line=line_of(text, start),
                )
